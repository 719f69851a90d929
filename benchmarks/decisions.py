"""Nights with decisions. WORK must not hold their stores yet.

python -m benchmarks.decisions oracle WORK world-other DATA/umls
python -m benchmarks.decisions snapshots WORK DATA/hpo-snapshots 2022-04 2024-03 2025-01
"""

from pathlib import Path

import click
import numpy as np
import pandas as pd
from scipy import special

from benchmarks.calibration import LISTED, calibration_error, whole_graph
from benchmarks.measuring import print_table
from benchmarks.splits import PARTS, among, planted, read
from kglib.io.locations import locate
from kglib.nightly.job import nightly
from kglib.spark.session import start_session
from kglib.workflows.job import Job, Output
from kglib.workflows.lists import read_result
from kglib.workflows.prediction import fill_gaps
from kglib.workflows.reviewing import review_items
from kglib.workflows.run import Run

DECIDED = {"predictions": 240, "suspects": 60}  # a night
ERRORS = 0.02
TOP = 300
settings_option = click.option("--set", "pairs", multiple=True, metavar="KEY=VALUE", help="Change one setting.")


def damaged(truth, seed):
    """Some relations lack far more than others, some heads and tails are neglected, and rare tails most of all."""
    random = np.random.default_rng(seed)

    def neglect(column, spread):
        codes, names = pd.factorize(truth[column], sort=True)
        return random.normal(0, spread, len(names))[codes]

    popularity = np.log(truth.groupby(["relation", "tail"])["head"].transform("size"))
    by_relation = popularity.groupby(truth.relation)
    rarity = (by_relation.transform("mean") - popularity) / (by_relation.transform("std").fillna(0) + 0.1)
    log_odds = -1.8 + neglect("relation", 1.2) + neglect("head", 0.7) + neglect("tail", 0.7) + 0.7 * rarity
    kept = truth[random.random(len(truth)) >= special.expit(log_odds)]
    return pd.concat([kept, planted(kept, truth, ERRORS)[PARTS]], ignore_index=True)


def live_job(store, **settings):
    run = Run.open(locate(store))
    return Job(None, run, run.settings(None, settings))


def table_of(job, name):
    return pd.read_parquet(str(job.run.folder / name))


def first_items(job, name):
    """The first items of a list on the review page."""
    items = review_items(job, read_result(None, job.run.folder / name), name)[: DECIDED[name]]
    return pd.DataFrame(items, columns=[*PARTS, "probability", "sampled"]).assign(list=name)


def oracle_decisions(job, truth):
    items = pd.concat([first_items(job, name) for name in DECIDED], ignore_index=True)
    return items.assign(decision=np.where(among(items, truth), "accept", "reject"))


def figures(predictions, truth):
    """The calibration error, and the share of true facts among the first of those that restate no stored fact."""
    listed = predictions[predictions.probability >= LISTED]
    top = predictions[~predictions.implied][:TOP]
    return calibration_error(listed.probability.to_numpy(), among(listed, truth)), among(top, truth).mean()


@click.group(help=__doc__)
def main():
    pass


@main.command()
@click.argument("work", type=Path)
@click.argument("graphs", nargs=-1)
@click.option("--seed", default=0, help="Of the damage.")
@click.option("--nights", default=3, help="With decisions, after a first one without.")
@settings_option
def oracle(work, graphs, seed, nights, pairs):
    """An oracle that knows the whole graph decides the first items of each night's review page. The dump stays.

    Each night is set beside the first night's list, less the facts that have been decided since; and beside the list
    that comes of obeying the same decisions without learning from them.
    """
    spark, settings, rows = start_session("decisions"), dict(pair.split("=", 1) for pair in pairs), []
    for graph in graphs:
        truth, store = whole_graph(graph), work / f"{Path(graph).name}-{seed}"
        dump = damaged(truth, seed)
        nightly(spark, dump, store, settings=settings)
        job = live_job(store)
        first = table_of(job, "predictions")
        for night in range(1, nights + 1):
            accepted = table_of(job, "predictions").query("accepted")
            summary = nightly(spark, dump, store, decisions=oracle_decisions(job, truth), settings=settings)
            job = live_job(store)
            predictions, decided = table_of(job, "predictions"), table_of(job, "decided")
            untaught = fill_gaps(live_job(store, **{"decisions.examples": 0}), Output()).collect().to_pandas()
            lists = first[~among(first, decided)], untaught, predictions
            errors, tops = zip(*(figures(listed, truth) for listed in lists), strict=True)
            found = summary["decisions"]["measured"]["predictions"]["precision"]
            interval = "{estimate:.2f} ({low:.2f} to {high:.2f})".format_map(found) if found else "none"
            shares = [", ".join(f"{share:.3f}" for share in own) for own in (errors, tops)]
            precision = f"{among(accepted, truth).mean():.2f}" if len(accepted) else ""
            rows.append([Path(graph).name, night, *shares, interval, precision])
            click.echo(" | ".join(map(str, rows[-1])), err=True)
    compared = ": no decisions, obeyed, learned from"
    header = [f"calibration error{compared}", f"true of the first {TOP}{compared}"]
    print_table(["graph", "night", *header, "measured precision of the night before", "its true precision"], rows)


@main.command()
@click.argument("work", type=Path)
@click.argument("data", type=Path)
@click.argument("names", nargs=-1)
@settings_option
def snapshots(work, data, names, pairs):
    """One night for each snapshot of a curated graph. Between nights, the data's own curators stand in for a review.

    Of the page's first items, those that `negatives` lists are rejected, and those that the last snapshot has are
    accepted. That is no random sample of the truth, so none is marked as sampled.
    """
    spark, settings, store = start_session("decisions"), dict(pair.split("=", 1) for pair in pairs), work / data.name
    last, false = read(data / f"{names[-1]}.tsv.gz"), read(data / "negatives.tsv.gz")
    decisions, rows = None, []
    for name in names:
        dump, labels = data / f"{name}.tsv.gz", data / "labels.tsv.gz"
        # Over years, a curated graph changes in ways that the gate would query.
        nightly(spark, dump, store, labels=labels, decisions=decisions, settings=settings, force=True)
        job = live_job(store)
        summary = (job.run.folder / "summary.json").read_json()
        items = pd.DataFrame(review_items(job, read_result(None, job.run.folder / "predictions"), "predictions"))
        items["decision"] = np.select([among(items, false), among(items, last)], ["reject", "accept"], "")
        decisions = items[[*PARTS, "decision"]]
        changes = ", ".join(f"{count:,} {kind}" for kind, count in (summary["changes"] or {}).items())
        counts = summary["graph"]["facts"], summary["predictions"]["rows"], summary["suspects"]["rows"]
        rows.append([name, *(f"{count:,}" for count in counts), changes, summary["model"]["retrained"]])
    print_table(["snapshot", "facts", "predictions", "suspects", "changes", "retrained"], rows)
    for name in DECIDED:
        bands = pd.DataFrame(summary["track_record"][name])
        print_table([f"{name}: from", *bands.columns[1:]], bands.astype(object).to_numpy().tolist())
    click.echo(f"The report is {job.run.folder / 'report.html'}.")


if __name__ == "__main__":
    main()
