"""HiRi's global score, and its fusion with the local one."""

import numpy as np

from kglib.arrays import Floats
from kglib.hiri.trie import Trie
from kglib.hiri.walks import Walk
from kglib.jit import kernel

ALPHAS = np.arange(121) / 10  # the paper's grid: 0 to 12 by 0.1


@kernel
def global_scores(walk: Walk, trie: Trie, weights: Floats, intercept: float) -> Floats:
    """HiRi's Eq. 3: f = Θ·x, for each candidate."""
    scores = np.full(walk.candidates.used[0], intercept)
    for path, node in enumerate(trie.path_node):
        for arrival in range(walk.node_start[node], walk.node_start[node + 1]):
            scores[walk.arrivals.place[arrival]] += weights[path] * walk.arrivals.mass[arrival]
    return scores


def fuse(global_score: Floats, local_score: Floats, alpha: float | Floats) -> Floats:
    """HiRi's Eq. 12: sigmoid(f) + α·g."""
    return 1 / (1 + np.exp(-np.maximum(global_score, -700))) + alpha * local_score.astype(np.float64)
