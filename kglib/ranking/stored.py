"""A run's model, and its opening on whichever machine needs it."""

from __future__ import annotations

import threading
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from kglib.decisions.fact_set import FactSet
from kglib.decisions.in_force import NOTHING_DECIDED, Decided
from kglib.errors import InputError
from kglib.graph.index import Index
from kglib.graph.stored import GraphView, StoredGraph
from kglib.ranking import migration
from kglib.ranking.features import layout_of
from kglib.ranking.forest import columns_of
from kglib.ranking.model import SharedModel
from kglib.ranking.relations import RelationModels
from kglib.ranking.scoring import Scorer
from kglib.ranking.settings import ModelSettings
from kglib.signals import SIGNALS
from kglib.spark.files import Files
from kglib.spark.progress import log
from kglib.store.files import read_json, read_parquet_files
from kglib.store.parts import Part

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

SHARED, SUMMARY = "shared.json", "summary.json"


@dataclass(frozen=True)
class ModelView:
    """A model applied to a view of a graph, in a form that travels to tasks."""

    graph: GraphView
    relations: Files
    shared: SharedModel
    settings: ModelSettings
    decided: Decided = NOTHING_DECIDED

    @property
    def rejected(self) -> FactSet:
        """The facts that are known to be false, with their mirrors."""
        return self.decided.rejected

    def open(self, root: Path | None = None) -> Scorer:
        """A scorer with working memory of its own."""
        index, shared = self.graph.open(root), self.shared
        weight_columns = columns_of(layout_of(shared.signals).shortlist_names, shared.weight_names)
        models = _relation_models(self.relations, tuple(shared.vocabulary), index, tuple(weight_columns))
        return Scorer(index, models, shared, self.settings, self.decided)

    @property
    def scorer(self) -> Scorer:
        """For use inside a task: the calling thread's own."""
        if (thread := threading.get_ident()) not in self._scorers:
            self._scorers[thread] = self.open()
        return self._scorers[thread]

    @cached_property
    def _scorers(self) -> dict[int, Scorer]:
        return {}


@lru_cache(2)
def _relation_models(
    files: Files, vocabulary: tuple[str, ...], index: Index, columns: tuple[int, ...]
) -> RelationModels:
    table = read_parquet_files(files.paths)
    kind = RelationModels if "shape" in table.column_names else migration.UpgradedRelationModels
    return kind(table, vocabulary, index, list(columns))


@dataclass(frozen=True)
class StoredModel(Part):
    """The table `relations`, with a row for each edge type; what they share; and a summary of the training."""

    @cached_property
    def summary(self) -> dict[str, Any]:
        """The validation metrics, the missing shares, and the counts behind the calibration."""
        return read_json(self.folder / SUMMARY)

    @cached_property
    def _shared(self) -> dict[str, Any]:
        return read_json(self.folder / SHARED)

    @property
    def vocabulary(self) -> list[str]:
        """The names of the relations that it was trained on."""
        return self._shared["vocabulary"]

    @property
    def attribute_tables(self) -> set[str]:
        """The tables of attributes that its signals read."""
        names = self._shared.get("manifest", {}).get("signals", ())
        return {signal.table for signal in SIGNALS if signal.table and signal.name in names}

    def view(self, spark: SparkSession | None, graph: GraphView, settings: ModelSettings) -> ModelView:
        """The model under the given settings. Its manifest is checked against this kglib's signals."""
        stored = self._shared if "format" in self._shared else migration.upgrade_shared(self._shared, settings)
        shared = SharedModel.from_json(stored)
        shared = replace(
            shared,
            alpha=shared.alpha if settings.fusion.alpha is None else settings.fusion.alpha,
            calibration=replace(shared.calibration, stated_share=settings.calibration.missing_share),
        )
        return ModelView(graph, self.shipped("relations", spark), shared, settings)

    def check_relations(self, graph: StoredGraph) -> None:
        """Refuse a graph that is mostly of relations which the model never saw, and warn of a few such."""
        known, rows = set(self.vocabulary), graph.relations.sort_by([("facts", "descending")]).to_pylist()
        if unseen := [row for row in rows if row["name"] not in known]:
            share = f"{len(unseen):,} of the graph's {len(rows):,} relations"
            finding = f"The model never saw {share}, such as {unseen[0]['name']!r}"
            if sum(row["facts"] for row in unseen) > graph.sizes.sum() / 2:
                raise InputError(f"{finding}, which hold most of its facts; use `train` or `run` on this graph.")
            log.warning("%s; it can say little of them until it is trained again.", finding)
