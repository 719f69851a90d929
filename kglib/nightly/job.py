"""`nightly` and `rollback`, on the caller's SparkSession.

>>> summary = nightly(spark, "dumps/latest.nt.gz", "store")  # doctest: +SKIP
>>> Model.load(spark, "store").ask("Tom", "studied_at", "?")  # doctest: +SKIP
"""

from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

import pyarrow as pa
from pyspark.sql import SparkSession

from kglib.api import Place
from kglib.decisions.history import DECISIONS, REJECTS, fingerprint
from kglib.decisions.stored import applied_to
from kglib.errors import BusyError, GateError, OutputError, RunError
from kglib.failures import describe_failure
from kglib.io.locations import locate
from kglib.io.outputs import result_files
from kglib.io.readers.sources import TABLE, Source
from kglib.nightly.history import load_history, save_history
from kglib.nightly.night import Night
from kglib.nightly.request import Published, Request, fingerprints_of, open_published
from kglib.settings import load_settings
from kglib.spark.progress import log, recording_stages, stage
from kglib.spark.session import check_session
from kglib.store.nightly_store import FORMAT, SUMMARY, Store
from kglib.store.run_folder import PREDICTIONS
from kglib.workflows.deciding import receive

__all__ = ["nightly", "rollback"]


def nightly(
    spark: SparkSession,
    dump: Source,
    store: Place,
    *,
    labels: Source | None = None,
    schema: Place | None = None,
    attributes: Source | None = None,
    rejects: Source | None = None,
    decisions: Source | None = None,
    conf: str | None = None,
    settings: Mapping[str, Any] | None = None,
    retrain: bool = False,
    force: bool = False,
) -> dict[str, Any]:
    """Score a dump and publish the result; returns the summary, whose `status` is `published` or `unchanged`.

    `decisions` and `rejects` are stored before anything else is done, and hold from then on.
    Raises `GateError` if the gate refuses the run and `force` is off, and `BusyError` if another job is writing.
    """
    check_session(spark)
    chosen = load_settings(conf, settings)
    request = Request(dump, labels, rejects, chosen, retrain, force, decisions, schema, attributes)
    folder = locate(store, spark)
    is_path = isinstance(dump, str) and dump and not dump.startswith(TABLE)
    if is_path and f"{folder.uri}/".startswith(f"{locate(str(dump), spark).uri}/"):
        raise OutputError(f"The store {folder} would be read as part of the dump {dump}; put it elsewhere.")
    with Store.writing(folder, request.settings.nightly.lease_seconds, create=True) as opened:
        summary = _new_summary("running")
        try:
            summary["previous"] = opened.current()
            opened.write_summary(summary)
            _rescore(spark, request, opened, summary)
            summary["retired"] = opened.retire(request.settings.nightly.keep)
        except Exception as error:
            message, exit_code = describe_failure(error)
            status = "refused" if isinstance(error, GateError) else "failed"
            with suppress(OSError, BusyError):  # the first failure is the one to report
                opened.write_summary(_finished(summary, exit_code) | {"status": status, "error": message})
            raise
        return opened.write_summary(_finished(summary))


def _rescore(spark: SparkSession, request: Request, store: Store, summary: dict[str, Any]) -> None:
    history = _receive(spark, request, store)
    try:
        live = open_published(store, summary["previous"]) if summary["previous"] else None
    except RunError as error:
        raise RunError(f"The live run cannot be used: {error} `rollback` makes an earlier one live.") from None
    with recording_stages() as seconds, stage(spark, "fingerprint"):
        summary |= {"fingerprints": fingerprints_of(spark, request, history), "seconds": seconds}
    if live and (same := _same_run(store, live, request, summary["fingerprints"])):
        summary |= {"status": "unchanged", "run": same}
        return
    night = Night(spark, request, store, live, history, summary)
    try:
        night.build()
    finally:
        seconds |= night.draft.seconds
    store.guard()
    (night.run.folder / SUMMARY).write_json(_finished(summary) | {"status": "published"})
    store.switch_to(night.draft.name)
    summary["status"] = "published"


def _receive(spark: SparkSession, request: Request, store: Store) -> pa.Table:
    """The history of decisions, with tonight's. It is stored first, so that no failure of the night loses them."""
    before, given = load_history(store), {REJECTS: request.rejects, DECISIONS: request.decisions}
    with store.scratch() as scratch:
        history = receive(spark, before, given, request.settings.input, scratch)
    save_history(store, history, before)
    return history


def _same_run(store: Store, live: Published, request: Request, fingerprints: dict[str, Any]) -> str | None:
    """The run made of these very inputs: the live one, or one that a rollback withdrew and that must not come back.

    New decisions do not bring a withdrawn dump back. Nor does a rollback keep them from the live run's dump.
    """
    if request.retrain:
        return None
    if live.summary["fingerprints"]["run"] == fingerprints["run"]:
        try:
            result_files(live.run.folder / PREDICTIONS)
        except OutputError as error:
            log.warning("%s The predictions are made again, in a new run.", error)
            return None
        return live.name
    if request.force or live.summary["fingerprints"].get("without_decisions") == fingerprints["without_decisions"]:
        return None
    for name in _withdrawn_runs(store, live.name):
        if store.summary_of(name)["fingerprints"].get("without_decisions") == fingerprints["without_decisions"]:
            return name
    return None


def _withdrawn_runs(store: Store, live: str) -> list[str]:
    """Those that the live run does not descend from, as far back as the kept runs tell."""
    finished, line = list(filter(store.is_finished, store.published())), [live]
    while line[-1] in finished and (previous := store.summary_of(line[-1])["previous"]):
        line.append(previous)
    return [name for name in finished if name > line[-1] and name not in line]


def rollback(
    spark: SparkSession | None, store: Place, to: str | None = None, settings: Mapping[str, Any] | None = None
) -> dict[str, Any]:
    """Make the run named `to` live again: by default, the one that the live run replaced. Returns the summary.

    A store on local disk needs no session.
    """
    with Store.writing(locate(store, spark), load_settings(None, settings).nightly.lease_seconds) as opened:
        summary = _new_summary("rolled back")
        try:
            summary["previous"] = opened.current()
        except RunError:
            if to is None:  # with a name, this is the cure for a lost pointer
                raise
        if to is None and summary["previous"]:
            to = opened.summary_of(summary["previous"])["previous"]
        if to is None:
            raise RunError(f"{opened.folder} has no earlier run to roll back to.")
        restored, history = open_published(opened, to), load_history(opened)
        opened.switch_to(restored.name)
        if fingerprint(history) != applied_to(restored.run.graph).get("fingerprint"):
            log.warning(
                "The lists of %s were written before the latest decisions. Every job obeys those all the same, and "
                "`nightly` on that run's dump writes the lists anew.",
                to,
            )
        return opened.write_summary(_finished(summary) | {"run": to})


def _new_summary(status: str) -> dict[str, Any]:
    return {"format": FORMAT, "status": status, "started": _now(), "previous": None}


def _finished(summary: dict[str, Any], exit_code: int = 0) -> dict[str, Any]:
    return summary | {"exit_code": exit_code, "finished": _now()}


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")
