"""Holds facts out, and deals them into folds, by a hash of their names: a fact keeps its lot from night to night."""

from collections.abc import Iterator
from enum import IntEnum

import numpy as np

from kglib.arrays import Floats, Ints, starts_of
from kglib.graph.edge_types import forward, relation_of
from kglib.graph.index import Index
from kglib.graph.sampling import edges_at

BLOCK = 1 << 21


class Fold(IntEnum):
    RANKER = 0  # fits the re-ranker, or tunes α
    CALIBRATION = 1  # fits probabilities and thresholds, and gives the validation metrics
    GATE = 2  # compares a new model with the live one


OWN_FOLD_ENDS = (0.65, 0.88)
GIVEN_FOLD_ENDS = (0.8, 1.0)


def _mix(values: Ints) -> Ints:
    """The finaliser of SplitMix64."""
    mixed = values.astype(np.uint64)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        mixed = (mixed ^ (mixed >> np.uint64(shift))) * np.uint64(factor)
    return mixed ^ (mixed >> np.uint64(31))


def lots(index: Index, relation: int, twin: int, heads: Ints, tails: Ints, salt: int) -> Floats:
    """A number from 0 to 1 for each fact, the same as for its reverse twin."""

    def hashed(number: int, firsts: Ints, seconds: Ints) -> Ints:
        start = _mix(index.relations.keys[[number]]) + np.uint64(salt)
        return _mix(_mix(start ^ index.entities.keys[firsts].view(np.uint64)) + index.entities.keys[seconds].view("u8"))

    own = hashed(relation, heads, tails)
    return _mix(own + hashed(relation_of(twin), tails, heads) if twin >= 0 else own) / 2.0**64


def folds(index: Index, relation: int, twin: int, heads: Ints, tails: Ints, seed: int, ends: tuple[float, ...]) -> Ints:
    return np.searchsorted(ends, lots(index, relation, twin, heads, tails, 2 * seed + 1))


def hold_out(index: Index, relation: int, twin: int, share: float, seed: int) -> Iterator[tuple[Ints, Ints]]:
    """The heads and tails of a share of a relation's facts."""
    starts = starts_of(index.graph.degrees(forward(relation)))
    for first in range(0, starts[-1], BLOCK):
        heads, tails = edges_at(
            index.graph, forward(relation), starts, np.arange(first, min(first + BLOCK, starts[-1]))
        )
        held = lots(index, relation, twin, heads, tails, 2 * seed) < share
        yield heads[held], tails[held]
