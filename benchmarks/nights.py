"""Times a first night with full coverage, and then the night after 0.5% of the facts changed: carrying over, and not.

python -m benchmarks.nights WORK DATA/debian [--set KEY=VALUE]

The graph is a data set's folder. Half of the change is facts that come, and half is facts that go.
"""

import json
import os
import shutil
from pathlib import Path

import click
import pandas as pd

from benchmarks.calibration import whole_graph
from benchmarks.measuring import kglib, print_table
from benchmarks.splits import PARTS, among

CHANGED_SHARE = 0.005
STAGES = ("fill gaps", "audit")


def live_run(store):
    return store / "runs" / (store / "CURRENT").read_text().strip()


def night(dump, store, options):
    """A row of its figures."""
    measured = kglib("nightly", "--dump", dump, "--store", store, *options, log=f"{store}.log")
    coverage = json.loads((store / "summary.json").read_text())["coverage"]
    gaps, facts = (measured.stages[name] for name in STAGES)
    rates = coverage["gaps_asked"] / gaps / os.cpu_count(), coverage["facts_judged"] / facts / os.cpu_count()
    counts = ("gaps_asked", "gaps_asked_in_full", "gaps_carried_over", "facts_judged_in_full", "facts_carried_over")
    figures = measured.seconds, gaps, facts, *rates, *map(coverage.get, counts)
    row = [store.name, *(f"{figure:,.0f}" for figure in figures)]
    click.echo(f"{row} {measured.stages}", err=True)
    return row


def agreement(carrying, full):
    def rows_of(store):
        predictions = pd.read_parquet(live_run(store) / "predictions", columns=[*PARTS, "accepted"])
        suspects = pd.read_parquet(live_run(store) / "suspects", columns=PARTS)
        return {"accepted": predictions[predictions.accepted], "predictions": predictions, "suspects": suspects}

    own, other = rows_of(carrying), rows_of(full)
    for name in own:
        shares = among(other[name], own[name]).mean(), among(own[name], other[name]).mean()
        yield [name, f"{len(other[name]):,}", *(f"{share:.3f}" for share in shares)]


@click.command(help=__doc__)
@click.argument("work", type=Path)
@click.argument("data", type=Path)
@click.option("--set", "settings", multiple=True, metavar="KEY=VALUE")
def main(work, data, settings):
    work.mkdir(parents=True)
    facts, options = whole_graph(data).sample(frac=1, random_state=0), [f"--set={change}" for change in settings]
    moved = round(CHANGED_SHARE * len(facts) / 2)
    facts[moved:].to_parquet(before := work / "before.parquet", index=False)
    facts[:-moved].to_parquet(after := work / "after.parquet", index=False)
    rows = [night(before, work / "first", options)]
    carrying, full = (shutil.copytree(work / "first", work / name) for name in ("carrying", "full"))
    rows.append(night(after, carrying, options))
    rows.append(night(after, full, [*options, "--set=nightly.refresh_days=0"]))
    times = ["all, s", "gaps, s", "facts, s", "gaps a second a core", "facts a second a core"]
    counts = ["gaps", "asked in full", "carried over", "facts judged in full", "carried over"]
    print_table(["night", *times, *counts], rows)
    print_table(
        ["the full night's", "rows", "that the other has", "of the other's, that it has"], agreement(carrying, full)
    )


if __name__ == "__main__":
    main()
