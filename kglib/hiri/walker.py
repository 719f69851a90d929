"""Runs HiRi's global and local walks for the queries of one edge type."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from kglib.arrays import Floats, Ints
from kglib.graph.adjacency import Graph, Query
from kglib.graph.candidates import MOST_CANDIDATES, Candidates, rows_of
from kglib.hiri.local import local_scores
from kglib.hiri.settings import WalkSettings
from kglib.hiri.trie import Trie, build_trie
from kglib.hiri.walks import Walk, begin, new_walk, walk_paths
from kglib.jit import kernel

Memory = TypeVar("Memory")


class Workspace:
    """A task's working memory. It is large, so all edge types share it, and each query overwrites the last."""

    def __init__(self) -> None:
        self.candidates = Candidates()
        self.walk = new_walk(self.candidates.slots)
        self.local_scores = np.zeros(MOST_CANDIDATES, np.float32)
        self._made: dict[Callable[[], Any], Any] = {}

    def memory(self, make: Callable[[], Memory]) -> Memory:
        """More working memory, made the first time that it is asked for."""
        if make not in self._made:
            self._made[make] = make()
        return self._made[make]


@kernel
def _path_probabilities(walk: Walk, trie: Trie, places: Ints) -> Floats:
    row_of = rows_of(walk.candidates, places)
    features = np.zeros((len(places), len(trie.path_node)), np.float32)
    for path, node in enumerate(trie.path_node):
        for arrival in range(walk.node_start[node], walk.node_start[node + 1]):
            row = row_of[walk.arrivals.place[arrival]]
            if row >= 0:
                features[row, path] = walk.arrivals.mass[arrival]
    return features


class Walker:
    """Walks some path types from one query's entity after another. What it reaches becomes a candidate."""

    def __init__(self, graph: Graph, steps: Ints, settings: WalkSettings, workspace: Workspace) -> None:
        self.graph, self.workspace, self.walk, self.candidates = graph, workspace, workspace.walk, workspace.candidates
        self.trie = build_trie(steps, settings)
        self.local_arrivals = 0, 0
        self._settings = settings

    def begin(self, query: Query) -> None:
        """Forget the last query and its candidates."""
        self.local_scores[:] = 0
        begin(self.graph, self.walk, query.entity)

    def walk_paths(self, query: Query) -> None:
        """Walk every path type. It comes before `walk_locally`."""
        walk_paths(self.graph, self.walk, query, self.trie, self._settings.frontier)

    def walk_locally(self, query: Query) -> None:
        """Walk inside the query's own relation, which fills `local_scores`."""
        scores = self.workspace.local_scores
        self.local_arrivals = local_scores(self.graph, self.walk, query, self._settings.local_edges, scores)

    @property
    def local_scores(self) -> Floats:
        """float32, by place: HiRi's g."""
        return self.workspace.local_scores[: len(self.candidates)]

    def path_probabilities(self, places: Ints) -> Floats:
        """float32 [places, paths]: HiRi's feature vectors x."""
        return _path_probabilities(self.walk, self.trie, places)
