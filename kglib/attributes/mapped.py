"""A graph's attributes, unpacked once for each machine and memory-mapped, like its index."""

from collections.abc import Sequence
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from kglib.arrays import Flags, Floats, Ints, starts_of
from kglib.attributes.naming import is_naming
from kglib.attributes.readings import Kind
from kglib.attributes.texts import TextBlocks, titles_of
from kglib.attributes.vectors import map_neighbours, map_vectors
from kglib.attributes.word_index import WordIndex, map_word_index
from kglib.graph.building import append_array, map_array
from kglib.graph.index import Dictionary, Index, unpack_once
from kglib.store.files import parquet_batches, read_parquet_files


class Values(NamedTuple):
    """Each entity's numbers and dates, one for an attribute, in the order of the attributes."""

    start: Ints  # int64 [entities + 2]
    attribute: Ints  # int32
    value: Floats  # float64


class Types(NamedTuple):
    """Each entity's types, in order."""

    start: Ints  # int64 [entities + 2]
    type: Ints  # int32
    members: Ints  # int64 [types]: how many entities have each


class Attribute(NamedTuple):
    """One column of values, as evidence shows it."""

    readable: str
    is_date: bool
    unit: str
    is_naming: bool


def _map_by_entity(files: Sequence[str], columns: dict[str, Any], entities: int, folder: Path) -> list[Any]:
    """Of a table that is sorted by `entity`: where each one's rows start, then the columns."""

    def unpack(target: Path) -> None:
        counts = np.zeros(entities + 1, np.int64)
        for name in columns:
            (target / name).touch()
        for batch in parquet_batches(files, ["entity", *columns]):
            owners = batch["entity"].to_numpy()
            counts[owners[0] : owners[-1] + 1] += np.bincount(owners - owners[0])
            for name, dtype in columns.items():
                append_array(target / name, batch[name].to_numpy(), dtype)
        append_array(target / "start", starts_of(counts), np.int64)

    unpack_once(folder, unpack)
    return [map_array(folder / name, dtype) for name, dtype in {"start": np.int64, **columns}.items()]


class Attributes:
    """Each part is unpacked when it is first used."""

    def __init__(self, index: Index) -> None:
        self._entities, self._tables, self._folder = index.entities, index.files.attributes, index.folder

    @cached_property
    def columns(self) -> list[Attribute]:
        """By the attribute's number."""
        rows = read_parquet_files(self._tables["attributes"]).to_pylist() if "attributes" in self._tables else []
        return [
            Attribute(row["label"] or row["name"], row["kind"] == Kind.DATE, row["unit"], is_naming(row["name"]))
            for row in rows
        ]

    @cached_property
    def is_date(self) -> Flags:
        """By the attribute's number."""
        return np.array([column.is_date for column in self.columns], np.bool_)

    @cached_property
    def _naming(self) -> int:
        return sum(column.is_naming for column in self.columns)

    @cached_property
    def _texts(self) -> TextBlocks:
        return TextBlocks(self._tables.get("texts", ()), self._folder / "texts")

    def titles_and_texts(self, first: int, last: int) -> tuple[pa.Array, pa.Table]:
        """The title of each of a range of entities, and their rows of `TEXT_SCHEMA`."""
        texts = self._texts.between(first, last)
        return titles_of(self._entities, texts, self._naming, first, last), texts

    @cached_property
    def words(self) -> WordIndex:
        """Only if the graph has word lists."""
        return map_word_index(self._tables["vocabulary"], self._tables["word_lists"], self._folder / "words")

    @cached_property
    def vectors(self) -> Ints:
        """Only if the graph has them. See `map_vectors`."""
        return map_vectors(self._tables["vectors"], self._folder / "vectors")

    @cached_property
    def neighbours(self) -> Ints:
        """Only if the graph has them. See `map_neighbours`."""
        return map_neighbours(self._tables["neighbours"], len(self._entities), self._folder / "neighbours")

    @cached_property
    def values(self) -> Values:
        """The numbers and dates."""
        columns, files = {"attribute": np.int32, "value": np.float64}, self._tables.get("values", ())
        return Values._make(_map_by_entity(files, columns, len(self._entities), self._folder / "values"))

    @cached_property
    def type_names(self) -> Dictionary:
        """Only if the graph has types."""
        return Dictionary(self._tables["type_names"], self._folder / "type-names")

    @cached_property
    def types(self) -> Types:
        """Only if the graph has types."""
        start, own = _map_by_entity(
            self._tables["types"], {"type": np.int32}, len(self._entities), self._folder / "types"
        )
        return Types(start, own, read_parquet_files(self._tables["type_names"], ["members"])["members"].to_numpy())


@lru_cache(4)
def attributes_of(index: Index) -> Attributes:
    """The attributes of an index's graph."""
    return Attributes(index)
