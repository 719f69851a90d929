"""Lets every signal propose a query's candidates, and scores them for the shortlist."""

import heapq
from collections.abc import Sequence

import numpy as np

from kglib.arrays import Flags, Floats, Ints, starts_of
from kglib.graph.adjacency import Query
from kglib.graph.candidates import rows_of
from kglib.jit import kernel
from kglib.signals import Signal, SignalContext
from kglib.signals.signal import ready_signal

SCORE_GRID = 4096  # scores are rounded, so that the order in which floats were summed sets no equals apart


@kernel
def best_places(scores: Floats, entities: Ints, allowed: Flags, count: int) -> Ints:
    """The allowed places with the highest scores, the best first; equals in the order of their ids."""
    kept, least = [(0.0, 0, 0) for _ in range(0)], -np.inf  # an empty heap, whose type Numba can tell
    for place in range(len(allowed)):
        if scores[place] >= least and allowed[place]:
            entry = float(np.float64(scores[place])), -entities[place], place
            if len(kept) < count:
                heapq.heappush(kept, entry)
            else:
                heapq.heappushpop(kept, entry)
                least = kept[0][0]
    places = np.empty(len(kept), np.int64)
    for rank in range(len(kept) - 1, -1, -1):
        places[rank] = heapq.heappop(kept)[2]
    return places


class Search:
    """The signals of one edge type. Each query overwrites the last, and so does another search on the workspace."""

    def __init__(self, signals: Sequence[type[Signal]], context: SignalContext, feature_weights: Floats) -> None:
        self.walker, self.candidates = context.walker, context.walker.candidates
        self.signals = [ready_signal(signal, context) for signal in signals]
        self.weights = np.split(feature_weights, starts_of([signal.shortlist_width for signal in signals])[1:-1])
        self._filled: tuple[Ints, Floats] | None = None

    def run(self, query: Query) -> None:
        """Find the query's candidates."""
        self.walker.begin(query)
        self._filled = None
        for signal in self.signals:
            signal.propose(query)

    def shortlist_scores(self, query: Query) -> Floats:
        """float32, by place: the shortlist's regression."""
        scores = np.zeros(len(self.candidates), np.float32)
        for signal, weights in zip(self.signals, self.weights, strict=True):
            signal.add_scores(query, weights, scores)
        return np.rint(scores * SCORE_GRID) / SCORE_GRID

    def features(self, query: Query, places: Ints) -> Floats:
        """float32: all signals' features of some distinct candidates. Most that are asked for twice are looked up."""
        if self._filled is not None:
            filled_places, filled = self._filled
            rows = rows_of(self.candidates.slots, filled_places)[places]
            if rows.min(initial=0) >= 0:
                return filled[rows]
        features = np.concatenate([signal.fill(query, places) for signal in self.signals], axis=1, dtype=np.float32)
        self._filled = places, features
        return features
