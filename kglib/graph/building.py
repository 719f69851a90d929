"""Sorts a stream of facts into the arrays of a `Graph`, on local disk, one shard of entities at a time."""

from collections.abc import Iterable
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from kglib.arrays import Ints, owners_of, run_starts, starts_of
from kglib.graph.adjacency import Graph
from kglib.graph.edge_types import backward, forward

SHARD_EDGES = 1 << 24  # bounds the memory that sorting takes
ORDER_CHECK = 1000  # so many names are not in the order of their hashes by chance
ARRAYS = {
    "entity_start": np.int64,
    "group_edge_type": np.int32,
    "group_start": np.int64,
    "neighbour": np.int32,
    "member_start": np.int64,
    "member": np.int32,
    "member_degree": np.int32,
}
FactArrays = tuple[Ints, Ints, Ints]  # heads, relations, tails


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


def map_graph(folder: Path, keys: Ints) -> Graph:
    """The graph that `build_graph` wrote, without confidences."""
    arrays = [map_array(folder / name, dtype) for name, dtype in ARRAYS.items()]
    no_confidences = np.frombuffer(b"", np.float32)  # read-only like a mapped array, so that kernels compile once
    return Graph._make([*arrays, keys, no_confidences, in_hash_order(keys)])


def build_graph(
    folder: Path, facts: Iterable[FactArrays], without: Iterable[FactArrays], sizes: tuple[int, int, int]
) -> None:
    """Write the graph of distinct `facts`, less those in `without`. `sizes` counts entities, relations and facts."""
    entities, relations, fact_count = sizes
    edge_types = 2 * relations
    # Within a shard, an edge's entity, edge type and neighbour fit one int64, which NumPy sorts fastest.
    width = min(-(-entities // (1 + 2 * fact_count // SHARD_EDGES)), (2**63 - 1) // (edge_types * entities))
    for kind, batches in (("kept", facts), ("dropped", without)):
        for batch in batches:
            _spill(folder / kind, batch, width, edge_types, entities)
    edge_count = group_count = 0
    member_counts = np.zeros(edge_types, np.int64)
    for shard, first in enumerate(range(0, entities, width)):
        keys = np.sort(_take_spill(folder / f"kept.{shard}"))
        keys = np.delete(keys, np.searchsorted(keys, _take_spill(folder / f"dropped.{shard}")))
        group_keys = keys // entities
        starts = run_starts(group_keys)[:-1]
        groups = group_keys[starts]
        owners = groups // edge_types  # NumPy's divmod is several times slower
        group_edge_types = groups - owners * edge_types
        groups_of = np.bincount(owners, minlength=min(width, entities - first))
        append_array(folder / "entity_start", group_count + starts_of(groups_of)[:-1], np.int64)
        append_array(folder / "group_edge_type", group_edge_types, np.int32)
        append_array(folder / "group_start", edge_count + starts, np.int64)
        append_array(folder / "neighbour", keys - group_keys * entities, np.int32)
        member_counts += np.bincount(group_edge_types, minlength=edge_types)
        edge_count, group_count = edge_count + len(keys), group_count + len(starts)
    append_array(folder / "entity_start", [group_count, group_count], np.int64)
    append_array(folder / "group_start", [edge_count], np.int64)
    _write_members(folder, starts_of(member_counts), width)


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


def _write_members(folder: Path, member_start: Ints, width: int) -> None:
    entity_start = map_array(folder / "entity_start", np.int64)
    group_start = map_array(folder / "group_start", np.int64)
    group_edge_type = map_array(folder / "group_edge_type", np.int32)
    member, degree = np.empty((2, member_start[-1]), np.int32)
    cursor = member_start[:-1].copy()
    for first in range(0, len(entity_start) - 2, width):
        starts = entity_start[first : first + width + 1]
        edge_types = group_edge_type[starts[0] : starts[-1]]
        order = np.argsort(edge_types.astype(np.min_scalar_type(len(cursor))), kind="stable")
        counts = np.bincount(edge_types, minlength=len(cursor))
        targets = np.repeat(cursor - starts_of(counts)[:-1], counts) + np.arange(len(edge_types))
        member[targets] = first + owners_of(starts)[order]
        degree[targets] = np.diff(group_start[starts[0] : starts[-1] + 1])[order]
        cursor += counts
    append_array(folder / "member_start", member_start, np.int64)
    append_array(folder / "member", member, np.int32)
    append_array(folder / "member_degree", degree, np.int32)
