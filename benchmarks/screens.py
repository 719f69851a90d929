"""Times gap filling and the search for suspects with their screens and without, and tells what the screens keep.

python -m benchmarks.screens RUN WORK [--only gaps|facts] [--sample 50000] [--set predict.include=...]

Rates are for each core, from the processor time of all processes. A sample of facts includes those that the screen
learned from, so make it several times as large.
"""

from pathlib import Path

import click
import pandas as pd
import psutil

from benchmarks.measuring import print_table
from benchmarks.splits import PARTS, among
from kglib.io.locations import locate
from kglib.spark.session import start_session
from kglib.workflows.job import Job, Output
from kglib.workflows.prediction import fill_gaps
from kglib.workflows.run import Run
from kglib.workflows.suspects import find_suspects

LISTS = {"gaps": (fill_gaps, "gaps_asked"), "facts": (find_suspects, "facts_judged")}
BUDGETS = {"gaps": "predict.budget", "facts": "suspects.budget"}


def processor_seconds():
    family = psutil.Process(), *psutil.Process().children(recursive=True)
    return sum(sum(member.cpu_times()[:4]) for member in family)


def wanted_rows(name, rows, coverage):
    """Of the full model's list, what a screen must keep."""
    if name == "facts":
        return {"suspects in the first 1% of facts": rows.head(coverage["facts_judged"] // 100)}
    new = rows[~rows.implied]
    return {"accepted": rows[rows.accepted], "accepted, not implied": new[new.accepted], "listed, not implied": new}


@click.command(help=__doc__)
@click.argument("run", type=Path)
@click.argument("work", type=Path)
@click.option("--only", type=click.Choice(list(LISTS)))
@click.option("--sample", type=int, help="In full, only so many facts, or so many of the likeliest gaps.")
@click.option("--set", "changes", multiple=True)
def main(run, work, only, sample, changes):
    spark, run = start_session("screens"), Run.open(locate(run))
    changes, speeds, recalls = dict(change.split("=") for change in changes), [], []
    for name in [only] if only else LISTS:
        (find, total), found = LISTS[name], {}
        drawn = {BUDGETS[name]: sample} if sample else {}
        for way, settings in {"screened": changes, "in full": changes | drawn | {"screen.recall": 1}}.items():
            job, out = Job(spark, run, run.settings(None, settings)), work / f"{name}-{way.replace(' ', '-')}"
            started = processor_seconds()
            find(job, Output(locate(out)))
            rate, coverage = job.coverage[total] / (processor_seconds() - started), job.coverage
            counts = coverage[total], coverage[f"{total}_in_full"], rate
            speeds.append([name, way, *(f"{count:,.0f}" for count in counts)])
            click.echo(f"{speeds[-1]} {coverage}", err=True)
            found[way] = pd.read_parquet(out, columns=[*PARTS, "accepted", "implied"])
        for kind, rows in wanted_rows(name, found["in full"], coverage).items():
            recalls.append([kind, f"{len(rows):,}", f"{among(rows, found['screened'][PARTS]).mean():.3f}"])
    print_table(["list", "way", "looked at", "by the full model", "a second a core"], speeds)
    print_table(["the full model's", "rows", "kept by the screen"], recalls)


if __name__ == "__main__":
    main()
