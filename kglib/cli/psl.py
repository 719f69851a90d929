"""`psl`."""

from typing import Literal

import click

from kglib.cli.options import lazy_session, settings_options


@click.command()
@click.argument("model", metavar="MODEL")
@click.option("--data", metavar="FILE.data", help="The data of a MODEL.psl, if it does not lie beside it.")
@click.option("--learn", metavar="FILE.data", help="Learn the weights of a MODEL.psl from this data first.")
@click.option("--out", required=True, metavar="DIR", help="Gets <PREDICATE>.txt and report.json.")
@click.option("--format", type=click.Choice(["txt", "parquet"]), default="txt", show_default=True)
@click.option("--start", metavar="DIR", help="Start from the values in an earlier output.")
@click.option("--explain", "atoms", multiple=True, metavar="ATOM", help="Print what pushed an atom: \"Smokes('Bob')\".")
@settings_options
def psl(
    model: str,
    data: str | None,
    learn: str | None,
    out: str,
    format: Literal["txt", "parquet"],
    start: str | None,
    atoms: tuple[str, ...],
    conf: str | None,
    overrides: dict[str, str],
) -> None:
    """Solve a Probabilistic Soft Logic model: MODEL.json, or MODEL.psl with its .data file."""
    from kglib.psl.parser import parse_ground_atom
    from kglib.settings import load_settings
    from kglib.workflows.psl import describe_atom, solve_model

    settings = load_settings(conf, overrides)
    for atom in atoms:
        parse_ground_atom(atom)
    with lazy_session(model, data, learn, out, start) as session:
        result = solve_model(session, model, out, settings.psl, settings.seed, start, format, data, learn)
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
