"""Estimates, without labels, how accurate each source is, and so how probable the facts that they claim are."""

from typing import NamedTuple

import numpy as np

from kglib.arrays import Flags, Floats, Ints
from kglib.kgipsl.belief import other_facts
from kglib.kgipsl.facts import Facts, distinct_rows
from kglib.kgipsl.weights import Weights

MOST_ROUNDS, TOLERANCE = 200, 1e-4
PRIOR_CLAIMS = 10  # a source starts with the usual trust, at the weight of this many claims
LEAST_COINCIDENCE = 0.02  # sources copy each other, and make the same mistakes
MOST_ACCURACY = 0.995


class Claims(NamedTuple):
    """Each is one source's assertion of one fact."""

    facts: Ints
    sources: Ints  # source 0 has no name, and keeps the usual trust
    confidences: Floats


class Competition(NamedTuple):
    """Facts compete if they answer one query, of a relation that has one answer as a rule."""

    queries: Ints  # [facts], numbered from 0
    second_answer_odds: Floats  # [facts]: the factor on the odds that two are true; 1 where they do not compete


def functional_by_sources(claims: Claims, relations: Ints, queries: Ints) -> Flags:
    """For each fact, whether its relation has one answer: sources differ from each other, and not from themselves."""
    count, claimed = int(relations.max(initial=0)) + 1, relations[claims.facts]

    def equal_pairs(*columns: Ints) -> Floats:
        first, places = distinct_rows(list(columns))
        sizes = np.bincount(places, minlength=len(first))
        return np.bincount(claimed[first], sizes * (sizes - 1.0), count).astype(float)

    within_source = equal_pairs(queries[claims.facts], claims.sources)
    differing = equal_pairs(queries[claims.facts]) - equal_pairs(claims.facts)
    expected = differing * equal_pairs(claimed, claims.sources) / np.maximum(equal_pairs(claimed), 1)
    return (within_source + 2 < 0.1 * expected)[relations]


def weigh_claims(
    weights: Weights, facts: Facts, log_ratios: Floats, claims: Claims, competition: Competition, trust: float
) -> tuple[Floats, Floats]:
    """Each fact's probability and each source's accuracy, by expectation maximisation.

    `log_ratios` say how much the graph speaks for each fact. Each claim multiplies the odds by those of its source;
    each after the first also by the odds against two mistakes that agree; and each silent source by its miss rate.
    """
    sources, relations = int(claims.sources.max(initial=0)) + 1, facts.relations[claims.facts]
    claim_counts = np.bincount(claims.facts, minlength=facts.size)
    coincidence = (1 + other_facts(weights.graph, facts)).prod(axis=0) / (1 + weights.sizes[facts.relations])
    first, groups = distinct_rows([relations, claims.sources])  # a group is one source's claims of one relation
    alone, relation_sizes = claim_counts[claims.facts] == 1, np.bincount(facts.relations)[facts.relations]
    accuracies, log_misses = np.full(sources, trust), np.zeros(len(first))
    beliefs: Floats = np.ones(facts.size)
    for _ in range(MOST_ROUNDS):
        true_share = np.bincount(facts.relations, beliefs)[facts.relations] / relation_sizes
        agreement = (1 - claim_counts) * np.log(np.clip(coincidence * true_share, LEAST_COINCIDENCE, 1))
        stated = np.clip(accuracies[claims.sources] * claims.confidences, 1e-6, 1 - 1e-9)
        support = np.bincount(claims.facts, np.log(stated / (1 - stated)) - log_misses[groups], facts.size)
        # Among competing facts, that none is true means that every source has missed the one that is.
        all_silent = np.bincount(relations[first], log_misses)[facts.relations]
        silence = np.where(competition.second_answer_odds == 1, all_silent, 0)
        odds = np.exp(np.clip(log_ratios + agreement + silence + support, -30, 30))
        earlier, beliefs = beliefs, _probabilities(odds, competition)
        if sources == 1 or abs(beliefs - earlier).mean() < TOLERANCE:
            break
        right = beliefs[claims.facts]
        hits, totals = (np.bincount(claims.sources, values, sources) for values in (right, claims.confidences))
        accuracies[1:] = np.minimum((hits + PRIOR_CLAIMS * trust) / (totals + PRIOR_CLAIMS), MOST_ACCURACY)[1:]
        # A source's coverage is its share of the true facts that other sources claim.
        by_others = np.bincount(facts.relations, beliefs)[relations[first]] - np.bincount(groups, right * alone)
        coverage = np.bincount(groups, right * ~alone) / (by_others + PRIOR_CLAIMS)
        log_misses = np.log1p(-np.minimum(coverage, MOST_ACCURACY))
    return beliefs, accuracies


def _probabilities(odds: Floats, competition: Competition) -> Floats:
    """Of a query's competing facts none is true, or one, or by way of exception two."""
    queries, second_answer_odds = competition
    others = np.maximum(np.bincount(queries, odds)[queries] - odds, 0)
    with_another = second_answer_odds * odds * others
    shared = (odds + with_another) / (1 + odds + others + np.bincount(queries, with_another)[queries] / 2)
    return np.where(second_answer_odds < 1, shared, odds / (1 + odds))
