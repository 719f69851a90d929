"""The graph as arrays, and the look-ups that every kernel shares.

A group is all the edges of one entity under one edge type. An edge type's members are the entities that have one.
"""

from typing import Any, NamedTuple

import numpy as np

from kglib.arrays import Floats, Ints
from kglib.graph.edge_types import ANY
from kglib.jit import inline_kernel, int64, kernel, prefetch

NO_EDGES = np.zeros(0, np.int64)


class Graph(NamedTuple):
    """Edges sorted by (entity, edge type, neighbour). One last entity without edges stands for any unknown name.

    Positions are int32 and edge types int16, unless the graph is too large for that. Widen them before any arithmetic.
    """

    entity_start: Ints  # [entities + 2]: each entity's first group
    group_edge_type: Ints  # [groups]
    group_start: Ints  # [groups + 1]: each group's first edge
    neighbour: Ints  # int32 [edges]
    member_start: Ints  # int64 [edge types + 1]: each edge type's first member
    member: Ints  # int32 [groups]: the members of each edge type, in order
    several_start: Ints  # int64 [edge types + 1]: each edge type's first row in `several`
    several: Ints  # int32 [rows, 2]: the place and the degree of each member with more than one edge, in order
    edge_counts: Ints  # int64 [edge types]
    key: Ints  # int64 [entities]: the hash of each name, which outlives its id
    confidence: Floats  # float32 [edges]; empty if all are 1
    in_hash_order: bool  # whether ids rise with the keys; in a graph of format 1 they rise with the names

    @property
    def entities(self) -> int:
        """How many entities there are."""
        return len(self.entity_start) - 2

    @property
    def edge_types(self) -> int:
        """How many edge types there are: two for each relation."""
        return len(self.member_start) - 1

    def members(self, edge_type: int) -> Ints:
        """The entities that have an edge of this type, in order."""
        return self.member[self.member_start[edge_type] : self.member_start[edge_type + 1]]

    def with_several(self, edge_type: int) -> tuple[Ints, Ints]:
        """The places among an edge type's members of those that have more than one such edge, and their degrees."""
        rows = self.several[self.several_start[edge_type] : self.several_start[edge_type + 1]]
        return rows[:, 0], rows[:, 1]

    def degrees(self, edge_type: int) -> Ints:
        """How many edges of this type each of its members has."""
        degrees = np.ones(len(self.members(edge_type)), np.int32)
        places, larger = self.with_several(edge_type)
        degrees[places] = larger
        return degrees

    def single_count(self, edge_type: int) -> int:
        """How many members have exactly one edge of this type."""
        return len(self.members(edge_type)) - len(self.with_several(edge_type)[0])

    def neighbours(self, entity: int, edge_type: int) -> Ints:
        """Where an entity's edges of one type lead, in order."""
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
    """Where an entity's edges of one type, or of `ANY`, start and end in `Graph.neighbour`."""
    first, last = int64(graph.entity_start[entity]), int64(graph.entity_start[entity + 1])
    if edge_type == ANY:
        return int64(graph.group_start[first]), int64(graph.group_start[last])
    group = lower_bound(graph.group_edge_type, first, last, edge_type)
    if group == last or graph.group_edge_type[group] != edge_type:
        return 0, 0
    return int64(graph.group_start[group]), int64(graph.group_start[group + 1])


@inline_kernel
def prefetch_groups(graph: Graph, entity: int) -> None:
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
    """The position of an edge in `Graph.neighbour`, or -1."""
    first, last = edge_range(graph, entity, edge_type)
    return find_sorted(graph.neighbour, first, last, neighbour)


@inline_kernel
def edge_confidence(graph: Graph, edge: int) -> float:
    """The confidence that the input gave the edge's fact."""
    return graph.confidence[edge] if len(graph.confidence) else np.float32(1)  # type: ignore[return-value]


@inline_kernel
def visible_count(hidden: Ints, first: int, last: int) -> int:
    """How many of the edges from `first` to `last` are not hidden."""
    return last - first - lower_bound(hidden, 0, len(hidden), last) + lower_bound(hidden, 0, len(hidden), first)


@inline_kernel
def is_hidden(hidden: Ints, edge: int) -> bool:
    """Whether an edge is among a query's hidden ones."""
    return find_sorted(hidden, 0, len(hidden), edge) >= 0


@inline_kernel
def visible_degree(graph: Graph, hidden: Ints, entity: int, edge_type: int) -> int:
    """How many of an entity's edges of one type are not hidden."""
    first, last = edge_range(graph, entity, edge_type)
    return visible_count(hidden, first, last)


@kernel
def _edge_range(graph: Graph, entity: int, edge_type: int) -> tuple[int, int]:
    return edge_range(graph, entity, edge_type)


@kernel
def _look_up(graph: Graph, entities: Ints, edge_types: Ints, neighbours: Ints) -> Ints:
    found = np.empty((2, len(entities)), np.int64)
    for row, entity in enumerate(entities):
        if neighbours[row] < 0:
            found[0, row], found[1, row] = edge_range(graph, entity, edge_types[row])
        else:
            found[0, row] = find_edge(graph, entity, edge_types[row], neighbours[row])
    return found


def int_columns(*columns: Any) -> list[Ints]:
    """Arrays and single numbers as int64 arrays of one length, so that a kernel is compiled for them once."""
    shape = np.broadcast(*columns).shape
    return [np.full(shape, column, np.int64) for column in columns]


def edge_ranges(graph: Graph, entities: Any, edge_types: Any) -> Ints:
    """Row 0: where each entity's edges under the edge type beside it start. Row 1: where they end."""
    return _look_up(graph, *int_columns(entities, edge_types, -1))


def edge_positions(graph: Graph, entities: Any, edge_types: Any, neighbours: Any) -> Ints:
    """Where each edge is in `Graph.neighbour`, or -1."""
    return _look_up(graph, *int_columns(entities, edge_types, neighbours))[0]


def edge_origins(graph: Graph, edges: Ints) -> tuple[Ints, Ints]:
    """The entity and the edge type of each edge."""
    # NumPy would copy a whole array to search it for values of a wider type.
    groups = np.searchsorted(graph.group_start, np.asarray(edges, graph.group_start.dtype), side="right") - 1
    entities = np.searchsorted(graph.entity_start, groups.astype(graph.entity_start.dtype), side="right") - 1
    return entities, graph.group_edge_type[groups].astype(np.int64)


def degrees_of(graph: Graph, entities: Any, edge_types: Any) -> Ints:
    """How many edges each entity has under the edge type beside it."""
    first, last = edge_ranges(graph, entities, edge_types)
    return last - first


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
    for row, entity in enumerate(entities):
        for group in range(graph.entity_start[entity], graph.entity_start[entity + 1]):
            edge = find_sorted(graph.neighbour, graph.group_start[group], graph.group_start[group + 1], others[row])
            if edge >= 0:
                if count == len(links):
                    links = _doubled(links)
                links[count, 0], links[count, 1] = group, edge
                count += 1
    return links[:count]
