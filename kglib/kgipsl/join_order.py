"""Plans how a clause is joined outwards from one of its atoms, so that a block knows which targets it needs."""

from collections.abc import Collection
from typing import NamedTuple

from kglib.kgipsl.clauses import Clause
from kglib.psl.rules import Atom, Constant, Term

HEAD, TAIL = 0, 1


class Link(NamedTuple):
    """An atom, and the argument by which the join reaches it; None if no chain of variables leads there."""

    atom: Atom
    side: int | None


class AnchoredJoin(NamedTuple):
    """The ground rules of a clause in which the anchor is a target. The block of one end of that target finds them."""

    number: int  # of the clause
    clause: Clause
    anchor: Atom
    side: int  # that end
    links: list[Link]  # the other atoms, in order
    exchanges: int  # how often the block must ask others for targets, since each answer leads to more entities


def joins_of(number: int, clause: Clause, asked_by_tail: Collection[str]) -> list[AnchoredJoin]:
    """One for each anchor of the clause."""

    def cost(join: AnchoredJoin) -> tuple[bool, int, int, bool]:
        term = join.anchor.terms[join.side]
        elsewhere = sum(term not in atom.terms for atom in clause.atoms)
        return isinstance(term, Constant), elsewhere, join.exchanges, _fans_out(join.anchor, join.side, asked_by_tail)

    joins = []
    for anchor in clause.anchors:
        sides = [side for side in (HEAD, TAIL) if anchor.arguments[side] == anchor.terms[side]]  # not summed over
        joins.append(min((_join_from(number, clause, anchor, side, asked_by_tail) for side in sides), key=cost))
    return joins


def _fans_out(atom: Atom, side: int, asked_by_tail: Collection[str]) -> bool:
    """Whether an entity at this end has more such facts than one at the other."""
    return side != (TAIL if atom.predicate in asked_by_tail else HEAD)


def _join_from(number: int, clause: Clause, anchor: Atom, side: int, asked_by_tail: Collection[str]) -> AnchoredJoin:
    # For each bound term, the exchange that brings the targets at its entities.
    arrivals: dict[Term, int] = dict.fromkeys([*clause.form.constants, *anchor.terms], 1)
    arrivals[anchor.terms[side]] = 0

    def is_reached(atom: Atom, end: int) -> bool:
        needed = [atom.terms[end]] if atom in clause.premises else atom.terms
        return all(term in arrivals for term in needed)

    def cost(option: tuple[Atom, int]) -> tuple[bool, bool, bool]:
        atom, end = option
        return isinstance(atom.terms[end], Constant), arrivals[atom.terms[end]] > 0, _fans_out(atom, end, asked_by_tail)

    pending, links, exchanges = [atom for atom in clause.atoms if atom is not anchor], [], 0
    while options := [(atom, end) for atom in pending for end in (HEAD, TAIL) if is_reached(atom, end)]:
        atom, end = min(options, key=cost)
        pending.remove(atom)
        links.append(Link(atom, end))
        exchanges = max(exchanges, arrivals[atom.terms[end]])
        arrivals.setdefault(atom.terms[1 - end], arrivals[atom.terms[end]] + 1)
    links += [Link(atom, None) for atom in pending]
    return AnchoredJoin(number, clause, anchor, side, links, max(exchanges, 1) if pending else exchanges)
