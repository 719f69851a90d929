"""Sends each connected component of ground rules to one task, or cuts it into several if it is too large for one.

Each block finds the components of its own ground rules, which are called pieces here. A target's home block sees which
pieces share it. One task then joins those up, from a pair of numbers for each link, and deals the pieces out.
"""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import reverse_cuthill_mckee

from kglib.arrays import Ints, starts_of
from kglib.graph.adjacency import NO_EDGES
from kglib.kgipsl.blocks import Block, Blocks, Message, by_block
from kglib.kgipsl.grounding import Grounding
from kglib.kgipsl.targets import BLOCK_BITS, Role
from kglib.psl.ground_rules import components
from kglib.psl.placement import deal

PLACE_MASK = (1 << BLOCK_BITS) - 1


class Uses(NamedTuple):
    """Targets that stand in a block's ground rules, each with its piece: the block's number above the piece's own."""

    ids: Ints
    pieces: Ints


class Sizes(NamedTuple):
    """The ground rules of each piece of a block."""

    block: int
    sizes: Ints


def partition(groundings: Blocks, capacity: int) -> tuple[Blocks, Blocks | None]:
    """The `Grounding`s of whole components, in as many blocks; and those of components above `capacity`, if any."""
    if groundings.count == 1:
        return groundings, None
    shared = groundings.send(_uses).map(_shared_uses).keep()
    outlines = groundings.send(_outline, shared, count=1)
    plans = outlines.map(partial(_plan, capacity, groundings.count)).keep()
    split_count = -min(plans.collect(lambda _, routes: [int(tasks.min(initial=0)) for _, tasks in routes]))
    routes = plans.send(lambda _, messages: messages, count=groundings.count)
    copies = shared.send(_copies)
    whole = groundings.send(partial(_route, False), routes, copies)
    return whole, groundings.send(partial(_route, True), routes, copies, count=split_count) if split_count else None


def _pieces(grounding: Grounding) -> tuple[Ints, Ints]:
    """The piece of each fact, and of each ground rule."""
    rows = grounding.rows
    pieces = components(rows.starts, rows.atoms, grounding.facts.size)
    return pieces, pieces[rows.atoms[rows.starts[:-1]]]


def _uses(block: Block, groundings: list[Grounding]) -> Iterator[Message]:
    [grounding] = groundings
    targets = ~grounding.facts.have(Role.OBSERVED)
    ids, pieces = grounding.facts.ids[targets], _pieces(grounding)[0][targets].astype(np.int64)
    for home, own in by_block(ids >> BLOCK_BITS):
        yield home, Uses(ids[own], block.number << BLOCK_BITS | pieces[own])


def _shared_uses(_: Block, parts: list[Uses]) -> Iterator[tuple[Uses, Ints]]:
    """Each use of a target but its first, and the piece of that first."""
    ids, pieces = map(np.concatenate, zip(Uses(NO_EDGES, NO_EDGES), *parts, strict=True))
    order = np.lexsort((pieces, ids))
    ids, pieces = ids[order], pieces[order]
    first = np.searchsorted(ids, ids)
    later = first != np.arange(len(ids))
    yield Uses(ids[later], pieces[later]), pieces[first[later]]


def _outline(block: Block, groundings: list[Grounding], shared: list[tuple[Uses, Ints]]) -> Iterator[Message]:
    [grounding], [(later, first_pieces)] = groundings, shared
    yield 0, (Sizes(block.number, np.bincount(_pieces(grounding)[1]).astype(np.int32)), later.pieces, first_pieces)


def _copies(_: Block, shared: list[tuple[Uses, Ints]]) -> Iterator[Message]:
    [(later, _first)] = shared
    return ((number, later.ids[own]) for number, own in by_block(later.pieces >> BLOCK_BITS))


def _plan(capacity: int, count: int, _: Block, outlines: list[tuple[Sizes, Ints, Ints]]) -> Iterator[Message]:
    """For each block, the task of each piece: a block's number, or -1, -2, ... in a component that is cut."""
    outlines = sorted(outlines, key=lambda outline: outline[0].block)
    offsets = starts_of([len(own.sizes) for own, _later, _first in outlines])
    sizes = np.concatenate([own.sizes for own, _later, _first in outlines])
    pairs = (np.column_stack([later, first]) for _own, later, first in outlines)
    links = np.concatenate([(offsets[own >> BLOCK_BITS] + (own & PLACE_MASK)).astype(np.int32) for own in pairs])
    component = components(2 * np.arange(len(links) + 1), links.ravel(), len(sizes))
    order = _neighbours_together(links[np.bincount(component, sizes)[component[links[:, 0]]] > capacity], len(sizes))
    tasks = np.zeros(len(sizes), np.int32)
    if len(sizes):
        tasks[order] = deal(component[order], sizes[order], capacity, min(capacity, 2 + int(sizes.sum()) // count))
    tasks = np.where(tasks < 0, tasks, tasks % count)
    return enumerate(np.split(tasks, offsets[1:-1]))


def _neighbours_together(links: Ints, count: int) -> Ints:
    """An order of the pieces in which a cut separates few linked ones. Consensus has to settle what it separates."""
    if not len(links):
        return np.arange(count)
    return reverse_cuthill_mckee(sparse.csr_array((np.ones(len(links), np.bool_), tuple(links.T)), (count, count)))


def _route(
    is_split: bool, _: Block, parts: list[Grounding], routes: list[Ints], copies: list[Ints]
) -> Iterator[Message]:
    [grounding], [tasks] = parts, routes
    is_copy = np.isin(grounding.facts.ids, np.concatenate([NO_EDGES, *copies]))
    grounding = grounding._replace(facts=grounding.facts.marked(Role.COPY, is_copy))
    for task, rows in by_block(tasks[_pieces(grounding)[1]]):
        if (task < 0) == is_split:
            yield -1 - task if is_split else task, grounding.subset(rows)
