"""A run's model, and its opening on whichever machine needs it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from kglib.graph.index import Index, read_table
from kglib.graph.stored import GraphView
from kglib.io.locations import Location
from kglib.ranking.model import SharedModel
from kglib.ranking.relations import RelationModels
from kglib.ranking.scoring import Scorer
from kglib.ranking.settings import ModelSettings
from kglib.spark.files import Files

if TYPE_CHECKING:
    from pyspark.sql import SparkSession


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
