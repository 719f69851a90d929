"""Sorts a stream of facts into the arrays of a `Graph`, on local disk, a few shards of entities at a time."""

from collections.abc import Iterable
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from kglib.arrays import Ints, run_starts, starts_of
from kglib.graph.adjacency import Graph
from kglib.graph.edge_types import backward, forward
from kglib.jit import kernel
from kglib.spark.threads import in_threads, thread_count

SHARD_EDGES = 1 << 22  # bounds the memory that one thread's sorting takes
ORDER_CHECK = 1000  # so many names are not in the order of their hashes by chance
MOST_NARROW_EDGES, MOST_NARROW_EDGE_TYPES = 2**31 - 1, 2**15 - 1
FactArrays = tuple[Ints, Ints, Ints]  # heads, relations, tails


class Sizes(NamedTuple):
    """Of a whole graph."""

    entities: int
    relations: int
    facts: int


def append_array(file: Path, values: Any, dtype: Any) -> None:
    """Add values to the end of a file of raw numbers."""
    with file.open("ab") as stream:
        stream.write(np.ascontiguousarray(values, dtype).data)


def map_array(file: Path, dtype: Any) -> Any:
    """A file of raw numbers as a read-only array."""
    return np.frombuffer(pa.memory_map(str(file)).read_buffer(), dtype)


def in_hash_order(keys: Ints) -> bool:
    """Whether ids rise with the hashes of the names."""
    return bool((keys[:ORDER_CHECK][:-1] <= keys[1:ORDER_CHECK]).all())


def _array_types(edges: int, edge_types: int) -> dict[str, Any]:
    """Of the stored arrays of a `Graph`, in its order."""
    position = np.int32 if edges <= MOST_NARROW_EDGES else np.int64
    return {
        "entity_start": position,
        "group_edge_type": np.int16 if edge_types <= MOST_NARROW_EDGE_TYPES else np.int32,
        "group_start": position,
        "neighbour": np.int32,
        "member_start": np.int64,
        "member": np.int32,
        "several_start": np.int64,
        "several": np.int32,
        "edge_counts": np.int64,
    }


def map_graph(folder: Path, keys: Ints, sizes: Sizes) -> Graph:
    """The graph that `build_graph` wrote, without confidences."""
    types = _array_types(2 * sizes.facts, 2 * sizes.relations)
    arrays = {name: map_array(folder / name, dtype) for name, dtype in types.items()}
    arrays["several"] = arrays["several"].reshape(-1, 2)
    no_confidences = np.frombuffer(b"", np.float32)  # read-only like a mapped array, so that kernels compile once
    return Graph(**arrays, key=keys, confidence=no_confidences, in_hash_order=in_hash_order(keys))


class Shard(NamedTuple):
    """The edges of a range of entities. Its positions count from its own start."""

    entity_start: Ints
    group_edge_type: Ints
    group_start: Ints
    neighbour: Ints
    counts: Ints  # [3, edge types]: the members, those with several edges, and the edges


def build_graph(folder: Path, facts: Iterable[FactArrays], without: Iterable[FactArrays], sizes: Sizes) -> None:
    """Write the graph of distinct `facts`, less those in `without`."""
    entities, edge_types = sizes.entities, 2 * sizes.relations
    types = _array_types(2 * sizes.facts, edge_types)
    # Within a shard, an edge's entity, edge type and neighbour fit one int64, which NumPy sorts fastest.
    width = min(-(-entities // (1 + 2 * sizes.facts // SHARD_EDGES)), (2**63 - 1) // (edge_types * entities))
    for kind, batches in (("kept", facts), ("dropped", without)):
        for batch in batches:
            _spill(folder / kind, batch, width, edge_types, entities)

    def write(name: str, values: Any) -> None:
        append_array(folder / name, values, types[name])

    def sort(number: int) -> Shard:
        keys = np.sort(_take_spill(folder / f"kept.{number}"))
        keys = np.delete(keys, np.searchsorted(keys, _take_spill(folder / f"dropped.{number}")))
        return _shard_of(keys, min(width, entities - number * width), edge_types, entities)

    numbers, edges, groups, counts = range(-(-entities // width)), 0, 0, np.zeros((3, edge_types), np.int64)
    for first in numbers[:: thread_count()]:
        for shard in in_threads(sort, numbers[first : first + thread_count()]):
            write("entity_start", groups + shard.entity_start)
            write("group_edge_type", shard.group_edge_type)
            write("group_start", edges + shard.group_start)
            write("neighbour", shard.neighbour)
            edges, groups, counts = edges + len(shard.neighbour), groups + len(shard.group_start), counts + shard.counts
    write("entity_start", [groups, groups])
    write("group_start", [edges])
    member_start, several_start = starts_of(counts[0]), starts_of(counts[1])
    entity_start, group_edge_type, group_start = (map_array(folder / name, types[name]) for name in Shard._fields[:3])
    member, several = _members(entity_start, group_edge_type, group_start, member_start, several_start)
    for name, values in {"member_start": member_start, "member": member, "edge_counts": counts[2]}.items():
        write(name, values)
    write("several_start", several_start)
    write("several", several)


def _shard_of(keys: Ints, width: int, edge_types: int, entities: int) -> Shard:
    group_keys = keys // entities
    starts = run_starts(group_keys)
    groups, degrees = group_keys[starts[:-1]], np.diff(starts)
    owners = groups // edge_types  # NumPy's divmod is several times slower
    own_types = groups - owners * edge_types
    counts = [np.bincount(own_types, weights, edge_types) for weights in (None, degrees > 1, degrees)]
    entity_start = starts_of(np.bincount(owners, minlength=width))[:-1]
    return Shard(entity_start, own_types, starts[:-1], keys - group_keys * entities, np.array(counts, np.int64))


def _spill(prefix: Path, batch: FactArrays, width: int, edge_types: int, entities: int) -> None:
    heads, relations, tails = (np.asarray(column, np.int64) for column in batch)
    for sources, types, targets in ((heads, forward(relations), tails), (tails, backward(relations), heads)):
        shards = sources // width
        keys = ((sources - shards * width) * edge_types + types) * entities + targets
        order = np.argsort(shards.astype(np.uint16), kind="stable")
        for first, last in pairwise(run_starts(shards[order])):
            append_array(prefix.with_suffix(f".{shards[order[first]]}"), keys[order[first:last]], np.int64)


def _take_spill(file: Path) -> Ints:
    file.touch()
    keys = np.fromfile(file, np.int64)
    file.unlink()
    return keys


@kernel
def _members(
    entity_start: Ints, group_edge_type: Ints, group_start: Ints, member_start: Ints, several_start: Ints
) -> tuple[Ints, Ints]:
    member, several = np.empty(member_start[-1], np.int32), np.empty((several_start[-1], 2), np.int32)
    next_member, next_several = member_start.copy(), several_start.copy()
    for entity in range(len(entity_start) - 2):
        for group in range(entity_start[entity], entity_start[entity + 1]):
            edge_type, degree = group_edge_type[group], group_start[group + 1] - group_start[group]
            member[next_member[edge_type]] = entity
            if degree > 1:
                several[next_several[edge_type], 0] = next_member[edge_type] - member_start[edge_type]
                several[next_several[edge_type], 1] = degree
                next_several[edge_type] += 1
            next_member[edge_type] += 1
    return member, several
