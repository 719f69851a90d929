"""Gathers what the HTML report shows, and writes it into the run folder."""

import time
from collections.abc import Mapping
from typing import Any, NamedTuple

import pyarrow as pa

from kglib.io.locations import Location
from kglib.report import selection
from kglib.report.page import Findings, render
from kglib.report.selection import Rows
from kglib.spark.engine import running
from kglib.spark.progress import recording_stages, stage
from kglib.spark.table import Table
from kglib.spark.tasks import gather
from kglib.store.run_folder import REPORT
from kglib.workflows.job import Job, Output
from kglib.workflows.judging import audit_graph
from kglib.workflows.prediction import GAP_ORDER
from kglib.workflows.rule_listing import best_rules

SHOWN = 24  # predictions, suspects, and relations with rules
OF_EACH = 3  # rows for one relation, or for one kind of change
AUDITED = 1000


class Changes(NamedTuple):
    """The table of changed predictions that `nightly` writes, and the summaries of the two runs."""

    table: Table
    tonight: dict[str, Any]
    last_night: dict[str, Any]


class Report(NamedTuple):
    """A written report, and what it shows."""

    file: Location
    findings: Findings


def write_report(
    job: Job,
    metrics: dict[str, Any],
    predictions: Table,
    seconds: Mapping[str, float],
    changes: Changes | None = None,
) -> Report:
    """Write the run's `report.html`. `metrics` has `valid` and maybe `test`; `predictions` is the whole table."""
    run, started = job.run, time.perf_counter()
    run.check_free(REPORT)
    with stage(running(job.session), "report"), recording_stages():  # the audit's time belongs to the report
        new, implied = _leading_predictions(job, predictions)
        counts = predictions.map_partitions(lambda rows: [selection.count_predictions(rows)], selection.TALLY_SCHEMA)
        verdicts = audit_graph(job, AUDITED, Output()).collect().to_pylist()
        suspects = [row for row in verdicts if row["error_kind"] or not row["accepted"]]
        changed = _largest_changes(changes.table) if changes else []
        largest = run.graph.relations.sort_by([("facts", "descending")])["name"].to_pylist()[:SHOWN]
        rules = best_rules(job, largest, OF_EACH).to_pylist()
        findings = Findings(
            name=run.folder.name,
            graph=run.graph.summary,
            model=run.model.summary,
            metrics=metrics,
            precision=job.settings.predict.precision,
            stated_missing_share=job.settings.calibration.missing_share,
            tallies=selection.tallies(counts.collect()),
            predictions=new,
            implied=implied,
            audited=len(verdicts),
            doubted=len(suspects),
            suspects=selection.merge_mirrors(suspects, run.graph.relations)[:SHOWN],
            rules=sorted(rules, key=lambda rule: largest.index(rule["relation"])),
            labels=_labels(job, selection.entities_in([*new, *implied, *suspects, *changed])),
            tonight=changes.tonight if changes else None,
            last_night=changes.last_night if changes else None,
            changes=changed,
            seconds={**seconds, "report": time.perf_counter() - started},
        )
        return Report(run.write(REPORT, render(findings).encode()), findings)


def _leading_predictions(job: Job, predictions: Table) -> tuple[Rows, Rows]:
    """Those that are not implied, and those that are. Relations take turns, because one often leads by far."""
    relations = job.run.graph.relations
    each = 2 * max(OF_EACH, SHOWN // len(relations))  # every second row may be a mirror

    def lead(rows: pa.Table) -> list[pa.Table]:
        return selection.leading_predictions(rows, GAP_ORDER, each)

    new, implied = lead(predictions.map_partitions(lead, predictions.schema).collect())
    return (
        selection.merge_mirrors(new.to_pylist(), relations)[:SHOWN],
        selection.merge_mirrors(implied.to_pylist(), relations)[:OF_EACH],
    )


def _largest_changes(changes: Table) -> Rows:
    largest = changes.map_partitions(lambda rows: [selection.largest_changes(rows, OF_EACH)], changes.schema)
    return selection.largest_changes(largest.collect(), OF_EACH).to_pylist()


def _labels(job: Job, names: list[str]) -> dict[str, str]:
    """Those of all relations, and of the named entities."""
    spark, relations = job.spark_for(0), job.run.graph.relations
    graph = job.run.graph.view(spark)

    def look_up(_: int) -> dict[str, str]:
        entities = graph.open().entities
        numbers = zip(names, entities.find_all(pa.array(names, pa.string())).tolist(), strict=True)
        return {name: entities.labels[number] for name, number in numbers if number < len(entities)}

    labels = dict(zip(relations["name"].to_pylist(), relations["label"].to_pylist(), strict=True))
    return {name: label for name, label in (labels | gather(spark, [[0]], look_up)[0]).items() if label}
