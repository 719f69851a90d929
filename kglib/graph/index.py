"""Unpacks a stored graph once for each machine, and memory-maps it."""

import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from filelock import FileLock

from kglib.arrays import Floats, Ints
from kglib.columns import PARTS
from kglib.graph.adjacency import Graph, edge_positions
from kglib.graph.building import (
    ORDER_CHECK,
    FactArrays,
    Sizes,
    append_array,
    build_graph,
    build_graph_without,
    in_hash_order,
    map_array,
    map_graph,
)
from kglib.graph.edge_types import backward, forward, inverse, is_backward, relation_of
from kglib.graph.name_table import find_names, write_name_table
from kglib.graph.names import Texts, append_texts
from kglib.graph.statistics import Twin
from kglib.io.readers.names import clean_names
from kglib.store.files import naming_damage, parquet_batches, read_parquet_files


@dataclass(frozen=True)
class GraphFiles:
    """The Parquet files of a stored graph, on this machine."""

    entities: Sequence[str]  # by id: name, label, key
    relations: Sequence[str]  # by id: name, label, key
    facts: Sequence[str]  # ids, mentions and confidence
    held_out: Sequence[str] = ()  # ids and fold: the facts that this view leaves out
    statistics: Sequence[str] = ()  # by relation: its twin, among others
    attributes: Mapping[str, Sequence[str]] = field(default_factory=dict)  # those of `ATTRIBUTE_TABLES` that it has


def _facts(file: str) -> Iterator[FactArrays]:
    for batch in parquet_batches([file], list(PARTS)):
        yield batch["head"].to_numpy(), batch["relation"].to_numpy(), batch["tail"].to_numpy()


def _footer(file: str) -> pq.FileMetaData:
    with naming_damage(file):
        return pq.read_metadata(file)


def _all_ones(file: str, column: str) -> bool:
    """Told by the file's footer."""
    metadata = _footer(file)
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    chunks = (group.column(number) for group in groups for number in range(group.num_columns))
    ranges = (chunk.statistics for chunk in chunks if chunk.path_in_schema == column)
    return all(known is not None and known.min == known.max == 1 for known in ranges)


def unpack_once(folder: Path, unpack: Callable[[Path], None]) -> Path:
    """Have `unpack` fill a folder, unless some process on this machine has done so already."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{folder}.lock"):
        if not folder.exists():
            unfinished = folder.with_suffix(".partial")
            shutil.rmtree(unfinished, ignore_errors=True)
            unfinished.mkdir()
            unpack(unfinished)
            unfinished.rename(folder)
    return folder


class Dictionary:
    """The names of a graph's entities or of its relations, by id."""

    def __init__(self, files: Sequence[str], folder: Path) -> None:
        def unpack(target: Path) -> None:
            for batch in parquet_batches(files, ["name", "label", "key"]):
                append_texts(target / "names", batch["name"])
                append_texts(target / "labels", batch["label"].fill_null(""))
                append_array(target / "keys", batch["key"].to_numpy(), np.int64)

        self._folder = unpack_once(folder, unpack)
        self.names = Texts(folder / "names")
        self.labels = Texts(folder / "labels")
        self.keys: Ints = map_array(folder / "keys", np.int64)  # hashes of the names: they outlive ids

    def __len__(self) -> int:
        return len(self.names)

    @cached_property
    def _table(self) -> Ints:
        def unpack(target: Path) -> None:
            write_name_table(target / "slots", self.names.array)

        return map_array(unpack_once(self._folder.with_name(f"{self._folder.name}-table"), unpack) / "slots", np.int32)

    def find(self, name: str) -> int:
        """The id of a name; `len(self)` for an unknown one."""
        return int(self.find_all(pa.array([name]))[0])

    def find_all(self, names: pa.Array) -> Ints:
        """int64: the id of each name; `len(self)` for an unknown one."""
        ids = find_names(self._table, self.names.array, names)
        unknown = np.flatnonzero(ids == len(self))
        if len(unknown) and self._by_clean_name:
            ids[unknown] = [self._by_clean_name.get(name, len(self)) for name in names.take(unknown).to_pylist()]
        return ids

    @cached_property
    def _by_clean_name(self) -> dict[str, int]:
        """Format 1 stored names as they came, while readers now give every name its clean spelling."""
        if len(self) > ORDER_CHECK and in_hash_order(self.keys):
            return {}
        cleaned = clean_names(self.names.array)
        changed = pc.indices_nonzero(pc.not_equal(cleaned, self.names.array))
        return dict(zip(cleaned.take(changed).to_pylist(), changed.to_pylist(), strict=True))

    def readable(self, number: int) -> str:
        """The label, or else the name."""
        return self.labels[number] or self.names[number]

    def all_readable(self, numbers: Ints) -> list[str]:
        """Like `readable`, and several times as fast for many."""
        labels, names = self.labels.take(numbers), self.names.take(numbers)
        return pc.if_else(pc.equal(labels, ""), names, labels).to_pylist()


class Index:
    """One view of a stored graph: whole, or without its held-out facts."""

    def __init__(self, files: GraphFiles, folder: Path) -> None:
        self.files = files
        self.entities = Dictionary(files.entities, folder / "entities")
        self.relations = Dictionary(files.relations, folder / "relations")
        self.folder = folder
        self.view_name = "training" if files.held_out else "whole"

    def dictionary(self, part: str) -> Dictionary:
        """That of a fact's `head`, `relation` or `tail`."""
        return self.relations if part == "relation" else self.entities

    @cached_property
    def graph(self) -> Graph:
        """The edges, with their confidences."""
        return self._edges._replace(confidence=self.edge_values("confidence"))

    @cached_property
    def _edges(self) -> Graph:
        sizes = Sizes(len(self.entities), len(self.relations), sum(_footer(file).num_rows for file in self.files.facts))

        def mapped(name: str, unpack: Callable[[Path], None]) -> Graph:
            return map_graph(unpack_once(self.folder / f"{name}-edges", unpack), self.entities.keys, sizes)

        facts, held_out = (list(map(_facts, files)) for files in (self.files.facts, self.files.held_out))
        whole = partial(mapped, "whole", lambda target: build_graph(target, facts, sizes))
        if not held_out:
            return whole()
        return mapped("training", lambda target: build_graph_without(target, whole(), held_out, sizes))

    def edge_values(self, column: str) -> Floats:
        """float32 by edge: the `confidence` or the `mentions` of its fact. Empty if all are 1."""

        def unpack(target: Path) -> None:
            (target / column).touch()
            if len(self._edges.neighbour) == 0 or all(_all_ones(file, column) for file in self.files.facts):
                return
            values = np.memmap(target / column, np.float32, "w+", shape=len(self._edges.neighbour))
            for batch in parquet_batches(self.files.facts, [*PARTS, column]):
                heads, relations, tails, given = (part.to_numpy() for part in batch.columns)
                for ends in ((heads, forward(relations), tails), (tails, backward(relations), heads)):
                    edges = edge_positions(self._edges, *ends)
                    values[edges[edges >= 0]] = given[edges >= 0]
            values.flush()

        return map_array(unpack_once(self.folder / f"{self.view_name}-{column}", unpack) / column, np.float32)

    def twin(self, edge_type: int) -> Twin:
        """The twin of an edge type in the whole graph. It shapes samples of hidden facts, and never a score."""
        twin = self._twins.get(int(relation_of(edge_type)), Twin())
        if is_backward(edge_type) and twin.edge_type >= 0:
            return twin._replace(edge_type=inverse(twin.edge_type))
        return twin

    @cached_property
    def _twins(self) -> dict[int, Twin]:
        rows = read_parquet_files(self.files.statistics).to_pylist() if self.files.statistics else []
        # A graph of format 1 names its twins without their shares.
        return {row["relation"]: Twin(row["twin"], row.get("twin_share", 1.0)) for row in rows if row["twin"] >= 0}

    @cached_property
    def _held_out(self) -> Ints:
        if not self.files.held_out:
            return np.zeros((4, 0), np.int64)
        table = read_parquet_files(self.files.held_out)
        rows = np.stack([table[name].to_numpy() for name in ("relation", "head", "tail", "fold")]).astype(np.int64)
        return rows[:, np.lexsort(rows[::-1])]

    def held_out(self, edge_type: int) -> tuple[Ints, Ints, Ints]:
        """The entity, answer and fold of each held-out edge of this type, sorted by entity and answer."""
        first, last = np.searchsorted(self._held_out[0], [relation_of(edge_type), relation_of(edge_type) + 1])
        _, heads, tails, folds = self._held_out[:, first:last]
        entities, answers = (tails, heads) if is_backward(edge_type) else (heads, tails)
        order = np.lexsort((answers, entities))
        return entities[order], answers[order], folds[order]

    def random(self, seed: int, edge_type: int, purpose: str) -> np.random.Generator:
        """A generator that depends on the relation's name, and not on its id or on the task that asks."""
        key = int(self.relations.keys[relation_of(edge_type)]) % 2**64
        return np.random.default_rng([seed, key, int(is_backward(edge_type)), *purpose.encode()])
