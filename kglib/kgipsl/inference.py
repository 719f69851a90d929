"""Infers the targets' values with the PSL engine's solver."""

from typing import NamedTuple

import numpy as np

from kglib.arrays import Floats, Ints
from kglib.kgipsl.grounding import Grounding
from kglib.psl.ground_rules import GroundRules, Penalties
from kglib.psl.instances import SLACK
from kglib.psl.settings import PslSettings
from kglib.psl.solver import solve

FULL_PRIOR = 0.1  # a prior of this much has the weight 1
LEAST_PRIOR_WEIGHT = 0.05
CONFLICT_WEIGHT = 1000.0  # of hard rules that the stored facts set against each other
LEAST_MOVE = 1e-4  # anything less is the solver's rounding


class Problem(NamedTuple):
    """Some ground rules, then a prior for each of their targets. The prior's rule is the last of the penalties."""

    rows: GroundRules
    penalties: Penalties
    used: Ints  # the rows of the grounding
    targets: Ints  # the targets of the store


class Inferred(NamedTuple):
    """The optimum."""

    values: Floats  # [targets]
    duals: Floats  # [ground rules]: how strongly each acts


class Priors(NamedTuple):
    """The value that each target keeps near, and the weight with which it does."""

    values: Floats
    weights: Floats

    @classmethod
    def of(cls, probabilities: Floats) -> "Priors":
        """From the path model. That it found nothing says little against a fact, so a low probability weighs less."""
        return cls(probabilities, np.clip((probabilities / FULL_PRIOR) ** 2, LEAST_PRIOR_WEIGHT, 1))


def clause_weights(grounding: Grounding) -> Floats:
    """The weights as written or learned."""
    return np.array([clause.weight for clause in grounding.clauses], float)


def problem_of(grounding: Grounding, weights: Floats, priors: Priors) -> Problem:
    """The ground rules that have a weight, as the solver takes them."""
    used = grounding.rows_of(weights > 0)
    matrix = grounding.matrix[used]
    targets, columns = np.unique(matrix.indices, return_inverse=True)
    places, scales = np.arange(len(targets)), np.sqrt(priors.weights[targets])
    rows = GroundRules(
        np.append(matrix.indptr, matrix.nnz + 1 + places),
        np.append(columns, places),
        np.append(matrix.data, scales),
        np.append(grounding.constants[used], -scales * priors.values[targets]),
        np.append(grounding.owners[used], np.full(len(targets), len(weights))),
    )
    squared = np.array([*(clause.squared for clause in grounding.clauses), True])
    is_prior = np.arange(len(squared)) == len(weights)
    return Problem(rows, Penalties(np.append(weights, 1.0), squared, is_prior), used, targets)


def infer(grounding: Grounding, weights: Floats, priors: Priors, settings: PslSettings) -> Inferred:
    """The values Y that maximise KGIPSL's Eq. 8, P(Y | θ) = ∏ ψ(y_c | θ) / Z, over the ground rules and priors c.

    In PSL, ψ is exp(−weight × penalty). A target that no weighted rule moves keeps its prior.
    """
    values, duals = priors.values.copy(), np.zeros(len(grounding.owners))
    breached = grounding.constants + grounding.matrix @ values > SLACK
    if not weights[grounding.owners[breached]].any():
        return Inferred(values, duals)
    problem = problem_of(grounding, weights, priors)
    start = values[problem.targets]
    optimum = solve(problem.rows, problem.penalties, start, settings)
    if optimum.report.contradictory_rules:
        return infer(grounding, np.minimum(weights, CONFLICT_WEIGHT), priors, settings)
    values[problem.targets] = np.where(abs(optimum.values - start) < LEAST_MOVE, start, optimum.values)
    duals[problem.used] = optimum.duals[: len(problem.used)]
    return Inferred(values, duals)
