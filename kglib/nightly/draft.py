"""Tonight's run until it is published. It is built where it will stay, and a journal lists its finished stages."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Callable
from typing import Any

from kglib.errors import OutputError, RunError
from kglib.io.locations import Location
from kglib.io.outputs import is_leftover, result_files
from kglib.spark.progress import log, recording_stages
from kglib.store.files import read_json
from kglib.store.manifest import blank_manifest, read_manifest
from kglib.store.nightly_store import JOURNAL, TABLES, Store
from kglib.store.parts import check_part
from kglib.store.run_folder import PART
from kglib.workflows.checkpoints import Checkpoints
from kglib.workflows.run import Run

Result = dict[str, Any]
"""What a stage found. If it wrote a graph or a model, `part` names that folder."""
CHECKPOINTS = "checkpoints"  # in a result, the folder of those that the next night needs


def digest(*inputs: Any) -> str:
    """A fingerprint of values that JSON can hold."""
    return hashlib.sha256(json.dumps(inputs, sort_keys=True).encode()).hexdigest()[:32]


class Draft:
    """An unpublished run, with the `seconds` of its steps and the stages `resumed` from an earlier attempt."""

    def __init__(self, store: Store, name: str, stages: dict[str, Any]) -> None:
        folder = store.run_folder(name)
        self.name, self.run = name, Run(folder, read_manifest(folder) or blank_manifest(), store.guard)
        self.resumed: list[str] = []
        self.seconds: dict[str, float] = {}
        self._store, self._stages = store, stages

    @classmethod
    def resume_or_start(cls, store: Store, graph_fingerprint: str) -> Draft:
        """Carry on with an unpublished run that has read this very graph. All other unpublished runs are deleted."""
        newest, found = max(store.published(), default=""), None
        for name in store.unpublished():
            may_resume = found is None and name > newest
            stages = _intact_stages(store.run_folder(name), graph_fingerprint) if may_resume else {}
            if stages:
                found = cls(store, name, stages)
                found.tidy()
            else:
                store.discard(name)
        return found or cls(store, store.new_name(), {})

    def stage(self, name: str, fingerprint: str, work: Callable[[], Result]) -> Result:
        """The result of `work`, which is done only if the journal lacks it under this fingerprint."""
        if self._stages.get(name, {}).get("fingerprint") == fingerprint:
            log.info("%-34s    kept", name)
            self.resumed.append(name)
        else:
            # Removed first, since the work may replace the files of the earlier entry.
            self._stages.pop(name, None)
            self._save()
            with recording_stages() as seconds:
                result = work()
            self._stages[name] = {"fingerprint": fingerprint, "result": result, "seconds": seconds}
            self._save()
        self.seconds |= self._stages[name]["seconds"]
        return self._stages[name]["result"]

    def replace_part(self, name: str, part: str) -> None:
        """Let a later part stand for that of a finished stage, which is deleted."""
        if self._stages[name]["result"]["part"] != part:
            self._stages[name]["result"]["part"] = part
            self._save()
            self.tidy()

    def _save(self) -> None:
        self._store.guard()
        (self.run.folder / JOURNAL).write_json(self._stages)

    def checkpoints(self, fingerprint: str) -> Checkpoints:
        """Those of the stage with this fingerprint."""
        return Checkpoints(self.run.folder / f"{CHECKPOINTS}-{fingerprint[:16]}")

    def tidy(self, is_finished: bool = False) -> None:
        """Delete what unfinished and outdated stages left. Their checkpoints stay until the run is finished."""
        self._store.guard()
        used = {*_parts(self._stages), *(entry["result"].get(CHECKPOINTS) for entry in self._stages.values())}
        for child in self.run.folder.children():
            is_spared = child.name in used or (child.name.startswith(CHECKPOINTS) and not is_finished)
            if is_leftover(child.name) or (PART.fullmatch(child.name) and not is_spared):
                child.delete()


def _parts(stages: dict[str, Any]) -> list[str]:
    return [entry["result"]["part"] for entry in stages.values() if "part" in entry["result"]]


def _intact_stages(folder: Location, graph_fingerprint: str) -> dict[str, Any]:
    """The journal of an earlier attempt; empty if that read another graph, or is damaged."""
    try:
        stages = read_json(folder / JOURNAL)
        if stages.get("graph", {}).get("fingerprint") != graph_fingerprint:
            return {}
        for part in _parts(stages):
            check_part(folder / part)
        for table, writer in TABLES.items():
            if writer in stages and (folder / table).exists():
                result_files(folder / table)
    except (RunError, OutputError):
        return {}
    return stages
