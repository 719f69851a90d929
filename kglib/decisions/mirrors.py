"""Finds the relations that state a relation's facts the other way round."""

from collections.abc import Collection

import numpy as np

from kglib.graph.adjacency import edge_positions, linking_groups
from kglib.graph.edge_types import forward, is_backward, relation_of
from kglib.graph.index import Index
from kglib.graph.sampling import all_edges, sample_edges

SAMPLE = 400  # only proposes mirrors; their shares are then counted on all facts
LEAST_MIRRORED = 4
FREQUENT_SHARE = 0.5  # from here on a mirror is predicted readily, so that of a rejected fact must be kept out
KEPT_ABOVE = 0.8  # of the least share: a relation near it must not bring rejected facts back on some nights


def find_mirrors(index: Index, relation: int, least_share: float, earlier: Collection[str] = ()) -> list[str]:
    """Their names; a symmetric relation's own is among them. `earlier` are those found in the graph before this one."""
    graph, edge_type = index.graph, forward(relation)
    facts = int(graph.edge_counts[edge_type])
    heads, tails = sample_edges(graph, edge_type, SAMPLE, index.random(0, edge_type, "mirrors"))
    links = np.bincount(graph.group_edge_type[linking_groups(graph, heads, tails)[:, 0]], minlength=1)
    mirrors = []
    for other in filter(is_backward, np.flatnonzero(links > least_share * len(heads) / 2).tolist()):
        name = index.relations.names[relation_of(other)]
        mirrored = sum(
            int(((edge_positions(graph, heads, other, tails) >= 0) & (heads != tails)).sum())
            for heads, tails in all_edges(graph, edge_type)
        )
        needed = least_share * max(facts, int(graph.edge_counts[other])) * (KEPT_ABOVE if name in earlier else 1)
        if mirrored >= max(needed, LEAST_MIRRORED):
            mirrors.append(name)
    return mirrors
