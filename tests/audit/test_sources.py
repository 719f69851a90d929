import random
from itertools import product

import numpy as np
import pytest
from sklearn.metrics import average_precision_score

from kglib.graph.adjacency import edge_positions
from kglib.kgipsl.belief import corrupt
from kglib.kgipsl.facts import Facts
from kglib.kgipsl.sources import Claims, Competition, functional_by_sources, weigh_claims
from kglib.kgipsl.weights import Weights
from tests.graphs import index_of, random_triples


def test_wrong_facts_have_the_right_type_and_are_not_stored(tmp_path):
    graph = index_of(random_triples(0, entities=60, facts=150), tmp_path).graph
    heads = graph.members(0).astype(np.int64)
    tails = np.array([graph.neighbours(head, 0)[0] for head in heads], np.int64)
    wrong = corrupt(graph, 0, heads, tails, np.random.default_rng(0))
    assert wrong.size > 0.7 * len(heads)
    assert set(wrong.heads) <= set(heads)
    assert set(wrong.tails) <= set(graph.members(1))
    assert (edge_positions(graph, wrong.heads, 0, wrong.tails) < 0).all()


def claimed(tmp_path, accuracies, answers):
    """Each source tells of most people; with several true answers it lists them all."""
    draw, said = random.Random(0), {}
    truth = {(f"p{person}", "r", f"c{city}") for person in range(600) for city in draw.sample(range(30), answers)}
    for (source, accuracy), (person, _, city) in product(enumerate(accuracies, 1), sorted(truth)):
        if draw.random() < 0.6:
            tail = city if draw.random() < accuracy else f"c{draw.randrange(30)}"
            said.setdefault((person, "r", tail), set()).add(source)
    index = index_of(list(said), tmp_path)
    facts = Facts(*np.array([(index.entities.find(h), 0, index.entities.find(t)) for h, _, t in said]).T)
    pairs = np.array([(number, source) for number, sources in enumerate(said.values()) for source in sources])
    claims, queries = Claims(*pairs.T, np.ones(len(pairs))), np.unique(facts.heads, return_inverse=True)[1]
    return Weights(index), facts, claims, queries, np.array([fact in truth for fact in said])


@pytest.mark.parametrize("answers", [1, 2])
def test_sources_are_weighed_without_labels(tmp_path, answers):
    accuracies = [0.95, 0.8, 0.5, 0.3]
    weights, facts, claims, queries, true = claimed(tmp_path, accuracies, answers)
    functional = functional_by_sources(claims, facts.relations, queries)
    assert functional.all() if answers == 1 else not functional.any()
    competition = Competition(queries, np.where(functional, 0.002, 1))
    beliefs, estimated = weigh_claims(weights, facts, np.zeros(facts.size), claims, competition, 0.95)
    assert estimated[1:] == pytest.approx(accuracies, abs=0.1)
    assert average_precision_score(true, beliefs) > average_precision_score(true, np.bincount(claims.facts)) + 0.03


def test_a_source_for_each_claim_does_not_make_a_relation_functional(tmp_path):
    _, facts, claims, queries, _ = claimed(tmp_path, [1, 1], answers=2)
    each_its_own = claims._replace(sources=1 + np.arange(len(claims.facts)))
    assert not functional_by_sources(each_its_own, facts.relations, queries).any()
