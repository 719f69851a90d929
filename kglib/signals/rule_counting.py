"""The kernels that count rules with constants. Each cap below takes a steady sample, which bounds a query's cost."""

from typing import NamedTuple

import numpy as np

from kglib.arrays import Floats, Ints
from kglib.graph.adjacency import (
    Graph,
    Query,
    edge_confidence,
    edge_range,
    find_sorted,
    is_hidden,
    prefetch_groups,
    visible_count,
)
from kglib.graph.candidates import MOST_CANDIDATES
from kglib.graph.edge_types import ANY, inverse
from kglib.graph.slots import Slots, clear, new_slots, place_of
from kglib.graph.steady import sample_group, sampled_edge, spaced
from kglib.jit import inline_kernel, inner_kernel, int64

UNSEEN = 4  # a rule's confidence is hits / (total + UNSEEN)
OWN_EDGES = 96
GROUP_EDGES = 16
PEER_LOOKUPS = 3072
PEER_ANSWERS = 48
KNOWN_ANSWERS = 48
ANSWER_EDGES = 3072
ANSWER_RULE_VOTES = 6144
LARGEST_ANSWER_GROUP = 1024
LEAST_ANSWER_CONFIDENCE = 0.01
LEVELS = 12  # of confidence, by which answer rules are admitted
MOST_KEYS = 1 << 13

FEATURES = (
    *(f"{side}_rule_{name}" for side in ("asker", "answer") for name in ("best", "second", "squares")),
    "asker_rule_among_answered",
    "neighbour_vote",
)
ASKER_SIDE, ANSWER_SIDE = range(2)
BEST, SECOND, SQUARES = range(3)  # within a side
SIDE_WIDTH = 3
AMONG_ANSWERED, NEIGHBOUR_VOTE = map(FEATURES.index, ["asker_rule_among_answered", "neighbour_vote"])


class Rule(NamedTuple):
    """The entities with an edge of this type to the constant, and how many of them bear the rule out."""

    edge_type: int
    constant: int
    hits: int
    total: int


class RuleBudget(NamedTuple):
    """How much the asker rules of one query may look at."""

    own_edges: int = OWN_EDGES
    peer_lookups: int = PEER_LOOKUPS  # for all rules together; no more than the default
    least_peers: int = 24  # of one rule
    peer_answers: int = PEER_ANSWERS


class Tally(NamedTuple):
    """The working memory of the rules, and their result for each candidate."""

    votes: Floats  # float32 [places, len(FEATURES)]
    voted: Ints  # int64 [1]: the places that the last query's votes may have reached
    best_rule: Ints  # int32 [places, sides, 4]: the fields of each side's best `Rule`
    hits: Ints  # int32 [places]: all zero between rules
    touched: Ints  # int32 [places]: those whose hits are not zero
    peers: Ints  # int64 [PEER_LOOKUPS]: those of one rule
    keyed: Slots  # peers, or (edge type, constant) pairs
    weight: Floats  # float32, for each of those
    level: Ints  # int32, for each of those
    level_votes: Ints  # int64 [LEVELS]: how many votes the rules of each level would cast


def new_tally() -> Tally:
    """Empty working memory."""
    return Tally(
        votes=np.zeros((MOST_CANDIDATES, len(FEATURES)), np.float32),
        voted=np.zeros(1, np.int64),
        best_rule=np.zeros((MOST_CANDIDATES, 2, len(Rule._fields)), np.int32),
        hits=np.zeros(MOST_CANDIDATES, np.int32),
        touched=np.zeros(MOST_CANDIDATES + 1, np.int32),
        peers=np.zeros(PEER_LOOKUPS, np.int64),
        keyed=new_slots(MOST_KEYS),
        weight=np.zeros(MOST_KEYS, np.float32),
        level=np.zeros(MOST_KEYS, np.int32),
        level_votes=np.zeros(LEVELS, np.int64),
    )


@inline_kernel
def _vote(tally: Tally, place: int, side: int, rule: Rule, premise_confidence: float) -> None:
    confidence = np.float32(premise_confidence * rule.hits / (rule.total + UNSEEN))
    column = side * SIDE_WIDTH
    tally.votes[place, column + SQUARES] += confidence * confidence
    best = tally.votes[place, column + BEST]
    tally.votes[place, column + SECOND] = max(tally.votes[place, column + SECOND], min(best, confidence))
    if confidence > best:
        tally.votes[place, column + BEST] = confidence
        tally.best_rule[place, side, 0], tally.best_rule[place, side, 1] = rule.edge_type, rule.constant
        tally.best_rule[place, side, 2], tally.best_rule[place, side, 3] = rule.hits, rule.total


@inline_kernel
def _add_weight(tally: Tally, key: int, weight: float) -> None:
    known = tally.keyed.used[0]
    place = place_of(tally.keyed, key)
    if place >= 0:
        tally.weight[place] = weight if place == known else tally.weight[place] + weight


@inline_kernel
def _asker_rule(
    graph: Graph, candidates: Slots, tally: Tally, query: Query, group: int, edge: int, cap: int, most_answers: int
) -> None:
    """Count the rule of one of the asker's edges. Its peers are the others that have such an edge."""
    edge_type, constant = int64(graph.group_edge_type[group]), int64(graph.neighbour[edge])
    first, last = edge_range(graph, constant, inverse(edge_type))
    peers, premise = sample_group(graph, constant, first, last, cap), edge_confidence(graph, edge)
    total = answered = touched = 0
    for number in range(peers.count):
        tally.peers[number] = graph.neighbour[sampled_edge(peers, number)]
    for number in range(peers.count):
        prefetch_groups(graph, tally.peers[number])
    for number in range(peers.count):
        peer = tally.peers[number]
        if peer == query.entity:
            continue
        total += 1
        first_answer, last_answer = edge_range(graph, peer, query.edge_type)
        if last_answer == first_answer:
            continue
        answered += 1
        _add_weight(tally, peer, premise / np.sqrt(last - first))
        answers = sample_group(graph, peer, first_answer, last_answer, most_answers)
        for nth in range(answers.count):
            place = place_of(candidates, graph.neighbour[sampled_edge(answers, nth)])
            if place > 0:
                tally.touched[touched] = place
                touched += tally.hits[place] == 0
                tally.hits[place] += 1
    for number in range(touched):
        place = tally.touched[number]
        hits, tally.hits[place] = int64(tally.hits[place]), 0
        _vote(tally, place, ASKER_SIDE, Rule(edge_type, constant, hits, total), premise)
        among_answered = np.float32(premise * hits / (answered + UNSEEN))
        tally.votes[place, AMONG_ANSWERED] = max(tally.votes[place, AMONG_ANSWERED], among_answered)


@inline_kernel
def _neighbour_votes(graph: Graph, candidates: Slots, tally: Tally, query: Query) -> None:
    """The peers that share the most, and the rarest, edges with the query's entity vote for their own answers."""
    total = 0.0
    for number in range(tally.keyed.used[0]):
        first, last = edge_range(graph, tally.keyed.keys[number], ANY)
        tally.weight[number] = tally.weight[number] ** 3 / (last - first + 8)
        total += tally.weight[number]
    for number in range(tally.keyed.used[0]):
        peer, share = tally.keyed.keys[number], tally.weight[number] / total
        if share > 1e-3:
            first, last = edge_range(graph, peer, query.edge_type)
            answers = sample_group(graph, peer, first, last, 4 * PEER_ANSWERS)
            for nth in range(answers.count):
                place = place_of(candidates, graph.neighbour[sampled_edge(answers, nth)])
                if place > 0:
                    tally.votes[place, NEIGHBOUR_VOTE] += share


@inner_kernel
def asker_rules(graph: Graph, candidates: Slots, tally: Tally, query: Query, budget: RuleBudget) -> None:
    """Forget the last query's votes, and cast those of the rules about this one's entity."""
    for place in range(tally.voted[0]):
        for column in range(len(FEATURES)):
            tally.votes[place, column] = 0
    clear(tally.keyed)
    first_group, last_group = graph.entity_start[query.entity], graph.entity_start[query.entity + 1]
    groups = min(last_group - first_group, budget.own_edges)
    group_cap = max(GROUP_EDGES * 2 // (groups + 1), min(GROUP_EDGES, budget.own_edges // max(groups // 2, 1)))
    rules = 1
    for number in range(groups):
        group = spaced(first_group, last_group, groups, number)
        rules += min(visible_count(query.hidden, graph.group_start[group], graph.group_start[group + 1]), group_cap)
    peer_cap = max(budget.least_peers, budget.peer_lookups // rules)
    for number in range(groups):
        group = spaced(first_group, last_group, groups, number)
        edges = sample_group(graph, query.entity, graph.group_start[group], graph.group_start[group + 1], group_cap)
        for nth in range(edges.count):
            edge = sampled_edge(edges, nth)
            if not is_hidden(query.hidden, edge):
                _asker_rule(graph, candidates, tally, query, group, edge, peer_cap, budget.peer_answers)
    tally.voted[0] = candidates.used[0]


@inline_kernel
def _count_answer_edges(graph: Graph, tally: Tally, query: Query) -> None:
    """Weigh each (edge type, constant) by the known answers that have it."""
    first, last = edge_range(graph, query.entity, query.edge_type)
    known, edge_types = sample_group(graph, query.entity, first, last, KNOWN_ANSWERS), len(graph.member_start) - 1
    for number in range(known.count):
        if is_hidden(query.hidden, sampled_edge(known, number)):
            continue
        answer = int64(graph.neighbour[sampled_edge(known, number)])
        first_group, last_group = graph.entity_start[answer], graph.entity_start[answer + 1]
        groups = min(last_group - first_group, OWN_EDGES)
        cap = min(4 * GROUP_EDGES, 1 + 2 * ANSWER_EDGES // (known.count * groups))
        for nth_group in range(groups):
            group = spaced(first_group, last_group, groups, nth_group)
            edge_type = graph.group_edge_type[group]
            edges = sample_group(graph, answer, graph.group_start[group], graph.group_start[group + 1], cap)
            for nth in range(edges.count):
                constant = int64(graph.neighbour[sampled_edge(edges, nth)])
                if constant != query.entity or inverse(edge_type) != query.edge_type:  # that is the query itself
                    _add_weight(tally, constant * edge_types + edge_type, (last - first) / known.count)


@inline_kernel
def _lowest_level(graph: Graph, tally: Tally) -> int:
    """Give each answer rule a level by its confidence. Returns the lowest level that the budget of votes affords."""
    edge_types = len(graph.member_start) - 1
    for level in range(LEVELS):
        tally.level_votes[level] = 0
    for number in range(tally.keyed.used[0]):
        constant, edge_type = divmod(tally.keyed.keys[number], edge_types)
        first, last = edge_range(graph, constant, inverse(edge_type))
        confidence = tally.weight[number] / (last - first - 1 + UNSEEN)
        tally.level[number] = -1
        if 1 < last - first <= LARGEST_ANSWER_GROUP and confidence >= LEAST_ANSWER_CONFIDENCE:
            tally.level[number] = min(LEVELS - 1, int64(np.sqrt(confidence) * 16))
            tally.level_votes[tally.level[number]] += last - first
    lowest, votes = LEVELS - 1, tally.level_votes[LEVELS - 1]
    while lowest > 0 and votes < ANSWER_RULE_VOTES:
        lowest -= 1
        votes += tally.level_votes[lowest]
    return lowest


@inner_kernel
def answer_rules(graph: Graph, candidates: Slots, tally: Tally, query: Query) -> None:
    """Cast the votes of the peers that `asker_rules` has just met, and of the rules about the known answers."""
    _neighbour_votes(graph, candidates, tally, query)
    clear(tally.keyed)
    _count_answer_edges(graph, tally, query)
    first_known, last_known = edge_range(graph, query.entity, query.edge_type)
    lowest, votes = _lowest_level(graph, tally), 0
    for number in range(tally.keyed.used[0]):
        if tally.level[number] < lowest or votes > 4 * ANSWER_RULE_VOTES:
            continue
        constant, edge_type = divmod(tally.keyed.keys[number], len(graph.member_start) - 1)
        first, last = edge_range(graph, constant, inverse(edge_type))
        visible, hits = visible_count(query.hidden, first, last), 0
        votes += visible
        for edge in range(first, last):
            known = find_sorted(graph.neighbour, first_known, last_known, graph.neighbour[edge])
            hits += known >= 0 and not is_hidden(query.hidden, known)
        for edge in range(first, last):
            if visible == last - first or not is_hidden(query.hidden, edge):
                place = place_of(candidates, graph.neighbour[edge])
                if place > 0:
                    rule = Rule(edge_type, constant, hits, visible - 1)
                    _vote(tally, place, ANSWER_SIDE, rule, edge_confidence(graph, edge))
    tally.voted[0] = candidates.used[0]
