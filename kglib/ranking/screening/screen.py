"""A screen: a few trees that guess from look-ups what the full model would say, and the guess that is enough to pass.

It learns from the full model's verdicts on a random sample, in the job that uses it. So it suits the graph and the
settings at hand, and the same sample tells how much it misses.
"""

from typing import Any, NamedTuple

import numpy as np

from kglib.arrays import Floats
from kglib.ranking.forest import Forest, evaluate, join_forests

TOP_SHARE = 0.01  # the trees learn to find at least this share of the sample, however low the full model puts it
FOLDS = 3
RISK = 0.2  # that a sample overstates the recall
ROWS_PER_SAMPLED = 300
MOST_SAMPLE_GROWTH = 10
PARAMETERS = {
    "objective": "cross_entropy",
    "learning_rate": 0.12,
    "num_leaves": 20,
    "max_bin": 63,
    "feature_fraction": 0.5,
    "min_sum_hessian_in_leaf": 0.5,
    "lambda_l2": 3.0,
    "max_delta_step": 3.0,
}
TREES = 70
COLUMN_NAMES = [str(column) for column in range(1000)]


class Screen(NamedTuple):
    """Tells from rows of features which of them the full model should see."""

    forest: Forest
    threshold: float
    passed_share: float  # of the sample
    recall: float  # the share of the sample's wanted rows that passed, each judged by trees that never saw it

    def guess(self, features: Floats) -> Floats:
        """Log-odds, for float32 rows like those that it learned from. A row passes if they reach the threshold."""
        return evaluate(self.forest, features)

    def to_json(self) -> dict[str, Any]:
        """Only for the same code, since the features go by their columns."""
        return self._asdict() | {"forest": self.forest.to_json(COLUMN_NAMES)}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Screen":
        """The inverse of `to_json`."""
        return cls(**stored)._replace(forest=Forest.from_json(stored["forest"], COLUMN_NAMES))


class Demands(NamedTuple):
    """What a screen must let through."""

    recall: float  # of the wanted rows
    least_share: float  # of all rows, the best guesses first
    least_probability: float  # a row that the full model puts lower is never listed, and so never wanted


def sample_size(rows: int, least: int) -> int:
    """How many of the rows a screen learns from."""
    return int(np.clip(rows // ROWS_PER_SAMPLED, least, MOST_SAMPLE_GROWTH * least))


def fit_screen(features: Floats, log_odds: Floats, demands: Demands, seed: int) -> Screen:
    """`log_odds` are the full model's. Rows are wanted if those are positive, or among the sample's highest."""
    import lightgbm  # executors need none of these
    from scipy import special

    from kglib.ranking.boosting import COMMON, forest_from_booster

    level = min(0.0, float(np.quantile(log_odds, 1 - TOP_SHARE)))
    targets, folds = special.expit(log_odds - level), np.arange(len(features)) % FOLDS
    forests, guesses = [], np.empty(len(features), np.float32)
    for fold in range(FOLDS):
        dataset = lightgbm.Dataset(features[folds != fold], targets[folds != fold])
        forests.append(forest_from_booster(lightgbm.train({**COMMON, **PARAMETERS, "seed": seed}, dataset, TREES)))
        guesses[folds == fold] = evaluate(forests[-1], features[folds == fold])
    highest = guesses[log_odds > level]
    wanted = guesses[log_odds > max(level, special.logit(demands.least_probability))]
    # The wanted rows are the top of the highest. Where they are few, one odd row would let a third of all rows pass.
    threshold = max(_threshold(highest, demands.recall), _threshold(wanted, demands.recall))
    threshold = min(threshold, float(np.quantile(guesses, 1 - demands.least_share)))
    kept = np.mean(wanted >= threshold) if len(wanted) else 1.0
    return Screen(join_forests(forests, 1 / FOLDS), threshold, float(np.mean(guesses >= threshold)), float(kept))


def _threshold(guesses: Floats, recall: float) -> float:
    """The guess that such rows reach at least this often, but for `RISK`."""
    from scipy import stats

    if len(guesses) == 0:
        return np.inf
    may_miss = int(stats.binom.ppf(RISK, len(guesses), 1 - recall))
    return float(np.sort(guesses)[max(may_miss - 1, 0)])
