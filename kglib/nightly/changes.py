"""Applies the reject list to predictions, and compares two nights' predictions. Both go by names, never by ids."""

import json
from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from kglib.columns import PARTS
from kglib.errors import EmptyInputError
from kglib.graph.edge_types import relation_of
from kglib.graph.stored import GraphView, StoredGraph
from kglib.io.locations import Location
from kglib.io.readers.settings import InputSettings
from kglib.io.readers.sources import Source, read_triples
from kglib.kgipsl.facts import edge_positions
from kglib.workflows.queries import with_ids

KINDS = ("confirmed", "new", "changed", "dropped", "rejected")
FACT_SCHEMA = "head string, relation string, tail string"


def read_rejects(spark: SparkSession, source: Source, settings: InputSettings, scratch: Location) -> DataFrame:
    """Unlike a graph, a reject list may be empty."""
    try:
        return read_triples(spark, source, settings.without_layout(), scratch).facts.select(*PARTS).distinct()
    except EmptyInputError:
        return spark.range(0).select(*(F.lit("").alias(part) for part in PARTS))


def with_twins(facts: DataFrame, graph: StoredGraph) -> DataFrame:
    """Adds each fact as its relation's twin would state it: to refuse `A married_to B` refuses `B married_to A`."""
    names, twins = (graph.relations[column].to_pylist() for column in ("name", "twin"))
    pairs = [
        {"relation": name, "twin": names[relation_of(twin)]}
        for name, twin in zip(names, twins, strict=True)
        if twin >= 0
    ]
    listed = F.from_json(F.lit(json.dumps(pairs)), "array<struct<relation: string, twin: string>>")
    twinned = facts.join(F.broadcast(facts.sparkSession.range(1).select(F.inline(listed))), "relation", how="inner")
    return facts.union(twinned.select("tail", "twin", "head")).distinct()


def compare(
    before: DataFrame, after: DataFrame, refused: DataFrame | None, graph: GraphView, least_change: float
) -> DataFrame:
    """One row for each prediction that differs, with its kind in `change`. `graph` is the one behind `after`."""
    old = _mark_stored(before.select(*PARTS, "probability", "evidence"), graph).withColumnsRenamed(
        {"probability": "previous_probability", "evidence": "previous_evidence"}
    )
    both = old.join(after.select(*PARTS, "probability", "evidence"), list(PARTS), how="full")
    if refused is None:
        both = both.withColumn("refused", F.lit(False))
    else:
        both = both.join(refused.withColumn("refused", F.lit(True)), list(PARTS), how="left")
    was, now = F.col("previous_probability"), F.col("probability")
    change = (
        F.when(was.isNull(), "new")
        .when(F.col("stored"), "confirmed")
        .when(F.col("refused"), "rejected")
        .when(now.isNull(), "dropped")
        .when(F.abs(now - was) >= least_change, "changed")
    )
    evidence = F.coalesce("evidence", "previous_evidence").alias("evidence")
    changes = both.select(change.alias("change"), *PARTS, now, was, evidence)
    return changes.where(F.col("change").isNotNull())


def _mark_stored(facts: DataFrame, graph: GraphView) -> DataFrame:
    """Adds `stored`. The index answers that, so the graph's table is not read."""

    def mark(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        adjacency = graph.open().graph
        for batch in batches:
            heads, relations, tails = (batch[f"{part}_id"].to_numpy() for part in PARTS)
            known, stored = (heads >= 0) & (relations >= 0) & (tails >= 0), np.zeros(len(batch), np.bool_)
            stored[known] = edge_positions(adjacency, heads[known], 2 * relations[known], tails[known]) >= 0
            yield pa.record_batch([*batch.columns[: len(names)], stored], names=[*names, "stored"])

    names = facts.columns
    schema = ", ".join([*(f"{name} {kind}" for name, kind in facts.dtypes), "stored boolean"])
    return with_ids(facts, graph).mapInArrow(mark, schema)
