"""The last stage of the re-ranker and of the error detector: what decisions add to a fact's log-odds."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kglib.arrays import Flags, Floats

LARGEST_SHIFT = 4.5
# Nobody decides on what is too improbable to be listed, so between these log-odds the shift fades to nothing.
UNSHIFTED, SHIFTED = -9.0, -4.0
IMPLIED_PRIOR = 5.0  # the model's own probability for an implied fact counts as this many decisions


def log_odds_of(probabilities: Floats) -> Floats:
    """Finite even for 0 and 1."""
    probabilities = np.clip(probabilities, 1e-12, 1 - 1e-6)
    return np.log(probabilities / (1 - probabilities))


def compress(features: Floats) -> Floats:
    """Counts and walk probabilities span many orders of magnitude, which a linear model cannot use as they are."""
    return np.sign(features) * np.sqrt(np.abs(features))


@dataclass(frozen=True)
class Adjustment:
    """A logistic regression on top of a model's own log-odds. It knows features and relations by name."""

    features: dict[str, list[float]]  # the lowest and the highest compressed value that it saw, and the weight
    log_odds_range: list[float]
    usual: list[float]  # the intercept, and the weight of the log-odds
    by_relation: dict[str, list[float]]  # what a relation adds to those two
    implied: dict[str, list[int]]  # by relation with a mirror: its sampled implied facts, and the true ones of them

    def of_relation(self, relation: str, names: Sequence[str]) -> "RelationAdjustment":
        """For features whose columns have these names."""
        columns = [column for column, name in enumerate(names) if name in self.features]
        lowest, highest, weights = np.reshape([self.features[names[column]] for column in columns], (-1, 3)).T
        intercept, slope = np.add(self.usual, self.by_relation.get(relation, 0.0))
        # Of a relation without any decisions, the implied facts stay as they are.
        record = self.implied.get(relation, None if relation in self.by_relation else [0, 0])
        return RelationAdjustment(
            np.array(columns, np.int64), lowest, highest, weights, self.log_odds_range, intercept, slope, record
        )


@dataclass(frozen=True)
class RelationAdjustment:
    """An `Adjustment`, ready for the facts of one relation."""

    columns: np.ndarray
    lowest: Floats
    highest: Floats
    weights: Floats
    log_odds_range: list[float]
    intercept: float
    slope: float
    implied_record: list[int] | None  # None if implied facts are adjusted like any other

    def shifts(self, log_odds: Floats, features: Floats) -> Floats:
        """What to add to the log-odds. No value counts as more extreme than those that were decided on."""
        shifts = np.clip(compress(features[:, self.columns]), self.lowest, self.highest) @ self.weights
        shifts += self.intercept + self.slope * np.clip(log_odds, self.log_odds_range[0], self.log_odds_range[1])
        return np.clip(shifts, -LARGEST_SHIFT, LARGEST_SHIFT) * np.interp(log_odds, [UNSHIFTED, SHIFTED], [0, 1])

    def probabilities(self, probabilities: Floats, features: Floats, implied: Flags) -> Floats:
        """Adjusted probabilities of predictions. Those that restate a mirror are alike, and go by their own record."""
        log_odds = log_odds_of(probabilities)
        shifted = 1 / (1 + np.exp(-log_odds - self.shifts(log_odds, features)))
        if self.implied_record is None:
            return shifted
        sampled, true = self.implied_record
        by_record = (IMPLIED_PRIOR * probabilities + true) / (IMPLIED_PRIOR + sampled)
        # An implied fact that the model doubts has something against it, which the record of the others cannot undo.
        weights = np.interp(log_odds, [SHIFTED, -2], [0, 1])
        return np.where(implied, probabilities + weights * (by_record - probabilities), shifted)
