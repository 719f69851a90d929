"""Fits the re-ranker, the rate of a query's missing answers, and the corrections of strengths, with LightGBM."""

from collections.abc import Sequence
from typing import Any

import lightgbm
import numpy as np

from kglib.arrays import Flags, Floats, starts_of
from kglib.ranking.examples import RankerExamples
from kglib.ranking.features import varying_columns
from kglib.ranking.forest import DEPTH, Forest, forest_of, join_forests, soften
from kglib.ranking.model import STRENGTH_FEATURES
from kglib.ranking.settings import ModelSettings
from kglib.ranking.softmax import softmax_loss

FULL_SIZE_ANSWERS = 110_000  # with fewer answers to learn from, the trees are fewer and smaller
FULL_RATE_ANSWERS = 30_000
FULL_CORRECTION_FACTS = 10_000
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


def forest_from_booster(booster: lightgbm.Booster) -> Forest:
    """The same trees as plain arrays."""
    return forest_of([tree["tree_structure"] for tree in booster.dump_model()["tree_info"]])


def fit_ranker(examples: RankerExamples, names: Sequence[str], settings: ModelSettings) -> Forest:
    """Trees that correct the shortlist's scores under its own softmax loss; none if answers are too few."""
    answers, ranker = int(examples.true.sum()), settings.ranker
    if answers < LEAST_ANSWERS or ranker.trees == 0:
        return forest_of([])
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
    trees = max(1, round(ranker.trees * size))
    forest = forest_from_booster(lightgbm.train(parameters, lightgbm.Dataset(examples.features), trees))
    return soften(forest, examples.features[examples.true], varying_columns(names))


def fit_rate(examples: RankerExamples, names: Sequence[str], settings: ModelSettings) -> Forest:
    """A Poisson regression of a query's held-out answers on its best candidate's features.

    It corrects the Good-Turing estimate, which is all that a small graph has to go by.
    """
    answers, log_expected = float(examples.answers.sum()), examples.leaders[:, names.index("asker_expected_missing")]
    level = np.log((examples.answers @ examples.weights + 0.5) / (np.exp(log_expected) @ examples.weights + 5))
    constant = forest_of([{"leaf_value": level}])
    if answers < LEAST_ANSWERS / 4:
        return constant
    size = min(1.0, answers / FULL_RATE_ANSWERS) ** 0.25
    parameters = {
        **COMMON,
        "objective": "poisson",
        "seed": settings.seed,
        "learning_rate": 0.1,
        "num_leaves": max(2, round(10 * size)),
        "min_data_in_leaf": max(10, round(150 * size)),
        "lambda_l2": 80.0,
        "max_delta_step": 2.0,
        "poisson_max_delta_step": 0.1,
    }
    start = level + log_expected
    dataset = lightgbm.Dataset(examples.leaders, examples.answers, weight=examples.weights, init_score=start)
    forest = forest_from_booster(lightgbm.train(parameters, dataset, round(100 * size)))
    return join_forests([constant, soften(forest, examples.leaders[examples.answers > 0], varying_columns(names))])


def fit_corrections(features: Floats, stored: Flags, weights: Floats, start: Floats, seed: int) -> Forest:
    """Trees that correct the log-odds `start` of a stored fact against an absent one, by `STRENGTH_FEATURES`."""
    facts = int(stored.sum())
    if facts < LEAST_ANSWERS / 4 or stored.all():
        return forest_of([])
    size = min(1.0, facts / FULL_CORRECTION_FACTS) ** 0.25
    parameters = {
        **COMMON,
        "objective": "binary",
        "seed": seed,
        "learning_rate": 0.15,
        "num_leaves": max(2, round(16 * size)),
        "max_bin": 63,
        "feature_fraction": 0.6,
        "min_data_in_leaf": max(10, round(40 * size)),
        "min_sum_hessian_in_leaf": 3.0,
        "lambda_l2": 20.0,
        "max_delta_step": 2.0,
        "monotone_constraints": list(STRENGTH_FEATURES.values()),
    }
    dataset = lightgbm.Dataset(features, stored, weight=weights / weights[stored].mean(), init_score=start)
    forest = forest_from_booster(lightgbm.train(parameters, dataset, round(70 * size)))
    return soften(forest, features[stored], varying_columns(list(STRENGTH_FEATURES)))
