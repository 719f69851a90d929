"""A steady sample of an edge type's facts, from which signals count what its two ends are usually like."""

from typing import NamedTuple

import numpy as np

from kglib.arrays import Ints
from kglib.graph.adjacency import Graph, edge_range
from kglib.graph.steady import sample_group, sampled_edge
from kglib.jit import kernel

MOST_PER_ASKER = 16  # so that a few hubs do not make the whole sample, unless there is nothing else


class Pairs(NamedTuple):
    """Facts, in the order of their askers."""

    askers: Ints  # int64
    answers: Ints  # int64


@kernel
def sample_pairs(graph: Graph, edge_type: int, count: int) -> Pairs:
    """Up to `count` facts of the first members, which are a random sample since ids follow the names' hashes."""
    members = graph.member[graph.member_start[edge_type] : graph.member_start[edge_type + 1]]
    pairs, used = Pairs(np.empty(count, np.int64), np.empty(count, np.int64)), 0
    most = max(MOST_PER_ASKER, count // max(len(members), 1)) if len(members) < count else 2
    for member in members[:count]:
        first, last = edge_range(graph, member, edge_type)
        sample = sample_group(graph, member, first, last, min(most, count - used))
        for number in range(sample.count):
            pairs.askers[used], pairs.answers[used] = member, graph.neighbour[sampled_edge(sample, number)]
            used += 1
    return Pairs(pairs.askers[:used], pairs.answers[:used])


def mismatched(pairs: Pairs, turns: int) -> Pairs:
    """Each asker with the answers of `turns` other facts: what pairs would be like if the relation told nothing."""
    count = len(pairs.askers)
    shifts = 1 + (2 * np.arange(turns) + 1) * (count - 1) // (2 * turns)
    return Pairs(
        np.repeat(pairs.askers, turns), pairs.answers[(np.arange(count)[:, None] + shifts).ravel() % max(count, 1)]
    )
