"""The store: immutable runs, and one small file that names the live one. No folder is ever renamed."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from kglib.errors import OutputError, RunError, did_you_mean
from kglib.io.locations import Location
from kglib.io.outputs import check_writable
from kglib.spark.progress import log
from kglib.store.locking import Guard, sole_writer
from kglib.store.run_folder import CURRENT, MANIFEST, METRICS, PART, REPORT, RUNS
from kglib.workflows.run import Run

FORMAT = 1
INDEX, SUMMARY, LOCKS = "store.json", "summary.json", "locks"
JOURNAL, QUARANTINE = "stages.json", "quarantine.jsonl"
PREDICTIONS, CHANGES, REJECTS = "predictions", "changes", "rejects"
RUN_NAME = re.compile(r"\d{6}-\d{8}T\d{6}Z")


@dataclass(frozen=True)
class Published:
    name: str
    run: Run
    summary: dict[str, Any]


class Store:
    def __init__(self, folder: Location, guard: Guard) -> None:
        self.folder, self.guard = folder, guard

    @classmethod
    @contextmanager
    def writing(cls, folder: Location, lease_seconds: float, create: bool = False) -> Iterator[Store]:
        if folder.exists() and not folder.is_folder():
            raise OutputError(f"{folder} is a file; name a folder for the store.")
        names = {child.name for child in folder.children()}
        if INDEX not in names and not create:
            raise RunError(f"{folder} is not a store; name the --store folder of `nightly`.")
        if INDEX in names:
            _read_index(folder)
        elif taken := sorted(names & {CURRENT, RUNS, SUMMARY, LOCKS, MANIFEST}):
            raise OutputError(f"{folder} holds {taken[0]!r} but is not a store; name a new or empty folder.")
        else:
            (folder / INDEX).write_json({"kglib_store": FORMAT, "published": []})
        with sole_writer(folder / LOCKS, lease_seconds) as guard:
            yield cls(folder, guard)

    def current(self) -> str | None:
        pointer = self.folder / CURRENT
        return pointer.read_bytes().decode().strip() if pointer.exists() else None

    def published(self) -> list[str]:
        """Oldest first. A writer that died just after switching CURRENT has not listed that run yet."""
        return sorted({*_read_index(self.folder)["published"], *filter(None, [self.current()])})

    def unpublished(self) -> list[str]:
        return sorted(set(self._run_names()) - set(self.published()))

    def _run_names(self) -> list[str]:
        return [child.name for child in (self.folder / RUNS).children() if RUN_NAME.fullmatch(child.name)]

    def new_name(self) -> str:
        number = 1 + max((int(name[:6]) for name in self._run_names()), default=0)
        return f"{number:06d}-{datetime.now(UTC):%Y%m%dT%H%M%SZ}"

    def run_folder(self, name: str) -> Location:
        return self.folder / RUNS / name

    def is_whole(self, name: str) -> bool:
        return bool(RUN_NAME.fullmatch(name)) and all(
            (self.run_folder(name) / file).exists() for file in (MANIFEST, SUMMARY)
        )

    def open(self, name: str) -> Published:
        whole = list(filter(self.is_whole, self.published()))
        if name not in whole:
            raise RunError(
                f"{self.folder} has no published run {name!r}.{did_you_mean(name, whole)} Make one of those it has "
                f"({', '.join(whole) or 'none'}) live with `rollback --to`, or delete {CURRENT} to start afresh."
            )
        folder = self.run_folder(name)
        return Published(name, Run.open(folder), (folder / SUMMARY).read_json())

    def switch_to(self, name: str) -> None:
        """Make a whole run the live one, in one step."""
        self._list(self.published())
        self.guard()
        (self.folder / CURRENT).write_bytes(f"{name}\n".encode())

    def _list(self, published: list[str]) -> None:
        self.guard()
        (self.folder / INDEX).write_json({"kglib_store": FORMAT, "published": published})

    def tell(self, summary: dict[str, Any]) -> dict[str, Any]:
        """Write the summary that monitoring reads."""
        summary = {**summary, "current": self.current()}
        self.guard()
        (self.folder / SUMMARY).write_json(summary)
        return summary

    def retire(self, keep: int) -> list[str]:
        """Delete all but the newest runs. The live run stays, and so does the one that it replaced."""
        published, live = self.published(), self.open(self.current() or "")
        old = [name for name in published[:-keep] if name not in (live.name, live.summary["previous"])]
        self._list([name for name in published if name not in old])
        for name in old:
            self.discard(name)
        return old

    def discard(self, name: str) -> None:
        """Delete what kglib wrote in a run's folder, and the folder if that was all."""
        self.guard()
        folder = self.run_folder(name)
        for file in (JOURNAL, MANIFEST, SUMMARY, METRICS, REPORT, QUARANTINE):
            (folder / file).delete()
        for child in folder.children():
            if PART.fullmatch(child.name) or is_leftover(child.name) or _is_own_table(child):
                child.delete()
        if others := folder.children():
            log.warning("Left %s in place: it holds %r, which `nightly` did not write.", folder, others[0].name)
        else:
            folder.delete()


def is_leftover(name: str) -> bool:
    """Whether this is half of a small file, or Hadoop's checksum of one."""
    return name.startswith(".") and name.endswith((".partial", ".crc"))


def _is_own_table(folder: Location) -> bool:
    if folder.name not in (PREDICTIONS, CHANGES, REJECTS):
        return False
    try:
        check_writable(folder)
    except OutputError:
        return False
    return True


def _read_index(folder: Location) -> dict[str, Any]:
    try:
        index = (folder / INDEX).read_json()
    except ValueError:
        index = None
    if not isinstance(index, dict) or "kglib_store" not in index:
        raise OutputError(f"{folder / INDEX} was not written by kglib; name a new or empty folder for the store.")
    if index["kglib_store"] != FORMAT:
        raise RunError(f"The store {folder} has format {index['kglib_store']}, from a later kglib; upgrade kglib.")
    return index
