"""How popular a candidate is, and how well it and the query's entity suit the relation."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from kglib.arrays import Floats, Ints
from kglib.graph.adjacency import Graph, Query, prefetch_groups, visible_count, visible_degree
from kglib.graph.edge_types import inverse
from kglib.graph.roles import ALL_DEGREE, PROFILE_NAMES, Role, role_of, write_profile
from kglib.graph.slots import Slots, find_place, place_of
from kglib.graph.statistics import SHAPE_NAMES
from kglib.jit import inline_kernel, int64, kernel, prefetch
from kglib.signals.signal import Signal, SignalContext

POPULAR_ANSWERS = 200
MOST_GROUPS = 128
CACHE_SIZES = 1 << 14, 1 << 12
AHEAD = 12  # candidates whose waits for memory overlap
MIXER = 0x2545F4914F6CDD1D
QUERY_FEATURES = (*(f"asker_{name}" for name in PROFILE_NAMES), *SHAPE_NAMES, "asker_back")
FEATURES = (*PROFILE_NAMES, "same_side_degree", "edge_types", "degree_ratio", *QUERY_FEATURES)
SAME_SIDE, EDGE_TYPES, DEGREE_RATIO = map(FEATURES.index, ["same_side_degree", "edge_types", "degree_ratio"])
PROFILE_WIDTH, FIRST_QUERY_FEATURE = len(PROFILE_NAMES), FEATURES.index(QUERY_FEATURES[0])


class ScoreCache(NamedTuple):
    """What their profiles add to the scores of some entities, under one edge type. A key's low bits are its slot."""

    keys: Ints  # int64, or -1
    scores: Floats


class ScoreCaches(NamedTuple):
    """Hubs recur from query to query, and the many entities with few edges differ only in few ways."""

    by_entity: ScoreCache
    by_outline: ScoreCache


def _new_caches() -> ScoreCaches:
    return ScoreCaches(*(ScoreCache(np.full(size, -1), np.zeros(size, np.float32)) for size in CACHE_SIZES))


@kernel
def _add_popular(graph: Graph, candidates: Slots, query: Query, popular: Ints, least_degree: int) -> None:
    for entity in popular:
        # A hidden answer must not be listed on the strength of its own hidden edge.
        if (
            not len(query.hidden)
            or visible_degree(graph, query.hidden, entity, inverse(query.edge_type)) >= least_degree
        ):
            place_of(candidates, entity)


@inline_kernel
def _outline(graph: Graph, entity: int, edge_type: int) -> int:
    """A hash of all that the profile depends on: the entity's edge types, its degree under this one, and under all."""
    first, last = np.uint64(graph.entity_start[entity]), np.uint64(graph.entity_start[entity + 1])
    outline = int64(graph.group_start[last] - graph.group_start[first]) * MIXER
    for group in range(first, last):
        own = int64(graph.group_edge_type[group])
        degree = int64(graph.group_start[group + 1] - graph.group_start[group]) if own == edge_type else 0
        outline = (outline ^ outline >> 29 ^ own ^ degree << 32) * MIXER
    return (outline ^ outline >> 32) & (2**63 - 1)


@inline_kernel
def _profile_score(graph: Graph, role: Role, hidden: Ints, entity: int, weights: Floats, profile: Floats) -> float:
    write_profile(graph, role, hidden, entity, profile)
    score = np.float32(0)
    for column in range(PROFILE_WIDTH):
        score += profile[column] * weights[column]
    return score  # type: ignore[return-value]


@kernel
def _profile_scores(
    graph: Graph, role: Role, caches: ScoreCaches, candidates: Slots, hidden: Ints, weights: Floats
) -> Floats:
    entities, (by_entity, by_outline) = candidates.keys[: candidates.used[0]], caches
    scores, profile = np.empty(len(entities), np.float32), np.empty(PROFILE_WIDTH, np.float32)
    uncached, count = np.zeros(len(entities) + 2 * AHEAD, np.int64), 0
    for place, entity in enumerate(entities):
        slot = np.uint64(entity & (len(by_entity.keys) - 1))
        scores[place], uncached[count] = by_entity.scores[slot], place
        count += by_entity.keys[slot] != entity
    for number in range(count):
        prefetch(graph.entity_start, entities[uncached[number + 2 * AHEAD]])
        prefetch_groups(graph, entities[uncached[number + AHEAD]])
        entity = entities[uncached[number]]
        outline = _outline(graph, entity, role.edge_type)
        slot, own_slot = np.uint64(outline & (len(by_outline.keys) - 1)), entity & (len(by_entity.keys) - 1)
        if by_outline.keys[slot] != outline:
            by_outline.keys[slot] = outline
            by_outline.scores[slot] = _profile_score(graph, role, hidden[:0], entity, weights, profile)
        by_entity.keys[own_slot] = entity
        scores[uncached[number]] = by_entity.scores[own_slot] = by_outline.scores[slot]
    for edge in hidden:
        place = find_place(candidates, graph.neighbour[edge])
        if place >= 0:
            scores[place] = _profile_score(graph, role, hidden, entities[place], weights, profile)
    return scores


@kernel
def _fill(graph: Graph, asker_role: Role, answer_role: Role, shape: Floats, query: Query, entities: Ints) -> Floats:
    features, asked = np.zeros((len(entities), len(FEATURES)), np.float32), np.empty(len(QUERY_FEATURES), np.float32)
    write_profile(graph, asker_role, query.hidden, query.entity, asked)
    for column in range(len(shape)):
        asked[PROFILE_WIDTH + column] = shape[column]
    asked[-1] = visible_degree(graph, query.hidden, query.entity, inverse(query.edge_type))
    for row, entity in enumerate(entities):
        own, first_group = features[row], graph.entity_start[entity]
        write_profile(graph, answer_role, query.hidden, entity, own)
        own[SAME_SIDE] = visible_degree(graph, query.hidden, entity, query.edge_type)
        for group in range(first_group, min(graph.entity_start[entity + 1], first_group + MOST_GROUPS)):
            own[EDGE_TYPES] += visible_count(query.hidden, graph.group_start[group], graph.group_start[group + 1]) > 0
        own[DEGREE_RATIO] = own[ALL_DEGREE] - asked[ALL_DEGREE]
        for column in range(len(asked)):
            own[FIRST_QUERY_FEATURE + column] = asked[column]
    return features


def _popular_members(graph: Graph, edge_type: int) -> tuple[Ints, int]:
    """Those with the most edges, and the least degree that counts. Equally popular ones are all in or all out."""
    members, (places, degrees) = graph.members(edge_type), graph.with_several(edge_type)
    if len(members) <= POPULAR_ANSWERS:
        return members.copy(), 1
    least = 2
    if len(degrees) > POPULAR_ANSWERS:
        least = 1 + int(np.partition(degrees, -POPULAR_ANSWERS - 1)[-POPULAR_ANSWERS - 1])
    return members[places[degrees >= least]], least


class Profiles(Signal):
    """Degrees and type fit. It proposes the relation's most common answers."""

    name = "profiles"
    features = FEATURES
    shortlist_width = PROFILE_WIDTH

    def __init__(self, context: SignalContext) -> None:
        super().__init__(context)
        self._popular, self._least_degree = _popular_members(self.graph, inverse(context.edge_type))
        self._caches = context.walker.workspace.memory(_new_caches)
        for cache in self._caches:
            cache.keys[:] = -1

    @cached_property
    def _roles(self) -> tuple[Role, Role]:
        return role_of(self.graph, self.context.edge_type), role_of(self.graph, inverse(self.context.edge_type))

    def propose(self, query: Query) -> None:
        _add_popular(self.graph, self.candidates.slots, query, self._popular, self._least_degree)

    def add_scores(self, query: Query, weights: Floats, scores: Floats) -> None:
        slots = self.candidates.slots
        scores += _profile_scores(self.graph, self._roles[1], self._caches, slots, query.hidden, weights)

    def fill(self, query: Query, places: Ints) -> Floats:
        return _fill(self.graph, *self._roles, self.context.shape, query, self.candidates.entities[places])

    def sampling_weights(self) -> Floats:
        return 0.1 * self.candidates.flag(self._popular.astype(np.int64))
