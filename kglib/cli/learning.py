"""The jobs that write a run: `run`, `ingest`, `train` and `evaluate`."""

from __future__ import annotations

from contextlib import AbstractContextManager
from dataclasses import replace
from typing import TYPE_CHECKING

import click

from kglib.cli.answering import rules_option
from kglib.cli.decisions import print_decisions
from kglib.cli.options import job_session, open_job, run_option, settings_options
from kglib.cli.printing import print_graph, print_metrics, print_predictions
from kglib.errors import KglibError
from kglib.io.locations import locate

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

TRIPLES_HELP = "The facts: a file, folder or glob, or table:NAME."
valid_option = click.option("--valid", metavar="PATH", help="Validation facts; by default some are held out.")
negatives_option = click.option(
    "--negatives", metavar="PATH", help="False triples. They are rejected, and teach `score`."
)
decisions_option = click.option(
    "--decisions", metavar="PATH", help="Rows of head, relation, tail and accept or reject. They add to earlier ones."
)
labels_option = click.option("--labels", metavar="PATH", help="Readable labels for the names.")
schema_option = click.option("--schema", metavar="PATH", help="OWL, RDFS or SHACL that the facts must obey.")
attributes_option = click.option(
    "--attributes", metavar="PATH", help="Rows of entity, attribute, value: texts, numbers, dates and types."
)


def session_for(triples: str | None) -> AbstractContextManager[SparkSession]:
    """A session that suits the size of the input."""
    from kglib.io.readers.local import is_small_local
    from kglib.io.readers.settings import InputSettings

    try:
        is_small = triples is None or is_small_local(triples, InputSettings())
    except KglibError:  # the job's own settings may allow the file; if not, reading it gives the error
        is_small = True
    return job_session(small_input=is_small)


@click.command()
@click.option("--triples", metavar="PATH", help=f"{TRIPLES_HELP} By default, the embedded example.")
@valid_option
@negatives_option
@decisions_option
@click.option("--test", metavar="PATH", help="Facts to evaluate on.")
@labels_option
@schema_option
@attributes_option
@click.option("--out", default="kglib-run", show_default=True, metavar="RUN", help="The run folder.")
@settings_options
@rules_option
def run(
    triples: str | None,
    valid: str | None,
    negatives: str | None,
    decisions: str | None,
    test: str | None,
    labels: str | None,
    schema: str | None,
    attributes: str | None,
    out: str,
    conf: str | None,
    overrides: dict[str, str],
) -> None:
    """Train, evaluate, predict and report."""
    from kglib.settings import load_settings
    from kglib.store.run_folder import REVIEW
    from kglib.workflows.complete import Inputs, complete, example_inputs

    if triples is None and (valid or test or labels or attributes):
        raise click.UsageError("--valid, --test, --labels and --attributes need --triples.")
    settings = load_settings(conf, overrides)
    inputs, tests = example_inputs() if triples is None else (Inputs(triples, valid, labels), test)
    inputs = replace(inputs, schema=schema, attributes=attributes)
    with session_for(triples) as spark:
        folder = locate(out, spark)
        report = complete(spark, inputs, tests, negatives, settings, folder, decisions)
        print_graph(report.findings.graph)
        print_decisions(report.findings.decisions)
        print_metrics(report.findings.metrics)
        click.echo("\n".join(["", *report.findings.coverage]))
        print_predictions(report.findings)
        click.echo(f"\nThe run is in {folder}; open {report.file} for the whole report.")
        click.echo(f"To accept or reject its facts, open {folder / REVIEW}.")


@click.command()
@click.option("--triples", required=True, metavar="PATH", help=TRIPLES_HELP)
@labels_option
@schema_option
@attributes_option
@click.option("--out", required=True, metavar="RUN", help="The run folder. A model that it holds is kept.")
@settings_options
def ingest(
    triples: str,
    labels: str | None,
    schema: str | None,
    attributes: str | None,
    out: str,
    conf: str | None,
    overrides: dict[str, str],
) -> None:
    """Read and index a graph."""
    from kglib.workflows.fitting import Inputs, replace_graph
    from kglib.workflows.run import Run

    with session_for(triples) as spark, Run.claim(locate(out, spark)) as claimed:
        inputs = Inputs(triples, labels=labels, schema=schema, attributes=attributes)
        replace_graph(spark, claimed, inputs, claimed.settings(conf, overrides))
        print_graph(claimed.graph.summary)


@click.command()
@click.option("--triples", required=True, metavar="PATH", help=TRIPLES_HELP)
@valid_option
@negatives_option
@decisions_option
@labels_option
@schema_option
@attributes_option
@click.option("--out", required=True, metavar="RUN", help="The run folder.")
@settings_options
@rules_option
def train(
    triples: str,
    valid: str | None,
    negatives: str | None,
    decisions: str | None,
    labels: str | None,
    schema: str | None,
    attributes: str | None,
    out: str,
    conf: str | None,
    overrides: dict[str, str],
) -> None:
    """Ingest a graph and learn its model."""
    from kglib.api import Completer

    with session_for(triples) as spark:
        model = Completer(spark, conf, overrides).fit(
            triples, valid, labels, out, negatives, decisions, schema, attributes
        )
        print_graph(model.run.graph.summary)
        print_decisions(model.run.decision_summary)
        print_metrics({"valid": model.run.model.summary["valid"]})


@click.command()
@run_option
@click.option("--test", required=True, metavar="PATH", help="Facts to evaluate on.")
@click.option("--test-negatives", metavar="PATH", help="Also tell the test facts from these false triples.")
@click.option("--draw-negatives", type=click.IntRange(1, 1000), metavar="N", help="Or from N drawn for each.")
@settings_options
def evaluate(
    run: str,
    test: str,
    test_negatives: str | None,
    draw_negatives: int | None,
    conf: str | None,
    overrides: dict[str, str],
) -> None:
    """Rank test facts, and write RUN/metrics.json."""
    from kglib.workflows import evaluation

    if test_negatives and draw_negatives:
        raise click.UsageError("Give --test-negatives or --draw-negatives, not both.")
    with open_job(run, conf, overrides, test, test_negatives) as job:
        print_metrics(evaluation.evaluate(job, test, test_negatives or draw_negatives))
