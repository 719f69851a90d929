"""Sends each connected component of ground rules to one task, or cuts it into blocks if it is too large for one.

Each chunk finds its own components. One task joins those up, from the targets alone, and deals out task numbers.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from kglib.arrays import Ints, run_slices, run_starts, starts_of
from kglib.psl.atoms import Values
from kglib.psl.chunks import Chunk
from kglib.psl.ground_rules import components
from kglib.psl.parts import Parts

CHUNKS_PER_ROUTER = 40


class Outline(NamedTuple):
    """What placement needs to know of a chunk. The arrays are over its targets."""

    name: int  # the chunk's first key
    ids: Ints
    components: Ints  # within the chunk
    sizes: Ints  # the ground rules that start with the target


class Route(NamedTuple):
    """The task of each target of a chunk."""

    name: int
    tasks: Ints


def place(chunks: Parts, starts: Parts, capacity: int, fill: int) -> tuple[Parts, Parts | None]:
    """The chunks and start values of whole components, and those of split ones, shuffled to their tasks."""
    outlines = chunks.map(_outline).union(starts).map(lambda item: (0, item))
    planned = outlines.shuffle(1).map_tasks(partial(_plan, capacity=capacity, fill=fill)).keep()
    routes = planned.of_type(Route)
    ranges = routes.map(lambda route: (int(route.tasks.min()), int(route.tasks.max()))).collect()
    paired = chunks.map(lambda chunk: (int(chunk.keys[0]), chunk)).union(routes.map(lambda own: (own.name, own)))
    routed = paired.shuffle(1 + len(ranges) // CHUNKS_PER_ROUTER).map_tasks(_route)
    routed = routed.union(planned.flat_map(lambda item: [] if isinstance(item, Route) else [item])).keep()
    whole = routed.flat_map(lambda item: [item] if item[0] >= 0 else []).shuffle(max(np.max(ranges) + 1, 1))
    if np.min(ranges) >= 0:
        return whole, None
    blocks = routed.flat_map(lambda item: [(-1 - item[0], item[1])] if item[0] < 0 else [])
    return whole, blocks.shuffle(-np.min(ranges)).keep()


def deal(component: Ints, sizes: Ints, capacity: int, fill: int) -> Ints:
    """Each target's task, given its component and its ground rules; a ground rule goes where its first target does.

    Components share the tasks 0, 1, ... up to about `fill` ground rules. Those over `capacity` are cut into the blocks
    -1, -2, ...
    """
    totals = np.bincount(component, sizes).astype(np.int64)
    large, alone = totals > capacity, (totals > fill // 2) & (totals <= capacity)
    packed = starts_of(totals * ~(large | alone))[:-1] // max(fill // 2, 1)
    tasks = np.where(alone, np.cumsum(alone) + packed.max(initial=0), packed)[component]
    split = np.flatnonzero(large[component])
    split = split[np.argsort(component[split], kind="stable")]
    before = starts_of(sizes[split])
    blocks = -(-before[-1] // capacity)
    tasks[split] = -1 - np.minimum(before[:-1] * blocks // max(before[-1], 1), blocks - 1)
    return tasks.astype(np.int32)


def _outline(chunk: Chunk) -> Outline:
    rows, count = chunk.rows.typed(), len(chunk.ids)
    sizes = np.bincount(rows.atoms[rows.starts[:-1]], minlength=count).astype(np.int32)
    return Outline(int(chunk.keys[0]), chunk.ids, components(rows.starts, rows.atoms, count), sizes)


def _plan(_: int, items: list[Any], capacity: int, fill: int) -> Iterator[Route | tuple[int, Values]]:
    """The route of each chunk, and the start values of each task."""
    outlines = [item for item in items if isinstance(item, Outline)]
    ids, targets = np.unique(np.concatenate([outline.ids for outline in outlines]), return_inverse=True)
    offsets = starts_of([len(outline.ids) for outline in outlines])
    groups = np.concatenate([offsets[at] + outline.components for at, outline in enumerate(outlines)])
    order = np.argsort(groups, kind="stable")
    component = components(run_starts(groups[order]), targets[order].astype(np.int32), len(ids))
    sizes = np.bincount(targets, np.concatenate([outline.sizes for outline in outlines])).astype(np.int64)
    tasks, start = deal(component, sizes, capacity, fill), np.zeros(len(ids))
    yield from map(Route, [outline.name for outline in outlines], np.split(tasks[targets], offsets[1:-1]))
    for values in (item for item in items if isinstance(item, Values)):
        values.write_into(ids, start)
    # A target of a split component stands in several blocks, and each of them needs its start value.
    for task, own in _by_task(np.maximum(tasks, -1)):
        for receiver in [task] if task >= 0 else range(tasks.min(), 0):
            if len(started := own[start[own] > 0]):
                yield receiver, Values(ids[started], start[started])


def _route(_: int, items: list[Any]) -> Iterator[tuple[int, Chunk]]:
    """Cut a chunk into a chunk for each task."""
    chunk, route = sorted(items, key=lambda item: isinstance(item, Route))
    for task, rows in _by_task(route.tasks[chunk.rows.atoms[chunk.rows.starts[:-1]]]):
        yield task, chunk.subset(rows)


def _by_task(tasks: Ints) -> Iterator[tuple[int, Ints]]:
    order = np.argsort(tasks, kind="stable")
    return ((task, order[own]) for task, own in run_slices(tasks[order]).items())
