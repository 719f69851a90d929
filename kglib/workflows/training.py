"""Trains a model: each relation's own part, then the part that they share, then probabilities and rules."""

import json
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
from pyspark.sql import SparkSession
from threadpoolctl import threadpool_limits

from kglib.arrays import Ints
from kglib.failures import check_openmp
from kglib.graph.edge_types import relation_of
from kglib.graph.splits import Fold
from kglib.graph.stored import StoredGraph
from kglib.io.locations import Location
from kglib.kgipsl.training import learn_joint
from kglib.ranking import quotas
from kglib.ranking.calibration_sample import CalibrationSample, SampleQuota, join_slices, sample_relation
from kglib.ranking.examples import Quota, join_examples, ranker_examples
from kglib.ranking.features import layout_of
from kglib.ranking.model import SharedModel
from kglib.ranking.rankers import HiriRanker, Reranker, ranker_of
from kglib.ranking.scoring import EdgeTypeScorer
from kglib.ranking.stored import SHARED, SUMMARY, ModelView, StoredModel
from kglib.ranking.validation import Validation, best_alpha, sums_by_alpha, valid_metrics, validate
from kglib.settings import Settings
from kglib.spark.engine import spark_for
from kglib.spark.progress import log, stage
from kglib.spark.tasks import gather_slices
from kglib.workflows.detector_training import train_detector
from kglib.workflows.ingest import QUERIES_PER_FACT
from kglib.workflows.relation_fitting import discover, fit_relations

Result = TypeVar("Result")
Engine = SparkSession | None
Step = tuple[SharedModel, dict[str, Any]]  # the model so far, and what the step adds to its summary
EDGE_TYPE_OVERHEAD = 3  # making an edge type ready costs about as much as this many queries


def train(spark: SparkSession, graph: StoredGraph, settings: Settings, folder: Location) -> StoredModel:
    """Write a model of the graph into a new folder."""
    check_openmp()
    # As on executors. The solvers' matrices are tiny, and BLAS threads that wait for a busy core stall them.
    with threadpool_limits(1, "blas"):
        return _train(spark, graph, settings, folder)


def _train(spark: SparkSession, graph: StoredGraph, settings: Settings, folder: Location) -> StoredModel:
    engine, stored = spark_for(spark, QUERIES_PER_FACT * graph.sizes.sum(), graph.folder, folder), StoredModel(folder)
    held = held_out_counts(graph)
    sample = quotas.for_calibration(graph.sizes, held[Fold.CALIBRATION], graph.summary["given_valid"], settings)
    with stage(spark, "discover paths"):
        discover(spark, engine, graph, settings, folder)
    with stage(spark, "fit relations"):
        fit_relations(engine, graph, quotas.for_regression(graph.sizes, sample, settings), settings, stored)
    ranker = ranker_of(settings)
    signals = ranker.signals(settings, graph.attribute_tables)
    shared = SharedModel(graph.relations["name"].to_pylist(), signals, layout_of(signals).shortlist_names)
    model = ModelView(graph.view(engine, training=True), stored.shipped("relations", engine), shared, settings)
    shared, ranking = SHARED_STEPS[ranker](engine, graph, model, held[Fold.RANKER], sample)
    model = replace(model, shared=shared)
    with stage(spark, "calibrate"):
        valid = valid_metrics(graph, _validate(engine, model, Fold.CALIBRATION, held), held[Fold.CALIBRATION])
        shared, calibration = calibrate(engine, graph, model, held[Fold.CALIBRATION], sample)
    (folder / SHARED).write_bytes(json.dumps(shared.to_json()).encode())
    (folder / SUMMARY).write_json({**ranking, **calibration, "valid": valid, "held_out": int(held.sum())})
    train_detector(engine, graph, stored, settings)
    learn_joint(spark, graph, stored, held, settings)
    return stored


def held_out_counts(graph: StoredGraph) -> Ints:
    """int64 [folds, relations]"""
    held_out = graph.table(None, "held_out", pa.schema(dict.fromkeys(["fold", "relation"], pa.int32()))).collect()
    counts = np.zeros((len(Fold), len(graph.sizes)), np.int64)
    np.add.at(counts, (held_out["fold"].to_numpy(), held_out["relation"].to_numpy()), 1)
    return counts


def validate_fold(engine: Engine, model: ModelView, fold: Fold, held: Ints) -> Validation:
    """Rank one fold of the held-out facts. `model` must be on the training view of their graph."""
    return Validation._make(np.sum(_validate(engine, model, fold, held), axis=0))


def _validate(engine: Engine, model: ModelView, fold: Fold, held: Ints) -> list[Validation]:
    shares = quotas.for_validation(held[fold])
    found = _for_edge_types(engine, model, shares, held[fold], partial(validate, fold))
    return [Validation._make(np.sum(slices, axis=0)) for slices in found]


def _for_edge_types(
    engine: Engine,
    model: ModelView,
    shares: list[Quota],
    held: Ints,
    work: Callable[[EdgeTypeScorer, Quota, slice], Result],
) -> list[list[Result]]:
    """The results of `work` on the slices of each edge type, in order."""
    asked = [count * own.answered + own.answerless + own.stored.count for count, own in zip(held, shares, strict=True)]

    def work_on(edge_type: int, taken: slice) -> Result:
        return work(model.scorer.of(edge_type), shares[relation_of(edge_type)], taken)

    return gather_slices(engine, dict(enumerate(np.repeat(asked, 2))), EDGE_TYPE_OVERHEAD, work_on)


def _fit_reranker(engine: Engine, graph: StoredGraph, model: ModelView, held: Ints, sample: list[SampleQuota]) -> Step:
    from kglib.ranking.boosting import fit_ranker, fit_rate  # executors need not load LightGBM

    settings, names = model.settings, layout_of(model.shared.signals).names
    with stage(engine, "shortlist examples"):
        shares = quotas.for_reranker(graph.sizes, held, sample, settings)
        examples = join_examples([*chain(*_for_edge_types(engine, model, shares, held, ranker_examples))])
    with stage(engine, "fit re-ranker"):
        ranker, rate = fit_ranker(examples, names, settings), fit_rate(examples, names, settings)
    summary = {"ranker": {"answers": int(examples.true.sum()), "rows": len(examples.true)}}
    log_held_share = float(np.log(max(held.sum(), 1) / graph.sizes.sum()))
    return replace(model.shared, ranker=ranker, rate=rate, log_held_share=log_held_share), summary


def _tune_alpha(engine: Engine, graph: StoredGraph, model: ModelView, held: Ints, sample: list[SampleQuota]) -> Step:
    with stage(engine, "tune alpha"):
        found = _for_edge_types(engine, model, quotas.for_validation(held), held, sums_by_alpha)
    alpha, curves = best_alpha(graph, np.array([sum(slices) for slices in found]))
    if model.settings.fusion.alpha is not None:
        alpha = model.settings.fusion.alpha
    return replace(model.shared, alpha=alpha), {"alpha": alpha, "by_alpha": curves}


SHARED_STEPS = {Reranker: _fit_reranker, HiriRanker: _tune_alpha}


def calibrate(engine: Engine, graph: StoredGraph, model: ModelView, held: Ints, sample: list[SampleQuota]) -> Step:
    """Fit the probabilities, on the whole graph. `model` is on its training view."""
    from kglib.ranking.calibration_fitting import fit_calibration  # executors need not load LightGBM

    settings, training, whole = model.settings, model.graph, replace(model, graph=graph.view(engine))
    costs = [own.queries + own.facts.count + own.held_share * count for own, count in zip(sample, held, strict=True)]

    def draw(relation: int, taken: slice) -> CalibrationSample:
        return sample_relation(whole.scorer, training.open(), relation, sample[relation], taken)

    samples = list(map(join_slices, gather_slices(engine, dict(enumerate(costs)), EDGE_TYPE_OVERHEAD, draw)))
    names, stated = model.shared.vocabulary, settings.calibration.missing_share
    corrections, calibration, reliability = fit_calibration(samples, names, stated, settings.seed)
    if stated is None:
        log.info(
            "The graph seems to lack %.2f true facts for each that it has (calibration.missing_share).",
            calibration.missing_share,
        )
    summary = {
        "missing_share": calibration.missing_share,
        "missing_shares": {name: calibration.share_of(name) for name in names},
        "reliability": reliability,
        "reliability_scale": 1.0,
    }
    return replace(model.shared, corrections=corrections, calibration=calibration), summary
