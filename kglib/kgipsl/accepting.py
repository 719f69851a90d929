"""Chooses the facts to accept. Values can meet a rule that their rounding to yes or no would break.

One threshold serves all tasks. It is found from their counts of targets by level, a value in ten-thousandths.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from kglib.arrays import Flags, Floats, Ints, owners_of, run_starts
from kglib.kgipsl.grounding import Grounding
from kglib.kgipsl.rule_set import RuleSet
from kglib.kgipsl.targets import Role, Targets
from kglib.ranking.acceptance import LEAST_PROBABILITY, least_accepted

TOLERANCE = 1e-6  # coefficients such as 1/3 do not add up exactly
LEVELS = 10_000
FIRST_CUT, LARGEST_CUT = 0.001, 0.2  # the share of the facts that is given up to regain the precision, in one step


def level_of(values: Floats | float) -> Ints:
    """Rounded down, so that sums of levels are exact in any order and overstate no precision."""
    return np.floor(np.multiply(values, LEVELS) + TOLERANCE).astype(np.int64)


def level_counts(values: Floats) -> Ints:
    """How many of the values have each level."""
    return np.bincount(level_of(values), minlength=LEVELS + 1)


@dataclass(frozen=True)
class Policy:
    """Which targets may be accepted for their own value. The candidates always may."""

    precision: float | None  # without one, those that are likelier than not
    derived: Flags  # by relation: whether what rules derive counts as a candidate
    raised: bool = False  # whether any other may that rules raised to the precision itself

    def counted(self, targets: Targets) -> Flags:
        """Those that must reach the precision together."""
        return targets.have(Role.LISTED) | (targets.derived & self.derived[targets.relations])

    def passing(self, targets: Targets, threshold: int) -> Flags:
        """Those that are accepted unless a rule objects."""
        flags = self.counted(targets) & (level_of(targets.values) >= threshold)
        if self.raised and self.precision is not None:
            flags |= ~self.counted(targets) & (targets.values > targets.priors) & (targets.values >= self.precision)
        return flags


class Accepted(NamedTuple):
    """The choice."""

    flags: Flags  # [facts]
    causes: Ints  # [facts]: the ground rule that overruled the probability, or -1
    broken: int  # ground hard rules that no choice was found to meet


class Constraints(NamedTuple):
    """Some rows of a grounding."""

    rows: Ints
    matrix: sparse.csr_array
    constants: Floats

    @classmethod
    def of(cls, grounding: Grounding, clauses: Sequence[bool]) -> "Constraints":
        """Those of the chosen clauses."""
        rows = grounding.rows_of(clauses)
        return cls(rows, grounding.matrix(rows), grounding.rows.constants[rows])


class Chooser:
    """Makes the targets of whole components obey the mined constraints and, last, the hard rules."""

    def __init__(self, rules: RuleSet, policy: Policy, grounding: Grounding) -> None:
        self._policy, self._facts = policy, (facts := grounding.facts)
        self._hard = Constraints.of(grounding, [clause.hard for clause in rules.clauses])
        self._mined = Constraints.of(grounding, [clause.strict and not clause.hard for clause in rules.clauses])
        self._keys, self._nothing = rules.open_index().entities.keys, np.zeros(facts.size, np.bool_)
        # What stored facts alone require is accepted at any threshold, and makes no room for doubtful facts.
        self._required = self._obey(self._hard, self._nothing, addable=~self._nothing, fixed=self._nothing)
        self._counted = policy.counted(facts) & ~self._required.flags

    def count_change(self) -> Ints:
        """What inference changed in the `level_counts` of the candidates."""
        facts = self._facts
        return level_counts(facts.values[self._counted]) - level_counts(facts.priors[facts.have(Role.LISTED)])

    def surplus_change(self, threshold: int, precision: int) -> int:
        """What obeying the rules changes in the sum of the accepted facts' levels above that of the precision."""
        changes = self.choose(threshold).flags.astype(np.int64) - self._policy.passing(self._facts, threshold)
        return int((changes * (level_of(self._facts.values) - precision))[self._counted].sum())

    def choose(self, threshold: int) -> Accepted:
        """The targets at or above the threshold, as the rules amend them."""
        passing, required = self._policy.passing(self._facts, threshold), self._required
        first = self._obey(self._mined, passing | required.flags, addable=self._nothing, fixed=required.flags)
        final = self._obey(self._hard, first.flags, self._facts.values >= LEAST_PROBABILITY, fixed=required.flags)
        causes = np.select([final.causes >= 0, first.causes >= 0], [final.causes, first.causes], required.causes)
        return Accepted(final.flags, np.where(final.flags == passing, -1, causes), final.broken)

    def _obey(self, constraints: Constraints, passing: Flags, addable: Flags, fixed: Flags) -> Accepted:
        """A broken rule gets its best addable conclusion accepted or, failing that, its weakest premises barred."""
        rows, matrix, constants = constraints
        flags, barred, causes = passing.copy(), np.zeros(len(passing), np.bool_), np.full(len(passing), -1)
        while len(broken := np.flatnonzero((distances := constants + matrix @ flags) > TOLERANCE)):
            terms = sparse.coo_array(matrix[broken])
            adding = (terms.data < 0) & (addable & ~flags & ~barred)[terms.col]
            can_add = np.bincount(terms.row, adding, len(broken)) > 0
            useful = np.flatnonzero(adding | (~can_add[terms.row] & (terms.data > 0) & (flags & ~fixed)[terms.col]))
            if not len(useful):
                break
            merits = [np.where(adding[useful], -merit, merit) for merit in self._merits(terms.col[useful])]
            useful = useful[np.lexsort((*merits[::-1], terms.row[useful]))]
            owners, targets, sizes = terms.row[useful], terms.col[useful], abs(terms.data[useful])
            starts, before = run_starts(owners), np.cumsum(sizes) - sizes
            mended = before - before[starts[owners_of(starts)]]
            chosen = mended < distances[broken[owners]] - TOLERANCE
            causes[targets[chosen]] = rows[broken[owners[chosen]]]
            if adding[useful[chosen]].all():
                flags[targets[chosen]] = True
            else:
                barred[targets[chosen & ~adding[useful]]] = True
                flags = passing & ~barred  # what was accepted for the sake of a barred fact goes with it
        return Accepted(flags, causes, len(broken))

    def _merits(self, places: Ints) -> list[Floats | Ints]:
        """Between equal values scores decide, and then the names' hashes."""
        facts = self._facts.take(places)
        return [level_of(facts.values), facts.scores, self._keys[facts.heads], self._keys[facts.tails], facts.relations]


def choose_threshold(
    counts: Ints, precision: float, surplus_changes: Callable[[list[int], int], Sequence[int]], at_once: int
) -> int:
    """The level at which the accepted facts reach the precision, even after rules have added and barred some.

    `surplus_changes` sums `Chooser.surplus_change` over all tasks, for each of `at_once` thresholds.
    """
    levels, target = np.arange(LEVELS + 1), int(np.ceil(precision * LEVELS - TOLERANCE))
    above = np.append(np.cumsum(counts[::-1])[::-1], 0)
    least = least_accepted(levels[counts > 0] / LEVELS, counts[counts > 0], precision)
    thresholds, cut = [int(level_of(least)) if np.isfinite(least) else LEVELS + 1], FIRST_CUT
    while above[thresholds[-1]]:
        thresholds.append(int(np.argmax(above < (1 - cut) * above[thresholds[-1]])))
        cut = min(2 * cut, LARGEST_CUT)
    for first in range(0, len(thresholds) - 1, at_once):
        tried = thresholds[first : first + at_once]
        for threshold, change in zip(tried, surplus_changes(tried, target), strict=True):
            if (counts * (levels - target))[threshold:].sum() + change >= 0:
                return threshold
    return LEVELS + 1
