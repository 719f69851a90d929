"""Splits grounding over tasks, each of which runs the whole grounder on its share of the atoms.

Each rule has a split variable, and a task grounds the rule for the constants of that variable that hash to it. So the
task needs only those atoms which have such a constant in that place, but all of an atom that lacks the variable.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kglib.psl.atoms import Shard
from kglib.psl.predicates import Signature, arguments_of, text_hashes
from kglib.psl.rules import Atom, Form, Rule, Variable


@dataclass(frozen=True)
class Split:
    """The rules, and which of the tasks grounds what."""

    rules: Sequence[Rule]
    signatures: Mapping[str, Signature]
    sizes: Mapping[str, int]  # the atoms of each predicate
    tasks: int
    broadcast_atoms: int

    def variable_of(self, form: Form) -> Variable | None:
        """The one for which the fewest atoms must go to every task. Task 0 grounds a rule without variables."""

        def copied(variable: Variable) -> int:
            return sum(self.sizes[atom.predicate] for atom in form.atoms if variable not in atom.terms)

        return min(map(Variable, form.variables), key=copied, default=None)

    def counts_unlisted(self, form: Form, atom: Atom) -> bool:
        """As in reference PSL, a cardinality over a predicate without targets counts its unlisted atoms too."""
        return not self.signatures[atom.predicate].open and not form.counted.isdisjoint(atom.summed)

    def route(self, shard: Shard) -> Iterator[tuple[int, Shard]]:
        """The shard's atoms that each task needs."""
        places = self._places[shard.predicate]
        if self.tasks == 1 or None in places or self.sizes[shard.predicate] <= self.broadcast_atoms:
            yield from ((task, shard) for task in range(self.tasks))
        elif places:
            arguments = arguments_of(shard.rows)
            tasks = np.array([text_hashes(arguments[place]) % self.tasks for place in places if place is not None])
            for task in np.unique(tasks).tolist():
                yield task, shard._replace(rows=shard.rows.filter((tasks == task).any(axis=0)))

    @cached_property
    def _places(self) -> dict[str, set[int | None]]:
        """For each predicate, the arguments in which split variables stand; None for an atom that all tasks need."""
        places: dict[str, set[int | None]] = defaultdict(set)
        for form in (form for rule in self.rules for form in rule.forms):
            variable = self.variable_of(form)
            for atom in form.atoms:
                is_split = variable is not None and variable in atom.terms and not self.counts_unlisted(form, atom)
                places[atom.predicate].add(atom.terms.index(variable) if is_split else None)
        return places
