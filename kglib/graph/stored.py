"""A run's graph, and its opening on whichever machine needs it."""

from __future__ import annotations

import os
import shutil
import time
import uuid
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from kglib.cache import cache_folder
from kglib.graph.index import GraphFiles, Index
from kglib.graph.statistics import category
from kglib.spark.files import Files, unpacking_folder
from kglib.store.files import read_json, read_parquet_files
from kglib.store.parts import Part

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

CACHED_INDEXES = 3
IN_USE_SECONDS = 3600
ATTRIBUTE_TABLES = (
    *("attributes", "texts", "values", "type_names", "types"),
    *("vocabulary", "word_lists", "vectors", "neighbours"),
)


@dataclass(frozen=True)
class GraphView:
    """A graph, whole or without its held-out facts, in a form that travels to tasks."""

    name: str  # of its index, which all views of one graph share
    tables: tuple[Files, ...]  # those of GraphFiles
    on_spark: bool = True
    attributes: tuple[tuple[str, Files], ...] = ()  # by the table's name

    @lru_cache(4)  # noqa: B019 (a worker should keep its mappings from task to task)
    def open(self, root: Path | None = None) -> Index:
        """Unpack the index, once for each machine: on Spark for the application's life, else in the user's cache."""
        if root is None and self.on_spark:
            root = unpacking_folder()
        folder = root / self.name if root else _cached_index(self.name)
        paths: list[Any] = [table.paths for table in self.tables]
        files = replace(GraphFiles(*paths), attributes={name: table.paths for name, table in self.attributes})
        return Index(files, folder)


def _cached_index(name: str) -> Path:
    """The folder for this index in the user's cache, which keeps the last few, and any that a job may be using."""
    folder = cache_folder() / "indexes" / name
    folder.mkdir(parents=True, exist_ok=True)
    os.utime(folder)
    with suppress(OSError):  # another job is tidying up too
        for other in sorted(folder.parent.iterdir(), key=os.path.getmtime)[:-CACHED_INDEXES]:
            if time.time() - other.stat().st_mtime > IN_USE_SECONDS:
                # Renamed first, so that an interrupted deletion leaves no half of an index under its name.
                shutil.rmtree(other.rename(other.with_name(f"deleted-{uuid.uuid4().hex}")))
    return folder


@dataclass(frozen=True)
class StoredGraph(Part):
    """The tables `entities`, `relations`, `facts`, `held_out` and `statistics`, a summary, and any attributes."""

    # Ends the index's name. The bare name of the folder is never used, since the first release cached unchecked files.
    index_suffix: str = "checked"

    @cached_property
    def summary(self) -> dict[str, Any]:
        """The counts of facts, entities and relations, and under `input` what was read."""
        return read_json(self.folder / "graph.json")

    @cached_property
    def relations(self) -> pa.Table:
        """By id: name, label, facts, heads, tails, twin and category; since format 2 also twin_share."""
        table = read_parquet_files(self.files("statistics"))
        categories = [category(row["facts"], row["heads"], row["tails"]) for row in table.to_pylist()]
        return table.append_column("category", [categories])

    @property
    def sizes(self) -> np.ndarray:
        """int64 [relations]: the number of facts."""
        return self.relations["facts"].to_numpy()

    @property
    def attribute_tables(self) -> list[str]:
        """Those of `ATTRIBUTE_TABLES` that it has."""
        if self.record is None:
            present = {child.name for child in self.folder.children()}
        else:
            present = {name.partition("/")[0] for name in self.record}
        return [table for table in ATTRIBUTE_TABLES if table in present]

    def lost_attributes(self, earlier: StoredGraph) -> list[str]:
        """The kinds of attribute that an earlier graph has and this one lacks."""
        lost = set(earlier.attribute_tables) - set(self.attribute_tables)
        return [table for table in ("texts", "values", "types") if table in lost]

    def view(self, spark: SparkSession | None, training: bool = False) -> GraphView:
        """All facts, or those that training sees. Without a session it opens in this process."""
        entities, relations, facts = (self.shipped(table, spark) for table in ("entities", "relations", "facts"))
        held_out = self.shipped("held_out", spark) if training else Files()
        return self._view(spark, entities, relations, facts, held_out, self.shipped("statistics", spark))

    def names_view(self, spark: SparkSession | None) -> GraphView:
        """The dictionaries and any attributes, without the facts."""
        return self._view(spark, self.shipped("entities", spark), self.shipped("relations", spark), Files())

    def _view(self, spark: SparkSession | None, *tables: Files) -> GraphView:
        attributes = tuple((table, self.shipped(table, spark)) for table in self.attribute_tables)
        return GraphView(f"{self.folder.name}-{self.index_suffix}", tables, spark is not None, attributes)
