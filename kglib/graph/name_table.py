"""A memory-mapped hash table over a list of names, which turns millions of names a second into ids."""

from pathlib import Path

import numpy as np
import pyarrow as pa

from kglib.arrays import Ints
from kglib.graph.building import append_array
from kglib.graph.names import Packed, packed
from kglib.jit import inline_kernel, int64, kernel, prefetch

AT_ONCE = 64  # names whose waits for memory overlap


@inline_kernel
def _first_slot(texts: Packed, number: int, slots: int) -> int:
    """FNV-1a, mixed once more, since names often differ in their last byte alone."""
    hashed = np.uint64(0xCBF29CE484222325)
    for position in range(texts.ends[number], texts.ends[number + 1]):
        hashed = (hashed ^ np.uint64(texts.content[position])) * np.uint64(0x100000001B3)
    hashed = (hashed ^ (hashed >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
    return int64(hashed >> np.uint64(24)) & (slots - 1)


@inline_kernel
def _same(texts: Packed, number: int, others: Packed, other: int) -> bool:
    first, other_first, size = texts.ends[number], others.ends[other], texts.ends[number + 1] - texts.ends[number]
    same, offset = size == others.ends[other + 1] - other_first, 0
    while same and offset < size:
        same, offset = texts.content[first + offset] == others.content[other_first + offset], offset + 1
    return same


@kernel
def _fill(table: Ints, names: Packed) -> None:
    for number in range(len(names.ends) - 1):
        if number + AT_ONCE < len(names.ends) - 1:
            prefetch(table, _first_slot(names, number + AT_ONCE, len(table)))
        slot = _first_slot(names, number, len(table))
        while table[slot] >= 0:
            slot = (slot + 1) & (len(table) - 1)
        table[slot] = number


@kernel
def _find(table: Ints, names: Packed, wanted: Packed) -> Ints:
    found = np.empty(len(wanted.ends) - 1, np.int64)
    for first in range(0, len(found), AT_ONCE):
        some = range(first, min(first + AT_ONCE, len(found)))
        for row in some:
            found[row] = _first_slot(wanted, row, len(table))
            prefetch(table, found[row])
        for row in some:
            prefetch(names.ends, max(table[found[row]], 0))
        for row in some:
            prefetch(names.content, names.ends[max(table[found[row]], 0)])
        for row in some:
            slot = found[row]
            while table[slot] >= 0 and not _same(names, int64(table[slot]), wanted, row):
                slot = (slot + 1) & (len(table) - 1)
            found[row] = table[slot] if table[slot] >= 0 else len(names.ends) - 1
    return found


def write_name_table(file: Path, names: pa.Array) -> None:
    """The names are distinct. At most half of the slots are used."""
    table = np.full(2 << len(names).bit_length(), -1, np.int32)
    _fill(table, packed(names))
    append_array(file, table, np.int32)


def find_names(table: Ints, names: pa.Array, wanted: pa.Array) -> Ints:
    """int64: the position among the names of each wanted one, or `len(names)`."""
    return _find(table, packed(names), packed(wanted))
