"""What a relation's facts are usually like, counted on bounded samples."""

from typing import NamedTuple

import numpy as np
from rapidfuzz import fuzz, process

from kglib.arrays import Floats, Ints
from kglib.graph.adjacency import Graph, linking_groups
from kglib.graph.edge_types import backward, forward, is_backward
from kglib.graph.index import Index
from kglib.graph.roles import role_of
from kglib.graph.sampling import sample_edges

SAMPLED_FACTS = 2000
LEAST_MIRROR_SHARE = 0.25
MOST_REVERSE_SHARE = 0.25  # in a relation that holds both ways more often, a reversed fact is no error
ENDS = ("head", "tail")
STATISTICS = (
    *("relation_facts", "mirror_share", "reverse_share", "loop_share", "usual_name_similarity"),
    *(f"{end}_{name}" for end in ENDS for name in ("single_share", "new_share", "mean_degree", "both_ends_share")),
)


class Survey(NamedTuple):
    """One relation's counts. In arrays of two rows, the first is for its heads and the second for its tails."""

    relation: int
    sizes: Ints  # [edge types]: the facts of each
    sharing: Floats  # [2, edge types]: the entities at that end that also have each edge type
    linked: Floats  # [edge types]: the facts whose head is also linked to their tail under each other edge type
    mirror: int  # the edge type that repeats many of its facts the other way round, or -1
    single: Floats  # [2]: the share of the entities at that end that have exactly one fact
    statistics: dict[str, float]  # by `STATISTICS`: the features that are the same for all its facts

    @property
    def edge_types(self) -> tuple[int, int]:
        """Those that lead from its heads, and from its tails."""
        return forward(self.relation), backward(self.relation)


def name_similarity(index: Index, entities: Ints, others: Ints) -> Floats:
    """From 0 to 100, for each entity and the one beside it, by label or else by name; -1 where the other is -1."""
    texts = [index.entities.all_readable(np.maximum(side, 0)) for side in (entities, others)]
    return np.where(others < 0, -1, process.cpdist(texts[0], texts[1], scorer=fuzz.ratio))


def _linked(graph: Graph, relation: int, heads: Ints, tails: Ints) -> Floats:
    edge_types = graph.group_edge_type[linking_groups(graph, heads, tails)[:, 0]]
    return np.bincount(edge_types[edge_types != forward(relation)], minlength=graph.edge_types) / len(heads)


def survey_of(index: Index, relation: int, seed: int) -> Survey:
    """Count what the detector compares a fact with. The relation must have a fact."""
    graph, ends = index.graph, (forward(relation), backward(relation))
    heads, tails = sample_edges(graph, ends[0], SAMPLED_FACTS, index.random(seed, ends[0], "survey"))
    facts, shares = graph.edge_counts[ends[0]], _linked(graph, relation, heads, tails)
    single = np.array([graph.single_count(end) / len(graph.members(end)) for end in ends])
    sharing = np.array([role_of(graph, end).having for end in ends], np.float64)
    reversing = np.where(is_backward(np.arange(graph.edge_types)), shares, 0)
    mirror = int(np.argmax(reversing / np.maximum(graph.edge_counts, facts)))
    statistics = {
        "relation_facts": facts,
        "mirror_share": reversing[mirror],
        "reverse_share": shares[ends[1]],
        "loop_share": np.mean(heads == tails),
        "usual_name_similarity": name_similarity(index, heads, tails).mean(),
    }
    for side, end in enumerate(ENDS):
        members = len(graph.members(ends[side]))
        statistics[f"{end}_single_share"] = single[side]
        statistics[f"{end}_new_share"] = max(single[side] * members, 0.5) / facts
        statistics[f"{end}_mean_degree"] = facts / members
        statistics[f"{end}_both_ends_share"] = sharing[side, ends[1 - side]] / members
    numbers = {name: float(value) for name, value in statistics.items()}
    mirror = mirror if reversing[mirror] >= LEAST_MIRROR_SHARE else -1
    return Survey(relation, graph.edge_counts, sharing, shares * facts, mirror, single, numbers)
