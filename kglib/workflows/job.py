"""What the jobs that use a trained run share: the choice of engine, their input, and the delivery of their result."""

from __future__ import annotations

import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import pyarrow as pa

from kglib.columns import PARTS
from kglib.decisions.fact_set import FactSet
from kglib.decisions.history import ACCEPT, REJECT
from kglib.decisions.in_force import Decided, with_decision
from kglib.io.locations import LocalLocation, Location
from kglib.io.outputs import beside
from kglib.io.tables import TableFormat, write_table
from kglib.kgipsl.stage import ID_COLUMNS, JointStage
from kglib.settings import Settings, load_settings
from kglib.spark.engine import Session, is_local, running, spark_for
from kglib.spark.table import SortKey, Table
from kglib.store.run_folder import PREDICTIONS, SUSPECTS
from kglib.workflows.deciding import decisions_in_force
from kglib.workflows.obeying import ObeyingStage
from kglib.workflows.run import Run

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

# A result starts with those of these columns that it has. Any others follow.
FIRST_COLUMNS = (
    *PARTS,
    *("score", "probability", "evidence", "missing", "rank", "accepted", "stored"),
    *("probability_before", "alternative", "replaces"),
)
HELPER_COLUMNS = (*ID_COLUMNS, "asked")
UNPACKED_PER_QUERY = 500  # facts that are unpacked into an index in the time of one query


class Output(NamedTuple):
    """Where a result is written. With no folder it is only returned."""

    folder: Location | None = None
    format: TableFormat = "parquet"

    def deliver(self, rows: Table, order: Sequence[SortKey]) -> Table:
        """Sort rows that have been computed, give them a result's columns, and write them."""
        first = [name for name in FIRST_COLUMNS if name in rows.schema.names]
        others = [name for name in rows.schema.names if name not in (*FIRST_COLUMNS, *HELPER_COLUMNS)]
        result = rows.sort(order).select(*first, *others)
        return result if self.folder is None else write_table(result, self.folder, self.format)


@dataclass(frozen=True)
class Job:
    """A run with its settings, and the Spark that may be used on it. It serves one thread at a time."""

    session: Session
    run: Run
    settings: Settings
    coverage: dict[str, float | None] = field(default_factory=dict, init=False)  # what its two lists looked at
    _by_top: dict[int, Job] = field(default_factory=dict, init=False)  # the last of `with_top`, which stays open

    def with_top(self, top: int | None) -> Job:
        """The same job with at most `top` answers for a query, however likely the others are."""
        if top is None:
            return self
        if top not in self._by_top:
            self._by_top.clear()
            settings = load_settings(None, {"predict.top": top, "predict.likely": 0}, self.settings)
            self._by_top[top] = Job(self.session, self.run, settings)
        return self._by_top[top]

    def spark_for(self, queries: float) -> SparkSession | None:
        """Where work that costs about this many queries runs."""
        if running(self.session) is not None:
            # Spark's tasks keep an index of their own, so this process would unpack a large graph a second time.
            queries += self.run.graph.summary["facts"] / UNPACKED_PER_QUERY
        return spark_for(self.session, queries, self.run.folder)

    @cached_property
    def decisions(self) -> pa.Table:
        """Those in force, by `IN_FORCE_SCHEMA`."""
        return decisions_in_force(self)

    @cached_property
    def decided(self) -> Decided:
        """The same by their ids, with what they have taught."""
        accepted, rejected = (FactSet.in_rows(with_decision(self.decisions, own)) for own in (ACCEPT, REJECT))
        if not self.settings.decisions.examples:
            return Decided(accepted, rejected)
        return Decided(accepted, rejected, self.run.adjustment(PREDICTIONS), self.run.adjustment(SUSPECTS))

    def joint(self, spark: SparkSession | None, training: bool = False) -> JointStage:
        """The joint stage, whose `view` is the model: on all facts, or on those that training saw."""
        return self._local_joint if spark is None and not training else self._open(spark, training)

    @cached_property
    def _local_joint(self) -> JointStage:
        return self._open(None, training=False)

    def _open(self, spark: SparkSession | None, training: bool) -> JointStage:
        graph, model = self.run.graph, self.run.model
        view = model.view(spark, graph.view(spark, training), self.settings)
        return ObeyingStage(spark, graph, model, replace(view, decided=self.decided), self.settings)

    @contextmanager
    def scratch(self, output: Output) -> Iterator[Location]:
        """A folder for Spark. For a result that is only returned, it lasts until Spark stops or the run changes."""
        if output.folder is not None:
            with beside(output.folder) as scratch:
                yield scratch
        elif running(self.session) is not None and is_local(self.session):
            yield temporary_folder()
        else:
            yield self.run.new_part("work")


def temporary_folder() -> Location:
    """A new folder on the driver's disk, which goes when the running Spark application ends."""
    from pyspark import SparkFiles

    return LocalLocation(SparkFiles.getRootDirectory()) / f"kglib-{uuid.uuid4().hex}"
