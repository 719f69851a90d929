"""The store: immutable runs, and one small file that names the live one. No folder is ever renamed."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any

from kglib.errors import OutputError, RunError, did_you_mean
from kglib.io.locations import Location
from kglib.io.outputs import delete_result, is_leftover
from kglib.store.files import read_json
from kglib.store.locking import RUN_LOCKS, STORE_LOCKS, Guard, remove_if_free, sole_writer
from kglib.store.manifest import (
    CURRENT,
    MANIFEST,
    RUN_NAME,
    RUNS,
    STORE_INDEX,
    blank_manifest,
    lost_pointer,
    read_manifest,
    read_pointer,
)
from kglib.store.run_folder import DECIDED, PART, PREDICTIONS, SUSPECTS, RunFolder

FORMAT = 1
SUMMARY, JOURNAL, QUARANTINE = "summary.json", "stages.json", "quarantine.jsonl"
SCRATCH = "_kglib-work"
CHANGES, SUSPECT_CHANGES, TRACK_RECORD, REJECTS = "changes", "suspect_changes", "track_record", "rejects"
TABLES = {  # with the stage that writes each
    **dict.fromkeys([DECIDED, REJECTS], "decisions"),
    PREDICTIONS: "predictions",
    SUSPECTS: "suspects",
    **dict.fromkeys([CHANGES, SUSPECT_CHANGES, TRACK_RECORD], "changes"),
}

log = logging.getLogger("kglib")


class Store:
    """A store whose lock this job holds. Runs go by their names, which sort by age."""

    def __init__(self, folder: Location, guard: Guard) -> None:
        self.folder, self.guard = folder, guard

    @classmethod
    @contextmanager
    def writing(cls, folder: Location, lease_seconds: float, create: bool = False) -> Iterator[Store]:
        """Lock a store; with `create`, make one first if the folder has none."""
        if folder.exists() and not folder.is_folder():
            raise OutputError(f"{folder} is a file; name a folder for the store.")
        names = {child.name for child in folder.children()}
        if STORE_INDEX in names:
            _read_index(folder)
        elif not create:
            raise RunError(f"{folder} is not a store, as it has no {STORE_INDEX}; name the --store of `nightly`.")
        elif taken := sorted(names & {CURRENT, RUNS, SUMMARY, STORE_LOCKS, MANIFEST}):
            raise OutputError(f"{folder} holds {taken[0]!r} but no {STORE_INDEX}; name a new or empty folder.")
        else:
            (folder / STORE_INDEX).write_json({"kglib_store": FORMAT, "published": []})
        with sole_writer(folder / STORE_LOCKS, lease_seconds) as guard:
            yield cls(folder, guard)

    def current(self) -> str | None:
        """The live run; None only while the store has no published run. A lost pointer is an error."""
        name = read_pointer(self.folder)
        if name is None and any(map(self.is_finished, _read_index(self.folder)["published"])):
            raise lost_pointer(self.folder, "is missing")
        return name

    def published(self) -> list[str]:
        """The runs that are or were live, oldest first."""
        # The index lists a run only after CURRENT has named it. Without CURRENT, any finished run may be that one.
        try:
            unlisted = [self.current()]
        except RunError:
            unlisted = [name for name in self._run_names() if self.is_finished(name)]
        return sorted({*_read_index(self.folder)["published"], *filter(None, unlisted)})

    def unpublished(self) -> list[str]:
        """The runs that a job began and never made live."""
        return sorted(set(self._run_names()) - set(self.published()))

    def _run_names(self) -> list[str]:
        return [child.name for child in (self.folder / RUNS).children() if RUN_NAME.fullmatch(child.name)]

    @contextmanager
    def scratch(self) -> Iterator[Location]:
        """A folder that every node can write, deleted afterwards; and beforehand, if a killed job left it."""
        folder = self.folder / SCRATCH
        folder.delete()
        try:
            yield folder
        finally:
            folder.delete()

    def new_name(self) -> str:
        """The next number, and the time."""
        number = 1 + max((int(name[:6]) for name in self._run_names()), default=0)
        return f"{number:06d}-{datetime.now(UTC):%Y%m%dT%H%M%SZ}"

    def run_folder(self, name: str) -> Location:
        """Where the run of this name lies."""
        return self.folder / RUNS / name

    def is_finished(self, name: str) -> bool:
        """Whether the run has its summary, which is written last."""
        return (self.run_folder(name) / SUMMARY).exists()

    def summary_of(self, name: str) -> dict[str, Any]:
        """The summary of a published run."""
        finished = list(filter(self.is_finished, self.published()))
        if name not in finished:
            raise RunError(
                f"{self.folder} has no published run {name!r} with a {SUMMARY}.{did_you_mean(name, finished)} Make one "
                f"of those it has ({', '.join(finished) or 'none'}) live with `rollback --to`, or start a new store."
            )
        return read_json(self.run_folder(name) / SUMMARY)

    def switch_to(self, name: str) -> None:
        """Make a finished run the live one, in one step."""
        self._write_index(self.published())
        self.guard()
        (self.folder / CURRENT).write_bytes(f"{name}\n".encode())

    def _write_index(self, published: list[str]) -> None:
        self.guard()
        (self.folder / STORE_INDEX).write_json({"kglib_store": FORMAT, "published": published})

    def write_summary(self, summary: dict[str, Any]) -> dict[str, Any]:
        """Write the summary that monitoring reads, with the live run under `current`; returns it."""
        try:
            summary = {**summary, "current": self.current()}
        except RunError:
            summary = {**summary, "current": None}
        self.guard()
        (self.folder / SUMMARY).write_json(summary)
        return summary

    def retire(self, keep: int) -> list[str]:
        """Delete all but the newest runs, and return their names. The live run stays, with the one that it replaced."""
        published, live = self.published(), self.current()
        spared = (live, self.summary_of(live)["previous"]) if live else ()
        old = [name for name in published[:-keep] if name not in spared]
        self._write_index([name for name in published if name not in old])
        for name in old:
            self.discard(name)
        return old

    def discard(self, name: str) -> None:
        """Delete a run, except for the files that the user added or edited."""
        self.guard()
        folder = self.run_folder(name)
        run = RunFolder(folder, read_manifest(folder) or blank_manifest())
        edited = list(filter(run.is_foreign, run.manifest["files"]))
        for file in (SUMMARY, JOURNAL, QUARANTINE, *run.manifest["files"]):
            if file not in edited:
                (folder / file).delete()
        for table in TABLES:
            delete_result(folder / table)
        for child in folder.children():
            if PART.fullmatch(child.name) or is_leftover(child.name):
                child.delete()
        remove_if_free(folder / RUN_LOCKS)
        if not edited:  # else the next night must still be able to tell that they were edited
            (folder / MANIFEST).delete()
        if others := edited or [child.name for child in folder.children()]:
            log.warning("Left %s in place: it holds %r, which you added or changed.", folder, others[0])
        else:
            folder.delete()


def _read_index(folder: Location) -> dict[str, Any]:
    try:
        index = (folder / STORE_INDEX).read_json()
    except ValueError:
        index = None
    if not isinstance(index, dict) or "kglib_store" not in index:
        raise OutputError(
            f"{folder / STORE_INDEX} is cut off, or was not written by kglib; restore it, or name a new folder."
        )
    if index["kglib_store"] != FORMAT:
        raise RunError(f"The store {folder} has format {index['kglib_store']}, from a later kglib; upgrade kglib.")
    return index
