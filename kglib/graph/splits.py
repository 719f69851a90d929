"""Holds facts out, and deals them into folds, by hashes of their names: a fact keeps its fold from night to night."""

import math
from collections.abc import Iterator
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from kglib.arrays import Flags, Floats, Ints
from kglib.graph.edge_types import forward
from kglib.graph.index import Index
from kglib.graph.sampling import EDGES_AT_ONCE, all_edges, sample_edges


class Fold(IntEnum):
    """What a held-out fact is used for."""

    RANKER = 0  # fits the re-ranker, or tunes α
    CALIBRATION = 1  # fits probabilities and thresholds, and gives the validation metrics
    GATE = 2  # compares a new model with the live one


OWN_FOLD_ENDS = (0.65, 0.88)
GIVEN_FOLD_ENDS = (0.8, 1.0)
HOLD_OUT, FOLDS, TOGETHER, RESERVED = range(4)  # each choice has a salt of its own, so that they are independent


def _mix(values: Ints) -> Ints:
    """The finaliser of SplitMix64."""
    mixed = values.astype(np.uint64)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        mixed = (mixed ^ (mixed >> np.uint64(shift))) * np.uint64(factor)
    return mixed ^ (mixed >> np.uint64(31))


def fact_hashes(index: Index, heads: Ints, relations: Ints, tails: Ints, salt: Any = 0) -> Ints:
    """int64 for each fact, which depends only on its names and the salt. One relation may stand for all."""
    keys = index.entities.keys.view(np.uint64)
    start = _mix(index.relations.keys[relations]) + np.asarray(salt, np.uint64)
    return _mix(_mix(start ^ keys[heads]) + keys[tails]).view(np.int64)


def hash_fractions(index: Index, relations: int | Ints, heads: Ints, tails: Ints, salt: Any) -> Floats:
    """The hashes of some facts, as numbers from 0 to 1."""
    return fact_hashes(index, heads, np.atleast_1d(relations), tails, salt).view(np.uint64) / 2.0**64


def _pair_fractions(index: Index, heads: Ints, tails: Ints, seed: int, choice: int) -> Floats:
    """The same for all facts between two entities, in either direction."""
    keys, salt = index.entities.keys.view(np.uint64), np.uint64(4 * seed + choice)
    return _mix(_mix(keys[heads] + salt) + _mix(keys[tails] + salt)) / 2.0**64


def missing_with_mirror(index: Index, edge_type: int, entities: Ints, answers: Ints, seed: int) -> Flags:
    """Which of some facts, when they are hidden or held out, take their mirrors with them."""
    return _pair_fractions(index, entities, answers, seed, TOGETHER) < index.twin(edge_type).together_share


def folds(index: Index, heads: Ints, tails: Ints, seed: int, ends: tuple[float, ...]) -> Ints:
    """The fold of each held-out fact, which is also its mirror's."""
    return np.searchsorted(ends, _pair_fractions(index, heads, tails, seed, FOLDS))


def hold_out(index: Index, relation: int, share: float, seed: int) -> Iterator[tuple[Ints, Ints]]:
    """The heads and tails of the share of a relation's facts that training must not see."""
    for heads, tails in all_edges(index.graph, forward(relation)):
        fractions = np.where(
            missing_with_mirror(index, forward(relation), heads, tails, seed),
            _pair_fractions(index, heads, tails, seed, HOLD_OUT),
            hash_fractions(index, relation, heads, tails, seed),
        )
        yield heads[fractions < share], tails[fractions < share]


class FactSample(NamedTuple):
    """How many facts of an edge type to draw, and the share of its facts that is reserved for calibration.

    A reserved fact stays in the graph, but no model is taught to find it, so it can stand for a missing one.
    """

    count: int  # type: ignore[assignment]
    reserved_share: float = 0.0

    def draw(
        self, index: Index, edge_type: int, random: np.random.Generator, seed: int, reserved: bool = False
    ) -> tuple[Ints, Ints]:
        """The two ends of up to `count` facts, in random order: reserved ones, or else the others."""
        if reserved and self.count and index.graph.edge_counts[edge_type] > EDGES_AT_ONCE:
            return self._draw_reserved_by_blocks(index, edge_type, random, seed)
        share = self.reserved_share if reserved else 1 - self.reserved_share
        entities, answers = sample_edges(index.graph, edge_type, math.ceil(self.count / share) if share else 0, random)
        kept = (_pair_fractions(index, entities, answers, seed, RESERVED) < self.reserved_share) == reserved
        return entities[kept][: self.count], answers[kept][: self.count]

    def _draw_reserved_by_blocks(
        self, index: Index, edge_type: int, random: np.random.Generator, seed: int
    ) -> tuple[Ints, Ints]:
        """Nearly all of the reserved facts are wanted, so all facts are looked at, but only a block is held."""
        blocks = [
            np.stack(ends)[:, _pair_fractions(index, *ends, seed, RESERVED) < self.reserved_share]
            for ends in all_edges(index.graph, edge_type)
        ]
        entities, answers = random.permutation(np.concatenate(blocks, axis=1), axis=1)[:, : self.count].copy()
        return entities, answers
