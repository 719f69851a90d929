"""Trains a model: each relation's own part, then the part that they share, then probabilities."""

import json
import os
from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
from pyspark.sql import SparkSession

from kglib.arrays import Floats, Ints
from kglib.graph.edge_types import relation_of
from kglib.graph.sampling import allot
from kglib.graph.splits import Fold
from kglib.graph.statistics import CATEGORIES
from kglib.graph.stored import StoredGraph
from kglib.hiri.fusion import ALPHAS
from kglib.io.locations import Location
from kglib.kgipsl.training import learn_joint
from kglib.ranking.calibration import align, fit_calibration, reliability
from kglib.ranking.examples import Quota, join_examples, ranker_examples
from kglib.ranking.model import SharedModel
from kglib.ranking.ranks import metrics_of
from kglib.ranking.scoring import EdgeTypeScorer
from kglib.ranking.stored import ModelView, StoredModel
from kglib.ranking.validation import Validation, sums_by_alpha, validate
from kglib.settings import Settings
from kglib.spark.files import Files
from kglib.spark.progress import stage
from kglib.spark.tasks import gather, pack, task_count
from kglib.workflows.relation_fitting import discover, fit_relations

Result = TypeVar("Result")
USUAL_MISSING_SHARE = 0.1
VALIDATION_FACTS = 20_000  # counting each direction
EDGE_TYPE_OVERHEAD = 3  # making an edge type ready costs about as much as this many queries
UNTUNED_ALPHA = 0.5


def train(spark: SparkSession, graph: StoredGraph, settings: Settings, folder: Location) -> StoredModel:
    with stage(spark, "discover paths"):
        discover(spark, graph, settings, folder / "paths", folder / "corridors")
    with stage(spark, "fit relations"):
        fit_relations(spark, graph, settings, folder / "paths", folder / "relations")
    shared = SharedModel(graph.relations["name"].to_pylist())
    model = ModelView(graph.view(spark, training=True), Files.of(folder / "relations", spark), shared, settings)
    held = held_out_counts(spark, graph)
    fit_shared = _fit_ranker if settings.ranker.enabled else _tune_alpha
    model, summary = fit_shared(spark, graph, model, held[Fold.RANKER])
    with stage(spark, "calibrate"):
        results = _validate_edge_types(spark, graph, model, Fold.CALIBRATION, held, settings.calibration.answerless)
    seen = max(graph.sizes.sum() - held.sum(), 1)
    missing_share = held.sum() / seen if graph.summary["given_valid"] and held.any() else USUAL_MISSING_SHARE
    held_share = max(held[Fold.CALIBRATION].sum(), 1) / seen
    by_side, shifts = np.sum([result.counts for result in results], axis=0), model.shared.shifts
    if settings.ranker.enabled:  # the rate runs high where a query has few answers, and low where it has many
        pooled = fit_calibration(by_side.sum(axis=0), held_share, missing_share)
        by_side, shifts = zip(*(align(side, pooled, held_share) for side in by_side), strict=True)
    counts = np.sum(by_side, axis=0)
    calibration = fit_calibration(counts, held_share, missing_share)
    shared = replace(model.shared, shifts=shifts, calibration=calibration)
    (folder / "shared.json").write_bytes(json.dumps(shared.to_json()).encode())
    summary |= {
        "valid": _valid_metrics(graph, results, held[Fold.CALIBRATION]),
        "held_out": int(held.sum()),
        "missing_share": float(missing_share),
        "reliability": reliability(counts, calibration),
        "reliability_scale": float(missing_share / held_share),
    }
    (folder / "summary.json").write_json(summary)
    learn_joint(spark, graph, StoredModel(folder), held, settings)
    return StoredModel(folder)


def _valid_metrics(graph: StoredGraph, by_edge_type: list[Validation], held: Ints) -> dict[str, Any]:
    sums = np.array([(result.rank_sums, result.popularity_sums) for result in by_edge_type])
    sums, categories = sums[::2] + sums[1::2], np.array(graph.relations["category"].to_pylist())

    def metrics(chosen: Any) -> dict[str, Any]:
        model, popularity = sums[chosen].sum(axis=0)
        return {**metrics_of(model), "triples": int(held[chosen].sum()), "popularity": metrics_of(popularity)}

    names = graph.relations["name"].to_pylist()
    return {
        **metrics(slice(None)),
        "by_category": {name: metrics(categories == name) for name in CATEGORIES},
        "by_relation": {name: metrics([relation]) for relation, name in enumerate(names) if sums[relation].any()},
    }


def held_out_counts(spark: SparkSession, graph: StoredGraph) -> Ints:
    """int64 [folds, relations]"""
    held_out = spark.read.schema("relation int, fold int").parquet((graph.folder / "held_out").pattern)
    counts = np.zeros((len(Fold), len(graph.sizes)), np.int64)
    for fold, relation, count in held_out.groupBy("fold", "relation").count().collect():
        counts[fold, relation] = count
    return counts


def validate_fold(spark: SparkSession, graph: StoredGraph, model: ModelView, fold: Fold, held: Ints) -> Validation:
    """Ask the queries of one fold of the held-out facts. `model` must be on the training view of `graph`."""
    results = _validate_edge_types(spark, graph, model, fold, held, 0)
    return Validation(*(np.sum(part, axis=0) for part in zip(*results, strict=True)))


def _validate_edge_types(
    spark: SparkSession, graph: StoredGraph, model: ModelView, fold: Fold, held: Ints, answerless: int
) -> list[Validation]:
    quotas = _quotas(graph, held[fold], VALIDATION_FACTS, answerless)
    return _for_edge_types(spark, model, quotas, held[fold], lambda scorer, quota: validate(scorer, fold, quota))


def _quotas(graph: StoredGraph, held: Ints, most_facts: int, answerless: int, stored: int = 0) -> list[Quota]:
    """One for each relation; it holds for both directions."""
    sizes = graph.sizes
    answered = min(1.0, most_facts / max(2 * held.sum(), 1))
    asked = np.ceil(allot(sizes, min(answerless, sizes.sum()) / 2, 0.5)).astype(int).tolist()
    hidden = np.ceil(allot(sizes, stored / 2, 1.0)).astype(int).tolist()
    return [Quota(answered, *counts) for counts in zip(asked, hidden, strict=True)]


def _for_edge_types(
    spark: SparkSession,
    model: ModelView,
    quotas: list[Quota],
    held: Ints,
    work: Callable[[EdgeTypeScorer, Quota], Result],
) -> list[Result]:
    """The result of `work` for each edge type, in order."""
    asked = [
        count * quota.answered + quota.answerless + quota.stored for count, quota in zip(held, quotas, strict=True)
    ]
    costs = np.repeat(asked, 2) + EDGE_TYPE_OVERHEAD
    groups = pack(range(len(costs)), costs, task_count(spark, costs.sum()))
    return gather(spark, groups, lambda edge_type: work(model.scorer.of(edge_type), quotas[relation_of(edge_type)]))


def _fit_ranker(
    spark: SparkSession, graph: StoredGraph, model: ModelView, held: Ints
) -> tuple[ModelView, dict[str, Any]]:
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")  # LightGBM's threads would spin, and crawl on a busy host
    from kglib.ranking.boosting import fit_ranker, fit_rate  # executors need not load LightGBM

    settings = model.settings
    wanted = min(settings.ranker.facts // 4, graph.sizes.sum())
    stored = max(wanted - 2 * held.sum(), wanted // 6)
    quotas = _quotas(graph, held, settings.ranker.facts, settings.calibration.answerless, stored)
    with stage(spark, "shortlist examples"):
        examples = join_examples(_for_edge_types(spark, model, quotas, held, ranker_examples))
    with stage(spark, "fit re-ranker"):
        shared = replace(model.shared, ranker=fit_ranker(examples, settings), rate=fit_rate(examples, settings))
    return replace(model, shared=shared), {"ranker": {"answers": int(examples.true.sum()), "rows": len(examples.true)}}


def _tune_alpha(
    spark: SparkSession, graph: StoredGraph, model: ModelView, held: Ints
) -> tuple[ModelView, dict[str, Any]]:
    with stage(spark, "tune alpha"):
        by_edge_type = np.array(
            _for_edge_types(spark, model, _quotas(graph, held, VALIDATION_FACTS, 0), held, sums_by_alpha)
        )
    categories = np.repeat(graph.relations["category"].to_pylist(), 2)
    overall = by_edge_type.sum(axis=0)
    alpha = float(ALPHAS[np.argmax(overall[1])]) if overall.any() else UNTUNED_ALPHA
    if model.settings.fusion.alpha is not None:
        alpha = model.settings.fusion.alpha
    curves = {
        "all": _curves(overall),
        **{name: _curves(by_edge_type[categories == name].sum(axis=0)) for name in CATEGORIES},
    }
    return replace(model, shared=replace(model.shared, alpha=alpha)), {"alpha": alpha, "by_alpha": curves}


def _curves(sums: Floats) -> dict[str, list[float]]:
    points = [metrics_of(column) for column in sums.T]
    return {name: [point[name] for point in points] for name in points[0]}
