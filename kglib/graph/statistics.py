"""What kind of relation each is: its category, and the twin that repeats it."""

import numpy as np

from kglib.graph.adjacency import Graph, linking_groups
from kglib.graph.edge_types import is_backward
from kglib.graph.sampling import sample_edges

MANY = 1.5  # the paper's δ
CATEGORIES = ("1:1", "1:M", "M:1", "M:M")
TWIN_SHARE = 0.98
TWIN_SAMPLE = 400
TWIN_LEAST_FACTS = 10


def category(facts: int, heads: int, tails: int) -> str:
    """HiRi's Eq. 1 and 2: a side is M where it averages δ or more entities for each one on the other side."""
    return f"{'M' if facts >= MANY * max(tails, 1) else 1}:{'M' if facts >= MANY * max(heads, 1) else 1}"


def find_twin(graph: Graph, edge_type: int, random: np.random.Generator) -> int:
    """The backward edge type that holds nearly the same pairs as a forward one (its own, if it is symmetric), or -1."""
    entities, answers = sample_edges(graph, edge_type, TWIN_SAMPLE, random)
    if len(entities) < TWIN_LEAST_FACTS:
        return -1
    facts = graph.degrees(edge_type).sum()
    shared = np.bincount(graph.group_edge_type[linking_groups(graph, entities, answers)[:, 0]])
    for twin in np.flatnonzero(shared >= TWIN_SHARE * len(entities)).tolist():
        if is_backward(twin) and TWIN_SHARE * graph.degrees(twin).sum() <= facts:
            return twin
    return -1
