"""A run: its folder, with the graph, the model and the settings that it holds."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

from kglib.errors import SettingsError
from kglib.graph.stored import StoredGraph
from kglib.ranking.stored import StoredModel
from kglib.settings import TRAINING_ONLY, Settings, flatten, load_settings
from kglib.store.run_folder import RunFolder


class Run(RunFolder):
    """A run folder whose parts can be opened."""

    @cached_property
    def graph(self) -> StoredGraph:
        return StoredGraph(self._part("graph", "ingest"))

    @cached_property
    def model(self) -> StoredModel:
        return StoredModel(self._part("model", "train"))

    def settings(self, conf: str | None = None, overrides: Mapping[str, Any] | None = None) -> Settings:
        """The run's own settings, with changes. Those that shaped its model cannot change."""
        own = Settings.model_validate(self.manifest["settings"])
        changed = load_settings(conf, overrides, own)
        for (key, before), (_, after) in zip(flatten(own.model_dump()), flatten(changed.model_dump()), strict=True):
            if before != after and self.manifest["model"] and key.startswith(TRAINING_ONLY):
                raise SettingsError(
                    f"The model in {self.folder} was trained with {key}={before}; train again to change it."
                )
        return changed
