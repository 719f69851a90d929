import numpy as np
import pytest
from kglib.ranking.exploring import Explorer, new_workspace
from kglib.ranking.learning import path_probabilities

from kglib.graph.adjacency import Query
from kglib.graph.hiding import hide_answers
from kglib.hiri.settings import WalkSettings
from kglib.hiri.trie import pad, reverse
from kglib.ranking.settings import ModelSettings
from tests.graphs import all_paths, index_of, matrices_of, random_triples, transitions


def dense_walk(matrices, start, path):
    """Eq. 3's feature. A walker is lost on coming back to the start, or to the only entity that its own came from."""
    mass, behind = np.eye(matrices.shape[1])[start], np.zeros(matrices.shape[1:], bool)
    for edge_type in path:
        flow = mass[:, None] * transitions(matrices[edge_type]) * ~behind
        flow[:, start] = 0
        mass, behind = flow.sum(axis=0), (flow.T > 0) & ((flow > 0).sum(axis=0) == 1)[:, None]
    return mass


def by_entity(explorer, values):
    dense = np.zeros((explorer.graph.entities, *values.shape[1:]))
    dense[explorer.entities] = values
    return dense


def walked(explorer, query):
    explorer.explore(query)
    return by_entity(explorer, path_probabilities(explorer.walk, explorer.trie, np.arange(len(explorer.entities))))


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("hide", [False, True])
def test_walks_and_equation_8_equal_dense_products(tmp_path, seed, hide):
    triples = random_triples(seed)
    index, paths, edge_type = index_of(triples, tmp_path), all_paths(6, 3), seed
    explorer = Explorer(index.graph, edge_type, -1, pad(*paths), ModelSettings(), new_workspace())
    for entity in index.graph.members(edge_type).tolist():
        matrices, query = matrices_of(index, triples), Query(entity, edge_type)
        if hide:
            answer = index.graph.neighbours(entity, edge_type)[0]
            matrices[edge_type, entity, answer] = matrices[edge_type ^ 1, answer, entity] = False
            query = hide_answers(index.graph, entity, edge_type, [answer])
        expected = np.column_stack([dense_walk(matrices, entity, path) for path in paths])
        np.testing.assert_allclose(walked(explorer, query), expected, rtol=1e-5)
        local = transitions(matrices[edge_type]) @ transitions(matrices[edge_type].T) @ transitions(matrices[edge_type])
        np.testing.assert_allclose(by_entity(explorer, explorer.local), local[entity], rtol=1e-5)


def test_a_step_over_its_budget_keeps_the_mass_and_stays_within_the_budget(tmp_path):
    triples = [("start", "a", f"m{number}") for number in range(300)]
    triples += [(f"m{number}", "b", f"t{number}-{nth}") for number in range(300) for nth in range(20)]
    index = index_of(triples, tmp_path)
    settings = ModelSettings(walks=WalkSettings(edges=200, frontier=40))
    explorer = Explorer(index.graph, 0, -1, pad((0, 2)), settings, new_workspace())
    reached = walked(explorer, Query(index.entities.find("start"), 0))
    assert 150 <= np.count_nonzero(reached) <= 200
    assert reached.sum() == pytest.approx(1, abs=0.03)


def test_a_reversed_path_goes_backward_over_each_step():
    assert reverse(pad((0, 3, 4), (1,))).tolist() == pad((5, 2, 1), (0,)).tolist()
