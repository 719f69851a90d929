"""Stated types: whether a candidate has those that the relation's answers have, above all for askers of this type."""

from functools import partial
from typing import NamedTuple

import numpy as np

from kglib.arrays import Floats, Ints
from kglib.attributes.mapped import Types as TypeLists
from kglib.attributes.mapped import attributes_of
from kglib.attributes.naming import attribute_name
from kglib.graph.adjacency import Query, find_sorted, lower_bound
from kglib.graph.fact_samples import Pairs, sample_pairs
from kglib.graph.index import Index
from kglib.graph.slots import Slots, find_place, new_slots, place_of, reset
from kglib.graph.wording import Edge, Wording
from kglib.jit import inline_kernel, int64, kernel
from kglib.signals.signal import Reason, Signal, SignalContext

NAMES = ("votes", "fit_best", "fit_worst", "peer_fit_best", "peer_fit_worst", "lacks", "shared", "count")
VOTES, FIT_BEST, FIT_WORST, PEER_FIT_BEST, PEER_FIT_WORST, LACKS, SHARED, COUNT = range(len(NAMES))
SAMPLED_FACTS = 1024
LEAST_PEERS, MOST_PEERS = 8, 128  # sampled facts whose askers share the most specific type that has so many
MOST_TYPES = 16  # of one entity: the rarest
USUAL_TYPES = 4
LEAST_VOTES = 3  # of an answer that is shown as evidence
OF_ALL, OF_ASKER, OF_PEERS = range(3)


class TypeCounts(NamedTuple):
    """The types in a sample of an edge type's facts, and in the parts of it that one asker bears on."""

    pairs: Pairs
    asker_type: Ints  # int64, sorted: each type of each pair's asker
    asker_row: Ints  # int64: that pair
    usual: Ints  # int64: the answers' commonest types
    answers: Ints  # int32 [3, types]: the pairs whose answer has each type; of all, of the asker, and of its peers
    totals: Ints  # int64 [3]: those pairs whose answer has any
    votes: Ints  # int32 [MOST_PEERS]: of the peers, for each of `voted`
    voted: Slots
    state: Ints  # int64 [3]: the asker, its peers' type, and their number


@inline_kernel
def _types_of(types: TypeLists, entity: int) -> tuple[int, int]:
    return types.start[entity], min(types.start[entity + 1], types.start[entity] + MOST_TYPES)


@inline_kernel
def _has_type(types: TypeLists, entity: int, wanted: int) -> bool:
    return find_sorted(types.type, types.start[entity], types.start[entity + 1], wanted) >= 0


@kernel
def _list_types(types: TypeLists, entities: Ints) -> tuple[Ints, Ints]:
    """Each type of each entity, with the entity's row."""
    found, count = np.empty((2, MOST_TYPES * len(entities)), np.int64), 0
    for row, entity in enumerate(entities):
        first, last = _types_of(types, entity)
        for position in range(first, last):
            found[0, count], found[1, count] = types.type[position], row
            count += 1
    return found[0, :count], found[1, :count]


def count_types(index: Index, edge_type: int) -> TypeCounts:
    """Survey an edge type. The counts serve one thread, and one asker at a time."""
    types, pairs = attributes_of(index).types, sample_pairs(index.graph, edge_type, SAMPLED_FACTS)
    (asker_type, asker_row), (answer_type, answer_row) = (_list_types(types, end) for end in pairs)
    answers, order = np.zeros((3, len(types.members)), np.int32), np.argsort(asker_type, kind="stable")
    answers[OF_ALL] = np.bincount(answer_type, minlength=len(types.members))
    present = np.unique(answer_type)
    usual = present[np.argsort(-answers[OF_ALL, present], kind="stable")[:USUAL_TYPES]]
    totals, votes = np.array([len(np.unique(answer_row)), 0, 0]), np.zeros(MOST_PEERS, np.int32)
    state = np.full(3, -1)
    return TypeCounts(
        pairs, asker_type[order], asker_row[order], usual, answers, totals, votes, new_slots(MOST_PEERS), state
    )


@inline_kernel
def _count_answer(types: TypeLists, counts: TypeCounts, part: int, answer: int, step: int) -> None:
    first, last = _types_of(types, answer)
    counts.totals[part] += step * (last > first)
    for position in range(first, last):
        counts.answers[part, types.type[position]] += step


@kernel
def _count_for(types: TypeLists, counts: TypeCounts, asker: int, step: int) -> None:
    """Add the asker's own pairs and its peers' to the counts, or with a step of -1 take them away again."""
    pairs, size = counts.pairs, len(counts.asker_type)
    own_first, own_last = np.searchsorted(pairs.askers, asker), np.searchsorted(pairs.askers, asker + 1)
    for row in range(own_first, own_last):
        _count_answer(types, counts, OF_ASKER, pairs.answers[row], step)
    counts.state[0], counts.state[1], counts.state[2] = asker, -1, 0
    first_type, last_type = _types_of(types, asker)
    for own in types.type[first_type:last_type]:
        first, last = lower_bound(counts.asker_type, 0, size, own), lower_bound(counts.asker_type, 0, size, own + 1)
        if last - first - (own_last - own_first) >= LEAST_PEERS:
            for row in counts.asker_row[first:last]:
                if counts.state[2] < MOST_PEERS and asker != pairs.askers[row] and asker != pairs.answers[row]:
                    _count_answer(types, counts, OF_PEERS, pairs.answers[row], step)
                    counts.votes[place_of(counts.voted, pairs.answers[row])] += step
                    counts.state[1], counts.state[2] = own, counts.state[2] + 1
            break


@kernel
def turn_to(types: TypeLists, counts: TypeCounts, asker: int) -> None:
    """Make the counts those of one asker. Its own facts never count, so a hidden one is as good as absent."""
    if counts.state[0] >= 0:
        _count_for(types, counts, counts.state[0], -1)
    reset(counts.voted)
    _count_for(types, counts, asker, 1)


@inline_kernel
def _other_answers(counts: TypeCounts, own: int) -> int:
    return counts.answers[OF_ALL, own] - counts.answers[OF_ASKER, own]


@kernel
def type_features(types: TypeLists, counts: TypeCounts, entities: Ints) -> Floats:
    """float32 [entities, len(NAMES)], as answers of the asker that the counts were turned to."""
    features, asker = np.zeros((len(entities), len(NAMES)), np.float32), counts.state[0]
    others, everyone = counts.totals[OF_ALL] - counts.totals[OF_ASKER], len(types.start) - 2
    for row, entity in enumerate(entities):
        own, (first, last) = features[row], _types_of(types, entity)
        place = find_place(counts.voted, entity)
        if place >= 0:
            own[VOTES] = np.sqrt(counts.votes[place] / (counts.state[2] + 2))
        if first == last:
            continue
        best, worst, peer_best, peer_worst = 0.0, np.inf, 0.0, np.inf
        for position in range(first, last):
            kind = int64(types.type[position])
            # Each fit is the answers that have the type, over those that would if answers were like any others.
            having = _other_answers(counts, kind)
            fit = (having + 1) / (others * types.members[kind] / everyone + 1)
            peer_fit = (counts.answers[OF_PEERS, kind] + 1) / (counts.totals[OF_PEERS] * having / max(others, 1) + 1)
            best, worst, peer_best, peer_worst = (
                max(best, fit),
                min(worst, fit),
                max(peer_best, peer_fit),
                min(peer_worst, peer_fit),
            )
            own[SHARED] += _has_type(types, asker, kind) / (last - first)
        own[FIT_BEST], own[FIT_WORST], own[COUNT] = np.log(best), np.log(worst), last - first
        own[PEER_FIT_BEST], own[PEER_FIT_WORST] = np.log(peer_best), np.log(peer_worst)
        for kind in counts.usual:
            if not _has_type(types, entity, kind):
                own[LACKS] = max(own[LACKS], np.log((others + 1) / (others - _other_answers(counts, kind) + 1)))
    return features


def type_name(index: Index, number: int) -> str:
    """How evidence calls a type."""
    return attribute_name(attributes_of(index).type_names.readable(number))


class Types(Signal):
    """It proposes the answers of askers that share the asker's most specific type."""

    name = "types"
    features = tuple(f"types_{name}" for name in NAMES)
    shortlist_width = NAMES.index("count")
    table = "types"

    def __init__(self, context: SignalContext) -> None:
        super().__init__(context)
        self._types, self._counts = attributes_of(context.index).types, count_types(context.index, context.edge_type)

    def propose(self, query: Query) -> None:
        turn_to(self._types, self._counts, query.entity)
        self.candidates.add(self._counts.voted.keys[: self._counts.voted.used[0]])

    def fill(self, query: Query, places: Ints) -> Floats:
        return type_features(self._types, self._counts, self.candidates.entities[places])

    def explain(self, query: Query, places: Ints, weights: Floats) -> list[list[Reason]]:
        counts, (_, kind, peers) = self._counts, self._counts.state.tolist()
        votes = dict(zip(counts.voted.keys[: counts.voted.used[0]].tolist(), counts.votes.tolist(), strict=False))

        def describe(fact: Edge, count: int, wording: Wording) -> str:
            typed = f"{wording.entity(fact.source)} is of the type {type_name(self.context.index, kind)}"
            return f"{typed}, and {count} of {peers} such facts of that type are {wording.step(fact)}"

        def reasons(entity: int) -> list[Reason]:
            count, fact = votes.get(entity, 0), Edge(query.entity, query.edge_type, entity)
            share = count / (peers + 2)
            found = Reason(share, partial(describe, fact, count), (), weights[VOTES] * share**0.5)
            return [found] if count >= LEAST_VOTES else []

        return [reasons(entity) for entity in self.candidates.entities[places].tolist()]
