"""The text encoder's vectors: how near the two ends are in meaning, and what entities with near vectors have."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from kglib.arrays import Floats, Ints, run_starts
from kglib.attributes.mapped import attributes_of
from kglib.attributes.vectors import DIMENSIONS, NEIGHBOURS, SCALE
from kglib.graph.adjacency import Graph, Query, edge_range, find_sorted, is_hidden
from kglib.graph.edge_types import ANY, inverse
from kglib.graph.fact_samples import sample_pairs
from kglib.graph.index import Index
from kglib.graph.slots import Slots, place_of
from kglib.graph.wording import Edge
from kglib.jit import inline_kernel, int64, kernel, prefetch
from kglib.signals.signal import Reason, Signal, SignalContext
from kglib.signals.votes import VOTE_NAMES, VOTES, Alike, Ballot, cast_votes, new_ballot, spread_edge, vote_reason

# A candidate's cosine with each of these: the asker, its answers, its neighbours, the entities most like it, the
# answers that those vote for, and the answer that the relation's map expects.
TARGET_NAMES = ("asker", "answers", "neighbours", "alike", "voted", "expected")
ASKER, ANSWERS, NEIGHBOURHOOD, ALIKE, VOTED, EXPECTED = range(len(TARGET_NAMES))
OTHER_NAMES = (
    *("best_answer", "askers_best", "askers_mean", "neighbours_best", "neighbours_mean", "neighbourhoods"),
    *("rank_of_asker", "above_usual", "neighbours_expected"),
)
NAMES = (*TARGET_NAMES, *VOTE_NAMES, *OTHER_NAMES)
FIRST_VOTE, SHORTLIST_WIDTH = len(TARGET_NAMES), len(TARGET_NAMES) + len(VOTE_NAMES)
(
    BEST_ANSWER, ASKERS_BEST, ASKERS_MEAN, NEIGHBOURS_BEST, NEIGHBOURS_MEAN, NEIGHBOURHOODS,
    RANK_OF_ASKER, ABOVE_USUAL, NEIGHBOURS_EXPECTED,
) = range(SHORTLIST_WIDTH, len(NAMES))  # fmt: skip
MOST_EDGES = 8  # of one entity, whose ends' vectors are read
NEAR_ANSWERS = 12  # proposed beside each of the known answers that are read
USUAL_NEIGHBOUR = 9  # an entity's cosine with this one tells how crowded its surroundings are
SAMPLED_FACTS = 8192
RIDGE, NOISE = 1.0, 1e-3
GAIN = 5.0  # cosines differ by tenths, and the shortlist's penalty suits features that differ by about 1


class Space(NamedTuple):
    """See `map_vectors` and `map_neighbours`."""

    vectors: Ints
    neighbours: Ints


class AnswerMap(NamedTuple):
    """A ridge regression of the mean of an asker's answers on its own vector, over a sample of an edge type."""

    askers: Ints  # int64 [sampled], in order
    residuals: Floats  # float32 [sampled, DIMENSIONS]: how each one's own answers moved what is expected of it
    weights: Floats  # float32 [DIMENSIONS, DIMENSIONS]
    offset: Floats  # float32 [DIMENSIONS]


@lru_cache(16)
def answer_map(index: Index, edge_type: int) -> AnswerMap:
    """What is expected is divided by the errors' covariance, so that a product with it is a log likelihood."""
    vectors, pairs = attributes_of(index).vectors, sample_pairs(index.graph, edge_type, SAMPLED_FACTS)
    starts = run_starts(pairs.askers)
    askers, identity = pairs.askers[starts[:-1]], np.eye(DIMENSIONS, dtype=np.float32)
    given = vectors[askers] / np.float32(SCALE)
    wanted = np.add.reduceat(vectors[pairs.answers] / np.float32(SCALE), starts[:-1]) if len(askers) else given.copy()
    wanted /= np.diff(starts)[:, None]
    centre, usual = (rows.sum(axis=0) / max(len(askers), 1) for rows in (given, wanted))
    given, wanted = given - centre, wanted - usual
    spread = given @ np.linalg.inv(given.T @ given + RIDGE * identity)
    weights, leverage = spread.T @ wanted, (spread * given).sum(axis=1, keepdims=True)
    errors = (wanted - given @ weights) / (1 - leverage)  # each as if its asker had been left out
    precision = np.linalg.inv(errors.T @ errors / max(len(askers), 1) + NOISE * identity)
    weights = weights @ precision
    return AnswerMap(askers, (leverage * errors) @ precision, weights, -centre @ weights)


@inline_kernel
def _product(vectors: Ints, entity: int, other: Ints) -> float:
    """The cosine of an entity's vector with another of the same scale."""
    total = np.int32(0)
    for axis in range(DIMENSIONS):
        total = np.int32(total + np.int32(vectors[entity, axis]) * np.int32(other[axis]))
    return total / SCALE**2


@inline_kernel
def _add_vector(target: Floats, vectors: Ints, entity: int, weight: float) -> None:
    for axis in range(DIMENSIONS):
        target[axis] += np.float32(weight) * vectors[entity, axis]


@kernel
def _rounded(target: Floats, length: float) -> Ints:
    """int16: in whole numbers, sums of products are exact, and the compiler can do many at once."""
    scale = length / max(np.sqrt((target**2).sum()), 1e-9)
    return np.rint(target * np.float32(scale)).astype(np.int16)


@kernel
def _visible_neighbours(graph: Graph, hidden: Ints, entity: int, edge_type: int) -> Ints:
    first, last = edge_range(graph, entity, edge_type)
    found, count = np.empty(MOST_EDGES, np.int64), 0
    for number in range(min(MOST_EDGES, last - first)):
        edge = spread_edge(first, last, MOST_EDGES, number)
        found[count] = graph.neighbour[edge]
        count += not is_hidden(hidden, edge)
    return found[:count]


@kernel
def _propose(graph: Graph, space: Space, fitted: AnswerMap, candidates: Slots, query: Query, ballot: Ballot) -> Ints:
    """int16 [len(TARGET_NAMES), DIMENSIONS]: the targets."""
    vectors, targets = space.vectors, np.zeros((len(TARGET_NAMES), DIMENSIONS), np.float32)
    near = space.neighbours[query.entity].astype(np.int64)
    near = near[near < len(vectors) - 1]
    alike = Alike(near, np.empty(len(near), np.float32))
    for row, entity in enumerate(near):
        alike.similarity[row] = max(_product(vectors, entity, vectors[query.entity]), 0)
        _add_vector(targets[ALIKE], vectors, entity, alike.similarity[row] ** 3)
    cast_votes(graph, candidates, query, alike, ballot)
    for place in np.flatnonzero(ballot.tally[: ballot.totals[0]]):
        _add_vector(targets[VOTED], vectors, candidates.keys[place], ballot.shares[place, VOTES] ** 2)
    _add_vector(targets[ASKER], vectors, query.entity, 1 / SCALE)
    for entity in _visible_neighbours(graph, query.hidden, query.entity, ANY):
        _add_vector(targets[NEIGHBOURHOOD], vectors, entity, 1.0)
    for entity in _visible_neighbours(graph, query.hidden, query.entity, query.edge_type):
        _add_vector(targets[ANSWERS], vectors, entity, 1.0)
        for other in space.neighbours[entity, :NEAR_ANSWERS]:
            if other < len(vectors) - 1:
                place_of(candidates, int64(other))
    if targets[ASKER].any():
        targets[EXPECTED] = targets[ASKER] @ fitted.weights + fitted.offset
        sampled = find_sorted(fitted.askers, 0, len(fitted.askers), query.entity)
        if sampled >= 0:
            targets[EXPECTED] -= fitted.residuals[sampled]
    rounded = np.empty(targets.shape, np.int16)
    for row in range(len(targets)):
        rounded[row] = _rounded(targets[row], GAIN * SCALE)
    return rounded


@kernel
def _add_scores(space: Space, targets: Ints, ballot: Ballot, entities: Ints, weights: Floats, scores: Floats) -> None:
    together = np.zeros(DIMENSIONS, np.float32)
    for row in range(len(targets)):
        _add_vector(together, targets, row, weights[row])
    precise = 100 * SCALE
    factor, target = np.sqrt((together**2).sum()) / precise, _rounded(together, precise)
    for place in range(len(scores)):
        prefetch(space.vectors[entities[min(place + 4, len(scores) - 1)]], 0)
        scores[place] += factor * _product(space.vectors, entities[place], target) if place else 0
        for column in range(len(VOTE_NAMES)):
            scores[place] += weights[FIRST_VOTE + column] * ballot.shares[place, column]


@kernel
def _fill(
    graph: Graph, space: Space, targets: Ints, ballot: Ballot, query: Query, entities: Ints, places: Ints
) -> Floats:
    features, vectors = np.zeros((len(places), len(NAMES)), np.float32), space.vectors
    answers = _visible_neighbours(graph, query.hidden, query.entity, query.edge_type)
    for row, place in enumerate(places):
        entity, own = entities[place], features[row]
        for column in range(len(VOTE_NAMES)):
            own[FIRST_VOTE + column] = ballot.shares[place, column]
        if place == 0:  # the asker itself
            continue
        for column in range(len(targets)):
            own[column] = _product(vectors, entity, targets[column])
        for answer in answers:
            own[BEST_ANSWER] = max(own[BEST_ANSWER], _product(vectors, entity, vectors[answer]))
        askers = _visible_neighbours(graph, query.hidden, entity, inverse(query.edge_type))
        for other in askers:
            cosine = _product(vectors, other, targets[ASKER])
            own[ASKERS_BEST], own[ASKERS_MEAN] = max(own[ASKERS_BEST], cosine), own[ASKERS_MEAN] + cosine / len(askers)
        neighbours = _visible_neighbours(graph, query.hidden, entity, ANY)
        for other in neighbours[neighbours != query.entity]:
            cosine = _product(vectors, other, targets[ASKER])
            own[NEIGHBOURS_BEST] = max(own[NEIGHBOURS_BEST], cosine)
            own[NEIGHBOURS_MEAN] += cosine / len(neighbours)
            own[NEIGHBOURHOODS] += _product(vectors, other, targets[NEIGHBOURHOOD]) / len(neighbours)
            own[NEIGHBOURS_EXPECTED] += _product(vectors, other, targets[EXPECTED]) / len(neighbours)
        rank = 0
        while rank < NEIGHBOURS and space.neighbours[entity, rank] != query.entity:
            rank += 1
        own[RANK_OF_ASKER] = rank
        own[ABOVE_USUAL] = own[ASKER] - GAIN * _product(
            vectors, entity, vectors[space.neighbours[entity, USUAL_NEIGHBOUR]]
        )
    return features


class Vectors(Signal):
    """It proposes the entities that are nearest to the asker or to its answers, and what the former have."""

    name = "vectors"
    features = tuple(f"vectors_{name}" for name in NAMES)
    shortlist_width = SHORTLIST_WIDTH
    table = "neighbours"

    def __init__(self, context: SignalContext) -> None:
        super().__init__(context)
        self._attributes, self._map = attributes_of(context.index), answer_map(context.index, context.edge_type)
        self._space = Space(self._attributes.vectors, self._attributes.neighbours)
        self._ballot = context.walker.workspace.memory(new_ballot)

    def propose(self, query: Query) -> None:
        self._targets = _propose(self.graph, self._space, self._map, self.candidates.slots, query, self._ballot)

    def add_scores(self, query: Query, weights: Floats, scores: Floats) -> None:
        _add_scores(self._space, self._targets, self._ballot, self.candidates.entities, weights, scores)

    def fill(self, query: Query, places: Ints) -> Floats:
        return _fill(self.graph, self._space, self._targets, self._ballot, query, self.candidates.entities, places)

    def sampling_weights(self) -> Floats:
        return self._ballot.shares[: len(self.candidates)].sum(axis=1)

    def explain(self, query: Query, places: Ints, weights: Floats) -> list[list[Reason]]:
        effects, reasons = self.fill(query, places)[:, :SHORTLIST_WIDTH] * weights, []
        for place, effect in zip(places.tolist(), effects, strict=True):
            fact = Edge(query.entity, query.edge_type, int(self.candidates.entities[place]))
            reasons.append(vote_reason(self._attributes, self._ballot, fact, place, effect[VOTED:].sum()))
        return reasons
