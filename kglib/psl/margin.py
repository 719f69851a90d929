"""Weight learning by the margin loss of KGIPSL, on arrays."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from kglib.arrays import Flags, Floats, Ints, starts_of
from kglib.errors import InputError
from kglib.jit import kernel
from kglib.psl.ground_rules import GroundRules, Penalties, breach_of, distance_of
from kglib.psl.settings import PslSettings
from kglib.psl.solver import solve

BATCH = 256
STEP = 0.2
NO_PAIRS = "Weight learning needs a predicate with both a true (≥ 0.5) and a false target in its truth."


class Examples(NamedTuple):
    """Atoms whose truth is known."""

    support: sparse.csr_array  # (atoms, rules)
    true: Flags  # (atoms)
    groups: Ints  # (atoms): only atoms of one group are compared


@kernel
def _savings(rows: GroundRules, penalties: Penalties, values: Floats) -> Floats:
    savings = np.zeros(len(rows.atoms))
    for row, rule in enumerate(rows.rules):
        if penalties.weights[rule] < np.inf:
            distance = distance_of(rows, row, values)
            for term in range(rows.starts[row], rows.starts[row + 1]):
                coefficient = rows.coefficients[term]
                if_false = distance - coefficient * values[rows.atoms[term]]
                savings[term] = breach_of(penalties, rule, if_false) - breach_of(
                    penalties, rule, if_false + coefficient
                )
    return savings


def support_of(rows: GroundRules, penalties: Penalties, values: Floats) -> sparse.csr_array:
    """(atoms, rules): how much less a rule of weight 1 charges with the atom at 1 than at 0, all else equal."""
    savings = _savings(rows, penalties, values)
    acting = np.flatnonzero(savings)
    rules = np.repeat(rows.rules, np.diff(rows.starts))[acting]
    return sparse.csr_array((savings[acting], (rows.atoms[acting], rules)), (len(values), len(penalties.weights)))


def fit_margin(examples: Examples, written: Floats, settings: PslSettings, seed: int) -> Floats:
    """KGIPSL's Eq. 1 and 2: minimise the mean of max(0, 1 + f(x⁻) − f(x⁺)) plus λ·reg by stochastic gradient.

    f is an atom's support times the weights, and reg half the squared distance from the written weights. Both take the
    weights relative to the largest written one, since inference depends on their ratios alone. No weight falls below 0.
    """
    groups = np.unique(examples.groups, return_inverse=True)[1]
    false = np.flatnonzero(~examples.true)
    false = false[np.argsort(groups[false], kind="stable")]
    false_counts = np.bincount(groups[false], minlength=len(groups))
    false_starts = starts_of(false_counts)
    true = np.flatnonzero(examples.true & (false_counts[groups] > 0))
    if not len(true):
        raise InputError(NO_PAIRS)
    soft = np.isfinite(written)
    unit = written[soft].max(initial=0.0) or 1.0
    centre = np.where(soft, written, 0.0) / unit
    weights, squares, mean = centre.copy(), np.full(len(centre), 1e-12), np.zeros(len(centre))
    random, averaged_from = np.random.default_rng(seed), settings.learning_steps // 2
    for step in range(settings.learning_steps):
        better = random.choice(true, BATCH)
        worse = false[false_starts[groups[better]] + random.integers(false_counts[groups[better]])]
        differences = examples.support[worse] - examples.support[better]
        gradient = (1 + differences @ weights > 0) @ differences / BATCH + settings.regularisation * (weights - centre)
        squares += gradient**2  # AdaGrad, as rules differ widely in how often they apply
        weights = np.maximum(weights - STEP * gradient / np.sqrt(squares), 0)
        if step >= averaged_from:
            mean += weights
    return np.where(soft, unit * mean / (settings.learning_steps - averaged_from), written)


def fit_weights(
    rows: GroundRules,
    penalties: Penalties,
    truth: Floats,
    groups: Ints | None = None,
    settings: PslSettings | None = None,
    seed: int = 0,
) -> Penalties:
    """Learn weights from each atom's `truth` (NaN if unknown), ranking true above false atoms within each group."""
    settings, rows, written = settings or PslSettings(), rows.typed(), penalties.typed()
    known = np.flatnonzero(~np.isnan(truth))
    groups = np.zeros(len(truth), np.int64) if groups is None else groups
    learned = written
    values: Floats = np.zeros(len(truth))
    for _ in range(settings.learning_rounds):
        values = solve(rows, learned, values, settings).values
        examples = Examples(support_of(rows, learned, values)[known], truth[known] >= 0.5, groups[known])
        learned = written._replace(weights=fit_margin(examples, written.weights, settings, seed))
    return learned
