"""The weights of stored facts, and the ranking of an entity's facts by them."""

from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np

from kglib.arrays import Floats, Ints
from kglib.graph.adjacency import Graph, degrees_of, edge_confidence, edge_origins, edge_ranges
from kglib.graph.building import append_array, map_array
from kglib.graph.edge_types import ANY, forward, is_backward, relation_of
from kglib.graph.index import Index, unpack_once
from kglib.jit import kernel
from kglib.kgipsl.facts import Facts, distinct_rows

QUANTILE_EDGES = 50_000


class Weights:
    """The weights of edges and entities. Like the index, the arrays are unpacked once for each machine, and mapped."""

    def __init__(self, index: Index) -> None:
        self.index, self.graph = index, index.graph

    def mentions(self, edges: Ints) -> Floats:
        """How often each edge's fact was given."""
        return self._mentions[edges] if len(self._mentions) else np.ones(len(edges))

    def confidences(self, edges: Ints) -> Floats:
        """The confidence of each edge's fact."""
        return self.graph.confidence[edges] if len(self.graph.confidence) else np.ones(len(edges))

    def of(self, edges: Ints, edge_types: Ints) -> Floats:
        """The paper's w, which it leaves undefined: mentions × confidence × the relation's rarity.

        Without the last, all facts of a plain graph would be equally important.
        """
        return self.mentions(edges) * self.confidences(edges) * self._rarity[relation_of(edge_types)]

    @cached_property
    def sizes(self) -> Ints:
        """The facts of each relation."""
        return self.graph.edge_counts[forward(np.arange(len(self.index.relations)))]

    @cached_property
    def _mentions(self) -> Floats:
        return self.index.edge_values("mentions")

    @cached_property
    def _rarity(self) -> Floats:
        return np.log1p(self.sizes.sum() / np.maximum(self.sizes, 1))

    @property
    def degrees(self) -> Floats:
        """The paper's WD, the weighted degree: the sum of the weights of an entity's edges."""
        return self._totals[0]

    @property
    def heaviest(self) -> Floats:
        """The weight of each entity's heaviest edge."""
        return self._totals[1]

    def quantile(self, share: float) -> float:
        """Of the edges' weights."""
        return float(np.quantile(self._some_weights, share, method="higher")) if len(self._some_weights) else 0.0

    @cached_property
    def _some_weights(self) -> Floats:
        edges = np.arange(0, len(self.graph.neighbour), 1 + len(self.graph.neighbour) // QUANTILE_EDGES)
        return self.of(edges, edge_origins(self.graph, edges)[1]).astype(np.float32)

    @cached_property
    def _totals(self) -> Floats:
        def unpack(target: Path) -> None:
            append_array(target / "totals", _add_up(self.graph, self._mentions, self._rarity), np.float32)

        folder = unpack_once(self.index.folder / f"{self.index.view_name}-totals", unpack)
        return map_array(folder / "totals", np.float32).reshape(2, -1)


@kernel
def _add_up(graph: Graph, mentions: Floats, rarity: Floats) -> Floats:
    """float32 [2, entities + 1]: the sum and the maximum of `Weights.of` over each entity's edges."""
    totals = np.zeros((2, len(graph.entity_start) - 1), np.float32)
    for entity in range(totals.shape[1]):
        total = heaviest = 0.0
        for group in range(graph.entity_start[entity], graph.entity_start[entity + 1]):
            for edge in range(graph.group_start[group], graph.group_start[group + 1]):
                claimed = (mentions[edge] if len(mentions) else 1.0) * edge_confidence(graph, edge)
                weight = claimed * rarity[relation_of(graph.group_edge_type[group])]
                total, heaviest = total + weight, max(heaviest, weight)
        totals[0, entity], totals[1, entity] = total, heaviest
    return totals


@lru_cache(2)
def weights_of(index: Index) -> Weights:
    """One for each index, so that a process keeps its mappings."""
    return Weights(index)


def importance(weights: Weights, entities: Ints, edge_types: Ints, edges: Ints) -> Floats:
    """KGIPSL's Eq. 4 to 7, for edges from an entity eₛ to its neighbours eₜ, up to a constant factor.

    Eq. 4: P(r, eₜ | eₛ) ∝ P(eₜ) × P(eₛ | eₜ) × P(r | eₛ, eₜ).
    Eq. 5: the entity prior P(eₜ) is in proportion to the edges of eₜ.
    Eq. 6: the affinity P(eₛ | eₜ) is the share of the weight at eₜ that lies between the two.
    Eq. 7: the strength P(r | eₛ, eₜ) is the relation's share of the mentions of facts between the two.

    The sums over the relations between two entities take in the given edges only.
    """
    targets = weights.graph.neighbour[edges].astype(np.int64)
    pairs, mentions = distinct_rows([entities << 32 | targets])[1], weights.mentions(edges)
    affinity = np.bincount(pairs, weights.of(edges, edge_types))[pairs] / np.maximum(weights.degrees[targets], 1e-30)
    return degrees_of(weights.graph, targets, ANY) * affinity * mentions / np.bincount(pairs, mentions)[pairs]


def important_facts(weights: Weights, entity: int, top: int) -> tuple[Facts, Floats]:
    """KGIPSL's Eq. 3: an entity's facts in the order of P(r, eₜ | eₛ), the most important first, with that share."""
    edges = np.arange(*edge_ranges(weights.graph, [entity], ANY)[:, 0])
    (entities, edge_types), targets = edge_origins(weights.graph, edges), weights.graph.neighbour[edges]
    scores = importance(weights, entities, edge_types, edges) * ((targets != entity) | ~is_backward(edge_types))
    order = np.lexsort((-weights.degrees[targets], -scores.round(5)))
    order = order[scores[order] > 0][:top]
    return Facts.of(entities, edge_types, targets).take(order), scores[order] / max(scores.sum(), 1e-30)
