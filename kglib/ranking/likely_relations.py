"""Chooses the relations that are worth judging between two entities."""

from collections import Counter

from kglib.graph.adjacency import Graph
from kglib.graph.edge_types import backward, forward, relation_of

PEERS = 8  # entities looked at for each edge type that an end has
SMOOTHING = 0.01  # so that a relation which suits one end only comes before one that suits neither


def likely_relations(graph: Graph, head: int, tail: int, count: int) -> list[int]:
    """Those that join the two already, then those that they, or entities like them, have at the right end."""
    around_head, around_tail = _edge_types_around(graph, head), _edge_types_around(graph, tail)
    joining = {edge_type for edge_type in _edge_types_of(graph, head) if tail in graph.neighbours(head, edge_type)}

    def fit(relation: int) -> tuple[bool, float]:
        suits = (around_head[forward(relation)] + SMOOTHING) * (around_tail[backward(relation)] + SMOOTHING)
        return forward(relation) in joining, suits

    return sorted(range(relation_of(graph.edge_types)), key=fit, reverse=True)[:count]


def _edge_types_of(graph: Graph, entity: int) -> list[int]:
    return graph.group_edge_type[graph.entity_start[entity] : graph.entity_start[entity + 1]].tolist()


def _edge_types_around(graph: Graph, entity: int) -> Counter[int]:
    """How often each edge type occurs on entities that share one with this entity. Its own count most."""
    own = _edge_types_of(graph, entity)
    counts = Counter(dict.fromkeys(own, PEERS * len(own)))
    for edge_type in own:
        members = graph.members(edge_type)
        for peer in members[:: max(1, len(members) // PEERS)].tolist():
            counts.update(_edge_types_of(graph, peer))
    return counts
