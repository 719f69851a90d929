"""A run's graph, and its opening on whichever machine needs it."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from kglib.graph.index import GraphFiles, Index
from kglib.graph.statistics import category
from kglib.io.locations import Location
from kglib.spark.files import Files
from kglib.store.files import read_small_table

if TYPE_CHECKING:
    from pyspark.sql import SparkSession


@dataclass(frozen=True)
class GraphView:
    """A graph, whole or without its held-out facts, in a form that travels to tasks."""

    name: str
    tables: tuple[Files, ...]  # those of GraphFiles

    @lru_cache(4)  # noqa: B019 (a worker should keep its mappings from task to task)
    def open(self, root: Path | None = None) -> Index:
        """Unpacks into Spark's own folder, which lies on local disk and is removed with the application."""
        if root is None:
            from pyspark import SparkFiles

            root = Path(SparkFiles.getRootDirectory())
        return Index(GraphFiles(*(table.paths for table in self.tables)), root / self.name)


@dataclass(frozen=True)
class StoredGraph:
    folder: Location

    @cached_property
    def summary(self) -> dict[str, Any]:
        return (self.folder / "graph.json").read_json()

    @cached_property
    def relations(self) -> pa.Table:
        """By id: name, label, facts, heads, tails, twin and category."""
        table = read_small_table(self.folder / "statistics")
        sizes = zip(*(table[name].to_pylist() for name in ("facts", "heads", "tails")), strict=True)
        return table.append_column("category", [[category(*size) for size in sizes]])

    @property
    def sizes(self) -> np.ndarray:
        return self.relations["facts"].to_numpy()

    def view(self, spark: SparkSession | None, training: bool = False) -> GraphView:
        """All facts, or those that training sees."""
        names = ("entities", "relations", "facts", "held_out", "statistics")
        tables = (Files.of(self.folder / name, spark) if training or name != "held_out" else Files() for name in names)
        return GraphView(self.folder.name, tuple(tables))

    def names_view(self, spark: SparkSession) -> GraphView:
        """Only the dictionaries, which are written before the facts."""
        entities, relations = (Files.of(self.folder / name, spark) for name in ("entities", "relations"))
        return GraphView(self.folder.name, (entities, relations, Files()))
