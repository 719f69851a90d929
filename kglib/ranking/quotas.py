"""Shares the budgets of training's stages among the relations. `sizes` and `held` count each one's facts."""

import math

import numpy as np

from kglib.arrays import Ints
from kglib.graph.sampling import allot, rounded
from kglib.graph.splits import FactSample
from kglib.ranking.calibration_sample import SampleQuota
from kglib.ranking.examples import Quota
from kglib.ranking.settings import ModelSettings

VALIDATION_FACTS = 20_000  # counting each direction
ENOUGH_VALIDATION = 1500  # so many given facts tell by themselves what missing facts are like
MANY_RELATIONS = 250
MOST_RESERVED = 0.25  # of a relation's facts
LEAST_QUERIES = 2000
QUERIES_PER_FACT = 2  # a small graph has no more queries worth asking


def _whole(shares: np.ndarray) -> list[int]:
    return np.ceil(shares).astype(int).tolist()


def for_validation(held: Ints) -> list[Quota]:
    """For ranking one fold. A quota holds for both directions of its relation."""
    return [Quota(min(1.0, VALIDATION_FACTS / max(2 * held.sum(), 1)))] * len(held)


def for_regression(sizes: Ints, calibration: list[SampleQuota], settings: ModelSettings) -> list[FactSample]:
    """The facts that HiRi and the shortlist learn from, in each direction."""
    limits = settings.regression
    budget = limits.facts * max(1, len(sizes) / MANY_RELATIONS) ** 0.5
    counts = np.minimum(np.clip(allot(sizes, budget / 2, 0.5), limits.least_facts, limits.most_facts), sizes)
    return [own.facts._replace(count=int(count)) for own, count in zip(calibration, counts, strict=True)]


def for_reranker(sizes: Ints, held: Ints, calibration: list[SampleQuota], settings: ModelSettings) -> list[Quota]:
    """Held-out facts first; stored ones fill them up to a quarter of `ranker.facts`."""
    wanted = min(settings.ranker.facts // 4, sizes.sum())
    answered = min(1.0, settings.ranker.facts / max(2 * held.sum(), 1))
    answerless = _whole(allot(sizes, min(settings.calibration.answerless, sizes.sum()) / 2, 0.5))
    stored = rounded(allot(sizes, max(wanted - 2 * held.sum(), wanted // 6) / 2, 1.0)).tolist()
    return [
        Quota(answered, asked, own.facts._replace(count=count))
        for asked, count, own in zip(answerless, stored, calibration, strict=True)
    ]


def for_calibration(sizes: Ints, held: Ints, given_valid: bool, settings: ModelSettings) -> list[SampleQuota]:
    """Missing facts are taken to resemble the given validation facts; reserved ones make up for too few of those."""
    limits, held_share = settings.calibration, min(1.0, settings.calibration.facts / max(held.sum(), 1))
    stored_part = max(0.0, 1 - held.sum() / ENOUGH_VALIDATION) if given_valid else 1.0
    held_weight = (1 - stored_part) * sizes.sum() / max(held_share * held.sum(), 1)
    queries = _whole(allot(sizes, min(limits.queries, max(QUERIES_PER_FACT * sizes.sum(), LEAST_QUERIES)), 0.5))
    wanted = allot(sizes, stored_part * max(limits.facts - held.sum(), 0), 0.75)
    shares = np.minimum(wanted / np.maximum(sizes, 1), MOST_RESERVED)
    return [
        SampleQuota(asked, FactSample(math.ceil(share * size), share), stored_part * size, held_share, held_weight)
        for asked, share, size in zip(queries, shares.tolist(), sizes.tolist(), strict=True)
    ]
