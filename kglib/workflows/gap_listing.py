"""Lists the queries that gap filling answers: every plausible one that passes the screen, or those of a budget."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from kglib.arrays import Ints
from kglib.io.locations import Location
from kglib.kgipsl.stage import JointStage
from kglib.ranking.answers import gap_queries
from kglib.settings import Settings
from kglib.spark.table import Table, distribute
from kglib.spark.tasks import pack, task_count
from kglib.workflows.queries import QUERY_FIELDS, spread
from kglib.workflows.screening import LEAST_GAP_SAMPLES, SCREENED_PER_QUERY, passing_gaps, plan_screen, sample_gaps

QUERY_SCHEMA = pa.schema([("relation", pa.string()), *QUERY_FIELDS])
CHOSEN_PER_QUERY = 20  # gap queries that are chosen in the time that one is answered
ALL_ENTITIES = 2**40


class Gaps(NamedTuple):
    """The queries for the full model."""

    queries: Table  # by `QUERY_SCHEMA`
    counts: dict[str, int]  # by the relation's name
    coverage: dict[str, float | None]


def list_gaps(joint: JointStage, settings: Settings, budgets: Ints, scratch: Location) -> Gaps:
    """`budgets` are those of `gap_budgets`."""
    spark, model, graph, is_capped = joint.spark, joint.view, joint.graph, settings.predict.budget is not None
    names, relations = graph.relations["name"].to_pylist(), np.flatnonzero(budgets).tolist()

    def choose(group: list[int]) -> Iterator[pa.RecordBatch]:
        for relation in group:
            most = int(budgets[relation]) if is_capped else ALL_ENTITIES
            edge_type, entities = gap_queries(model.scorer, relation, most)
            columns = pa.repeat(names[relation], len(entities)), np.full(len(entities), edge_type), entities
            yield pa.record_batch(list(columns), QUERY_SCHEMA.names)

    groups = pack(relations, graph.sizes[relations], task_count(spark, budgets.sum() / CHOSEN_PER_QUERY))
    queries = distribute(spark, groups, choose, QUERY_SCHEMA).save(scratch / "plausible")
    counts = queries.count_by("relation")
    asked, recall = sum(counts.values()), None
    plan = None if is_capped else plan_screen(asked, LEAST_GAP_SAMPLES, settings)
    if plan:
        slices = spread(queries, {name: -(-count // SCREENED_PER_QUERY) for name, count in counts.items()})
        if screen := plan.fit(sample_gaps(slices, model, plan.sampled_share), settings):
            queries = passing_gaps(slices, model, screen).select(*QUERY_SCHEMA.names).save(scratch / "passed")
            counts, recall = queries.count_by("relation"), screen.recall
    coverage = {
        "gaps_plausible": None if is_capped else asked,
        "gaps_asked": asked,
        "gaps_asked_in_full": sum(counts.values()),
        "gaps_recall": recall,
    }
    return Gaps(queries, counts, coverage)
