"""Samples that a query takes of a large group of edges. They change by one edge when the group gains one.

Ids rise with the hashes of the names, so any run of a sorted group is a random sample of it. Each entity takes the run
that follows its own id, which favours no neighbour overall and does not move when other entities come or go.
"""

from typing import NamedTuple

import numpy as np

from kglib.graph.adjacency import Graph, lower_bound
from kglib.jit import inline_kernel, int64


class EdgeSample(NamedTuple):
    """Some of the positions from `first` to `last`: `count` of them, `stride` apart from `start` on, in a circle."""

    first: int
    last: int
    count: int  # type: ignore[assignment]
    start: int
    stride: float


@inline_kernel
def sample_group(graph: Graph, entity: int, first: int, last: int, most: int) -> EdgeSample:
    """Up to `most` of the entity's edges from `first` to `last`."""
    first, last, most = int64(first), int64(last), int64(most)
    if last - first <= most:
        return EdgeSample(first, last, last - first, first, 1.0)
    if graph.in_hash_order:
        return EdgeSample(first, last, most, lower_bound(graph.neighbour, first, last, entity), 1.0)
    stride = (last - first) / max(most, 1)  # a run of names would be no random sample
    return EdgeSample(first, last, most, first + int64(stride / 2), stride)


@inline_kernel
def sampled_edge(sample: EdgeSample, number: int) -> int:
    """The position of one of the sample's edges."""
    edge = sample.start + (number if sample.stride == 1 else int64(number * sample.stride))
    return edge if edge < sample.last else edge - (sample.last - sample.first)


@inline_kernel
def spaced(first: int, last: int, count: int, number: int) -> int:
    """One of `count` evenly spaced positions from `first` to `last`."""
    return first + number if count == last - first else first + (2 * number + 1) * (last - first) // (2 * count)


@inline_kernel
def hash_fraction(graph: Graph, entity: int, salt: int) -> float:
    """A number from 0 to 1 that depends only on the entity's name and the salt."""
    mixed = np.uint64(graph.key[min(entity, len(graph.key) - 1)] ^ salt) * np.uint64(0x9E3779B97F4A7C15)
    mixed = (mixed ^ (mixed >> np.uint64(32))) * np.uint64(0xBF58476D1CE4E5B9)
    return int64(mixed >> np.uint64(40)) / 2.0**24
