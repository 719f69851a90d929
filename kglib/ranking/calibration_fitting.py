"""Fits the corrections of strengths, the missing shares and the calibration curve to a sample of each relation."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import optimize, special

from kglib.arrays import Flags, Floats, starts_of
from kglib.ranking.boosting import fit_corrections
from kglib.ranking.calibration import LOWEST_SCORE, Calibration
from kglib.ranking.calibration_sample import CROSS_FOLDS, CalibrationRows, CalibrationSample, join_rows
from kglib.ranking.forest import Forest, evaluate_softly, join_forests
from kglib.ranking.missing_share import candidate_bound, estimate_shares
from kglib.ranking.model import STRENGTH_FEATURES

# Knots lie at these distances from where a candidate would be certain if its strength needed no calibration.
KNOT_DISTANCES = np.array([-16, -12, -9, -7, -5, -3.5, -2.5, -1.75, -1, -0.5, 0, 0.5, 1.25, 2.5, 8])
BLUR = 0.15
BLURRED = [list(STRENGTH_FEATURES).index(name) for name in ("own_strength", "query_strength", "own_share", "degree")]
TOP_SLOPE, LEAST_SLOPE = 0.05, 0.005
# How hard a curve is pulled towards its prior: its level, its slopes below certainty, and those past it.
STIFFNESS = 0.1, 0.5, 3.0  # for all relations together, whose prior slopes are 1, and then TOP_SLOPE
OWN_STIFFNESS = 10.0, 1.0, 1.0  # for one relation, whose prior is the curve of all
LEAST_OWN_FACTS = 20  # sampled, for a relation to get a curve of its own
THIN_WEIGHT = 10  # with fewer, the sample is thin if each of its facts stands for this many
RELIABILITY_EDGES = np.concatenate([np.geomspace(1e-6, 0.02, 20, endpoint=False), np.arange(0.02, 1, 0.02)])


class Fitted(NamedTuple):
    """The result, with the stored and absent candidates by probability for the report; each stored one counts t."""

    corrections: Forest
    calibration: Calibration
    reliability: list[dict[str, float]]


def _level(strengths: Floats, stored: Flags, weights: Floats) -> float:
    """What must be added to the strengths for them to be log-odds of stored against absent, on the whole."""

    def excess(level: float) -> float:
        return weights @ (special.expit(strengths + level) - stored)

    return optimize.brentq(excess, -80, 80) if excess(-80) < 0 < excess(80) else 0.0


def cross_fit(rows: CalibrationRows, seed: int) -> tuple[Forest, Floats]:
    """The mean of the folds' trees, and each row's strength by the trees that never saw it."""
    scores = rows.features[:, 0].astype(np.float64)
    start, strengths, forests = scores + _level(scores, rows.stored, rows.weights), scores.copy(), []
    # A hidden fact differs a little from an absent one, as by one in a degree. Noise keeps the trees from seeing that.
    noisy = rows.features.copy()
    noisy[:, BLURRED] += np.random.default_rng(seed).normal(0, BLUR, (len(noisy), len(BLURRED)))
    for fold in range(CROSS_FOLDS):
        seen = rows.folds != fold
        forests.append(fit_corrections(noisy[seen], rows.stored[seen], rows.weights[seen], start[seen], seed))
        strengths[~seen] += evaluate_softly(forests[-1], rows.features[~seen])
    return join_forests(forests, 1 / CROSS_FOLDS), strengths


class Curve(NamedTuple):
    """A rising, piecewise linear function: log(stored / absent) by strength."""

    knots: Floats
    certain: float  # the strength at which a candidate would be certain, if strengths needed no calibration
    parameters: Floats  # the value at `certain`, then each segment's slope

    def design(self, strengths: Floats) -> Floats:
        """[strengths, parameters]: the function is this times the parameters."""
        starts, ends = self.knots[:-1], self.knots[1:]
        rises = np.clip(strengths[:, None], starts, ends) - np.clip(self.certain, starts, ends)
        return np.column_stack([np.ones(len(strengths)), rises])

    @property
    def log_ratios(self) -> tuple[float, ...]:
        """At each knot."""
        return tuple((self.design(self.knots) @ self.parameters).tolist())


def fit_curve(strengths: Floats, stored: Flags, weights: Floats, missing_share: float) -> Curve:
    """That of all relations together."""
    certain = -np.log(missing_share) - _level(strengths, stored, weights)
    knots = np.append(min(LOWEST_SCORE, certain + 2 * KNOT_DISTANCES[0]), certain + KNOT_DISTANCES)
    prior = np.append(-np.log(missing_share), np.where(knots[1:] > certain + 1e-9, TOP_SLOPE, 1.0))
    return refit_curve(Curve(knots, certain, prior), strengths, stored, weights, STIFFNESS)


def refit_curve(prior: Curve, strengths: Floats, stored: Flags, weights: Floats, stiffness: Sequence[float]) -> Curve:
    """A logistic regression, which stays near the prior where rows are few."""
    bounded = np.clip(strengths, prior.knots[0], prior.knots[-1])
    centres, bins = np.unique(np.rint(bounded * 50) / 50, return_inverse=True)
    weights = weights / (weights[stored].mean() if stored.any() else 1)  # a sampled stored fact is one observation
    facts, absent = (np.bincount(bins, weights * kind, len(centres)) for kind in (stored, ~stored))
    design, segments = prior.design(centres), len(prior.knots) - 1
    rising = int((KNOT_DISTANCES <= 0).sum())
    penalty = np.repeat(stiffness, [1, rising, segments - rising])

    def objective(parameters: Floats) -> tuple[float, Floats]:
        log_odds, change = design @ parameters, parameters - prior.parameters
        loss = facts @ np.logaddexp(0, -log_odds) + absent @ np.logaddexp(0, log_odds) + penalty @ change**2
        return loss, ((facts + absent) * special.expit(log_odds) - facts) @ design + 2 * penalty * change

    bounds = optimize.Bounds(np.append(-np.inf, np.full(segments, LEAST_SLOPE)), np.inf)
    options = {"ftol": 1e-12}
    fitted = optimize.minimize(objective, prior.parameters, jac=True, method="L-BFGS-B", bounds=bounds, options=options)
    return prior._replace(parameters=fitted.x)


def _is_thin(rows: CalibrationRows) -> bool:
    weights = rows.weights[rows.stored]
    return len(weights) < LEAST_OWN_FACTS and bool((weights >= THIN_WEIGHT).all())


def fit_calibration(
    samples: Sequence[CalibrationSample], names: Sequence[str], stated: float | None, seed: int
) -> Fitted:
    """`samples` and `names` have one entry for each relation; `stated` is the user's missing share."""
    rows, sizes = join_rows([sample.rows for sample in samples]), [len(sample.rows.stored) for sample in samples]
    corrections, strengths = cross_fit(rows, seed)
    # Under a twin, facts go missing with their mirrors, so the few absent mirrors say nothing of how many are missing.
    counted = ~(rows.implied & np.repeat([sample.has_twin for sample in samples], sizes))
    by_relation = np.split(np.arange(len(strengths)), starts_of(sizes)[1:-1])
    by_relation = [own[counted[own]] for own in by_relation]
    bounds = [
        candidate_bound(strengths[own], rows.stored[own], rows.weights[own], rows.implied[own]) for own in by_relation
    ]
    usual, shares = estimate_shares(bounds, [sample.answer_bound for sample in samples])
    factors = np.repeat(shares / usual, sizes)
    weights = rows.weights * np.where(rows.stored, factors, 1)
    shifted = strengths + np.log(factors)
    curve = fit_curve(shifted[counted], rows.stored[counted], weights[counted], usual)
    own_curves = {
        name: refit_curve(curve, shifted[own], rows.stored[own], weights[own], OWN_STIFFNESS).log_ratios
        for name, own in zip(names, by_relation, strict=True)
        if rows.stored[own].sum() >= LEAST_OWN_FACTS
    }
    unusual = {name: float(share) for name, share in zip(names, shares, strict=True) if share != usual}
    thin = [name for name, sample in zip(names, samples, strict=True) if _is_thin(sample.rows)]
    calibration = Calibration(tuple(curve.knots.tolist()), curve.log_ratios, usual, unusual, stated, own_curves, thin)
    counts = np.zeros((4, len(RELIABILITY_EDGES) + 1))
    for name, own in zip(names, by_relation, strict=True):
        probabilities, stored = calibration.probabilities(strengths[own], name), rows.stored[own]
        columns = (
            np.ones(len(own)),
            probabilities,
            calibration.share_of(name) * rows.weights[own] * stored,
            rows.weights[own] * ~stored,
        )
        counts += [
            np.bincount(np.searchsorted(RELIABILITY_EDGES, probabilities), column, counts.shape[1])
            for column in columns
        ]
    reliability = [
        {"probability": total / count, "held_out": missing, "absent": absent}
        for count, total, missing, absent in counts.T.tolist()
        if count
    ]
    return Fitted(corrections, calibration, reliability)
