"""Finds the edges that lie on a cycle, or would close one."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from kglib.arrays import Flags, Ints
from kglib.graph.adjacency import Graph, edge_range
from kglib.graph.building import append_array, map_array
from kglib.graph.index import Index, unpack_once
from kglib.graph.sampling import all_edges
from kglib.jit import int64, kernel


class StrongComponents:
    """Of some edge types' edges. They are computed once for each machine, on the entities that have such an edge."""

    def __init__(self, index: Index, edge_types: Sequence[int]) -> None:
        def unpack(target: Path) -> None:
            from scipy.sparse import csgraph, csr_array  # slow to load

            ends = np.concatenate([part for own in edge_types for part in all_edges(index.graph, own)], axis=1)
            members, places = np.unique(ends.ravel(), return_inverse=True)
            sources, targets = places.reshape(2, -1)
            links = csr_array((np.ones(len(sources), np.bool_), (sources, targets)), (len(members), len(members)))
            links.sum_duplicates()  # SciPy 1.13.0 does not, and its search then never ends
            append_array(target / "members", members, np.int32)
            append_array(target / "components", csgraph.connected_components(links, connection="strong")[1], np.int32)

        name = hashlib.sha256(repr(sorted(edge_types)).encode()).hexdigest()[:16]
        folder = unpack_once(index.folder / f"{index.view_name}-components-{name}", unpack)
        self._members, self._components = (map_array(folder / file, np.int32) for file in ("members", "components"))

    def shared(self, sources: Ints, targets: Ints) -> Flags:
        """Whether each source and the target beside it lead to one another, or are the same."""
        return self._of(sources) == self._of(targets)

    def _of(self, entities: Ints) -> Ints:
        """An entity without such edges is a component of its own."""
        places = np.searchsorted(self._members, entities.astype(np.int32))
        is_member = places < len(self._members)
        is_member[is_member] = self._members[places[is_member]] == entities[is_member]
        components = -1 - entities.astype(np.int64)
        components[is_member] = self._components[places[is_member]]
        return components


@kernel
def leads_to(graph: Graph, edge_types: Ints, starts: Ints, goals: Ints) -> Flags:
    """Whether a chain of these edge types, of any length, leads from each start to its goal."""
    found = np.zeros(len(starts), np.bool_)
    seen_by, queue = np.zeros(len(graph.entity_start), np.int32), np.empty(len(graph.entity_start), np.int32)
    for row in range(len(starts)):
        seen_by[starts[row]], queue[0], done, waiting = row + 1, starts[row], 0, 1
        while done < waiting and seen_by[goals[row]] != row + 1:
            for edge_type in edge_types:
                first, last = edge_range(graph, int64(queue[done]), edge_type)
                for entity in graph.neighbour[first:last]:
                    if seen_by[entity] != row + 1:
                        seen_by[entity], queue[waiting] = row + 1, entity
                        waiting += 1
            done += 1
        found[row] = seen_by[goals[row]] == row + 1
    return found
