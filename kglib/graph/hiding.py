"""Queries that are asked as if some stored facts were absent."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from kglib.arrays import Ints, run_starts
from kglib.graph.adjacency import Graph, Query, find_edge, linking_groups
from kglib.graph.edge_types import inverse
from kglib.jit import kernel

HIDDEN_ONE_IN = 10  # a query hides at most a tenth of its answers, so that the rest still speak for each


@kernel
def _edges_both_ways(graph: Graph, entity: int, edge_type: int, answers: Ints) -> Ints:
    edges = np.empty(2 * len(answers), np.int64)
    for row, answer in enumerate(answers):
        edges[2 * row] = find_edge(graph, entity, edge_type, answer)
        edges[2 * row + 1] = find_edge(graph, answer, inverse(edge_type), entity)
    return edges


def hide_answers(graph: Graph, entity: int, edge_type: int, answers: Ints, twin: int = -1) -> Query:
    """The query with the given answers hidden in both directions; also under the edge type `twin`, if one is given."""
    answers = np.array(answers, np.int64)
    edges = set(_edges_both_ways(graph, entity, edge_type, answers).tolist())
    if twin >= 0:
        edges.update(_edges_both_ways(graph, entity, twin, answers).tolist())
    return Query(entity, edge_type, np.array(sorted(edges - {-1}), np.int64))


def hide_links(graph: Graph, entity: int, edge_type: int, answers: Ints) -> Query:
    """The query with every edge between its entity and the given answers hidden, whatever its type."""
    own = np.full(len(answers), entity)
    links = linking_groups(graph, np.concatenate([own, answers]), np.concatenate([answers, own]))
    return Query(entity, edge_type, np.array(sorted(set(links[:, 1].tolist())), np.int64))


def hidden_sets(graph: Graph, edge_type: int, entities: Ints, answers: Ints) -> Iterator[tuple[int, Ints]]:
    """Each entity with some of its answers, to be hidden together so that they share one walk."""
    order = np.argsort(entities, kind="stable")
    for first, last in pairwise(run_starts(entities[order])):
        entity = int(entities[order[first]])
        at_once = max(1, len(graph.neighbours(entity, edge_type)) // HIDDEN_ONE_IN)
        walks = -(-(last - first) // at_once)
        for walk in range(walks):
            yield entity, answers[order[first + walk : last : walks]]
