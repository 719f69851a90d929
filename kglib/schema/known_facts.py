"""The facts that a check takes to be true while it judges one more."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from kglib.graph.adjacency import Graph, edge_positions
from kglib.graph.wording import Edge


class KnownFacts:
    """The stored facts, if a graph is given, and those that have been added."""

    def __init__(self, graph: Graph | None) -> None:
        self._graph = graph
        self._added: dict[tuple[int, int], dict[int, None]] = defaultdict(dict)  # in the order of adding

    def add(self, fact: Edge) -> None:
        """Take one more fact to be true."""
        for source, edge_type, target in (fact, fact.reversed()):
            self._added[source, edge_type][target] = None

    def edges(self, source: int, edge_types: Iterable[int]) -> Iterator[Edge]:
        """From one entity, one by one, so that a hub costs only as much as is read."""
        for edge_type in edge_types:
            for target in self._added.get((source, edge_type), ()):
                yield Edge(source, edge_type, target)
            if self._graph is not None:
                for stored in self._graph.neighbours(source, edge_type):
                    yield Edge(source, edge_type, int(stored))

    def __contains__(self, edge: Edge) -> bool:
        if edge.target in self._added.get((edge.source, edge.edge_type), ()):
            return True
        return self._graph is not None and bool(edge_positions(self._graph, [edge.source], *edge[1:])[0] >= 0)
