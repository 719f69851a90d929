"""What the jobs print about decisions."""

from typing import Any

import click

from kglib.cli.printing import printable

MEASURES = {"predictions": "accepted predictions of {} are true", "suspects": "suspects of {} are wrong"}


def print_decisions(summary: dict[str, Any] | None) -> None:
    """From `Run.decision_summary`."""
    if summary is None:
        return
    click.echo(
        "Decisions accept {accepted:,} facts and reject {rejected:,}, and hold for {mirrors:,} mirrors: "
        "the graph gains {added:,} facts and loses {removed:,}.".format_map(summary)
    )
    if summary["unmatched"]:
        example = printable(", ".join(summary["example"]))
        click.echo(f"{summary['unmatched']:,} more match nothing, such as {example}.")
    for name, claim in MEASURES.items():
        if (measured := summary["measured"][name]) and (found := measured["precision"]):
            click.echo(
                f"By a random sample of {found['sampled']:,}, {found['estimate']:.0%} of the "
                f"{claim.format(printable(measured['run']))} "
                f"(95% interval: {found['low']:.0%} to {found['high']:.0%}); "
                f"their probabilities said {found['expected']:.0%}."
            )
        if count := summary["learned_from"][name]:
            click.echo(f"The probabilities of the {name} have learned from {count:,} decisions.")
