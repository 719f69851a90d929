"""The job `constraints`."""

from typing import Any

import click

from kglib.cli.options import open_job, run_option, settings_options
from kglib.io.locations import locate
from kglib.spark.engine import running


@click.command()
@run_option
@click.option("--out", required=True, metavar="DIR", help="A new or empty folder, or an earlier result.")
@click.option("--format", type=click.Choice(["parquet", "tsv", "csv"], False), default="tsv", show_default=True)
@settings_options
def constraints(run: str, out: str, format: Any, conf: str | None, overrides: dict[str, str]) -> None:
    """Propose a schema, and list its exceptions."""
    from kglib.workflows.constraint_listing import EXCEPTIONS, SCHEMA_FILE, export_constraints

    with open_job(run, conf, overrides, out) as job:
        folder = locate(out, running(job.session))
        counts = export_constraints(job, folder, format)
        click.echo(f"Wrote {counts['constraints']:,} constraints to {folder / SCHEMA_FILE}.")
        click.echo(f"Their {counts['exceptions']:,} exceptions are in {folder / EXCEPTIONS}.")
