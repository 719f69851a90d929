"""Targets, the facts whose values are inferred, as the arrays that travel between tasks."""

from collections.abc import Iterable, Iterator
from enum import IntFlag
from typing import Any, NamedTuple

import numpy as np

from kglib.arrays import Flags, Floats, Ints
from kglib.kgipsl.blocks import Block, by_block
from kglib.kgipsl.facts import Facts, distinct_rows

BLOCK_BITS = 32  # a target's id is its home block's number above these bits, and its place there
LEAST_RISE = 0.1  # what follows from a target is derived again if its value rose by more


class Role(IntFlag):
    """What a target is. One that is neither listed nor context was derived by a rule."""

    LISTED = 1  # a candidate
    CONTEXT = 2  # a prediction that rules tie to a candidate
    REFUSED = 4  # known to be false
    FRESH = 8  # what follows from it has yet to be derived
    OBSERVED = 16  # no target, but another fact of a ground rule
    COPY = 32  # another task holds its prior
    ACCEPTED = 64
    IMPLIED = 128


class Targets(NamedTuple):
    """Facts with their priors."""

    heads: Ints  # int32
    relations: Ints  # int32
    tails: Ints  # int32
    ids: Ints  # int64
    priors: Floats
    values: Floats  # until they are inferred, an estimate by which their consequences are weighed
    scores: Floats  # float32: decide between equal values
    roles: Ints  # uint8

    @classmethod
    def of(cls, facts: Facts, role: Any, priors: Any = 0.0, values: Any = None, scores: Any = -np.inf) -> "Targets":
        """Without ids. A number stands for a whole column, and the values start as the priors."""
        columns = *facts, -1, priors, priors if values is None else values, scores, role
        kinds = np.int32, np.int32, np.int32, np.int64, np.float64, np.float64, np.float32, np.uint8
        return cls._make(np.full(facts.size, column, kind) for column, kind in zip(columns, kinds, strict=True))

    @classmethod
    def join(cls, parts: Iterable["Targets"]) -> "Targets":
        """The parts, one after another."""
        return cls._make(map(np.concatenate, zip(cls.of(Facts.join([]), 0), *parts, strict=True)))

    @property
    def size(self) -> int:
        """The number of targets."""
        return len(self.ids)

    @property
    def facts(self) -> Facts:
        """Their facts."""
        return Facts(*(column.astype(np.int64) for column in (self.heads, self.relations, self.tails)))

    @property
    def derived(self) -> Flags:
        """Those that only a rule brought up."""
        return ~self.have(Role.LISTED | Role.CONTEXT | Role.OBSERVED)

    def take(self, chosen: Ints | Flags) -> "Targets":
        """Some of the targets."""
        return Targets._make(column[chosen] for column in self)

    def have(self, role: Role) -> Flags:
        """Those that have any of these roles."""
        return (self.roles & np.uint8(role)) > 0

    def marked(self, role: Role, chosen: Flags | bool) -> "Targets":
        """With this role on the chosen targets, and on no others."""
        return self._replace(roles=np.where(chosen, self.roles | np.uint8(role), self.roles & ~np.uint8(role)))

    def merged(self, block: Block) -> "Targets":
        """Each fact once, with an id, its highest numbers and all its roles. It is fresh if it is new, or rose."""
        first, places = distinct_rows([self.relations, self.heads, self.tails])
        merged, settled = self.take(first), ~self.have(Role.FRESH)
        before = np.full(len(first), -1.0)
        np.maximum.at(before, places[settled], self.values[settled])
        for name in ("priors", "values", "scores"):
            np.maximum.at(getattr(merged, name), places, getattr(self, name))
        np.bitwise_or.at(merged.roles, places, self.roles)
        merged = merged._replace(ids=(block.number << BLOCK_BITS) + np.arange(len(first)))
        return merged.marked(Role.FRESH, merged.values - before > LEAST_RISE)

    def sent_to(self, blocks: Ints) -> Iterator[tuple[int, "Targets"]]:
        """Messages that take each target to the block beside it."""
        return ((number, self.take(places)) for number, places in by_block(blocks))


def to_both_ends(block: Block, heads: Ints, tails: Ints) -> Iterator[tuple[int, Ints]]:
    """Each block, with the places of the facts that have an end in it."""
    at_head, at_tail = block.of(heads), block.of(tails)
    apart = np.flatnonzero(at_head != at_tail)
    places = np.append(np.arange(len(heads)), apart)
    return ((number, places[own]) for number, own in by_block(np.append(at_head, at_tail[apart])))
