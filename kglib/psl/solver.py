"""MAP inference on arrays: the values in [0, 1] that meet the hard ground rules at the least weighted penalty."""

import time
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kglib.arrays import Floats, Ints, starts_of
from kglib.errors import InputError
from kglib.psl.ground_rules import GroundRules, Penalties, breaches, components, take
from kglib.psl.multipliers import CONTRADICTORY, CONVERGED, Limits, Problem, implied_duals, solve_components
from kglib.psl.settings import PslSettings
from kglib.psl.sweeps import DualRanges


@dataclass(frozen=True)
class Report:
    """How inference went."""

    objective: float = 0.0
    """The weighted sum of penalties, with the weights as written."""
    gap: float = 0.0
    """The dual residual: the optimum is at most this far below the objective."""
    violation: float = 0.0
    """The primal residual: the most by which a hard ground rule is broken."""
    violated_constraints: int = 0
    """The hard ground rules that are broken by more than the tolerance."""
    converged: bool = True
    iterations: int = 0
    """The most sweeps over its ground rules that a component took."""
    rounds: int = 0
    """The consensus rounds of split components."""
    blocks: int = 0
    """The tasks over which they were split."""
    components: int = 0
    seconds: float = 0.0
    """Spent solving, summed over tasks."""
    contradictory_rules: tuple[int, ...] = ()
    """Hard rules that are proven not to hold together."""
    contradictory_atom: int = -1
    """An atom on which they conflict."""

    @classmethod
    def total(cls, parts: Sequence["Report"]) -> "Report":
        """The report of independent problems taken together."""
        conflict = next((part for part in parts if part.contradictory_rules), cls())
        return cls(
            objective=sum(part.objective for part in parts),
            gap=sum(part.gap for part in parts),
            violation=max((part.violation for part in parts), default=0.0),
            violated_constraints=sum(part.violated_constraints for part in parts),
            converged=all(part.converged for part in parts),
            iterations=max((part.iterations for part in parts), default=0),
            rounds=max((part.rounds for part in parts), default=0),
            blocks=sum(part.blocks for part in parts),
            components=sum(part.components for part in parts),
            seconds=sum(part.seconds for part in parts),
            contradictory_rules=tuple(conflict.contradictory_rules),
            contradictory_atom=conflict.contradictory_atom,
        )


@dataclass(frozen=True)
class Optimum:
    """The result of `solve`."""

    values: Floats  # (atoms)
    duals: Floats  # (rows): the slope of each ground rule's penalty, or its multiplier; `pushes` spreads it on atoms
    report: Report


def assess(rows: GroundRules, penalties: Penalties, values: Floats, feasibility: float) -> Report:
    """The objective and the violations of any values."""
    breach, hard = breaches(rows, penalties, values), np.isinf(penalties.weights)
    totals = np.bincount(rows.rules, breach, len(hard))
    violations = breach[hard[rows.rules]]
    return Report(
        objective=float(totals[~hard] @ penalties.weights[~hard]),
        violation=float(violations.max(initial=0.0)),
        violated_constraints=int((violations > feasibility).sum()),
    )


def solve(
    rows: GroundRules,
    penalties: Penalties,
    start: Floats,
    settings: PslSettings | None = None,
    duals: Floats | None = None,
) -> Optimum:
    """Solve each connected component from `start`, which has a value for each atom, and from earlier `duals` or NaN.

    >>> rows = GroundRules([0, 1, 2], atoms=[0, 0], coefficients=[-1, 1], constants=[1, 0], rules=[0, 1])
    >>> solve(rows, Penalties([3, 1], squared=[True, True], equality=[False, False]), np.zeros(1)).values.round(3)
    array([0.75])
    """
    started, settings = time.perf_counter(), settings or PslSettings()
    rows, penalties, values = rows.typed(), penalties.typed(), np.clip(np.array(start, np.float64), 0, 1)
    _check(rows, penalties, values)
    problem = Problem(rows, penalties, _ranges(penalties))
    earlier, duals = duals, np.empty(len(rows.rules))
    implied_duals(problem, values, duals)
    if earlier is not None:
        known = ~np.isnan(earlier)
        least, most = problem.ranges.least[rows.rules[known]], problem.ranges.most[rows.rules[known]]
        duals[known] = np.clip(earlier[known], least, most)
    component = components(rows.starts, rows.atoms, len(values))
    limits = Limits(settings.tolerance, settings.feasibility, settings.max_iterations)
    outcomes, sweeps, gap = _solve_apart(problem, values, duals, component, limits)
    reached = assess(rows, penalties, values, settings.feasibility)
    is_close = gap <= settings.tolerance * reached.objective and not reached.violated_constraints
    effort = Report(
        gap=gap,
        converged=bool((outcomes == CONVERGED).all() or is_close),
        iterations=sweeps,
        components=len(outcomes),
        seconds=time.perf_counter() - started,
    )
    parts = [reached, effort]
    if (outcomes == CONTRADICTORY).any():
        is_conflicting = component[rows.atoms[rows.starts[:-1]]] == np.argmax(outcomes == CONTRADICTORY)
        parts.append(_smallest_conflict(rows, penalties, duals * is_conflicting, limits))
    return Optimum(values, duals, Report.total(parts))


def _ranges(penalties: Penalties) -> DualRanges:
    curved = penalties.squared & (penalties.weights > 0)
    most = np.where(curved, np.inf, penalties.weights)
    inverse_curvature = np.divide(0.5, penalties.weights, out=np.zeros(len(most)), where=curved)
    return DualRanges(np.where(penalties.equality, -most, 0.0), most, inverse_curvature)


def _solve_apart(
    problem: Problem, values: Floats, duals: Floats, component: Ints, limits: Limits
) -> tuple[Ints, int, float]:
    """Lay the components out one after another, and solve them in place."""
    rows, atom_starts = problem.rows, starts_of(np.bincount(component))
    if len(atom_starts) == 2:
        return solve_components(problem, values, duals, atom_starts, np.array([0, len(duals)]), limits)
    row_component = component[rows.atoms[rows.starts[:-1]]]
    atom_order, row_order = np.argsort(component, kind="stable"), np.argsort(row_component, kind="stable")
    places = np.empty(len(component), np.int32)
    places[atom_order] = np.arange(len(component)) - atom_starts[component[atom_order]]
    rows, own_values, own_duals = take(rows, row_order), values[atom_order], duals[row_order]
    row_starts = starts_of(np.bincount(row_component, minlength=len(atom_starts) - 1))
    problem = problem._replace(rows=rows._replace(atoms=places[rows.atoms]))
    result = solve_components(problem, own_values, own_duals, atom_starts, row_starts, limits)
    values[atom_order], duals[row_order] = own_values, own_duals
    return result


def conflict_of(rows: GroundRules, penalties: Penalties, duals: Floats) -> Report:
    """Name the hard rules whose duals prove a contradiction."""
    magnitudes = np.abs(duals) * np.isinf(penalties.weights)[rows.rules]
    rules = np.unique(rows.rules[magnitudes > 0.01 * magnitudes.max(initial=0)])
    atom = int(rows.atoms[rows.starts[magnitudes.argmax()]]) if len(rules) else -1
    return Report(converged=False, contradictory_rules=tuple(rules.tolist()), contradictory_atom=atom)


def _smallest_conflict(rows: GroundRules, penalties: Penalties, duals: Floats, limits: Limits) -> Report:
    """Leave out, one by one, each hard rule without which the others still conflict."""
    involved = np.flatnonzero(duals * np.isinf(penalties.weights)[rows.rules])
    rows, duals = take(rows, involved), duals[involved]
    used, atoms = np.unique(rows.atoms, return_inverse=True)
    own, limits = rows._replace(atoms=atoms).typed(), limits._replace(max_sweeps=min(limits.max_sweeps, 1000))
    for rule in np.unique(rows.rules):
        others = np.flatnonzero((rows.rules != rule) & (duals != 0))
        problem, trial = Problem(take(own, others), penalties, _ranges(penalties)), np.zeros(len(others))
        if _solve_apart(problem, np.zeros(len(used)), trial, np.zeros(len(used), np.int32), limits)[0] == CONTRADICTORY:
            duals[:] = 0
            duals[others] = trial
    return conflict_of(rows, penalties, duals)


def _check(rows: GroundRules, penalties: Penalties, values: Floats) -> None:
    """Kernels do not check their indices."""
    sizes = np.diff(rows.starts)
    shaped = len(sizes) == len(rows.constants) == len(rows.rules) and len(rows.coefficients) == len(rows.atoms)
    if not shaped or rows.starts[0] != 0 or rows.starts[-1] != len(rows.atoms) or sizes.min(initial=1) < 1:
        raise InputError("The ground rules' arrays do not fit together; each row needs a constant, a rule and a term.")
    for indices, count in ((rows.atoms, len(values)), (rows.rules, min(map(len, penalties)))):
        if len(indices) and not 0 <= indices.min() <= indices.max() < count:
            raise InputError("A ground rule names an atom without a start value, or a rule without a penalty.")
    numbers = rows.constants.sum() + rows.coefficients.sum() + values.sum()
    if not (penalties.weights >= 0).all() or not np.isfinite(numbers):
        raise InputError("Weights must be 0 or more, and constants, coefficients and start values finite.")
