"""Turns users' names into ids, and spreads queries over tasks so that an edge type's are asked together."""

import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import pairwise

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from kglib.arrays import Ints, run_starts
from kglib.columns import PARTS
from kglib.graph.index import Dictionary
from kglib.graph.stored import GraphView
from kglib.spark.tasks import task_count

SLICE_ROWS = 256  # an edge type with more rows is spread over tasks
Work = Callable[[int, list[tuple[int, Ints]]], Iterable[pa.RecordBatch]]


def with_ids(named: DataFrame, graph: GraphView) -> DataFrame:
    """Adds `head_id`, `relation_id` and `tail_id`. An unknown name gets a negative number of its own; a null stays."""

    def look_up(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        index = graph.open()
        for batch in batches:
            ids = [_ids(index.dictionary(part), batch[part]) for part in PARTS]
            yield pa.record_batch(
                [*batch.columns, *ids], names=[*batch.schema.names, *(f"{part}_id" for part in PARTS)]
            )

    columns = [f"{name} {kind}" for name, kind in named.dtypes]
    return named.mapInArrow(look_up, ", ".join([*columns, *(f"{part}_id long" for part in PARTS)]))


def _ids(dictionary: Dictionary, names: pa.Array) -> pa.Array:
    ids, absent = dictionary.find_all(names), names.is_null().to_numpy(zero_copy_only=False)
    for row in np.flatnonzero((ids == len(dictionary)) & ~absent).tolist():
        text = names[row].as_py().encode()
        ids[row] = -1 - (zlib.crc32(text) << 30 ^ zlib.adler32(text))
    return pa.array(ids, mask=absent)


def both_directions(facts: DataFrame) -> DataFrame:
    """From `head_id`, `relation_id` and `tail_id`: a `edge_type`, `entity` and `answer` for each direction."""

    def direction(backward: int, entity: str, answer: str) -> F.Column:
        edge_type = (2 * F.col("relation_id") + backward).cast("long")
        return F.struct(
            edge_type.alias("edge_type"),
            F.col(entity).cast("long").alias("entity"),
            F.col(answer).cast("long").alias("answer"),
        )

    return facts.select(F.inline(F.array(direction(0, "head_id", "tail_id"), direction(1, "tail_id", "head_id"))))


def map_queries(rows: DataFrame, counts: Mapping[int, int], work: Work, schema: str) -> DataFrame:
    """Call `work` with an edge type and some of its queries, each an entity and its distinct answers.

    `rows` has `edge_type`, `entity` and `answer`; `counts` gives about how many rows each edge type has.
    """

    def run(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        parts = [np.column_stack([column.to_numpy() for column in batch.columns]) for batch in batches]
        edge_types, entities, answers = np.unique(np.concatenate([np.zeros((0, 3), np.int64), *parts]), axis=0).T.copy()
        for first, last in pairwise(run_starts(edge_types)):
            bounds = pairwise(first + run_starts(entities[first:last]))
            yield from work(
                int(edge_types[first]), [(int(entities[start]), answers[start:end]) for start, end in bounds]
            )

    # Hashing many small slices evens out the edge types' very different costs.
    large = {edge_type: -(-count // SLICE_ROWS) for edge_type, count in counts.items() if count > SLICE_ROWS}
    slices = [large.get(edge_type, 1) for edge_type in range(max(large, default=0) + 1)]
    own_slices = F.coalesce(
        F.get(F.expr(f"array({','.join(map(str, slices))})"), F.greatest("edge_type", F.lit(-1)).cast("int")), F.lit(1)
    )
    tasks = task_count(rows.sparkSession, sum(counts.values()))
    spread = rows.select("edge_type", "entity", "answer").repartition(
        tasks, "edge_type", F.pmod(F.hash("entity"), own_slices)
    )
    return spread.mapInArrow(run, schema)


def edge_type_counts(relation_counts: Mapping[int, int]) -> dict[int, int]:
    return {2 * relation + backward: count for relation, count in relation_counts.items() for backward in (0, 1)}
