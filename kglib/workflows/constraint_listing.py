"""Exports the constraints that a graph nearly obeys as a schema, with the facts that are their exceptions."""

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa

from kglib.columns import PARTS
from kglib.graph.stored import StoredGraph
from kglib.io.locations import Location
from kglib.io.outputs import replacing
from kglib.io.readers.axioms import parse_axioms
from kglib.io.tables import TableFormat, write_table
from kglib.schema.checker import Checker
from kglib.schema.checks import Context
from kglib.schema.entity_types import EntityTypes, type_relation
from kglib.schema.mining import Constraint, as_turtle, mine_constraints
from kglib.schema.rules import Schema
from kglib.schema.stored import TYPES, has_schema, read_schema
from kglib.schema.translation import translate
from kglib.schema.vocabulary import Vocabulary
from kglib.spark.progress import stage
from kglib.spark.table import SortKey
from kglib.spark.tasks import gather, pack, task_count
from kglib.store.files import read_parquet_files
from kglib.workflows.job import HELPER_COLUMNS, Job
from kglib.workflows.queries import with_labels

SCHEMA_FILE, EXCEPTIONS = "schema.ttl", "exceptions"
EXCEPTION_ROWS = pa.schema(
    {**dict.fromkeys([*PARTS, "violation"], pa.string()), **{f"{part}_id": pa.int64() for part in PARTS}}
)
ORDER: list[SortKey] = [(column, "ascending") for column in ("violation", *PARTS)]
FACTS_PER_QUERY = 500  # mining and checking this many costs about as much as one query


def export_constraints(job: Job, folder: Location, format: TableFormat) -> dict[str, int]:
    """Write `schema.ttl` and the table `exceptions` into a folder. Returns how many of each there are."""
    graph, seed = job.run.graph, job.settings.seed
    spark, relations = job.spark_for(graph.sizes.sum() / FACTS_PER_QUERY), graph.relations.to_pylist()
    names, view = [row["name"] for row in relations], graph.view(spark)
    types_table, listed_types = _listed_types(graph)
    listed = graph.shipped(types_table, spark)
    typing = Schema([], type_relation=type_relation(names, job.settings.input), listed_types=listed_types)

    def mine(group: tuple[int, ...]) -> list[tuple[int, list[Constraint]]]:
        context = Context(view.open(), typing, EntityTypes(view.open(), typing, listed.paths))
        return [(relation, mine_constraints(context, relation, seed)) for relation in group]

    with replacing(folder) as staging, stage(spark, "mine constraints"):
        groups = pack(range(len(names)), graph.sizes, task_count(spark, graph.sizes.sum() / FACTS_PER_QUERY))
        mined = sorted(found for part in gather(spark, [[tuple(group)] for group in groups], mine) for found in part)
        text = as_turtle((relations[number]["label"] or names[number], found) for number, found in mined)
        (staging / SCHEMA_FILE).write_bytes(text.encode())
        # The text is read back, so that the exceptions are just what it would find as a schema.
        classes = {name for _, found in mined for constraint in found for name in constraint.classes}
        rules = translate(parse_axioms(text), Vocabulary(names, [], classes, typing.type_relation))[0].rules
        schema = Schema(rules, type_relation=typing.type_relation, listed_types=listed_types)

        def exceptions(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            checker = Checker(view.open(), schema, listed.paths)
            for batch in batches:
                ids = {part: batch[part].to_numpy() for part in PARTS}
                found = {(check.rule.title, row) for check, rows in checker.violations(*ids.values()) for row in rows}
                rows = np.array([row for _, row in found], np.int64)
                columns = {part: checker.index.dictionary(part).names.take(ids[part][rows]) for part in PARTS}
                columns |= {f"{part}_id": ids[part][rows] for part in PARTS}
                yield pa.record_batch({**columns, "violation": pa.array([title for title, _ in found], pa.string())})

        facts = graph.table(spark, "facts", pa.schema(dict.fromkeys(PARTS, pa.int32())))
        table = with_labels(facts.map(exceptions, EXCEPTION_ROWS), view).sort(ORDER)
        table = table.select(*(name for name in table.schema.names if name not in HELPER_COLUMNS))
        count = write_table(table, staging / EXCEPTIONS, format).count()
    return {"constraints": sum(len(found) for _, found in mined), "exceptions": count}


def _listed_types(graph: StoredGraph) -> tuple[str, list[str]]:
    """The table of the types that are no facts, and their names."""
    if has_schema(graph):
        return TYPES, read_schema(graph).listed_types
    files = graph.files("type_names")
    return "types", read_parquet_files(files, ["name"])["name"].to_pylist() if files else []
