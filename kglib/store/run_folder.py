"""The run folder. Parts are written beside the live ones, and one write of `run.json` makes them live.

Readers take no lock and write nothing. A writer holds the folder's lock, and is refused if the graph or the model
has changed since it opened the run.
"""

from __future__ import annotations

import json
import logging
import re
import threading
import uuid
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

from kglib.errors import OutputError, RunError
from kglib.io.locations import Location
from kglib.io.records import Record, checksum
from kglib.store.files import damaged
from kglib.store.format_1 import check_unrecorded_part
from kglib.store.locking import RUN_LOCKS, Guard, remove_if_free, sole_writer
from kglib.store.manifest import (
    MANIFEST,
    RUNS,
    STORE_INDEX,
    Manifest,
    blank_manifest,
    lost_pointer,
    read_manifest,
    read_pointer,
)
from kglib.store.parts import check_part, record_part

METRICS, REPORT, REVIEW = "metrics.json", "report.html", "review.html"
OUTDATED = (METRICS, REPORT, REVIEW)  # by a new graph or model
PREDICTIONS, SUSPECTS = "predictions", "suspects"  # the two lists of `run` and `nightly`
DECIDED = "decided"
KINDS = ("graph", "model")
PART = re.compile(r"(graph|model|work|checkpoints)-[0-9a-f]{16}")
LEASE_SECONDS = 120  # not a setting, since all writers of a folder must agree on it

log = logging.getLogger("kglib")


class RunFolder:
    """The files of one run. `guard` is given by a caller that holds a lock covering the folder already."""

    def __init__(self, folder: Location, manifest: Manifest, guard: Guard | None = None) -> None:
        self.folder, self.manifest = folder, manifest
        self._guards = {threading.get_ident(): guard} if guard else {}  # by the thread that holds the lock

    @classmethod
    def open(cls, folder: Location) -> Self:
        """A run folder, or the live run of a store. Its parts are checked when they are first used."""
        manifest = read_manifest(folder)
        if manifest is not None:
            return cls(folder, manifest)
        if folder.is_folder():
            if (folder / MANIFEST).exists():
                raise damaged(folder / MANIFEST, "is cut off, or was not written by kglib")
            if live := read_pointer(folder):
                return cls.open(folder / RUNS / live)
            if (folder / STORE_INDEX).exists():
                raise lost_pointer(folder, "is missing or not written yet")
        raise RunError(f"{folder} is not a run folder, as it has no {MANIFEST}; name the --out of `train` or `run`.")

    @classmethod
    @contextmanager
    def claim(cls, folder: Location) -> Iterator[Self]:
        """Lock an earlier run, or a new one in an empty folder. A failure leaves the folder's content as it was."""
        existed, run = folder.exists(), None
        _check_changeable(folder, _manifest_or_blank(folder))  # before the lock, which writes to the folder
        try:
            with sole_writer(folder / RUN_LOCKS, LEASE_SECONDS) as guard:
                run = cls(folder, _manifest_or_blank(folder), guard)
                try:
                    if run.manifest["graph"] is None:
                        run.commit()  # so that the next job knows what a killed one leaves here
                    with run.changing():
                        yield run
                finally:
                    run._guards.clear()
                    if run.manifest["graph"] is None:
                        guard()
                        (folder / MANIFEST).delete()
        finally:
            if run and run.manifest["graph"] is None:
                remove_if_free(folder / RUN_LOCKS)
                if not existed and not folder.children():
                    folder.delete()

    @contextmanager
    def changing(self) -> Iterator[Self]:
        """Lock the run. Afterwards, deletes the parts that are not live: those replaced, and those of a failure."""
        _check_changeable(self.folder, self.manifest)
        with self._locked() as guard:
            before = _live_parts(self.manifest)
            try:
                yield self
            finally:
                guard()
                # A write of the manifest can fail and still take effect, so only the file tells what is live.
                live = _live_parts(self.open(self.folder).manifest)
                # Scratch folders may belong to running readers, or hold their results, until the run changes.
                spared = ("work-",) if live == before and any(live) else ()
                for child in self.folder.children():
                    if PART.fullmatch(child.name) and child.name not in live and not child.name.startswith(spared):
                        child.delete()

    @contextmanager
    def _locked(self) -> Iterator[Guard]:
        thread = threading.get_ident()
        if thread in self._guards:
            yield self._guards[thread]
            return
        self._reread()  # before the lock too, which would make a deleted folder again
        with sole_writer(self.folder / RUN_LOCKS, LEASE_SECONDS) as guard:
            self._reread()
            self._guards[thread] = guard
            try:
                yield guard
            finally:
                del self._guards[thread]

    def _reread(self) -> None:
        """Take in the results that other jobs have written; a new graph or model makes this object stale."""
        manifest = read_manifest(self.folder)
        if manifest is None or _live_parts(manifest) != _live_parts(self.manifest):
            raise RunError(f"Another job has changed the run {self.folder} since this one opened it; load it again.")
        self.manifest = manifest

    def checked_part(self, kind: str) -> tuple[Location, Record]:
        """The folder of the `graph` or the `model`, and its files; a `RunError` names a missing or damaged one."""
        name, job = self.manifest[kind], "ingest" if kind == "graph" else "train"
        if name is None:
            raise RunError(f"The run {self.folder} has no {kind} yet; run `{job}` with --out {self.folder} first.")
        folder = self.folder / name
        if not PART.fullmatch(name) or not folder.is_folder():
            self._reread()
            raise RunError(f"The run {self.folder} has lost its folder {name}; restore it, or run `{job}` again.")
        return folder, check_unrecorded_part(folder) if name in self.manifest["unrecorded"] else check_part(folder)

    def new_part(self, kind: str) -> Location:
        """An unused name for a `graph`, a `model` or scratch `work`."""
        return self.folder / f"{kind}-{uuid.uuid4().hex[:16]}"

    @contextmanager
    def scratch(self) -> Iterator[Location]:
        """A folder that every node can write, deleted afterwards. It needs no lock."""
        folder = self.new_part("work")
        try:
            yield folder
        finally:
            folder.delete()

    def commit(self, **changes: Any) -> None:
        """Change entries of the manifest, in one step. The files of a new `graph` or `model` are recorded first."""
        with self._locked() as guard:
            for kind in changes.keys() & KINDS:
                record_part(self.folder / changes[kind])
                vars(self).pop(kind, None)  # what a subclass has cached
            manifest = self.manifest | changes
            manifest["unrecorded"] = [name for name in manifest["unrecorded"] if name in _live_parts(manifest)]
            guard()
            (self.folder / MANIFEST).write_json(manifest)
            self.manifest = manifest

    def is_foreign(self, name: str) -> bool:
        """Whether the folder has a file of this name that kglib did not write, or that was edited since."""
        file = self.folder / name
        if not file.exists():
            return False
        return file.is_folder() or checksum(file) not in self.manifest["files"].get(name, [])

    def check_free(self, *names: str) -> None:
        """Raise now what `write` would raise for these names, before any long work."""
        if threading.get_ident() not in self._guards:
            self._reread()
        for name in names:
            if self.is_foreign(name):
                raise OutputError(
                    f"{self.folder / name} was not written by kglib, or was changed since; move it out of the run."
                )

    def write(self, name: str, content: bytes) -> Location:
        """Write a result such as `report.html`; an error if that would replace a file of the user's."""
        file = self.folder / name
        with self._locked():
            self.check_free(name)
            # Both checksums are entered first, so that the file is known as kglib's wherever a crash falls.
            checksums = [checksum(file)] if file.exists() else []
            self.commit(files=self.manifest["files"] | {name: [*checksums, zlib.crc32(content)]})
            file.write_bytes(content)
        return file

    def write_json(self, name: str, value: Any) -> Location:
        """Like `write`, for a result such as `metrics.json`."""
        return self.write(name, json.dumps(value, indent=2, ensure_ascii=False).encode() + b"\n")

    def drop(self, *names: str) -> None:
        """Delete results that a new graph or model has outdated. One that the user edited stays."""
        with self._locked():
            for name in self.manifest["files"].keys() & names:
                if self.is_foreign(name):
                    log.warning("Kept %s, which was edited; it describes an earlier run.", self.folder / name)
                else:
                    (self.folder / name).delete()
            self.commit(files={name: sums for name, sums in self.manifest["files"].items() if name not in names})


def _live_parts(manifest: Manifest) -> list[str | None]:
    return [manifest[kind] for kind in KINDS]


def _check_changeable(folder: Location, manifest: Manifest) -> None:
    if manifest.get("frozen"):
        raise OutputError(f"{folder} was published by `nightly` and cannot change; name another folder.")


def _manifest_or_blank(folder: Location) -> Manifest:
    """Refuses anything but a run or an empty folder."""
    if folder.exists() and not folder.is_folder():
        raise OutputError(f"{folder} is a file; name a new or empty folder for the run.")
    # Listed first: a writer that starts meanwhile writes its manifest before anything else.
    names = [child.name for child in folder.children() if not child.name.startswith(".")]
    manifest = read_manifest(folder)
    if manifest is None and names:
        raise OutputError(
            f"{folder} holds {names[0]!r} but no {MANIFEST} that kglib can read; name a new or empty folder."
        )
    return manifest or blank_manifest()
