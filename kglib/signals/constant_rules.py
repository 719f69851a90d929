"""Rules with constants, counted when a query needs them, so that they are never stored and never stale.

Forward: the query's entity has the edge (s, c); of the others with that edge, how many have the candidate as an answer?
Mirror: the candidate has the edge (s, c); of the others with that edge, what share is a known answer?
"""

from typing import NamedTuple

import numpy as np

from kglib.arrays import Floats, Ints
from kglib.graph.adjacency import Graph, Query, edge_range, fetch_groups, find_sorted, is_hidden, spaced, visible_count
from kglib.graph.edge_types import inverse
from kglib.graph.slots import Slots, clear, new_slots, place_of
from kglib.hiri.walks import MOST_ENTITIES, Walk
from kglib.jit import inline_kernel, inner_kernel, int64

UNSEEN = 4  # a rule's confidence is hits / (total + UNSEEN)
OWN_EDGES = 96  # each cap below takes an evenly spaced sample
GROUP_EDGES = 16
PEER_LOOKUPS = 3072
LEAST_PEERS = 24
PEER_ANSWERS = 48
KNOWN_ANSWERS = 48
ANSWER_EDGES = 3072
MIRROR_SPREAD = 6144
LARGEST_MIRROR_GROUP = 1024
LEAST_MIRROR_CONFIDENCE = 0.01

# The columns of a candidate's votes: the first three for forward rules, the same three for mirror rules, then two more.
BEST, SECOND, SQUARES = range(3)
MIRROR = 3
BEST_AMONG_ANSWERED, NEIGHBOUR_VOTE = 6, 7
VOTE_NAMES = (
    *(f"{side}_{name}" for side in ("forward", "mirror") for name in ("best", "second", "squares")),
    "forward_among_answered",
    "neighbour_vote",
)


class Tally(NamedTuple):
    """The working memory of the rules, and their result for each place of a walk."""

    votes: Floats  # float32 [places, len(VOTE_NAMES)]
    best_rule: Ints  # int32 [places, 2, 4]: edge type, constant, hits and total of the best forward and mirror rule
    hits: Ints  # int32 [places]: all zero between rules
    touched: Ints  # int32 [places]
    peers: Ints  # int64 [PEER_LOOKUPS]: those of one rule
    keyed: Slots  # peers, or (edge type, constant) pairs
    weight: Floats  # float32, for each of them


def new_tally() -> Tally:
    votes, best_rule = np.zeros((MOST_ENTITIES, len(VOTE_NAMES)), np.float32), np.zeros((MOST_ENTITIES, 2, 4), np.int32)
    hits, touched = (np.zeros(MOST_ENTITIES, np.int32) for _ in range(2))
    peers = np.zeros(PEER_LOOKUPS, np.int64)
    return Tally(votes, best_rule, hits, touched, peers, new_slots(1 << 13), np.zeros(1 << 13, np.float32))


@inline_kernel
def _vote(tally: Tally, place: int, side: int, edge_type: int, constant: int, hits: int, total: int) -> None:
    confidence = np.float32(hits / (total + UNSEEN))
    column = side * MIRROR
    tally.votes[place, column + SQUARES] += confidence * confidence
    best = tally.votes[place, column + BEST]
    tally.votes[place, column + SECOND] = max(tally.votes[place, column + SECOND], min(best, confidence))
    if confidence > best:
        tally.votes[place, column + BEST] = confidence
        tally.best_rule[place, side, 0], tally.best_rule[place, side, 1] = edge_type, constant
        tally.best_rule[place, side, 2], tally.best_rule[place, side, 3] = hits, total


@inline_kernel
def _add_weight(tally: Tally, key: int, weight: float) -> None:
    known = tally.keyed.used[0]
    place = place_of(tally.keyed, key)
    if place >= 0:
        tally.weight[place] = weight if place == known else tally.weight[place] + weight


@inline_kernel
def _forward_rule(
    graph: Graph, walk: Walk, tally: Tally, query: Query, edge_type: int, constant: int, cap: int
) -> None:
    first, last = edge_range(graph, constant, inverse(edge_type))
    taken = min(last - first, cap)
    total = answered = touched = 0
    for index in range(taken):
        tally.peers[index] = graph.neighbour[spaced(first, last, taken, index)]
    for index in range(taken):
        fetch_groups(graph, tally.peers[index])
    for index in range(taken):
        peer = tally.peers[index]
        if peer == query.entity:
            continue
        total += 1
        first_answer, last_answer = edge_range(graph, peer, query.edge_type)
        if last_answer == first_answer:
            continue
        answered += 1
        _add_weight(tally, peer, 1 / np.sqrt(last - first))
        answers = min(last_answer - first_answer, PEER_ANSWERS)
        for nth in range(answers):
            place = place_of(walk.seen, graph.neighbour[spaced(first_answer, last_answer, answers, nth)])
            if place > 0:
                tally.touched[touched] = place
                touched += tally.hits[place] == 0
                tally.hits[place] += 1
    for index in range(touched):
        place = tally.touched[index]
        hits, tally.hits[place] = tally.hits[place], 0
        _vote(tally, place, 0, edge_type, constant, hits, total)
        among_answered = np.float32(hits / (answered + UNSEEN))
        tally.votes[place, BEST_AMONG_ANSWERED] = max(tally.votes[place, BEST_AMONG_ANSWERED], among_answered)


@inline_kernel
def _neighbour_votes(graph: Graph, walk: Walk, tally: Tally, query: Query) -> None:
    """The peers that share the most, and the rarest, edges with the query's entity vote for their own answers."""
    total = 0.0
    for index in range(tally.keyed.used[0]):
        peer = tally.keyed.keys[index]
        edges = graph.group_start[graph.entity_start[peer + 1]] - graph.group_start[graph.entity_start[peer]]
        tally.weight[index] = tally.weight[index] ** 3 / (edges + 8)
        total += tally.weight[index]
    for index in range(tally.keyed.used[0]):
        share = tally.weight[index] / total
        if share > 1e-3:
            first, last = edge_range(graph, tally.keyed.keys[index], query.edge_type)
            answers = min(last - first, 4 * PEER_ANSWERS)
            for nth in range(answers):
                place = place_of(walk.seen, graph.neighbour[spaced(first, last, answers, nth)])
                if place > 0:
                    tally.votes[place, NEIGHBOUR_VOTE] += share


@inner_kernel
def forward_rules(graph: Graph, walk: Walk, tally: Tally, query: Query) -> None:
    clear(tally.keyed)
    first_group, last_group = graph.entity_start[query.entity], graph.entity_start[query.entity + 1]
    groups = min(last_group - first_group, OWN_EDGES)
    group_cap = max(GROUP_EDGES * 2 // (groups + 1), min(GROUP_EDGES, OWN_EDGES // max(groups // 2, 1)))
    rules = 1
    for index in range(groups):
        group = spaced(first_group, last_group, groups, index)
        rules += min(visible_count(query.hidden, graph.group_start[group], graph.group_start[group + 1]), group_cap)
    peer_cap = max(LEAST_PEERS, PEER_LOOKUPS // rules)
    for index in range(groups):
        group = spaced(first_group, last_group, groups, index)
        first, last = graph.group_start[group], graph.group_start[group + 1]
        taken = min(last - first, group_cap)
        for nth in range(taken):
            edge = spaced(first, last, taken, nth)
            if not is_hidden(query.hidden, edge):
                edge_type, constant = int64(graph.group_edge_type[group]), int64(graph.neighbour[edge])
                _forward_rule(graph, walk, tally, query, edge_type, constant, peer_cap)
    _neighbour_votes(graph, walk, tally, query)


@inline_kernel
def _count_answer_edges(graph: Graph, tally: Tally, query: Query, twin: int) -> None:
    """Weigh each (edge type, constant) by the known answers that have it."""
    first, last = edge_range(graph, query.entity, query.edge_type)
    taken = min(last - first, KNOWN_ANSWERS)
    edge_types = len(graph.member_start) - 1
    for index in range(taken):
        edge = spaced(first, last, taken, index)
        if is_hidden(query.hidden, edge):
            continue
        first_group, last_group = (
            graph.entity_start[graph.neighbour[edge]],
            graph.entity_start[graph.neighbour[edge] + 1],
        )
        groups = min(last_group - first_group, OWN_EDGES)
        cap = min(4 * GROUP_EDGES, 1 + 2 * ANSWER_EDGES // (taken * groups))
        for nth_group in range(groups):
            group = spaced(first_group, last_group, groups, nth_group)
            edge_type, start, end = graph.group_edge_type[group], graph.group_start[group], graph.group_start[group + 1]
            restates_query = inverse(edge_type) == query.edge_type or inverse(edge_type) == twin
            edges = min(end - start, cap)
            for nth in range(edges):
                constant = int64(graph.neighbour[spaced(start, end, edges, nth)])
                if not (restates_query and constant == query.entity):
                    _add_weight(tally, constant * edge_types + edge_type, (last - first) / taken)


@inner_kernel
def mirror_rules(graph: Graph, walk: Walk, tally: Tally, query: Query, twin: int) -> None:
    clear(tally.keyed)
    _count_answer_edges(graph, tally, query, twin)
    edge_types = len(graph.member_start) - 1
    first_known, last_known = edge_range(graph, query.entity, query.edge_type)
    # Spreading a rule costs its group's size, so the least confidence rises until the budget suffices.
    for level in range(12):
        tally.touched[level] = 0
    for index in range(tally.keyed.used[0]):
        first, last = edge_range(
            graph, tally.keyed.keys[index] // edge_types, inverse(tally.keyed.keys[index] % edge_types)
        )
        confidence = tally.weight[index] / (last - first - 1 + UNSEEN)
        useful = 1 < last - first <= LARGEST_MIRROR_GROUP and confidence >= LEAST_MIRROR_CONFIDENCE
        level = min(11, int64(np.sqrt(confidence) * 16)) if useful else -1
        tally.touched[12 + index] = level
        if useful:
            tally.touched[level] += last - first
    lowest, spread = 11, tally.touched[11]
    while lowest > 0 and spread < MIRROR_SPREAD:
        lowest -= 1
        spread += tally.touched[lowest]
    spread = 0
    for index in range(tally.keyed.used[0]):
        if tally.touched[12 + index] < lowest or spread > 4 * MIRROR_SPREAD:
            continue
        constant, edge_type = tally.keyed.keys[index] // edge_types, tally.keyed.keys[index] % edge_types
        first, last = edge_range(graph, constant, inverse(edge_type))
        spread += last - first
        hits = 0
        for edge in range(first, last):
            known = find_sorted(graph.neighbour, first_known, last_known, graph.neighbour[edge])
            hits += known >= 0 and not is_hidden(query.hidden, known)
        for edge in range(first, last):
            place = place_of(walk.seen, graph.neighbour[edge])
            if place > 0:
                _vote(tally, place, 1, edge_type, constant, hits, last - first - 1)
