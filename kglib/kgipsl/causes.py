"""Finds the ground rules that moved or overruled a fact, and the facts that rules only restate."""

from collections.abc import Iterable, Sequence
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from scipy import sparse

from kglib.arrays import Flags, Floats, Ints, owners_of, range_positions
from kglib.kgipsl.accepting import Accepted
from kglib.kgipsl.clauses import Clause
from kglib.kgipsl.facts import Facts, distinct_rows, places_in_groups
from kglib.kgipsl.grounding import Grounding
from kglib.kgipsl.inference import Inferred
from kglib.kgipsl.targets import Role
from kglib.psl.ground_rules import take

MOST_FACTS = 3
STORED, NOT_STORED = -1, -2  # in the place of a cited fact's percentage


class Verb(IntEnum):
    """What a rule did to a fact."""

    RAISED = 0
    LOWERED = 1
    REQUIRED = 2
    RULED_OUT = 3


class Causes(NamedTuple):
    """Each is one ground rule's effect on one fact."""

    subjects: Ints  # int32 [causes, 3]: the fact
    clauses: Ints
    verbs: Ints
    strengths: Floats  # infinite where the rule overruled the probability
    cited: Ints  # int32 [causes, MOST_FACTS, 4]: the rule's likeliest other facts, each with its percentage; or all -1

    @classmethod
    def join(cls, parts: Iterable["Causes"]) -> "Causes":
        """The parts, one after another."""
        numbers = np.zeros(0, np.int32)
        empty = cls(numbers.reshape(0, 3), numbers, numbers, np.zeros(0), numbers.reshape(0, MOST_FACTS, 4))
        return cls._make(map(np.concatenate, zip(empty, *parts, strict=True)))

    @property
    def facts(self) -> Facts:
        """The facts that were affected."""
        return Facts(*self.subjects.T.astype(np.int64))

    def take(self, chosen: Ints | Flags) -> "Causes":
        """Some of the causes."""
        return Causes._make(column[chosen] for column in self)


def moving_causes(inferred: Inferred) -> Causes:
    """For each moved target and each clause, the ground rule that pushed it hardest in that direction."""
    grounding, duals = inferred
    acting, moves = np.flatnonzero(duals), np.sign(grounding.facts.values - grounding.facts.priors)
    terms = sparse.coo_array(grounding.matrix(acting))
    pushes = -duals[acting[terms.row]] * terms.data * moves[terms.col]
    order = np.flatnonzero(pushes > 0)
    order = order[np.argsort(-pushes[order], kind="stable")]
    best = order[distinct_rows([terms.col[order], grounding.rows.rules[acting[terms.row[order]]]])[0]]
    verbs = np.where(moves[terms.col[best]] > 0, Verb.RAISED, Verb.LOWERED)
    return _causes(grounding, terms.col[best], acting[terms.row[best]], verbs, pushes[best])


def overruling_causes(grounding: Grounding, accepted: Accepted) -> Causes:
    """For each target that was accepted or not against its probability."""
    places = np.flatnonzero(accepted.causes >= 0)
    verbs = np.where(accepted.flags[places], Verb.REQUIRED, Verb.RULED_OUT)
    return _causes(grounding, places, accepted.causes[places], verbs, np.full(len(places), np.inf))


def _causes(grounding: Grounding, places: Ints, rows: Ints, verbs: Ints, strengths: Floats) -> Causes:
    facts, (distinct, row_of_cause) = grounding.facts, np.unique(rows, return_inverse=True)
    own = take(grounding.rows, distinct)
    owners = owners_of(own.starts)
    # A long sum may move each of its facts, so its likeliest are picked once. One of them can be the subject itself.
    likeliest = np.flatnonzero(places_in_groups(owners, -facts.values[own.atoms]) <= MOST_FACTS)
    causes, picks = range_positions(*np.searchsorted(owners[likeliest], [row_of_cause, row_of_cause + 1]))
    others = own.atoms[likeliest[picks]]
    causes, others = causes[others != places[causes]], others[others != places[causes]]
    kept = places_in_groups(causes, -facts.values[others]) < MOST_FACTS
    causes, named = causes[kept], facts.take(others[kept])
    statuses = np.where(named.values > 0, STORED, NOT_STORED)
    statuses = np.where(named.have(Role.OBSERVED), statuses, np.rint(100 * named.values))
    cited = np.full((len(places), MOST_FACTS, 4), -1, np.int32)
    cited[causes, places_in_groups(causes)] = np.column_stack([*named.facts, statuses])
    subjects = np.column_stack(facts.take(places).facts).astype(np.int32)
    return Causes(subjects, grounding.rows.rules[rows], verbs.astype(np.int32), strengths, cited)


def restated(clauses: Sequence[Clause], grounding: Grounding) -> Flags:
    """The targets that symmetric, inverse or transitive rules conclude from stored facts alone."""
    rows = take(grounding.rows, grounding.rows_of([clause.restates for clause in clauses]))
    owners, premises, conclusions = owners_of(rows.starts), rows.coefficients > 0, rows.coefficients < 0
    flags = np.zeros(grounding.facts.size, np.bool_)
    while True:
        is_open = np.bincount(owners, premises & ~flags[rows.atoms], len(rows.rules)) > 0
        reached = rows.atoms[conclusions & ~is_open[owners]]
        if flags[reached].all():
            return flags
        flags[reached] = True
