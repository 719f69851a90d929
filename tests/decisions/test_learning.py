"""What decisions measure and teach, on made-up lists whose truth is known."""

import json
from dataclasses import asdict

import numpy as np
import pytest
from scipy import special, stats

from kglib.decisions.adjustment import Adjustment
from kglib.decisions.adjustment_fitting import Examples, fit_adjustment
from kglib.decisions.precision import Strata, bands_of

NAMES = ["telling", "noise", "constant"]


def made_up(random, count):
    """The model is too sure of one relation, too modest about the other, and overlooks a feature."""
    log_odds, relations = random.normal(0, 1.3, count), random.choice(["low", "high"], count)
    features = np.column_stack([random.random((count, 2)), np.ones(count)]).astype(np.float32)
    chances = special.expit(log_odds + np.where(relations == "low", -1.5, 0.7) + 3 * (features[:, 0] - 0.5))
    flags = np.zeros(count, np.bool_)
    return Examples(log_odds, features, relations, random.random(count) < chances, ~flags, flags), chances


def error_of(adjustment, examples, chances):
    adjusted = special.expit(examples.log_odds)
    for relation in ("low", "high") if adjustment else ():
        rows = examples.relations == relation
        own = Adjustment(**json.loads(json.dumps(asdict(adjustment)))).of_relation(relation, NAMES)
        adjusted[rows] = own.probabilities(adjusted[rows], examples.features[rows], examples.implied[rows])
    return np.abs(adjusted - chances).mean()


def test_people_who_mostly_mark_what_is_wrong_teach_the_shape_and_not_the_level():
    random = np.random.default_rng(0)
    (examples, _), unseen = made_up(random, 6000), made_up(random, 4000)
    sampled = np.arange(6000) < 150
    chosen = (examples.log_odds > 0) & (~examples.positive | (random.random(6000) < 0.15))
    given = examples._replace(sampled=sampled).take(sampled | chosen)
    errors = [error_of(fit_adjustment(own, NAMES)[0], *unseen) for own in (given, given.take(given.sampled))]
    naive = error_of(fit_adjustment(given._replace(sampled=np.ones(len(given.sampled), bool)), NAMES)[0], *unseen)
    assert errors[0] < errors[1] < error_of(None, *unseen) / 2 and errors[0] < naive / 3


def test_without_a_sample_decisions_reorder_facts_and_leave_each_band_its_level():
    examples, _ = made_up(np.random.default_rng(0), 2000)
    # Those of one relation were mostly accepted, whatever their probability.
    positive = np.random.default_rng(1).random(2000) < np.where(examples.relations == "high", 0.95, 0.7)
    adjustment, _ = fit_adjustment(examples._replace(sampled=~examples.sampled, positive=positive), NAMES)
    high, low = (adjustment.of_relation(name, NAMES).shifts(*examples[:2]) for name in ("high", "low"))
    shifts = np.where(examples.relations == "high", high, low)
    assert (high - low).mean() > 1
    assert max(abs(shifts[side].mean()) for side in (examples.log_odds < -1, examples.log_odds > 1)) < 0.15


def test_a_list_of_rejections_teaches_nothing_and_implied_facts_go_by_their_record():
    examples, _ = made_up(np.random.default_rng(0), 400)
    assert fit_adjustment(examples._replace(sampled=~examples.sampled).take(~examples.positive), NAMES) == (None, 0)
    wrong = examples._replace(implied=examples.sampled).take(~examples.positive & (examples.relations == "low"))
    adjustment, count = fit_adjustment(wrong.take(np.arange(30)), NAMES)
    given = np.array([0.8, 0.8, 1e-6]), examples.features[:3], np.array([True, False, True])
    assert count == 30 and adjustment.of_relation("low", NAMES).probabilities(*given) == pytest.approx(
        [4 / 35, 0.8, 1e-6]
    )
    assert adjustment.of_relation("high", NAMES).probabilities(*given) == pytest.approx(given[0])


def strata(probabilities, sampled, true):
    return Strata.of(bands_of(probabilities), np.ones(len(true)), probabilities, sampled, true)


def test_one_band_has_the_exact_binomial_interval_and_an_unsampled_band_widens_it():
    sampled, true = np.arange(500) < 40, np.arange(500) < 31
    found = strata(np.full(500, 0.95), sampled, true).precision()
    exact = stats.binomtest(31, 40).proportion_ci()
    assert [found[key] for key in ("estimate", "low", "high")] == pytest.approx([31 / 40, *exact])
    half = strata(np.repeat([0.95, 0.85], 250), sampled, true).precision()
    assert (half["low"], half["high"]) == pytest.approx((exact.low / 2, exact.high / 2 + 0.5))
    assert strata(np.full(500, 0.95), sampled & False, true).precision() is None


def test_the_interval_covers_the_precision_when_bands_are_sampled_at_different_rates():
    random = np.random.default_rng(0)
    probabilities = np.repeat([0.95, 0.85, 0.75], [2000, 300, 60])
    true, covered, estimates = random.random(2360) < np.repeat([0.9, 0.5, 0.2], [2000, 300, 60]), 0, []
    for _ in range(300):
        drawn = [random.choice(np.flatnonzero(probabilities == own), 15, replace=False) for own in (0.95, 0.85, 0.75)]
        found = strata(probabilities, np.isin(np.arange(2360), drawn), true).precision()
        covered += found["low"] <= true.mean() <= found["high"]
        estimates.append(found["estimate"])
    assert covered >= 0.95 * 300 and np.mean(estimates) == pytest.approx(true.mean(), abs=0.01)
