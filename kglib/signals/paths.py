"""Paths from the query's entity to the candidate, along the path types that HiRi learned."""

from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from kglib.arrays import Flags, Floats, Ints
from kglib.graph.adjacency import NO_EDGES, Query
from kglib.graph.candidates import rows_of
from kglib.graph.edge_types import ANY, is_backward
from kglib.graph.wording import Edge, Wording
from kglib.hiri.model import PathModel
from kglib.hiri.trie import END, lengths, pad
from kglib.hiri.walks import Walk, trace
from kglib.jit import inline_kernel, kernel
from kglib.signals.signal import SHORTER_IS_BETTER, STRONG, Reason, Signal, SignalContext

# The query's own entity, then walks that tell how near a candidate is by whatever relations.
WILDCARD_PATHS = pad((), (ANY,), (ANY,) * 2, (ANY,) * 3, (ANY,) * 4)
FEATURES = (
    *("self", "near_1", "near_2", "near_3", "near_4", "path_score", "hiri_global"),
    *("confidence_best", "confidence_second", "confidence_any", "confidence_flow"),
    *("confidence_1", "confidence_2", "confidence_long", "paths_2", "paths_long", "weight_best", "weight_worst"),
    *("best_rule", "implied", "premise_confidence"),
)
PATH_SCORE, HIRI_GLOBAL, BEST, SECOND, NOISY_OR, FLOW, BY_LENGTH, COUNT_2, COUNT_LONG = map(
    FEATURES.index,
    [
        *("path_score", "hiri_global", "confidence_best", "confidence_second", "confidence_any", "confidence_flow"),
        *("confidence_1", "paths_2", "paths_long"),
    ],
)
WEIGHT_BEST, WEIGHT_WORST, BEST_RULE, IMPLIED, PREMISES = map(
    FEATURES.index, ["weight_best", "weight_worst", "best_rule", "implied", "premise_confidence"]
)
TRUSTED_LINK = 0.4  # the confidence of a mirror or a transitive step is no higher than the share of facts stored
SAME_LINK = 0.9  # a link in the fact's own direction restates it only if it is nearly always right
MOST_REASONS = 5
PATHS_TRIED = 10  # for the evidence of one candidate; inverse and symmetric relations repeat a route


class PathTable(NamedTuple):
    """One entry for each path type of a model."""

    node: Ints
    length: Ints
    weight: Floats
    hiri_weight: Floats
    confidence: Floats
    restates: Flags
    wildcard: Ints  # the feature that takes its walk probability, or -1


def restating_paths(paths: PathModel, edge_type: int) -> Flags:
    """Which path types only restate a fact: its mirror, its inverse, a synonym, or a transitive step."""
    first, second, sizes = paths.steps[:, 0], paths.steps[:, 1], lengths(paths.steps)
    link = (sizes == 1) & (first != ANY)
    opposite = link & (is_backward(first) != is_backward(edge_type))
    transitive = (sizes == 2) & (first == edge_type) & (second == edge_type)
    return ((opposite | transitive) & (paths.confidences >= TRUSTED_LINK)) | (link & (paths.confidences >= SAME_LINK))


@kernel
def _add_scores(walk: Walk, paths: PathTable, scores: Floats) -> None:
    for path, node in enumerate(paths.node):
        weight = paths.weight[path]
        for arrival in range(np.uint64(walk.node_start[node]), np.uint64(walk.node_start[node + 1])):
            scores[np.uint32(walk.arrivals.place[arrival])] += weight * np.sqrt(np.sqrt(walk.arrivals.mass[arrival]))


@inline_kernel
def _add_path(own: Floats, paths: PathTable, path: int, mass: float, premises: float) -> None:
    """Count one path type among a candidate's features."""
    root = np.sqrt(np.sqrt(mass))
    own[PATH_SCORE] += paths.weight[path] * root
    own[HIRI_GLOBAL] += paths.hiri_weight[path] * mass
    if paths.wildcard[path] >= 0:
        own[paths.wildcard[path]] = root
    if paths.wildcard[path] > 0:
        return
    confidence, length = paths.confidence[path] * premises, min(max(paths.length[path], 1), 3)
    own[SECOND] = max(own[SECOND], min(own[BEST], confidence))
    own[BEST] = max(own[BEST], confidence)
    own[PREMISES] = max(own[PREMISES], paths.confidence[path])
    own[NOISY_OR] -= np.log1p(-confidence)
    own[FLOW] += confidence * root * root
    own[BY_LENGTH + length - 1] = max(own[BY_LENGTH + length - 1], confidence)
    own[COUNT_2] += length == 2
    own[COUNT_LONG] += length > 2
    own[WEIGHT_BEST] = max(own[WEIGHT_BEST], paths.weight[path] * root)
    own[WEIGHT_WORST] = min(own[WEIGHT_WORST], paths.weight[path] * root)
    own[IMPLIED] = max(own[IMPLIED], 1.0 if paths.restates[path] else 0.0)


@kernel
def _fill(walk: Walk, paths: PathTable, places: Ints) -> Floats:
    features, row_of = np.zeros((len(places), len(FEATURES)), np.float32), rows_of(walk.candidates, places)
    best_rule = 0.0
    for path, node in enumerate(paths.node):
        best_rule = max(best_rule, paths.confidence[path])
        for arrival in range(np.uint64(walk.node_start[node]), np.uint64(walk.node_start[node + 1])):
            row = row_of[np.uint32(walk.arrivals.place[arrival])]
            if row >= 0:
                _add_path(features[row], paths, path, walk.arrivals.mass[arrival], walk.arrivals.confidence[arrival])
    for row in range(len(places)):
        features[row, BEST_RULE] = best_rule
        # So far it holds the best confidence that the candidate would have if all of the paths' facts were sure.
        features[row, PREMISES] = features[row, BEST] / features[row, PREMISES] if features[row, PREMISES] > 0 else 1
    return features


@kernel
def _first_arrivals(walk: Walk, nodes: Ints, places: Ints, count: int) -> Ints:
    """int64 [places, count, 2]: for each place, the first of the nodes that reach it, with the arrival; then -1."""
    found, filled = np.full((len(places), count, 2), -1), np.zeros(len(places), np.int64)
    row_of = rows_of(walk.candidates, places)
    for number, node in enumerate(nodes):
        for arrival in range(walk.node_start[node], walk.node_start[node + 1]):
            row = row_of[walk.arrivals.place[arrival]]
            if row >= 0 and filled[row] < count:
                found[row, filled[row], 0], found[row, filled[row], 1] = number, arrival
                filled[row] += 1
    return found


class Paths(Signal):
    """Walk probabilities and records of the learned path types, summed up for each candidate."""

    name = "paths"
    features = FEATURES

    def __init__(self, context: SignalContext) -> None:
        super().__init__(context)
        model, self._walk = context.paths, context.walker.walk
        sizes, confidences = lengths(model.steps), model.confidences
        named = model.steps[:, 0] >= 0
        self._table = table = PathTable(
            context.walker.trie.path_node,
            sizes,
            context.path_weights,
            model.hiri_weights,
            confidences,
            restating_paths(model, context.edge_type),
            np.where(named, -1, sizes),
        )
        self._trusted_links = table.node[named & (sizes == 1) & (confidences >= TRUSTED_LINK)].tolist()
        shown = np.flatnonzero((model.steps[:, 0] != ANY) & (model.hits > 1))
        self._shown = shown[np.argsort(-(confidences * SHORTER_IS_BETTER**sizes)[shown], kind="stable")]
        self._shown_nodes = table.node[self._shown]

    def propose(self, query: Query) -> None:
        self.context.walker.walk_paths(query)

    def add_scores(self, query: Query, weights: Floats, scores: Floats) -> None:
        _add_scores(self._walk, self._table, scores)

    def fill(self, query: Query, places: Ints) -> Floats:
        return _fill(self._walk, self._table, places)

    def favourites(self) -> Ints:
        """Those with a trusted direct link: the shortlist seldom meets such links in training, and underrates them."""
        starts = self._walk.node_start
        linked = [self._walk.arrivals.place[starts[node] : starts[node + 1]] for node in self._trusted_links]
        return np.concatenate(linked) if linked else NO_EDGES

    def explain(self, query: Query, places: Ints, weights: Floats) -> list[list[Reason]]:
        found = _first_arrivals(self._walk, self._shown_nodes, places, PATHS_TRIED)
        return [self._reasons(arrivals) for arrivals in found.tolist()]

    def _reasons(self, arrivals: list[list[int]]) -> list[Reason]:
        model, table = self.context.paths, self._table
        reasons: dict[tuple[int, ...], Reason] = {}
        for number, arrival in arrivals:
            path = self._shown[number] if number >= 0 else -1
            if path < 0 or (reasons and table.confidence[path] < STRONG) or len(reasons) == MOST_REASONS:
                break
            stops = tuple(trace(self._walk, arrival))
            # A walk that loops explains nothing that a shorter one does not.
            if stops in reasons or len(set(stops)) < len(stops):
                continue
            edge_types = [step for step in model.steps[path].tolist() if step != END]
            edges = tuple(
                Edge(one, step, other) for (one, other), step in zip(pairwise(stops), edge_types, strict=True)
            )
            effect = float(table.weight[path] * self._walk.arrivals.mass[arrival] ** 0.25)
            reasons[stops] = Reason(
                float(table.confidence[path] * self._walk.arrivals.confidence[arrival]),
                partial(self._describe, path, stops[0], edges),
                edges,
                # HiRi alone has no such weights, and the re-ranker makes up for those of direct links.
                effect if table.weight.any() and len(edges) > 1 else 1.0,
                len(edges),
            )
        return list(reasons.values())

    def _describe(self, path: int, entity: int, edges: tuple[Edge, ...], wording: Wording) -> str:
        if is_backward(self.context.edge_type):
            edges = tuple(edge.reversed() for edge in reversed(edges))
        chain = wording.chain(edges) if edges else f"{wording.entity(entity)} itself"
        return f"{chain} (right {self.context.paths.hits[path]} times in {self.context.paths.totals[path]})"
