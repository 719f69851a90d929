"""What the jobs print for people."""

from __future__ import annotations

import json
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import click

from kglib.columns import PARTS

if TYPE_CHECKING:
    from kglib.report.page import Findings

PRINTED_PREDICTIONS = 8
CLASSIFICATION = (
    "\n{positives:,} true among {pairs:,} pairs, judged in {seconds:.1f} s: precision "
    "{precision_at_half_recall:.3f} at recall .5, area {area:.3f}, accuracy {accuracy:.3f}"
)
RANK_METRICS = ("mrr", "hits@1", "hits@3", "hits@10")


def print_graph(summary: dict[str, Any]) -> None:
    """A graph's sizes, and what became of each line of its input."""
    click.echo(f"{summary['facts']:,} facts, {summary['entities']:,} entities, {summary['relations']:,} relations")
    for name, counts in summary["categories"].items():
        click.echo(f"  {name}  {counts['relations']:>7,} relations {counts['facts']:>13,} facts")
    read = summary["input"]
    click.echo(f"Read {read['lines']:,} lines, {read['facts']:,} with facts.")
    for reason, count in read["dropped"].items():
        click.echo(f"  dropped, {reason}: {count:,}")
    if read["malformed"]:
        click.echo(f"  malformed, and set aside in {read['quarantine']}: {read['malformed']:,}")
    if read["ignored_columns"]:
        click.echo(f"  columns not used: {printable(', '.join(read['ignored_columns']))}")
    if counts := summary.get("attributes"):
        nouns = {"words": "shared words", "encoded": "texts encoded", "reused": "vectors reused"}
        kept = [f"{count:,} {nouns.get(name, name)}" for name, count in counts.items() if count and name != "dropped"]
        click.echo(f"Attributes: {', '.join(kept) or 'none'}.")
        for reason, count in counts.get("dropped", {}).items():
            click.echo(f"  dropped, {reason}: {count:,}")


def print_metrics(metrics: dict[str, Any]) -> None:
    """The main figures of `metrics.json`, as a table."""
    rows = dict(metrics)
    if test := metrics.get("test"):
        rows |= {f"  {name}": part for name, part in test["by_category"].items()}
        rows["  popularity alone"] = {**test["popularity"], "triples": test["triples"]}
    click.echo(f"\n{'':<20}{'facts':>9}" + "".join(f"{name:>9}" for name in RANK_METRICS))
    for name in sorted(rows, key=lambda name: name != "valid"):
        if rows[name]["triples"]:
            click.echo(
                f"{name:<20}{rows[name]['triples']:>9,}" + "".join(f"{rows[name][key]:>9.3f}" for key in RANK_METRICS)
            )
    if classification := metrics.get("test", {}).get("classification"):
        click.echo(CLASSIFICATION.format_map(classification))


def print_predictions(findings: Findings) -> None:
    """The first predictions of a report, and the number of those that only restate stored facts."""
    from kglib.report.page import percent
    from kglib.workflows.asking import fact_text

    def readable(row: dict[str, Any]) -> str:
        return fact_text(*(findings.labels.get(row[part], row[part]) for part in PARTS))

    counts = findings.total
    click.echo(f"\n{counts.new:,} facts are probably missing, and {counts.new_accepted:,} of them are accepted.")
    for row in findings.predictions[:PRINTED_PREDICTIONS]:
        mirror = f", and {readable(row['mirror'])}" if row["mirror"] else ""
        print_fact(percent(row["probability"]), readable(row) + mirror, row["evidence_items"])
    if counts.implied:
        click.echo(f"{counts.implied:,} more only restate stored facts, and are marked `implied`.")


def print_fact(verdict: str, fact: str, evidence_items: Iterable[dict[str, Any]] = ()) -> None:
    """A short verdict and the fact, with each item of its evidence on a line below."""
    click.echo(f"{verdict:>6}  {printable(fact)}")
    for item in evidence_items:
        click.echo(f"          {printable(item['text'])}")


def print_json(rows: list[dict[str, Any]]) -> None:
    """One JSON array, in ASCII, so that it suits any terminal and no name steers it."""
    click.echo(json.dumps(rows, indent=2))


def printable(text: str) -> str:
    """A name must not steer the terminal."""
    return "".join(character if character.isprintable() else repr(character)[1:-1] for character in text)
