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


def strong_components(index: Index, edge_types: Sequence[int]) -> Ints:
    """int32 [entities]: two entities share a number if each leads to the other. Computed once for each machine."""

    def unpack(target: Path) -> None:
        from scipy.sparse import csgraph, csr_array  # slow to load

        graph, size = index.graph, len(index.entities)
        sources, targets = np.concatenate([part for own in edge_types for part in all_edges(graph, own)], axis=1)
        links = csr_array((np.ones(len(sources), np.bool_), (sources, targets)), (size, size))
        links.sum_duplicates()  # SciPy 1.13.0 does not, and its search then never ends
        append_array(target / "components", csgraph.connected_components(links, connection="strong")[1], np.int32)

    name = hashlib.sha256(repr(sorted(edge_types)).encode()).hexdigest()[:16]
    return map_array(unpack_once(index.folder / f"{index.view_name}-cycles-{name}", unpack) / "components", np.int32)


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
