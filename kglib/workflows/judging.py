"""Judges given triples: each from both of its ends, and then all together."""

from typing import Any

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from kglib.columns import PARTS
from kglib.kgipsl.stage import JointStage
from kglib.kgipsl.tasks import Purpose
from kglib.ranking.model import KNOTS, LEAST_PROBABLE
from kglib.spark.progress import log
from kglib.workflows.audit import judge_both_ends
from kglib.workflows.queries import with_ids


def score(joint: JointStage, triples: DataFrame) -> DataFrame:
    """One row for each distinct triple. One that names something the graph lacks gets the lowest score, and says so."""
    facts = with_ids(triples.select(*PARTS), joint.view.graph)
    unknown_name = F.coalesce(*(F.when(F.col(f"{part}_id") < 0, F.col(part)) for part in PARTS))
    counts: dict[Any, int] = dict(facts.groupBy(F.when(unknown_name.isNull(), F.col("relation_id"))).count().collect())
    unknown = counts.pop(None, 0)
    judged = judge_both_ends(facts.where(unknown_name.isNull()), counts, joint.view).drop("rival", "rival_probability")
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
