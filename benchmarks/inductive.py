"""Trains on one graph, and ranks facts of another whose entities are all new.

python -m benchmarks.inductive WORK DATA/grail/*

A split is a folder with `train` and `valid`, and with `inference_graph`, `inference_valid` and `inference_test`. The
last two are ranked together among all entities of the inference graph.
"""

from pathlib import Path

import click
import pandas as pd

from benchmarks.measuring import print_table, split_file
from benchmarks.splits import read
from kglib import Completer
from kglib.spark.session import start_session

RANKING_ONLY = {"detector.facts": 0, "joint.enabled": False}  # neither changes a rank


@click.command(help=__doc__)
@click.argument("work", type=Path)
@click.argument("splits", nargs=-1, type=Path)
def main(work, splits):
    completer, rows = Completer(start_session("inductive"), settings=RANKING_ONLY), {}
    for split in splits:
        model = completer.fit(split_file(split, "train"), split_file(split, "valid"), path=work / split.name)
        model.update(split_file(split, "inference_graph"))
        test = pd.concat(read(split_file(split, part)) for part in ("inference_valid", "inference_test"))
        metrics = model.evaluate(test)
        rows[split.name] = metrics["valid"]["mrr"], metrics["test"]["mrr"], metrics["test"]["hits@10"]
        click.echo(f"{split.name} {rows[split.name]}", err=True)
    table = pd.DataFrame(rows).T
    means = table.groupby(lambda name: f"mean of {name.rpartition('-')[0]}").mean()
    figures = [[name, *(f"{value:.3f}" for value in row)] for name, row in pd.concat([table, means]).iterrows()]
    print_table(["split", "validation MRR", "MRR", "Hits@10"], figures)


if __name__ == "__main__":
    main()
