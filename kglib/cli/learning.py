"""The jobs that write a run: `run`, `ingest`, `train` and `evaluate`."""

import click

from kglib.cli.answering import rules_option
from kglib.cli.options import job_session, run_option, settings_options
from kglib.cli.printing import print_facts, print_graph, print_metrics

TRIPLES_HELP = "The facts: a file, folder or glob, or table:NAME."
valid_option = click.option("--valid", metavar="PATH", help="Validation facts; by default some are held out.")
negatives_option = click.option("--negatives", metavar="PATH", help="False triples, to learn what `score` accepts.")
labels_option = click.option("--labels", metavar="PATH", help="Readable labels for the names.")


@click.command()
@click.option("--triples", metavar="PATH", help=f"{TRIPLES_HELP} By default, the embedded example.")
@valid_option
@negatives_option
@click.option("--test", metavar="PATH", help="Facts to evaluate on.")
@labels_option
@click.option("--out", default="kglib-run", show_default=True, metavar="RUN", help="The run folder.")
@settings_options
@rules_option
def run(
    triples: str | None,
    valid: str | None,
    negatives: str | None,
    test: str | None,
    labels: str | None,
    out: str,
    conf: str | None,
    overrides: dict[str, str],
) -> None:
    """Train, evaluate, predict and report."""
    from kglib.api import Completer
    from kglib.workflows.complete import complete, example_inputs

    if triples is None and (valid or test or labels):
        raise click.UsageError("--valid, --test and --labels need --triples.")
    with job_session() as spark:
        facts, validation, tests = (triples, valid, test) if triples else example_inputs()
        result = complete(Completer(spark, conf, overrides), facts, validation, tests, labels, out, negatives)
        print_graph(result.model.run.graph.summary)
        print_metrics(result.metrics)
        click.echo("\nThe likeliest missing facts, two of a relation at most:")
        print_facts((f"{chance:.0%}", fact, evidence) for chance, fact, evidence in result.best_predictions)
        click.echo(f"\nThe run is in {result.model.run.folder}; open {result.report} for the whole report.")


@click.command()
@click.option("--triples", required=True, metavar="PATH", help=TRIPLES_HELP)
@labels_option
@click.option("--out", required=True, metavar="RUN", help="The run folder. A model that it holds is kept.")
@settings_options
def ingest(triples: str, labels: str | None, out: str, conf: str | None, overrides: dict[str, str]) -> None:
    """Read and index a graph."""
    from kglib.api import Model
    from kglib.io.locations import locate
    from kglib.workflows.run import Run

    with job_session() as spark, Run.claim(locate(out, spark)) as claimed:
        model = Model(spark, claimed, conf, overrides).update(triples, labels)
        print_graph(model.run.graph.summary)


@click.command()
@click.option("--triples", required=True, metavar="PATH", help=TRIPLES_HELP)
@valid_option
@negatives_option
@labels_option
@click.option("--out", required=True, metavar="RUN", help="The run folder.")
@settings_options
@rules_option
def train(
    triples: str,
    valid: str | None,
    negatives: str | None,
    labels: str | None,
    out: str,
    conf: str | None,
    overrides: dict[str, str],
) -> None:
    """Ingest a graph and learn its model."""
    from kglib.api import Completer

    with job_session() as spark:
        model = Completer(spark, conf, overrides).fit(triples, valid, labels, out, negatives)
        print_graph(model.run.graph.summary)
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
    from kglib.api import Model

    if test_negatives and draw_negatives:
        raise click.UsageError("Give --test-negatives or --draw-negatives, not both.")
    with job_session() as spark:
        print_metrics(Model.load(spark, run, conf, overrides).evaluate(test, test_negatives or draw_negatives))
