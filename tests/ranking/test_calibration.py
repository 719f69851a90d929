"""Probabilities and the missing share, on simulated candidates and on graphs whose truth is known."""

import numpy as np
import pandas as pd
import pytest
from scipy import special

from kglib import Completer, Model
from kglib.graph.hiding import hide_answers
from kglib.ranking.acceptance import least_accepted
from kglib.ranking.calibration import MOST_PROBABLE, Calibration, level_off
from kglib.ranking.calibration_fitting import OWN_STIFFNESS, fit_curve, refit_curve
from kglib.ranking.calibration_sample import _loses_an_entity
from kglib.ranking.missing_share import Bound, candidate_bound, estimate_shares
from tests.graphs import index_of

PARTS = ["head", "relation", "tail"]


def simulated(missing_share, size=200_000):
    """Strengths, whether each candidate is stored, and the chance that an absent one is true."""
    random = np.random.default_rng(0)
    strengths = random.normal(-4, 3, size)
    chance = special.expit(1.5 * strengths + 2)
    stored_share = 1 / (1 + missing_share)
    stored = random.random(size) < chance * stored_share
    return strengths, stored, chance * (1 - stored_share) / (1 - chance * stored_share)


@pytest.mark.parametrize("missing_share", [0.1, 1.0])
def test_the_curve_recovers_the_share_of_absent_candidates_that_are_true(missing_share):
    strengths, stored, true = simulated(missing_share)
    curve = fit_curve(strengths, stored, np.ones(len(stored)), missing_share)
    knots, log_ratios = curve.knots, np.array(curve.log_ratios)
    found = Calibration(knots, log_ratios, missing_share).probabilities(strengths, "any")
    listed = ~stored & (true > 0.1)
    assert np.abs(found - true)[listed].mean() < 0.02


def test_a_relation_gets_its_own_curve_as_far_as_its_facts_bear_that_out():
    strengths, stored, true = simulated(0.1)
    weights, listed = np.ones(len(stored)), ~stored & (true > 0.1)
    of_others = fit_curve(strengths + 1, stored, weights, 0.1)

    def error(rows):
        own = refit_curve(of_others, strengths[:rows], stored[:rows], weights[:rows], OWN_STIFFNESS)
        calibration = Calibration(own.knots, of_others.log_ratios, 0.1, own_log_ratios={"own": own.log_ratios})
        return np.abs(calibration.probabilities(strengths, "own") - true)[listed].mean()

    assert error(len(stored)) < 0.03 < 0.1 < error(10)


def test_a_fact_without_which_the_graph_would_lack_an_entity_stands_for_no_missing_one(tmp_path):
    index = index_of([("a", "likes", "b"), ("b", "likes", "a"), ("a", "likes", "c")], tmp_path)
    a, b, c = map(index.entities.find, "abc")

    def loses(entity, edge_type, answer, twin=-1):
        return _loses_an_entity(index.graph, hide_answers(index.graph, entity, edge_type, [answer], twin), answer)

    assert loses(a, 0, c) and loses(c, 1, a) and loses(a, 0, b, twin=1)
    assert not loses(a, 0, b)


@pytest.mark.parametrize("missing_share", [0.1, 1.0])
def test_the_strongest_candidates_bound_the_missing_share(missing_share):
    strengths, stored, _ = simulated(missing_share)
    bound = candidate_bound(strengths, stored, np.ones(len(stored)), np.zeros(len(stored), bool))
    assert bound.value == pytest.approx(missing_share, rel=0.12)


def test_probabilities_level_off_without_ties():
    shares = np.geomspace(1e-6, 100, 500)
    levelled = level_off(shares)
    assert (np.diff(levelled) > 0).all()
    assert levelled.max() < MOST_PROBABLE
    np.testing.assert_allclose(levelled[shares < 0.9], shares[shares < 0.9], rtol=0.011)


@pytest.mark.parametrize(
    ("bounds", "shares"),
    [
        ([Bound(0.2, 0.05), Bound(0.21, 0.05), Bound(0.6, 0.02), Bound(0.62, 0.02)], [0.205] * 4),  # two weak rules
        ([Bound(30, 0.1), Bound(50, 0.1), None], [0.1] * 3),  # nothing is certain
        ([Bound(0.002, 1), Bound(0.3, 0.05, structural=True)], [0.009, 0.3]),  # one is complete, one lacks mirrors
        ([Bound(0.002, 1), Bound(0.3, 0.05)], [0.009, 0.05]),  # one is complete, and the other's rule may be weak
    ],
)
def test_the_lowest_bounds_are_believed(bounds, shares):
    assert estimate_shares(bounds, [None] * len(bounds))[1] == pytest.approx(shares, rel=0.02)


@pytest.mark.parametrize("seed", range(5))
def test_the_accepted_reach_the_precision_and_none_is_improbable(seed):
    probabilities = np.random.default_rng(seed).beta(0.6, 0.3, 500).round(2)
    accepted = probabilities >= least_accepted(*np.unique(probabilities, return_counts=True), 0.9)
    assert probabilities[accepted].mean() >= 0.9
    assert probabilities[accepted].min() >= 0.7
    assert probabilities[accepted].min() > probabilities[~accepted].max()
    assert accepted[probabilities >= 0.9].all()


@pytest.mark.parametrize(("people", "repeated_valid"), [(48, False), (130, True)])
def test_one_perfect_rule_in_a_small_graph_gives_its_missing_facts_alone(spark, tmp_path, people, repeated_valid):
    follows = [(f"p{number}", "speaks", f"language{number % 7 % 3}") for number in range(people)]
    facts = [(f"p{number}", "lives_in", f"town{number % 7}") for number in range(people)]
    facts += [(f"town{number}", "language", f"language{number % 3}") for number in range(7)]
    facts += [fact for number, fact in enumerate(follows) if number % 5]
    triples = pd.DataFrame(facts, columns=PARTS)
    Completer(spark).fit(triples, triples[::9] if repeated_valid else None, path=tmp_path / "run")
    found = Model.open(tmp_path / "run").predict().to_pandas()
    assert set(found[PARTS].itertuples(index=False, name=None)) == set(follows[::5])
    assert found.probability.min() >= 0.8
