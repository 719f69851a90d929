"""The graph as arrays, and the look-ups that every kernel shares.

A group is all the edges of one entity under one edge type.
"""

from typing import NamedTuple

import numpy as np

from kglib.arrays import Ints
from kglib.graph.edge_types import ANY, inverse
from kglib.jit import inline_kernel, kernel, prefetch

NO_EDGES = np.zeros(0, np.int64)


class Graph(NamedTuple):
    """Edges sorted by (entity, edge type, neighbour). One last entity without edges stands for any unknown name."""

    entity_start: Ints  # int64 [entities + 2]: each entity's first group
    group_edge_type: Ints  # int32 [groups]
    group_start: Ints  # int64 [groups + 1]: each group's first edge
    neighbour: Ints  # int32 [edges]
    member_start: Ints  # int64 [edge types + 1]: each edge type's first member
    member: Ints  # int32 [groups]: the entities that have an edge type, in order
    member_degree: Ints  # int32 [groups]: how many such edges each has

    @property
    def entities(self) -> int:
        return len(self.entity_start) - 2

    @property
    def edge_types(self) -> int:
        return len(self.member_start) - 1

    def members(self, edge_type: int) -> Ints:
        return self.member[self.member_start[edge_type] : self.member_start[edge_type + 1]]

    def degrees(self, edge_type: int) -> Ints:
        return self.member_degree[self.member_start[edge_type] : self.member_start[edge_type + 1]]

    def neighbours(self, entity: int, edge_type: int) -> Ints:
        first, last = _edge_range(self, int(entity), int(edge_type))
        return self.neighbour[first:last]


class Query(NamedTuple):
    """Which entities does `entity` have under `edge_type`? Asked as if the `hidden` edges did not exist."""

    entity: int
    edge_type: int
    hidden: Ints = NO_EDGES  # int64, sorted: positions in `Graph.neighbour`


@inline_kernel
def lower_bound(values: Ints, first: int, last: int, value: int) -> int:
    """The first position in the sorted `values[first:last]` that holds `value` or more."""
    while first < last:
        middle = (first + last) >> 1
        below = values[np.uint64(middle)] < value  # an unsigned index skips the check for a negative one
        first = middle + 1 if below else first
        last = last if below else middle
    return first


@inline_kernel
def edge_range(graph: Graph, entity: int, edge_type: int) -> tuple[int, int]:
    first, last = graph.entity_start[entity], graph.entity_start[entity + 1]
    if edge_type == ANY:
        return graph.group_start[first], graph.group_start[last]
    group = lower_bound(graph.group_edge_type, first, last, edge_type)
    if group == last or graph.group_edge_type[group] != edge_type:
        return 0, 0
    return graph.group_start[group], graph.group_start[group + 1]


@inline_kernel
def fetch_groups(graph: Graph, entity: int) -> None:
    """Call it for many entities before reading any: in a large graph, their waits for memory then overlap."""
    prefetch(graph.group_edge_type, graph.entity_start[entity])
    prefetch(graph.group_start, graph.entity_start[entity])


@inline_kernel
def find_sorted(values: Ints, first: int, last: int, value: int) -> int:
    """The position of `value` in the sorted `values[first:last]`, or -1."""
    position = lower_bound(values, first, last, value)
    return position if position < last and values[position] == value else -1


@inline_kernel
def find_edge(graph: Graph, entity: int, edge_type: int, neighbour: int) -> int:
    first, last = edge_range(graph, entity, edge_type)
    return find_sorted(graph.neighbour, first, last, neighbour)


@inline_kernel
def visible_count(hidden: Ints, first: int, last: int) -> int:
    """How many of the edges from `first` to `last` are not hidden."""
    return last - first - lower_bound(hidden, 0, len(hidden), last) + lower_bound(hidden, 0, len(hidden), first)


@inline_kernel
def is_hidden(hidden: Ints, edge: int) -> bool:
    return find_sorted(hidden, 0, len(hidden), edge) >= 0


@inline_kernel
def visible_degree(graph: Graph, hidden: Ints, entity: int, edge_type: int) -> int:
    first, last = edge_range(graph, entity, edge_type)
    return visible_count(hidden, first, last)


@inline_kernel
def spaced(first: int, last: int, count: int, index: int) -> int:
    """The `index`-th of `count` evenly spaced positions from `first` to `last`."""
    return first + index if count == last - first else first + (2 * index + 1) * (last - first) // (2 * count)


@kernel
def _edge_range(graph: Graph, entity: int, edge_type: int) -> tuple[int, int]:
    return edge_range(graph, entity, edge_type)


@kernel
def find_edges(graph: Graph, entity: int, edge_type: int, neighbours: Ints) -> Ints:
    """Row 0: the position of the edge to each neighbour, or -1. Row 1: that of the edge back."""
    edges = np.empty((2, len(neighbours)), np.int64)
    for index, neighbour in enumerate(neighbours):
        edges[0, index] = find_edge(graph, entity, edge_type, neighbour)
        edges[1, index] = find_edge(graph, neighbour, inverse(edge_type), entity)
    return edges


@kernel
def _doubled(rows: Ints) -> Ints:
    more = np.empty((2 * len(rows), 2), np.int64)
    for row in range(len(rows)):
        more[row, 0], more[row, 1] = rows[row, 0], rows[row, 1]
    return more


@kernel
def linking_groups(graph: Graph, entities: Ints, others: Ints) -> Ints:
    """int64 [links, 2]: the group and position of each edge from one of the entities to the other beside it."""
    links: Ints = np.empty((4 * len(entities), 2), np.int64)
    count = 0
    for index, entity in enumerate(entities):
        for group in range(graph.entity_start[entity], graph.entity_start[entity + 1]):
            edge = find_sorted(graph.neighbour, graph.group_start[group], graph.group_start[group + 1], others[index])
            if edge >= 0:
                if count == len(links):
                    links = _doubled(links)
                links[count, 0], links[count, 1] = group, edge
                count += 1
    return links[:count]


def unlinking(graph: Graph, entity: int, edge_type: int, answers: Ints) -> Query:
    """The query with every edge between its entity and the given answers hidden."""
    own = np.full(len(answers), entity)
    links = linking_groups(graph, np.concatenate([own, answers]), np.concatenate([answers, own]))
    return Query(entity, edge_type, np.array(sorted(set(links[:, 1].tolist())), np.int64))


def hiding(graph: Graph, entity: int, edge_type: int, answers: Ints, twin: int = -1) -> Query:
    """The query with the given answers hidden in both directions, under its own edge type and under its twin's."""
    answers = np.array(answers, np.int64)
    edge_types = (edge_type, twin) if twin >= 0 else (edge_type,)
    edges = {edge for hidden in edge_types for edge in find_edges(graph, entity, hidden, answers).ravel().tolist()}
    return Query(entity, edge_type, np.array(sorted(edges - {-1}), np.int64))


@kernel
def degrees_of(graph: Graph, entities: Ints, edge_types: Ints) -> Ints:
    """How many edges each entity has under the edge type beside it."""
    degrees = np.empty(len(entities), np.int64)
    for index, entity in enumerate(entities):
        first, last = edge_range(graph, entity, edge_types[index])
        degrees[index] = last - first
    return degrees
