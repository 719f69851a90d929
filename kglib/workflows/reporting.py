"""Gathers what the report shows, and writes it and the review page into the run folder."""

import time
from collections.abc import Mapping
from typing import Any, NamedTuple

import pyarrow as pa

from kglib.io.locations import Location
from kglib.report import review_order, selection
from kglib.report.coverage import coverage_sentences
from kglib.report.page import Findings, render
from kglib.report.selection import Rows
from kglib.spark.engine import running
from kglib.spark.progress import recording_stages, stage
from kglib.spark.table import Table, on_engine
from kglib.store.run_folder import REPORT, REVIEW
from kglib.workflows.job import Job, Output
from kglib.workflows.prediction import GAP_ORDER
from kglib.workflows.reviewing import ROWS_PER_QUERY, labels_of, write_review
from kglib.workflows.rule_listing import best_rules
from kglib.workflows.suspects import find_suspects

SHOWN = 24  # predictions, suspects, and relations with rules
OF_EACH = 3  # rows for one relation, or for one kind of change


class Changes(NamedTuple):
    """The tables of changed predictions and of changed suspects that `nightly` writes, and the two runs' summaries."""

    table: Table
    tonight: dict[str, Any]
    last_night: dict[str, Any]
    suspects: Table | None = None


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
    suspects: Table | None = None,
) -> Report:
    """Write the run's `report.html` and `review.html`, from the whole lists. Without suspects, it looks for them.

    `metrics` has `valid` and maybe `test`.
    """
    run, started = job.run, time.perf_counter()
    run.check_free(REPORT, REVIEW)
    with stage(running(job.session), "report"), recording_stages():
        predictions = _near(job, predictions)
        suspects = _near(job, find_suspects(job, Output()) if suspects is None else suspects)
        write_review(job, {"predictions": predictions, "suspects": suspects})
        new, implied = _leading_predictions(job, predictions)
        counts = predictions.map_partitions(lambda rows: [selection.count_predictions(rows)], selection.TALLY_SCHEMA)
        doubted = _leading_suspects(job, suspects)
        changed = _largest_changes(changes.table) if changes else []
        changed_suspects = _largest_changes(changes.suspects) if changes and changes.suspects else []
        relations = run.graph.relations.sort_by([("facts", "descending")])["name"].to_pylist()
        rules = best_rules(job, relations[:SHOWN], OF_EACH).to_pylist()
        facts = run.graph.summary["facts"]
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
            audited=min(facts, job.settings.suspects.budget or facts),
            coverage=coverage_sentences(job.coverage),
            doubted=suspects.count(),
            suspects=doubted,
            rules=sorted(rules, key=lambda rule: relations.index(rule["relation"])),
            relations=relations,
            labels=labels_of(job, selection.entities_in([*new, *implied, *doubted, *changed, *changed_suspects])),
            decisions=run.decision_summary,
            tonight=changes.tonight if changes else None,
            last_night=changes.last_night if changes else None,
            changes=changed,
            suspect_changes=changed_suspects,
            seconds={**seconds, "report": time.perf_counter() - started},
        )
        return Report(run.write(REPORT, render(findings).encode()), findings)


def _near(job: Job, table: Table) -> Table:
    """A small list of a local run is read into this process, since each pass over it would be a Spark job."""
    is_small = table.spark is not None and job.spark_for(table.count() / ROWS_PER_QUERY) is None
    return on_engine(None, table) if is_small else table


def _merged(job: Job, rows: pa.Table) -> Rows:
    """A pair that is listed both ways under one relation is shown once, as is a pair of twins."""
    relations = job.run.graph.relations
    twins = {name: name for name in relations["name"].to_pylist()} | selection.twins_of(relations)
    return selection.merge_mirrors(rows.to_pylist(), twins)


def _leading_predictions(job: Job, predictions: Table) -> tuple[Rows, Rows]:
    """Those that are not implied, and those that are. Relations take turns, because one often leads by far."""
    relations = job.run.graph.relations
    each = 2 * max(OF_EACH, SHOWN // len(relations))  # every second row may be a mirror

    def lead(rows: pa.Table) -> list[pa.Table]:
        return [leading[: 2 * SHOWN] for leading in selection.leading_predictions(rows, GAP_ORDER, each)]

    new, implied = lead(predictions.map_partitions(lead, predictions.schema).collect())
    return _merged(job, new)[:SHOWN], _merged(job, implied)[:OF_EACH]


def _leading_suspects(job: Job, suspects: Table) -> Rows:
    def lead(rows: pa.Table) -> list[pa.Table]:
        return [review_order.best(review_order.with_merit(rows, "suspects"), 2 * SHOWN)]

    return _merged(job, *lead(suspects.map_partitions(lead, suspects.schema).collect()))[:SHOWN]


def _largest_changes(changes: Table) -> Rows:
    largest = changes.map_partitions(lambda rows: [selection.largest_changes(rows, OF_EACH)], changes.schema)
    return selection.largest_changes(largest.collect(), OF_EACH).to_pylist()
