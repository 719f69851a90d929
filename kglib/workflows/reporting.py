"""Gathers what the HTML report shows, in a few small Spark jobs, and writes it into the run folder."""

from __future__ import annotations

import time
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from pyspark.sql import Column, DataFrame, SparkSession, Window
from pyspark.sql import functions as F

from kglib.columns import PARTS
from kglib.graph.stored import StoredGraph
from kglib.io.locations import Location
from kglib.report.page import Findings, Rows, render
from kglib.spark.progress import recording_stages, stage
from kglib.store.run_folder import REPORT
from kglib.workflows.rule_listing import list_rules

if TYPE_CHECKING:
    from kglib.api import Model

SHOWN = 24  # predictions, suspects, and relations with rules
OF_EACH = 3  # rows for one relation, or for one kind of change
AUDITED = 1000


class Changes(NamedTuple):
    """The table of changed predictions that `nightly` writes, and the summaries of the two runs."""

    table: DataFrame
    tonight: dict[str, Any]
    last_night: dict[str, Any]


def write_report(
    model: Model,
    metrics: dict[str, Any],
    predictions: DataFrame,
    seconds: Mapping[str, float],
    changes: Changes | None = None,
) -> Location:
    """Write the run's `report.html`. `metrics` has `valid` and maybe `test`; `predictions` is the whole table."""
    spark, run, started = model.spark, model.run, time.perf_counter()
    run.check_free(REPORT)
    with stage(spark, "report"), recording_stages():  # the audit's time belongs to the report
        each = max(OF_EACH, SHOWN // len(run.graph.sizes))
        best = _leaders(predictions, "relation", [F.desc("probability"), F.desc("score"), *map(F.col, PARTS)], each)
        verdicts = [row.asDict() for row in model.audit(budget=AUDITED).collect()]
        suspects = [row for row in verdicts if not row["accepted"]][:SHOWN]
        changed = _largest_changes(changes.table) if changes else []
        findings = Findings(
            name=run.folder.name,
            graph=run.graph.summary,
            model=run.model.summary,
            metrics=metrics,
            prediction_count=predictions.count(),
            predictions=best,
            audited=len(verdicts),
            suspects=suspects,
            rules=_best_rules(model),
            labels=labels_of(spark, run.graph, [*best, *suspects, *changed]),
            tonight=changes.tonight if changes else None,
            last_night=changes.last_night if changes else None,
            changes=changed,
            seconds={**seconds, "report": time.perf_counter() - started},
        )
        file = run.file(REPORT)
        file.write_bytes(render(findings).encode())
    return file


def _leaders(rows: DataFrame, group: str, order: list[Column], each: int, most: int = SHOWN) -> Rows:
    """Each group's first row in an order, then each group's second, and so on up to `each`."""
    placed = rows.withColumn("place", F.row_number().over(Window.partitionBy(group).orderBy(*order)))
    return [row.asDict() for row in placed.where(F.col("place") <= each).orderBy("place", *order).take(most)]


def _largest_changes(changes: DataFrame) -> Rows:
    now, before = (F.coalesce(name, F.lit(0.0)) for name in ("probability", "previous_probability"))
    return _leaders(changes, "change", [F.abs(now - before).desc(), *map(F.col, PARTS)], OF_EACH)


def _best_rules(model: Model) -> Rows:
    """Those of the largest relations; `place` is the relation's rank by size."""
    graph = model.run.graph
    largest = graph.relations["name"].take(np.argsort(-graph.sizes, kind="stable")[:SHOWN]).to_pylist()
    rules = list_rules(model.spark, model.run.model, largest)
    best = _leaders(rules, "relation", [F.desc("confidence"), F.col("rule")], OF_EACH, OF_EACH * SHOWN)
    return [row | {"place": largest.index(row["relation"])} for row in best]


def labels_of(spark: SparkSession, graph: StoredGraph, rows: Rows) -> dict[str, str]:
    names = sorted({row[end] for row in rows for end in ("head", "tail")})
    entities = spark.read.schema("name string, label string").parquet((graph.folder / "entities").pattern)
    labelled = entities.where(F.col("name").isin(names) & F.col("label").isNotNull()).collect()
    relations = zip(*(graph.relations[column].to_pylist() for column in ("name", "label")), strict=True)
    return {name: label for name, label in (*relations, *labelled) if label}
