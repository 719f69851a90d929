"""Filtered ranks over all entities, with the mean rank among equals, and the metrics made of them."""

import numpy as np

from kglib.arrays import Flags, Floats, Ints
from kglib.jit import kernel

HITS_AT = (1, 3, 10)


@kernel
def filtered_ranks(scores: Floats, wrong: Flags, places: Ints, floor: float, unreached: int) -> Floats:
    """The rank of the candidate at each place (-1: none) among the wrong ones and `unreached` more at `floor`.

    No true answer counts as wrong, so the answers do not push each other down.
    """
    ranks = np.empty(len(places))
    for row, place in enumerate(places):
        own = scores[place] if place >= 0 else floor
        above, level = unreached * (floor > own), unreached * (floor == own)
        for other in range(len(scores)):
            above += wrong[other] & (scores[other] > own)
            level += wrong[other] & (scores[other] == own)
        ranks[row] = 1 + above + level / 2
    return ranks


def rank_sums(ranks: Floats) -> Floats:
    """Over the first axis: the count, the reciprocal ranks, and the hits at each of HITS_AT."""
    return np.stack([np.ones_like(ranks), 1 / ranks, *(ranks <= top for top in HITS_AT)]).sum(axis=1)


def metrics_of(sums: Floats) -> dict[str, float]:
    """MRR and the hits, from `rank_sums`."""
    names = ("mrr", *(f"hits@{top}" for top in HITS_AT))
    return {name: round(float(total / max(sums[0], 1)), 6) for name, total in zip(names, sums[1:], strict=False)}
