"""Cuts from the graph the part that path discovery needs: the edges on short paths between sampled facts' ends.

That part is a relation's corridor, and the sampled facts are its anchors. The motifs then join a few
million edges at most, whatever the size of the graph.
"""

from typing import NamedTuple

import numpy as np

from kglib.arrays import Floats, Ints
from kglib.graph.adjacency import Graph, degrees_of, edge_origins, linking_groups, lower_bound
from kglib.graph.edge_types import inverse
from kglib.graph.slots import Slots, clear, find_place, new_slots, place_of, reset
from kglib.graph.steady import spaced
from kglib.hiri.settings import LONGEST_PATH, PathSettings
from kglib.jit import inline_kernel, int64, kernel

ALWAYS_SEARCHED = 3  # longer paths need a budget that covers LEAST_LONG_ANCHORS facts
LEAST_LONG_ANCHORS = 300
LEAST_ANCHORS = 6
OVERRUN = 2  # those few may exceed the budgets, up to this many times the work that the whole graph affords
MOST_ANCHORS = 8000
LEAST_DIRECT_ANCHORS, DIRECT_COST = 50, 400
PATH_COST = 12  # a path that closes is aggregated, which costs about as much as this many join rows
EDGE_COST = 120  # an edge that is new to the corridor is shuffled and broadcast
SHARED_EDGES = 4_000_000  # in a graph well below this size, the relations' corridors mostly share their edges
MOST_PREFIXES = 4096  # with more distinct prefixes among the paths of six facts, hardly a path type recurs
MOST_EDGES = 1 << 20  # in one relation's corridor


class Search(NamedTuple):
    """The state of a depth-first search, with one row for each depth."""

    edges: Ints  # int64 [length, entity_cap]: the capped edges of the entity at that depth
    counts: Ints
    cursors: Ints
    entities: Ints
    goal: Slots  # the capped neighbours of the anchor's tail
    met: Ints  # whether a path has met each of them
    found: Slots  # the edges on paths
    prefixes: Slots  # the paths' edge types but the last


@inline_kernel
def capped_edges(graph: Graph, entity: int, group_cap: int, edges: Ints) -> int:
    """Fill `edges` with an evenly spaced choice of an entity's edges, fair to each edge type; returns how many."""
    first_group, last_group = graph.entity_start[entity], graph.entity_start[entity + 1]
    groups = min(last_group - first_group, len(edges))
    count = 0
    for index in range(groups):
        group = spaced(first_group, last_group, groups, index)
        first, last = graph.group_start[group], graph.group_start[group + 1]
        taken = min(last - first, group_cap, (len(edges) - count) // (groups - index))
        for nth in range(taken):
            edges[count] = spaced(first, last, taken, nth)
            count += 1
    return count


@inline_kernel
def _edge_type_of(graph: Graph, entity: int, edge: int) -> int:
    after = lower_bound(graph.group_start, graph.entity_start[entity], graph.entity_start[entity + 1], edge + 1)
    return graph.group_edge_type[after - 1]


@inline_kernel
def _search(graph: Graph, search: Search, head: int, tail: int, length: int, group_cap: int, budget: int) -> int:
    """Add the edges of the paths of one length, all but the last of each; returns the work, stopping past a budget."""
    depth, work = 0, 0
    search.entities[0], search.cursors[0] = head, 0
    search.counts[0] = capped_edges(graph, head, group_cap, search.edges[0])
    while depth >= 0 and work <= budget:
        if search.cursors[depth] == search.counts[depth]:
            depth -= 1
            continue
        entity = int64(graph.neighbour[search.edges[depth, search.cursors[depth]]])
        search.cursors[depth] += 1
        work += 1
        repeated = entity == tail
        for earlier in range(depth + 1):
            repeated |= entity == search.entities[earlier]
        if repeated:
            continue
        if depth < length - 2:
            depth += 1
            search.entities[depth], search.cursors[depth] = entity, 0
            search.counts[depth] = capped_edges(graph, entity, group_cap, search.edges[depth])
            continue
        place = find_place(search.goal, entity)
        if place >= 0:
            work += PATH_COST
            search.met[place] = 1
            prefix = 0
            for step in range(depth + 1):
                edge = search.edges[step, search.cursors[step] - 1]
                place_of(search.found, edge)
                prefix = prefix * 1_000_003 + _edge_type_of(graph, search.entities[step], edge)
            place_of(search.prefixes, prefix)
    return work


@inline_kernel
def _join_ends(graph: Graph, search: Search, head: int, tail: int, length: int, group_cap: int, budget: int) -> int:
    """Add the edges of the paths of one length. Each path's last edge is kept as it leaves the tail."""
    clear(search.goal)
    last_edges = search.edges[length - 1]
    count = capped_edges(graph, tail, group_cap, last_edges)
    for index in range(count):
        search.met[place_of(search.goal, graph.neighbour[last_edges[index]])] = 0
    work = _search(graph, search, head, tail, length, group_cap, budget)
    for index in range(count):
        if search.met[find_place(search.goal, graph.neighbour[last_edges[index]])]:
            place_of(search.found, last_edges[index])
    return work


@kernel
def _cover(graph: Graph, search: Search, anchors: Ints, length: int, group_cap: int, budget: int, limit: int) -> int:
    """Join the ends of anchors (int64 [anchors, 2]) until the budget is spent; returns how many that took.

    That is none where the paths are too varied to be worth counting, as among pairs that have hundreds of links, or
    where the least number of anchors would cost more than the `limit`.
    """
    edge_cost = EDGE_COST * min(1.0, len(graph.neighbour) / SHARED_EDGES) ** 2
    known, work = search.found.used[0], 0
    long = length > ALWAYS_SEARCHED
    clear(search.prefixes)
    for number in range(len(anchors)):
        if number <= LEAST_ANCHORS and (search.prefixes.used[0] == MOST_PREFIXES or work > max(limit, budget)):
            return 0
        spent = work + edge_cost * (search.found.used[0] - known)
        if spent > budget and (long or number >= LEAST_ANCHORS):
            return number
        head, tail = anchors[number, 0], anchors[number, 1]
        work += _join_ends(graph, search, head, tail, length, group_cap, budget if long else 2**62)
    return len(anchors)


def direct_edges(graph: Graph, anchors: Ints) -> Ints:
    """The edges from each anchor's tail to its head."""
    return linking_groups(graph, anchors[:, 1].copy(), anchors[:, 0].copy())[:, 1].copy()


def _direct_anchors(graph: Graph, anchors: Ints, budget: int) -> int:
    links = len(direct_edges(graph, anchors[:LEAST_DIRECT_ANCHORS])) / LEAST_DIRECT_ANCHORS
    return min(len(anchors), max(LEAST_DIRECT_ANCHORS, int(budget / max(DIRECT_COST, PATH_COST * links))))


def describe_edges(graph: Graph, edges: Ints) -> tuple[Ints, Ints, Ints, Floats]:
    """The source, edge type, target and weight of each edge.

    A path's product of weights is the fourth root of its walk probability, as a geometric mean of both directions.
    """
    sources, edge_types = edge_origins(graph, edges)
    targets = graph.neighbour[edges]
    degrees = degrees_of(graph, sources, edge_types) * degrees_of(graph, targets, inverse(edge_types))
    return sources, edge_types, targets, degrees**-0.125


def new_search(settings: PathSettings) -> Search:
    """The working memory of `cut_corridor`."""
    edges = np.zeros((LONGEST_PATH, settings.entity_cap), np.int64)
    counts, cursors, entities = (np.zeros(LONGEST_PATH, np.int64) for _ in range(3))
    goal = new_slots(1 << settings.entity_cap.bit_length())
    met = np.zeros(len(goal.keys), np.int64)
    return Search(edges, counts, cursors, entities, goal, met, new_slots(MOST_EDGES), new_slots(MOST_PREFIXES))


def cut_corridor(graph: Graph, search: Search, anchors: Ints, budget: int, settings: PathSettings) -> tuple[Ints, Ints]:
    """The corridor's edges, and for each length from 1 on, how many of the first anchors the budget covered."""
    reset(search.found)
    covered = np.zeros(LONGEST_PATH, np.int64)
    covered[0] = _direct_anchors(graph, anchors, budget)
    affordable = max(settings.work, settings.work_per_fact * len(graph.neighbour) // 2)
    limit = OVERRUN * affordable // (graph.edge_types // 2)
    for length in range(2, settings.max_length + 1):
        kept, own_budget = search.found.used[0], budget if length > ALWAYS_SEARCHED else budget // 2
        count = _cover(graph, search, anchors, length, settings.group_cap, own_budget, limit)
        if count < (LEAST_LONG_ANCHORS if length > ALWAYS_SEARCHED else 1):
            return search.found.keys[:kept].copy(), covered
        covered[length - 1] = count
    return search.found.keys[: search.found.used[0]].copy(), covered
