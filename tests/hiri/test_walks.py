import numpy as np
import pytest

from kglib.graph.adjacency import Query
from kglib.graph.hiding import hide_answers
from kglib.hiri.settings import WalkSettings
from kglib.hiri.trie import pad, reverse
from kglib.hiri.walker import Walker, Workspace
from tests.graphs import all_paths, index_of, matrices_of, random_triples, transitions


def dense_walk(matrices, start, path):
    """Eq. 3's feature. A walker is lost on coming back to the start, or to the only entity that its own came from."""
    mass, behind = np.eye(matrices.shape[1])[start], np.zeros(matrices.shape[1:], bool)
    for edge_type in path:
        flow = mass[:, None] * transitions(matrices[edge_type]) * ~behind
        flow[:, start] = 0
        mass, behind = flow.sum(axis=0), (flow.T > 0) & ((flow > 0).sum(axis=0) == 1)[:, None]
    return mass


def by_entity(walker, values):
    dense = np.zeros((walker.graph.entities, *values.shape[1:]))
    dense[walker.candidates.entities] = values
    return dense


def walked(walker, query):
    walker.begin(query)
    walker.walk_paths(query)
    walker.walk_locally(query)
    return by_entity(walker, walker.path_probabilities(walker.candidates.places))


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("hide", [False, True])
def test_walks_and_equation_8_equal_dense_products(tmp_path, seed, hide):
    triples = random_triples(seed)
    index, paths, edge_type = index_of(triples, tmp_path), all_paths(6, 3), seed
    walker = Walker(index.graph, pad(*paths), WalkSettings(), Workspace())
    for entity in index.graph.members(edge_type).tolist():
        matrices, query = matrices_of(index, triples), Query(entity, edge_type)
        if hide:
            answer = index.graph.neighbours(entity, edge_type)[0]
            matrices[edge_type, entity, answer] = matrices[edge_type ^ 1, answer, entity] = False
            query = hide_answers(index.graph, entity, edge_type, [answer])
        expected = np.column_stack([dense_walk(matrices, entity, path) for path in paths])
        np.testing.assert_allclose(walked(walker, query), expected, rtol=1e-5)
        local = transitions(matrices[edge_type]) @ transitions(matrices[edge_type].T) @ transitions(matrices[edge_type])
        np.testing.assert_allclose(by_entity(walker, walker.local_scores), local[entity], rtol=1e-5)


def fan(hubs=300, leaves=20):
    triples = [("start", "a", f"m{number}") for number in range(hubs)]
    return triples + [(f"m{number}", "b", f"t{number}-{nth}") for number in range(hubs) for nth in range(leaves)]


def reached_names(index, settings):
    walker = Walker(index.graph, pad((0, 2)), settings, Workspace())
    masses = walked(walker, Query(index.entities.find("start"), 0))[:, 0]
    return {index.entities.names[entity]: masses[entity] for entity in np.flatnonzero(masses)}


def test_a_step_over_its_budget_keeps_the_mass_and_about_the_budget(tmp_path):
    reached = reached_names(index_of(fan(), tmp_path), WalkSettings(edges=400, frontier=100))
    assert 340 <= len(reached) <= 460
    assert sum(reached.values()) == pytest.approx(1, abs=0.2)


def test_a_sample_hardly_changes_when_the_graph_gains_facts(tmp_path):
    settings = WalkSettings(edges=200, frontier=40)
    more = [*fan(), ("start", "a", "new"), *((f"m{number}", "b", f"extra{number}") for number in range(0, 300, 10))]
    before, after = (reached_names(index_of(facts, tmp_path / str(len(facts))), settings) for facts in (fan(), more))
    assert len(before.keys() & after.keys()) >= 0.9 * len(before)


def test_a_walker_passes_an_edge_with_its_confidence(tmp_path):
    triples = [("start", "a", "m"), ("m", "b", "sure"), ("m", "b", "unsure")]
    index = index_of(triples, tmp_path, confidences={triples[0]: 0.5, triples[2]: 0.2})
    assert reached_names(index, WalkSettings()) == pytest.approx({"sure": 0.25, "unsure": 0.05})


def test_a_reversed_path_goes_backward_over_each_step():
    assert reverse(pad((0, 3, 4), (1,))).tolist() == pad((5, 2, 1), (0,)).tolist()
