"""Takes a result where it is loaded from: a table of the catalog, N-Triples, or a SPARQL Update."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Literal, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from kglib.columns import PARTS
from kglib.decisions.history import ACCEPT, INPUT, REJECT
from kglib.decisions.in_force import count_decisions, with_decision
from kglib.errors import OutputError, RunError
from kglib.io.iris import Iris
from kglib.io.locations import Location, PathLike, locate_output
from kglib.io.outputs import beside, check_writable
from kglib.io.readers.local import TABLE
from kglib.io.statements import FILES, StatementFormat, stated, write_statements
from kglib.io.tables import TableFormat
from kglib.report.selection import twins_of
from kglib.spark.engine import is_local, running, started
from kglib.spark.progress import log
from kglib.spark.table import SparkTable, Table, from_arrow, on_engine
from kglib.store.run_folder import PREDICTIONS
from kglib.workflows import audit
from kglib.workflows.deciding import decisions_in_force
from kglib.workflows.job import Job, Output, temporary_folder
from kglib.workflows.lists import read_result, reading_cost
from kglib.workflows.obeying import without_facts
from kglib.workflows.prediction import GAP_ORDER

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

    from kglib.io.readers.sources import Source

Format = Literal[TableFormat, StatementFormat]
FACT_SCHEMA = pa.schema(dict.fromkeys(PARTS, pa.string()))


class Loaded(NamedTuple):
    """A file for a triple store, and its numbers of facts."""

    file: Location
    inserted: int
    deleted: int


class Destination:
    """What `--out` and `--format` name. It is checked at once, before any long work."""

    def __init__(self, job: Job, out: PathLike | Location, format: Format) -> None:
        self._job, self._format = job, format
        self._table = out.removeprefix(TABLE) if isinstance(out, str) and out.startswith(TABLE) else None
        if self._table is not None:
            from kglib.io.catalog import check_table  # loads PySpark

            if format != "parquet":
                raise OutputError(f"A table of the catalog has no format {format}; name a folder, or leave it out.")
            check_table(self._spark(), self._table)
            return
        self._folder = locate_output(out, running(job.session))
        if format in ("nt", "sparql"):
            check_writable(self._folder)
            self._iris = _checked_iris(job)

    @property
    def direct(self) -> Output | None:
        """The job's own output, if that is all that is asked for."""
        if self._table is not None or self._format == "nt" or self._format == "sparql":
            return None
        return Output(self._folder, self._format)

    @contextmanager
    def output(self) -> Iterator[Output]:
        """Where the job is to write its rows: their destination, or a folder that lasts as long as the block."""
        if self.direct is not None:
            yield self.direct
            return
        if self._table is not None and is_local(self._job.session):  # the run may be read-only
            yield Output(temporary_folder() / "rows")
            return
        with beside(self._folder) if self._table is None else self._job.run.scratch() as scratch:
            yield Output(scratch / "rows")

    def finish(self, rows: Table, decisions: pa.Table, fills_gaps: bool = False) -> Loaded | None:
        """Write what is not `direct`. Where the rows fill the graph's gaps, people's additions are loaded with them."""
        if self._table is not None:
            from kglib.io.catalog import write_catalog_table

            on_spark = on_engine(self._spark(), rows)
            assert isinstance(on_spark, SparkTable)
            write_catalog_table(on_spark.frame, self._table)
        elif self._format == "nt" or self._format == "sparql":
            return self._write_statements(rows, decisions, fills_gaps, self._format)
        return None

    def _write_statements(self, rows: Table, decisions: pa.Table, fills_gaps: bool, format: StatementFormat) -> Loaded:
        facts = rows.select(*PARTS, "accepted").map(_accepted, FACT_SCHEMA)
        if fills_gaps:
            accepted = with_decision(decisions, ACCEPT)
            facts = from_arrow(rows.spark, accepted.filter(pc.invert(accepted["in_dump"])).select(PARTS)).union(facts)
        inserted = stated(facts, self._iris)
        counts = inserted.count_by("stated")
        if counts.get(False):
            log.warning("Left out %d accepted facts about blank nodes, which no other file can name.", counts[False])
        deleted, notes = _deletions(self._job, decisions, self._iris) if format == "sparql" else ([], [])
        if notes:
            log.warning("The update leaves %d facts that decisions reject; its first lines say why.", len(notes))
        write_statements(inserted, deleted, notes, self._folder, format)
        return Loaded(self._folder / FILES[format], counts.get(True, 0), len(deleted))

    def _spark(self) -> SparkSession:
        if (spark := started(self._job.session)) is None:
            raise OutputError("Writing a table needs Spark; open the run with Model.load(spark, path).")
        return spark


def current_decisions(job: Job, fresh: Source | None) -> pa.Table:
    """Those in force, with fresh ones laid over them. One that matches nothing is reported."""
    in_force = decisions_in_force(job, fresh)
    counts = count_decisions(in_force)
    if counts["unmatched"]:
        log.warning(
            "%d decisions name something that the graph lacks, such as %r.", counts["unmatched"], counts["example"]
        )
    return in_force


def stored_list(job: Job, name: str, decisions: pa.Table, output: Output) -> Table:
    """The predictions or the suspects that `run` or `nightly` wrote, without those that were decided since."""
    folder = job.run.folder / name
    if not folder.exists():
        raise RunError(f"{job.run.folder} has no {name}/, which `run` and `nightly` write; use `predict` or `audit`.")
    rows = read_result(job.spark_for(reading_cost(folder)), folder)
    if "accepted" not in rows.schema.names:
        raise RunError(f"{folder} has no column `accepted`, as an earlier release wrote it; use `predict`.")
    # An accepted fact that only a rule concludes cannot join the graph, so it stays listed.
    settled = decisions.filter(pc.or_(decisions["matched"], pc.equal(decisions["decision"], REJECT)))
    order = [key for key in (GAP_ORDER if name == PREDICTIONS else audit.ORDER) if key[0] in rows.schema.names]
    return output.deliver(without_facts(rows, settled), order)


def _accepted(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    return (batch.filter(batch["accepted"]) for batch in batches)


def _checked_iris(job: Job) -> Iris:
    """Most graphs that need a base show it in their first fact."""
    read = job.run.graph.summary["input"]
    iris = Iris.of(read, job.settings.output.base_iri)
    if read.get("first_fact"):
        iris.statements(*read["first_fact"])
    return iris


def _deletions(job: Job, decisions: pa.Table, iris: Iris) -> tuple[list[str], list[str]]:
    """The statements of each fact that people rejected, and a note on each stored one that has to stay.

    A rejected prediction is deleted too, since an earlier night's file may have loaded it.
    """
    rejected = [row for row in with_decision(decisions, REJECT).to_pylist() if row["origin"] != INPUT]
    named = {tuple(row[part] for part in PARTS) for row in rejected if not row["mirror"]}
    twins, deleted, notes = twins_of(job.run.graph.relations), [], []
    for row in rejected:
        head, relation, tail = (row[part] for part in PARTS)
        statements, cause = iris.every_statement(head, relation, tail), None
        if not statements:
            cause = "it is about a blank node"
        elif row["mirror"] and row["in_dump"] and (tail, twins.get(relation), head) not in named:
            # Only a twin's fact is the rejected fact itself. Any other mirror is stored data that nobody has judged.
            statements, cause = [], "only its mirror was rejected"
        elif row["in_dump"] and iris.folded(relation):
            cause = "its mediator, unless kglib made it, may hold other facts"
        if statements:
            deleted.append("\n".join(statements))
        if cause and row["in_dump"]:
            # SPARQL expands \uXXXX even in a comment, so a backslash could end the line.
            notes.append(f"Not deleted, since {cause}: {head!r} {relation!r} {tail!r}".replace("\\", "%5C"))
    return deleted, notes
