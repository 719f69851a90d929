"""The jobs that use a run: `predict`, `score`, `audit`, `rules`, `export`, `ask` and `about`; and `settings`."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial, wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from kglib.cli.options import job_session, open_job, output_options, run_option, settings_options
from kglib.cli.printing import print_fact, print_json
from kglib.errors import InputError

if TYPE_CHECKING:
    import pyarrow as pa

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
@output_options()
@settings_options
@rules_option
def predict(
    run: str, queries: str | None, top: int | None, out: str, format: Any, conf: str | None, overrides: dict[str, str]
) -> None:
    """Answer queries, or fill the graph's gaps."""
    from kglib.workflows import prediction

    with _open(run, conf, overrides, out, queries) as job:
        compute = partial(prediction.predict, job.with_top(top), queries)
        _write(job, compute, out, format, "predictions", job.decisions, fills_gaps=queries is None)


@click.command()
@run_option
@click.option("--triples", required=True, metavar="PATH", help="The triples to judge.")
@output_options()
@settings_options
@rules_option
def score(run: str, triples: str, out: str, format: Any, conf: str | None, overrides: dict[str, str]) -> None:
    """Judge given triples."""
    from kglib.workflows.judging import score_triples

    with _open(run, conf, overrides, out, triples) as job:
        _write(job, partial(score_triples, job, triples), out, format, "verdicts", job.decisions)


@click.command()
@run_option
@click.option("--budget", type=click.IntRange(1), metavar="N", help="Judge a seeded sample of about N facts.")
@output_options()
@settings_options
@rules_option
def audit(run: str, budget: int | None, out: str, format: Any, conf: str | None, overrides: dict[str, str]) -> None:
    """Judge every stored fact as if it were absent."""
    from kglib.workflows.judging import audit_graph

    with _open(run, conf, overrides, out) as job:
        _write(job, partial(audit_graph, job, budget), out, format, "verdicts", job.decisions)


@click.command()
@run_option
@output_options(statements=False)
@settings_options
def rules(run: str, out: str, format: Any, conf: str | None, overrides: dict[str, str]) -> None:
    """Export each relation's learned rules."""
    from kglib.workflows.rule_listing import list_rules

    with _open(run, conf, overrides, out) as job:
        _write(job, partial(list_rules, job), out, format, "rules", job.decisions)


@click.command()
@run_option
@click.option("--suspects", is_flag=True, help="Export the run's suspects, and not its predictions.")
@click.option("--decisions", metavar="PATH", help="Decisions that no run has taken in yet. They are not stored.")
@output_options()
@settings_options
def export(
    run: str, suspects: bool, decisions: str | None, out: str, format: Any, conf: str | None, overrides: dict[str, str]
) -> None:
    """Convert a run's predictions for loading."""
    from kglib.store.run_folder import PREDICTIONS, SUSPECTS
    from kglib.workflows.loading import current_decisions, stored_list

    if suspects and format in ("nt", "sparql"):
        raise click.UsageError("Suspects are not loaded; without --suspects, sparql deletes those that were rejected.")
    with _open(run, conf, overrides, out, decisions) as job:
        name, in_force = SUSPECTS if suspects else PREDICTIONS, current_decisions(job, decisions)
        _write(job, partial(stored_list, job, name, in_force), out, format, name, in_force, fills_gaps=True)


@contextmanager
def _open(run: str, conf: str | None, overrides: dict[str, str], out: str, *paths: str | None) -> Iterator[Job]:
    """A trained run, for a job that writes to `out`. A table must outlive the job."""
    from kglib.io.readers.local import TABLE

    if not out.startswith(TABLE):
        with open_job(run, conf, overrides, out, *paths) as job:
            yield job
        return
    from pyspark.sql import SparkSession

    from kglib.io.catalog import check_lasting

    ends_with_job = SparkSession.getActiveSession() is None
    with job_session() as spark, open_job(run, conf, overrides, *paths) as job:
        if ends_with_job:
            check_lasting(spark, out.removeprefix(TABLE))
        yield job


def _write(
    job: Job,
    compute: Callable[[Output], Table],
    out: str,
    format: Any,
    noun: str,
    decisions: pa.Table,
    fills_gaps: bool = False,
) -> None:
    from kglib.workflows.loading import Destination

    destination = Destination(job, out, format)
    with destination.output() as output:
        rows = compute(output)
        if noun in ("predictions", "verdicts"):
            counts = rows.count_by("accepted")
            message = f"Wrote {sum(counts.values()):,} {noun} to {out}; {counts.get(True, 0):,} are accepted."
        else:
            message = f"Wrote {rows.count():,} {noun} to {out}."
        if loaded := destination.finish(rows, decisions, fills_gaps):
            deletions = f", and {loaded.deleted:,} rejected ones to delete," if format == "sparql" else ""
            message = f"Wrote {loaded.inserted:,} accepted facts{deletions} to {loaded.file}."
    click.echo(message)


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
