from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from kglib.graph.adjacency import edge_origins
from kglib.kgipsl.metropolis import both_ways, sample_around, walk
from kglib.kgipsl.settings import SamplingSettings
from kglib.kgipsl.weights import Weights, important_facts
from tests.graphs import index_of, random_triples

TRIPLES = [fact for fact in random_triples(1, entities=12, facts=45) if fact[0] != fact[2]]


@pytest.fixture(scope="module")
def weighted(tmp_path_factory):
    """The weights, and each edge as (entity, relation, neighbour, mentions, w), worked out from the triples."""
    index, random = index_of(TRIPLES, tmp_path_factory.mktemp("weighted")), np.random.default_rng(0)
    mentions, confidences = random.integers(1, 6, len(TRIPLES)).astype(float), random.uniform(0.2, 1, len(TRIPLES))
    table = pq.read_table(index.files.facts[0])
    for name, values in (("mentions", mentions), ("confidence", confidences)):
        table = table.set_column(table.schema.get_field_index(name), name, pa.array(values))
    pq.write_table(table, index.files.facts[0])
    sizes, find, edges = Counter(relation for _, relation, _ in TRIPLES), index.entities.find, []
    for (head, relation, tail), count, confidence in zip(TRIPLES, mentions, confidences, strict=True):
        weight = count * confidence * np.log(1 + len(TRIPLES) / sizes[relation])
        edges += [(find(head), relation, find(tail), count, weight), (find(tail), relation, find(head), count, weight)]
    return Weights(index), edges


def test_importance_is_the_product_of_equations_5_to_7(weighted):
    weights, edges = weighted
    for source in range(weights.graph.entities):
        expected = []
        for _, _, target, mentions, _ in (edge for edge in edges if edge[0] == source):
            around, between = (
                [e for e in edges if e[0] == target],
                [e for e in edges if (e[0], e[2]) == (source, target)],
            )
            affinity = sum(edge[4] for edge in between) / sum(edge[4] for edge in around)
            expected.append(len(around) * affinity * mentions / sum(edge[3] for edge in between))
        facts, shares = important_facts(weights, source, 100)
        assert shares == pytest.approx(sorted(np.array(expected) / sum(expected), reverse=True), rel=1e-4)
        assert ((facts.heads == source) | (facts.tails == source)).all()


def test_visits_follow_the_stationary_law(weighted):
    weights, edges = weighted
    entities, chains = np.array([edge[0] for edge in edges]), 2000
    degrees = np.bincount(entities)
    law = degrees * np.bincount(entities, [edge[4] for edge in edges])
    steps = [here for here, _ in walk(weights, np.zeros(chains, np.int64), np.arange(chains), 150, np.inf)]
    visits = np.bincount(np.concatenate(steps[50:]), minlength=len(law)) / (100 * chains)
    assert abs(visits - law / law.sum()).sum() / 2 < 0.01
    assert abs(visits - degrees / degrees.sum()).sum() / 2 > 0.05  # the law of a walk that accepts every proposal


def test_a_walk_ends_in_the_core(weighted):
    weights, edges = weighted
    core = weights.quantile(0.9)
    inside = {edge[0] for edge in edges if edge[4] > core * 1.0001}
    starts = np.arange(weights.graph.entities).repeat(20)
    taken = np.concatenate([edges for _, edges in walk(weights, starts, np.arange(len(starts)), 30, core)])
    assert inside & set(weights.graph.neighbour[taken].tolist())
    assert not inside & set(edge_origins(weights.graph, taken)[0].tolist())


def test_the_sample_depends_on_the_seed_and_not_on_how_tasks_share_the_entities(weighted):
    weights, settings, everyone = weighted[0], SamplingSettings(), np.arange(12)
    whole = sample_around(weights, everyone, settings, 0)
    parts = [sample_around(weights, part, settings, 0) for part in (everyone[::2], everyone[1::2])]
    assert whole.tolist() == np.union1d(*parts).tolist() != sample_around(weights, everyone, settings, 1).tolist()
    assert len(whole) < len(both_ways(weights.graph, whole)) <= len(weights.graph.neighbour)


def test_a_seed_in_the_core_keeps_a_neighbour_under_each_edge_type(weighted):
    weights = weighted[0]
    edges = sample_around(weights, np.arange(12), SamplingSettings(core=0), 0)
    assert (
        len(set(zip(*edge_origins(weights.graph, edges), strict=True)))
        == len(weights.graph.group_edge_type)
        == len(edges)
    )


def test_a_chain_that_does_not_branch_is_followed_for_two_steps(tmp_path):
    chain = [("a", "in", "b"), ("b", "in", "c"), ("c", "in", "d"), ("b", "has", "e"), ("b", "has", "f")]
    weights = Weights(index_of(chain, tmp_path))
    edges = sample_around(weights, np.array([weights.index.entities.find("a")]), SamplingSettings(walks=0), 0)
    assert {weights.index.entities.names[entity] for entity in weights.graph.neighbour[edges]} == {"a", "b", "c"}
