"""The store's history of decisions. It lies outside the runs, so neither a rollback nor retention touches it."""

import pyarrow as pa

from kglib.decisions import stored
from kglib.decisions.history import NO_HISTORY
from kglib.errors import RunError
from kglib.store.manifest import read_manifest
from kglib.store.nightly_store import Store
from kglib.store.run_folder import RunFolder


def load_history(store: Store) -> pa.Table:
    """If the store lacks the file, it is made of the newest run's copy, or of a reject list of the first release."""
    file = store.folder / stored.HISTORY
    if file.exists():
        try:
            return stored.read_history(file)
        except RunError as error:
            cure = "Without the file, the store takes up the copy in its newest run."
            raise RunError(f"{error} {cure}") from None
    folders = (store.run_folder(name) for name in reversed(store.published()))
    runs = [RunFolder(folder, manifest) for folder in folders if (manifest := read_manifest(folder))]
    with_copy = [run for run in runs if stored.history_file(run)]
    history = NO_HISTORY
    if with_copy:
        history = stored.history_of(with_copy[0])
    elif any(map(stored.has_reject_list, runs)):
        history = stored.history_of(_live_or_newest(store, runs))
    save_history(store, history, NO_HISTORY)
    return history


def _live_or_newest(store: Store, runs: list[RunFolder]) -> RunFolder:
    try:
        return RunFolder.open(store.folder)
    except RunError:  # a rollback is about to mend the store
        return runs[0]


def save_history(store: Store, history: pa.Table, before: pa.Table) -> None:
    """Replace the store's history, in one step, if it differs from what it was."""
    if not history.equals(before):
        store.guard()
        stored.write_history(history, store.folder / stored.HISTORY)
