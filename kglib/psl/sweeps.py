"""The solver's inner loop: ADMM with one dual variable for each ground rule, renewed one rule at a time.

A dual is the slope of a ground rule's penalty in its distance. Each atom has a proximal term, which keeps it near a
centre. A sweep gives each rule in turn its best dual, which is coordinate ascent on the dual problem; then the centres
move to the atoms' new values. Unlike consensus ADMM it keeps no copy of an atom for each rule, and each rule sees at
once what the rules before it did.
"""

from typing import NamedTuple

import numpy as np

from kglib.arrays import Floats, Ints
from kglib.jit import inline_kernel, inner_kernel
from kglib.psl.ground_rules import GroundRules

BLOCK = 64  # rows that are visited together, so that a random order still reads memory in runs


class DualRanges(NamedTuple):
    """What each rule's penalty allows its duals."""

    least: Floats  # (rules)
    most: Floats  # (rules)
    inverse_curvature: Floats  # (rules): 1 / (2 × weight) for a squared hinge, else 0


class Proximal(NamedTuple):
    """Each atom's proximal term: (value − centre)² / (2 × step size)."""

    centres: Floats  # (atoms)
    step_sizes: Floats  # (atoms)
    positions: Floats  # (atoms): the centre after a gradient step, before it is clipped to [0, 1]


@inner_kernel
def shuffle(order: Ints, seed: int) -> None:
    """With a generator of its own, as Numba's is shared with the caller's code."""
    state = np.uint64(seed)
    for place in range(len(order) - 1, 0, -1):
        state = state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
        other = ((state >> np.uint64(32)) * np.uint64(place + 1)) >> np.uint64(32)
        order[place], order[other] = order[other], order[place]


@inline_kernel
def _longer_step(
    rows: GroundRules, row: int, proximal: Proximal, excess: float, inverse_curvature: float, least_sensitivity: float
) -> float:
    """A change of the dual that counts only the atoms inside [0, 1], and stops where a clipped one would come back."""
    sensitivity, reach = least_sensitivity + inverse_curvature, np.inf
    for term in range(np.uint64(rows.starts[row]), np.uint64(rows.starts[row + 1])):
        atom, coefficient = np.uint32(rows.atoms[term]), rows.coefficients[term]
        position = proximal.positions[atom]
        outside = position - min(max(position, 0.0), 1.0)
        if outside == 0:
            sensitivity += coefficient * coefficient * proximal.step_sizes[atom]
        elif outside * coefficient * excess > 0:
            reach = min(reach, abs(outside / (coefficient * proximal.step_sizes[atom])))
    return min(reach, abs(excess) / sensitivity)


@inner_kernel
def sweep(rows: GroundRules, duals: Floats, ranges: DualRanges, proximal: Proximal, blocks: Ints) -> None:
    """Renew the dual of each row of the blocks, in their order."""
    positions = proximal.positions
    for block in blocks:
        for row in range(np.uint64(block * BLOCK), np.uint64(min(block * BLOCK + BLOCK, len(duals)))):
            first, last = np.uint64(rows.starts[row]), np.uint64(rows.starts[row + 1])
            rule, dual = np.uint32(rows.rules[row]), duals[row]
            excess, sensitivity, clipped = rows.constants[row] - ranges.inverse_curvature[rule] * dual, 1e-300, False
            for term in range(first, last):
                atom, coefficient = np.uint32(rows.atoms[term]), rows.coefficients[term]
                value = min(max(positions[atom], 0.0), 1.0)
                excess += coefficient * value
                sensitivity += coefficient * coefficient * proximal.step_sizes[atom]
                clipped |= value != positions[atom]
            if excess == 0 or dual == (ranges.most[rule] if excess > 0 else ranges.least[rule]):
                continue
            step = abs(excess) / (sensitivity + ranges.inverse_curvature[rule])
            if clipped:
                step = max(
                    step, _longer_step(rows, row, proximal, excess, ranges.inverse_curvature[rule], 1e-3 * sensitivity)
                )
            duals[row] = min(max(dual + np.copysign(step, excess), ranges.least[rule]), ranges.most[rule])
            change = duals[row] - dual
            for term in range(first, last):
                atom = np.uint32(rows.atoms[term])
                positions[atom] -= change * rows.coefficients[term] * proximal.step_sizes[atom]


@inner_kernel
def recentre(proximal: Proximal) -> None:
    """Move each centre to its atom's value."""
    for atom in range(len(proximal.centres)):
        value = min(max(proximal.positions[atom], 0.0), 1.0)
        proximal.positions[atom] += value - proximal.centres[atom]
        proximal.centres[atom] = value
