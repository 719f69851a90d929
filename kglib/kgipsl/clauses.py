"""Rules over a graph's relations. Each is a PSL form whose predicates are the relations' names."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum
from functools import cached_property

from kglib.psl.rules import Atom, Constant, Form, Literal, Summand
from kglib.schema.rules import Step


class Kind(Enum):
    """Where a clause comes from, which decides how it is grounded."""

    OWN = "own"  # the user's, or the schema's
    IMPLICATION = "implication"  # mined; grounded on the sample, where its body holds a candidate
    CONSTRAINT = "constraint"  # mined; the accepted facts obey it, whatever its weight


@dataclass(frozen=True)
class Clause:
    """A rule whose distance, `constant` plus each coefficient times its fact's value, should not exceed 0."""

    kind: Kind
    title: str  # for evidence and messages
    parts: Sequence[tuple[float, Atom]]  # the coefficient of each fact
    constant: float
    weight: float  # infinite for a hard rule
    squared: bool = True
    conditions: tuple[Literal, ...] = ()
    closed: frozenset[str] = frozenset()  # those of its relations that no rule may add to
    from_schema: bool = False

    @property
    def hard(self) -> bool:
        """Whether no values may break it."""
        return math.isinf(self.weight)

    @property
    def strict(self) -> bool:
        """Whether the accepted facts must obey it."""
        return self.hard or self.kind is Kind.CONSTRAINT

    @cached_property
    def atoms(self) -> list[Atom]:
        """All of its facts."""
        return [atom for _, atom in self.parts]

    @cached_property
    def relations(self) -> set[str]:
        """The names of the relations that it speaks of."""
        return {atom.predicate for atom in self.atoms}

    @cached_property
    def conclusions(self) -> list[Atom]:
        """The facts that the others speak for, and name in full. They need not be candidates yet."""
        bound = {name for coefficient, atom in self.parts if coefficient > 0 for name in atom.variables}
        supported = [atom for coefficient, atom in self.parts if coefficient < 0]
        return [atom for atom in supported if not atom.summed and bound.issuperset(atom.variables)]

    @cached_property
    def premises(self) -> list[Atom]:
        """The other facts. It is grounded where these are stored facts or candidates."""
        return [atom for coefficient, atom in self.parts if coefficient >= 0 or atom not in self.conclusions]

    @cached_property
    def observed(self) -> list[Atom]:
        """The facts of closed relations that would help to meet it. Each is true if it is stored, and else false."""
        return [atom for coefficient, atom in self.parts if coefficient < 0 and atom.predicate in self.closed]

    @cached_property
    def anchors(self) -> list[Atom]:
        """It is grounded wherever one of these is a target."""
        atoms = self.premises if self.kind is Kind.IMPLICATION else self.atoms
        return [atom for atom in atoms if atom not in self.observed]

    @property
    def derives(self) -> bool:
        """Whether it can add facts."""
        return self.weight > 0 and any(atom not in self.observed for atom in self.conclusions)

    @cached_property
    def form(self) -> Form:
        """As the grounder takes it."""
        summands = tuple(Summand(number, atom, binds=atom in self.premises) for number, atom in self.parts)
        return Form(summands, self.constant, logical=False, conditions=self.conditions)

    @property
    def single_answer(self) -> Step | None:
        """The edge type that it limits to one answer, if it is such a rule as `born_in(X, +Y) <= 1`."""
        (coefficient, atom), *others = self.parts
        if others or not atom.summed or self.form.constants or not coefficient == -self.constant > 0:
            return None
        return Step(atom.predicate, backward=atom.arguments[0] != atom.terms[0])

    @property
    def restates(self) -> bool:
        """Whether it is a symmetric, inverse or transitive rule, whose conclusion only says its premises again."""
        if len(self.conclusions) != 1 or any(isinstance(term, Constant) for a in self.atoms for term in a.arguments):
            return False
        (head, tail), pairs = self.conclusions[0].arguments, [atom.arguments for atom in self.premises]
        if len(pairs) == 2 and len(self.relations) == 1:
            return any(first == (head, second[0]) and second[1] == tail for first, second in (pairs, pairs[::-1]))
        return pairs == [(tail, head)]


def connected_to(relations: set[str], clauses: Sequence[Clause]) -> list[Clause]:
    """The clauses that speak of these relations, directly or by way of each other's relations."""
    while True:
        found = [clause for clause in clauses if clause.relations & relations]
        reached = relations.union(*(clause.relations for clause in found))
        if reached == relations:
            return found
        relations = reached
