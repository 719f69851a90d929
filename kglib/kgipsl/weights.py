"""The weights of stored facts, and the ranking of an entity's facts by them (KGIPSL's Eq. 3 to 7)."""

from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.parquet as pq

from kglib.arrays import Floats, Ints
from kglib.columns import PARTS
from kglib.graph.building import append_array, map_array
from kglib.graph.edge_types import ANY, forward, relation_of
from kglib.graph.index import Index, unpack_once
from kglib.kgipsl.facts import Facts, distinct_rows, edge_origins, edge_positions, edge_ranges
from kglib.store.files import parquet_batches

GIVEN = ("mentions", "confidence")
BLOCK = 1 << 22
QUANTILE_EDGES = 50_000


class Weights:
    """What the index leaves out. Like it, the arrays are unpacked once for each machine, and memory-mapped."""

    def __init__(self, index: Index) -> None:
        self.index, self.graph = index, index.graph
        self._view = "training" if index.files.held_out else "whole"

    def mentions(self, edges: Ints) -> Floats:
        return self._given["mentions"][edges] if "mentions" in self._given else np.ones(len(edges))

    def confidences(self, edges: Ints) -> Floats:
        return self._given["confidence"][edges] if "confidence" in self._given else np.ones(len(edges))

    def of(self, edges: Ints, edge_types: Ints) -> Floats:
        """w of Eq. 6: mentions × confidence × the relation's rarity. Without the last, Eq. 4 is 1 on a plain graph."""
        return self.mentions(edges) * self.confidences(edges) * self._rarity[relation_of(edge_types)]

    @cached_property
    def sizes(self) -> Ints:
        """The facts of each relation."""
        return np.array([self.graph.degrees(edge_type).sum() for edge_type in range(0, self.graph.edge_types, 2)])

    @cached_property
    def _rarity(self) -> Floats:
        return np.log1p(self.sizes.sum() / np.maximum(self.sizes, 1))

    @property
    def degrees(self) -> Floats:
        """WD of Eq. 10: the sum of each entity's weights."""
        return self._totals[0]

    @property
    def heaviest(self) -> Floats:
        """The weight of each entity's heaviest edge."""
        return self._totals[1]

    def quantile(self, share: float) -> float:
        """Of the edges' weights."""
        edges = np.arange(0, len(self.graph.neighbour), 1 + len(self.graph.neighbour) // QUANTILE_EDGES)
        weights = self.of(edges, edge_origins(self.graph, edges)[1]).astype(np.float32)
        return float(np.quantile(weights, share, method="higher")) if len(edges) else 0.0

    @cached_property
    def _given(self) -> dict[str, Floats]:
        """By edge, those of GIVEN that are not 1 throughout."""
        files = self.index.files.facts

        def unpack(target: Path) -> None:
            for name in (name for name in GIVEN if any(_varies(file, name) for file in files)):
                values = np.memmap(target / name, np.float32, "w+", shape=max(len(self.graph.neighbour), 1))
                for batch in parquet_batches(files, [*PARTS, name]):
                    heads, relations, tails, given = (batch[part].to_numpy() for part in (*PARTS, name))
                    for ends in ((heads, forward(relations), tails), (tails, 2 * relations + 1, heads)):
                        edges = edge_positions(self.graph, *ends)
                        values[edges[edges >= 0]] = given[edges >= 0]
                values.flush()

        folder = unpack_once(self.index.folder / f"{self._view}-given", unpack)
        return {file.name: map_array(file, np.float32) for file in folder.iterdir()}

    @cached_property
    def _totals(self) -> Floats:
        def unpack(target: Path) -> None:
            totals, count = np.zeros((2, self.graph.entities + 1)), len(self.graph.neighbour)
            for first in range(0, count, BLOCK):
                edges = np.arange(first, min(first + BLOCK, count))
                entities, edge_types = edge_origins(self.graph, edges)
                weights = self.of(edges, edge_types)
                np.add.at(totals[0], entities, weights)
                np.maximum.at(totals[1], entities, weights)
            append_array(target / "totals", totals, np.float32)

        folder = unpack_once(self.index.folder / f"{self._view}-totals", unpack)
        return map_array(folder / "totals", np.float32).reshape(2, -1)


@lru_cache(2)
def weights_of(index: Index) -> Weights:
    return Weights(index)


def _varies(file: str, column: str) -> bool:
    metadata = pq.read_metadata(file)
    groups = (metadata.row_group(number) for number in range(metadata.num_row_groups))
    chunks: Any = (group.column(number) for group in groups for number in range(group.num_columns))
    ranges = (chunk.statistics for chunk in chunks if chunk.path_in_schema == column)
    return any(known is None or not known.min == known.max == 1 for known in ranges)


def importance(weights: Weights, entities: Ints, edge_types: Ints, edges: Ints) -> Floats:
    """Eq. 4 for edges of the given entities: entity prior (Eq. 5) × affinity (Eq. 6) × strength (Eq. 7).

    The sums over the relations between two entities take in the given edges only.
    """
    targets = weights.graph.neighbour[edges].astype(np.int64)
    pairs, mentions = distinct_rows([entities << 32 | targets])[1], weights.mentions(edges)
    first, last = edge_ranges(weights.graph, targets, ANY)
    affinity = np.bincount(pairs, weights.of(edges, edge_types))[pairs] / np.maximum(weights.degrees[targets], 1e-30)
    return (last - first) * affinity * mentions / np.bincount(pairs, mentions)[pairs]


def important_facts(weights: Weights, entity: int, top: int) -> tuple[Facts, Floats]:
    """An entity's facts by Eq. 3, the most important first, each with its P(r, eₜ | eₛ)."""
    edges = np.arange(*edge_ranges(weights.graph, [entity], ANY)[:, 0])
    (entities, edge_types), targets = edge_origins(weights.graph, edges), weights.graph.neighbour[edges]
    scores = importance(weights, entities, edge_types, edges) * ((targets != entity) | (edge_types & 1 == 0))
    order = np.lexsort((-weights.degrees[targets], -scores.round(5)))
    order = order[scores[order] > 0][:top]
    return Facts.of(entities, edge_types, targets).take(order), scores[order] / max(scores.sum(), 1e-30)
