"""What HiRi learns for one edge type."""

from dataclasses import dataclass

import numpy as np

from kglib.arrays import Floats, Ints

UNSEEN_PAIRS = 5  # a path type's confidence is hits / (total + UNSEEN_PAIRS)
UNTRAINED_INTERCEPT = -5.0


@dataclass(frozen=True)
class PathModel:
    """Path types with their records, and their weights in HiRi's regression."""

    steps: Ints  # int32 [paths, LONGEST_PATH]
    hits: Ints  # int32 [paths]: the stored facts among the pairs that the path joins, from the sampled entities
    totals: Ints  # int32 [paths]: all of those pairs
    hiri_weights: Floats  # float32 [paths]: Θ
    hiri_intercept: float

    @property
    def confidences(self) -> Floats:
        """float32 [paths]: how often each is right, less an allowance for few cases."""
        return (self.hits / (self.totals + UNSEEN_PAIRS)).astype(np.float32)


def untrained_paths(steps: Ints) -> PathModel:
    """Path types without a record or a weight."""
    counts = np.zeros(len(steps), np.int32)
    return PathModel(steps, counts, counts, np.zeros(len(steps), np.float32), UNTRAINED_INTERCEPT)
