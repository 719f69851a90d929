"""Makes the graph that decisions call for: with the accepted facts, and without the rejected ones."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyspark.sql import SparkSession

from kglib.columns import PARTS
from kglib.decisions import stored
from kglib.decisions.fact_set import FactSet
from kglib.decisions.history import ACCEPT, fingerprint
from kglib.decisions.in_force import Edits, Mirrors, count_decisions, with_decision
from kglib.errors import InputError
from kglib.graph.stored import StoredGraph
from kglib.io.copying import copy_files, join_files
from kglib.io.locations import Location
from kglib.kgipsl.claims import CLAIMS
from kglib.schema.stored import has_schema
from kglib.settings import Settings
from kglib.spark.engine import spark_for
from kglib.spark.progress import log, stage
from kglib.spark.table import Table, from_arrow
from kglib.store.files import write_small_table
from kglib.workflows import ingest
from kglib.workflows.deciding import work_out
from kglib.workflows.schema_storing import count_violating_facts

EDITED = ("facts", "held_out")
LEFT_OUT = "rejected_{}"  # the rows that an edited table lost, so that a later entry can bring them back
REWRITTEN = (*EDITED, *map(LEFT_OUT.format, EDITED), "statistics")
DESCRIBING = ("graph.json", stored.HISTORY, stored.IN_FORCE, stored.MIRRORS)
ADDED_FACT = {"valid": False, "mentions": 1.0, "confidence": 1.0, CLAIMS.name: [{"source": None, "confidence": 1.0}]}


def needs_deciding(graph: StoredGraph, history: pa.Table, settings: Settings) -> bool:
    """Whether `decide_graph` would make another graph of this one."""
    if not (applied := stored.applied_to(graph)):
        return bool(len(history) or graph.files(stored.MARKED_FALSE))
    return (applied["fingerprint"], applied["mirror_share"]) != (fingerprint(history), settings.decisions.mirror_share)


def decide_graph(
    spark: SparkSession, graph: StoredGraph, history: pa.Table, settings: Settings, folder: Location, earlier: Mirrors
) -> StoredGraph:
    """Write the graph under these decisions into a new folder. It may have been made under others; its ids stay."""
    with stage(spark, "apply decisions"):
        engine = spark_for(spark, ingest.QUERIES_PER_FACT * graph.summary["facts"], graph.folder, folder)
        in_force, mirrors = work_out(engine, graph, history, settings, earlier)
        counts, undone = count_decisions(in_force), Edits.of(stored.in_force_on(graph))
        facts = graph.summary["facts"] - len(undone.added) + len(undone.removed)
        if facts + counts["added"] == counts["removed"]:
            raise InputError("The decisions reject every fact of the graph; check that the right file was given.")
        is_edited = counts["added"] or counts["removed"] or undone.added or undone.removed
        _copy_except(graph.folder, folder, (*DESCRIBING, *(REWRITTEN if is_edited else ())))
        summary = graph.summary
        if is_edited:
            _write_edited(engine, graph, undone, in_force, folder)
            ingest.write_statistics(engine, StoredGraph(folder), graph.relations, settings.seed)
            summary = summary | ingest.summarise(StoredGraph(folder), summary["entities"])
            if has_schema(graph):
                violating = count_violating_facts(engine, StoredGraph(folder))
                summary["schema"] = summary["schema"] | {"violating_facts": violating}
        stored.write_history(history, folder / stored.HISTORY)
        write_small_table(in_force, folder / stored.IN_FORCE)
        (folder / stored.MIRRORS).write_json(mirrors._asdict())
        applied = {"fingerprint": fingerprint(history), "mirror_share": settings.decisions.mirror_share}
        (folder / "graph.json").write_json(summary | {"decisions": applied | {"counts": counts}})
    _warn_of_unmatched(counts)
    return StoredGraph(folder)


def _copy_except(source: Location, target: Location, names: Iterable[str]) -> None:
    for child in source.data_files():
        if child.name in names:
            continue
        if child.is_folder():
            copy_files(child, target / child.name)
        else:
            join_files([child], target / child.name)


def _write_edited(
    engine: SparkSession | None, graph: StoredGraph, undone: Edits, in_force: pa.Table, folder: Location
) -> None:
    """An accepted fact is never held out: it was chosen for being easy to predict, and would flatter the model."""
    removed = Edits.of(in_force).removed
    for name in EDITED:
        schema = _schema_of(graph, name)
        rows = _filtered(graph.table(engine, name, schema), undone.added, inside=False)
        if undone.removed:
            rows = rows.union(graph.table(engine, LEFT_OUT.format(name), schema))
        kept = _filtered(rows, removed, inside=False)
        if name == "facts":
            kept = kept.union(from_arrow(engine, _added_facts(in_force, schema)))
        kept.write(folder / name)
        if removed:
            write_small_table(_filtered(rows, removed, inside=True).collect(), folder / LEFT_OUT.format(name))


def _schema_of(graph: StoredGraph, table: str) -> pa.Schema:
    with graph.files(table)[0].open() as stream:
        fields = pq.read_schema(stream)
    return pa.schema(CLAIMS if field.name == CLAIMS.name else (field.name, field.type) for field in fields)


def _filtered(rows: Table, facts: FactSet, inside: bool) -> Table:
    def keep(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            yield batch.filter(facts.contains(*(batch[part].to_numpy() for part in PARTS)) == inside)

    return rows.map(keep, rows.schema) if facts or inside else rows


def _added_facts(in_force: pa.Table, schema: pa.Schema) -> pa.Table:
    accepted = with_decision(in_force, ACCEPT)
    added = accepted.filter(pc.invert(accepted["in_dump"]))
    columns = [
        added[f"{field.name}_id"].cast(field.type)
        if field.name in PARTS
        else pa.array([ADDED_FACT.get(field.name)], field.type).take(np.zeros(len(added), np.int64))
        for field in schema
    ]
    return pa.table(columns, schema=schema)


def _warn_of_unmatched(counts: dict[str, Any]) -> None:
    if counts["unmatched"]:
        log.warning(
            "%d decision(s) match nothing, as the graph lacks one of their names, such as %s. They are kept for later "
            "graphs; give names, not labels.",
            counts["unmatched"],
            tuple(counts["example"]),
        )
