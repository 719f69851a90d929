"""Judges triples, given or stored: each from both of its ends, and then all together."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from kglib.arrays import Ints
from kglib.graph import PARTS, splits
from kglib.graph.index import Index
from kglib.kgipsl.facts import Facts
from kglib.pipelines.ingest import FACTS_PER_QUERY
from kglib.pipelines.joint import JointStage
from kglib.pipelines.joint_tasks import ID_COLUMNS, SHARED_COLUMNS, Purpose
from kglib.pipelines.prediction import verdict_columns
from kglib.pipelines.queries import both_directions, label_counts, map_queries, with_ids
from kglib.ranking.gaps import asking_label
from kglib.ranking.model import KNOTS, LEAST_PROBABLE
from kglib.ranking.verdicts import Judge
from kglib.runs.parts import ModelView
from kglib.spark.progress import log
from kglib.spark.tasks import distribute, pack, task_count

AUDIT_SEEDS = 2**31  # above every seed of a hold-out, so that the two samples are independent
FEW_ANSWERS = 5  # a sample takes a query's answers all or none if it has this few as a rule: they may be rivals
ID_SCHEMA = ", ".join(f"{name} long" for name in ID_COLUMNS)
VERDICT_SCHEMA = f"{SHARED_COLUMNS}, {ID_SCHEMA}, strength double, stored boolean, rival long, rival_probability double"


def score(joint: JointStage, triples: DataFrame) -> DataFrame:
    """One row for each distinct triple. One that names something the graph lacks gets the lowest score, and says so."""
    facts = with_ids(triples.select(*PARTS), joint.view.graph)
    unknown_name = F.coalesce(*(F.when(F.col(f"{part}_id") < 0, F.col(part)) for part in PARTS))
    counts: dict[Any, int] = dict(facts.groupBy(F.when(unknown_name.isNull(), F.col("relation_id"))).count().collect())
    unknown = counts.pop(None, 0)
    judged = _judge(facts.where(unknown_name.isNull()), counts, joint.view).drop("rival", "rival_probability")
    if "source" in triples.columns:
        confidence = F.col("confidence") if "confidence" in triples.columns else F.lit(1)
        claims = F.collect_set(F.struct("source", confidence.cast("float").alias("confidence"))).alias("claims")
        judged = judged.join(triples.groupBy(*PARTS).agg(claims), list(PARTS), how="inner")
    judged = joint(judged, Purpose.SCORE, sum(counts.values()))
    if not unknown:
        return judged
    log.warning("%d triples name something that the graph lacks; their evidence says what.", unknown)
    unjudged = facts.where(unknown_name.isNotNull()).select(
        *PARTS,
        F.lit(float(KNOTS[0])).alias("score"),
        F.lit(LEAST_PROBABLE).alias("probability"),
        F.format_string("the graph has no '%s'", unknown_name).alias("evidence"),
        F.lit(False).alias("accepted"),
        F.lit(False).alias("stored"),
        F.lit(LEAST_PROBABLE).alias("probability_before"),
    )
    return judged.unionByName(unjudged.distinct())


def audit(joint: JointStage, budget: int | None = None) -> DataFrame:
    """One row for each stored fact, judged as if it were absent; or for about `budget` of them, drawn by name."""
    spark, view, sizes, seed = joint.spark, joint.view.graph, joint.graph.sizes, AUDIT_SEEDS + joint.settings.seed
    share = 1.0 if budget is None else min(1.0, budget / sizes.sum())

    def draw(relations: list[int]) -> Iterator[pa.RecordBatch]:
        for relation in relations:
            for heads, tails in _sample(view.open(), relation, share, seed):
                yield pa.record_batch([heads, np.full(len(heads), relation), tails], names=ID_COLUMNS)

    groups = pack(range(len(sizes)), sizes, task_count(spark, sizes.sum() / FACTS_PER_QUERY))
    counts = dict(enumerate(np.ceil(share * sizes).astype(int).tolist()))
    judged = _judge(distribute(spark, groups, draw, ID_SCHEMA), counts, joint.view)
    stored = spark.read.parquet((joint.graph.folder / "facts").pattern)
    if "claims" in stored.columns:
        claims = stored.select(*(F.col(part).cast("long").alias(f"{part}_id") for part in PARTS), "claims")
        judged = judged.join(claims, ID_COLUMNS, how="inner")
    return joint(judged, Purpose.AUDIT, sum(counts.values()))


def _sample(index: Index, relation: int, share: float, seed: int) -> Iterator[tuple[Ints, Ints]]:
    label = asking_label(index.graph, relation)
    by_query = index.graph.degrees(label).sum() < FEW_ANSWERS * len(index.graph.members(label))
    for heads, tails in splits.hold_out(index, relation, -1, 1.0 if by_query else share, seed):
        entities = tails if label & 1 else heads
        drawn = splits.lots(index, relation, -1, entities, entities, 2 * seed) < share if by_query else slice(None)
        yield heads[drawn], tails[drawn]


def _judge(facts: DataFrame, relation_counts: dict[int, int], model: ModelView) -> DataFrame:
    def work(label: int, queries: list[tuple[int, Ints]]) -> Iterator[pa.RecordBatch]:
        scorer, index = model.scorer.of(label), model.scorer.index
        judge = Judge(scorer)
        verdicts = [verdict for query in queries for verdict in judge.judge(*query)]
        entities, answers, _, scores, _, _, stored, rivals, chances = zip(*verdicts, strict=True)
        # From its other end a fact nearly always has likelier company, which is no alternative to it.
        asking = label == asking_label(index.graph, label >> 1)
        yield pa.RecordBatch.from_pydict(
            {
                **verdict_columns(index, label, verdicts),
                **dict(zip(ID_COLUMNS, Facts.of(entities, label, answers), strict=True)),
                "strength": scorer.strengths(np.array(scores)),
                "stored": np.array(stored),
                "rival": np.where(asking, rivals, -1),
                "rival_probability": np.where(asking, chances, 0.0),
            }
        )

    from_each_end = map_queries(both_directions(facts), label_counts(relation_counts), work, VERDICT_SCHEMA)
    return from_each_end.groupBy(*PARTS, *ID_COLUMNS).agg(
        *(F.avg(name).alias(name) for name in ("score", "probability", "strength")),
        F.max(F.struct("score", "evidence"))["evidence"].alias("evidence"),
        *(F.max(name).alias(name) for name in ("stored", "rival", "rival_probability")),
    )
