"""What the screen of stored facts looks up: each end's kind, and the pair's own short paths, met from both ends."""

import numpy as np

from kglib.arrays import Floats, Ints
from kglib.graph.adjacency import Graph, edge_confidence, edge_range, find_edge, find_sorted
from kglib.graph.edge_types import ANY, inverse
from kglib.graph.steady import sample_group, sampled_edge, spaced
from kglib.hiri.model import PathModel
from kglib.hiri.trie import END, lengths
from kglib.jit import inline_kernel, int64, kernel
from kglib.ranking.errors.features import lookup_features
from kglib.ranking.errors.lookups import Cases
from kglib.ranking.errors.survey import survey_of
from kglib.ranking.scoring import Scorer

PATHS = 32
FIRST_STEPS = 6  # of a path of three
MEETING_EDGES = 24
RULES = 10
PEERS = 12
UNSEEN = 2  # a rule's confidence is hits / (total + UNSEEN)
PATH_BEST, PATH_SUM, PATH_COUNT, CONFIDENCE = range(4)
RULE_BEST, RULE_SUM, RULE_HITS, RULE_ANSWERED = range(4)


@inline_kernel
def _meets(graph: Graph, entity: int, edge_type: int, last_steps: tuple[int, int], head: int, tail: int) -> bool:
    """Whether one of the entity's edges of this type leads to where one of `last_steps` does, other than to an end."""
    fewer, more = edge_range(graph, entity, edge_type), last_steps
    if fewer[1] - fewer[0] > more[1] - more[0]:
        fewer, more = more, fewer
    for edge in range(fewer[0], min(fewer[1], fewer[0] + MEETING_EDGES)):
        middle = graph.neighbour[edge]
        if middle != head and middle != tail and find_sorted(graph.neighbour, more[0], more[1], middle) >= 0:
            return True
    return False


@inline_kernel
def _joins(graph: Graph, steps: Ints, head: int, tail: int) -> bool:
    """Whether a path of two or three steps is found. It passes neither end, so it cannot use the fact itself."""
    length = 2 if steps[2] == END else 3
    last_steps = edge_range(graph, tail, inverse(int64(steps[length - 1])))
    if last_steps[0] == last_steps[1]:
        return False
    if length == 2:
        return _meets(graph, head, int64(steps[0]), last_steps, head, tail)
    first, last = edge_range(graph, head, int64(steps[0]))
    for edge in range(first, min(last, first + FIRST_STEPS)):
        second = int64(graph.neighbour[edge])
        if second != head and second != tail and _meets(graph, second, int64(steps[1]), last_steps, head, tail):
            return True
    return False


@kernel
def path_support(graph: Graph, cases: Cases, edge_type: int, paths: Ints, confidences: Floats) -> Floats:
    """float32 [cases, 4]: the best confidence, the sum and the count of the paths found; and the fact's confidence."""
    features = np.zeros((len(cases.heads), 4), np.float32)
    for case, head in enumerate(cases.heads):
        row, tail = features[case], cases.tails[case]
        row[CONFIDENCE] = edge_confidence(graph, find_edge(graph, head, edge_type, tail))
        for path in range(len(paths)):
            if _joins(graph, paths[path], head, tail):
                row[PATH_BEST] = max(row[PATH_BEST], confidences[path])
                row[PATH_SUM] += confidences[path]
                row[PATH_COUNT] += 1
    return features


@inline_kernel
def _add_rule(graph: Graph, row: Floats, fact: tuple[int, int, int], rule_type: int, constant: int) -> None:
    """Of a few others that share one of the head's edges, how many have the fact too?"""
    head, edge_type, tail = fact
    first, last = edge_range(graph, constant, inverse(rule_type))
    peers, total, hits, answered = sample_group(graph, constant, first, last, PEERS), 0, 0, 0
    for number in range(peers.count):
        peer = int64(graph.neighbour[sampled_edge(peers, number)])
        if peer != head:
            first_answer, last_answer = edge_range(graph, peer, edge_type)
            total, answered = total + 1, answered + (last_answer > first_answer)
            hits += find_sorted(graph.neighbour, first_answer, last_answer, tail) >= 0
    row[RULE_BEST] = max(row[RULE_BEST], hits / (total + UNSEEN))
    row[RULE_SUM] += hits / (total + UNSEEN)
    row[RULE_HITS] += hits
    row[RULE_ANSWERED] += answered


@kernel
def rule_support(graph: Graph, cases: Cases, edge_type: int) -> Floats:
    """float32 [cases, 4]: how far a few rules with constants, about the head, bear each fact out."""
    features = np.zeros((len(cases.heads), 4), np.float32)
    for case, head in enumerate(cases.heads):
        first_group, last_group = graph.entity_start[head], graph.entity_start[head + 1]
        groups = min(last_group - first_group, RULES)
        for number in range(groups):
            group = spaced(first_group, last_group, groups, number)
            edges = sample_group(graph, head, graph.group_start[group], graph.group_start[group + 1], RULES // groups)
            for nth in range(edges.count):
                constant, tail = int64(graph.neighbour[sampled_edge(edges, nth)]), cases.tails[case]
                if constant != tail:
                    fact = head, edge_type, tail
                    _add_rule(graph, features[case], fact, int64(graph.group_edge_type[group]), constant)
    return features


def _short_paths(model: PathModel) -> tuple[Ints, Floats]:
    short = np.flatnonzero(np.isin(lengths(model.steps), (2, 3)) & (model.steps != ANY).all(axis=1))
    # A path that is both often right and often there vouches for the most facts.
    best = short[np.argsort(-(model.confidences * np.sqrt(model.hits))[short], kind="stable")[:PATHS]]
    return model.steps[best], model.confidences[best]


def fact_features(scorer: Scorer, relation: int, cases: Cases) -> Floats:
    """float32 [cases, features], for stored facts of one relation."""
    graph, survey = scorer.index.graph, survey_of(scorer.index, relation, scorer.settings.seed)
    ahead, back = survey.edge_types
    columns = [
        *lookup_features(scorer.index, survey, survey.statistics, cases).values(),
        path_support(graph, cases, ahead, *_short_paths(scorer.model(ahead))),
        rule_support(graph, cases, ahead),
        rule_support(graph, cases.turned(), back),
    ]
    return np.ascontiguousarray(np.column_stack(columns), np.float32)
