"""Infers the targets' values with the PSL engine's solver: in one task, or by consensus among several."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from kglib.arrays import Floats, Ints
from kglib.kgipsl.blocks import Block, Blocks, Message
from kglib.kgipsl.clauses import Clause
from kglib.kgipsl.grounding import Grounding
from kglib.kgipsl.targets import Role, Targets
from kglib.psl.atoms import Values
from kglib.psl.chunks import Chunk
from kglib.psl.ground_rules import GroundRules, Penalties
from kglib.psl.instances import SLACK
from kglib.psl.settings import PslSettings
from kglib.psl.solver import solve
from kglib.psl.solving import Result, Solver
from kglib.ranking.calibration import LEAST_PROBABLE
from kglib.spark.progress import log

FULL_PRIOR = 0.1  # a prior of this much has the weight 1
LEAST_PRIOR_WEIGHT = 0.05
CONFLICT_WEIGHT = 1000.0  # of hard rules that the stored facts set against each other
DECIMALS = 3  # of a moved value. The solver's error is far less, so equal values stay equal however it was split
TOLERANCE = 1e-7  # of the objective. Its gap bounds the sum of squared errors, which one target may bear alone


class Problem(NamedTuple):
    """Some ground rules, then the priors of their targets. The prior's rule is the last of the penalties."""

    rows: GroundRules
    used: Ints  # the rows of the grounding
    targets: Ints  # the facts of the grounding


class Inferred(NamedTuple):
    """The optimum."""

    grounding: Grounding  # whose facts have their inferred values
    duals: Floats  # [ground rules]: how strongly each acts


@dataclass(frozen=True)
class Inference:
    """Finds the values Y that maximise KGIPSL's Eq. 8, P(Y | θ) = ∏ ψ(y_c | θ) / Z, over ground rules and priors c.

    In PSL, ψ is exp(−weight × penalty). A target that no weighted rule moves keeps its prior.
    """

    penalties: Penalties
    settings: PslSettings
    asserted: bool = False  # a candidate's low prior is then evidence against it, and no mere lack of evidence

    @classmethod
    def of(cls, clauses: Sequence[Clause], settings: PslSettings, asserted: bool = False) -> "Inference":
        """With the weights as written or learned."""
        weights = np.array([*(clause.weight for clause in clauses), 1.0])
        squared = np.array([*(clause.squared for clause in clauses), True])
        penalties = Penalties(weights, squared, np.arange(len(weights)) == len(clauses)).typed()
        return cls(penalties, settings.model_copy(update={"tolerance": min(settings.tolerance, TOLERANCE)}), asserted)

    def with_weights(self, weights: Floats) -> "Inference":
        """With other weights of the clauses."""
        return Inference(self.penalties._replace(weights=np.append(weights, 1.0)), self.settings, self.asserted)

    def problem_of(self, grounding: Grounding) -> Problem:
        """The ground rules that have a weight, as the solver takes them."""
        used, facts = grounding.rows_of(self.penalties.weights > 0), grounding.facts
        matrix, places = grounding.matrix(used), np.flatnonzero(~facts.have(Role.OBSERVED))
        # A target's prior counts once, in the task that holds it as no copy, even if no weighted rule there uses it.
        own = np.flatnonzero(~facts.have(Role.COPY)[places])
        scales = np.sqrt(self._prior_weights(facts.take(places[own])))
        rows = GroundRules(
            np.append(matrix.indptr, matrix.nnz + 1 + np.arange(len(own))),
            np.append((np.cumsum(~facts.have(Role.OBSERVED)) - 1)[matrix.indices], own),
            np.append(matrix.data, scales),
            np.append(grounding.rows.constants[used], -scales * facts.priors[places[own]]),
            np.append(grounding.rows.rules[used], np.full(len(own), len(self.penalties.weights) - 1)),
        )
        return Problem(rows.typed(), used, places)

    def infer(self, grounding: Grounding) -> Inferred:
        """For whole components."""
        priors = grounding.facts.priors
        if not self.penalties.weights[grounding.rows.rules[grounding.distances(priors) > SLACK]].any():
            return _inferred(grounding, priors, np.zeros(grounding.size))
        problem = self.problem_of(grounding)
        optimum = solve(problem.rows, self.penalties, priors[problem.targets], self.settings)
        if optimum.report.contradictory_rules:
            return self._softened().infer(grounding)
        values, duals = priors.copy(), np.zeros(grounding.size)
        values[problem.targets], duals[problem.used] = optimum.values, optimum.duals[: len(problem.used)]
        return _inferred(grounding, values, duals)

    def infer_split(self, groundings: Blocks) -> Blocks:
        """For components that are cut into blocks, each of which has one grounding."""
        chunks = groundings.parts(self._chunk).keep()
        results, report = Solver(self.penalties, self.settings, with_support=False).solve_split(chunks)
        if report.contradictory_rules:
            return self._softened().infer_split(groundings)
        log.info("Ground rules too many for one task were solved by %d in %d rounds.", report.blocks, report.rounds)
        if not report.converged:
            log.warning("The tasks of joint inference did not fully agree; raise psl.max_rounds or psl.task_rules.")
        return groundings.map(self._with_result, Blocks.of_messages(results, groundings.count))

    def _prior_weights(self, targets: Targets) -> Floats:
        """That the path model found nothing says little against a fact, so a low probability weighs less."""
        weights = np.clip((targets.priors / FULL_PRIOR) ** 2, LEAST_PRIOR_WEIGHT, 1)
        return np.where(self.asserted & targets.have(Role.LISTED), 1.0, weights)

    def _softened(self) -> "Inference":
        """A linear penalty this steep is met exactly wherever it can be, so other components keep their values."""
        weights = self.penalties.weights[:-1]
        return self.with_weights(np.where(np.isinf(weights), CONFLICT_WEIGHT, weights))

    def _chunk(self, block: Block, groundings: list[Grounding]) -> Iterator[Message]:
        [grounding] = groundings
        problem = self.problem_of(grounding)
        ids, priors = grounding.facts.ids[problem.targets], grounding.facts.priors[problem.targets]
        if len(problem.rows.rules):
            yield block.number, Chunk(problem.rows, ids, np.arange(len(problem.rows.rules)))
            yield block.number, Values(ids, priors)

    def _with_result(self, _: Block, groundings: list[Grounding], results: list[Result]) -> Iterator[Inferred]:
        [grounding] = groundings
        used, facts = grounding.rows_of(self.penalties.weights > 0), grounding.facts
        values, duals = facts.priors.copy(), np.zeros(grounding.size)
        for result in results:
            values[~facts.have(Role.OBSERVED)] = result.solved.values  # both are in the order of the ids
            of_rules = result.duals.ids < len(used)
            duals[used[result.duals.ids[of_rules]]] = result.duals.values[of_rules]
        yield _inferred(grounding, values, duals)


def _inferred(grounding: Grounding, values: Floats, duals: Floats) -> Inferred:
    priors = grounding.facts.priors
    moved = abs(values - priors) >= 10.0**-DECIMALS
    values = np.where(moved, np.maximum(values.round(DECIMALS), LEAST_PROBABLE), priors)
    return Inferred(grounding._replace(facts=grounding.facts._replace(values=values)), duals)
