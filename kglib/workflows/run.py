"""A run: its folder, with the graph, the model and the settings that it holds."""

import hashlib
from collections.abc import Mapping
from functools import cached_property
from typing import Any

from kglib.decisions.adjustment import Adjustment
from kglib.decisions.stored import applied_to
from kglib.errors import SettingsError
from kglib.graph.stored import StoredGraph
from kglib.ranking.stored import StoredModel
from kglib.settings import TRAINING_ONLY, Settings, flatten, load_settings
from kglib.store.run_folder import PREDICTIONS, SUSPECTS, RunFolder


class Run(RunFolder):
    """A run folder whose parts can be opened. Each is checked against its record on first use."""

    @cached_property
    def graph(self) -> StoredGraph:
        """The live graph."""
        folder, record = self.checked_part("graph")
        if folder.name not in self.manifest["unrecorded"]:
            return StoredGraph(folder, record)
        # Not all damage to such a graph can be found, so copies that differ must not share a cached index.
        return StoredGraph(folder, record, index_suffix=hashlib.sha256(repr(record).encode()).hexdigest()[:16])

    @cached_property
    def model(self) -> StoredModel:
        """The live model."""
        return StoredModel(*self.checked_part("model"))

    def adjustment(self, list_name: str) -> Adjustment | None:
        """What decisions have taught about the `predictions` or the `suspects`."""
        learned = self.manifest.get("learned", {}).get(list_name)
        return Adjustment(**learned["adjustment"]) if learned else None

    @property
    def decision_summary(self) -> dict[str, Any] | None:
        """The counts of the decisions that the run was made with, what they measured and taught; None without any."""
        if not (applied := applied_to(self.graph)):
            return None
        measured, learned = (self.manifest.get(key, {}) for key in ("measured", "learned"))
        return {
            **applied["counts"],
            "measured": {name: measured.get(name) for name in (PREDICTIONS, SUSPECTS)},
            "learned_from": {name: learned.get(name, {}).get("examples", 0) for name in (PREDICTIONS, SUSPECTS)},
        }

    def settings(self, conf: str | None = None, overrides: Mapping[str, Any] | None = None) -> Settings:
        """The run's own settings, with changes. Those that shaped its model cannot change."""
        stored = dict(flatten(self.manifest["settings"]))
        if self.manifest["unrecorded"]:  # format 1 also holds settings that no longer exist
            stored = {key: stored[key] for key, _ in flatten(Settings().model_dump()) if key in stored}
        own = load_settings(None, stored)
        changed = load_settings(conf, overrides, own)
        after = dict(flatten(changed.model_dump()))
        for key, before in flatten(own.model_dump()):
            if before != after[key] and self.manifest["model"] and key.startswith(TRAINING_ONLY):
                raise SettingsError(
                    f"The model in {self.folder} was trained with {key}={before}; train again to change it."
                )
        return changed
