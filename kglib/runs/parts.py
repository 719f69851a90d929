"""The two immutable parts of a run, its graph and its model, and their opening on whichever machine needs them."""

from __future__ import annotations

import io
import uuid
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from kglib.graph.index import GraphFiles, Index, read_table
from kglib.graph.statistics import category
from kglib.ranking.model import SharedModel
from kglib.ranking.relations import RelationModels
from kglib.ranking.scoring import Scorer
from kglib.ranking.settings import ModelSettings
from kglib.storage import LocalLocation, Location, VolumeLocation

if TYPE_CHECKING:
    from pyspark.sql import SparkSession


def write_small_table(table: pa.Table, folder: Location) -> None:
    stream = io.BytesIO()
    pq.write_table(table, stream)
    (folder / f"part-{uuid.uuid4()}.parquet").write_bytes(stream.getvalue())


def read_small_table(folder: Location) -> pa.Table:
    return pa.concat_tables(pq.ParquetFile(io.BytesIO(file.read_bytes())).read() for file in folder.data_files())


@dataclass(frozen=True)
class Files:
    """A table's files as a task finds them: shipped by Spark, or in place if every task sees their folder."""

    names: tuple[str, ...] = ()
    shipped: bool = False

    @classmethod
    def of(cls, folder: Location, spark: SparkSession | None) -> Files:
        files = folder.data_files()
        if spark is not None:
            from kglib.spark.shipping import on_one_machine, ship_code, ship_files

            ship_code(spark)
            mounted = LocalLocation if on_one_machine(spark) else VolumeLocation
            if not isinstance(folder, mounted):
                return cls(ship_files(spark, files), shipped=True)
        return cls(tuple(str(Path(str(file)).resolve()) for file in files))

    @property
    def paths(self) -> tuple[str, ...]:
        if not self.shipped:
            return self.names
        from pyspark import SparkFiles

        return tuple(map(SparkFiles.get, self.names))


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


@dataclass(frozen=True)
class ModelView:
    """A model applied to a view of a graph, in a form that travels to tasks."""

    graph: GraphView
    relations: Files
    shared: SharedModel
    settings: ModelSettings

    def open(self, root: Path | None = None) -> Scorer:
        index = self.graph.open(root)
        models = _relation_models(self.relations, tuple(self.shared.vocabulary), index)
        return Scorer(index, models, self.shared, self.settings)

    @cached_property
    def scorer(self) -> Scorer:
        """For use inside a task."""
        return self.open()


@lru_cache(2)
def _relation_models(files: Files, vocabulary: tuple[str, ...], index: Index) -> RelationModels:
    return RelationModels(read_table(files.paths), vocabulary, index.relations.names)


@dataclass(frozen=True)
class StoredModel:
    folder: Location

    @cached_property
    def summary(self) -> dict[str, Any]:
        return (self.folder / "summary.json").read_json()

    @cached_property
    def shared(self) -> SharedModel:
        return SharedModel.from_json((self.folder / "shared.json").read_json())

    def view(self, spark: SparkSession | None, graph: GraphView, settings: ModelSettings) -> ModelView:
        shared = self.shared if settings.fusion.alpha is None else replace(self.shared, alpha=settings.fusion.alpha)
        if share := settings.calibration.missing_share:
            shared = replace(shared, calibration=shared.calibration._replace(missing_share=share))
        return ModelView(graph, Files.of(self.folder / "relations", spark), shared, settings)
