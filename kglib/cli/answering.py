"""The jobs that use a run: `predict`, `score`, `audit`, `rules`, `ask` and `about`; and `settings`."""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from kglib.cli.options import open_job, output_options, run_option, settings_options
from kglib.cli.printing import print_fact, print_json
from kglib.errors import InputError
from kglib.io.locations import locate
from kglib.spark.engine import running

if TYPE_CHECKING:
    from kglib.spark.table import Table
    from kglib.workflows.job import Job, Output

top_option = click.option("--top", type=click.IntRange(1, 10_000), metavar="K", help="The most answers for a query.")
printing_option = click.option(
    "--format", type=click.Choice(["text", "json"], case_sensitive=False), default="text", show_default=True
)


def rules_option(job: Callable[..., None]) -> Callable[..., Any]:
    """Adds `--rules`, which reaches the job among its `overrides`. It goes below `settings_options`."""

    @wraps(job)
    def with_rules(rules: str | None, overrides: dict[str, str], **options: Any) -> None:
        job(overrides=overrides if rules is None else {**overrides, "joint.rules": _read_rules(rules)}, **options)

    return click.option("--rules", metavar="FILE", help="Your own rules, in PSL.")(with_rules)


def _read_rules(file: str) -> str:
    from kglib.psl.parser import parse_rules

    try:
        text = Path(file).read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"Cannot read the rules in {file}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise InputError(f"{file} is not UTF-8 text; save it as UTF-8.") from None
    parse_rules(text, file)  # a slip is reported before Spark starts
    return text


@click.command()
@run_option
@click.option(
    "--queries", metavar="PATH", help="Triples with ? for the head or the tail. By default, the graph's gaps."
)
@top_option
@output_options
@settings_options
@rules_option
def predict(
    run: str, queries: str | None, top: int | None, out: str, format: Any, conf: str | None, overrides: dict[str, str]
) -> None:
    """Answer queries, or fill the graph's gaps."""
    from kglib.workflows import prediction

    with open_job(run, conf, overrides, queries, out) as job:
        counts = prediction.predict(job.with_top(top), queries, _output(job, out, format)).count_by("accepted")
    click.echo(f"Wrote {sum(counts.values()):,} predictions to {out}; {counts.get(True, 0):,} are accepted.")


@click.command()
@run_option
@click.option("--triples", required=True, metavar="PATH", help="The triples to judge.")
@output_options
@settings_options
@rules_option
def score(run: str, triples: str, out: str, format: Any, conf: str | None, overrides: dict[str, str]) -> None:
    """Judge given triples."""
    from kglib.workflows.judging import score_triples

    with open_job(run, conf, overrides, triples, out) as job:
        _print_verdicts(score_triples(job, triples, _output(job, out, format)), out)


@click.command()
@run_option
@click.option("--budget", type=click.IntRange(1), metavar="N", help="Judge a seeded sample of about N facts.")
@output_options
@settings_options
@rules_option
def audit(run: str, budget: int | None, out: str, format: Any, conf: str | None, overrides: dict[str, str]) -> None:
    """Judge every stored fact as if it were absent."""
    from kglib.workflows.judging import audit_graph

    with open_job(run, conf, overrides, out) as job:
        _print_verdicts(audit_graph(job, budget, _output(job, out, format)), out)


def _print_verdicts(verdicts: Table, out: str) -> None:
    counts = verdicts.count_by("accepted")
    click.echo(f"Wrote {sum(counts.values()):,} verdicts to {out}; {counts.get(True, 0):,} are accepted.")


def _output(job: Job, out: str, format: Any) -> Output:
    from kglib.workflows.job import Output

    return Output(locate(out, running(job.session)), format)


@click.command()
@run_option
@output_options
@settings_options
def rules(run: str, out: str, format: Any, conf: str | None, overrides: dict[str, str]) -> None:
    """Export each relation's learned rules."""
    from kglib.workflows.rule_listing import list_rules

    with open_job(run, conf, overrides, out) as job:
        rows = list_rules(job, _output(job, out, format)).count()
    click.echo(f"Wrote {rows:,} rules to {out}.")


@click.command()
@run_option
@click.argument("head")
@click.argument("relation")
@click.argument("tail")
@top_option
@printing_option
@settings_options
@rules_option
def ask(
    run: str,
    head: str,
    relation: str,
    tail: str,
    top: int | None,
    format: str,
    conf: str | None,
    overrides: dict[str, str],
) -> None:
    """Answer one question, without Spark. Any one part may be '?'."""
    from kglib.api import Model

    answers = Model.open(run, conf, overrides).ask(head, relation, tail, top)
    if format == "json":
        print_json([answer._asdict() for answer in answers])
        return
    for answer in answers:
        if answer.stored:
            print_fact("stored", f"{answer.text} ({answer.probability:.1%} if it were not)", answer.evidence_items)
        else:
            print_fact(f"{answer.probability:.1%}", answer.text, answer.evidence_items)


@click.command()
@run_option
@click.argument("entity")
@click.option("--top", type=click.IntRange(1), metavar="K", help="The most facts to list.")
@printing_option
def about(run: str, entity: str, top: int | None, format: str) -> None:
    """List an entity's most important facts, without Spark."""
    from kglib.api import Model

    facts = Model.open(run).about(entity, top)
    if format == "json":
        print_json([fact._asdict() for fact in facts])
        return
    for fact in facts:
        print_fact(f"{fact.importance:.1%}", fact.text)


@click.command()
@settings_options
def settings(conf: str | None, overrides: dict[str, str]) -> None:
    """List the settings, with their values and meanings."""
    from kglib.settings import describe, load_settings

    for key, value, meaning in describe(load_settings(conf, overrides)):
        line = f"# {key} is unset" if value is None else f"{key} = {value}"
        click.echo(f"# {meaning}\n{line}\n")
