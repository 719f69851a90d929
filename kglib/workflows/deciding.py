"""Takes decisions in, and finds those that are in force for a job."""

from __future__ import annotations

from collections.abc import Mapping, Set
from datetime import UTC, datetime
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.compute as pc

from kglib.columns import PARTS
from kglib.decisions import stored
from kglib.decisions.history import DECISIONS, NO_HISTORY, check_count, enter
from kglib.decisions.in_force import Edits, Mirrors, resolve
from kglib.decisions.mirrors import FREQUENT_SHARE, find_mirrors
from kglib.errors import EmptyInputError
from kglib.graph.stored import StoredGraph
from kglib.io.locations import Location
from kglib.io.outputs import delete_result
from kglib.io.readers.local import read_local_decisions
from kglib.io.readers.settings import InputSettings
from kglib.io.tables import write_table
from kglib.schema.stored import declared_mirrors
from kglib.settings import Settings
from kglib.spark.engine import Session
from kglib.spark.table import LocalTable, SparkTable, Table
from kglib.spark.tasks import gather, pack, task_count
from kglib.store.run_folder import DECIDED
from kglib.workflows.inputs import read_facts, reader_of

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

    from kglib.io.readers.sources import Source
    from kglib.workflows.job import Job

FACTS_PER_QUERY = 5000  # that are checked for their mirrors in the time of one query


def receive(
    session: Session,
    history: pa.Table,
    sources: Mapping[str, Source | None],
    settings: InputSettings,
    scratch: Location,
) -> pa.Table:
    """The history with what was given, by origin. Where a source is None, the earlier entries of its origin stay."""
    now = datetime.now(UTC)
    for origin, source in sources.items():
        if source is not None:
            read = _read_decisions if origin == DECISIONS else _read_false_facts
            history = enter(history, read(session, source, settings, scratch), origin, now)
    return history


def _read_decisions(session: Session, source: Source, settings: InputSettings, scratch: Location) -> pa.Table:
    if (spark := reader_of(session, source, settings)) is None:
        return read_local_decisions(source, settings)
    from kglib.io.readers.sources import read_decisions

    return _collected(SparkTable(read_decisions(spark, source, settings, scratch)), "The table of decisions")


def _read_false_facts(session: Session, source: Source, settings: InputSettings, scratch: Location) -> pa.Table:
    """Every row of the list, also those that it marks as false. Unlike a graph, it may be empty."""
    try:
        rows = read_facts(session, source, settings.without_layout(), scratch, keep_false=True).select(*PARTS)
    except EmptyInputError:
        return NO_HISTORY.select(PARTS)
    distinct = _collected(rows, "The list of false facts").group_by(list(PARTS)).aggregate([])
    return distinct.sort_by([(part, "ascending") for part in PARTS])


def _collected(rows: Table, what: str) -> pa.Table:
    check_count(rows.count(), what)
    return rows.collect()


def work_out(
    spark: SparkSession | None, graph: StoredGraph, history: pa.Table, settings: Settings, earlier: Mirrors
) -> tuple[pa.Table, Mirrors]:
    """The decisions in force on a graph, and their relations' mirrors. `earlier` are those of the graph before it."""
    history = pa.concat_tables([stored.marked_false(graph), history])
    mirrors = mirrors_among(spark, graph, set(pc.unique(history["relation"]).to_pylist()), settings, earlier)
    view, edits = graph.view(spark), Edits.of(stored.in_force_on(graph))
    return gather(spark, [[0]], lambda _: resolve(history, view.open(), mirrors, edits))[0], mirrors


def mirrors_among(
    spark: SparkSession | None, graph: StoredGraph, wanted: Set[str], settings: Settings, earlier: Mirrors
) -> Mirrors:
    """For those of the wanted relations that have mirrors, by the facts or by the schema, their names."""
    view, names, share = graph.view(spark), graph.relations["name"].to_pylist(), settings.decisions.mirror_share
    relations = [number for number, name in enumerate(names) if name in wanted]

    def find(relation: int) -> tuple[list[str], list[str]]:
        index, name = view.open(), names[relation]
        frequent = find_mirrors(index, relation, min(share, FREQUENT_SHARE), earlier.frequent.get(name, ()))
        return find_mirrors(index, relation, share, earlier.sure.get(name, ())), frequent

    sizes = graph.sizes[relations]
    found = gather(spark, pack(relations, sizes, task_count(spark, sizes.sum() / FACTS_PER_QUERY)), find)
    declared = [pair for pair in declared_mirrors(graph) if set(names).issuperset(pair)]

    def with_declared(by_relation: list[list[str]]) -> dict[str, list[str]]:
        by_name = {names[relation]: set(others) for relation, others in zip(relations, by_relation, strict=True)}
        for pair in declared:
            for one, other in (pair, pair[::-1]):
                by_name.get(one, set()).add(other)
        return {name: sorted(others) for name, others in by_name.items() if others}

    return Mirrors(with_declared([sure for sure, _ in found]), with_declared([frequent for _, frequent in found]))


def decisions_in_force(job: Job, fresh: Source | None = None) -> pa.Table:
    """Rows of `IN_FORCE_SCHEMA`, mirrors included. `fresh` decisions are laid over the run's, and are not stored.

    A store may have received decisions after it made this run, as when a later night was refused or rolled back.
    """
    run, graph = job.run, job.run.graph
    if file := stored.history_file(run):
        has_others = stored.stored_fingerprint(file) != stored.applied_to(graph).get("fingerprint")
    else:
        has_others = stored.has_reject_list(run)
    if fresh is None and not has_others:
        return stored.in_force_on(graph)
    history = stored.history_of(run)
    if fresh is not None:
        with run.scratch() as scratch:
            history = receive(job.session, history, {DECISIONS: fresh}, job.settings.input, scratch)
    return work_out(job.spark_for(0), graph, history, job.settings, stored.mirrors_of(run))[0]


def write_decided(graph: StoredGraph, run: Location) -> None:
    """Write a run's table of the decisions that its graph was made with, or delete an earlier one if there are none."""
    if len(in_force := stored.in_force_on(graph)):
        write_table(LocalTable(in_force.drop_columns([f"{part}_id" for part in PARTS])), run / DECIDED)
    else:
        delete_result(run / DECIDED)
