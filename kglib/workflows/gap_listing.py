"""Lists the queries that gap filling answers: every plausible one that passes the screen, or those of a budget."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from kglib.arrays import Ints
from kglib.kgipsl.stage import JointStage
from kglib.ranking.answers import gap_queries
from kglib.settings import Settings
from kglib.spark.table import Table, distribute
from kglib.spark.tasks import pack, task_count
from kglib.workflows.carrying import PASSED, PASSED_FIELDS, EarlierList, choose_screen, not_carried
from kglib.workflows.checkpoints import Checkpoints
from kglib.workflows.queries import QUERY_FIELDS, SLICE_ROWS, with_slices
from kglib.workflows.screening import (
    LEAST_GAP_SAMPLES,
    SCREENED_PER_QUERY,
    gap_keys,
    passing_gaps,
    plan_screen,
    sample_gaps,
)

GAP_SCHEMA = pa.schema(QUERY_FIELDS)
CHOSEN_PER_QUERY = 20  # gap queries that are chosen in the time that one is answered
ALL_ENTITIES = 2**40


class Gaps(NamedTuple):
    """The queries for the full model."""

    queries: Table  # by `GAP_SCHEMA`, in slices
    total: int
    coverage: dict[str, float | None]


def list_gaps(
    joint: JointStage, settings: Settings, budgets: Ints, checkpoints: Checkpoints, earlier: EarlierList | None
) -> Gaps:
    """`budgets` are those of `gap_budgets`."""
    spark, model, is_capped = joint.spark, joint.view, settings.predict.budget is not None
    queries = _plausible_gaps(joint, budgets, is_capped, checkpoints)
    counts = queries.count_by("edge_type")
    asked, carried, screen = sum(counts.values()), 0, None
    if plan := None if is_capped else plan_screen(asked, LEAST_GAP_SAMPLES, settings):
        slices = with_slices(queries, "edge_type", counts, SCREENED_PER_QUERY * SLICE_ROWS, "entity")
        slices = slices.repartition(task_count(spark, asked / SCREENED_PER_QUERY), "edge_type", "slice")
        screen = choose_screen(
            checkpoints, earlier, lambda: plan.fit(sample_gaps(slices, model, plan.sampled_share), settings)
        )
    if screen:
        schema = pa.schema([*GAP_SCHEMA, *PASSED_FIELDS])
        passing = passing_gaps(slices, model, screen, schema)
        if earlier:
            passing = earlier.carry_over(passing, screen.passed_share * asked, model.graph, gap_keys)
        passed = checkpoints.table(PASSED, spark, schema, lambda: passing)
        queries, carried = not_carried(passed, GAP_SCHEMA), passed.count_by("carried").get(True, 0)
        counts = queries.count_by("edge_type")
    coverage = {
        "gaps_plausible": None if is_capped else asked,
        "gaps_asked": asked,
        "gaps_asked_in_full": sum(counts.values()),
        "gaps_carried_over": carried,
        "gaps_recall": screen.recall if screen else None,
    }
    return Gaps(with_slices(queries, "edge_type", counts, SLICE_ROWS, "entity"), sum(counts.values()), coverage)


def _plausible_gaps(joint: JointStage, budgets: Ints, is_capped: bool, checkpoints: Checkpoints) -> Table:
    spark, model, relations = joint.spark, joint.view, np.flatnonzero(budgets).tolist()

    def choose(group: list[int]) -> Iterator[pa.RecordBatch]:
        for relation in group:
            most = int(budgets[relation]) if is_capped else ALL_ENTITIES
            edge_type, entities = gap_queries(model.scorer, relation, most)
            yield pa.record_batch([np.full(len(entities), edge_type), entities], GAP_SCHEMA.names)

    groups = pack(relations, joint.graph.sizes[relations], task_count(spark, budgets.sum() / CHOSEN_PER_QUERY))
    return checkpoints.table("plausible", spark, GAP_SCHEMA, lambda: distribute(spark, groups, choose, GAP_SCHEMA))
