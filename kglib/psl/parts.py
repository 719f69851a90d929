"""Python objects that lie in this process or in a Spark RDD, so that each step of the engine is written once.

Ground rules travel as NumPy arrays and need exact task numbers, which an RDD allows and a DataFrame does not.
"""

from __future__ import annotations

import pickle
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from kglib.spark.packed_rows import PackedRows
from kglib.spark.shipping import ship_code
from kglib.spark.table import BATCH_ROWS, SparkTable, Table, distribute

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

PICKLED = pa.schema({"content": pa.binary()})


@dataclass(frozen=True)
class Parts:
    """On Spark each step is lazy. In this process it is computed at once, and nothing is copied."""

    spark: SparkSession | None
    items: Any  # an RDD, or a list

    @classmethod
    def of_table(cls, table: Table, work: Callable[[pa.RecordBatch], Any]) -> Parts:
        """What `work` makes of each batch."""
        if not isinstance(table, SparkTable):
            return cls(None, list(map(work, table.collect().to_batches())))
        pickled = table.map(lambda batches: (_pickled(work(batch)) for batch in batches), PICKLED)
        return cls(table.spark, pickled.frame.rdd.map(lambda row: pickle.loads(row.content)))

    def to_table(self, schema: pa.Schema) -> Table:
        """The items, which are Arrow tables with these columns, as one table."""
        if self.spark is None:
            return distribute(None, self.items, lambda rows: [rows], schema)
        frame = self.spark.createDataFrame(self.items.flatMap(_packed), "content binary")
        return SparkTable(frame).map(_unpickled, schema)

    def moved_to(self, spark: SparkSession) -> Parts:
        """The items of this process, on Spark."""
        ship_code(spark)
        return Parts(spark, spark.sparkContext.parallelize(self.items, 1))

    def flat_map(self, work: Callable[[Any], Iterable[Any]]) -> Parts:
        """All that `work` yields for each item."""
        return self.map_partitions(lambda items: chain.from_iterable(map(work, items)))

    def map(self, work: Callable[[Any], Any]) -> Parts:
        """The result of `work` for each item."""
        return self.flat_map(lambda item: [work(item)])

    def of_type(self, kind: type) -> Parts:
        """The items of one class."""
        return self.flat_map(lambda item: [item] if isinstance(item, kind) else [])

    def union(self, other: Parts) -> Parts:
        """The items of both."""
        return Parts(self.spark, self.items + other.items)

    def shuffle(self, tasks: int) -> Parts:
        """Send each item, a pair of a task's number and a value, to that task."""
        return self if self.spark is None else Parts(self.spark, self.items.partitionBy(tasks, int))

    def in_one_task(self) -> Parts:
        """Without a shuffle, so that task also computes whatever has not been kept."""
        return self if self.spark is None else Parts(self.spark, self.items.coalesce(1))

    def map_tasks(self, work: Callable[[int, list[Any]], Iterable[Any]]) -> Parts:
        """After a shuffle: all that `work` yields for each task's number and values."""

        def run(items: Iterable[tuple[int, Any]]) -> Iterator[Any]:
            groups = defaultdict(list)
            for task, value in items:
                groups[task].append(value)
            return chain.from_iterable(work(task, groups.pop(task)) for task in sorted(groups))

        return self.map_partitions(run)

    def keep(self) -> Parts:
        """Keep the items once they are computed. Spark computes again those of a lost executor."""
        if self.spark is not None:
            from pyspark import StorageLevel

            # Items take tens of megabytes. With its cache full, a heap of 2 GB has no room to copy them.
            self.items.persist(StorageLevel.DISK_ONLY)
        return self

    def collect(self) -> list[Any]:
        """All items, in this process."""
        return self.items if self.spark is None else self.items.collect()

    def share(self, value: Any) -> Any:
        """A broadcast variable, which only the tasks that read its `value` fetch."""
        return LocalValue(value) if self.spark is None else self.spark.sparkContext.broadcast(value)

    def map_partitions(self, work: Callable[[Iterable[Any]], Iterable[Any]]) -> Parts:
        """All that `work` yields for the items of each partition."""
        return Parts(self.spark, list(work(self.items)) if self.spark is None else self.items.mapPartitions(work))


@dataclass(frozen=True)
class LocalValue:
    """Stands in for a broadcast variable in this process."""

    value: Any

    def destroy(self) -> None:
        """There are no copies to free."""


def _pickled(item: Any) -> pa.RecordBatch:
    return pa.record_batch({"content": [pickle.dumps(item)]})


def _packed(rows: pa.Table) -> Iterator[tuple[bytes]]:
    return ((pickle.dumps(PackedRows(batch)),) for batch in rows.to_batches(BATCH_ROWS))


def _unpickled(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.Table]:
    return (pickle.loads(content).table for batch in batches for content in batch["content"].to_pylist())
