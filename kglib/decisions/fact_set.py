"""A set of facts by their ids in one graph, small enough to travel with a task."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from kglib.arrays import Flags, Ints, run_slices
from kglib.columns import PARTS
from kglib.graph.adjacency import NO_EDGES, int_columns
from kglib.graph.edge_types import is_backward, relation_of

LOW_HALF = 2**32 - 1


@dataclass(frozen=True)
class FactSet:
    """For each relation, the sorted numbers `head << 32 | tail`."""

    pairs: dict[int, Ints] = field(default_factory=dict)

    @classmethod
    def of(cls, heads: Any, relations: Any, tails: Any) -> "FactSet":
        """The set of these facts."""
        heads, relations, tails = int_columns(heads, relations, tails)
        pairs = heads << 32 | tails
        order = np.lexsort((pairs, relations))
        return cls({relation: pairs[order[rows]] for relation, rows in run_slices(relations[order]).items()})

    @classmethod
    def in_rows(cls, rows: pa.Table) -> "FactSet":
        """Of rows with `head_id`, `relation_id` and `tail_id`."""
        return cls.of(*ids_of(rows))

    def __len__(self) -> int:
        return sum(map(len, self.pairs.values()))

    def contains(self, heads: Any, relations: Any, tails: Any) -> Flags:
        """Which of these facts are in the set. Each part is an array or one id; a negative id matches nothing."""
        heads, relations, tails = int_columns(heads, relations, tails)
        found = np.zeros(len(heads), np.bool_)
        if not self.pairs:
            return found
        order = np.argsort(relations, kind="stable")
        for relation, part in run_slices(relations[order]).items():
            if (pairs := self.pairs.get(relation)) is not None:
                rows = order[part]
                wanted = heads[rows] << 32 | tails[rows]
                places = np.minimum(np.searchsorted(pairs, wanted), len(pairs) - 1)
                found[rows] = (pairs[places] == wanted) & (heads[rows] >= 0)
        return found

    def along(self, edge_type: int) -> "AnswerSet":
        """The facts of one relation, as answers to the queries of one of its edge types."""
        pairs = self.pairs.get(int(relation_of(edge_type)), NO_EDGES)
        return AnswerSet(np.sort((pairs & LOW_HALF) << 32 | pairs >> 32) if is_backward(edge_type) else pairs)


@dataclass(frozen=True)
class AnswerSet:
    """The sorted numbers `entity << 32 | answer`."""

    pairs: Ints

    @property
    def entities(self) -> Ints:
        """Those that have an answer, once for each."""
        return self.pairs >> 32

    def of(self, entity: int) -> Ints:
        """int64: the answers of one entity."""
        if not len(self.pairs):
            return NO_EDGES
        first, last = np.searchsorted(self.pairs, [int(entity) << 32, (int(entity) + 1) << 32])
        return self.pairs[first:last] & LOW_HALF


def ids_of(rows: pa.Table | pa.RecordBatch) -> list[Ints]:
    """The heads, relations and tails of rows with ids; -1 for a null."""
    return [rows[f"{part}_id"].fill_null(-1).to_numpy() for part in PARTS]
