"""Seeded samples of a relation's facts, and their grouping into queries that hide them."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from kglib.arrays import Floats, Ints, run_starts, starts_of
from kglib.graph.adjacency import Graph, edge_range
from kglib.jit import kernel

HIDDEN_ONE_IN = 10  # a query hides at most a tenth of its answers, so that the rest still speak for each


@kernel
def nth_neighbours(graph: Graph, edge_type: int, entities: Ints, offsets: Ints) -> Ints:
    answers = np.empty(len(entities), np.int64)
    for index, entity in enumerate(entities):
        answers[index] = graph.neighbour[edge_range(graph, entity, edge_type)[0] + offsets[index]]
    return answers


def edges_at(graph: Graph, edge_type: int, starts: Ints, numbers: Ints) -> tuple[Ints, Ints]:
    """The two ends of the edges with the given numbers; `starts` is `starts_of(graph.degrees(edge_type))`."""
    owners = np.searchsorted(starts, numbers, side="right") - 1
    entities = graph.members(edge_type)[owners].astype(np.int64)
    return entities, nth_neighbours(graph, edge_type, entities, numbers - starts[owners])


def sample_edges(graph: Graph, edge_type: int, count: int, random: np.random.Generator) -> tuple[Ints, Ints]:
    """The two ends of up to `count` distinct edges with this edge type, in random order."""
    starts = starts_of(graph.degrees(edge_type))
    return edges_at(
        graph, edge_type, starts, random.choice(int(starts[-1]), min(count, int(starts[-1])), replace=False)
    )


def hidden_sets(graph: Graph, edge_type: int, entities: Ints, answers: Ints) -> Iterator[tuple[int, Ints]]:
    """Each entity with some of its answers, to be hidden together so that they share one walk."""
    order = np.argsort(entities, kind="stable")
    for first, last in pairwise(run_starts(entities[order])):
        entity = int(entities[order[first]])
        at_once = max(1, len(graph.neighbours(entity, edge_type)) // HIDDEN_ONE_IN)
        walks = -(-(last - first) // at_once)
        for walk in range(walks):
            yield entity, answers[order[first + walk : last : walks]]


def allot(sizes: Ints, budget: float, power: float) -> Floats:
    """Share a budget among relations in proportion to a power of their sizes."""
    weights = np.asarray(sizes, float) ** power
    return budget * weights / max(weights.sum(), 1)
