"""`psl`."""

from contextlib import suppress
from typing import Literal

import click

from kglib.cli.options import job_session, settings_options
from kglib.errors import InputError


@click.command()
@click.argument("model", metavar="MODEL.json")
@click.option("--out", required=True, metavar="DIR", help="Gets <PREDICATE>.txt and report.json.")
@click.option("--format", type=click.Choice(["txt", "parquet"]), default="txt", show_default=True)
@click.option("--start", metavar="DIR", help="Start from the values in an earlier output.")
@click.option("--explain", "atoms", multiple=True, metavar="ATOM", help="Print what pushed an atom: \"Smokes('Bob')\".")
@settings_options
def psl(
    model: str,
    out: str,
    format: Literal["txt", "parquet"],
    start: str | None,
    atoms: tuple[str, ...],
    conf: str | None,
    overrides: dict[str, str],
) -> None:
    """Solve a Probabilistic Soft Logic model."""
    from kglib.psl.model_file import read_model
    from kglib.psl.parser import parse_ground_atom
    from kglib.settings import load_settings

    settings = load_settings(conf, overrides)
    for atom in atoms:
        parse_ground_atom(atom)
    # Mistakes in a local model are told without waiting for Spark.
    with suppress(InputError):
        read_model(model)
    from kglib.workflows.psl import describe_atom, solve_model

    with job_session() as spark:
        result = solve_model(spark, model, out, settings.psl, settings.seed, start, format)
        if result.solution is None:
            click.echo(f"Wrote the learned rules to {out}; the model asks for no inference.")
            return
        report = result.solution.report
        click.echo(
            f"{result.report['targets']:,} targets, {result.report['ground_rules']:,} ground rules: "
            f"{'converged' if report.converged else 'NOT converged'} at the objective {report.objective:.8g} "
            f"(gap {report.gap:.2g}), {report.violated_constraints:,} hard ground rules broken. Wrote {out}."
        )
        for atom in atoms:
            click.echo(describe_atom(result.solution, atom))
