"""The entities that may answer the query at hand. Each has a place: its number in the order of arrival."""

import numpy as np

from kglib.arrays import Flags, Ints
from kglib.graph.adjacency import Graph, Query, edge_range, find_sorted, is_hidden
from kglib.graph.slots import Slots, find_place, new_slots, place_of
from kglib.jit import int64, kernel

MOST_CANDIDATES = 1 << 15


@kernel
def _add(slots: Slots, entities: Ints) -> Ints:
    places = np.empty(len(entities), np.int64)
    for row, entity in enumerate(entities):
        places[row] = place_of(slots, entity)
    return places


@kernel
def _flag(slots: Slots, entities: Ints) -> Flags:
    flags = np.zeros(slots.used[0], np.bool_)
    for entity in entities:
        place = find_place(slots, entity)
        if place >= 0:
            flags[place] = True
    return flags


@kernel
def rows_of(slots: Slots, places: Ints) -> Ints:
    """int32, for each place in use: where it is among some distinct `places`, or -1."""
    rows = np.full(slots.used[0], -1, np.int32)
    for row, place in enumerate(places):
        rows[place] = row
    return rows


@kernel
def _find_known(graph: Graph, query: Query, slots: Slots) -> Flags:
    known = np.zeros(slots.used[0], np.bool_)
    first, last = edge_range(graph, query.entity, query.edge_type)
    for number in range(min(last - first, len(known))):  # through whichever list is the shorter
        if last - first <= len(known):
            edge, place = first + number, int64(find_place(slots, graph.neighbour[first + number]))
        else:
            edge, place = find_sorted(graph.neighbour, first, last, slots.keys[number]), number
        if edge >= 0 and place >= 0:
            known[place] = not is_hidden(query.hidden, edge)
    return known


class Candidates:
    """The candidates of one query after another. Place 0 is the query's own entity."""

    def __init__(self) -> None:
        self.slots = new_slots(MOST_CANDIDATES)

    def __len__(self) -> int:
        return int(self.slots.used[0])

    @property
    def entities(self) -> Ints:
        """int64: the entity at each place."""
        return self.slots.keys[: len(self)]

    @property
    def places(self) -> Ints:
        """All places, in order."""
        return np.arange(len(self))

    def add(self, entities: Ints) -> Ints:
        """Make the entities candidates. Returns their places: -1 for one that finds no room."""
        return _add(self.slots, np.array(entities, np.int64))

    def flag(self, entities: Ints) -> Flags:
        """Which candidates are among the entities (int64)."""
        return _flag(self.slots, entities)

    def known(self, graph: Graph, query: Query) -> Flags:
        """Which candidates are visible answers of the query already."""
        return _find_known(graph, query, self.slots)
