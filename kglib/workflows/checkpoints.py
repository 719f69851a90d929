"""Keeps the finished steps of a long stage in a folder, so that another attempt at the stage need not repeat them."""

from __future__ import annotations

import uuid
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import reduce
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from kglib.errors import RunError
from kglib.io.locations import Location
from kglib.spark.progress import log
from kglib.spark.table import Table
from kglib.spark.tasks import concurrent_jobs, task_count
from kglib.store.files import read_json
from kglib.store.parts import Part, check_part, record_part

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

ROWS, VALUE = "rows", "value.json"
PART_QUERIES = 500_000  # about ten minutes of one core
MOST_PARTS = 16
PARTS_AT_ONCE = 2  # so that the last tasks of one part leave no core idle


@dataclass(frozen=True)
class Checkpoints:
    """Its folder serves only attempts with the same inputs. Each step has a subfolder, recorded once it is whole."""

    folder: Location

    def find(self, name: str) -> Part | None:
        """The step of this name, if it was finished and is intact."""
        for child in self.folder.children():
            if _step_name(child) == name:
                try:
                    return Part(child, check_part(child))
                except RunError:
                    continue
        return None

    def _step(self, name: str, write: Callable[[Location], object]) -> Part:
        if found := self.find(name):
            log.info("%-34s    kept", name)
            return found
        # A name of its own, since a stalled earlier attempt may still be writing.
        folder = self.folder / f"{name}.{uuid.uuid4().hex[:8]}"
        try:
            write(folder)
            record_part(folder)
        except Exception:
            folder.delete()
            raise
        return Part(folder)

    def value(self, name: str, make: Callable[[], Any]) -> Any:
        """What `make` returns, which JSON must be able to hold."""
        return value_of(self._step(name, lambda folder: (folder / VALUE).write_json(make())))

    def table(self, name: str, spark: SparkSession | None, schema: pa.Schema, make: Callable[[], Table]) -> Table:
        """The rows of `make`, computed once."""
        return self._step(name, lambda folder: make().write(folder / ROWS)).table(spark, ROWS, schema)

    def in_parts(
        self, name: str, sliced: Table, group: str, queries: float, work: Callable[[Table], Table], schema: pa.Schema
    ) -> Table:
        """The rows of `work`, which costs about this many queries in all, and is kept a part at a time.

        `sliced` is from `with_slices` by the column `group`, and is read for each part. A slice stays in one task.
        """
        spark, count = sliced.spark, min(1 + int(queries / PART_QUERIES), MOST_PARTS)
        tasks = task_count(spark, queries / count)
        if spark is None:
            return work(sliced.repartition(tasks, group, "slice"))

        def part(number: int) -> Table:
            def keep(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
                for batch in batches:
                    # Halved, because the edge types of one direction are all even or all odd.
                    yield batch.filter((batch[group].to_numpy() // 2 + batch["slice"].to_numpy()) % count == number)

            rows = sliced.map(keep, sliced.schema).repartition(tasks, group, "slice")
            return self.table(f"{name}-{number + 1}-of-{count}", spark, schema, lambda: work(rows))

        parts = concurrent_jobs(spark, part, range(count), PARTS_AT_ONCE)
        return reduce(lambda one, other: one.union(other), parts)

    def keep_only(self, *names: str) -> None:
        """Delete the other steps, and the folder if that leaves it empty."""
        kept = [found.folder.name for found in map(self.find, names) if found]
        for child in self.folder.children() if kept else [self.folder]:
            if child.name not in kept:
                child.delete()


class NoCheckpoints(Checkpoints):
    """For work in this process that nobody resumes. It writes nothing, since the run's folder may be read-only."""

    def value(self, name: str, make: Callable[[], Any]) -> Any:
        return make()

    def table(self, name: str, spark: SparkSession | None, schema: pa.Schema, make: Callable[[], Table]) -> Table:
        return make()


def temporary_checkpoints(spark: SparkSession | None, scratch: Location) -> Checkpoints:
    """For a job that starts afresh if it fails."""
    return (NoCheckpoints if spark is None else Checkpoints)(scratch / "checkpoints")


def value_of(step: Part) -> Any:
    """Of a step that `Checkpoints.value` wrote."""
    return read_json(step.folder / VALUE)


def _step_name(folder: Location) -> str:
    return folder.name.rpartition(".")[0]
