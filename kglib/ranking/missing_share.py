"""Estimates t, the true facts that a graph lacks for each that it has, from the graph alone.

No data can tell t, but they bound it: where stored facts outnumber absent candidates n to 1, t is at most 1 / n. Where
such candidates are all but certain, the bound is t itself. So relations are pooled, and the lowest bounds are believed.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import special

from kglib.arrays import Flags, Floats
from kglib.graph.adjacency import Graph, degrees_of
from kglib.graph.roles import role_of
from kglib.ranking.calibration import USUAL_MISSING_SHARE

TOP_SHARES = (0.01, 0.02, 0.04, 0.08, 0.15, 0.25, 0.4, 0.55, 0.7, 0.85, 1.0)  # of the stored facts, the strongest
CUT_WIDTH = 0.3
NEAR_ROWS = 100
LEAST_FACTS = 5
SINGLE_ANSWER = 0.97  # the share of an edge type's members that have one answer, if it is functional
LEAST_COVER = 0.25  # a kind of entity speaks for a relation only if it has this share of its members
KINDS_TRIED, SAMPLED_ENTITIES = 4, 20_000
MOST_ERROR = 0.5  # of a bound that is worth pooling
LEAST_ERROR = 0.03
LOW_QUANTILE = 0.1
POOLING_ROUNDS, AGREEING_ERRORS = 5, 2.3
NEARLY_COMPLETE = 0.05  # that some relations lack less than this says nothing of the others
BELIEVED_ALONE, BELIEVED_TOGETHER = 0.6, 1.3  # a higher bound is more likely a weak rule than so incomplete a graph


class Bound(NamedTuple):
    """An estimate of the most that t can be."""

    value: float
    error: float  # the standard error of its logarithm
    structural: bool = False  # from mirrors or from a functional relation, which are seldom absent for a reason

    def upper(self, errors: float = 2.0) -> float:
        """The value, so many standard errors higher."""
        return self.value * np.exp(errors * self.error)


def candidate_bound(strengths: Floats, stored: Flags, weights: Floats, implied: Flags) -> Bound | None:
    """The absent candidates of one relation for each stored fact, among the strongest of both."""
    ordered, bounds = np.sort(strengths[stored])[::-1], []
    if len(ordered) < LEAST_FACTS:
        return None
    absent_weights = weights[~stored][np.argsort(-strengths[~stored])]
    one = overlooked = 1.0
    if len(near := absent_weights[:NEAR_ROWS]):
        one = float(np.median(near[:20]))  # what one more candidate would weigh
        overlooked = float(near @ near / near.sum())  # those that the sample misses are mostly of the heavy kind
    for count in np.unique(np.ceil(np.multiply(TOP_SHARES, len(ordered))).astype(int)):
        # The cut is gradual, since hidden facts and absent ones that are otherwise equal may differ a little.
        top = special.expit((strengths - ordered[count - 1]) / CUT_WIDTH + 1)
        absent, facts = (weights * top)[~stored], (weights * top)[stored]
        if count >= LEAST_FACTS:
            of_absent = (absent @ absent + overlooked**2) / (absent.sum() + overlooked) ** 2
            of_sample = facts @ facts / facts.sum() ** 2 - 1 / len(ordered)
            variance = of_absent + of_sample + 1 / facts.sum()  # which facts the graph happens to have is chance too
            mostly_implied = bool(facts @ implied[stored] > facts.sum() / 2)
            bounds.append(
                Bound(float((absent.sum() + one / 2) / facts.sum()), float(np.sqrt(variance)), mostly_implied)
            )
    return min(bounds, key=Bound.upper, default=None)


def answer_bound(graph: Graph, edge_type: int, random: np.random.Generator) -> Bound | None:
    """For a functional edge type: those without an answer for each that has one, in the kind that lacks fewest."""
    degrees = graph.degrees(edge_type)
    if len(degrees) < LEAST_FACTS or (degrees == 1).mean() < SINGLE_ANSWER:
        return None
    having, sizes = role_of(graph, edge_type).having, np.diff(graph.member_start)
    kinds = np.flatnonzero((having >= LEAST_COVER * len(degrees)) & (np.arange(len(sizes)) != edge_type))
    bounds = []
    for kind in kinds[np.argsort(-having[kinds] / sizes[kinds], kind="stable")][:KINDS_TRIED]:
        entities = random.choice(graph.members(kind), min(SAMPLED_ENTITIES, sizes[kind]), replace=False)
        without, having_one = np.bincount(degrees_of(graph, entities, edge_type) > 0, minlength=2) + 0.5
        bounds.append(Bound(float(without / having_one), float(np.sqrt(1 / without + 1 / having_one)), True))
    return min(bounds, key=Bound.upper, default=None)


def _pool(bounds: Sequence[Bound]) -> float:
    """The mean of the bounds that agree with the lowest, or the usual share if those are too high to mean anything."""
    if not bounds:
        return USUAL_MISSING_SHARE
    logs = np.log([bound.value for bound in bounds])
    errors = np.hypot([bound.error for bound in bounds], LEAST_ERROR)
    agreeing = logs - errors <= np.quantile(logs + errors, LOW_QUANTILE, method="lower")
    # The lowest are partly low by chance, so the mean moves on until it lies in the middle of those near it.
    for _ in range(POOLING_ROUNDS):
        log_mean = np.average(logs[agreeing], weights=errors[agreeing] ** -2)
        agreeing |= logs - AGREEING_ERRORS * errors <= log_mean
    mean = np.exp(log_mean)
    doubt = np.clip(mean / (BELIEVED_TOGETHER if agreeing.sum() > 1 else BELIEVED_ALONE) - 1, 0, 1)
    return float(mean ** (1 - doubt) * USUAL_MISSING_SHARE**doubt)


def estimate_shares(by_candidates: Sequence[Bound | None], by_answers: Sequence[Bound | None]) -> tuple[float, Floats]:
    """The usual t of the graph, and that of each relation. The arguments have each relation's two bounds."""
    pairs = [list(filter(None, pair)) for pair in zip(by_candidates, by_answers, strict=True)]
    tightest = [min(pair, key=Bound.upper) for pair in pairs if pair]
    telling = [bound for bound in tightest if bound.error <= MOST_ERROR or bound.upper(1) < NEARLY_COMPLETE]
    usual = max(_pool(telling), NEARLY_COMPLETE)
    # A mirror or a sole answer that is absent is most likely missing, however complete other relations are.
    structural = max(_pool([bound for bound in telling if bound.value >= NEARLY_COMPLETE]), usual)
    shares = np.array([structural if any(bound.structural for bound in pair) else usual for pair in pairs])
    return usual, np.minimum(shares, [bound.upper(1.5) if bound else np.inf for bound in by_candidates])
