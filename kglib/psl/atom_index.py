"""What the grounder asks of a predicate's atoms, and the index that answers it for atoms held in memory.

Constants are integer codes below 2³¹.
"""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np

from kglib.arrays import Flags, Floats, Ints

OBSERVED, UNLISTED = -1, -2  # in the place of a target's number
Arguments = Sequence[Ints | None]  # for each argument its code in every row, or None if it is unbound


class Matches(NamedTuple):
    """The atoms that agree with each row of some arguments. They are counted, and listed only on request."""

    counts: Ints  # [rows]
    pick: Callable[[Ints, Ints], Ints]  # (rows, offsets) -> [arity, picks]: that match of each of these rows


class AtomIndex(Protocol):
    """The listed atoms of one predicate."""

    def match(self, arguments: Arguments, rows: int) -> Matches:
        """Those that agree with the bound arguments."""

    def look_up(self, arguments: Sequence[Ints]) -> tuple[Ints, Floats]:
        """For each row: the target's number, OBSERVED or UNLISTED; and the observed value, or else 0."""


class AtomTable:
    """Distinct atoms in arrays. They are sorted once for each set of bound arguments that is asked about."""

    def __init__(self, arguments: Ints, targets: Ints | None = None, values: Floats | None = None) -> None:
        """`arguments` is int64 [arity, atoms]. The others are as `look_up` returns them; by default, true."""
        self.arguments, self.size = arguments, arguments.shape[1]
        self.targets = np.full(self.size, OBSERVED) if targets is None else targets
        self.values = np.ones(self.size) if values is None else values
        self._sorted: dict[tuple[int, ...], tuple[Ints, list[Ints]]] = {}

    def where(self, chosen: Flags) -> "AtomTable":
        """Some of the atoms."""
        if chosen.all():
            return self
        return AtomTable(self.arguments[:, chosen], self.targets[chosen], self.values[chosen])

    @cached_property
    def possible(self) -> "AtomTable":
        """Without the atoms that are observed to be false."""
        return self.where((self.targets >= 0) | (self.values > 0))

    def project(self, places: list[int]) -> "AtomTable":
        """The distinct combinations of some of the arguments."""
        if not places:
            return AtomTable(np.zeros((0, min(self.size, 1)), np.int64))
        order, levels = self._sorted_by(tuple(places))
        return AtomTable(self.arguments[places][:, order[np.diff(levels[-1], prepend=-1) != 0]])

    def match(self, arguments: Arguments, rows: int) -> Matches:
        """See `AtomIndex`."""
        if all(column is None for column in arguments):
            return Matches(np.full(rows, self.size), lambda _, offsets: self.arguments[:, offsets])
        order, keys, wanted = self._keys(arguments)
        first = np.searchsorted(keys, wanted)
        counts = np.searchsorted(keys, wanted, side="right") - first
        return Matches(counts, lambda owners, offsets: self.arguments.take(order[first[owners] + offsets], axis=1))

    def look_up(self, arguments: Sequence[Ints]) -> tuple[Ints, Floats]:
        """See `AtomIndex`."""
        order, keys, wanted = self._keys(arguments)
        places = _first_places(keys, wanted)
        targets, values, listed = np.full(len(places), UNLISTED), np.zeros(len(places)), places >= 0
        atoms = order[places[listed]]
        targets[listed], values[listed] = self.targets[atoms], self.values[atoms]
        return targets, values

    def _sorted_by(self, places: tuple[int, ...]) -> tuple[Ints, list[Ints]]:
        """The atoms' order, and their sorted keys over the first one, two, ... of these arguments.

        To fit in 64 bits, a key over three or more holds the rank of the shorter key in place of that key.
        """
        if places not in self._sorted:
            order = np.lexsort(self.arguments[list(reversed(places))])
            levels = [self.arguments[places[0], order]]
            for place in places[1:]:
                prefix = levels[-1] if len(levels) == 1 else np.searchsorted(levels[-1], levels[-1])
                levels.append(prefix << 32 | self.arguments[place, order])
            self._sorted[places] = order, levels
        return self._sorted[places]

    def _keys(self, arguments: Arguments) -> tuple[Ints, Ints, Ints]:
        """The atoms' order and keys over the bound arguments, and the key of each row."""
        bound = {place: column for place, column in enumerate(arguments) if column is not None}
        order, levels = self._sorted_by(tuple(bound))
        wanted, *others = bound.values()
        for level, column in enumerate(others):
            prefix = wanted if level == 0 else _first_places(levels[level], wanted)
            wanted = prefix << 32 | column
        return order, levels[-1], wanted


def _first_places(keys: Ints, wanted: Ints) -> Ints:
    """Where each wanted key first stands among the sorted keys, or -1."""
    if not len(keys):
        return np.full(len(wanted), -1)
    places = np.searchsorted(keys, wanted)
    return np.where(keys.take(places, mode="clip") == wanted, places, -1)
