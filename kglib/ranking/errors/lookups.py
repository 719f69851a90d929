"""The features that need no walk: what kind of entity each end is, and how else the two are linked."""

from typing import NamedTuple

import numpy as np

from kglib.arrays import Flags, Floats, Ints
from kglib.graph.adjacency import Graph, edge_range, find_sorted, visible_count
from kglib.graph.edge_types import backward, forward, inverse
from kglib.graph.roles import LARGE_COUNT, SMOOTHING
from kglib.jit import inline_kernel, kernel
from kglib.ranking.errors.survey import Survey

END_NAMES = (
    *("degree", "opposite_degree", "all_degree", "edge_types"),
    *("fit_best", "fit_worst", "fit_mean", "fit_usual", "opposite_fit_best", "opposite_fit_mean"),
)
DEGREE, OPPOSITE_DEGREE, ALL_DEGREE, EDGE_TYPES, BEST, WORST, MEAN, USUAL, OPPOSITE_BEST, OPPOSITE_MEAN = range(10)
LINK_NAMES = ("has_mirror", "has_reverse", "other_links", "link_best", "link_worst")
HAS_MIRROR, HAS_REVERSE, OTHER_LINKS, LINK_BEST, LINK_WORST = range(5)


class Cases(NamedTuple):
    """Facts of one relation, stored or planted."""

    heads: Ints  # int64
    tails: Ints  # int64
    replaced: Ints  # int64 [cases, 4], each row sorted: the edges that a planted error takes the place of, or -1
    mirrored: Flags  # a planted error that is taken to be stored under the relation's mirror too

    @classmethod
    def stored(cls, heads: Ints, tails: Ints) -> "Cases":
        """Facts that take nothing's place."""
        return cls(heads, tails, np.full((len(heads), 4), -1), np.zeros(len(heads), np.bool_))

    def turned(self) -> "Cases":
        """The same, seen from their tails."""
        return self._replace(heads=self.tails, tails=self.heads)


@inline_kernel
def _without_own(count: float, own: bool) -> float:
    """Takes a fact out of a small count. In a large one, trees would tell stored from planted by the exact value."""
    return max(count - 1, 0.0) if own and count < LARGE_COUNT else count


@inline_kernel
def _has(graph: Graph, entity: int, edge_type: int) -> bool:
    first, last = edge_range(graph, entity, edge_type)
    return last > first


@kernel
def _end_features(graph: Graph, cases: Cases, edge_type: int, sharing: Floats, opposite: Floats) -> Floats:
    features = np.zeros((len(cases.heads), len(END_NAMES)), np.float32)
    for case, entity in enumerate(cases.heads):
        row, weights = features[case], 0.0
        member, opposite_member = _has(graph, entity, edge_type), _has(graph, entity, inverse(edge_type))
        row[WORST] = 1
        for group in range(graph.entity_start[entity], graph.entity_start[entity + 1]):
            other, first, last = graph.group_edge_type[group], graph.group_start[group], graph.group_start[group + 1]
            edges = visible_count(cases.replaced[case], first, last)
            link = find_sorted(graph.neighbour, first, last, cases.tails[case])
            if link >= 0:
                edges -= visible_count(cases.replaced[case], link, link + 1)
            if edges == 0:
                continue
            row[ALL_DEGREE] += edges
            if other == edge_type:
                row[DEGREE] = edges
                continue
            if other == inverse(edge_type):
                row[OPPOSITE_DEGREE] = edges
            peers = graph.member_start[other + 1] - graph.member_start[other] - 1
            fitting, weight = min(_without_own(sharing[other], member), peers), np.sqrt(edges)
            opposing = min(_without_own(opposite[other], opposite_member), peers) / (peers + SMOOTHING)
            row[EDGE_TYPES] += 1
            row[BEST] = max(row[BEST], fitting / (peers + SMOOTHING))
            row[WORST] = min(row[WORST], (fitting + 1) / (peers + SMOOTHING))
            row[MEAN] += weight * fitting / (peers + SMOOTHING)
            row[USUAL] += weight * fitting
            row[OPPOSITE_BEST] = max(row[OPPOSITE_BEST], opposing)
            row[OPPOSITE_MEAN] += weight * opposing
            weights += weight
        if weights > 0:
            row[MEAN] /= weights
            row[OPPOSITE_MEAN] /= weights
            row[USUAL] /= weights * max(graph.member_start[edge_type + 1] - graph.member_start[edge_type], 1)
    return features


def end_features(graph: Graph, survey: Survey, cases: Cases) -> dict[str, Floats]:
    """Each end's degrees, and how often entities with its other edge types stand at that end, or at the opposite one.

    No link between the two ends counts, nor does a replaced edge.
    """
    heads = _end_features(graph, cases, forward(survey.relation), survey.sharing[0], survey.sharing[1])
    tails = _end_features(graph, cases.turned(), backward(survey.relation), survey.sharing[1], survey.sharing[0])
    return {
        f"{end}_{name}": table[:, column]
        for end, table in (("head", heads), ("tail", tails))
        for column, name in enumerate(END_NAMES)
    }


@kernel
def _link_features(graph: Graph, cases: Cases, edge_type: int, mirror: int, linked: Floats, sizes: Ints) -> Floats:
    features = np.zeros((len(cases.heads), len(LINK_NAMES)), np.float32)
    for case, head in enumerate(cases.heads):
        row, tail = features[case], cases.tails[case]
        first, last = edge_range(graph, head, edge_type)
        stored = find_sorted(graph.neighbour, first, last, tail) >= 0
        row[LINK_WORST] = 1
        for group in range(graph.entity_start[head], graph.entity_start[head + 1]):
            other = graph.group_edge_type[group]
            link = find_sorted(graph.neighbour, graph.group_start[group], graph.group_start[group + 1], tail)
            present = link >= 0 and visible_count(cases.replaced[case], link, link + 1) > 0
            if not present or other == edge_type or (head == tail and other == inverse(edge_type)):
                continue
            if other == inverse(edge_type):
                row[HAS_REVERSE] = 1
            if other == mirror:
                row[HAS_MIRROR] = 1
            elif other != inverse(edge_type):
                together = min(_without_own(linked[other], stored), sizes[other] - 1)
                row[OTHER_LINKS] += 1
                row[LINK_BEST] = max(row[LINK_BEST], together / (sizes[other] + 1))
                row[LINK_WORST] = min(row[LINK_WORST], (together + 1) / (sizes[other] + 1))
        if cases.mirrored[case]:
            row[HAS_MIRROR] = 1
            row[HAS_REVERSE] = max(row[HAS_REVERSE], 1.0 if mirror == inverse(edge_type) else 0.0)
    return features


def link_features(graph: Graph, survey: Survey, cases: Cases) -> dict[str, Floats]:
    """The pair's other links, and how often such a link goes with the relation."""
    table = _link_features(graph, cases, forward(survey.relation), survey.mirror, survey.linked, survey.sizes)
    return dict(zip(LINK_NAMES, table.T, strict=True))
