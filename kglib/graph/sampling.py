"""Seeded samples of facts and of candidates, for training."""

from collections.abc import Iterator

import numpy as np

from kglib.arrays import Floats, Ints, starts_of
from kglib.graph.adjacency import Graph, edge_ranges
from kglib.jit import kernel

EDGES_AT_ONCE = 1 << 21


def _numbered_edges(graph: Graph, edge_type: int, numbers: Ints) -> tuple[Ints, Ints]:
    """The edges of one type are numbered in the order of its members. Most members have one, so only the rest count."""
    places, degrees = graph.with_several(edge_type)
    further = starts_of(degrees - 1)  # edges beyond each member's first, before each of those members
    before = np.searchsorted(places + further[:-1], numbers, side="right")
    last = np.append(-1, places)[before]  # the last such member that starts at or before each edge
    owners = np.maximum(numbers - further[before], last)
    offsets = numbers - owners - further[before - (owners == last)]
    entities = graph.members(edge_type)[owners].astype(np.int64)
    edges = edge_ranges(graph, entities, edge_type)[0] + offsets
    return entities, graph.neighbour[edges].astype(np.int64)


def all_edges(graph: Graph, edge_type: int) -> Iterator[tuple[Ints, Ints]]:
    """The two ends of every edge of this type, a bounded block at a time."""
    edges = graph.edge_counts[edge_type]
    for first in range(0, edges, EDGES_AT_ONCE):
        yield _numbered_edges(graph, edge_type, np.arange(first, min(first + EDGES_AT_ONCE, edges)))


def sample_edges(graph: Graph, edge_type: int, count: int, random: np.random.Generator) -> tuple[Ints, Ints]:
    """The two ends of up to `count` distinct edges of this type, in random order."""
    edges = int(graph.edge_counts[edge_type])
    return _numbered_edges(graph, edge_type, random.choice(edges, min(count, edges), replace=False))


def allot(sizes: Ints, budget: float, power: float) -> Floats:
    """Share a budget among relations in proportion to a power of their sizes."""
    weights = np.asarray(sizes, float) ** power
    return budget * weights / max(weights.sum(), 1)


def rounded(shares: Floats) -> Ints:
    """Whole numbers with the same sum. Rounding each alone would lose, or inflate, the many shares below one."""
    return np.diff(np.rint(np.cumsum(shares)), prepend=0).astype(np.int64)


@kernel
def sample_by_weight(weights: Floats, count: int, start: float) -> tuple[Ints, Floats]:
    """A systematic sample of about `count` positions, likelier the heavier; and minus the log of each one's chance.

    Added to the sampled scores, that offset makes their softmax estimate the whole list's.
    """
    quantum = weights.sum() / count
    for _ in range(4):
        light, certain = 0.0, 0
        for weight in weights:
            certain += weight >= quantum
            light += weight if weight < quantum else 0.0
        quantum = light / max(count - certain, 1)
    chosen, offsets = np.empty(len(weights), np.int64), np.empty(len(weights), np.float32)
    taken, saved = 0, start
    for position, weight in enumerate(weights):
        chance = 0.0 if weight == 0 else min(1.0, weight / max(quantum, 1e-300))
        saved += chance
        if saved >= 1:
            saved -= 1
            chosen[taken], offsets[taken] = position, -np.log(chance)
            taken += 1
    return chosen[:taken], offsets[:taken]
