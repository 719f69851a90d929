"""Sorts a stream of facts into the arrays of a `Graph`, on local disk, a few shards of entities at a time."""

import threading
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from kglib.arrays import Ints, starts_of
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


class Sharding(NamedTuple):
    """Within a shard, an edge's entity, edge type and neighbour fit one int64: its key, which NumPy sorts fastest."""

    entities: int
    edge_types: int
    width: int  # the entities of one shard

    @classmethod
    def of(cls, sizes: Sizes) -> "Sharding":
        """For a whole graph."""
        entities, edge_types = sizes.entities, 2 * sizes.relations
        width = -(-entities // (1 + 2 * sizes.facts // SHARD_EDGES))
        return cls(entities, edge_types, min(width, (2**63 - 1) // (edge_types * entities)))


def build_graph(folder: Path, files: Sequence[Iterable[FactArrays]], sizes: Sizes) -> None:
    """Write the graph of some files of distinct facts."""
    sharding = Sharding.of(sizes)
    _spill(folder, files, sharding)
    _write_graph(folder, lambda number: np.sort(_take_spill(folder, number)), sizes)


def build_graph_without(folder: Path, whole: Graph, files: Sequence[Iterable[FactArrays]], sizes: Sizes) -> None:
    """Write a graph again without some of its facts. Its edges are in order already."""
    sharding = Sharding.of(sizes)
    _spill(folder, files, sharding)

    def kept_keys(number: int) -> Ints:
        keys = _stored_keys(whole, sharding, number)
        return np.delete(keys, np.searchsorted(keys, _take_spill(folder, number)))

    _write_graph(folder, kept_keys, sizes)


def _write_graph(folder: Path, sorted_keys: Callable[[int], Ints], sizes: Sizes) -> None:
    (entities, edge_types, width), types = Sharding.of(sizes), _array_types(2 * sizes.facts, 2 * sizes.relations)

    def write(name: str, values: Any) -> None:
        append_array(folder / name, values, types[name])

    def make(number: int) -> Shard:
        return _shard_of(sorted_keys(number), min(width, entities - number * width), edge_types, entities)

    numbers, edges, groups, counts = range(-(-entities // width)), 0, 0, np.zeros((3, edge_types), np.int64)
    for first in numbers[:: thread_count()]:
        for shard in in_threads(make, numbers[first : first + thread_count()]):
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


@kernel
def _stored_keys(graph: Graph, sharding: Sharding, number: int) -> Ints:
    first, last = number * sharding.width, min((number + 1) * sharding.width, sharding.entities)
    first_edge = graph.group_start[graph.entity_start[first]]
    keys = np.empty(graph.group_start[graph.entity_start[last]] - first_edge, np.int64)
    for entity in range(first, last):
        for group in range(graph.entity_start[entity], graph.entity_start[entity + 1]):
            group_key = ((entity - first) * sharding.edge_types + graph.group_edge_type[group]) * sharding.entities
            for edge in range(graph.group_start[group], graph.group_start[group + 1]):
                keys[edge - first_edge] = group_key + graph.neighbour[edge]
    return keys


@kernel
def _shard_of(keys: Ints, width: int, edge_types: int, entities: int) -> Shard:
    entity_start, counts = np.zeros(width + 1, np.int64), np.zeros((3, edge_types), np.int64)
    own_types, starts, neighbour = np.empty(len(keys), np.int32), np.empty_like(keys), np.empty(len(keys), np.int32)
    groups, edge = 0, 0
    while edge < len(keys):
        group_key, first = keys[edge] // entities, edge
        while edge < len(keys) and keys[edge] < (group_key + 1) * entities:
            neighbour[edge] = keys[edge] - group_key * entities
            edge += 1
        owner, edge_type = divmod(group_key, edge_types)
        own_types[groups], starts[groups] = edge_type, first
        groups += 1
        entity_start[owner + 1] += 1
        counts[0, edge_type] += 1
        counts[1, edge_type] += edge - first > 1
        counts[2, edge_type] += edge - first
    return Shard(np.cumsum(entity_start)[:-1], own_types[:groups], starts[:groups], neighbour, counts)


@kernel
def _keys_by_shard(heads: Ints, relations: Ints, tails: Ints, sharding: Sharding) -> tuple[Ints, Ints]:
    """The keys of both edges of each fact, shard after shard; and where each shard's start."""
    entities, edge_types, width = sharding
    sources, counts = np.concatenate((heads, tails)), np.zeros(-(-entities // width) + 1, np.int64)
    shards = sources // width
    for shard in shards:
        counts[shard + 1] += 1
    starts, keys = np.cumsum(counts), np.empty(len(sources), np.int64)
    filled = starts.copy()
    for fact, relation in enumerate(relations):
        from_tail = fact + len(heads)
        for row, edge_type, other in ((fact, forward(relation), from_tail), (from_tail, backward(relation), fact)):
            group_key = (sources[row] - shards[row] * width) * edge_types + edge_type
            keys[filled[shards[row]]] = group_key * entities + sources[other]
            filled[shards[row]] += 1
    return keys, starts


def _spill(folder: Path, files: Sequence[Iterable[FactArrays]], sharding: Sharding) -> None:
    writing = threading.Lock()

    def spill_file(batches: Iterable[FactArrays]) -> None:
        for batch in batches:
            heads, relations, tails = (column.astype(np.int64) for column in batch)
            keys, starts = _keys_by_shard(heads, relations, tails, sharding)
            with writing:
                for number in np.flatnonzero(np.diff(starts)):
                    append_array(folder / f"keys.{number}", keys[starts[number] : starts[number + 1]], np.int64)

    in_threads(spill_file, files)


def _take_spill(folder: Path, number: int) -> Ints:
    file = folder / f"keys.{number}"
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
