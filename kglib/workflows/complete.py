"""The main job: train, evaluate, predict, audit and report."""

import pyarrow as pa
from pyspark.sql import SparkSession

from kglib.columns import PARTS
from kglib.example import world
from kglib.io.locations import Location
from kglib.io.outputs import check_writable
from kglib.io.readers.sources import Source
from kglib.settings import Settings
from kglib.spark.progress import recording_stages
from kglib.store.run_folder import DECIDED, OUTDATED, PREDICTIONS, SUSPECTS
from kglib.workflows.deciding import write_decided
from kglib.workflows.evaluation import evaluate
from kglib.workflows.fitting import fit
from kglib.workflows.ingest import Inputs
from kglib.workflows.inputs import read_facts
from kglib.workflows.job import Job, Output
from kglib.workflows.prediction import fill_gaps
from kglib.workflows.reporting import Report, write_report
from kglib.workflows.run import Run
from kglib.workflows.suspects import find_suspects


def example_inputs() -> tuple[Inputs, Source]:
    """The embedded example's training and validation facts, and its test facts."""
    train, valid, test = (
        pa.Table.from_pylist([dict(zip(PARTS, fact, strict=True)) for fact in facts]) for facts in world()
    )
    return Inputs(train, valid), test


def complete(
    spark: SparkSession,
    inputs: Inputs,
    test: Source | None,
    negatives: Source | None,
    settings: Settings,
    folder: Location,
    decisions: Source | None = None,
) -> Report:
    """Write a whole run into the folder."""
    with recording_stages() as seconds:
        # What would fail after training is tried before it.
        with Run.claim(folder) as run, run.scratch() as scratch:
            run.check_free(*OUTDATED)
            for table in (PREDICTIONS, SUSPECTS, DECIDED):
                check_writable(folder / table)
            if test is not None:
                read_facts(spark, test, settings.input, scratch)
        job = Job(spark, fit(spark, inputs, negatives, settings, folder, decisions), settings)
        with job.run.changing():
            write_decided(job.run.graph, folder)
            metrics = {"valid": job.run.model.summary["valid"]} if test is None else evaluate(job, test)
            predictions = fill_gaps(job, Output(folder / PREDICTIONS))
            suspects = find_suspects(job, Output(folder / SUSPECTS))
            return write_report(job, metrics, predictions, seconds, suspects=suspects)
