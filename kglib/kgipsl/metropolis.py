"""Samples the stored facts around the candidates, to bound the dependency graph (KGIPSL's §4.4)."""

from collections.abc import Iterator

import numpy as np

from kglib.arrays import Ints, range_positions
from kglib.graph.adjacency import NO_EDGES, Graph, edge_origins, edge_positions, edge_ranges
from kglib.graph.edge_types import ANY, inverse
from kglib.graph.splits import hash_fractions
from kglib.kgipsl.facts import places_in_groups
from kglib.kgipsl.settings import SamplingSettings
from kglib.kgipsl.weights import Weights, importance

SEEN_EDGES = 64  # of one entity under one edge type; a hub's others are not ranked
SEEDS_AT_ONCE = 10_000


def walk(weights: Weights, starts: Ints, salts: Ints, steps: int, core: float) -> Iterator[tuple[Ints, Ints]]:
    """KGIPSL's Table 1, for many chains at once. Yields, for each step, where the chains are and the edges taken.

    KGIPSL's Eq. 9 accepts a proposed step with the chance min(1, P(X′) / P(Xₜ)). For a step from u to w along one of
    u's edges, drawn uniformly, Eq. 10 makes that min(1, WD(w) / WD(u)). So a chain visits entities in proportion to
    degree × WD. It ends at an entity with an edge that weighs more than `core`. Its random numbers are hashes of
    names, so they do not depend on the task.
    """
    graph, here = weights.graph, starts
    for step in range(steps):
        first, last = edge_ranges(graph, here, ANY)
        live = (last > first) & (weights.heaviest[here] <= core)
        starts, salts, here, first, last = (column[live] for column in (starts, salts, here, first, last))
        salt = 2 * (salts * steps + step)
        pick, alpha = (hash_fractions(weights.index, 0, starts, here, salt + draw) for draw in (0, 1))
        edges = np.minimum(first + (pick * (last - first)).astype(np.int64), last - 1)
        accepted = alpha * weights.degrees[here] <= weights.degrees[graph.neighbour[edges]]
        here = np.where(accepted, graph.neighbour[edges], here)
        yield here, edges[accepted]


def nearest_edges(weights: Weights, seeds: Ints, count: int) -> Ints:
    """One step of breadth-first search: each seed's `count` most important edges under each edge type."""
    graph, keys = weights.graph, weights.index.entities.keys
    owners, groups = range_positions(graph.entity_start[seeds], graph.entity_start[seeds + 1])
    first, sizes = graph.group_start[groups], graph.group_start[groups + 1] - graph.group_start[groups]
    seen = np.minimum(sizes, SEEN_EDGES)
    group, place = range_positions(np.zeros_like(seen), seen)
    edges = first[group] + place * sizes[group] // seen[group]
    scores = importance(weights, seeds[owners[group]], graph.group_edge_type[groups[group]].astype(np.int64), edges)
    return edges[places_in_groups(group, -scores, keys[graph.neighbour[edges]]) < count]


def sole_edges(graph: Graph, entities: Ints) -> Ints:
    """The edges that are their entity's only one under their edge type. Following them multiplies no paths."""
    groups = range_positions(graph.entity_start[entities], graph.entity_start[entities + 1])[1]
    first = graph.group_start[groups]
    return first[graph.group_start[groups + 1] == first + 1]


def sample_around(weights: Weights, seeds: Ints, settings: SamplingSettings, seed: int) -> Ints:
    """The sampled edges of some entities, sorted. The sample of a union of seeds is the union of their samples."""
    seeds, core = np.unique(seeds), weights.quantile(settings.core)
    parts: list[Ints] = [NO_EDGES]
    for first in range(0, len(seeds), SEEDS_AT_ONCE):
        some = seeds[first : first + SEEDS_AT_ONCE]
        parts.append(nearest_edges(weights, some, settings.neighbours))
        reached = np.unique(weights.graph.neighbour[sole_edges(weights.graph, some)])
        parts.append(sole_edges(weights.graph, reached))
        salts = np.tile(seed * settings.walks + np.arange(settings.walks), len(some))
        parts += [edges for _, edges in walk(weights, some.repeat(settings.walks), salts, settings.steps, core)]
    return np.unique(np.concatenate(parts))


def both_ways(graph: Graph, edges: Ints) -> Ints:
    """The edges and their opposites, sorted."""
    entities, edge_types = edge_origins(graph, edges)
    return np.union1d(edges, edge_positions(graph, graph.neighbour[edges], inverse(edge_types), entities))
