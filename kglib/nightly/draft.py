"""Tonight's run until it is published. It is built where it will stay, and a journal lists its finished stages."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Callable
from typing import Any

from kglib.spark.progress import log, recording_stages
from kglib.store.nightly_store import JOURNAL, Store, is_leftover
from kglib.store.run_folder import PART
from kglib.workflows.run import Run

Result = dict[str, Any]


def digest(*inputs: Any) -> str:
    return hashlib.sha256(json.dumps(inputs, sort_keys=True).encode()).hexdigest()[:32]


class Draft:
    def __init__(self, store: Store, name: str, stages: dict[str, Any]) -> None:
        self.name, self.run = name, Run.blank(store.run_folder(name))
        self.resumed: list[str] = []
        self.seconds: dict[str, float] = {}
        self._store, self._stages = store, stages

    @classmethod
    def resume_or_start(cls, store: Store, graph_fingerprint: str) -> Draft:
        """Carry on with an unpublished run that has read this very graph. All other unpublished runs are deleted."""
        newest, found = max(store.published(), default=""), None
        for name in store.unpublished():
            journal = store.run_folder(name) / JOURNAL
            stages = journal.read_json() if name > newest and journal.exists() else {}
            if not found and stages.get("graph", {}).get("fingerprint") == graph_fingerprint:
                found = cls(store, name, stages)
                found.tidy()
            else:
                store.discard(name)
        return found or cls(store, store.new_name(), {})

    def stage(self, name: str, fingerprint: str, work: Callable[[], Result]) -> Result:
        """The result of `work`, which is done only if the journal lacks it. A result's `part` names its folder."""
        if self._stages.get(name, {}).get("fingerprint") == fingerprint:
            log.info("%-34s    kept", name)
            self.resumed.append(name)
        else:
            # The work may replace files that the earlier entry vouches for.
            self._stages.pop(name, None)
            self._save()
            with recording_stages() as seconds:
                result = work()
            self._stages[name] = {"fingerprint": fingerprint, "result": result, "seconds": seconds}
            self._save()
        self.seconds |= self._stages[name]["seconds"]
        return self._stages[name]["result"]

    def _save(self) -> None:
        self._store.guard()
        (self.run.folder / JOURNAL).write_json(self._stages)

    def tidy(self) -> None:
        """Delete what unfinished and outdated stages left."""
        self._store.guard()
        finished = {entry["result"].get("part") for entry in self._stages.values()}
        for child in self.run.folder.children():
            if is_leftover(child.name) or (PART.fullmatch(child.name) and child.name not in finished):
                child.delete()
