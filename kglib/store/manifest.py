"""Reads the two small files that say what is live: a run's `run.json`, and a store's `CURRENT`."""

import re
from typing import Any

from kglib.errors import RunError
from kglib.io.locations import LocalLocation, Location
from kglib.store.format_1 import migrate_manifest

FORMAT = 2
MANIFEST = "run.json"
CURRENT, RUNS, STORE_INDEX = "CURRENT", "runs", "store.json"
RUN_NAME = re.compile(r"\d{6}-\d{8}T\d{6}Z")

Manifest = dict[str, Any]


def blank_manifest() -> Manifest:
    """That of a run with no graph yet."""
    return {
        "kglib_run": FORMAT,
        "settings": {},
        "graph": None,  # the name of the live part
        "model": None,
        "files": {},  # for each result beside the manifest, the checksums that kglib has given it
        "unrecorded": [],  # the parts that date from format 1
    }


def read_manifest(folder: Location) -> Manifest | None:
    """A run's manifest in today's format; None if the folder has none that kglib can read."""
    if isinstance(folder, LocalLocation) and re.match(r"[A-Za-z][\w+.-]+:/", str(folder)):
        raise RunError(f"{folder} is not on this machine, and this job starts no Spark; copy the run here first.")
    if not folder.is_folder() or not (folder / MANIFEST).exists():
        return None
    try:
        manifest = (folder / MANIFEST).read_json()
    except ValueError:
        return None
    if not isinstance(manifest, dict) or "kglib_run" not in manifest:
        return None
    if manifest["kglib_run"] == 1:
        return manifest | migrate_manifest(manifest, folder / MANIFEST, folder) | {"kglib_run": FORMAT}
    if manifest["kglib_run"] != FORMAT:
        raise RunError(f"The run {folder} has format {manifest['kglib_run']}, from a later kglib; upgrade kglib.")
    return manifest


def read_pointer(store: Location) -> str | None:
    """The name in a store's `CURRENT`; None if there is no such file, and an error if it names no run."""
    if not (store / CURRENT).exists():
        return None
    name = (store / CURRENT).read_bytes().decode(errors="replace").strip()
    if not RUN_NAME.fullmatch(name):
        raise lost_pointer(store, "is empty or cut off")
    return name


def lost_pointer(store: Location, problem: str) -> RunError:
    """The error for a store that cannot tell its live run."""
    return RunError(
        f"{store / CURRENT} {problem}, so the live run is unknown; "
        f"make a folder of {store / RUNS} live with `rollback --store {store} --to NAME`."
    )
