"""Fits the last stages of the re-ranker and of the error detector to people's decisions."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kglib.arrays import Ints
from kglib.decisions import stored
from kglib.decisions.adjustment_fitting import Examples, fit_adjustment
from kglib.decisions.fact_set import ids_of
from kglib.decisions.history import ACCEPT, DECISIONS
from kglib.graph.stored import StoredGraph
from kglib.ranking.decided_examples import Described, describe_predictions, describe_suspects
from kglib.ranking.errors.features import FEATURE_NAMES
from kglib.ranking.stored import StoredModel
from kglib.settings import Settings
from kglib.spark.engine import Session, spark_for
from kglib.spark.progress import stage
from kglib.spark.tasks import gather, pack, task_count
from kglib.store.run_folder import PREDICTIONS, SUSPECTS
from kglib.workflows.detector_training import RELATION_OVERHEAD, read_detector
from kglib.workflows.job import UNPACKED_PER_QUERY

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

QUERIES_PER_EXAMPLE = 2
Describer = Callable[[int, Ints, Ints], Described]  # from a relation, heads and tails


def learn(session: Session, graph: StoredGraph, model: StoredModel, settings: Settings) -> dict[str, Any]:
    """For each list that has decisions: its `adjustment` as JSON, and the number of `examples` that it rests on."""
    found, mirrored = gather_examples(session, graph, model, settings), stored.mirrors_in(graph.folder).frequent
    fitted = {name: fit_adjustment(examples, features, mirrored) for name, (examples, features) in found.items()}
    return {
        name: {"adjustment": asdict(adjustment), "examples": count}
        for name, (adjustment, count) in fitted.items()
        if adjustment
    }


def gather_examples(
    session: Session, graph: StoredGraph, model: StoredModel, settings: Settings
) -> dict[str, tuple[Examples, Sequence[str]]]:
    """By list, with the names of the features."""
    entries = _entries_by_list(stored.in_force_on(graph), settings.decisions.examples)
    if not (count := sum(map(len, entries.values()))):
        return {}
    cost = QUERIES_PER_EXAMPLE * count + graph.summary["facts"] / UNPACKED_PER_QUERY
    spark, detector = spark_for(session, cost, graph.folder, model.folder), read_detector(model)
    view, names = model.view(spark, graph.view(spark), settings), graph.relations["name"].to_pylist()
    ids = {name: number for number, name in enumerate(names)}
    frequent = stored.mirrors_in(graph.folder).frequent
    mirrors = {ids[name]: [ids[other] for other in others] for name, others in frequent.items()}

    def as_predictions(relation: int, heads: Ints, tails: Ints) -> Described:
        return describe_predictions(view.scorer, relation, heads, tails, mirrors.get(relation, []))

    def as_suspects(relation: int, heads: Ints, tails: Ints) -> Described:
        assert detector
        return describe_suspects(view.scorer, detector, relation, heads, tails)

    found: dict[str, tuple[Examples, Sequence[str]]] = {}
    with stage(spark, "learn from decisions"):
        if len(entries[PREDICTIONS]):
            features = [name for signal in view.shared.signals for name in signal.features]
            found[PREDICTIONS] = _examples(spark, entries[PREDICTIONS], as_predictions, mirrors), features
        if len(entries[SUSPECTS]) and detector:
            examples = _examples(spark, entries[SUSPECTS], as_suspects, ())
            found[SUSPECTS] = examples._replace(positive=~examples.positive), FEATURE_NAMES
    return found


def _entries_by_list(in_force: pa.Table, most: int) -> dict[str, pa.Table]:
    """The latest, the sampled ones first. A list of false facts has only one outcome, and so can teach nothing."""
    is_own = pc.and_(pc.equal(in_force["origin"], DECISIONS), pc.and_not(in_force["matched"], in_force["mirror"]))
    entries = in_force.filter(is_own)[::-1].sort_by([("sampled", "descending")])
    lists = pc.coalesce(entries["list"], pc.if_else(entries["in_dump"], SUSPECTS, PREDICTIONS))
    implied = pc.coalesce(entries["implied"], pc.and_not(entries["mirror_in_dump"], entries["in_dump"]))
    entries = entries.drop_columns("implied").append_column("implied", implied)
    return {name: entries.filter(pc.equal(lists, name))[:most] for name in (PREDICTIONS, SUSPECTS)}


def _examples(
    spark: SparkSession | None, entries: pa.Table, describe: Describer, mirrored: Collection[int]
) -> Examples:
    entries = entries.sort_by("relation_id")
    heads, relations, tails = ids_of(entries)
    distinct, counts = np.unique(relations, return_counts=True)
    costs = QUERIES_PER_EXAMPLE * counts + RELATION_OVERHEAD

    def describe_relation(relation: int) -> Described:
        return describe(relation, heads[relations == relation], tails[relations == relation])

    parts = gather(spark, pack(distinct.tolist(), costs, task_count(spark, costs.sum())), describe_relation)
    log_odds, features, implied_now = (np.concatenate(column) for column in zip(*parts, strict=True))
    true, sampled, implied = pc.equal(entries["decision"], ACCEPT), entries["sampled"], entries["implied"]
    examples = Examples(log_odds, features, *(own.to_numpy() for own in (entries["relation"], true, sampled, implied)))
    has_mirror = np.isin(relations, list(mirrored))
    examples = examples._replace(implied=examples.implied & has_mirror)
    return examples.take(examples.implied | (np.isfinite(log_odds) & ~(implied_now & has_mirror)))
