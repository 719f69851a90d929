"""Unpacks a stored graph once for each machine, and memory-maps it."""

import shutil
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from filelock import FileLock

from kglib.arrays import Ints
from kglib.columns import PARTS
from kglib.graph.adjacency import Graph
from kglib.graph.building import FactArrays, append_array, build_graph, map_array, map_graph
from kglib.graph.edge_types import is_backward, relation_of
from kglib.graph.name_table import find_names, write_name_table
from kglib.graph.names import Texts, append_texts


@dataclass(frozen=True)
class GraphFiles:
    """The Parquet files of a stored graph, on this machine."""

    entities: Sequence[str]  # in name order: name, label, key
    relations: Sequence[str]  # in name order: name, label, key
    facts: Sequence[str]  # ids
    held_out: Sequence[str] = ()  # ids and fold: the facts that this view leaves out
    twins: Sequence[str] = ()  # by relation: the edge type that repeats its facts, or -1


def read_table(files: Sequence[str]) -> pa.Table:
    return pa.concat_tables(pq.ParquetFile(file).read(use_threads=False) for file in files)


def batches_of(files: Sequence[str], columns: list[str]) -> Iterator[pa.RecordBatch]:
    for file in files:
        yield from pq.ParquetFile(file).iter_batches(1 << 20, columns=columns, use_threads=False)


def _facts(files: Sequence[str]) -> Iterator[FactArrays]:
    for batch in batches_of(files, list(PARTS)):
        yield batch["head"].to_numpy(), batch["relation"].to_numpy(), batch["tail"].to_numpy()


def unpack_once(folder: Path, unpack: Callable[[Path], None]) -> Path:
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{folder}.lock"):
        if not folder.exists():
            partial = folder.with_suffix(".partial")
            shutil.rmtree(partial, ignore_errors=True)
            partial.mkdir()
            unpack(partial)
            partial.rename(folder)
    return folder


class Dictionary:
    """The names of a graph's entities or of its relations. An id is a position in name order."""

    def __init__(self, files: Sequence[str], folder: Path) -> None:
        def unpack(target: Path) -> None:
            for batch in batches_of(files, ["name", "label", "key"]):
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

        return map_array(unpack_once(self._folder / "table", unpack) / "slots", np.int32)

    def find(self, name: str) -> int:
        """The id of a name; `len(self)` for an unknown one."""
        return int(self.find_all(pa.array([name]))[0])

    def find_all(self, names: pa.Array) -> Ints:
        """int64: the id of each name; `len(self)` for an unknown one."""
        return find_names(self._table, self.names.array, names)

    def readable(self, number: int) -> str:
        return self.labels[number] or self.names[number]


class Index:
    """One view of a stored graph: whole, or without its held-out facts."""

    def __init__(self, files: GraphFiles, folder: Path) -> None:
        self.files = files
        self.entities = Dictionary(files.entities, folder / "entities")
        self.relations = Dictionary(files.relations, folder / "relations")
        self.folder = folder

    def dictionary(self, part: str) -> Dictionary:
        """That of a fact's `head`, `relation` or `tail`."""
        return self.relations if part == "relation" else self.entities

    @cached_property
    def graph(self) -> Graph:
        def unpack(target: Path) -> None:
            facts = sum(pq.read_metadata(file).num_rows for file in self.files.facts)
            sizes = len(self.entities), len(self.relations), facts
            build_graph(target, _facts(self.files.facts), _facts(self.files.held_out), sizes)

        return map_graph(unpack_once(self.folder / ("training" if self.files.held_out else "whole"), unpack))

    @cached_property
    def twins(self) -> Ints:
        """For each edge type, the one under which nearly all of its facts are stored a second time, or -1."""
        forward = np.full(len(self.relations), -1)
        if self.files.twins:
            table = read_table(self.files.twins)
            forward[table["relation"].to_numpy()] = table["twin"].to_numpy()
        return np.column_stack([forward, np.where(forward < 0, -1, forward ^ 1)]).ravel()

    @cached_property
    def _held_out(self) -> Ints:
        if not self.files.held_out:
            return np.zeros((4, 0), np.int64)
        table = read_table(self.files.held_out)
        rows = np.stack([table[name].to_numpy() for name in ("relation", "head", "tail", "fold")]).astype(np.int64)
        return rows[:, np.lexsort(rows[::-1])]

    def held_out(self, edge_type: int) -> tuple[Ints, Ints, Ints]:
        """The entity, answer and fold of each held-out edge with this edge type, sorted by entity and answer."""
        first, last = np.searchsorted(self._held_out[0], [relation_of(edge_type), (relation_of(edge_type)) + 1])
        _, heads, tails, folds = self._held_out[:, first:last]
        entities, answers = (tails, heads) if is_backward(edge_type) else (heads, tails)
        order = np.lexsort((answers, entities))
        return entities[order], answers[order], folds[order]

    def random(self, seed: int, edge_type: int, purpose: str) -> np.random.Generator:
        """A generator that depends on the relation's name, and not on its id or on the task that asks."""
        key = int(self.relations.keys[relation_of(edge_type)]) % 2**64
        return np.random.default_rng([seed, key, is_backward(edge_type), *purpose.encode()])
