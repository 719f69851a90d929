"""Path types as a trie, so that a walk takes a shared prefix once."""

from typing import NamedTuple

import numpy as np

from kglib.arrays import Ints
from kglib.graph.edge_types import inverse
from kglib.hiri.settings import LONGEST_PATH, WalkSettings

END = -2  # pads a path type to LONGEST_PATH edge types
FIRST_STEP_FACTOR = 16  # a direct link is often decisive, even for a hub
PASSING_FACTOR = 4  # a step at which no path ends only has to fill the next frontier


class Trie(NamedTuple):
    """Nodes in order of depth. Node 0 is the path of no steps, which reaches the query's own entity."""

    parent: Ints  # int32 [nodes]
    edge_type: Ints  # int32 [nodes]
    budget: Ints  # int32 [nodes]: the edges that the step may take; negative where no path goes on from it
    path_node: Ints  # int32 [paths]


def pad(*paths: tuple[int, ...]) -> Ints:
    """int32 [paths, LONGEST_PATH]: path types in their array form."""
    rows = [(*path, *[END] * (LONGEST_PATH - len(path))) for path in paths]
    return np.array(rows, np.int32).reshape(-1, LONGEST_PATH)


def lengths(paths: Ints) -> Ints:
    """The number of steps of each path type."""
    return (paths != END).sum(axis=1)


def reverse(paths: Ints) -> Ints:
    """The same path types, walked from their other end."""
    source = lengths(paths)[:, None] - 1 - np.arange(LONGEST_PATH)
    edge_types = np.take_along_axis(paths, np.maximum(source, 0), axis=1)
    return np.where(source < 0, END, inverse(edge_types)).astype(np.int32)


def build_trie(paths: Ints, settings: WalkSettings) -> Trie:
    """`paths` is int32 [paths, LONGEST_PATH]."""
    parents, edge_types, nodes = [np.zeros(1, np.int64)], [np.zeros(1, np.int64)], 1
    path_node = np.zeros(len(paths), np.int64)
    for steps in paths.T:
        going = steps != END
        keys, child = np.unique(path_node[going] << 32 | (steps[going] - END), return_inverse=True)
        path_node[going] = nodes + child
        nodes += len(keys)
        parents.append(keys >> 32)
        edge_types.append((keys & 0xFFFFFFFF) + END)
    parent = np.concatenate(parents)
    budget = np.full(nodes, min(settings.edges, PASSING_FACTOR * settings.frontier))
    budget[path_node] = settings.edges * np.where(parent[path_node] == 0, FIRST_STEP_FACTOR, 1)
    budget = np.minimum(budget, 2**30) * np.where(np.bincount(parent, minlength=nodes) > 0, 1, -1)
    return Trie(*(column.astype(np.int32) for column in (parent, np.concatenate(edge_types), budget, path_node)))
