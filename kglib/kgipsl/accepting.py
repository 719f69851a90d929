"""Chooses the facts to accept. Values can meet a rule that their rounding to yes or no would break."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from kglib.arrays import Flags, Floats, Ints
from kglib.kgipsl.facts import places_in_groups
from kglib.kgipsl.grounding import Grounding
from kglib.ranking.acceptance import LEAST_PROBABILITY, accept_by_precision

TOLERANCE = 1e-6  # coefficients such as 1/3 do not add up exactly
FIRST_CUT, LARGEST_CUT = 0.001, 0.2  # the share of the facts that is given up to regain the precision, in one round


class Accepted(NamedTuple):
    """The choice."""

    flags: Flags  # [targets]
    causes: Ints  # [targets]: the ground rule that overruled the probability, or -1
    broken: int  # ground hard rules that no choice was found to meet


def accept(grounding: Grounding, values: Floats, scores: Floats, eligible: Flags, precision: float | None) -> Accepted:
    """The likeliest eligible targets that together reach the precision; without one, those likelier than not.

    They are then made to obey the mined constraints and, last, the hard rules. Between equal values, scores decide.
    """
    ranks = np.empty(len(values), np.int64)
    ranks[np.lexsort((scores, values.round(4)))] = np.arange(len(values))
    hard = grounding.rows_of([clause.hard for clause in grounding.clauses])
    mined = grounding.rows_of([clause.strict and not clause.hard for clause in grounding.clauses])
    nothing, likely = np.zeros(len(values), np.bool_), values >= LEAST_PROBABILITY
    required = _obey(grounding, hard, ranks, nothing, addable=~nothing, fixed=nothing)  # by stored facts alone
    passing, cut = eligible & likely, FIRST_CUT
    if precision is not None:
        passing[eligible] = accept_by_precision(values[eligible], precision)
    while True:
        first = _obey(grounding, mined, ranks, passing | required.flags, addable=nothing, fixed=required.flags)
        final = _obey(grounding, hard, ranks, first.flags, addable=likely, fixed=required.flags)
        chosen = values[final.flags & eligible & ~required.flags]
        if precision is None or not passing.any() or chosen.sum() >= (precision - TOLERANCE) * len(chosen):
            break
        passing &= values > np.quantile(values[passing], cut, method="lower")
        cut = min(2 * cut, LARGEST_CUT)
    causes = np.select([final.causes >= 0, first.causes >= 0], [final.causes, first.causes], required.causes)
    return Accepted(final.flags, np.where(final.flags == passing, -1, causes), final.broken)


def _obey(grounding: Grounding, rows: Ints, ranks: Ints, passing: Flags, addable: Flags, fixed: Flags) -> Accepted:
    """A broken rule gets its best addable conclusion accepted or, failing that, its weakest premise barred for good."""
    matrix, constants = grounding.matrix[rows], grounding.constants[rows]
    flags, barred, causes = passing.copy(), np.zeros(len(passing), np.bool_), np.full(len(passing), -1)
    while len(broken := np.flatnonzero(constants + matrix @ flags > TOLERANCE)):
        terms = sparse.coo_array(matrix[broken])
        adding = (terms.data < 0) & (addable & ~flags & ~barred)[terms.col]
        useful = adding | ((terms.data > 0) & (flags & ~fixed)[terms.col])
        if not useful.any():
            break
        owners, targets, adding = terms.row[useful], terms.col[useful], adding[useful]
        chosen = places_in_groups(owners, np.where(adding, -1 - ranks[targets], ranks[targets])) == 0
        causes[targets[chosen]] = rows[broken[owners[chosen]]]
        if adding[chosen].all():
            flags[targets[chosen]] = True
        else:
            barred[targets[chosen & ~adding]] = True
            flags = passing & ~barred  # what was accepted for the sake of a barred fact goes with it
    return Accepted(flags, causes, len(broken))
