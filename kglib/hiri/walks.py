"""Random-walk probabilities along path types: the features of HiRi's Eq. 3.

A walker picks one of its entity's edges under the next edge type, uniformly. It is lost if it comes back to the query's
entity, or steps back to the only entity from which its own was reached. A step that exceeds its budget takes a
systematic sample of the flow, so a query's cost is bounded whatever the graph's size.
"""

from typing import NamedTuple

import numpy as np

from kglib.arrays import Flags, Floats, Ints
from kglib.graph.adjacency import Graph, Query, edge_range, fetch_groups, is_hidden, visible_count
from kglib.graph.slots import Slots, clear, new_slots, place_of
from kglib.hiri.trie import Trie
from kglib.jit import inline_kernel, int64, prefetch

MOST_ENTITIES = 1 << 15
MOST_ARRIVALS = 1 << 19
MOST_NODES = 1 << 17


class Arrivals(NamedTuple):
    """One row for each entity that each step reached. The rows of one step are consecutive."""

    place: Ints  # int32: the entity's place in `Walk.seen`
    mass: Floats  # float32: the probability of arriving
    origin: Ints  # int32: an arrival of the step before that leads here
    merged: Flags  # whether others lead here too
    used: Ints  # int64 [1]


class Frontier(NamedTuple):
    """The arrivals from which the next steps start."""

    arrival: Ints
    entity: Ints
    mass: Floats


class Departures(NamedTuple):
    """The groups of edges that the current step takes."""

    arrival: Ints
    first: Ints
    last: Ints
    share: Floats  # the mass for each edge


class Walk(NamedTuple):
    """The working memory of one query, reused by the next."""

    seen: Slots  # place 0 is the query's entity
    latest: Ints  # int32 [places]: each entity's last arrival
    arrivals: Arrivals
    frontier: Frontier
    departures: Departures
    node_start: Ints  # int64 [nodes + 1]: the first arrival of each trie node


def new_walk() -> Walk:
    def column(dtype: type, size: int = MOST_ARRIVALS) -> np.ndarray:
        return np.zeros(size, dtype)

    arrivals = Arrivals(column(np.int32), column(np.float32), column(np.int32), column(np.bool_), column(np.int64, 1))
    departures = Departures(column(np.int64), column(np.int64), column(np.int64), column(np.float64))
    frontier = Frontier(column(np.int64), column(np.int64), column(np.float64))
    latest = np.full(MOST_ENTITIES, -1, np.int32)
    return Walk(new_slots(MOST_ENTITIES), latest, arrivals, frontier, departures, column(np.int64, MOST_NODES))


@inline_kernel
def begin(walk: Walk, entity: int) -> None:
    """Forget the last query, and put the walker on this one's entity: arrival 0."""
    for place in range(walk.seen.used[0]):
        walk.latest[place] = -1
    clear(walk.seen)
    walk.arrivals.place[0] = place_of(walk.seen, entity)
    walk.arrivals.mass[0] = 1
    walk.arrivals.used[0] = 1


@inline_kernel
def choose_frontier(graph: Graph, walk: Walk, rows: tuple[int, int], most: int) -> int:
    """Fill the frontier from a range of arrivals: all, or a sample of `most` by their mass. Returns its size."""
    arrivals, frontier = walk.arrivals, walk.frontier
    quantum = 0.0
    if rows[1] - rows[0] > most:
        for arrival in range(rows[0], rows[1]):
            quantum += arrivals.mass[arrival]
        quantum /= most
    saved, size = quantum / 2, 0
    for arrival in range(rows[0], rows[1]):
        mass = np.float64(arrivals.mass[arrival])
        if mass < quantum:
            saved += mass
            if saved < quantum:
                continue
            saved -= quantum
            mass = np.float64(quantum)
        frontier.arrival[size], frontier.mass[size] = arrival, mass
        frontier.entity[size] = walk.seen.keys[arrivals.place[arrival]]
        size += 1
    for index in range(size):
        fetch_groups(graph, frontier.entity[index])
    return size


@inline_kernel
def depart(graph: Graph, walk: Walk, hidden: Ints, size: int, edge_type: int, largest: int) -> int:
    """List the groups of edges, none over `largest`, that lead on from the frontier; returns how many."""
    frontier, departures, count = walk.frontier, walk.departures, 0
    for index in range(size):
        first, last = edge_range(graph, frontier.entity[index], edge_type)
        degree = visible_count(hidden, first, last) if last > first else 0
        if 0 < degree <= largest:
            departures.arrival[count], departures.first[count], departures.last[count] = (
                frontier.arrival[index],
                first,
                last,
            )
            departures.share[count] = frontier.mass[index] / degree
            prefetch(graph.neighbour, first)
            count += 1
    return count


@inline_kernel
def arrive(graph: Graph, walk: Walk, hidden: Ints, count: int, budget: int, may_return: bool) -> None:
    """Send the mass of the listed departures along their edges, and add one arrival for each entity reached."""
    arrivals, departures = walk.arrivals, walk.departures
    edges, flow = 0, 0.0
    for departure in range(count):
        edges += departures.last[departure] - departures.first[departure]
        flow += (departures.last[departure] - departures.first[departure]) * departures.share[departure]
    quantum = flow / budget if edges > budget else 0.0
    step_start = used = arrivals.used[0]
    due = quantum / 2
    for departure in range(count):
        source, first, last = departures.arrival[departure], departures.first[departure], departures.last[departure]
        share, offset, stride = departures.share[departure], 0.0, 1.0
        if share < quantum:
            offset, stride = due / share, quantum / share
            due = (due - (last - first) * share) % quantum
            share = quantum
        some_hidden = visible_count(hidden, first, last) < last - first
        behind = 0 if source == 0 or arrivals.merged[source] else arrivals.place[arrivals.origin[source]]
        while offset < last - first:
            edge = first + int64(offset)
            offset += stride
            if some_hidden and is_hidden(hidden, edge):
                continue
            place = place_of(walk.seen, graph.neighbour[np.uint64(edge)])
            if place < 0 or (not may_return and (place == 0 or place == behind)):
                continue
            row = walk.latest[np.uint64(place)]
            if row >= step_start:
                arrivals.mass[np.uint64(row)] += share
                arrivals.merged[np.uint64(row)] = True
            elif used < len(arrivals.place):
                walk.latest[np.uint64(place)] = used
                arrivals.place[used], arrivals.mass[used] = place, share
                arrivals.origin[used], arrivals.merged[used] = source, False
                used += 1
    arrivals.used[0] = used


@inline_kernel
def walk_paths(graph: Graph, walk: Walk, query: Query, trie: Trie, frontier: int) -> None:
    """Walk every path type. Node `n` then owns the arrivals from `node_start[n]` to `node_start[n + 1]`.

    Call it straight after `begin`.
    """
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
    return walk.seen.keys[walk.arrivals.place[arrivals[::-1]]].tolist()
