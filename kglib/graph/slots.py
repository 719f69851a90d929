"""A sparse accumulator: numbers the keys that it meets 0, 1, 2, ... and forgets them in time linear in their count."""

from typing import NamedTuple

import numpy as np

from kglib.arrays import Ints
from kglib.jit import inline_kernel, int64, kernel


class Slots(NamedTuple):
    """An open-addressing hash table. A key's place is its number in the order of arrival."""

    table: Ints  # int32 [4 * limit]: the place of the key in each slot, or -1
    keys: Ints  # int64 [limit]: the key at each place
    slot: Ints  # int32 [limit]: the slot of each place
    used: Ints  # int64 [1]


def new_slots(limit: int) -> Slots:
    """Room for `limit` keys, a power of two."""
    table = np.full(4 * limit, -1, np.int32)
    return Slots(table, np.zeros(limit, np.int64), np.zeros(limit, np.int32), np.zeros(1, np.int64))


@inline_kernel
def _slot_of(slots: Slots, key: int) -> int:
    # Sorted neighbours land in neighbouring slots, which the cache likes; the stride keeps such runs from piling up.
    mask = len(slots.table) - 1
    slot = key & mask
    while True:
        place = slots.table[np.uint64(slot)]
        if place < 0 or slots.keys[np.uint64(place)] == key:
            return slot
        slot = (slot + ((key * 0x2545F4914F6CDD1D >> 40) | 1)) & mask


@inline_kernel
def find_place(slots: Slots, key: int) -> int:
    """The key's place, or -1."""
    return slots.table[np.uint64(_slot_of(slots, key))]


@inline_kernel
def place_of(slots: Slots, key: int) -> int:
    """The key's place, the next free one if it is new, or -1 if there is no room."""
    slot = _slot_of(slots, key)
    place = int64(slots.table[np.uint64(slot)])
    if place < 0 and slots.used[0] < len(slots.keys):
        place = slots.used[0]
        slots.used[0] += 1
        slots.table[slot] = place
        slots.keys[place] = key
        slots.slot[place] = slot
    return place


@inline_kernel
def clear(slots: Slots) -> None:
    """Forget all keys."""
    for place in range(slots.used[0]):
        slots.table[slots.slot[place]] = -1
    slots.used[0] = 0


@kernel
def reset(slots: Slots) -> None:
    """`clear`, for callers in Python."""
    clear(slots)
