"""Solves connected components: runs of sweeps over the ground rules that matter, between checks of them all.

Any duals give a lower bound on the optimum, so the stopping rule is a proof.
"""

from typing import NamedTuple

import numpy as np

from kglib.arrays import Floats, Ints
from kglib.jit import inner_kernel, kernel
from kglib.psl.ground_rules import GroundRules, Penalties, breach_of, distance_of, take
from kglib.psl.sweeps import BLOCK, DualRanges, Proximal, recentre, shuffle, sweep

CONVERGED, UNFINISHED, CONTRADICTORY = 0, 1, 2
NEGLIGIBLE = 1e-4  # of the largest weight: an objective near 0 needs no relative accuracy
SCREENED_ROWS = 20_000  # below this, leaving rows out saves less than it costs
MAX_RADIUS = 0.02
POLISH, POLISH_SWEEPS, POLISH_ROWS = 0.01, 300, 3_000_000  # while it is this cheap, aim at a hundredth of the limits
SETTLING_SWEEPS = 3000


class Limits(NamedTuple):
    """When to stop."""

    tolerance: float
    feasibility: float
    max_sweeps: int


class Problem(NamedTuple):
    """What is solved."""

    rows: GroundRules
    penalties: Penalties
    ranges: DualRanges


class State(NamedTuple):
    """The solver's variables for one component."""

    values: Floats  # (atoms)
    duals: Floats  # (rows)
    gradient: Floats  # (atoms): of the Lagrangian: the duals times the coefficients, summed for each atom
    hard_gradient: Floats  # (atoms): the same for the hard rules alone
    radii: Floats  # (atoms): how far each atom is expected to move in the next run of sweeps
    active: Ints  # int64 (rows): starts with the rows whose dual may change within the radii


class Measures(NamedTuple):
    """How far a state is from the optimum."""

    objective: float
    atom_gap: float  # the part of the duality gap due to a gradient that is not 0
    rule_gap: float  # the part due to duals that do not fit their distances
    misfit: float  # what `rule_gap` understates: for a squared hinge, it is of second order in the dual's error
    violation: float
    contradiction: float  # a violation that no values can avoid
    active: int


@inner_kernel
def _measure(problem: Problem, state: State) -> Measures:
    """How far from optimal the values and duals are. Also renews the gradient and the active rows."""
    rows, penalties, ranges = problem
    for atom in range(len(state.values)):
        state.gradient[atom] = state.hard_gradient[atom] = 0.0
    objective = atom_gap = rule_gap = misfit = violation = unavoidable = hard_dual = 0.0
    active = 0
    for row, rule in enumerate(rows.rules):
        first, last = np.uint64(rows.starts[row]), np.uint64(rows.starts[row + 1])
        distance, margin, dual = rows.constants[row], 0.0, state.duals[row]
        for term in range(first, last):
            place = np.uint32(rows.atoms[term])  # an unsigned index spares the test for a negative one
            distance += rows.coefficients[term] * state.values[place]
            margin += abs(rows.coefficients[term]) * state.radii[place]
        if dual == ranges.least[rule] == 0 and distance < -margin:
            continue
        if abs(distance) <= margin or dual != (ranges.most[rule] if distance > 0 else ranges.least[rule]):
            state.active[active] = row
            active += 1
        breach, weight = breach_of(penalties, rule, distance), penalties.weights[rule]
        if weight == np.inf:
            rule_gap, violation = rule_gap + abs(dual * distance), max(violation, breach)
            unavoidable, hard_dual = unavoidable + dual * rows.constants[row], hard_dual + abs(dual)
        else:
            penalty, conjugate = weight * breach, 0.5 * ranges.inverse_curvature[rule] * dual * dual
            objective, rule_gap = objective + penalty, rule_gap + penalty + conjugate - dual * distance
            misfit += abs(penalty - conjugate) if penalties.squared[rule] else 0.0
        if dual != 0:
            gradient = state.hard_gradient if weight == np.inf else state.gradient
            for term in range(first, last):
                gradient[np.uint32(rows.atoms[term])] += dual * rows.coefficients[term]
    for atom, value in enumerate(state.values):
        slope = state.gradient[atom] = state.gradient[atom] + state.hard_gradient[atom]
        atom_gap += slope * (value if slope > 0 else value - 1)
        unavoidable += min(state.hard_gradient[atom], 0.0)
    # Farkas: if the hard rules' distances, mixed by their duals, are positive all over the box, some rule must break.
    return Measures(objective, atom_gap, rule_gap, misfit, violation, unavoidable / max(hard_dual, 1e-300), active)


@inner_kernel
def _atom_scales(problem: Problem, scales: Floats) -> float:
    """Write each atom's scale, the norm of its weighted coefficients; returns the largest weight."""
    rows, largest, mean = problem.rows, 0.0, 0.0
    for row, rule in enumerate(rows.rules):
        weight = problem.penalties.weights[rule]
        if weight < np.inf:
            largest = max(largest, weight)
            for term in range(rows.starts[row], rows.starts[row + 1]):
                scales[rows.atoms[term]] += (weight * rows.coefficients[term]) ** 2
    for atom in range(len(scales)):
        mean += np.sqrt(scales[atom]) / len(scales)
    for atom in range(len(scales)):
        scales[atom] = max(np.sqrt(scales[atom]), 0.1 * mean) if mean > 0 else 1.0
    return largest if largest > 0 else 1.0


@kernel
def _run_sweeps(problem: Problem, state: State, proximal: Proximal, active: int, done: int, sweeps: int) -> None:
    """Sweep a shuffled copy of the active rows."""
    chosen = state.active[:active]
    shuffle(chosen, done)
    rows, duals = take(problem.rows, chosen), np.empty(active)
    blocks = np.arange((active + BLOCK - 1) // BLOCK)
    for place, row in enumerate(chosen):
        duals[place] = state.duals[row]
    # With more and more sweeps to a move of the centres it becomes the proximal point method, which always converges.
    for number in range(done, done + sweeps):
        shuffle(blocks, number)
        sweep(rows, duals, problem.ranges, proximal, blocks)
        if number % (1 + done // SETTLING_SWEEPS) == 0:
            recentre(proximal)
    for place, row in enumerate(chosen):
        state.duals[row] = duals[place]


@kernel
def _solve_component(problem: Problem, values: Floats, duals: Floats, limits: Limits) -> tuple[int, int, float]:
    """Returns the outcome, the sweeps and the duality gap."""
    count, size = len(values), len(duals)
    scales, radii = np.zeros(count), np.zeros(count)
    state = State(values, duals, np.zeros(count), np.zeros(count), radii, np.empty(size, np.int64))
    proximal = Proximal(np.zeros(count), np.zeros(count), np.zeros(count))
    floor, rho, done = NEGLIGIBLE * _atom_scales(problem, scales), 1.0, 0
    while True:
        for atom in range(count):
            moved = abs(proximal.centres[atom] - values[atom]) if done else 0.0
            radii[atom] = min(max(moved, 0.5 * radii[atom]), MAX_RADIUS) if size >= SCREENED_ROWS else 1.0
            values[atom] = proximal.centres[atom] = proximal.centres[atom] if done else values[atom]
        now = _measure(problem, state)
        allowed, gap = limits.tolerance * (now.objective + floor), now.atom_gap + now.rule_gap
        shortfall = max(gap / allowed, now.violation / limits.feasibility)
        if shortfall <= (POLISH if done < min(POLISH_SWEEPS, POLISH_ROWS // max(size, 1), limits.max_sweeps) else 1):
            return CONVERGED, done, gap
        if now.contradiction > limits.feasibility:
            return CONTRADICTORY, done, gap
        if done >= limits.max_sweeps:
            return UNFINISHED, done, gap
        if done:
            # A large rho lets the duals fit their rules; a small one lets the atoms move until the gradient is 0.
            lag = max(now.rule_gap + now.misfit, allowed * now.violation / limits.feasibility)
            lag /= max(now.atom_gap, 1e-300)
            rho = min(max(rho * min(max(lag**0.25, 0.5), 2.0), 1e-9), 1e9)
        for atom in range(count):
            proximal.step_sizes[atom] = 1 / (rho * scales[atom])
            proximal.positions[atom] = values[atom] - state.gradient[atom] * proximal.step_sizes[atom]
        sweeps = min(max(min(2 + done // 2, 10), done // 10), limits.max_sweeps - done)
        _run_sweeps(problem, state, proximal, now.active, done, sweeps)
        done += sweeps


@inner_kernel
def implied_duals(problem: Problem, values: Floats, duals: Floats) -> None:
    """Write the duals that the values imply: none for a hard rule, or at the bend of a linear one."""
    rows, penalties, ranges = problem
    for row, rule in enumerate(rows.rules):
        distance = distance_of(rows, row, values)
        is_free = penalties.weights[rule] == np.inf or (abs(distance) < 1e-4 and not penalties.squared[rule])
        slope = 0.0 if is_free else distance / max(ranges.inverse_curvature[rule], 1e-300)
        duals[row] = min(max(slope, ranges.least[rule]), ranges.most[rule])


@kernel
def solve_components(
    problem: Problem, values: Floats, duals: Floats, atom_starts: Ints, row_starts: Ints, limits: Limits
) -> tuple[Ints, int, float]:
    """Solve in place; returns each component's outcome, the most sweeps that one took, and the summed gap.

    The atoms and the rows are sorted by component, and a row's atoms count from its component's first.
    """
    outcomes, most_sweeps, total_gap, rows = np.zeros(len(atom_starts) - 1, np.int64), 0, 0.0, problem.rows
    for number in range(len(outcomes)):
        first, last = row_starts[number], row_starts[number + 1]
        own = GroundRules(
            rows.starts[first : last + 1],
            rows.atoms,
            rows.coefficients,
            rows.constants[first:last],
            rows.rules[first:last],
        )
        own_values = values[atom_starts[number] : atom_starts[number + 1]]
        outcomes[number], sweeps, gap = _solve_component(
            Problem(own, problem.penalties, problem.ranges), own_values, duals[first:last], limits
        )
        most_sweeps, total_gap = max(most_sweeps, sweeps), total_gap + gap
    return outcomes, most_sweeps, total_gap
