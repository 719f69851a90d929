"""What the screen of stored facts looks up: each end's kind, the pair's own short paths, and a few rules."""

import numpy as np

from kglib.arrays import Floats, Ints
from kglib.graph.adjacency import NO_EDGES, Graph, edge_positions, edge_range, find_sorted
from kglib.graph.edge_types import ANY, inverse
from kglib.graph.roles import PROFILE_NAMES, profiles_of, role_of
from kglib.graph.steady import sample_group, sampled_edge, spaced
from kglib.hiri.trie import lengths, pad
from kglib.jit import inline_kernel, int64, kernel
from kglib.ranking.errors.features import lookup_features
from kglib.ranking.errors.lookups import Cases
from kglib.ranking.errors.survey import survey_of
from kglib.ranking.features import layout_of
from kglib.ranking.relations import RelationModel
from kglib.ranking.scoring import Scorer
from kglib.ranking.screening.pair_walks import walk_probabilities

PATHS = 16
RULES = 10
PEERS = 12
UNSEEN = 2  # a rule's confidence is hits / (total + UNSEEN)
RULE_BEST, RULE_SUM, RULE_HITS, RULE_ANSWERED = range(4)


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


def _short_paths(model: RelationModel) -> Ints:
    """Those that weigh most and are often there."""
    short = np.flatnonzero(np.isin(lengths(model.steps), (2, 3)) & (model.steps != ANY).all(axis=1))
    merits = (np.abs(model.path_weights) + model.confidences) * np.sqrt(model.hits)
    return short[np.argsort(-merits[short], kind="stable")[:PATHS]]


def rough_scores(scorer: Scorer, edge_type: int, cases: Cases) -> list[Floats]:
    """The parts of the shortlist's score for each tail that need no other candidate; their sum is the last."""
    graph, model = scorer.index.graph, scorer.model(edge_type)
    weights = dict(zip(layout_of(scorer.shared.signals).shortlist_names, model.feature_weights, strict=True))
    chosen, local_path = _short_paths(model), pad((edge_type, inverse(edge_type), edge_type))
    roots = (
        walk_probabilities(graph, cases.heads, cases.tails, np.concatenate([local_path, model.steps[chosen]])) ** 0.25
    )
    local, by_paths = roots[:, 0], roots[:, 1:] @ model.path_weights[chosen]
    confidences = (roots[:, 1:] > 0) * model.confidences[chosen]
    profiles = profiles_of(graph, role_of(graph, inverse(edge_type)), NO_EDGES, cases.tails)
    by_profile = profiles @ np.array([weights.get(name, 0) for name in PROFILE_NAMES])
    records = confidences.max(axis=1, initial=0), confidences.sum(axis=1)
    return [*records, local, by_paths, by_profile, weights["local"] * local + by_paths + by_profile]


def fact_features(scorer: Scorer, relation: int, cases: Cases) -> Floats:
    """float32 [cases, features], for stored facts of one relation."""
    graph, survey = scorer.index.graph, survey_of(scorer.index, relation, scorer.settings.seed)
    ahead, back = survey.edge_types
    of_tails, of_heads = rough_scores(scorer, ahead, cases), rough_scores(scorer, back, cases.turned())
    edges = edge_positions(graph, cases.heads, ahead, cases.tails)
    columns = [
        *lookup_features(scorer.index, survey, survey.statistics, cases).values(),
        graph.confidence[edges] if len(graph.confidence) else np.ones(len(edges)),
        *of_tails,
        *of_heads,
        of_tails[-1] + of_heads[-1],
        rule_support(graph, cases, ahead),
        rule_support(graph, cases.turned(), back),
    ]
    return np.ascontiguousarray(np.column_stack(columns), np.float32)
