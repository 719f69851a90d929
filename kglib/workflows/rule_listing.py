"""Lists the path rules that a model has learned."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from kglib.graph.edge_types import relation_of
from kglib.hiri.settings import LONGEST_PATH
from kglib.hiri.trie import END, reverse
from kglib.ranking.evidence import chain_text
from kglib.ranking.relations import UNSEEN_PAIRS
from kglib.ranking.stored import StoredModel
from kglib.spark.shipping import ship_code

RULE_SCHEMA = "relation string, rule string, hits long, total long, confidence double"


def list_rules(spark: SparkSession, model: StoredModel, relations: list[str] | None = None) -> DataFrame:
    """One row for each path type of each relation, from head X to tail Y, counted from the end where it does better."""
    vocabulary = model.shared.vocabulary

    def spell(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            for row in range(len(batch)):
                if rules := list(_rules_of(batch.slice(row, 1).to_pylist()[0], vocabulary)):
                    yield pa.RecordBatch.from_pylist(rules)

    ship_code(spark)
    stored = spark.read.parquet((model.folder / "relations").pattern)
    if relations is not None:
        stored = stored.where(F.col("relation").isin(relations))
    rules = stored.select("relation", "backward", "steps", "hits", "totals").mapInArrow(spell, RULE_SCHEMA)
    best = rules.groupBy("relation", "rule").agg(F.max(F.struct("confidence", "hits", "total")).alias("best"))
    return best.select("relation", "rule", "best.hits", "best.total", "best.confidence")


def _rules_of(row: dict[str, Any], vocabulary: list[str]) -> Iterator[dict[str, Any]]:
    paths = np.reshape(row["steps"], (-1, LONGEST_PATH))
    named = np.flatnonzero((paths[:, 0] >= 0) & (np.array(row["hits"]) > 0))
    for number, steps in zip(named, (reverse(paths[named]) if row["backward"] else paths[named]).tolist(), strict=True):
        edge_types = [edge_type for edge_type in steps if edge_type != END]
        rule = chain_text(
            ["X", *"ABCDE"[: len(edge_types) - 1], "Y"],
            [vocabulary[relation_of(edge_type)] for edge_type in edge_types],
            edge_types,
        )
        hits, total = row["hits"][number], row["totals"][number]
        yield {
            "relation": row["relation"],
            "rule": rule,
            "hits": hits,
            "total": total,
            "confidence": hits / (total + UNSEEN_PAIRS),
        }
