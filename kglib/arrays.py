"""Array type aliases, and the packing of lists of lists into flat arrays."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.integer[Any]]
Floats = NDArray[np.floating[Any]]
Flags = NDArray[np.bool_]
ALL = slice(None)


def starts_of(sizes: Any) -> Ints:
    """Where each of consecutive runs of the given sizes starts, followed by where the last one ends."""
    return np.concatenate([np.zeros(1, np.int64), np.cumsum(sizes, dtype=np.int64)])


def owners_of(starts: Ints) -> Ints:
    """The run that each element belongs to: the inverse of `starts_of`."""
    return np.repeat(np.arange(len(starts) - 1), np.diff(starts))


def range_positions(first: Ints, last: Ints) -> tuple[Ints, Ints]:
    """Every position of some ranges, after the number of its range."""
    starts = starts_of(last - first)
    owners = owners_of(starts)
    return owners, np.arange(starts[-1]) + (first - starts[:-1])[owners]


def run_starts(sorted_keys: Any) -> Ints:
    """Where each run of equal keys starts, followed by where the last one ends."""
    if len(sorted_keys) == 0:
        return np.zeros(1, np.int64)
    return np.flatnonzero(np.concatenate([[True], sorted_keys[1:] != sorted_keys[:-1], [True]]))


def distinct(parts: Sequence[Ints]) -> Ints:
    """The values of some arrays, each once and in order. NumPy's `unique` hashes, and takes several times as long."""
    values = np.concatenate(parts)
    values.sort()
    return values[run_starts(values)[:-1]]


def run_slices(sorted_keys: Ints) -> dict[int, slice]:
    """The run of each key."""
    starts = run_starts(sorted_keys)
    return dict(
        zip(sorted_keys[starts[:-1]].tolist(), map(slice, starts[:-1].tolist(), starts[1:].tolist()), strict=True)
    )
