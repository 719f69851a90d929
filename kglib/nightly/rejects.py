"""The reject list: facts that are never to be published as predictions."""

import json
from typing import Any

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from kglib.columns import PARTS
from kglib.errors import EmptyInputError
from kglib.graph.edge_types import relation_of
from kglib.graph.stored import StoredGraph
from kglib.io.locations import Location
from kglib.io.readers.settings import InputSettings
from kglib.io.readers.sources import Source, read_triples
from kglib.nightly.changes import look_up


def read_rejects(spark: SparkSession, source: Source, settings: InputSettings, scratch: Location) -> DataFrame:
    """Every row of the list, also those that it marks as false. Unlike a graph, it may be empty."""
    try:
        listed = read_triples(spark, source, settings.without_layout(), scratch, keep_false=True)
    except EmptyInputError:
        return spark.range(0).select(*(F.lit("").alias(part) for part in PARTS))
    return listed.facts.select(*PARTS).distinct()


def with_twins(facts: DataFrame, graph: StoredGraph) -> DataFrame:
    """Adds each fact as its relation's twin would state it: to reject `A married_to B` rejects `B married_to A`."""
    rows = graph.relations.to_pylist()
    twins = [
        {"relation": row["name"], "twin": rows[relation_of(row["twin"])]["name"]} for row in rows if row["twin"] >= 0
    ]
    # As one literal, since a DataFrame made of Python rows costs a Python task on each core.
    listed = F.from_json(F.lit(json.dumps(twins)), "array<struct<relation: string, twin: string>>")
    twinned = facts.join(F.broadcast(facts.sparkSession.range(1).select(F.inline(listed))), "relation", how="inner")
    return facts.union(twinned.select("tail", "twin", "head")).distinct()


def unmatched_rejects(rejects: DataFrame, predictions: DataFrame, graph: StoredGraph) -> dict[str, Any]:
    """Counts the rejects that removed no prediction, and among them those that never can, for an unknown name."""
    unmatched = rejects.join(with_twins(predictions.select(*PARTS), graph), list(PARTS), how="left_anti")
    is_unknown = ~F.col("known")
    counts = look_up(unmatched.select(*PARTS), graph.view(rejects.sparkSession)).agg(
        F.count("*").alias("unmatched"),
        F.count_if(is_unknown).alias("unknown_names"),
        F.min(F.when(is_unknown, F.array(*PARTS))).alias("example"),
    )
    return counts.collect()[0].asDict()
