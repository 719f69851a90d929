"""Turns a candidate's strength into the probability that it is true, given that the graph lacks it.

Hide a stored fact, and it looks just like a missing one. So among the candidates of one strength, compare the stored
facts, each hidden in turn, with the absent ones. If the graph lacks t true facts for each that it has, a share
t × (stored / absent) of those absent candidates is true.
"""

from dataclasses import dataclass, field

import numpy as np

from kglib.arrays import Floats

MOST_PROBABLE = 0.995
LEAST_PROBABLE = 1e-9
LOWEST_SCORE = -40.0  # of a triple that cannot be scored
USUAL_MISSING_SHARE = 0.1
BEND = 0.0005  # the smaller, the more sharply probabilities level off


def level_off(shares: Floats) -> Floats:
    """An estimated share that may exceed 1, as a probability: itself up to about 0.9, then ever closer to the most."""
    middle = (1 + shares + BEND) / 2
    smaller_root = shares / (middle + np.sqrt(middle**2 - shares))  # of (1 − p)(share − p) = BEND × p
    return np.maximum(MOST_PROBABLE * smaller_root, LEAST_PROBABLE)


@dataclass(frozen=True)
class Calibration:
    """A rising, piecewise linear curve from strength to log(stored / absent), and the missing share t."""

    knots: tuple[float, ...] = (LOWEST_SCORE, 0.0)
    log_ratios: tuple[float, ...] = (LOWEST_SCORE, 0.0)  # at each knot, for a relation of the usual share
    estimated_share: float = USUAL_MISSING_SHARE
    by_relation: dict[str, float] = field(default_factory=dict)  # the estimates that are not the usual one
    stated_share: float | None = None
    own_log_ratios: dict[str, tuple[float, ...]] = field(default_factory=dict)  # of the larger relations
    thinly_sampled: list[str] = field(default_factory=list)  # too thinly to show how complete they are

    @property
    def missing_share(self) -> float:
        """The true facts that the graph lacks for each that it has: as the user stated it, or else as estimated."""
        return self.stated_share or self.estimated_share

    def share_of(self, relation: str) -> float:
        """The missing share of one relation."""
        return self.stated_share or self.by_relation.get(relation, self.estimated_share)

    def probabilities(self, strengths: Floats, relation: str) -> Floats:
        """For candidates of one relation."""
        # The ratio can rise to 1 / t, so the curve levels off later for a relation that lacks fewer facts.
        offset = np.log(self.by_relation.get(relation, self.estimated_share) / self.estimated_share)
        curve = self.own_log_ratios.get(relation, self.log_ratios)
        log_ratios = np.interp(strengths + offset, self.knots, curve) - offset
        return level_off(self.share_of(relation) * np.exp(log_ratios))

    def strength_of(self, probabilities: Floats) -> Floats:
        """About the strength that these probabilities stand for."""
        return np.interp(np.log(probabilities / self.missing_share), self.log_ratios, self.knots)
