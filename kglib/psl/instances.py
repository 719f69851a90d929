"""The grounder's second half: turns bindings of a rule's variables into ground rules."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from kglib.arrays import Floats, Ints
from kglib.jit import kernel
from kglib.psl.atom_index import AtomIndex
from kglib.psl.join import Bindings, Goal, Join
from kglib.psl.rules import Atom, Cardinality, Coefficient, Form

SLACK = 1e-9  # a distance that cannot pass this counts as 0
OPERATIONS: dict[str, Any] = {
    "+": np.add,
    "*": np.multiply,
    "/": lambda left, right: left / np.where(right == 0, np.nan, right),
    "@Min": np.fmin,
    "@Max": np.fmax,
}


class Terms(NamedTuple):
    """The ground atoms of one summand: one in each ground rule or, for a sum, any number."""

    rows: Ints  # the ground rule of each
    arguments: list[Ints]
    targets: Ints  # the target's number, OBSERVED or UNLISTED
    values: Floats  # 0 unless it is observed
    coefficients: Floats


class Merged(NamedTuple):
    """The targets of each ground rule, each once, as a sparse matrix."""

    starts: Ints  # [rows + 1]
    targets: Ints
    coefficients: Floats
    least: Floats  # [rows]: the least that the targets can add to the distance
    most: Floats  # [rows]: and the most


class Instances(NamedTuple):
    """A ground rule for each row of some bindings."""

    constants: Floats  # [rows]: the distance with all targets at 0; NaN where the row makes no ground rule
    terms: list[Terms]  # by summand

    def merged(self, target_count: int) -> Merged:
        """Add up the coefficients of a target that stands in a ground rule more than once."""
        rows = np.concatenate([terms.rows for terms in self.terms])
        targets = np.concatenate([terms.targets for terms in self.terms])
        coefficients = np.concatenate([terms.coefficients for terms in self.terms])
        return _merge(rows, targets, coefficients, len(self.constants), target_count)


def instantiate(
    form: Form,
    bindings: Bindings,
    indexes: Mapping[str, AtomIndex],
    join: Join,
    domains: Mapping[Atom, Sequence[Goal]] | None = None,
) -> Instances:
    """Look up the form's atoms in the index of each predicate.

    A sum runs over the listed atoms that pass its filters, unless `domains` has other goals for its atom.
    """
    size, members = bindings.size, []
    counts: dict[str, Ints] = {}
    for atom in (summand.atom for summand in form.summands):
        own = bindings._replace(origins=np.arange(size))
        if atom.summed:
            for goal in (domains or {}).get(atom, [Goal(atom.terms, indexes[atom.predicate])]):
                own = goal.expand(own)
            own = _filtered(form, atom, own, indexes, join)
            counts |= dict.fromkeys(atom.summed, np.bincount(own.origins, minlength=size))
        members.append(own)
    constants, terms = np.full(size, _evaluate(form.constant, counts), np.float64), []
    for summand, own in zip(form.summands, members, strict=True):
        arguments = [own.columns[term] for term in summand.atom.terms]
        targets, values = indexes[summand.atom.predicate].look_up(arguments)
        coefficients = np.full(size, _evaluate(summand.coefficient, counts), np.float64)[own.origins]
        constants += np.bincount(own.origins, coefficients * values, size)
        terms.append(Terms(own.origins, arguments, targets, values, coefficients))
    if all(summand.atom.summed for summand in form.summands):
        constants[sum(counts.values()) == 0] = np.nan
    return Instances(constants, terms)


def _filtered(form: Form, atom: Atom, members: Bindings, indexes: Mapping[str, AtomIndex], join: Join) -> Bindings:
    for literal in (literal for name, literal in form.filters if name in atom.summed):
        if isinstance(literal.atom, Atom):
            _, values = indexes[literal.atom.predicate].look_up([members.columns[t] for t in literal.atom.terms])
            members = members.take((values > 0) != literal.negated)
        else:
            members = members.take(join.compare(literal, members))
    return members


def _evaluate(coefficient: Coefficient, counts: Mapping[str, Ints]) -> Any:
    """A number, or one for each ground rule. A division by an empty sum's cardinality gives NaN."""
    if isinstance(coefficient, float):
        return coefficient
    if isinstance(coefficient, Cardinality):
        return counts[coefficient.variable]
    return OPERATIONS[coefficient.operator](_evaluate(coefficient.left, counts), _evaluate(coefficient.right, counts))


@kernel
def _merge(rows: Ints, targets: Ints, coefficients: Floats, row_count: int, target_count: int) -> Merged:
    # The terms of each row form a linked list, which spares sorting them by row.
    first, following = np.full(row_count, -1), np.empty(len(rows), np.int64)
    for term in range(len(rows) - 1, -1, -1):
        if targets[term] >= 0:
            following[term], first[rows[term]] = first[rows[term]], term
    starts, least, most = np.zeros(row_count + 1, np.int64), np.zeros(row_count), np.zeros(row_count)
    kept_targets, kept_coefficients = np.empty(len(rows), np.int32), np.empty(len(rows))
    sums, size = np.zeros(target_count), 0
    for row in range(row_count):
        term = first[row]
        while term >= 0:
            sums[targets[term]] += coefficients[term]
            term = following[term]
        term = first[row]
        while term >= 0:
            total, sums[targets[term]] = sums[targets[term]], 0.0
            if abs(total) > 1e-12:
                kept_targets[size], kept_coefficients[size] = targets[term], total
                least[row] += min(total, 0.0)
                most[row] += max(total, 0.0)
                size += 1
            term = following[term]
        starts[row + 1] = size
    return Merged(starts, kept_targets[:size], kept_coefficients[:size], least, most)
