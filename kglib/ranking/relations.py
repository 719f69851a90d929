"""The model of one relation in one direction, and its stored form, which is keyed on names."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
import pyarrow as pa

from kglib.arrays import Floats, Ints
from kglib.graph.edge_types import ANY
from kglib.graph.names import Texts
from kglib.hiri.settings import LONGEST_PATH
from kglib.hiri.trie import pad
from kglib.ranking.exploring import CLUE_NAMES
from kglib.ranking.settings import ModelSettings

UNSEEN_PAIRS = 5  # a path's confidence is hits / (total + UNSEEN_PAIRS)
MISSING = 2**30  # an edge type that no edge has

# The query's own entity, then walks that tell how near a candidate is by whatever relations.
WILDCARD_PATHS = pad((), (ANY,), (ANY,) * 2, (ANY,) * 3, (ANY,) * 4)

MODEL_SCHEMA = (
    "relation string, backward boolean, steps array<int>, hits array<int>, totals array<int>, "
    "hiri_weights array<float>, hiri_intercept float, path_weights array<float>, clue_weights array<float>"
)


@dataclass(frozen=True)
class RelationModel:
    steps: Ints  # int32 [paths, LONGEST_PATH]
    hits: Ints  # int32 [paths]: the stored facts among the pairs that the path joins, from the sampled entities
    totals: Ints  # int32 [paths]: all of those pairs
    hiri_weights: Floats  # float32 [paths]: Θ of Eq. 3
    hiri_intercept: float
    path_weights: Floats  # float32 [paths]: the shortlist's weights on the fourth roots of the walk probabilities
    clue_weights: Floats  # float32 [len(CLUE_NAMES)]

    @property
    def confidences(self) -> Floats:
        return (self.hits / (self.totals + UNSEEN_PAIRS)).astype(np.float32)

    def to_batch(self, relation: str, backward: bool) -> pa.RecordBatch:
        columns = {"relation": pa.array([relation]), "backward": pa.array([backward])}
        for field in fields(self):
            value = getattr(self, field.name)
            columns[field.name] = pa.array([value.ravel()]) if np.ndim(value) else pa.array([value], pa.float32())
        return pa.RecordBatch.from_pydict(columns)


def fixed_paths(settings: ModelSettings) -> Ints:
    """The path types that every relation's model starts with."""
    return WILDCARD_PATHS if settings.ranker.enabled else WILDCARD_PATHS[:1]


def untrained_model(paths: Ints) -> RelationModel:
    """For a relation that training never saw: every clue speaks a little for a candidate."""
    counts, weights = np.zeros(len(paths), np.int32), np.zeros(len(paths), np.float32)
    clue_weights = np.array([0.0 if name == "unused" else 0.3 for name in CLUE_NAMES], np.float32)
    return RelationModel(paths, counts, counts, weights, -5.0, weights, clue_weights)


class RelationModels:
    """Stored models, translated to the relation ids of the graph at hand, which may be newer than they are."""

    def __init__(self, table: pa.Table, vocabulary: Sequence[str], relations: Texts) -> None:
        self._table = table
        numbers = np.array([relations.find(name) for name in vocabulary])
        self._edge_types = np.where(numbers < len(relations), 2 * numbers, MISSING).repeat(2) + np.tile(
            [0, 1], len(numbers)
        )
        number_of = dict(zip(vocabulary, numbers.tolist(), strict=True))
        keys = zip(table["relation"].to_pylist(), table["backward"].to_pylist(), strict=True)
        self._rows = {2 * number_of[name] + backward: row for row, (name, backward) in enumerate(keys)}

    def get(self, edge_type: int) -> RelationModel | None:
        if edge_type not in self._rows:
            return None
        cells = {field.name: self._table[field.name][self._rows[edge_type]] for field in fields(RelationModel)}
        values: dict[str, Any] = {
            name: cell.as_py() if name == "hiri_intercept" else np.array(cell.values) for name, cell in cells.items()
        }
        model = RelationModel(**values)
        steps = np.where(model.steps < 0, model.steps, self._edge_types[np.maximum(model.steps, 0)])
        return replace(model, steps=steps.astype(np.int32).reshape(-1, LONGEST_PATH))
