"""Fits the re-ranker, and the rate at which a query has missing answers, with LightGBM."""

from typing import Any

import lightgbm
import numpy as np

from kglib.arrays import Floats, starts_of
from kglib.ranking.examples import RankerExamples
from kglib.ranking.forest import DEPTH, Forest, forest_of
from kglib.ranking.settings import ModelSettings
from kglib.ranking.softmax import softmax_loss

FULL_SIZE_ANSWERS = 110_000  # with fewer answers to learn from, the trees are fewer and smaller
FULL_RATE_ANSWERS = 30_000
LEAST_ANSWERS = 100
COMMON = {
    "verbosity": -1,
    "deterministic": True,
    "force_col_wise": True,
    "use_missing": False,
    "max_depth": DEPTH,
    "max_bin": 127,
    "metric": "none",
    "feature_fraction": 0.4,
}


def _forest(booster: lightgbm.Booster) -> Forest:
    return forest_of([tree["tree_structure"] for tree in booster.dump_model()["tree_info"]])


def train_ranker(examples: RankerExamples, settings: ModelSettings) -> lightgbm.Booster | None:
    """Trees that correct the shortlist's scores under its own softmax loss; none if answers are too few."""
    answers, ranker = int(examples.true.sum()), settings.ranker
    if answers < LEAST_ANSWERS or ranker.trees == 0:
        return None
    starts, size = starts_of(examples.sizes), min(1.0, answers / FULL_SIZE_ANSWERS) ** 0.35

    def objective(corrections: Floats, _: Any) -> tuple[Floats, Floats]:
        return softmax_loss((corrections + examples.base).astype(np.float32), examples.true, starts)[1:]

    parameters = {
        **COMMON,
        "objective": objective,
        "seed": settings.seed,
        "learning_rate": ranker.learning_rate,
        "num_leaves": max(2, round(ranker.leaves * size)),
        "min_sum_hessian_in_leaf": 5.0,
        "min_data_in_leaf": 20,
        "lambda_l2": 20.0,
        "max_delta_step": 3.0,
    }
    return lightgbm.train(parameters, lightgbm.Dataset(examples.features), max(1, round(ranker.trees * size)))


def fit_ranker(examples: RankerExamples, settings: ModelSettings) -> Forest:
    booster = train_ranker(examples, settings)
    return _forest(booster) if booster else forest_of([])


def fit_rate(examples: RankerExamples, settings: ModelSettings) -> Forest:
    """A Poisson regression of a query's held-out answers on its best candidate's features."""
    answers = float(examples.answers.sum())
    mean = (examples.answers @ examples.weights + 0.5) / (examples.weights.sum() + 1)
    if answers < LEAST_ANSWERS / 4:
        return forest_of([{"leaf_value": np.log(mean)}])
    size = min(1.0, answers / FULL_RATE_ANSWERS) ** 0.25
    parameters = {
        **COMMON,
        "objective": "poisson",
        "seed": settings.seed,
        "learning_rate": 0.1,
        "num_leaves": max(2, round(16 * size)),
        "min_data_in_leaf": max(10, round(60 * size)),
        "lambda_l2": 10.0,
        "max_delta_step": 2.0,
        "poisson_max_delta_step": 0.1,
    }
    dataset = lightgbm.Dataset(examples.leaders, examples.answers, weight=examples.weights)
    return _forest(lightgbm.train(parameters, dataset, round(200 * size)))
