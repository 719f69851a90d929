"""Fits probabilities for the open world.

Among the candidates of one strength, compare the held-out facts with those absent from all the data. If the missing
facts are like the held-out ones and k times as many, then a share k × (held out / absent) of the absent ones is true.
"""

import numpy as np
from scipy import optimize, special

from kglib.arrays import Floats
from kglib.ranking.examples import Case
from kglib.ranking.model import KNOTS, Calibration
from kglib.ranking.scoring import Answers, EdgeTypeScorer

BIN = 0.05
CENTRES = np.arange(KNOTS[0], KNOTS[-1] + BIN / 2, BIN)
LEAST_ALIGNED = 0.05  # a probability
MOST_SHIFT = 40  # bins
LEAST_SLOPE = 0.05
STIFFNESS = 2.0  # pulls each segment's slope towards 1, where counts are few


def new_counts() -> Floats:
    """Row 0: held-out facts by strength. Row 1: absent ones."""
    return np.zeros((2, len(CENTRES)))


def count_case(counts: Floats, scorer: EdgeTypeScorer, case: Case, answers: Answers) -> None:
    true = scorer.explorer.flag(case.answers)
    counted = answers.open & ~answers.twinned & ~scorer.explorer.flag(case.others)
    bins = np.clip(np.rint((scorer.strengths(answers.scores[counted]) - KNOTS[0]) / BIN), 0, len(CENTRES) - 1).astype(
        int
    )
    counts += case.weight * np.bincount(bins + len(CENTRES) * ~true[counted], minlength=counts.size).reshape(2, -1)


def fit_calibration(counts: Floats, held_out_share: float, missing_share: float) -> Calibration:
    """A logistic regression on a rising, piecewise linear function of the strength."""
    held, absent = counts
    middle = np.searchsorted(KNOTS, -3.0)

    def ramps(strengths: Floats) -> Floats:
        rises = np.clip(strengths[:, None], KNOTS[:-1], KNOTS[1:]) - np.clip(KNOTS[middle], KNOTS[:-1], KNOTS[1:])
        return np.column_stack([np.ones(len(strengths)), rises])

    design = ramps(CENTRES)
    prior = np.append(KNOTS[middle] + np.log(held_out_share / missing_share), np.ones(len(KNOTS) - 1))
    stiffness = np.append(0.1, np.full(len(KNOTS) - 1, STIFFNESS))

    def objective(weights: Floats) -> tuple[float, Floats]:
        log_odds = design @ weights
        loss = (
            held @ np.logaddexp(0, -log_odds) + absent @ np.logaddexp(0, log_odds) + stiffness @ (weights - prior) ** 2
        )
        return loss, ((held + absent) * special.expit(log_odds) - held) @ design + 2 * stiffness * (weights - prior)

    bounds = optimize.Bounds(np.append(-np.inf, np.full(len(KNOTS) - 1, LEAST_SLOPE)), np.inf)
    weights = optimize.minimize(objective, prior, jac=True, method="L-BFGS-B", bounds=bounds, options={"ftol": 1e-12}).x
    return Calibration(ramps(KNOTS) @ weights - np.log(held_out_share), missing_share)


def reliability(counts: Floats, calibration: Calibration) -> list[dict[str, float]]:
    """The counts beside the probability that they were given, from the least probable up."""
    rows = zip(calibration.probability(CENTRES).tolist(), *counts.tolist(), strict=True)
    return [
        {"probability": chance, "held_out": held, "absent": absent} for chance, held, absent in rows if held + absent
    ]


def align(counts: Floats, pooled: Calibration, held_out_share: float) -> tuple[Floats, float]:
    """The shift of some queries' strengths that makes their likelier candidates agree with a calibration of all.

    Returns their counts after the shift, and the shift.
    """
    held, absent = counts * (pooled.probability(CENTRES) >= LEAST_ALIGNED)
    steps = np.arange(-MOST_SHIFT, MOST_SHIFT + 1)
    log_odds = np.interp(CENTRES + BIN * steps[:, None], KNOTS, pooled.log_odds) + np.log(held_out_share)
    losses = np.logaddexp(0, -log_odds) @ held + np.logaddexp(0, log_odds) @ absent + STIFFNESS * (BIN * steps) ** 2
    step = int(steps[np.argmin(losses)])
    moved = np.clip(np.arange(len(CENTRES)) + step, 0, len(CENTRES) - 1)
    return np.array([np.bincount(moved, row, len(CENTRES)) for row in counts]), step * BIN
