"""The screens' look-ups against slow versions, and their promise of recall."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from kglib.graph.edge_types import forward
from kglib.hiri.trie import pad
from kglib.hiri.walker import Workspace
from kglib.ranking.errors.lookups import Cases
from kglib.ranking.gaps import _without
from kglib.ranking.screening import facts, gaps
from kglib.ranking.screening.pair_walks import walk_probabilities
from kglib.ranking.screening.screen import Demands, fit_screen
from tests.graphs import all_paths, index_of, matrices_of, random_triples, scorer_of


def walks(matrices, path, start):
    """All the sequences of entities along a path type, each with its probability."""
    found = [((start,), 1.0)]
    for matrix in matrices[list(path)]:
        found = [
            ((*stops, other), chance / matrix[stops[-1]].sum())
            for stops, chance in found
            for other in np.flatnonzero(matrix[stops[-1]])
        ]
    return found


@pytest.mark.parametrize("seed", range(3))
def test_a_pair_has_the_probability_of_the_walks_that_avoid_its_own_ends(tmp_path, seed):
    triples = random_triples(seed, entities=12, relations=2, facts=40)
    index, paths = index_of(triples, tmp_path), [path for path in all_paths(4, 3) if len(path) > 1]
    matrices = matrices_of(index, triples)
    heads, tails = (ends.copy() for ends in np.nonzero(matrices[0] & ~np.eye(len(index.entities), dtype=bool)))
    for row, head, tail in zip(walk_probabilities(index.graph, heads, tails, pad(*paths)), heads, tails, strict=True):
        expected = [
            sum(
                chance
                for (_, *middle, end), chance in walks(matrices, path, head)
                if end == tail and not {head, tail} & set(middle)
            )
            for path in paths
        ]
        assert row == pytest.approx(expected, rel=1e-5)


def test_a_fact_has_the_rules_of_its_head_without_itself(tmp_path):
    born = [(name, "born_in", "Lyon") for name in "abcd"]
    index = index_of([*born, ("a", "speaks", "French"), ("b", "speaks", "French"), ("c", "speaks", "Thai")], tmp_path)
    heads, tails = (np.array(list(map(index.entities.find, ends))) for ends in ("ac", ["French", "Thai"]))
    found = facts.rule_support(index.graph, Cases.stored(heads, tails), forward(index.relations.find("speaks")))
    one_of_three = 1 / (3 + facts.UNSEEN)
    assert found == pytest.approx(np.array([[one_of_three, one_of_three, 1, 2], [0, 0, 0, 2]]))


def test_a_gap_counts_only_the_answers_that_it_lacks(tmp_path):
    married = [("a", "married", "b"), ("b", "married", "a"), ("c", "married", "d")]
    index = index_of(married, tmp_path)
    model = scorer_of(index, 0, pad((1,))).model
    model = replace(model, hits=np.array([90], np.int32), totals=np.array([95], np.int32))
    scorer = SimpleNamespace(index=index, model=lambda _: model, workspace=Workspace())
    features, implied = gaps.gap_features(scorer, 0, np.array(list(map(index.entities.find, "abcd"))))
    assert implied.tolist() == [False, False, False, True]
    assert features[:, gaps.PATH_BEST] == pytest.approx([0, 0, 0, 0.9])
    assert features[:, gaps.PATH_KNOWN] == pytest.approx([0.9, 0.9, 0, 0])


@pytest.mark.parametrize(("noise", "most_passed"), [(0.2, 0.06), (30, 1.0)])
def test_a_screen_keeps_its_recall_on_new_rows_however_little_it_can_tell(noise, most_passed):
    random = np.random.default_rng(0)
    features = random.normal(size=(220_000, 4)).astype(np.float32)
    log_odds = 2 * features[:, 0] + features[:, 1] + noise * random.normal(size=len(features)) - 6 - 3 * noise
    screen = fit_screen(features[:20_000], log_odds[:20_000], Demands(0.96, 0.01, 0.0), seed=0)
    passed, wanted = screen.guess(features) >= screen.threshold, log_odds > np.quantile(log_odds, 0.99)
    assert passed[wanted].mean() >= 0.95
    assert passed.mean() <= most_passed
    assert passed.mean() == pytest.approx(screen.passed_share, abs=0.06)


def test_a_screen_passes_less_where_few_of_the_highest_rows_would_be_listed():
    random = np.random.default_rng(0)
    features = random.normal(size=(100_000, 2)).astype(np.float32)
    log_odds = np.where(features[:, 0] > 2.8, -1.0, random.normal(size=len(features)) - 9)
    demands = Demands(0.96, 0.01, 0.0), Demands(0.96, 0.01, 0.05)
    of_highest, of_listed = (fit_screen(features[:20_000], log_odds[:20_000], own, seed=0) for own in demands)
    assert of_highest.passed_share > 0.5 and of_listed.passed_share < 0.02
    assert (of_listed.guess(features) >= of_listed.threshold)[log_odds > -3].mean() >= 0.95


@pytest.mark.parametrize("sizes", [(0, 5), (5, 0), (3, 900), (900, 3), (500, 500)])
def test_entities_without_the_excluded_equal_a_set_difference(sizes):
    random = np.random.default_rng(0)
    entities, excluded = (np.sort(random.choice(1000, size, replace=False)) for size in sizes)
    assert _without(entities, excluded).tolist() == np.setdiff1d(entities, excluded).tolist()
