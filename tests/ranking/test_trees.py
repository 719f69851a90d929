"""The re-ranker's trees and its loss."""

import lightgbm
import numpy as np
import pytest
from scipy import optimize, special

from kglib.graph.sampling import sample_by_weight
from kglib.ranking.boosting import forest_from_booster
from kglib.ranking.forest import DEPTH, Forest, evaluate, evaluate_softly, soften
from kglib.ranking.softmax import softmax_loss


def test_the_forest_predicts_as_lightgbm_does_whatever_the_order_of_its_columns():
    features = np.random.default_rng(0).normal(size=(2000, 6)).astype(np.float32).round(1)
    parameters = {"max_depth": DEPTH, "verbosity": -1, "use_missing": False}
    booster = lightgbm.train(parameters, lightgbm.Dataset(features, features[:, 0] * features[:, 1]), 20)
    forest = forest_from_booster(booster)
    np.testing.assert_allclose(evaluate(forest, features), booster.predict(features), atol=1e-5)
    reordered = Forest.from_json(forest.to_json("abcdef"), "fedcba")
    np.testing.assert_array_equal(evaluate(reordered, features[:, ::-1].copy()), evaluate(forest, features))


def test_the_softmax_loss_and_its_slope_equal_the_obvious_ones():
    scores, starts = np.random.default_rng(0).normal(size=9), np.array([0, 4, 9])
    true = np.array([1, 0, 0, 0, 1, 1, 0, 0, 0], bool)

    def obvious(values):
        groups = [(0, [0, 1, 2, 3]), (4, [4, 6, 7, 8]), (5, [5, 6, 7, 8])]
        return sum(special.logsumexp(values[rows]) - values[answer] for answer, rows in groups)

    loss, slope, _ = softmax_loss(scores.astype(np.float32), true, starts)
    assert loss == pytest.approx(obvious(scores), rel=1e-5)
    np.testing.assert_allclose(slope, optimize.approx_fprime(scores, obvious), atol=1e-4)


def test_a_sample_with_its_offsets_estimates_any_sum():
    weights, values = np.random.default_rng(0).random((2, 50)) ** 3
    samples = [sample_by_weight(weights, 10, start) for start in np.linspace(0, 1, 20_000, endpoint=False)]
    estimate = np.mean([values[chosen] @ np.exp(offsets) for chosen, offsets in samples])
    assert estimate == pytest.approx(values.sum(), rel=0.1)


def test_a_soft_split_is_the_mean_of_sharp_ones_around_it():
    features = np.random.default_rng(0).normal(size=(2000, 3)).astype(np.float32)
    parameters = {"max_depth": 1, "verbosity": -1, "use_missing": False}
    sharp = forest_from_booster(lightgbm.train(parameters, lightgbm.Dataset(features, features.sum(axis=1)), 30))
    soft = soften(sharp, features, [0, 1])
    assert soft.width[:, 1][soft.feature[:, 1] < 2].all()
    assert not soft.width[soft.feature == 2].any()
    moves = np.linspace(-1, 1, 2001, dtype=np.float32)
    moved = [evaluate(sharp._replace(threshold=sharp.threshold + move * soft.width), features[:50]) for move in moves]
    np.testing.assert_allclose(evaluate_softly(soft, features[:50]), np.mean(moved, axis=0), atol=1e-3)
