"""Evaluation by KGIPSL's protocol: test facts and wrong ones are judged together, and told apart."""

import time
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from kglib.columns import PARTS
from kglib.errors import InputError
from kglib.graph.edge_types import forward
from kglib.kgipsl.belief import corrupt
from kglib.kgipsl.facts import Facts
from kglib.kgipsl.stage import JointStage
from kglib.kgipsl.tasks import ID_COLUMNS
from kglib.ranking.classification import classification_metrics
from kglib.workflows import judging
from kglib.workflows.queries import with_ids


def draw_negatives(joint: JointStage, positives: DataFrame, each: int) -> DataFrame:
    """About `each` wrong facts of the right type for each positive. None is a positive, stored or held out."""
    view, seed = joint.graph.view(joint.spark), joint.settings.seed

    def draw(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        index = view.open()
        parts = (Facts(*(batch[name].to_numpy() for name in ID_COLUMNS)) for batch in batches)
        facts, names = Facts.join(parts).distinct()[0], index.entities.names
        for relation in np.unique(facts.relations).tolist():
            heads, _, tails = facts.take(np.flatnonzero(facts.relations == relation).repeat(each))
            wrong = corrupt(
                index.graph, forward(relation), heads, tails, index.random(seed, forward(relation), "protocol")
            )
            name = pa.repeat(index.relations.names[relation], wrong.size)
            yield pa.record_batch([names.take(wrong.heads), name, names.take(wrong.tails)], names=list(PARTS))

    known = with_ids(positives, view).where(F.least(*ID_COLUMNS) >= 0).select(*ID_COLUMNS)
    return known.repartition("relation_id").mapInArrow(draw, ", ".join(f"{part} string" for part in PARTS))


def classify(joint: JointStage, positives: DataFrame, negatives: DataFrame) -> dict[str, Any]:
    """A triple that is in both sets counts as true. `seconds` is the time that judging the pairs took."""
    marked = positives.withColumn("true", F.lit(True)).union(negatives.withColumn("true", F.lit(False)))
    pairs = marked.groupBy(*PARTS).agg(F.max("true").alias("true")).persist()
    try:
        if not pairs.where(~F.col("true")).count():
            raise InputError("No negative is left once the test facts are taken out; give some triples that are false.")
        started = time.perf_counter()
        judged = judging.score(joint, pairs).join(pairs, list(PARTS), how="inner")
        table: Any = judged.select("probability", "accepted", "true").toPandas()
    finally:
        pairs.unpersist()
    metrics = classification_metrics(*(table[name].to_numpy() for name in table.columns))
    return {**metrics, "seconds": round(time.perf_counter() - started, 2)}
