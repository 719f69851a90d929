"""Shares the budgets of training's stages among the relations. `sizes` and `held` count each one's facts."""

import numpy as np

from kglib.arrays import Ints
from kglib.graph.sampling import allot
from kglib.ranking.calibration_sample import SampleQuota
from kglib.ranking.examples import Quota
from kglib.ranking.settings import ModelSettings

VALIDATION_FACTS = 20_000  # counting each direction
ENOUGH_VALIDATION = 1500  # so many given facts tell by themselves what missing facts are like
QUERIES_PER_FACT = 2  # a small graph has no more queries worth asking


def _whole(shares: np.ndarray) -> list[int]:
    return np.ceil(shares).astype(int).tolist()


def for_validation(held: Ints) -> list[Quota]:
    """For ranking one fold. A quota holds for both directions of its relation."""
    return [Quota(min(1.0, VALIDATION_FACTS / max(2 * held.sum(), 1)))] * len(held)


def for_reranker(sizes: Ints, held: Ints, settings: ModelSettings) -> list[Quota]:
    """Held-out facts first; stored ones fill them up to a quarter of `ranker.facts`."""
    wanted = min(settings.ranker.facts // 4, sizes.sum())
    answered = min(1.0, settings.ranker.facts / max(2 * held.sum(), 1))
    answerless = _whole(allot(sizes, min(settings.calibration.answerless, sizes.sum()) / 2, 0.5))
    stored = _whole(allot(sizes, max(wanted - 2 * held.sum(), wanted // 6) / 2, 1.0))
    return [Quota(answered, *counts) for counts in zip(answerless, stored, strict=True)]


def for_calibration(sizes: Ints, validation: Ints, settings: ModelSettings) -> list[SampleQuota]:
    """Missing facts are taken to resemble the given validation facts; stored ones make up for too few of those."""
    limits, given = settings.calibration, int(validation.sum())
    stored_part = max(0.0, 1 - given / ENOUGH_VALIDATION)
    validation_share = min(1.0, limits.facts / max(given, 1))
    validation_weight = (1 - stored_part) * sizes.sum() / max(validation_share * given, 1)
    queries = _whole(allot(sizes, min(limits.queries, max(QUERIES_PER_FACT * sizes.sum(), 2000)), 0.5))
    facts = _whole(np.minimum(sizes, allot(sizes, stored_part * limits.facts, 0.75)))
    return [
        SampleQuota(asked, hidden, stored_part * size, validation_share, validation_weight)
        for asked, hidden, size in zip(queries, facts, sizes.tolist(), strict=True)
    ]
