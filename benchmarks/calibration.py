"""Hides a random share of a graph, fills the gaps of the rest, and judges the predictions by the hidden facts.

python -m benchmarks.calibration WORK DATA/umls:0.3 world-none:0.1 random:0.1

A graph is a data set's folder, whose files of facts are joined, or a name from `benchmarks.worlds`. Each is predicted
twice by one model: with the missing share estimated, and with the true one stated.
"""

from pathlib import Path

import click
import numpy as np
import pandas as pd

from benchmarks import worlds
from benchmarks.measuring import print_table
from benchmarks.splits import among, read
from kglib import Completer, Model
from kglib.spark.session import start_session

LISTED, HIGH = 0.1, 0.8
NO_DETECTOR = {"detector.facts": 0}  # it has no part in predictions


def whole_graph(name):
    if not Path(name).is_dir():
        return worlds.generate(name)
    files = [
        file
        for file in sorted(Path(name).iterdir())
        if file.name.partition(".")[0] in ("train", "valid", "test", "triples")
    ]
    return pd.concat(map(read, files)).drop_duplicates()


def calibration_error(probabilities, true):
    """The expected calibration error, in ten bins."""
    bins = np.minimum(probabilities * 10, 9).astype(int)
    return np.abs(np.bincount(bins, probabilities - true)).sum() / len(true) if len(true) else np.nan


def figures(predictions, hidden):
    listed = predictions[predictions.probability >= LISTED]
    probabilities, accepted, true = listed.probability.to_numpy(), listed.accepted.to_numpy(), among(listed, hidden)
    high = probabilities > HIGH
    shares = calibration_error(probabilities, true), calibration_error(probabilities[high], true[high])
    shares += (true[accepted].mean() if accepted.any() else np.nan, true[accepted].sum() / len(hidden))
    return [f"{len(listed):,}", f"{high.sum():,}", f"{accepted.sum():,}", *(f"{share:.3f}" for share in shares)]


@click.command(help=__doc__)
@click.argument("work", type=Path)
@click.argument("cases", nargs=-1)
@click.option("--seed", default=0, help="Of the hiding.")
@click.option("--only", type=click.Choice(["estimated", "stated"]), help="Predict once.")
def main(work, cases, seed, only):
    spark, rows = start_session("calibration"), []
    for case in cases:
        name, share = case.rsplit(":", 1)
        facts, run = whole_graph(name), work / f"{Path(name).name}-{share}"
        hide = np.random.default_rng(seed).random(len(facts)) < float(share)
        kept, hidden = facts[~hide], facts[hide]
        estimate = Completer(spark, settings=NO_DETECTOR).fit(kept, path=run).run.model.summary["missing_share"]
        hidden.to_parquet(f"{run}.hidden.parquet")
        for way, missing_share in {"estimated": None, "stated": len(hidden) / len(kept)}.items():
            if only in (None, way):
                out = Path(f"{run}.{way}")
                Model.load(spark, run, settings={"calibration.missing_share": missing_share}).predict(out=out)
                found = figures(pd.read_parquet(out, columns=[*hidden.columns, "probability", "accepted"]), hidden)
                rows.append([Path(name).name, share, f"{way} {missing_share or estimate:.3f}", *found])
                click.echo(" ".join(rows[-1]), err=True)
    counts, errors = ["listed", "above .8", "accepted"], ["error", "error above .8"]
    print_table(["graph", "hidden", "missing share", *counts, *errors, "accepted: true", "of the hidden"], rows)


if __name__ == "__main__":
    main()
