"""The files that hold decisions: a store's history, and in each graph's folder a copy and those in force."""

import io
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from kglib.columns import PARTS
from kglib.decisions.history import INPUT, LONG_AGO, NO_HISTORY, REJECTS, as_history, check_count, fingerprint
from kglib.decisions.in_force import NO_MIRRORS, NONE_IN_FORCE, Mirrors
from kglib.errors import OutputError, RunError
from kglib.graph.stored import StoredGraph
from kglib.io.locations import Location
from kglib.io.outputs import result_files
from kglib.store import nightly_store
from kglib.store.files import naming_damage, read_json, read_parquet_files
from kglib.store.manifest import RUN_NAME, STORE_INDEX
from kglib.store.run_folder import RunFolder

FORMAT = 1
HISTORY = "decision_history.parquet"  # in a store, and in a graph's folder
IN_FORCE, MIRRORS, MARKED_FALSE = "decided", "mirrors.json", "marked_false"  # in a graph's folder


def write_history(history: pa.Table, file: Location) -> None:
    """Replace the file in one step. Its footer has the format and the fingerprint."""
    stream, footer = io.BytesIO(), {"kglib_decisions": str(FORMAT), "fingerprint": fingerprint(history) or ""}
    pq.write_table(history.replace_schema_metadata(footer), stream, write_page_checksum=True)
    file.write_bytes(stream.getvalue())


def stored_fingerprint(file: Location) -> str | None:
    """That of the history in a file, from its footer."""
    with naming_damage(file), file.open() as stream:
        footer = pq.read_schema(stream).metadata or {}
    if footer.get(b"kglib_decisions") != str(FORMAT).encode():
        raise RunError(f"{file} was not written by this kglib; upgrade kglib or, if the file is yours, move it away.")
    return footer[b"fingerprint"].decode() or None


def read_history(file: Location) -> pa.Table:
    """What `write_history` wrote."""
    stored_fingerprint(file)
    return read_parquet_files([file]).replace_schema_metadata()


def history_file(run: RunFolder) -> Location | None:
    """That of the store which published the run, or else the run's own copy. After a rollback, the two differ."""
    places = [run.folder / run.manifest["graph"]] if run.manifest["graph"] else []
    if RUN_NAME.fullmatch(run.folder.name) and (run.folder / "../.." / STORE_INDEX).exists():
        places.insert(0, run.folder / "../..")
    return next((place / HISTORY for place in places if (place / HISTORY).exists()), None)


def history_of(run: RunFolder) -> pa.Table:
    """All that a run must obey. One of the first release has only its reject list."""
    if file := history_file(run):
        return read_history(file)
    if not has_reject_list(run):
        return NO_HISTORY
    try:
        rejects = read_parquet_files(result_files(run.folder / nightly_store.REJECTS), list(PARTS))
    except OutputError as error:
        raise RunError(f"{error} Delete its folder, and give the reject list again with --rejects.") from None
    return as_history(rejects, REJECTS, LONG_AGO)


def has_reject_list(run: RunFolder) -> bool:
    """Whether `nightly` wrote the run, with a reject list."""
    return bool(run.manifest.get("frozen")) and (run.folder / nightly_store.REJECTS).exists()


def applied_to(graph: StoredGraph) -> dict[str, Any]:
    """What a graph's summary says of the decisions that it was made with; empty if there were none."""
    return graph.summary.get("decisions", {})


def in_force_on(graph: StoredGraph) -> pa.Table:
    """Rows of `IN_FORCE_SCHEMA`: the decisions that the graph was made with."""
    return read_parquet_files(graph.files(IN_FORCE)) if applied_to(graph) else NONE_IN_FORCE


def mirrors_in(graph: Location) -> Mirrors:
    """Those of the relations that had decisions when the graph in this folder was made."""
    return Mirrors(**read_json(graph / MIRRORS)) if (graph / MIRRORS).exists() else NO_MIRRORS


def mirrors_of(run: RunFolder) -> Mirrors:
    """Those in a run's graph, if it has one."""
    return mirrors_in(run.folder / run.manifest["graph"]) if run.manifest["graph"] else NO_MIRRORS


def marked_false(graph: StoredGraph) -> pa.Table:
    """The rows that the graph's input marks false, as a history that is older than any other."""
    if not (files := graph.files(MARKED_FALSE)):
        return NO_HISTORY
    check_count(graph.summary["input"]["dropped"]["marked false"], "What the input marks false")
    rows = read_parquet_files(files, list(PARTS)).sort_by([(part, "ascending") for part in PARTS])
    return as_history(rows, INPUT, LONG_AGO)
