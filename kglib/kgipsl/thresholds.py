"""Fits, for each relation, the probability above which a given triple is `plausible`."""

from collections.abc import Sequence

import numpy as np
from scipy import special

from kglib.arrays import Flags, Floats, Ints
from kglib.kgipsl.program import Thresholds

GRID = np.geomspace(1e-8, 0.95, 160)
PULL = 1e-3  # errors charged for each squared unit of log distance from 0.5
SHARED_EXAMPLES = 2  # a relation's own examples are joined by this many average ones
BLUR = 3  # steps of the grid over which an example turns from right to wrong


def fit_thresholds(
    probabilities: Floats, true: Flags, weights: Floats, relations: Ints, names: Sequence[str]
) -> Thresholds:
    """The thresholds with the least weight of errors. A relation with few examples stays near the usual one."""
    if true.all() or not true.any():
        return Thresholds()
    grid, signs = np.log(GRID), np.where(true, 1.0, -1.0)
    numbers, places = np.unique(relations, return_inverse=True)
    logs, blur = np.log(np.maximum(probabilities, 1e-30)), BLUR * (grid[1] - grid[0])
    errors = np.array([np.bincount(places, weights * special.expit(signs * (point - logs) / blur)) for point in grid])
    overall, pull = errors.sum(axis=1), PULL * (grid - np.log(0.5)) ** 2
    best = np.argmin(errors + (SHARED_EXAMPLES * overall / len(true) + pull)[:, None], axis=0)
    by_relation = {names[number]: float(GRID[place]) for number, place in zip(numbers, best, strict=True)}
    return Thresholds(float(GRID[np.argmin(overall + pull)]), by_relation)
