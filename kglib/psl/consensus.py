"""Consensus ADMM over the blocks of a problem that is too large for one task.

In a round, each block is solved whole, with a proximal term that keeps its copy of each shared atom near an agreed
value. Rounds are Spark jobs, so Anderson acceleration keeps them few. The blocks' duals bound the optimum from below.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from kglib.arrays import Floats, Ints, owners_of, starts_of
from kglib.psl.atoms import Values
from kglib.psl.ground_rules import GroundRules, Penalties, concatenate, sums_by
from kglib.psl.multipliers import NEGLIGIBLE
from kglib.psl.settings import PslSettings
from kglib.psl.solver import Report, assess, conflict_of, solve

MEMORY = 15
REBALANCE_ROUNDS = 20
FIRST_LOOSENESS, LAST_LOOSENESS = 10.0, 0.05  # early rounds need no exact blocks


class Request(NamedTuple):
    """What a block is told in a round. Arrays are over its own atoms."""

    start: Floats
    rho: Floats  # the weight of the proximal term; 0 for an atom that no other block has
    centres: Floats
    agreed: Floats
    looseness: float  # the block's tolerances, as a multiple of the settings'
    duals: Values  # those of its last reply


class Reply(NamedTuple):
    """What a block answers."""

    values: Floats
    report: Report  # of the agreed values, with the block's own values for atoms that it shares with none
    gradient: Floats  # with `offset`, a linear function that lies below the block's objective
    offset: float
    hard_gradient: Floats  # the same for the hard rules alone, which proves a contradiction
    hard_offset: float
    hard_dual: float
    conflict: Report
    duals: Values  # by row, of the linear and hard rules that act; the values imply the others


def weight_on_atoms(rows: GroundRules, penalties: Penalties, atom_count: int) -> Floats:
    """For each atom, the sum of weight × |coefficient| over its weighted ground rules."""
    weights = np.where(np.isinf(penalties.weights), 0, penalties.weights)[rows.rules]
    return sums_by(rows.atoms, np.repeat(weights, np.diff(rows.starts)) * np.abs(rows.coefficients), atom_count)


def solve_block(
    rows: GroundRules, penalties: Penalties, request: Request, settings: PslSettings
) -> tuple[Reply, Floats]:
    """One block's part of a round; also returns its duals."""
    shared, count = np.flatnonzero(request.rho), len(rows.rules)
    roots = np.sqrt(request.rho[shared]).astype(np.float32)
    rule = np.full(len(shared), len(penalties.weights))
    proximal = GroundRules(np.arange(len(shared) + 1), shared, roots, -roots * request.centres[shared], rule).typed()
    extended = Penalties._make(np.append(old, new) for old, new in zip(penalties, (0.5, True, True), strict=True))
    limits = {name: request.looseness * getattr(settings, name) for name in ("tolerance", "feasibility")}
    earlier = np.full(count + len(shared), np.nan)
    earlier[request.duals.ids] = request.duals.values
    optimum = solve(concatenate([rows, proximal]), extended, request.start, settings.model_copy(update=limits), earlier)
    duals, weights, squared = optimum.duals[:count], penalties.weights[rows.rules], penalties.squared[rows.rules]
    hard, curved, owners = np.isinf(weights), squared & (weights > 0), owners_of(rows.starts)
    slopes = duals[owners] * rows.coefficients
    values = np.where(request.rho > 0, request.agreed, optimum.values)
    effort = replace(optimum.report, objective=0.0, gap=0.0, violation=0.0, violated_constraints=0, components=0)
    acting = np.flatnonzero((duals != 0) & ~curved)
    reply = Reply(
        values=optimum.values,
        report=Report.total([assess(rows, penalties, values, settings.feasibility), effort]),
        gradient=sums_by(rows.atoms, slopes, len(values)),
        offset=float(duals @ rows.constants - (duals[curved] ** 2 / (4 * weights[curved])).sum()),
        hard_gradient=sums_by(rows.atoms, slopes * hard[owners], len(values)),
        hard_offset=float(duals[hard] @ rows.constants[hard]),
        hard_dual=float(np.abs(duals[hard]).sum()),
        conflict=conflict_of(rows, penalties, duals) if hard.any() else Report(),
        duals=Values(acting.astype(np.int32), duals[acting]),
    )
    return reply, duals


class Anderson:
    """Extrapolates a fixed-point iteration from its last steps, and retreats from a guess that made things worse."""

    def __init__(self) -> None:
        self._images: list[Floats] = []
        self._residuals: list[Floats] = []

    def next_point(self, point: Floats, image: Floats) -> Floats:
        """Where to go on from, given that the iteration maps `point` to `image`."""
        residual = image - point
        if len(self._images) > 1 and np.linalg.norm(residual) > 2 * np.linalg.norm(self._residuals[-1]):
            safe, self._images, self._residuals = self._images[-1], [], []
            return safe
        self._images, self._residuals = [*self._images[-MEMORY:], image], [*self._residuals[-MEMORY:], residual]
        steps, changes = np.diff(self._images, axis=0), np.diff(self._residuals, axis=0)
        gram = changes @ changes.T
        ridge = 1e-8 * np.trace(gram) + 1e-4 * (residual @ residual) + 1e-300
        return image - np.linalg.solve(gram + ridge * np.eye(len(gram)), changes @ residual) @ steps


def reach_consensus(
    block_atoms: Sequence[Ints],
    atom_weights: Floats,
    start: Floats,
    run_round: Callable[[list[Request]], list[Reply]],
    settings: PslSettings,
) -> tuple[Floats, list[Request], Report]:
    """Run rounds until the blocks agree on an optimum; returns its values, the last requests and the report.

    `block_atoms` index `start` and `atom_weights`, the summed `weight_on_atoms`.
    """
    tolerance, feasibility = settings.tolerance, settings.feasibility
    atoms, cuts = np.concatenate(block_atoms), starts_of([len(own) for own in block_atoms])[1:-1]
    copies = np.bincount(atoms, minlength=len(start))
    shared = (copies > 1)[atoms]
    scales = np.maximum(atom_weights, 0.1 * atom_weights.mean() or 1.0)
    rho = (scales / copies)[atoms]
    metric = np.sqrt(rho)

    def summed(parts: Floats) -> Floats:
        return sums_by(atoms, parts, len(start))

    # The iterate is each copy's value plus its scaled multiplier; the multipliers of an atom's copies add up to 0.
    iterate = local = start[atoms]
    bound, duals = 0.0, [Values(np.zeros(0, np.int32), np.zeros(0))] * len(block_atoms)
    anderson, seconds, balance, looseness = Anderson(), 0.0, np.zeros(2), FIRST_LOOSENESS
    for rounds in range(1, settings.max_rounds + 1):
        mean = (summed(iterate) / copies)[atoms]
        everything = np.array([local, rho * shared, 2 * mean - iterate, np.clip(mean, 0, 1)])
        blocks = zip(np.split(everything, cuts, axis=1), duals, strict=True)
        requests = [Request._make((*own, looseness, earlier)) for own, earlier in blocks]
        replies = run_round(requests)
        duals = [reply.duals for reply in replies]
        local = np.concatenate([reply.values for reply in replies])
        report = Report.total([reply.report for reply in replies])
        gradient = summed(np.concatenate([reply.gradient for reply in replies]))
        bound = max(bound, sum(reply.offset for reply in replies) + np.minimum(gradient, 0).sum())
        gap = max(report.objective - bound, 0.0)
        allowed = tolerance * (report.objective + NEGLIGIBLE * scales.max())
        shortfall = float(max(gap / allowed, report.violation / feasibility))
        converged, seconds = shortfall <= 1, seconds + report.seconds
        looseness = min(looseness, max(0.02 * shortfall, LAST_LOOSENESS))
        report = replace(report, gap=float(gap), converged=converged, rounds=rounds, seconds=seconds)
        unavoidable = np.minimum(summed(np.concatenate([reply.hard_gradient for reply in replies])), 0).sum()
        if unavoidable + sum(r.hard_offset for r in replies) > feasibility * sum(r.hard_dual for r in replies) > 0:
            rules = {rule for reply in replies for rule in reply.conflict.contradictory_rules}
            report = replace(report, converged=False, contradictory_rules=tuple(sorted(rules)))
        if report.converged or report.contradictory_rules:
            break
        point, image = metric * iterate, np.where(shared, iterate + local - mean, iterate)
        # Its history is most of the driver's memory, so it covers only the atoms that blocks share.
        iterate = image.copy()
        iterate[shared] = anderson.next_point(point[shared], (metric * image)[shared]) / metric[shared]
        drift = (summed(local) / copies)[atoms] - mean
        balance += np.log([np.linalg.norm(metric * part * shared) + 1e-300 for part in (local - mean - drift, drift)])
        if rounds % REBALANCE_ROUNDS == 0:
            # Copies that disagree need a larger rho, and an agreed value that still drifts a smaller one.
            factor = float(np.clip(np.exp((balance[0] - balance[1]) / REBALANCE_ROUNDS), 0.1, 10))
            balance[:] = 0
            if not 0.5 < factor < 2:
                mean = (summed(iterate) / copies)[atoms]
                iterate, rho, anderson = mean + (iterate - mean) / factor, rho * factor, Anderson()
    values = np.empty(len(start))
    values[atoms] = np.where(shared, np.concatenate([request.agreed for request in requests]), local)
    return values, requests, replace(report, blocks=len(block_atoms), contradictory_atom=-1)
