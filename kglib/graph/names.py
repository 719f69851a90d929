"""Memory-mapped lists of strings: the entities' names, in order, and their readable labels."""

from bisect import bisect_left
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from kglib.arrays import Ints
from kglib.graph.building import append_array, map_array

SUGGESTION_BLOCK = 1 << 18


class Packed(NamedTuple):
    """Text `n` runs from `ends[n]` to `ends[n + 1]`."""

    ends: Ints  # int64
    content: Ints  # uint8


def packed(texts: pa.Array) -> Packed:
    wide = texts.cast(pa.large_string())
    _, offsets, content = wide.buffers()
    arrays = np.frombuffer(offsets, np.int64)[wide.offset : wide.offset + len(wide) + 1], np.frombuffer(content, "u1")
    for array in arrays:
        array.setflags(write=False)  # a kernel would be compiled again for writable ones
    return Packed(*arrays)


def append_texts(file: Path, texts: pa.Array) -> None:
    ends, content = packed(texts)
    if not file.exists():
        append_array(file.with_suffix(".ends"), [0], np.int64)
        file.touch()
    append_array(file.with_suffix(".ends"), ends[1:] - ends[0] + file.stat().st_size, np.int64)
    append_array(file, content[ends[0] : ends[-1]], np.uint8)


class Texts:
    def __init__(self, file: Path) -> None:
        ends, content = map_array(file.with_suffix(".ends"), np.int64), map_array(file, np.uint8)
        self._ends, self._content = ends.data, content.data
        self.array = pa.LargeStringArray.from_buffers(len(ends) - 1, pa.py_buffer(ends), pa.py_buffer(content))

    def __len__(self) -> int:
        return len(self.array)

    def __getitem__(self, index: int) -> str:
        return self._bytes(index).decode()

    def _bytes(self, index: int) -> bytes:
        return self._content[self._ends[index] : self._ends[index + 1]].tobytes()

    def take(self, indexes: Ints) -> pa.Array:
        return self.array.take(indexes).cast(pa.string())

    def find(self, text: str) -> int:
        """The position of a text in a list sorted as Spark sorts, by bytes; `len(self)` if it is not there."""
        wanted = text.encode()
        position = bisect_left(range(len(self)), wanted, key=self._bytes)
        return position if position < len(self) and self._bytes(position) == wanted else len(self)

    def closest(self, text: str, count: int) -> list[tuple[float, int]]:
        """The similarity (0 to 100) and position of the texts most like a misspelt one, the best first."""
        from rapidfuzz import fuzz, process

        found = []
        for first in range(0, len(self), SUGGESTION_BLOCK):
            block = self.array.slice(first, SUGGESTION_BLOCK).to_pylist()
            close = process.extract(
                text, block, scorer=fuzz.ratio, processor=str.casefold, limit=count, score_cutoff=60
            )
            found += [(similarity, first + position) for _, similarity, position in close]
        return sorted(found, key=lambda match: (-match[0], match[1]))[:count]
