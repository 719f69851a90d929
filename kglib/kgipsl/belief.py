"""How far to believe a fact that someone has asserted, from its paths and from who asserts it.

A wrong assertion is taken to be a right one with one end swapped for an entity that the relation has at that end.
"""

from typing import NamedTuple

import numpy as np
from scipy import special

from kglib.arrays import Flags, Floats, Ints
from kglib.graph.adjacency import Graph
from kglib.graph.edge_types import forward
from kglib.graph.sampling import sample_edges
from kglib.kgipsl.facts import Facts, distinct_rows, edge_positions, edge_ranges
from kglib.kgipsl.weights import Weights

UNTRAINED = np.array([3.5, 0.5, 0, 0, 0, 0, 0])  # an intercept, then the weights of `features_of`
STRENGTHS = (-16.0, 1.0)
NEWTON_STEPS = 30
RIDGE = 3.0
MOST_ROUNDS, SETTLED = 200, 1e-4
PRIOR_CLAIMS = 10  # a source starts with the usual trust, at the weight of this many claims
LEAST_COINCIDENCE = 0.02  # sources copy each other, and make the same mistakes
MOST_TRUST = 0.995


def corrupt(graph: Graph, edge_type: int, heads: Ints, tails: Ints, random: np.random.Generator) -> Facts:
    """Wrong facts of the right type, about one for each given fact, and none of them stored.

    Half of the new ends are drawn as often as they occur, since mistakes favour the popular, and half evenly.
    """
    ends, size = np.array([heads, tails]), len(heads)
    swapped, by_frequency = random.integers(2, size=(2, size))
    for side in (0, 1) if len(graph.members(edge_type)) else ():
        frequent = random.choice(sample_edges(graph, edge_type ^ side, 10 * size + 1, random)[0], size)
        drawn = np.where(by_frequency, frequent, random.choice(graph.members(edge_type ^ side), size))
        ends[side] = np.where(swapped == side, drawn, ends[side])
    fresh = (edge_positions(graph, ends[0], edge_type, ends[1]) < 0) & (ends[0] != ends[1])
    given = np.isin(ends[0] << 32 | ends[1], heads << 32 | tails)
    return Facts.of(ends[0], edge_type, ends[1]).take(fresh & ~given).distinct()[0]


def _degrees(graph: Graph, facts: Facts) -> Ints:
    """int64 [2, facts]: the other facts of the relation at the head, and at the tail."""
    stored, edge_types = (
        edge_positions(graph, facts.heads, forward(facts.relations), facts.tails) >= 0,
        forward(facts.relations),
    )
    ranges = np.array([edge_ranges(graph, facts.heads, edge_types), edge_ranges(graph, facts.tails, edge_types + 1)])
    return ranges[:, 1] - ranges[:, 0] - stored


def features_of(weights: Weights, facts: Facts, strengths: Floats) -> Floats:
    """The path model's strength, and the sizes that say how easily a mistake would hit the same fact."""
    members = np.diff(weights.graph.member_start).reshape(-1, 2)[facts.relations].T
    sizes = np.log1p([*_degrees(weights.graph, facts), *members, weights.sizes[facts.relations]])
    return np.column_stack([np.ones(facts.size), np.clip(strengths, *STRENGTHS), *sizes])


def fit_belief(features: Floats, true: Flags, importances: Floats) -> Floats:
    """A logistic regression of right against wrong facts, in equal measure: its output is a log likelihood ratio."""
    if true.all() or not true.any():
        return UNTRAINED
    shares = importances * len(true) / 2 / np.where(true, importances[true].sum(), importances[~true].sum())
    weights = np.zeros(len(UNTRAINED))
    for _ in range(NEWTON_STEPS):
        chances = special.expit(features @ weights)
        slope = (shares * (chances - true)) @ features + RIDGE * (weights - UNTRAINED)
        curvature = features.T * (shares * chances * (1 - chances)) @ features + RIDGE * np.eye(len(weights))
        weights -= np.linalg.solve(curvature, slope)
    return weights


class Claims(NamedTuple):
    facts: Ints
    sources: Ints  # source 0 has no name, and keeps the usual trust
    confidences: Floats


class Rivalry(NamedTuple):
    """Facts that answer one query, of a relation that has one answer as a rule."""

    queries: Ints  # [facts], numbered from 0
    exceptions: Floats  # [facts]: the factor on the odds that two of them are true; 1 where they are no rivals


def single_by_source(claims: Claims, relations: Ints, queries: Ints) -> Flags:
    """For each fact, whether its relation has one answer: sources differ from each other, and not from themselves."""
    count, owners = int(relations.max(initial=0)) + 1, relations[claims.facts]

    def pairs(*columns: Ints) -> Floats:
        first, places = distinct_rows(list(columns))
        sizes = np.bincount(places, minlength=len(first))
        return np.bincount(owners[first], sizes * (sizes - 1.0), count).astype(float)

    within = pairs(queries[claims.facts], claims.sources)
    differing = pairs(queries[claims.facts]) - pairs(claims.facts)
    expected = differing * pairs(owners, claims.sources) / np.maximum(pairs(owners), 1)
    return (within + 2 < 0.1 * expected)[relations]


def believe(
    weights: Weights, facts: Facts, ratios: Floats, claims: Claims, rivalry: Rivalry, trust: float
) -> tuple[Floats, Floats]:
    """Each fact's probability and each source's accuracy, by expectation maximisation.

    `ratios` are log likelihood ratios from the graph. Each claim multiplies the odds by those of its source; each one
    after the first also by the odds against two mistakes that agree; and each silent source by its miss rate.
    """
    size, sources = facts.size, int(claims.sources.max(initial=0)) + 1
    voices, relations = np.bincount(claims.facts, minlength=size), facts.relations[claims.facts]
    coincidence = (1 + _degrees(weights.graph, facts)).prod(axis=0) / (1 + weights.sizes[facts.relations])
    first, beats = distinct_rows([relations, claims.sources])  # a beat is one source's claims of one relation
    alone, accuracies, misses = voices[claims.facts] == 1, np.full(sources, trust), np.zeros(len(first))
    counts = np.bincount(facts.relations)[facts.relations]
    beliefs: Floats = np.ones(size)
    for _ in range(MOST_ROUNDS):
        true_share = np.bincount(facts.relations, beliefs)[facts.relations] / counts
        agreement = (1 - voices) * np.log(np.clip(coincidence * true_share, LEAST_COINCIDENCE, 1))
        said = special.logit(np.clip(accuracies[claims.sources] * claims.confidences, 1e-6, 1 - 1e-9)) - misses[beats]
        # Among rivals, that none is true means that every source has missed the one that is.
        silence = np.bincount(relations[first], misses)[facts.relations] * (rivalry.exceptions == 1)
        log_odds = ratios + agreement + silence + np.bincount(claims.facts, said, size)
        earlier, beliefs = beliefs, _share_out(np.exp(np.clip(log_odds, -30, 30)), rivalry)
        if sources == 1 or abs(beliefs - earlier).mean() < SETTLED:
            break
        right = beliefs[claims.facts]
        sums = [np.bincount(claims.sources, values, sources) for values in (right, claims.confidences)]
        accuracies[1:] = np.minimum((sums[0] + PRIOR_CLAIMS * trust) / (sums[1] + PRIOR_CLAIMS), MOST_TRUST)[1:]
        # A source's coverage is its share of the true facts that other sources claim.
        by_others = np.bincount(facts.relations, beliefs)[relations[first]] - np.bincount(beats, right * alone)
        misses = np.log1p(-np.minimum(np.bincount(beats, right * ~alone) / (by_others + PRIOR_CLAIMS), MOST_TRUST))
    return beliefs, accuracies


def _share_out(odds: Floats, rivalry: Rivalry) -> Floats:
    """Of a query's rivals none is true, or one, or by way of exception two."""
    queries, exceptions = rivalry
    others = np.maximum(np.bincount(queries, odds)[queries] - odds, 0)
    couples = exceptions * odds * others
    shared = (odds + couples) / (1 + odds + others + np.bincount(queries, couples)[queries] / 2)
    return np.where(exceptions < 1, shared, odds / (1 + odds))
