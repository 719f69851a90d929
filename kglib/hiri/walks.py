"""Random-walk probabilities along path types: the features of HiRi's Eq. 3.

A walker picks one of its entity's edges of the next type, uniformly, and passes it with that fact's confidence. It is
lost if it comes back to the query's entity, or steps back to the only entity from which its own was reached. A step
that exceeds its budget takes a steady sample of the flow, so a query's cost is bounded whatever the graph's size.
"""

from typing import NamedTuple

import numpy as np

from kglib.arrays import Flags, Floats, Ints
from kglib.graph.adjacency import Graph, Query, edge_confidence, edge_range, is_hidden, prefetch_groups, visible_count
from kglib.graph.slots import Slots, clear, place_of
from kglib.graph.steady import hash_fraction, sample_group, sampled_edge
from kglib.hiri.trie import Trie
from kglib.jit import inline_kernel, inner_kernel, int64, prefetch

MOST_ARRIVALS = 1 << 19
MOST_NODES = 1 << 17


class Arrivals(NamedTuple):
    """One row for each entity that each step reached. The rows of one step are consecutive."""

    place: Ints  # int32: the entity's place among the candidates
    mass: Floats  # float32: the probability of arriving
    confidence: Floats  # float32: the product of the facts' confidences along the surest way here
    origin: Ints  # int32: an arrival of the step before that leads here, the one that brought most if there is one
    merged: Flags  # whether others lead here too
    used: Ints  # int64 [1]


class Frontier(NamedTuple):
    """The arrivals from which the next steps start."""

    arrival: Ints
    entity: Ints
    mass: Floats


class Departures(NamedTuple):
    """The groups of edges that the current step takes."""

    source: Ints  # the row of the frontier
    first: Ints
    last: Ints
    share: Floats  # the mass for each edge


class Walk(NamedTuple):
    """The working memory of one query, reused by the next."""

    candidates: Slots  # place 0 is the query's entity
    latest: Ints  # int32 [places]: each candidate's last arrival
    arrivals: Arrivals
    frontier: Frontier
    departures: Departures
    node_start: Ints  # int64 [nodes + 1]: the first arrival of each trie node
    salt: Ints  # int64 [1]: drawn from the query's entity, so that no other entity is left out of every sample


def new_walk(candidates: Slots) -> Walk:
    """Working memory whose walks add to the given candidates."""

    def columns(*dtypes: type) -> list[np.ndarray]:
        return [np.zeros(MOST_ARRIVALS, dtype) for dtype in dtypes]

    return Walk(
        candidates,
        latest=np.full(len(candidates.keys), -1, np.int32),
        arrivals=Arrivals._make(
            [*columns(np.int32, np.float32, np.float32, np.int32, np.bool_), np.zeros(1, np.int64)]
        ),
        frontier=Frontier(*columns(np.int64, np.int64, np.float64)),
        departures=Departures(*columns(np.int64, np.int64, np.int64, np.float64)),
        node_start=np.zeros(MOST_NODES, np.int64),
        salt=np.zeros(1, np.int64),
    )


@inner_kernel
def begin(graph: Graph, walk: Walk, entity: int) -> None:
    """Forget the last query, and put the walker on this one's entity: arrival 0."""
    for place in range(walk.candidates.used[0]):
        walk.latest[place] = -1
    clear(walk.candidates)
    walk.arrivals.place[0] = place_of(walk.candidates, entity)
    walk.arrivals.mass[0], walk.arrivals.confidence[0] = 1, 1
    walk.arrivals.used[0] = 1
    walk.salt[0] = int64(hash_fraction(graph, entity, 0) * 2**24)


@inline_kernel
def choose_frontier(graph: Graph, walk: Walk, rows: tuple[int, int], most: int) -> int:
    """Fill the frontier from a range of arrivals: all, or about `most` by their mass. Returns its size."""
    arrivals, frontier = walk.arrivals, walk.frontier
    quantum = 0.0  # a lighter arrival is kept by chance, and then gets this mass
    if rows[1] - rows[0] > most:
        for arrival in range(rows[0], rows[1]):
            quantum += arrivals.mass[arrival]
        quantum /= most
    size = 0
    for arrival in range(rows[0], rows[1]):
        mass, entity = np.float64(arrivals.mass[arrival]), walk.candidates.keys[arrivals.place[arrival]]
        frontier.arrival[size], frontier.entity[size], frontier.mass[size] = arrival, entity, max(mass, quantum)
        if mass >= quantum or mass > quantum * hash_fraction(graph, entity, walk.salt[0]):
            size += 1
    for row in range(size):
        prefetch_groups(graph, frontier.entity[row])
    return size


@inline_kernel
def depart(graph: Graph, walk: Walk, hidden: Ints, size: int, edge_type: int, largest: int) -> int:
    """List the groups of edges, none over `largest`, that lead on from the frontier; returns how many."""
    frontier, departures, count = walk.frontier, walk.departures, 0
    for row in range(size):
        first, last = edge_range(graph, frontier.entity[row], edge_type)
        degree = visible_count(hidden, first, last) if last > first else 0
        if 0 < degree <= largest:
            departures.source[count], departures.first[count], departures.last[count] = row, first, last
            departures.share[count] = frontier.mass[row] / degree
            prefetch(graph.neighbour, first)
            count += 1
    return count


@inline_kernel
def _quantum(departures: Departures, count: int, budget: int) -> float:
    """The mass that each sampled edge carries; 0 if the budget covers all edges."""
    edges, flow = 0, 0.0
    for departure in range(count):
        size = departures.last[departure] - departures.first[departure]
        edges, flow = edges + size, flow + size * departures.share[departure]
    return flow / budget if edges > budget else 0.0


@inline_kernel
def arrive(graph: Graph, walk: Walk, hidden: Ints, count: int, budget: int, may_return: bool) -> None:
    """Send the mass of the listed departures along their edges, and add one arrival for each entity reached."""
    arrivals, departures, quantum = walk.arrivals, walk.departures, _quantum(walk.departures, count, budget)
    step_start = used = arrivals.used[0]
    for departure in range(count):
        first, last, share = departures.first[departure], departures.last[departure], departures.share[departure]
        source = walk.frontier.arrival[departures.source[departure]]
        entity, taken = walk.frontier.entity[departures.source[departure]], last - first
        if share < quantum:
            taken = int64(taken * share / quantum + hash_fraction(graph, entity, ~walk.salt[0]))
            share = quantum
        if taken == 0:
            continue
        sample, some_hidden = (
            sample_group(graph, entity, first, last, taken),
            visible_count(hidden, first, last) < last - first,
        )
        behind = 0 if source == 0 or arrivals.merged[source] else arrivals.place[arrivals.origin[source]]
        for number in range(sample.count):
            edge = sampled_edge(sample, number)
            if some_hidden and is_hidden(hidden, edge):
                continue
            place = place_of(walk.candidates, graph.neighbour[np.uint64(edge)])
            if place < 0 or (not may_return and (place == 0 or place == behind)):
                continue
            passing = edge_confidence(graph, edge)
            mass, confidence, row = (
                share * passing,
                arrivals.confidence[source] * passing,
                walk.latest[np.uint64(place)],
            )
            if row >= step_start:
                earlier = np.uint64(row)
                if mass > arrivals.mass[earlier]:
                    arrivals.origin[earlier] = source
                arrivals.mass[earlier] += mass
                arrivals.confidence[earlier] = max(arrivals.confidence[earlier], confidence)
                arrivals.merged[earlier] = True
            elif used < len(arrivals.place):
                new = walk.latest[np.uint64(place)] = np.uint64(used)
                arrivals.place[new], arrivals.mass[new], arrivals.confidence[new] = place, mass, confidence
                arrivals.origin[new], arrivals.merged[new] = source, False
                used += 1
    arrivals.used[0] = used


@inner_kernel
def walk_paths(graph: Graph, walk: Walk, query: Query, trie: Trie, frontier: int) -> None:
    """Walk every path type, first after `begin`. Node `n` then owns the arrivals from `node_start[n]` to the next."""
    walk.node_start[0], walk.node_start[1] = 0, 1
    size, chosen_for = 0, -1
    for node in range(1, len(trie.parent)):
        parent = trie.parent[node]
        if parent != chosen_for:  # siblings are consecutive
            size = choose_frontier(graph, walk, (walk.node_start[parent], walk.node_start[parent + 1]), frontier)
            chosen_for = parent
        budget = int64(abs(trie.budget[node]))
        # A sample of a hub's neighbours says nothing of any one of them, unless the path goes on.
        largest = budget if trie.budget[node] < 0 else len(graph.neighbour)
        count = depart(graph, walk, query.hidden, size, int64(trie.edge_type[node]), largest)
        if count:
            arrive(graph, walk, query.hidden, count, budget, False)
        walk.node_start[node + 1] = walk.arrivals.used[0]


def trace(walk: Walk, arrival: int) -> list[int]:
    """The entities along one actual path to an arrival, from the query's entity on."""
    arrivals = [arrival]
    while arrivals[-1]:
        arrivals.append(walk.arrivals.origin[arrivals[-1]])
    return walk.candidates.keys[walk.arrivals.place[arrivals[::-1]]].tolist()
