"""The ranking loss of the shortlist and of the re-ranker: each answer against its query's wrong candidates."""

import numpy as np

from kglib.arrays import Flags, Floats, Ints
from kglib.jit import kernel


@kernel
def softmax_loss(scores: Floats, true: Flags, starts: Ints) -> tuple[float, Floats, Floats]:
    """Σ -log(e^s / (e^s + Σ e^wrong)) over the answers, with its first and second derivative by each score.

    The rows of query `q` run from `starts[q]` to `starts[q + 1]`.
    """
    loss = 0.0
    slope, curvature = np.empty(len(scores), np.float32), np.empty(len(scores), np.float32)
    for query in range(len(starts) - 1):
        rows = range(starts[query], starts[query + 1])
        top, wrong, pull, pull_squared = -np.inf, 1e-30, 0.0, 0.0
        for row in rows:
            top = max(top, scores[row])
        for row in rows:
            slope[row] = np.exp(max(scores[row] - top, -60.0))
            wrong += 0 if true[row] else slope[row]
        for row in rows:
            if true[row]:
                whole = slope[row] + wrong
                share = slope[row] / whole
                loss -= np.log(share)
                pull, pull_squared = pull + 1 / whole, pull_squared + 1 / whole**2
                slope[row], curvature[row] = share - 1, share * (1 - share)
        for row in rows:
            if not true[row]:
                weight = np.float64(slope[row])
                slope[row], curvature[row] = weight * pull, max(weight * pull - weight**2 * pull_squared, 0.0)
    return loss, slope, curvature
