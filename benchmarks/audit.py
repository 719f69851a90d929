"""Plants errors in data sets, trains on the result, and audits it.

python -m benchmarks.audit WORK DATA/fb15k-237 DATA/codex-s DATA/debian [--budget 20000] [--leave-out]
python -m benchmarks.audit WORK DATA/wn18rr --noise

3% of the facts are errors of five kinds; with --noise, 5% have a random end. An error is found if it is among the first
suspects, as many as there are errors. A trained run in WORK is used again.
"""

from pathlib import Path

import click
import numpy as np
import pandas as pd

from benchmarks.audit_errors import MIXED, plant
from benchmarks.measuring import kglib, print_table
from benchmarks.splits import PARTS, among, read
from kglib import Model
from kglib.ranking.errors import examples
from kglib.ranking.errors.auditing import judge_stored
from kglib.ranking.errors.doubts import Doubter
from kglib.ranking.errors.features import as_matrix, features_of
from kglib.ranking.errors.fitting import fit_detector
from kglib.ranking.errors.lookups import Cases
from kglib.ranking.errors.survey import survey_of

# The detector's own kinds that resemble each planted one.
RESEMBLING = {
    "similar_entity": ["similar_entity"],
    "similar_name": ["similar_name"],
    "reversed": ["reversed", "reversed_copy"],
    "wrong_relation": ["wrong_relation", "wrong_relation_copy"],
    "second_value": ["second_value"],
}
NAMED = {"similar_entity": "wrong_head|wrong_tail", "similar_name": "wrong_head|wrong_tail|similar_name"}


def planted_run(data, run, noise, seed):
    """The true facts, and the planted ones with their `kind`. The run is trained on those, unless it exists."""
    files = (data / f"{part}.tsv.gz" for part in ("train", "valid", "test", "triples"))
    truth, label_file = pd.concat([read(file) for file in files if file.exists()]), data / "labels.tsv.gz"
    labels = {}
    if label_file.exists():
        labels = pd.read_csv(label_file, sep="\t", header=None, dtype=str, na_filter=False, quoting=3).set_index(0)[1]
    planted_file = Path(f"{run}.parquet")
    if not run.exists():
        planted = plant(truth, labels, *((["random_end"], 0.05) if noise else (MIXED, 0.03)), seed)
        planted.to_parquet(planted_file)
        planted[PARTS].to_parquet(f"{run}.triples.parquet")
        options = ["--labels", label_file] if len(labels) else []
        kglib("train", "--triples", f"{run}.triples.parquet", *options, "--out", run, log=f"{run}.train.log")
    return truth, pd.read_parquet(planted_file)


def figures(kinds):
    """From the kind of each suspect, in order: the share of errors in the first 1% and 5%, and of each kind found."""
    wrong = kinds != "true"
    found = pd.Series(np.arange(len(kinds)) < wrong.sum()).groupby(kinds).mean().drop("true")
    return {f"first {share:.0%}": wrong[: round(share * len(kinds))].mean() for share in (0.01, 0.05)} | dict(found)


def suspects_figures(suspects, truth):
    """What a curator would meet among the facts below one half."""
    doubted = suspects[suspects.probability < 0.5]
    errors = doubted[doubted.kind != "true"]
    named = sum(
        part.error_kind.str.fullmatch(NAMED.get(kind, kind), na=False).sum() for kind, part in errors.groupby("kind")
    )
    offered = suspects[(suspects.kind != "true") & suspects.alternative.notna()]
    mended = offered.assign(
        **{end: offered[end].mask(offered.replaces == end, offered.alternative) for end in ("head", "tail")}
    )
    return {
        "below .5": len(doubted) / len(suspects),
        "of those, planted": len(errors) / max(len(doubted), 1),
        "expected": 1 - doubted.probability.mean(),
        "kind named": named / max(len(errors), 1),
        "errors with an alternative": len(offered) / (suspects.kind != "true").sum(),
        "of those, right": among(mended, truth).mean(),
    }


def left_out_figures(run, suspects):
    """For detectors that never saw one kind: the suspects' order before the joint stage, which barely moves it."""
    model = Model.open(run)
    graph, settings = model.run.graph, model.settings
    scorer = model.run.model.view(None, graph.view(None), settings).open()
    counts = examples.example_counts(graph.sizes, settings.detector.facts)
    parts = [examples.relation_examples(scorer, relation, count) for relation, count in enumerate(counts) if count]
    learned, detectors = examples.join_examples(parts), {}
    for kind, resembling in {"none": [], **RESEMBLING}.items():
        kept = ~np.isin(learned.kinds, resembling)
        fewer = examples.Examples(learned.features[kept], learned.kinds[kept], learned.wrong_heads[kept], {})
        detectors[kind] = fit_detector(fewer, settings.seed)
    kinds, ratios = [], {kind: [] for kind in detectors}
    for name, facts in suspects.groupby("relation"):
        survey = survey_of(scorer.index, scorer.index.relations.find(name), settings.seed)
        cases = Cases.stored(*(facts[end].map(scorer.index.entities.find).to_numpy() for end in ("head", "tail")))
        ends, doubter = judge_stored(scorer, survey, cases)[1], Doubter(scorer, survey)
        features = as_matrix(features_of(scorer, survey, survey.statistics, cases, ends))
        kinds += facts.kind.tolist()
        for kind, detector in detectors.items():
            ratios[kind] += [
                doubt["error_log_ratio"] for doubt in map(doubter.doubt, *ends, *detector.detect(features))
            ]
    return {kind: figures(np.array(kinds)[np.argsort(own)[::-1]]) for kind, own in ratios.items()}


def show(first_columns, rows):
    table = pd.DataFrame.from_dict(rows, orient="index")
    print_table([*first_columns, *table], [[*key, *(f"{value:.3f}" for value in row)] for key, row in table.iterrows()])


@click.command(help=__doc__)
@click.argument("work", type=Path)
@click.argument("data_sets", nargs=-1, type=Path)
@click.option("--noise", is_flag=True)
@click.option("--budget", type=int, help="Audit a sample of about this many facts.")
@click.option("--leave-out", is_flag=True, help="Also leave each kind out of the detector's training.")
@click.option("--seed", default=0)
def main(work, data_sets, noise, budget, leave_out, seed):
    work.mkdir(parents=True, exist_ok=True)
    for data in data_sets:
        run = work / f"{data.name}-{'noise' if noise else 'mixed'}-{seed}"
        truth, planted = planted_run(data, run, noise, seed)
        sample = ["--budget", budget] if budget else []
        auditing = kglib("audit", "--run", run, "--out", f"{run}.suspects", *sample, log=f"{run}.audit.log")
        suspects = pd.read_parquet(f"{run}.suspects").merge(planted, on=PARTS, how="left")
        key = data.name, len(suspects), str(auditing)
        show(["data", "facts audited", "audit"], {key: figures(suspects.kind.to_numpy())})
        show(["data", "facts audited", "audit"], {key: suspects_figures(suspects, truth)})
        if leave_out:
            rows = left_out_figures(run, suspects)
            show(["data", "left out"], {(data.name, kind): row for kind, row in rows.items()})


if __name__ == "__main__":
    main()
