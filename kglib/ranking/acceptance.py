"""Chooses the predictions that are safe to load."""

import numpy as np

from kglib.arrays import Floats, Ints

MOST_RISK = 3  # an accepted fact is at most this many times as likely to be wrong as the target allows on average
LEAST_PROBABILITY = 0.5


def least_accepted(probabilities: Floats, counts: Ints, precision: float) -> float:
    """Down to which of these rising probabilities their facts together reach the precision; infinite if none do."""
    values, counts = probabilities[::-1], counts[::-1]
    means = np.cumsum(values * counts) / np.cumsum(counts)
    least = max(LEAST_PROBABILITY, 1 - MOST_RISK * (1 - precision))
    return float(values[(means >= precision) & (values >= least)].min(initial=np.inf))
