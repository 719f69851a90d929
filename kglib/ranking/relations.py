"""The model of one relation in one direction, and its stored form, which is keyed on names."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
import pyarrow as pa

from kglib.arrays import Floats
from kglib.graph.adjacency import Graph
from kglib.graph.edge_types import backward, forward, relation_of
from kglib.graph.index import Index
from kglib.graph.statistics import asking_edge_type, shape_of
from kglib.hiri.model import PathModel
from kglib.hiri.settings import LONGEST_PATH

MISSING = 2**30  # an edge type that no edge has
UNTRAINED_WEIGHT = 0.3  # before training, every feature of the shortlist speaks a little for a candidate
MODEL_SCHEMA = pa.schema(
    {
        "relation": pa.string(),
        "backward": pa.bool_(),
        **dict.fromkeys(["steps", "hits", "totals"], pa.list_(pa.int32())),
        "hiri_intercept": pa.float32(),
        **dict.fromkeys(["hiri_weights", "path_weights", "feature_weights", "shape"], pa.list_(pa.float32())),
        "asks_gaps": pa.bool_(),
    }
)


@dataclass(frozen=True)
class RelationModel(PathModel):
    """HiRi's model of an edge type, with the shortlist's weights, and what must not change with the graph."""

    path_weights: Floats  # float32 [paths]: on the fourth roots of the walk probabilities
    feature_weights: Floats  # float32: on the layout's `shortlist_names`
    shape: Floats  # float32: the trees tell relations apart by it, so it stays as it was in training
    asks_gaps: bool  # whether this is the direction in which the relation's gaps are asked, and its facts judged

    def to_row(self, relation: str, is_backward: bool) -> dict[str, Any]:
        """By `MODEL_SCHEMA`."""
        return {"relation": relation, "backward": is_backward, **vars(self), "steps": self.steps.ravel()}


def untrained_weights(names: Sequence[str]) -> Floats:
    """The shortlist's weights before training."""
    return np.array([0 if name == "has_none" else UNTRAINED_WEIGHT for name in names], np.float32)


def relation_model(graph: Graph, edge_type: int, paths: PathModel, feature_names: Sequence[str]) -> RelationModel:
    """A model with these paths, whose shortlist is untrained."""
    return RelationModel(
        **vars(paths),
        path_weights=np.zeros(len(paths.steps), np.float32),
        feature_weights=untrained_weights(feature_names),
        shape=shape_of(graph, edge_type),
        asks_gaps=edge_type == asking_edge_type(graph, relation_of(edge_type)),
    )


class RelationModels:
    """Stored models, translated to the relation ids of the graph at hand, which may be newer than they are."""

    def __init__(self, table: pa.Table, vocabulary: Sequence[str], index: Index, weight_columns: list[int]) -> None:
        """`weight_columns` tells, for each of the shortlist's features, where it is among the stored weights."""
        self._table, self._weight_columns = table, weight_columns
        ids = index.relations.find_all(pa.array(vocabulary, pa.string()))
        both_ways = np.column_stack([forward(ids), backward(ids)])
        self._edge_types = np.where((ids < len(index.relations))[:, None], both_ways, MISSING).ravel()
        ids = index.relations.find_all(table["relation"].combine_chunks())
        edge_types = np.where(table["backward"].to_numpy(), backward(ids), forward(ids))
        self._rows = {edge_type: row for row, edge_type in enumerate(edge_types.tolist())}

    def get(self, edge_type: int) -> RelationModel | None:
        """None for a relation that training never saw."""
        if edge_type not in self._rows:
            return None
        values: dict[str, Any] = {}
        for field in fields(RelationModel):
            cell = self._table[field.name][self._rows[edge_type]]
            values[field.name] = np.array(cell.values) if isinstance(cell, pa.ListScalar) else cell.as_py()
        steps = values["steps"].reshape(-1, LONGEST_PATH)
        values["steps"] = np.where(steps < 0, steps, self._edge_types[np.maximum(steps, 0)]).astype(np.int32)
        values["feature_weights"] = values["feature_weights"][self._weight_columns]
        return RelationModel(**values)
