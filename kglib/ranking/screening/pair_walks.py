"""The walk probabilities of HiRi's Eq. 3 for one pair at a time, along paths of two or three steps.

The walks from both ends meet in the middle, so the cost does not depend on how many other entities a path reaches.
No walk passes either end, and so none can use the pair's own fact.
"""

import numpy as np

from kglib.arrays import Floats, Ints
from kglib.graph.adjacency import Graph, edge_range, lower_bound
from kglib.graph.edge_types import inverse
from kglib.hiri.trie import END
from kglib.jit import inline_kernel, int64, kernel

OUTER_EDGES = 12  # of a path of three; a sample of these, and of the next, stands for all
MEETING_EDGES = 48
Range = tuple[int, int]  # of edges


@inline_kernel
def _size(edges: Range) -> int:
    return edges[1] - edges[0]


@inline_kernel
def _meeting(graph: Graph, one: Range, other: Range, leaving: int, ends: tuple[int, int]) -> float:
    """Over the entities that both ranges lead to, the sum of the chances to take a given edge of the type `leaving`."""
    fewer, more = (one, other) if _size(one) <= _size(other) else (other, one)
    taken, position, total = min(_size(fewer), MEETING_EDGES), more[0], 0.0
    for edge in range(fewer[0], fewer[0] + taken):
        middle = int64(graph.neighbour[edge])
        position = lower_bound(graph.neighbour, position, more[1], middle)
        if position < more[1] and graph.neighbour[position] == middle and middle != ends[0] and middle != ends[1]:
            total += 1 / _size(edge_range(graph, middle, leaving))
    return total * _size(fewer) / max(taken, 1)


@inline_kernel
def _probability(graph: Graph, steps: Ints, ends: tuple[int, int]) -> float:
    first, second, third = int64(steps[0]), int64(steps[1]), int64(steps[2])
    starts = edge_range(graph, ends[0], first)
    finishes = edge_range(graph, ends[1], inverse(second if third == END else third))
    if _size(starts) == 0 or _size(finishes) == 0:
        return 0.0
    if third == END:
        return _meeting(graph, starts, finishes, second, ends) / _size(starts)
    from_start = _size(starts) <= _size(finishes)
    outer, total = starts if from_start else finishes, 0.0
    taken = min(_size(outer), OUTER_EDGES)
    for edge in range(outer[0], outer[0] + taken):
        entity = int64(graph.neighbour[edge])
        if entity == ends[0] or entity == ends[1]:
            continue
        if from_start:
            onward = edge_range(graph, entity, second)
            total += _meeting(graph, onward, finishes, third, ends) / max(_size(onward), 1)
        else:
            earlier = edge_range(graph, entity, inverse(second))
            total += _meeting(graph, earlier, starts, second, ends) / _size(edge_range(graph, entity, third))
    return total * _size(outer) / taken / _size(starts)


@kernel
def walk_probabilities(graph: Graph, entities: Ints, others: Ints, paths: Ints) -> Floats:
    """float32 [pairs, paths]: from each entity to the other beside it. Confidences are left out."""
    probabilities = np.zeros((len(entities), len(paths)), np.float32)
    for pair, entity in enumerate(entities):
        for path in range(len(paths)):
            probabilities[pair, path] = _probability(graph, paths[path], (entity, others[pair]))
    return probabilities
