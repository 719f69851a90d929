"""Gathers a query's candidates and every clue about them: walks, Eq. 8, rules with constants and profiles."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from kglib.arrays import Flags, Floats, Ints
from kglib.graph.adjacency import (
    Graph,
    Query,
    edge_range,
    find_edges,
    find_sorted,
    is_hidden,
    visible_degree,
)
from kglib.graph.edge_types import inverse
from kglib.graph.slots import Slots, find_place, forget, new_slots, place_of
from kglib.hiri.local import local_scores
from kglib.hiri.trie import Trie, build_trie
from kglib.hiri.walks import MOST_ENTITIES, Walk, begin, new_walk, walk_paths
from kglib.jit import int64, kernel
from kglib.ranking.settings import ModelSettings
from kglib.signals.constant_rules import VOTE_NAMES, Tally, forward_rules, mirror_rules, new_tally
from kglib.signals.profiles import PROFILE_NAMES, Role, role_of, write_profile

POPULAR_ANSWERS = 200
CLUE_NAMES = (*PROFILE_NAMES, *VOTE_NAMES, "local")
FIRST_VOTE, LOCAL = len(PROFILE_NAMES), len(CLUE_NAMES) - 1


class Memo(NamedTuple):
    """What its profile adds to the score of each entity met so far under one edge type: hubs recur."""

    entities: Slots
    scores: Floats


@dataclass(frozen=True)
class Workspace:
    walk: Walk
    tally: Tally
    memo: Memo
    local: Floats  # float32 [places]


def new_workspace() -> Workspace:
    memo = Memo(new_slots(4 * MOST_ENTITIES), np.zeros(4 * MOST_ENTITIES, np.float32))
    return Workspace(new_walk(), new_tally(), memo, np.zeros(MOST_ENTITIES, np.float32))


@kernel
def _walk(graph: Graph, walk: Walk, query: Query, trie: Trie, frontier: int, popular: Ints, least_degree: int) -> None:
    begin(walk, query.entity)
    for entity in popular:
        # A hidden answer must not be listed on the strength of its own hidden edge.
        if (
            len(query.hidden) == 0
            or visible_degree(graph, query.hidden, entity, inverse(query.edge_type)) >= least_degree
        ):
            place_of(walk.seen, entity)
    walk_paths(graph, walk, query, trie, frontier)


@kernel
def add_candidates(walk: Walk, entities: Ints) -> Ints:
    """The places of the entities, -1 for one that finds no room."""
    places = np.empty(len(entities), np.int64)
    for index, entity in enumerate(entities):
        places[index] = place_of(walk.seen, entity)
    return places


@kernel
def find_candidates(walk: Walk, entities: Ints) -> Ints:
    """The places of the entities, -1 for one that is no candidate."""
    places = np.empty(len(entities), np.int64)
    for index, entity in enumerate(entities):
        places[index] = find_place(walk.seen, entity)
    return places


@kernel
def _collect_clues(
    graph: Graph, role: Role, hidden: Ints, places: Ints, keys: Ints, votes: Floats, local: Floats
) -> Floats:
    clues = np.empty((len(places), len(CLUE_NAMES)), np.float32)
    for row, place in enumerate(places):
        write_profile(graph, role, hidden, keys[place], clues[row])
        for column in range(len(VOTE_NAMES)):
            clues[row, FIRST_VOTE + column] = np.sqrt(votes[place, column])
        clues[row, LOCAL] = np.sqrt(np.sqrt(local[place]))
    return clues


@kernel
def _find_known(graph: Graph, query: Query, seen: Slots) -> Flags:
    known = np.zeros(seen.used[0], np.bool_)
    first, last = edge_range(graph, query.entity, query.edge_type)
    for index in range(min(last - first, len(known))):
        if last - first <= len(known):
            edge, place = first + index, int64(find_place(seen, graph.neighbour[first + index]))
        else:
            edge, place = find_sorted(graph.neighbour, first, last, seen.keys[index]), index
        if edge >= 0 and place >= 0:
            known[place] = not is_hidden(query.hidden, edge)
    return known


class Explorer:
    """Explores queries of one edge type. Each query on a workspace overwrites the last."""

    def __init__(
        self, graph: Graph, edge_type: int, twin: int, paths: Ints, settings: ModelSettings, space: Workspace
    ) -> None:
        self.graph, self.edge_type, self.twin, self.space, self.walk = graph, edge_type, twin, space, space.walk
        self.trie = build_trie(paths, settings.walks)
        self._walks, self._ranker = settings.walks, settings.ranker
        self.local_arrivals = 0, 0
        self.popular: Ints = np.zeros(0, np.int32)
        self._least_degree = 1
        if settings.ranker.enabled:
            self.answer_role = role_of(graph, inverse(edge_type), inverse(twin) if twin >= 0 else -1)
            degrees = graph.degrees(inverse(edge_type))
            if len(degrees) > POPULAR_ANSWERS:
                self._least_degree += int(np.partition(degrees, -POPULAR_ANSWERS - 1)[-POPULAR_ANSWERS - 1])
            self.popular = graph.members(inverse(edge_type))[degrees >= self._least_degree]
            forget(space.memo.entities)

    @cached_property
    def role(self) -> Role:
        return role_of(self.graph, self.edge_type, self.twin)

    @property
    def entities(self) -> Ints:
        """The candidates by place; the first is the query's own entity."""
        return self.walk.seen.keys[: self.walk.seen.used[0]]

    @property
    def local(self) -> Floats:
        return self.space.local[: self.walk.seen.used[0]]

    def explore(self, query: Query) -> None:
        graph, walk, tally = self.graph, self.walk, self.space.tally
        if self._ranker.enabled:
            tally.votes[: walk.seen.used[0]] = 0
        self.local[:] = 0
        _walk(graph, walk, query, self.trie, self._walks.frontier, self.popular, self._least_degree)
        self.local_arrivals = local_scores(graph, walk, query, self._walks.local_edges, self.space.local)
        if self._ranker.enabled and self._ranker.constants:
            forward_rules(graph, walk, tally, query)
            mirror_rules(graph, walk, tally, query, self.twin)

    def known(self, query: Query) -> Flags:
        """Which candidates are visible answers of the query already."""
        return _find_known(self.graph, query, self.walk.seen)

    def unanswered(self, query: Query, entities: Ints) -> Ints:
        """Those of the entities that are no stored answer of the query, hidden or not."""
        if len(entities) == 0:
            return entities
        entities = entities[:MOST_ENTITIES].astype(np.int64)
        return entities[find_edges(self.graph, query.entity, query.edge_type, entities)[0] < 0]

    def flag(self, entities: Ints) -> Flags:
        """Which candidates are among the entities (int64)."""
        flags = np.zeros(self.walk.seen.used[0] + 1, np.bool_)
        flags[find_candidates(self.walk, entities)] = True
        return flags[:-1]

    def clues(self, query: Query, places: Ints) -> Floats:
        """float32 [places, len(CLUE_NAMES)]"""
        votes, keys = self.space.tally.votes, self.walk.seen.keys
        return _collect_clues(self.graph, self.answer_role, query.hidden, places, keys, votes, self.space.local)
