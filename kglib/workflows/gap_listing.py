"""Lists the queries that gap filling answers: every plausible one that passes the screen, or those of a budget."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from kglib.arrays import Ints
from kglib.kgipsl.stage import JointStage
from kglib.ranking.answers import gap_queries
from kglib.ranking.gaps import all_plausible_entities
from kglib.ranking.screening.screen import Screen
from kglib.ranking.stored import ModelView
from kglib.settings import Settings
from kglib.spark.table import Table, distribute
from kglib.spark.tasks import pack, task_count
from kglib.workflows.carrying import ListSteps
from kglib.workflows.checkpoints import Checkpoints
from kglib.workflows.queries import QUERY_FIELDS, SLICE_ROWS, with_slices
from kglib.workflows.screening import (
    GAP_MARGIN,
    SCREENED_PER_QUERY,
    ScreenPlan,
    draw_gaps,
    passing_gaps,
    plan_screen,
    sample_gaps,
)

GAP_SCHEMA = pa.schema(QUERY_FIELDS)
CHOSEN_PER_QUERY = 20  # gap queries that are chosen in the time that one is answered


class Gaps(NamedTuple):
    """The queries for the full model."""

    queries: Table  # by `GAP_SCHEMA`, in slices
    total: int
    is_screened: bool
    coverage: dict[str, float | None]


def list_gaps(joint: JointStage, settings: Settings, budgets: Ints, steps: ListSteps) -> Gaps:
    """`budgets` are those of `gap_budgets`."""
    model, is_capped = joint.view, settings.predict.budget is not None
    queries = _plausible_gaps(joint, budgets, is_capped, steps.checkpoints)
    counts = queries.count_by("edge_type")
    asked, carried, screen = sum(counts.values()), 0, None
    if plan := None if is_capped else plan_screen(asked, GAP_MARGIN, settings.predict.min_probability, settings):
        screen = steps.screen(partial(_learn_screen, queries, counts, model, plan, settings))
    if screen:
        slices = _spread(queries, counts, 1 / SCREENED_PER_QUERY)
        passing = partial(passing_gaps, slices, model, screen)
        queries, counts, carried = steps.screened(slices, "edge_type", passing, screen.passed_share * asked)
    coverage = {
        "gaps_plausible": None if is_capped else asked,
        "gaps_asked": asked,
        "gaps_asked_in_full": sum(counts.values()),
        "gaps_carried_over": carried,
        "gaps_recall": screen.recall if screen else None,
    }
    slices = with_slices(queries, "edge_type", counts, SLICE_ROWS, "entity")
    return Gaps(slices, sum(counts.values()), screen is not None, coverage)


def _learn_screen(
    queries: Table, counts: dict[int, int], model: ModelView, plan: ScreenPlan, settings: Settings
) -> Screen | None:
    drawn = _spread(draw_gaps(queries, model, plan.sampled_share), counts, plan.sampled_share)
    return plan.fit(sample_gaps(drawn, model), settings)


def _spread(queries: Table, counts: dict[int, int], cost: float) -> Table:
    """Over tasks, where each of the gaps that are counted costs this share of a query."""
    slices = with_slices(queries, "edge_type", counts, round(SLICE_ROWS / cost), "entity")
    return slices.repartition(task_count(queries.spark, cost * sum(counts.values())), "edge_type", "slice")


def _gap_batch(edge_type: int, entities: Ints) -> pa.RecordBatch:
    return pa.record_batch([np.full(len(entities), edge_type), entities], GAP_SCHEMA.names)


def _plausible_gaps(joint: JointStage, budgets: Ints, is_capped: bool, checkpoints: Checkpoints) -> Table:
    spark, model, relations = joint.spark, joint.view, np.flatnonzero(budgets).tolist()

    def choose(group: list[int]) -> Iterator[pa.RecordBatch]:
        for relation in group:
            if is_capped:
                yield _gap_batch(*gap_queries(model.scorer, relation, int(budgets[relation])))
            else:
                edge_type = model.scorer.asking_edge_type(relation)
                for entities in all_plausible_entities(model.scorer.index, edge_type, model.scorer.model(edge_type)):
                    yield _gap_batch(edge_type, entities)

    groups = pack(relations, joint.graph.sizes[relations], task_count(spark, budgets.sum() / CHOSEN_PER_QUERY))
    return checkpoints.table("plausible", spark, GAP_SCHEMA, lambda: distribute(spark, groups, choose, GAP_SCHEMA))
