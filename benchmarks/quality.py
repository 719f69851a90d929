"""Trains and evaluates on data sets, each a folder with train, valid and test files.

python -m benchmarks.quality WORK DATA/fb15k-237 DATA/wn18rr [--conf hiri] [--ablation] [--calibration]
"""

import json
from pathlib import Path

import click
import numpy as np
import pandas as pd

from benchmarks.measuring import kglib, print_table, split_file
from benchmarks.splits import among, read

METRICS = ("mrr", "hits@1", "hits@3", "hits@10")
ABLATIONS = {
    "no re-ranker": ["ranker.trees=0"],
    "no rules with constants": ["ranker.constants=false"],
    "paths of up to 3 steps": ["paths.max_length=3"],
}


def train_and_evaluate(data, run, options=()):
    """The metrics, and the measurements of both jobs."""
    splits = ("--triples", split_file(data, "train"), "--valid", split_file(data, "valid"))
    training = kglib("train", *splits, "--out", run, *options, log=f"{run}.train.log")
    ranking = kglib("evaluate", "--run", run, "--test", split_file(data, "test"), log=f"{run}.evaluate.log")
    return json.loads((run / "metrics.json").read_text())["test"], training, ranking


def calibration_error(data, run):
    """Gap predictions of probability 0.1 or more, judged by the test facts, which nothing before has seen."""
    hidden = read(split_file(data, "test"))
    stored = json.loads(next(run.glob("graph-*/graph.json")).read_text())["facts"]
    # Only the test facts can count as true here, so they are all that the model should take to be missing.
    share = f"calibration.missing_share={len(hidden) / stored}"
    predicting = kglib("predict", "--run", run, "--out", f"{run}.gaps", "--set", share, log=f"{run}.predict.log")
    gaps = pd.read_parquet(f"{run}.gaps").query("probability >= 0.1")
    true = among(gaps, hidden)
    bins = np.minimum(gaps.probability * 10, 9).astype(int)
    return len(gaps), np.abs(np.bincount(bins, gaps.probability - true)).sum() / len(gaps), predicting


@click.command(help=__doc__)
@click.argument("work", type=Path)
@click.argument("data_sets", nargs=-1, type=Path)
@click.option("--conf", default="default")
@click.option("--ablation", is_flag=True, help="Also train with parts of the model switched off.")
@click.option("--calibration", is_flag=True, help="Also measure the expected calibration error of gap predictions.")
def main(work, data_sets, conf, ablation, calibration):
    work.mkdir(parents=True, exist_ok=True)
    rows, errors = [], []
    for data in data_sets:
        for number, (name, changes) in enumerate({conf: [], **(ABLATIONS if ablation else {})}.items()):
            run = work / f"{data.name}-{conf}{number or ''}"
            quicker = ["joint.enabled=false"] if changes else []  # the joint stage changes no rank
            options = ["--conf", conf, *(f"--set={change}" for change in changes + quicker)]
            metrics, training, ranking = train_and_evaluate(data, run, options)
            figures = (f"{figure:.3f}" for figure in (*map(metrics.get, METRICS), metrics["popularity"]["mrr"]))
            rows.append([data.name, name, *figures, training, ranking])
            click.echo(" ".join(map(str, rows[-1])), err=True)
        if calibration:
            count, error, predicting = calibration_error(data, work / f"{data.name}-{conf}")
            errors.append([data.name, count, f"{error:.3f}", predicting])
    print_table(["data", "model", *METRICS, "popularity's MRR", "train", "evaluate"], rows)
    if errors:
        print_table(["data", "predictions", "expected calibration error", "predict"], errors)


if __name__ == "__main__":
    main()
