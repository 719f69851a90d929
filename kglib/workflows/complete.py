"""The main job: train, evaluate, predict and report."""

from dataclasses import dataclass
from typing import Any

import pandas as pd
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from kglib.api import Completer, Model, Place
from kglib.columns import PARTS
from kglib.example import world
from kglib.io.locations import Location, locate
from kglib.io.outputs import check_writable
from kglib.io.readers.sources import Source, read_triples
from kglib.ranking.evidence import chain_text
from kglib.spark.progress import recording_stages
from kglib.store.run_folder import OUTDATED
from kglib.workflows.reporting import labels_of, write_report
from kglib.workflows.run import Run

PREDICTIONS = "predictions"
BEST_PREDICTIONS = 8
SCANNED_PREDICTIONS = 500


@dataclass(frozen=True)
class Completion:
    model: Model
    metrics: dict[str, Any]
    best_predictions: list[tuple[float, str, str]]  # probability, the fact in readable labels, and evidence
    report: Location
    seconds: dict[str, float]


def example_inputs() -> tuple[Source, Source, Source]:
    train, valid, test = (pd.DataFrame(facts, columns=PARTS) for facts in world())
    return train, valid, test


def complete(
    completer: Completer,
    triples: Source,
    valid: Source | None,
    test: Source | None,
    labels: Source | None,
    out: Place,
    negatives: Source | None = None,
) -> Completion:
    spark = completer.spark
    with recording_stages() as seconds:
        # What would fail after training is tried before it.
        with Run.claim(locate(out, spark)) as run, run.scratch() as scratch:
            run.check_free(*OUTDATED)
            check_writable(run.folder / PREDICTIONS)
            if test is not None and not isinstance(test, pd.DataFrame):
                read_triples(spark, test, completer.settings.input, scratch)
        model = completer.fit(triples, valid, labels, out, negatives)
        metrics = model.evaluate(test) if test is not None else {"valid": model.run.model.summary["valid"]}
        predictions = model.predict(out=model.run.folder / PREDICTIONS)
        best = _best(model, predictions, labelled=labels is not None)
        report = write_report(model, metrics, predictions, seconds)
    return Completion(model, metrics, best, report, seconds)


def _best(model: Model, predictions: DataFrame, labelled: bool) -> list[tuple[float, str, str]]:
    ordered, graph = predictions.orderBy(F.desc("probability"), F.desc("score"), *PARTS), model.run.graph
    by_relation: dict[str, list[dict[str, Any]]] = {}
    for row in ordered.take(SCANNED_PREDICTIONS):
        by_relation.setdefault(row["relation"], []).append(row.asDict())
    rows = [row for best in by_relation.values() for row in best[:2]][
        :BEST_PREDICTIONS
    ]  # one relation often leads by far
    labels = labels_of(model.spark, graph, rows) if labelled or "labels" in graph.summary["input"]["kept"] else {}

    def readable(row: dict[str, Any]) -> str:
        head, relation, tail = (labels.get(row[part], row[part]) for part in PARTS)
        return chain_text([head, tail], [relation], [0])

    return [(row["probability"], readable(row), row["evidence"]) for row in rows]
