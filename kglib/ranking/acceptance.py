"""Chooses the predictions that are safe to load."""

import numpy as np

from kglib.arrays import Flags, Floats

MOST_RISK = 3  # an accepted fact is at most this many times as likely to be wrong as the target allows on average
LEAST_PROBABILITY = 0.5


def accept_by_precision(probabilities: Floats, precision: float) -> Flags:
    """The most probable facts, as many as together are expected to reach the precision. Equals stay together."""
    values, counts = np.unique(probabilities, return_counts=True)
    values, counts = values[::-1], counts[::-1]
    means = np.cumsum(values * counts) / np.cumsum(counts)
    least = max(LEAST_PROBABILITY, 1 - MOST_RISK * (1 - precision))
    passing = values[(means >= precision) & (values >= least)]
    return probabilities >= passing.min(initial=np.inf)
