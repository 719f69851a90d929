"""Fits an `Adjustment` to decisions, allowing for how they were chosen.

The random sample depends on nothing but the probability, so it shows how often facts are true. The other decisions
were chosen by people, who may well mark only what is wrong. As in a case-control study, such a choice changes the
intercept of a logistic regression and no other weight. So they get an intercept of their own, which is then dropped.
Where they agree with the sample, that intercept shrinks to nothing, and they sharpen the level too.

Without a sample, decisions only reorder facts: at any log-odds, their shifts are made to cancel out.
"""

from collections import Counter
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
from scipy import optimize, special

from kglib.arrays import Flags, Floats, owners_of, starts_of
from kglib.decisions.adjustment import Adjustment, compress

# For each group of weights, the usual standard deviation of its normal prior, in log-odds. The decisions correct it.
PRIORS = {"level": 0.7, "chosen": 0.4, "slope": 0.3, "features": 0.05, "relation_levels": 0.6, "relation_slopes": 0.15}
UNKNOWN_CHOICE = 30.0  # for `chosen`, if there is no sample to compare the chosen decisions with
PRIOR_STRENGTH = 2.0  # the usual deviation counts as this many weights
FIRST_WIDTH, ROUNDS = 4.0, 10
MOST_RELATIONS = 300  # that get weights of their own: those with the most decisions
LEAST_EXAMPLES = 10
LEAST_OF_EACH = 3  # chosen decisions tell true from false only if they hold both
EXTREME_SHARE = 0.02
LEAST_SLOPE = -0.9  # a higher probability must stay a higher one


class Examples(NamedTuple):
    """Decided facts, as the model sees them when they are absent."""

    log_odds: Floats
    features: Floats  # float32 [examples, features]
    relations: np.ndarray  # their names
    positive: Flags  # a prediction that is true, or a suspect that is wrong
    sampled: Flags
    implied: Flags  # by a stored mirror. A rejection takes that away, so their log-odds and features are of no use

    def take(self, rows: Flags) -> "Examples":
        """Some of them."""
        return Examples._make(column[rows] for column in self)


def fit_adjustment(
    examples: Examples, names: Sequence[str], mirrored: Collection[str] = ()
) -> tuple[Adjustment | None, int]:
    """The adjustment, or None if the decisions can teach nothing; and how many of them it learned from.

    `mirrored` names the relations that have a mirror.
    """
    implied = examples.take(examples.implied & examples.sampled)
    sampled, true = Counter(implied.relations.tolist()), Counter(implied.relations[implied.positive].tolist())
    records = {relation: [sampled[relation], true[relation]] for relation in sorted({*mirrored, *sampled})}
    examples = examples.take(~examples.implied)
    if np.bincount(examples.positive[~examples.sampled], minlength=2).min() < LEAST_OF_EACH:
        examples = examples.take(examples.sampled)
    if len(examples.positive) < LEAST_EXAMPLES:
        return Adjustment({}, [0, 0], [0, 0], {}, records) if sampled else None, sampled.total()
    return _fit_regression(examples, names, records), sampled.total() + len(examples.positive)


def _fit_regression(examples: Examples, names: Sequence[str], records: dict[str, list[int]]) -> Adjustment:
    count = len(examples.positive)
    values = np.column_stack([examples.log_odds, compress(examples.features.astype(np.float64))])
    lowest, highest = np.quantile(values, [EXTREME_SHARE, 1 - EXTREME_SHARE], axis=0)
    varying = np.flatnonzero(highest - lowest > 1e-6)
    varying = np.union1d(varying, [0])
    values = np.clip(values, lowest, highest)[:, varying]
    means, scales = values.mean(axis=0), np.append(1.0, values[:, 1:].std(axis=0))
    standard = (values - means) / scales
    relations = [name for name, _ in Counter(sorted(examples.relations.tolist())).most_common(MOST_RELATIONS)]
    indicators = examples.relations[:, None] == np.array(relations, object)
    groups: list[np.ndarray] = [np.ones((count, 1)), ~examples.sampled[:, None], standard[:, :1], standard[:, 1:]]
    groups += [indicators, indicators * standard[:, :1]]
    has_sample = examples.sampled.sum() >= LEAST_EXAMPLES
    priors = PRIORS if has_sample else PRIORS | {"chosen": UNKNOWN_CHOICE}
    level, _, slope, by_feature, levels, slopes = _fit_weights(groups, list(priors.values()), examples)
    if not has_sample:
        shifts = np.hstack(groups[3:]) @ np.concatenate([by_feature, levels, slopes])
        level, slope = np.split(-np.linalg.lstsq(np.hstack([groups[0], groups[2]]), shifts, rcond=None)[0], 2)
    by_feature = by_feature / scales[1:]
    slope = np.maximum(slope, LEAST_SLOPE)
    slopes = np.maximum(slopes, LEAST_SLOPE - slope)
    return Adjustment(
        features={
            names[column - 1]: [float(lowest[column]), float(highest[column]), weight]
            for column, weight in zip(varying[1:].tolist(), by_feature.tolist(), strict=True)
        },
        log_odds_range=[float(lowest[0]), float(highest[0])],
        usual=[(level - slope * means[0] - by_feature @ means[1:]).item(), slope.item()],
        by_relation=dict(zip(relations, np.column_stack([levels - slopes * means[0], slopes]).tolist(), strict=True)),
        implied=records,
    )


def _fit_weights(groups: list[Floats], priors: list[float], examples: Examples) -> list[Floats]:
    """The most probable weights of each group of columns. Its prior's width is fitted too, by MacKay's updates."""
    design, signs = np.hstack(groups, dtype=np.float64), np.where(examples.positive, 1.0, -1.0)
    starts = starts_of([group.shape[1] for group in groups])
    owners, usual = owners_of(starts), np.square(priors)

    def objective(weights: Floats, variances: Floats) -> tuple[float, Floats]:
        margins = signs * (examples.log_odds + design @ weights)
        loss = np.logaddexp(0, -margins).sum() + weights @ (weights / variances) / 2
        return loss, weights / variances - (signs * special.expit(-margins)) @ design

    def curvature(weights: Floats, variances: Floats) -> Floats:
        chances = special.expit(examples.log_odds + design @ weights)
        return (design.T * chances * (1 - chances)) @ design + np.diag(1 / variances)

    weights, variances = np.zeros(len(owners)), FIRST_WIDTH**2 * usual[owners]
    for _ in range(ROUNDS):
        weights = optimize.minimize(objective, weights, (variances,), "trust-exact", jac=True, hess=curvature).x
        determined = 1 - np.diag(np.linalg.inv(curvature(weights, variances))) / variances  # by the data, from 0 to 1
        squares, counts = (np.bincount(owners, values, len(groups)) for values in (weights**2, determined))
        variances = ((squares + PRIOR_STRENGTH * usual) / (counts + PRIOR_STRENGTH))[owners]
    return np.split(weights, starts[1:-1])
