"""HiRi's local inference: random walks inside one relation."""

from kglib.arrays import Floats
from kglib.graph.adjacency import Graph, Query
from kglib.graph.edge_types import inverse
from kglib.hiri.walks import Walk, arrive, choose_frontier, depart
from kglib.jit import inner_kernel

EDGES_PER_ENTITY = 8  # finding an entity's edges costs about as much as following this many


@inner_kernel
def local_scores(graph: Graph, walk: Walk, query: Query, budget: int, scores: Floats) -> tuple[int, int]:
    """HiRi's Eq. 8 and 9: the query's row of M = (Dₕ⁻¹A)(Dₜ⁻¹Aᵀ)(Dₕ⁻¹A), written to `scores` by place.

    The row is multiplied through the three sparse factors in turn, so M is never held. Returns the range of the last
    step's arrivals.
    """
    rows = walk.node_start[0], walk.node_start[0] + 1
    for step in range(3):
        edge_type = inverse(query.edge_type) if step == 1 else query.edge_type
        size = choose_frontier(graph, walk, rows, 1 + budget // EDGES_PER_ENTITY)
        count = depart(graph, walk, query.hidden, size, edge_type, len(graph.neighbour))
        first = walk.arrivals.used[0]
        arrive(graph, walk, query.hidden, count, budget, True)
        rows = first, walk.arrivals.used[0]
    for arrival in range(rows[0], rows[1]):
        scores[walk.arrivals.place[arrival]] = walk.arrivals.mass[arrival]
    return rows
