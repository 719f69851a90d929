"""The run folder. Parts are written beside the live ones, and one write of `run.json` makes them live."""

from __future__ import annotations

import json
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

from kglib.errors import OutputError, RunError
from kglib.io.locations import LocalLocation, Location

FORMAT = 1
MANIFEST = "run.json"
CURRENT, RUNS = "CURRENT", "runs"  # of a store
METRICS, REPORT = "metrics.json", "report.html"
OUTDATED = (METRICS, REPORT)  # by a new graph or model
PART = re.compile(r"(graph|model|work)-[0-9a-f]{16}")


class RunFolder:
    def __init__(self, folder: Location, manifest: dict[str, Any]) -> None:
        self.folder = folder
        self.manifest = manifest

    @classmethod
    def open(cls, folder: Location) -> Self:
        """A run folder, or the live run of a store."""
        if folder.is_folder() and (folder / CURRENT).exists():
            folder = folder / RUNS / (folder / CURRENT).read_bytes().decode().strip()
        manifest = _read_manifest(folder)
        if manifest is None:
            raise RunError(f"{folder} is not a run folder; name the --out folder of `train` or `run`.")
        return cls(folder, manifest)

    @classmethod
    def blank(cls, folder: Location) -> Self:
        return cls(folder, {"kglib_run": FORMAT, "settings": {}, "graph": None, "model": None, "files": []})

    @classmethod
    @contextmanager
    def claim(cls, folder: Location) -> Iterator[Self]:
        """An earlier run, or a new one in an empty folder. A failure leaves the folder as it was."""
        if folder.exists() and not folder.is_folder():
            raise OutputError(f"{folder} is a file; name a new or empty folder for the run.")
        existed, manifest = folder.exists(), _read_manifest(folder)
        run = cls(folder, manifest) if manifest else cls.blank(folder)
        if manifest is None:
            if foreign := [child.name for child in folder.children() if not child.name.startswith(".")]:
                raise OutputError(
                    f"{folder} holds {foreign[0]!r}, which kglib did not write there; name a new or empty folder."
                )
            run.commit()
        try:
            with run.changing():
                yield run
        finally:
            if run.manifest["graph"] is None:
                for name in (*run.manifest["files"], MANIFEST):
                    (folder / name).delete()
                if not existed and not folder.children():
                    folder.delete()

    def _part(self, kind: str, job: str) -> Location:
        name = self.manifest[kind]
        if name is None:
            raise RunError(f"The run {self.folder} has no {kind} yet; run `{job}` with --out {self.folder} first.")
        if not PART.fullmatch(name) or not (self.folder / name).is_folder():
            raise RunError(f"The run {self.folder} has lost its folder {name}; restore it, or run `{job}` again.")
        return self.folder / name

    def new_part(self, kind: str) -> Location:
        return self.folder / f"{kind}-{uuid.uuid4().hex[:16]}"

    @contextmanager
    def scratch(self) -> Iterator[Location]:
        folder = self.new_part("work")
        try:
            yield folder
        finally:
            folder.delete()

    def commit(self, **changes: Any) -> None:
        """Change entries of the manifest, in one step."""
        manifest = self.manifest | changes
        (self.folder / MANIFEST).write_json(manifest)
        self.manifest = manifest
        for kind in ("graph", "model"):
            if kind in changes:
                vars(self).pop(kind, None)

    def check_free(self, *names: str) -> None:
        for name in names:
            if name not in self.manifest["files"] and (self.folder / name).exists():
                raise OutputError(f"{self.folder / name} was not written by kglib; move it out of the run folder.")

    def file(self, name: str) -> Location:
        """A file for kglib to write, such as `metrics.json`; an error if someone else's has that name."""
        self.check_free(name)
        if name not in self.manifest["files"]:
            self.commit(files=[*self.manifest["files"], name])
        return self.folder / name

    def drop(self, *names: str) -> None:
        """Delete those of kglib's own files that a new graph or model has outdated."""
        for name in set(names) & set(self.manifest["files"]):
            (self.folder / name).delete()
        self.commit(files=[name for name in self.manifest["files"] if name not in names])

    @contextmanager
    def changing(self) -> Iterator[Self]:
        """Afterwards, deletes the parts that are not live: those replaced, and those that a failure left."""
        if self.manifest.get("frozen"):
            raise OutputError(f"{self.folder} was published by `nightly` and cannot change; name another folder.")
        try:
            yield self
        finally:
            live = self.manifest["graph"], self.manifest["model"]
            for child in self.folder.children():
                if PART.fullmatch(child.name) and child.name not in live:
                    child.delete()


def _read_manifest(folder: Location) -> dict[str, Any] | None:
    if isinstance(folder, LocalLocation) and re.match(r"[A-Za-z][\w+.-]+:/", str(folder)):
        raise RunError(f"{folder} is not on this machine, and this job starts no Spark; copy the run here first.")
    if not folder.is_folder() or not (folder / MANIFEST).exists():
        return None
    try:
        manifest = (folder / MANIFEST).read_json()
    except (json.JSONDecodeError, UnicodeDecodeError):
        return None
    if not isinstance(manifest, dict) or "kglib_run" not in manifest:
        return None
    if manifest["kglib_run"] != FORMAT:
        raise RunError(f"The run {folder} has format {manifest['kglib_run']}, from a later kglib; upgrade kglib.")
    return manifest
