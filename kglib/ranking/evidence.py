"""Puts into words the strongest actual paths and rules behind a candidate of the query just answered."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from kglib.arrays import Ints
from kglib.graph.adjacency import Query, find_edges
from kglib.graph.edge_types import ANY, inverse, is_backward, relation_of
from kglib.hiri.trie import END
from kglib.hiri.walks import Walk, trace
from kglib.jit import kernel
from kglib.ranking.features import PathTable
from kglib.ranking.scoring import Answers, EdgeTypeScorer
from kglib.signals.constant_rules import BEST, MIRROR

SEPARATOR = "; "
SPARE_PATHS = 3  # inverse and symmetric relations repeat a route, which is shown only once
NO_EVIDENCE = "no path or rule leads there"


@kernel
def _strongest_paths(walk: Walk, paths: PathTable, named: Ints, places: Ints, count: int) -> Ints:
    """int64 [places, count, 2]: the path and arrival of the most trusted paths to each place, then -1."""
    found = np.full((len(places), count, 2), -1)
    row_of = np.full(walk.seen.used[0], -1, np.int32)
    filled = np.zeros(len(places), np.int64)
    for row, place in enumerate(places):
        row_of[place] = row
    for path in named:
        for arrival in range(walk.node_start[paths.node[path]], walk.node_start[paths.node[path] + 1]):
            row = row_of[walk.arrivals.place[arrival]]
            if row >= 0 and filled[row] < count:
                found[row, filled[row], 0], found[row, filled[row], 1] = path, arrival
                filled[row] += 1
    return found


def chain_text(stops: Sequence[str], relations: Sequence[str], edge_types: Sequence[int]) -> str:
    """`Tom —classmate→ Mike ←taught— Ann`: each arrow points from a stored fact's head to its tail."""
    steps = zip(relations, edge_types, stops[1:], strict=True)
    return stops[0] + "".join(f" ←{name}— {stop}" if label & 1 else f" —{name}→ {stop}" for name, label, stop in steps)


def record_text(hits: int, total: int) -> str:
    return f"(right {hits} time{'' if hits == 1 else 's'} in {total})"


class Explainer:
    def __init__(self, scorer: EdgeTypeScorer) -> None:
        self._scorer = scorer
        model = scorer.model
        self._confidences = model.confidences
        named = np.flatnonzero((model.steps[:, 0] != ANY) & (model.hits > 0))
        self._named = named[np.argsort(-self._confidences[named], kind="stable")]
        self._entity = lru_cache(4096)(scorer.index.entities.readable)
        self._relation = lru_cache(None)(scorer.index.relations.readable)

    def explain(self, query: Query, answers: Answers, places: Ints, count: int) -> list[str]:
        """The evidence for each of some distinct places."""
        if count == 0:
            return [""] * len(places)
        walk, paths = self._scorer.explorer.walk, self._scorer.describer.paths
        found = _strongest_paths(walk, paths, self._named, places, SPARE_PATHS * count)
        return [
            self._explain(query, answers, place, paths, count)
            for place, paths in zip(places.tolist(), found.tolist(), strict=True)
        ]

    def _explain(self, query: Query, answers: Answers, place: int, paths: list[list[int]], count: int) -> str:
        explorer, candidate = self._scorer.explorer, int(answers.entities[place])
        routes: dict[tuple[int, ...], int] = {}
        for path, arrival in paths:
            if path >= 0 and len(routes) < count:
                stops = tuple(trace(explorer.walk, arrival))
                if len(set(stops)) == len(stops):  # a walk that loops explains nothing that a shorter one does not
                    routes.setdefault(stops, path)
        reasons = [(self._confidences[path], self._path(path, list(stops))) for stops, path in routes.items()]
        for side, subject in enumerate((query.entity, candidate)):
            if confidence := explorer.space.tally.votes[place, side * MIRROR + BEST]:
                edge_type, constant, hits, total = explorer.space.tally.best_rule[place, side].tolist()
                text = self._chain([subject, constant], [edge_type], backward=is_backward(edge_type))
                reasons.append((confidence, f"like others: {text} {record_text(hits, total)}"))
        if answers.twinned[place]:
            twin = self._chain([query.entity, candidate], [explorer.twin], backward=bool(is_backward(query.edge_type)))
            reasons.append((1.0, f"{twin} (the same fact, stored the other way round)"))
        reasons.sort(key=lambda reason: -reason[0])
        return SEPARATOR.join(text for _, text in reasons[:count]) or self._last_resort(query, place, candidate)

    def _path(self, path: int, stops: list[int]) -> str:
        model = self._scorer.model
        edge_types = [edge_type for edge_type in model.steps[path].tolist() if edge_type != END]
        text = self._chain(stops, edge_types, backward=bool(is_backward(self._scorer.edge_type)))
        return f"{text}{'' if edge_types else ' itself'} {record_text(model.hits[path], model.totals[path])}"

    def _chain(self, entities: list[int], edge_types: list[int], backward: bool) -> str:
        if backward:
            entities, edge_types = entities[::-1], [inverse(edge_type) for edge_type in reversed(edge_types)]
        return chain_text(
            [self._entity(entity) for entity in entities],
            [self._relation(relation_of(edge_type)) for edge_type in edge_types],
            edge_types,
        )

    def _last_resort(self, query: Query, place: int, candidate: int) -> str:
        explorer, edge_type = self._scorer.explorer, query.edge_type
        if explorer.local[place] > 0:
            first, last = explorer.local_arrivals
            arrival = first + int(np.argmax(explorer.walk.arrivals.place[first:last] == place))
            text = self._chain(
                trace(explorer.walk, arrival),
                [edge_type, inverse(edge_type), edge_type],
                backward=is_backward(edge_type),
            )
            return f"{text} (local score {explorer.local[place]:.2g})"
        stored = find_edges(explorer.graph, query.entity, edge_type, np.array([candidate]))[0, 0] >= 0
        others = len(explorer.graph.neighbours(candidate, inverse(edge_type))) - int(stored)
        return (
            f"{self._entity(candidate)} is the answer in {others} other fact{'' if others == 1 else 's'}"
            if others
            else NO_EVIDENCE
        )
