"""Lets every signal propose a query's candidates, and scores them for the shortlist."""

from collections.abc import Sequence

import numpy as np

from kglib.arrays import Flags, Floats, Ints, starts_of
from kglib.graph.adjacency import Query
from kglib.signals import Signal, SignalContext
from kglib.signals.signal import ready_signal

SCORE_GRID = 4096  # scores are rounded, so that the order in which floats were summed sets no equals apart


def best_places(scores: Floats, entities: Ints, allowed: Flags, count: int) -> Ints:
    """The allowed places with the highest scores, the best first; equals in the order of their ids."""
    places = np.flatnonzero(allowed)
    if len(places) > count:
        kept = scores[places]
        places = places[kept >= np.partition(kept, -count)[-count]]
    return places[np.lexsort((entities[places], -scores[places]))[:count]]


class Search:
    """The signals of one edge type. Each query overwrites the last, and so does another search on the workspace."""

    def __init__(self, signals: Sequence[type[Signal]], context: SignalContext, feature_weights: Floats) -> None:
        self.walker, self.candidates = context.walker, context.walker.candidates
        self.signals = [ready_signal(signal, context) for signal in signals]
        self.weights = np.split(feature_weights, starts_of([signal.shortlist_width for signal in signals])[1:-1])

    def run(self, query: Query) -> None:
        """Find the query's candidates."""
        self.walker.begin(query)
        for signal in self.signals:
            signal.propose(query)

    def shortlist_scores(self, query: Query) -> Floats:
        """float32, by place: the shortlist's regression."""
        scores = np.zeros(len(self.candidates), np.float32)
        for signal, weights in zip(self.signals, self.weights, strict=True):
            signal.add_scores(query, weights, scores)
        return np.rint(scores * SCORE_GRID) / SCORE_GRID

    def columns(self, query: Query, places: Ints) -> list[Floats]:
        """Each signal's features of some distinct candidates."""
        return [signal.fill(query, places) for signal in self.signals]
