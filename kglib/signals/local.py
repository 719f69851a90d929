"""HiRi's local walks: the answers of the entities that share answers with the query's."""

from functools import partial
from itertools import pairwise

import numpy as np

from kglib.arrays import Floats, Ints
from kglib.graph.adjacency import Query
from kglib.graph.edge_types import inverse, is_backward
from kglib.graph.wording import Edge, Wording
from kglib.hiri.walks import trace
from kglib.signals.signal import Reason, Signal


def _describe(edges: tuple[Edge, ...], score: float, wording: Wording) -> str:
    if is_backward(edges[0].edge_type):
        edges = tuple(edge.reversed() for edge in reversed(edges))
    return f"{wording.chain(edges)} ({score:.0%} of such walks end there)"


class LocalWalks(Signal):
    """The fourth root of HiRi's local score."""

    name = "local"
    features = ("local",)
    shortlist_width = 1

    def propose(self, query: Query) -> None:
        self.context.walker.walk_locally(query)

    def fill(self, query: Query, places: Ints) -> Floats:
        return np.sqrt(np.sqrt(self.context.walker.local_scores[places, None]))

    def add_scores(self, query: Query, weights: Floats, scores: Floats) -> None:
        scores += weights[0] * np.sqrt(np.sqrt(self.context.walker.local_scores))

    def sampling_weights(self) -> Floats:
        return 3 * np.sqrt(self.context.walker.local_scores)

    def explain(self, query: Query, places: Ints, weights: Floats) -> list[list[Reason]]:
        scores = self.context.walker.local_scores[places].tolist()
        pairs = zip(places.tolist(), scores, strict=True)
        return [self._reasons(query, place, score, weights[0]) if score else [] for place, score in pairs]

    def _reasons(self, query: Query, place: int, score: float, weight: float) -> list[Reason]:
        walk, (first, last) = self.context.walker.walk, self.context.walker.local_arrivals
        stops = trace(walk, first + int(np.argmax(walk.arrivals.place[first:last] == place)))
        if len(set(stops)) < len(stops):
            return []
        edge_types = query.edge_type, inverse(query.edge_type), query.edge_type
        edges = tuple(Edge(one, step, other) for (one, other), step in zip(pairwise(stops), edge_types, strict=True))
        return [Reason(score, partial(_describe, edges, score), edges, weight * score**0.25, len(edges))]
