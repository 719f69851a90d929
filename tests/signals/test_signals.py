"""The built-in signals against plain counting."""

import numpy as np
import pytest

from kglib.graph.adjacency import Query
from kglib.graph.hiding import hide_links
from kglib.signals import ConstantRules, Profiles
from kglib.signals.rule_counting import UNSEEN
from tests.graphs import index_of, matrices_of, random_triples, scorer_of


def features_by_name(scorer, query, signal_type):
    """Those of every entity, by the feature's name."""
    scorer.search.run(query)
    places = scorer.candidates.add(np.arange(scorer.index.graph.entities))
    signal = next(signal for signal in scorer.search.signals if isinstance(signal, signal_type))
    return dict(zip(signal.features, signal.fill(query, places).T, strict=True))


@pytest.mark.parametrize("seed", range(3))
def test_rules_with_constants_equal_plain_counting(tmp_path, seed):
    triples = random_triples(seed)
    index = index_of(triples, tmp_path)
    matrices, scorer, everyone = matrices_of(index, triples), scorer_of(index, 0), np.arange(len(index.entities))
    for entity in everyone.tolist():
        features = features_by_name(scorer, Query(entity, 0), ConstantRules)
        for candidate in everyone[~matrices[0, entity] & (everyone != entity)]:
            of_asker = of_answer = 0
            for edge_type, constant in zip(*np.nonzero(matrices[:, entity]), strict=True):
                peers = matrices[edge_type, :, constant] & (everyone != entity)
                of_asker = max(of_asker, matrices[0, peers, candidate].sum() / (peers.sum() + UNSEEN))
            for edge_type, constant in zip(*np.nonzero(matrices[:, candidate]), strict=True):
                peers = matrices[edge_type, :, constant] & (everyone != candidate)
                of_answer = max(of_answer, matrices[0, entity, peers].sum() / (peers.sum() + UNSEEN))
            found = [features[name][candidate] ** 2 for name in ("asker_rule_best", "answer_rule_best")]
            assert found == pytest.approx([of_asker, of_answer], rel=1e-5)


@pytest.mark.parametrize(
    ("signal", "names"),
    [
        (ConstantRules, ["asker_rule_best", "asker_rule_squares", "answer_rule_best", "answer_rule_squares"]),
        (Profiles, ["degree", "all_degree", "edge_types", "asker_degree", "asker_all_degree", "asker_back"]),
    ],
)
def test_a_hidden_fact_has_the_features_of_an_absent_one(tmp_path, signal, names):
    triples = [fact for fact in random_triples(0, facts=90) if fact[0] != fact[2]]
    whole = index_of(triples, tmp_path / "whole")
    for number, (head, _, tail) in enumerate([fact for fact in triples if fact[1] == "r0"][:8]):
        without = index_of([fact for fact in triples if {fact[0], fact[2]} != {head, tail}], tmp_path / str(number))
        entity, answer = whole.entities.find(head), whole.entities.find(tail)
        hidden = features_by_name(scorer_of(whole, 0), hide_links(whole.graph, entity, 0, np.array([answer])), signal)
        absent = features_by_name(scorer_of(without, 0), Query(entity, 0), signal)
        assert [hidden[name][answer] for name in names] == pytest.approx([absent[name][answer] for name in names])


def test_cached_profile_scores_equal_the_weighted_features(tmp_path):
    index, random = index_of(random_triples(0, 300, 3, 700), tmp_path), np.random.default_rng(0)
    scorer, weights = scorer_of(index, 0), random.normal(size=Profiles.shortlist_width).astype(np.float32)
    signal = next(signal for signal in scorer.search.signals if isinstance(signal, Profiles))
    for entity in index.graph.members(0)[:20].tolist():
        query = hide_links(index.graph, entity, 0, index.graph.neighbours(entity, 0)[: entity % 2])
        scorer.search.run(query)
        scorer.candidates.add(np.arange(index.graph.entities))
        scores = np.zeros(len(scorer.candidates), np.float32)
        signal.add_scores(query, weights, scores)
        features = signal.fill(query, scorer.candidates.places)[:, : len(weights)]
        np.testing.assert_allclose(scores, features @ weights, atol=1e-4)
