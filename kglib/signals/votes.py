"""What entities that are like the query's own say of its answers. Words and vectors each tell which are alike."""

from typing import NamedTuple

import numpy as np

from kglib.arrays import Floats, Ints
from kglib.attributes.mapped import Attributes
from kglib.attributes.quoting import opening
from kglib.graph.adjacency import Graph, Query, edge_range, is_hidden, prefetch_groups
from kglib.graph.candidates import MOST_CANDIDATES
from kglib.graph.edge_types import ANY
from kglib.graph.slots import Slots, place_of
from kglib.graph.steady import sample_group, sampled_edge, spaced
from kglib.graph.wording import Edge, Wording
from kglib.jit import inline_kernel, inner_kernel, int64, prefetch
from kglib.signals.signal import Reason

VOTE_NAMES = ("votes", "best_voter", "near")
VOTES, BEST_VOTER, NEAR = range(len(VOTE_NAMES))
MOST_VOTERS = 30
MOST_VOTES = 12  # of one voter
PROPOSED = 24  # of the most alike, as candidates themselves
SPREADING, SPREAD_EDGES = 12, 8  # so many of the most alike make so many of their neighbours candidates
UNSURE = 0.01  # added to the weight of all voters, so that a few which are hardly alike settle nothing


class Alike(NamedTuple):
    """Some entities, the most alike first."""

    entities: Ints  # int64
    similarity: Floats  # float32: from 0 to 1


class Ballot(NamedTuple):
    """The votes of the query at hand, by the candidate's place."""

    shares: Floats  # float32 [places, len(VOTE_NAMES)]
    voter: Ints  # int32 [places]: the most alike that has this answer
    tally: Ints  # int32 [places]: how many have it
    totals: Ints  # int64 [2]: the places in use, and the voters


def new_ballot() -> Ballot:
    """Working memory."""
    voter, tally = np.zeros((2, MOST_CANDIDATES), np.int32)
    return Ballot(np.zeros((MOST_CANDIDATES, len(VOTE_NAMES)), np.float32), voter, tally, np.zeros(2, np.int64))


@inline_kernel
def spread_edge(first: int, last: int, most: int, number: int) -> int:
    """One of up to `most` edges from all over a range, which may hold several edge types."""
    return spaced(first, last, min(most, last - first), number)


@inner_kernel
def cast_votes(graph: Graph, candidates: Slots, query: Query, alike: Alike, ballot: Ballot) -> None:
    """Propose the most alike, their neighbours, and the answers that they have to the same question."""
    for place in range(ballot.totals[0]):
        ballot.tally[place] = 0
        for column in range(len(VOTE_NAMES)):
            ballot.shares[place, column] = 0
    voters, total = 0, UNSURE
    for entity in alike.entities:
        prefetch(graph.entity_start, entity)
    for entity in alike.entities:
        prefetch_groups(graph, entity)
    for rank, entity in enumerate(alike.entities):
        similarity = alike.similarity[rank]
        if rank < PROPOSED:
            place_of(candidates, entity)
        first, last = edge_range(graph, entity, ANY)
        for number in range(min(SPREAD_EDGES, last - first) if rank < SPREADING else 0):
            edge = spread_edge(first, last, SPREAD_EDGES, number)
            place = -1 if is_hidden(query.hidden, edge) else place_of(candidates, int64(graph.neighbour[edge]))
            if place >= 0:
                ballot.shares[place, NEAR] += similarity**2
        first, last = edge_range(graph, entity, query.edge_type)
        sample, voted = sample_group(graph, entity, first, last, MOST_VOTES), False
        for number in range(sample.count):
            edge = sampled_edge(sample, number)
            place = -1 if is_hidden(query.hidden, edge) else place_of(candidates, int64(graph.neighbour[edge]))
            if place >= 0:
                voted = True
                if ballot.tally[place] == 0:
                    ballot.voter[place], ballot.shares[place, BEST_VOTER] = entity, similarity
                ballot.tally[place] += 1
                ballot.shares[place, VOTES] += similarity**3
        voters, total = voters + voted, total + voted * similarity**3
        if voters == MOST_VOTERS:
            break
    ballot.totals[0], ballot.totals[1] = candidates.used[0], voters
    for place in range(candidates.used[0]):
        if ballot.tally[place] or ballot.shares[place, NEAR]:
            ballot.shares[place, VOTES] = np.sqrt(ballot.shares[place, VOTES] / total)
            ballot.shares[place, NEAR] = np.sqrt(ballot.shares[place, NEAR])


def vote_reason(attributes: Attributes, ballot: Ballot, fact: Edge, place: int, effect: float) -> list[Reason]:
    """The most alike of the entities that have the candidate as their answer, if there is one."""
    count, voters = int(ballot.tally[place]), int(ballot.totals[1])
    if count == 0:
        return []
    cited = fact._replace(source=int(ballot.voter[place]))

    def describe(wording: Wording) -> str:
        quote = opening(attributes, fact.source)
        asker = f"{wording.entity(fact.source)} ({quote}) reads" if quote else f"{wording.entity(fact.source)} is named"
        share = f"true of {count} of the {voters} most alike"
        return f"{asker} like {wording.entity(cited.source)}, which has {wording.step(cited)} ({share})"

    # One close match among many loose ones says more than its count, and a single voter less than its weight.
    confidence = (count / (voters + 1) + float(ballot.shares[place, VOTES]) ** 2 * voters / (voters + 1)) / 2
    return [Reason(confidence, describe, (cited,), effect)]
