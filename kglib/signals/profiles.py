"""How popular a candidate is, and how well it and the query's entity suit the relation."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from kglib.arrays import Floats, Ints
from kglib.graph.adjacency import Graph, Query, prefetch_groups, visible_count, visible_degree
from kglib.graph.candidates import MOST_CANDIDATES
from kglib.graph.edge_types import inverse
from kglib.graph.roles import ALL_DEGREE, PROFILE_NAMES, Role, role_of, write_profile
from kglib.graph.slots import Slots, clear, find_place, new_slots, place_of, reset
from kglib.graph.statistics import SHAPE_NAMES
from kglib.jit import kernel
from kglib.signals.signal import Signal, SignalContext

POPULAR_ANSWERS = 200
MOST_GROUPS = 128
QUERY_FEATURES = (*(f"asker_{name}" for name in PROFILE_NAMES), *SHAPE_NAMES, "asker_back")
FEATURES = (*PROFILE_NAMES, "same_side_degree", "edge_types", "degree_ratio", *QUERY_FEATURES)
SAME_SIDE, EDGE_TYPES, DEGREE_RATIO = map(FEATURES.index, ["same_side_degree", "edge_types", "degree_ratio"])
PROFILE_WIDTH, FIRST_QUERY_FEATURE = len(PROFILE_NAMES), FEATURES.index(QUERY_FEATURES[0])


class ScoreCache(NamedTuple):
    """What its profile adds to the score of each entity met so far under one edge type: hubs recur."""

    entities: Slots
    scores: Floats


def _new_cache() -> ScoreCache:
    return ScoreCache(new_slots(4 * MOST_CANDIDATES), np.zeros(4 * MOST_CANDIDATES, np.float32))


@kernel
def _add_popular(graph: Graph, candidates: Slots, query: Query, popular: Ints, least_degree: int) -> None:
    for entity in popular:
        # A hidden answer must not be listed on the strength of its own hidden edge.
        if (
            not len(query.hidden)
            or visible_degree(graph, query.hidden, entity, inverse(query.edge_type)) >= least_degree
        ):
            place_of(candidates, entity)


@kernel
def _profile_scores(
    graph: Graph, role: Role, cache: ScoreCache, candidates: Slots, hidden: Ints, weights: Floats
) -> Floats:
    scores, profile = np.zeros(candidates.used[0], np.float32), np.empty(PROFILE_WIDTH, np.float32)
    has_hidden_edge = np.zeros(len(scores) + 1, np.bool_)  # the last stands for any entity that is no candidate
    for edge in hidden:
        has_hidden_edge[find_place(candidates, graph.neighbour[edge])] = True
    if cache.entities.used[0] + len(scores) > len(cache.entities.keys):
        clear(cache.entities)
    for place in range(len(scores)):
        prefetch_groups(graph, candidates.keys[place])
    for place in range(len(scores)):
        cached = cache.entities.used[0]
        row = -1 if has_hidden_edge[place] else place_of(cache.entities, candidates.keys[place])
        if 0 <= row < cached:
            scores[place] = cache.scores[row]
            continue
        write_profile(graph, role, hidden, candidates.keys[place], profile)
        for column in range(PROFILE_WIDTH):
            scores[place] += profile[column] * weights[column]
        if row >= 0:
            cache.scores[row] = scores[place]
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
        self._cache = context.walker.workspace.memory(_new_cache)
        reset(self._cache.entities)

    @cached_property
    def _roles(self) -> tuple[Role, Role]:
        return role_of(self.graph, self.context.edge_type), role_of(self.graph, inverse(self.context.edge_type))

    def propose(self, query: Query) -> None:
        _add_popular(self.graph, self.candidates.slots, query, self._popular, self._least_degree)

    def add_scores(self, query: Query, weights: Floats, scores: Floats) -> None:
        scores += _profile_scores(self.graph, self._roles[1], self._cache, self.candidates.slots, query.hidden, weights)

    def fill(self, query: Query, places: Ints) -> Floats:
        return _fill(self.graph, *self._roles, self.context.shape, query, self.candidates.entities[places])

    def sampling_weights(self) -> Floats:
        return 0.1 * self.candidates.flag(self._popular.astype(np.int64))
