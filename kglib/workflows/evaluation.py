"""Ranks a test set, in both directions, among all entities."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F

from kglib.arrays import Floats, Ints
from kglib.columns import PARTS
from kglib.graph.statistics import CATEGORIES
from kglib.io.locations import Location
from kglib.io.readers.sources import Source, read_triples
from kglib.ranking.protocol import Ranking
from kglib.ranking.ranks import HITS_AT, metrics_of
from kglib.ranking.stored import ModelView
from kglib.settings import Settings
from kglib.spark.progress import log, stage
from kglib.workflows.queries import both_directions, edge_type_counts, map_queries, with_ids
from kglib.workflows.run import Run

RANK_SCHEMA = "edge_type long, entity long, answer long, rank double, popularity double, stored boolean"
WAYS = ("tail", "head", "paper", "popular_tail", "popular_head")


def evaluate(spark: SparkSession, run: Run, test: Source, settings: Settings, scratch: Location) -> dict[str, Any]:
    """The filtered metrics. The model sees the facts given as triples; validation facts only filter."""
    graph = run.graph
    model = run.model.view(spark, graph.view(spark, training=graph.summary["given_valid"]), settings)
    with stage(spark, "rank test facts"):
        named = read_triples(spark, test, settings.input, scratch).facts.select(*PARTS)
        facts = with_ids(named, model.graph).drop(*PARTS).persist()
        try:
            counts = edge_type_counts(dict(facts.groupBy("relation_id").count().collect()))
            rows = _sums_by_relation(_ranks(both_directions(facts), counts, model)).collect()
        finally:
            facts.unpersist()
    relations = np.array([row["relation"] for row in rows])
    sums = np.array([[row[way] for way in WAYS] for row in rows])
    names, categories = (np.array([*graph.relations[name].to_pylist(), ""], object) for name in ("name", "category"))
    known = np.maximum(relations, -1)
    totals = {name: sum(row[name] for row in rows) for name in ("unseen", "stored")}
    if totals["stored"]:
        log.warning("%d test facts are in the graph too; each was hidden while it was ranked.", totals["stored"])
    return {
        **_metrics(sums),
        **totals,
        "by_category": {name: _metrics(sums[categories[known] == name]) for name in CATEGORIES},
        "by_relation": {names[relation]: _metrics(sums[[row]]) for row, relation in enumerate(known) if relation >= 0},
    }


def _ranks(rows: DataFrame, counts: dict[int, int], model: ModelView) -> DataFrame:
    def rank(edge_type: int, queries: list[tuple[int, Ints]]) -> Iterator[pa.RecordBatch]:
        entities = np.repeat([entity for entity, _ in queries], [len(targets) for _, targets in queries])
        if edge_type >= 0:
            ranking = Ranking(model.scorer.of(edge_type))
            results = list(map(np.concatenate, zip(*(ranking.ranks(*query) for query in queries), strict=True)))
        else:
            tied = np.full(len(entities), (model.scorer.index.graph.entities + 1) / 2)
            results = [tied, tied, np.zeros(len(entities), np.bool_)]
        columns = [
            np.full(len(entities), edge_type),
            entities,
            np.concatenate([targets for _, targets in queries]),
            *results,
        ]
        yield pa.record_batch(columns, names=[field.split()[0] for field in RANK_SCHEMA.split(",")])

    return map_queries(rows, counts, rank, RANK_SCHEMA)


def _sums_by_relation(ranks: DataFrame) -> DataFrame:
    """For each of WAYS, the sums that `metrics_of` reads."""
    backward = F.col("edge_type").bitwiseAND(1) == 1
    fact = (
        F.shiftright("edge_type", 1).alias("relation"),
        F.when(backward, F.col("answer")).otherwise(F.col("entity")).alias("head_id"),
        F.when(backward, F.col("entity")).otherwise(F.col("answer")).alias("tail_id"),
    )
    facts = ranks.groupBy(*fact).agg(
        F.max(F.when(~backward, F.col("rank"))).alias("tail"),
        F.max(F.when(backward, F.col("rank"))).alias("head"),
        F.avg("rank").alias("paper"),  # Eq. 13 and 14 average the two ranks before anything else
        F.max(F.when(~backward, F.col("popularity"))).alias("popular_tail"),
        F.max(F.when(backward, F.col("popularity"))).alias("popular_head"),
        F.max("stored").alias("stored"),
    )

    def sums(way: str) -> Column:
        hits = (F.count_if(F.col(way) <= top) for top in HITS_AT)
        return F.array(F.count("*"), F.sum(1 / F.col(way)), *hits).alias(way)

    unseen = F.count_if(F.least("relation", "head_id", "tail_id") < 0).alias("unseen")
    return facts.groupBy("relation").agg(*map(sums, WAYS), unseen, F.count_if("stored").alias("stored"))


def _metrics(sums: Floats) -> dict[str, Any]:
    tail, head, paper, popular_tail, popular_head = sums.sum(axis=0)
    return {
        **metrics_of(tail + head),
        **{f"paper_{name}": value for name, value in metrics_of(paper).items()},
        "triples": int(tail[0]),
        "tail": metrics_of(tail),
        "head": metrics_of(head),
        "popularity": metrics_of(popular_tail + popular_head),
    }
