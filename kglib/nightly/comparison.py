"""Sets tonight's run beside the live one: writes the changes of both lists, and the track record."""

from functools import reduce
from typing import Any

from kglib.decisions.in_force import Edits
from kglib.decisions.stored import applied_to
from kglib.errors import OutputError
from kglib.io.tables import write_table
from kglib.nightly import track_record
from kglib.nightly.causes import CAUSES, Causes
from kglib.nightly.changes import COMPARED, KINDS, Outcomes, compare
from kglib.nightly.request import Published
from kglib.spark.progress import log, stage
from kglib.spark.table import Table
from kglib.store.locking import Guard
from kglib.store.nightly_store import CHANGES, SUSPECT_CHANGES, TRACK_RECORD
from kglib.store.run_folder import PREDICTIONS, SUSPECTS
from kglib.workflows.job import Job
from kglib.workflows.lists import LISTS, read_result, reading_cost, without_values

CHANGE_TABLES = {PREDICTIONS: CHANGES, SUSPECTS: SUSPECT_CHANGES}
NO_COMPARISON: dict[str, Any] = dict.fromkeys([CHANGES, SUSPECT_CHANGES, "causes", TRACK_RECORD])


def compare_runs(job: Job, summary: dict[str, Any], live: Published, guard: Guard) -> dict[str, Any]:
    """Returns the entries of the summary. `summary` is tonight's so far."""
    run, settings, earlier = job.run, job.settings.nightly, live.run.folder
    spark = job.spark_for(reading_cost(*(earlier / name for name in (*LISTS, TRACK_RECORD))))
    outcomes = Outcomes(run.graph.view(spark), job.decided, Edits.of(job.decisions))
    previous_graph = None if _has_same_facts(job, summary, live) else live.run.graph.view(spark)
    found: dict[str, Any] = NO_COMPARISON | {"causes": {}}
    tracked: list[Table] = []

    def write(rows: Table, table: str) -> Table:
        guard()
        return write_table(rows, run.folder / table)

    with stage(spark, "compare with last night"):
        for name in filter(live.summary.get, LISTS):  # the first release listed no suspects
            try:
                before = read_result(spark, earlier / name, COMPARED)
            except OutputError as error:
                log.warning("%s Tonight's %s are published without a comparison.", error, name)
                continue
            has_learned = run.adjustment(name) != live.run.adjustment(name)
            causes = Causes(outcomes.graph, previous_graph, job.decided, summary["model"]["reason"], has_learned)
            after, rows = (
                read_result(spark, run.folder / name, COMPARED),
                live.summary[name]["rows"] + summary[name]["rows"],
            )
            changes = write(
                compare(before, after, rows, name, outcomes, causes, settings.least_change), CHANGE_TABLES[name]
            )
            found[CHANGE_TABLES[name]] = dict.fromkeys(KINDS[name], 0) | changes.count_by("change")
            found["causes"][name] = dict.fromkeys(CAUSES, 0) | changes.count_by("cause")
            listed = without_values(before, live.run.graph) if name == SUSPECTS else before
            tracked.append(track_record.as_tracked(listed.select(*track_record.LISTED.names), name, live.name))
        rows = sum(live.summary[name]["rows"] for name in filter(live.summary.get, LISTS))
        if record := live.summary.get(TRACK_RECORD):
            try:
                tracked.append(read_result(spark, earlier / TRACK_RECORD, track_record.TRACKED))
                rows += sum(band["listed"] for name in LISTS for band in record[name])
            except OutputError as error:
                log.warning("%s The track record starts afresh.", error)
        if tracked:
            oldest = f"{max(int(live.name[:6]) + 1 - settings.track_nights, 0):06d}"
            followed = track_record.follow(reduce(lambda one, other: one.union(other), tracked), rows, oldest, outcomes)
            found[TRACK_RECORD] = track_record.summarise(write(followed, TRACK_RECORD))
    return found


def _has_same_facts(job: Job, summary: dict[str, Any], live: Published) -> bool:
    counts = [applied_to(run.graph).get("counts", {}) for run in (job.run, live.run)]
    is_edited = any(own.get("added") or own.get("removed") for own in counts)
    same_dump = summary["fingerprints"]["graph"] == live.summary["fingerprints"]["graph"]
    return job.run.manifest["graph"] == live.run.manifest["graph"] or (same_dump and not is_edited)
