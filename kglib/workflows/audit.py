"""Judges the stored facts: each from both of its ends, and then all together."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from kglib.arrays import Ints
from kglib.columns import PARTS
from kglib.graph import splits
from kglib.graph.edge_types import is_backward, relation_of
from kglib.graph.index import Index
from kglib.kgipsl.facts import Facts
from kglib.kgipsl.stage import JointStage
from kglib.kgipsl.tasks import ID_COLUMNS, SHARED_COLUMNS, Purpose
from kglib.ranking.gaps import asking_edge_type
from kglib.ranking.stored import ModelView
from kglib.ranking.verdicts import Judge
from kglib.spark.tasks import distribute, pack, task_count
from kglib.workflows.ingest import FACTS_PER_QUERY
from kglib.workflows.prediction import verdict_columns
from kglib.workflows.queries import both_directions, edge_type_counts, map_queries

AUDIT_SEEDS = 2**31  # above every seed of a hold-out, so that the two samples are independent
FEW_ANSWERS = 5  # a sample takes a query's answers all or none if it has this few as a rule: they may be rivals
ID_SCHEMA = ", ".join(f"{name} long" for name in ID_COLUMNS)
VERDICT_SCHEMA = f"{SHARED_COLUMNS}, {ID_SCHEMA}, strength double, stored boolean, rival long, rival_probability double"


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
    judged = judge_both_ends(distribute(spark, groups, draw, ID_SCHEMA), counts, joint.view)
    stored = spark.read.parquet((joint.graph.folder / "facts").pattern)
    if "claims" in stored.columns:
        claims = stored.select(*(F.col(part).cast("long").alias(f"{part}_id") for part in PARTS), "claims")
        judged = judged.join(claims, ID_COLUMNS, how="inner")
    return joint(judged, Purpose.AUDIT, sum(counts.values()))


def _sample(index: Index, relation: int, share: float, seed: int) -> Iterator[tuple[Ints, Ints]]:
    edge_type = asking_edge_type(index.graph, relation)
    by_query = index.graph.degrees(edge_type).sum() < FEW_ANSWERS * len(index.graph.members(edge_type))
    for heads, tails in splits.hold_out(index, relation, -1, 1.0 if by_query else share, seed):
        entities = tails if is_backward(edge_type) else heads
        drawn = splits.lots(index, relation, -1, entities, entities, 2 * seed) < share if by_query else slice(None)
        yield heads[drawn], tails[drawn]


def judge_both_ends(facts: DataFrame, relation_counts: dict[int, int], model: ModelView) -> DataFrame:
    def work(edge_type: int, queries: list[tuple[int, Ints]]) -> Iterator[pa.RecordBatch]:
        scorer, index = model.scorer.of(edge_type), model.scorer.index
        judge = Judge(scorer)
        verdicts = [verdict for query in queries for verdict in judge.judge(*query)]
        entities, answers, _, scores, _, _, stored, rivals, chances = zip(*verdicts, strict=True)
        # From its other end a fact nearly always has likelier company, which is no alternative to it.
        asking = edge_type == asking_edge_type(index.graph, relation_of(edge_type))
        yield pa.RecordBatch.from_pydict(
            {
                **verdict_columns(index, edge_type, verdicts),
                **dict(zip(ID_COLUMNS, Facts.of(entities, edge_type, answers), strict=True)),
                "strength": scorer.strengths(np.array(scores)),
                "stored": np.array(stored),
                "rival": np.where(asking, rivals, -1),
                "rival_probability": np.where(asking, chances, 0.0),
            }
        )

    from_each_end = map_queries(both_directions(facts), edge_type_counts(relation_counts), work, VERDICT_SCHEMA)
    return from_each_end.groupBy(*PARTS, *ID_COLUMNS).agg(
        *(F.avg(name).alias(name) for name in ("score", "probability", "strength")),
        F.max(F.struct("score", "evidence"))["evidence"].alias("evidence"),
        *(F.max(name).alias(name) for name in ("stored", "rival", "rival_probability")),
    )
