"""Ground rules as they travel between tasks."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from kglib.arrays import Floats, Ints
from kglib.psl.atoms import Values
from kglib.psl.ground_rules import GroundRules, concatenate, take
from kglib.spark.machine import usable_memory

BYTES_PER_RULE = 150  # while it is being solved


class Chunk(NamedTuple):
    """Some ground rules, with the targets that they speak of."""

    rows: GroundRules  # whose atoms are positions in `ids`
    ids: Ints  # int64: the targets' ids
    keys: Ints  # int64 [rows]: by which an explanation finds a ground rule again

    @classmethod
    def of(cls, rows: GroundRules, ids: Ints, keys: Ints) -> "Chunk":
        """Without the ids that no row uses."""
        encoded = pa.array(rows.atoms).dictionary_encode()
        return cls(rows._replace(atoms=encoded.indices.to_numpy()), ids[encoded.dictionary.to_numpy()], keys)

    def subset(self, chosen: Ints) -> "Chunk":
        """Some of the ground rules."""
        return Chunk.of(take(self.rows.typed(), chosen), self.ids, self.keys[chosen])


def merge(items: Sequence[Any]) -> tuple[Chunk, Floats]:
    """A task's chunks as one, whose ids are sorted; and the start values that `Values` among the items give, or 0."""
    empty = Chunk(GroundRules._make([[0], [], [], [], []]).typed(), np.zeros(0, np.int64), np.zeros(0, np.int64))
    chunks = [empty, *sorted((item for item in items if isinstance(item, Chunk)), key=lambda chunk: chunk.keys[0])]
    ids = np.unique(np.concatenate([chunk.ids for chunk in chunks]))
    parts = [c.rows._replace(atoms=np.searchsorted(ids, c.ids).astype(np.int32)[c.rows.atoms]) for c in chunks]
    start = np.zeros(len(ids))
    for values in (item for item in items if isinstance(item, Values)):
        values.write_into(ids, start)
    return Chunk(concatenate(parts), ids, np.concatenate([chunk.keys for chunk in chunks])), start


def memory_capacity() -> int:
    """The ground rules that can be solved in half of this machine's memory."""
    return usable_memory() // 2 // BYTES_PER_RULE
