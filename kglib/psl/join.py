"""The grounder's first half: finds the constants that a rule's variables can take.

It is an index nested-loop join over arrays. Each step counts the matches of every remaining atom and takes the atom
with the fewest. It goes depth first, a chunk at a time, so memory does not grow with the result.
"""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kglib.arrays import Flags, Ints, starts_of
from kglib.psl.atom_index import AtomIndex, Matches
from kglib.psl.rules import Comparison, Literal, Term

CHUNK_ROWS = 1 << 17
SAMPLED_ROWS = 5000  # of each step, to estimate a join's size


class Bindings(NamedTuple):
    """A table with a column of codes for each constant and bound variable."""

    origins: Ints  # [rows]: the row of the starting table that each one extends
    columns: dict[Term, Ints]

    @classmethod
    def of(cls, constants: Mapping[Term, int]) -> "Bindings":
        """One row, in which only the constants are bound."""
        return cls(np.zeros(1, np.int64), {term: np.array([code], np.int64) for term, code in constants.items()})

    @property
    def size(self) -> int:
        """The number of rows."""
        return len(self.origins)

    def take(self, chosen: Ints | Flags) -> "Bindings":
        """Some of the rows."""
        return Bindings(self.origins[chosen], {term: column[chosen] for term, column in self.columns.items()})

    def binds(self, terms: Sequence[Term]) -> bool:
        """Whether all the terms have a column."""
        return all(term in self.columns for term in terms)


class Goal(NamedTuple):
    """An atom of a rule, and the index in which it must be listed."""

    terms: tuple[Term, ...]
    atoms: AtomIndex

    def match(self, bindings: Bindings) -> Matches:
        """The listed atoms that agree with each row."""
        return self.atoms.match([bindings.columns.get(term) for term in self.terms], bindings.size)

    def expand(self, bindings: Bindings, matches: Matches | None = None, positions: Ints | None = None) -> Bindings:
        """A row for each match, or for those at the given sorted positions in the list of all rows' matches."""
        matches = self.match(bindings) if matches is None else matches
        starts = starts_of(matches.counts)
        positions = np.arange(starts[-1]) if positions is None else positions
        owners = np.repeat(np.arange(bindings.size), np.diff(np.searchsorted(positions, starts)))
        found = matches.pick(owners, positions - starts[owners])
        expanded, agreeing = bindings.take(owners), np.ones(len(owners), np.bool_)
        for term, column in zip(self.terms, found, strict=True):
            if term not in expanded.columns:
                expanded.columns[term] = column
            elif term not in bindings.columns:  # a variable that stands twice, as in Knows(A, A)
                agreeing &= expanded.columns[term] == column
        return expanded if agreeing.all() else expanded.take(agreeing)


@dataclass
class Join:
    """The joins of one rule. Together they yield `max_rows` rows at most, counting every step."""

    texts: pa.Array  # the constants, by code
    conditions: Sequence[Literal] = ()
    integers: Collection[Term] = ()  # those that compare as numbers
    max_rows: float = math.inf
    chunk_rows: int = CHUNK_ROWS
    joined: int = 0

    @property
    def cut_short(self) -> bool:
        """Whether rows were left out because of `max_rows`."""
        return self.joined > self.max_rows

    def extend(self, bindings: Bindings, goals: Sequence[Goal], max_fan: float = math.inf) -> Iterator[Bindings]:
        """Each way to extend the bindings so that the goals and conditions hold, in chunks that are not empty.

        A row with more than `max_fan` matches in a step is dropped.
        """
        bindings, goals = self._filtered(bindings, goals)
        if not bindings.size:
            return
        if not goals:
            yield bindings
            return
        goal, matches = _fewest_matches(bindings, goals)
        matches = matches._replace(counts=np.where(matches.counts > max_fan, 0, matches.counts))
        total, step = int(matches.counts.sum()), int(min(self.chunk_rows, self.max_rows))
        for first in range(0, total, step):
            positions = np.arange(first, min(first + step, total))
            self.joined += len(positions)
            if self.cut_short:
                return
            others = [other for other in goals if other is not goal]
            yield from self.extend(goal.expand(bindings, matches, positions), others, max_fan)

    def estimate(self, bindings: Bindings, goals: Sequence[Goal]) -> float:
        """About how many rows the largest step of `extend` would yield, from a sample of each step."""
        bindings, goals = self._filtered(bindings, goals)
        if not bindings.size or not goals:
            return bindings.size
        goal, matches = _fewest_matches(bindings, goals)
        total = int(matches.counts.sum())
        positions = np.sort(np.random.default_rng(0).choice(total, min(total, SAMPLED_ROWS), replace=False))
        later = self.estimate(goal.expand(bindings, matches, positions), [g for g in goals if g is not goal])
        return max(total, later * total / max(len(positions), 1))

    def compare(self, literal: Literal, bindings: Bindings) -> Flags:
        """Where a comparison, or its negation, holds."""
        assert isinstance(literal.atom, Comparison)
        operator, terms = literal.atom.operator, literal.atom.arguments
        left, right = (bindings.columns[term] for term in terms)
        if operator != "<":
            return (left == right if operator == "=" else left != right) != literal.negated
        sides = [self.texts.take(left), self.texts.take(right)]
        if all(term in self.integers for term in terms):
            sides = [side.cast(pa.int64()) for side in sides]
        return pc.less(*sides).to_numpy(zero_copy_only=False) != literal.negated

    def _filtered(self, bindings: Bindings, goals: Sequence[Goal]) -> tuple[Bindings, list[Goal]]:
        """Apply the conditions and the goals whose terms are all bound; returns the other goals too."""
        checks = [self.compare(test, bindings) for test in self.conditions if bindings.binds(test.atom.arguments)]
        checks += [goal.match(bindings).counts > 0 for goal in goals if bindings.binds(goal.terms)]
        passing = np.logical_and.reduce(checks)
        remaining = [goal for goal in goals if not bindings.binds(goal.terms)]
        return bindings if passing.all() else bindings.take(passing), remaining


def _fewest_matches(bindings: Bindings, goals: Sequence[Goal]) -> tuple[Goal, Matches]:
    """A goal that shares no term with the bindings would make a cross product, so it waits."""
    connected = [goal for goal in goals if any(term in bindings.columns for term in goal.terms)]
    options = [(goal, goal.match(bindings)) for goal in connected or goals]
    return min(options, key=lambda option: option[1].counts.sum())
