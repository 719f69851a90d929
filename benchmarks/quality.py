"""Trains and evaluates on data sets, each a folder with train, valid and test files.

python -m benchmarks.quality WORK DATA/fb15k-237 DATA/wn18rr [--conf hiri] [--ablation] [--reingest]
python -m benchmarks.quality WORK DATA/wn18rr --with none --with text --with text+encoder --with text+shuffled

Attributes come from the files labels, descriptions, literals and entity_types. Choose by the validation MRR.
"""

import json
import shutil
from itertools import product
from pathlib import Path

import click
import numpy as np
import pandas as pd
import pyarrow as pa

from benchmarks.attribute_files import KINDS, attribute_options, with_splits
from benchmarks.measuring import kglib, print_table, split_file
from benchmarks.splits import read
from kglib.columns import PARTS
from kglib.graph.edge_types import backward, forward
from kglib.io.locations import locate
from kglib.ranking.protocol import filter_answers
from kglib.ranking.ranks import filtered_ranks
from kglib.workflows.run import Run

METRICS = ("valid_mrr", "mrr", "hits@1", "hits@3", "hits@10")
ABLATIONS = {
    "no re-ranker": ["ranker.trees=0"],
    "no rules with constants": ["ranker.constants=false"],
    "paths of up to 3 steps": ["paths.max_length=3"],
}


def train_and_evaluate(data, run, options=()):
    """The test metrics with `valid_mrr`, and the measurements of both jobs."""
    splits = ("--triples", split_file(data, "train"), "--valid", split_file(data, "valid"))
    training = kglib("train", *splits, "--out", run, *options, log=f"{run}.train.log")
    ranking = kglib("evaluate", "--run", run, "--test", split_file(data, "test"), log=f"{run}.evaluate.log")
    metrics = json.loads((run / "metrics.json").read_text())
    return metrics["test"] | {"valid_mrr": metrics["valid"]["mrr"]}, training, ranking


def mrr_after_ingest(data, run, extra_share):
    """The test MRR of the run's model on its training file, ingested anew with a share of validation facts more."""
    train, valid, copy = read(split_file(data, "train")), read(split_file(data, "valid")), Path(f"{run}.ingested")
    shutil.rmtree(copy, ignore_errors=True)
    shutil.copytree(run, copy)
    pd.concat([train, valid.head(round(extra_share * len(train)))]).to_parquet(f"{copy}.parquet", index=False)
    kglib("ingest", "--triples", f"{copy}.parquet", "--out", copy, log=f"{copy}.log")
    return filtered_mrr(copy, read(split_file(data, "test")), valid)


def filtered_mrr(folder, test, also_true):
    """`evaluate` would not filter the validation facts, which the new graph lacks."""
    run = Run.open(locate(folder))
    scorer, reciprocals = run.model.view(None, run.graph.view(None), run.settings()).scorer, []
    facts = pd.concat([test.assign(tested=True), also_true.assign(tested=False)])
    for part in PARTS:
        facts[part] = scorer.index.dictionary(part).find_all(pa.array(facts[part]))
    for asked, answer, direction in (("head", "tail", forward), ("tail", "head", backward)):
        for relation, own in facts.groupby("relation"):
            ranker = scorer.of(direction(relation))
            for entity, rows in own[own[asked].isin(own[asked][own.tested])].groupby(asked):
                answers, true = ranker.answer(ranker.query(entity)), rows[answer].to_numpy().copy()
                filtered = filter_answers(ranker, answers, true[rows.tested], true)
                reciprocals += list(1 / filtered_ranks(answers.scores, *filtered))
    return np.mean(reciprocals)


@click.command(help=__doc__)
@click.argument("work", type=Path)
@click.argument("data_sets", nargs=-1, type=Path)
@click.option("--conf", default="default")
@click.option("--ablation", is_flag=True, help="Also train with parts of the model switched off.")
@click.option("--reingest", is_flag=True, help="Also rank after ingesting the training file again, and 3% more facts.")
@click.option("--with", "variants", multiple=True, default=["none"], help=f"Some of {', '.join(KINDS)}, joined by +.")
@click.option("--attributes-from", type=Path, help="The folder of the attributes, if it is not the data set's own.")
@click.option("--set", "settings", multiple=True, metavar="KEY=VALUE")
def main(work, data_sets, conf, ablation, reingest, variants, attributes_from, settings):
    work.mkdir(parents=True, exist_ok=True)
    rows, again = [], []
    for data, kinds in product(data_sets, variants):
        prefix = work / "-".join([data.name, *([] if kinds == "none" else [kinds]), conf])
        splits, attributes = with_splits(data, work), attribute_options(attributes_from or data, kinds, prefix)
        for number, (name, changes) in enumerate({conf: [], **(ABLATIONS if ablation else {})}.items()):
            run = Path(f"{prefix}{number or ''}")
            quicker = ["joint.enabled=false"] if changes else []  # the joint stage changes no rank
            options = ["--conf", conf, *attributes, *(f"--set={change}" for change in (*changes, *quicker, *settings))]
            metrics, training, ranking = train_and_evaluate(splits, run, options)
            figures = (f"{figure:.3f}" for figure in (*map(metrics.get, METRICS), metrics["popularity"]["mrr"]))
            rows.append([data.name, kinds, name, *figures, training, ranking])
            click.echo(" ".join(map(str, rows[-1])), err=True)
        if reingest and kinds == "none":
            again.append([data.name, *(f"{mrr_after_ingest(splits, prefix, share):.3f}" for share in (0, 0.03))])
    print_table(["data", "attributes", "model", *METRICS, "popularity's MRR", "train", "evaluate"], rows)
    if again:
        print_table(["data", "MRR after ingesting the training file", "with 3% more facts"], again)


if __name__ == "__main__":
    main()
