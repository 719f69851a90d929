"""Fits an `Adjustment` to decisions, allowing for how they were chosen.

The random sample depends on nothing but the probability, so it shows how often facts are true. The other decisions
were chosen by people, who may well mark only what is wrong. As in a case-control study, such a choice changes the
intercept of a logistic regression and no other weight. So they get an intercept of their own, which is then dropped.
"""

from collections import Counter
from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy import optimize, sparse, special

from kglib.arrays import Flags, Floats
from kglib.decisions.adjustment import Adjustment, compress

# The standard deviations of the weights' normal priors, in log-odds. Where there are several, the decisions choose.
LEVEL, SLOPE, CHOSEN_LEVEL = 1.5, 0.4, 30.0
RELATION_LEVELS, RELATION_SLOPE = (0.3, 0.7, 1.5), 0.15
FEATURES = (0.01, 0.05, 0.12, 0.3)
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
    implied: Flags  # these have no use for their log-odds and features

    def take(self, rows: Flags) -> "Examples":
        """Some of them."""
        return Examples._make(column[rows] for column in self)


def fit_adjustment(examples: Examples, names: Sequence[str]) -> tuple[Adjustment | None, int]:
    """The adjustment, or None if the decisions can teach nothing; and how many of them it learned from."""
    implied = examples.take(examples.implied & examples.sampled)
    sampled, true = Counter(implied.relations.tolist()), Counter(implied.relations[implied.positive].tolist())
    records = {relation: [count, true[relation]] for relation, count in sampled.items()}
    examples = examples.take(~examples.implied)
    if np.bincount(examples.positive[~examples.sampled], minlength=2).min() < LEAST_OF_EACH:
        examples = examples.take(examples.sampled)
    if len(examples.positive) < LEAST_EXAMPLES:
        return Adjustment({}, [0, 0], [0, 0], {}, records) if records else None, sampled.total()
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
    relations, relation_of = np.unique(examples.relations, return_inverse=True)
    indicators = sparse.csr_array((np.ones(count), (np.arange(count), relation_of)), (count, len(relations)))
    dense = np.column_stack([np.ones(count), ~examples.sampled, standard])
    design = sparse.hstack([sparse.csr_array(dense), indicators, indicators.multiply(standard[:, :1])], format="csr")
    sizes = [1, 1, 1, len(varying) - 1, len(relations), len(relations)]
    fits = [
        _posterior(design, examples, np.repeat([LEVEL, CHOSEN_LEVEL, SLOPE, feature, level, RELATION_SLOPE], sizes))
        for feature, level in product(FEATURES, RELATION_LEVELS)
    ]
    # Averaged by their marginal likelihoods, so that one more decision never switches from one prior to another.
    weights = special.softmax([evidence for _, evidence in fits]) @ np.array([mode for mode, _ in fits])
    level, _, slope, by_feature, levels, slopes = np.split(weights, np.cumsum(sizes)[:-1])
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
        by_relation=dict(
            zip(relations.tolist(), np.column_stack([levels - slopes * means[0], slopes]).tolist(), strict=True)
        ),
        implied=records,
    )


def _posterior(design: sparse.csr_array, examples: Examples, deviations: Floats) -> tuple[Floats, float]:
    """The most probable weights under normal priors, and the log marginal likelihood by Laplace's approximation."""
    scaled, signs = sparse.csr_array(design.multiply(deviations)), np.where(examples.positive, 1.0, -1.0)

    def objective(weights: Floats) -> tuple[float, Floats]:
        margins = signs * (examples.log_odds + scaled @ weights)
        loss = np.logaddexp(0, -margins).sum() + weights @ weights / 2
        return loss, weights - scaled.T @ (signs * special.expit(-margins))

    def curvature(weights: Floats) -> Floats:
        chances = special.expit(examples.log_odds + scaled @ weights)
        return (scaled.T @ scaled.multiply((chances * (1 - chances))[:, None])).toarray() + np.eye(len(weights))

    fitted = optimize.minimize(objective, np.zeros(len(deviations)), jac=True, hess=curvature, method="Newton-CG")
    return fitted.x * deviations, -fitted.fun - np.linalg.slogdet(curvature(fitted.x))[1] / 2
