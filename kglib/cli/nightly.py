"""The jobs that write a store: `nightly` and `rollback`."""

from typing import Any

import click

from kglib.cli.answering import rules_option
from kglib.cli.decisions import print_decisions
from kglib.cli.learning import attributes_option, decisions_option, schema_option, session_for
from kglib.cli.options import lazy_session, settings_options
from kglib.cli.printing import printable
from kglib.report.coverage import coverage_sentences
from kglib.spark.engine import running

store_option = click.option("--store", required=True, metavar="DIR", help="The folder of the runs and of CURRENT.")


@click.command()
@click.option("--dump", required=True, metavar="PATH", help="Tonight's facts: a file, folder or glob, or table:NAME.")
@store_option
@click.option("--labels", metavar="PATH", help="Readable labels for the names.")
@schema_option
@attributes_option
@click.option("--rejects", metavar="PATH", help="False facts. The list replaces the last, which else goes on.")
@decisions_option
@click.option("--retrain", is_flag=True, help="Train a new model, whatever the policy says.")
@click.option("--force", is_flag=True, help="Publish even if the gate objects.")
@settings_options
@rules_option
def nightly(dump: str, store: str, overrides: dict[str, str], **options: Any) -> None:
    """Rescore a new dump, and publish it atomically."""
    from kglib.nightly import job

    with session_for(dump) as spark:
        summary = job.nightly(spark, dump, store, settings=overrides, **options)
    if summary["status"] == "published":
        _print_night(summary)
    elif summary["run"] == summary["current"]:
        click.echo("The dump, the decisions and the settings are unchanged; there is nothing to do.")
    else:
        click.echo(f"This dump made the run {summary['run']}, which was rolled back; --force publishes it anew.")
    click.echo(f"The live run is {store.rstrip('/')}/runs/{summary['current']}.")
    if summary["status"] == "published":
        click.echo("To accept or reject its facts, open its review.html.")


def _print_night(summary: dict[str, Any]) -> None:
    graph, read, model, predictions = (summary[key] for key in ("graph", "input", "model", "predictions"))
    click.echo(", ".join(f"{count:,} {noun}" for noun, count in graph.items()) + f", from {read['lines']:,} lines.")
    if read["malformed"]:
        click.echo(f"Set {read['malformed']:,} malformed lines aside in {read['quarantine']}.")
    origin = f"Trained a model: {model['reason']}." if model["retrained"] else f"Kept the model of {model['trained']}."
    click.echo(printable(origin))
    click.echo(f"MRR is {summary['gate']['mrr']:.3f} on {summary['gate']['queries']:,} held-out queries.")
    print_decisions(summary["decisions"])
    click.echo("\n".join(coverage_sentences(summary["coverage"])))
    click.echo(f"Published {predictions['rows']:,} predictions and {summary['suspects']['rows']:,} suspects.")
    for name, key in (("Predictions", "changes"), ("Suspects", "suspect_changes")):
        if summary[key]:
            counts = ", ".join(f"{count:,} {kind}" for kind, count in summary[key].items())
            click.echo(f"{name} since {summary['previous']}: {counts}.")


@click.command()
@store_option
@click.option("--to", metavar="NAME", help="A folder of DIR/runs. By default, the run that the live one replaced.")
def rollback(store: str, to: str | None) -> None:
    """Make an earlier run of a store live again."""
    from kglib.nightly import job

    with lazy_session(store) as session:
        summary = job.rollback(running(session), store, to)
    click.echo(f"The live run is {summary['current']}; it was {summary['previous'] or 'unknown'}.")
