"""Finds the entities that a clause's variables can take, by joins over the index that start from the atoms."""

import operator
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from kglib.arrays import Ints
from kglib.errors import LimitError
from kglib.graph.edge_types import inverse
from kglib.kgipsl.clauses import SUMMED, Clause, Kind, Pattern
from kglib.kgipsl.world import Scope, World

Bindings = dict[str, Ints]  # an entity for each variable and constant, row by row
ROWS_AT_ONCE = 1 << 20
ROW = ""  # a column that every table of bindings has
COMPARISONS = {"=": operator.eq, "!=": operator.ne, "<": operator.lt}


class Link(NamedTuple):
    start: str
    edge_type: int
    end: str
    scope: Scope

    def reversed(self) -> "Link":
        return Link(self.end, inverse(self.edge_type), self.start, self.scope)


def link_of(world: World, pattern: Pattern, scope: Scope) -> Link:
    """A summed end comes last."""
    link = Link(pattern.head, 2 * world.relation(pattern.relation), pattern.tail, scope)
    return link.reversed() if pattern.head == SUMMED else link


def select(rows: Bindings, chosen: object) -> Bindings:
    return {name: column[chosen] for name, column in rows.items()}  # type: ignore[call-overload]


class Join:
    """The joins of one clause. They share one allowance of rows, and hold few at a time."""

    def __init__(self, world: World, clause: Clause, max_rows: int, max_fan: int | None = None) -> None:
        """With `max_fan`, no step leaves an entity that has more answers than that."""
        self._max_fan = max_fan
        self._world, self._clause, self._max_rows, self._joined = world, clause, max_rows, 0
        self._scope = Scope.SAMPLE if clause.kind is Kind.IMPLICATION else Scope.ALL
        names = world.index.entities.names
        self._start = {ROW: np.zeros(1, np.int64), **{end: np.array([names.find(end[1:])]) for end in clause.constants}}

    def everywhere(self) -> Iterator[Bindings]:
        """Wherever the premises are stored facts or atoms."""
        return self._extend(self._start, [link_of(self._world, p, self._scope) for p in self._clause.premises])

    def around(self, anchor: Pattern, among_atoms: Pattern | None = None) -> Iterator[Bindings]:
        """The same, where one pattern is an atom, and perhaps a conclusion too."""
        world, first = self._world, link_of(self._world, anchor, Scope.ATOMS)
        links = [link_of(world, pattern, self._scope) for pattern in self._clause.premises if pattern is not anchor]
        links += [link_of(world, among_atoms, Scope.ATOMS)] if among_atoms else []
        for rows in self._extend(self._start, [first]):
            yield from self._extend(rows, links)

    def _extend(self, rows: Bindings, links: list[Link]) -> Iterator[Bindings]:
        world = self._world
        links = [link for link in links if link.end != SUMMED or link.start not in rows]
        for left, sign, right, negated in self._clause.conditions:
            if left in rows and right in rows:
                passes = COMPARISONS[sign](rows[left], rows[right]) != negated
                rows = rows if passes.all() else select(rows, passes)
        for link in [link for link in links if link.start in rows and link.end in rows]:
            rows = select(rows, world.holds(rows[link.start], link.edge_type, rows[link.end], link.scope))
            links.remove(link)
        if (size := len(rows[ROW])) == 0:
            return
        if not links:
            yield rows
            return
        if self._joined > self._max_rows:
            return
        ways = [(way, link) for link in links for way in (link, link.reversed()) if way.start in rows]
        if ways:
            fans = [
                np.diff(world.ranges(rows[w.start], w.edge_type, w.scope), axis=1).sum(axis=(0, 1)) for w, _ in ways
            ]
            (way, link), fan = min(zip(ways, fans, strict=True), key=lambda option: option[1].sum())
            if self._max_fan is not None:
                rows, fan = select(rows, fan <= self._max_fan), fan[fan <= self._max_fan]
            size, count = len(fan), int(fan.sum())
        else:
            way = min(links, key=lambda link: link.end == SUMMED)
            members = world.members(way.edge_type, way.scope)
            count = size * len(members)
        if self._joined + count > self._max_rows and self._clause.kind is Kind.OWN:
            raise LimitError(
                f"Grounding {self._clause.title} would join over {self._max_rows:,} rows; narrow its body, or allow "
                "it with the setting joint.max_rows."
            )
        if count > min(ROWS_AT_ONCE, self._max_rows) and size > 1:
            for part in np.array_split(np.arange(size), min(size, 1 + count // min(ROWS_AT_ONCE, self._max_rows))):
                yield from self._extend(select(rows, part), links)
            return
        self._joined += count
        if ways:
            owners, answers = world.answers(rows[way.start], way.edge_type, way.scope)
            links.remove(link)
            yield from self._extend({**select(rows, owners), way.end: answers}, links)
        else:
            owners = np.arange(size).repeat(len(members))
            yield from self._extend({**select(rows, owners), way.start: np.tile(members, size)}, links)
