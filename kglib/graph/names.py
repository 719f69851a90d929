"""Memory-mapped lists of strings: the entities' names and their readable labels."""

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
    """An Arrow array of strings in the form that kernels take, without a copy of its content."""
    wide = texts.cast(pa.large_string())
    _, offsets, content = wide.buffers()
    arrays = np.frombuffer(offsets, np.int64)[wide.offset : wide.offset + len(wide) + 1], np.frombuffer(content, "u1")
    for array in arrays:
        array.setflags(write=False)  # a kernel would be compiled again for writable ones
    return Packed(*arrays)


def append_texts(file: Path, texts: pa.Array) -> None:
    """Add to the files that `Texts` maps."""
    ends, content = packed(texts)
    if not file.exists():
        append_array(file.with_suffix(".ends"), [0], np.int64)
        file.touch()
    append_array(file.with_suffix(".ends"), ends[1:] - ends[0] + file.stat().st_size, np.int64)
    append_array(file, content[ends[0] : ends[-1]], np.uint8)


class Texts:
    """A list of strings that is mapped from disk."""

    def __init__(self, file: Path) -> None:
        ends, content = map_array(file.with_suffix(".ends"), np.int64), map_array(file, np.uint8)
        self._ends, self._content = ends.data, content.data
        self.array = pa.LargeStringArray.from_buffers(len(ends) - 1, pa.py_buffer(ends), pa.py_buffer(content))

    def __len__(self) -> int:
        return len(self.array)

    def __getitem__(self, index: int) -> str:
        return self._content[self._ends[index] : self._ends[index + 1]].tobytes().decode()

    def take(self, indexes: Ints) -> pa.Array:
        """The texts at some positions."""
        return self.array.take(indexes).cast(pa.string())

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
