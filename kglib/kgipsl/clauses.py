"""Rules over a graph's relations, in the one form that is grounded: a sum of facts that should not exceed 0."""

import math
from dataclasses import dataclass
from enum import Enum
from functools import cached_property
from typing import NamedTuple

SUMMED = "+"  # in place of an end: the sum over all entities there
QUOTE = "'"  # starts an end that is an entity's name, and no variable


class Step(NamedTuple):
    """An edge type, by name."""

    relation: str
    backward: bool


class Kind(Enum):
    OWN = "own"  # the user's
    IMPLICATION = "implication"  # mined; grounded on the sample, where its body holds a candidate
    CONSTRAINT = "constraint"  # mined; the accepted facts obey it, whatever its weight


class Pattern(NamedTuple):
    head: str
    relation: str
    tail: str
    coefficient: float

    @property
    def ends(self) -> set[str]:
        return {self.head, self.tail} - {SUMMED}

    @property
    def is_sum(self) -> bool:
        return SUMMED in (self.head, self.tail)


class Condition(NamedTuple):
    left: str
    operator: str  # =, != or <
    right: str
    negated: bool = False


@dataclass(frozen=True)
class Clause:
    """Its distance is `constant` plus each pattern's coefficient times its fact's value."""

    kind: Kind
    title: str
    patterns: tuple[Pattern, ...]
    constant: float
    weight: float  # infinite for a hard rule
    squared: bool = True
    conditions: tuple[Condition, ...] = ()

    @property
    def hard(self) -> bool:
        return math.isinf(self.weight)

    @property
    def strict(self) -> bool:
        return self.hard or self.kind is Kind.CONSTRAINT

    @property
    def single_answer(self) -> Step | None:
        """The edge type that it limits to one answer, if it is such a rule as `born_in(X, +Y) <= 1`."""
        only, *others = self.patterns
        if others or not only.is_sum or self.constants or not only.coefficient == -self.constant > 0:
            return None
        return Step(only.relation, only.head == SUMMED)

    @cached_property
    def constants(self) -> set[str]:
        ends = [end for pattern in self.patterns for end in pattern.ends]
        ends += [end for condition in self.conditions for end in (condition.left, condition.right)]
        return {end for end in ends if end.startswith(QUOTE)}

    @cached_property
    def conclusions(self) -> list[Pattern]:
        """The facts that the others speak for, and name in full. They need not be candidates yet."""
        bound = self.constants.union(*(pattern.ends for pattern in self.patterns if pattern.coefficient > 0))
        return [p for p in self.patterns if p.coefficient < 0 and not p.is_sum and p.ends <= bound]

    @cached_property
    def premises(self) -> list[Pattern]:
        return [pattern for pattern in self.patterns if pattern not in self.conclusions]
