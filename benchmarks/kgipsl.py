"""Measures the joint stage: python -m benchmarks.kgipsl DATA WORK NAME:STEP[,STEP...] ... [--set KEY=VALUE]

NAME is a folder of DATA; `fb15k-237-80` or `yago11k-80`, which are split 80/20; or `chain`, which is made up.
The steps are `train`, which comes first, `gaps`, `pairs` or `pairs=N` (negatives for each fact), `audit` and `sources`.
Each prints a line of JSON.
"""

import json
import time
from collections import Counter
from pathlib import Path
from typing import Any

import click
import lightgbm
import numpy as np
import pandas as pd
import pyarrow as pa

from benchmarks.splits import PARTS, Split, among, claims_of, planted, split_of
from kglib import Completer, Model
from kglib.cli.options import job_session, settings_options
from kglib.kgipsl.program import MinedRule, read_program
from kglib.kgipsl.stage import Purpose
from kglib.ranking.answers import ANSWER_SCHEMA
from kglib.ranking.classification import average_precision, roc_area
from kglib.settings import flatten
from kglib.spark.progress import recording_stages
from kglib.spark.table import LocalTable
from kglib.workflows.job import Job

AUDITED = 6000


def stored(split: Split) -> pd.DataFrame:
    return pd.concat([split.train, split.valid])[PARTS]


def conflicts(graph: pd.DataFrame, accepted: pd.DataFrame, rules: list[MinedRule]) -> int:
    """The accepted predictions that are not their entity's only answer under a functional relation."""
    facts, count = pd.concat([graph.assign(new=False), accepted[PARTS].assign(new=True)]), 0
    for relation, backward in (rule.subject for rule in rules if rule.kind == "functional"):
        own = facts[facts.relation == relation]
        count += int((own.duplicated("tail" if backward else "head", keep=False) & own.new).sum())
    return count


def reciprocal_ranks(listed: pd.DataFrame, test: pd.DataFrame) -> float:
    """Their sum over the listed test facts, each ranked among its query's wrong answers."""
    listed = listed.assign(
        true=among(listed, test), asker=listed["head"].where(listed.missing == "tail", listed["tail"])
    )
    listed = listed.sort_values("rank")
    wrong_above = (~listed.true).groupby([listed.relation, listed.asker]).cumsum()
    return float((1 / (1 + wrong_above[listed.true])).sum())


def path_predictions(model: Model, folder: Path) -> pa.Table:
    """The gap predictions of the path model alone, as the stage gets them."""
    settings = {**dict(flatten(model.settings.model_dump())), "joint.enabled": False}
    rows, index = Model.open(folder / "run", settings=settings).predict(), model.run.graph.view(None).open()
    for part in PARTS:
        rows = rows.append_column(f"{part}_id", [index.dictionary(part).find_all(rows[part].combine_chunks())])
    return rows.select(ANSWER_SCHEMA.names).cast(ANSWER_SCHEMA)


def headroom(listed: pd.DataFrame, true: np.ndarray, reached: int) -> dict[str, float]:
    """How much the other predictions can say of each, whatever the rules: cross-validated trees, without and with.

    They learn from the test facts, so this is no result of kglib's.
    """
    odds = np.log(listed.probability / (1 - listed.probability))
    alone = pd.DataFrame({"odds": odds, "relation": listed.relation.astype("category")})
    others = {}
    for name in (["head", "relation"], ["tail", "relation"], ["head", "tail"], ["head"], ["tail"]):
        others[" ".join(name)] = listed.groupby(name).probability.transform("sum") - listed.probability
    by_pair = listed.groupby(["head", "tail"]).probability.max()
    others["mirror"] = by_pair.reindex(pd.MultiIndex.from_frame(listed[["tail", "head"]])).to_numpy()
    folds, areas = pd.util.hash_array(listed[["head", "tail"]].min(axis=1).to_numpy(object)) % 5, {}
    for name, features in {"alone": alone, "together": alone.assign(**others)}.items():
        scores = odds.to_numpy().copy()
        for held in (folds == fold for fold in range(5)):
            options = {"objective": "binary", "num_leaves": 8, "learning_rate": 0.05, "verbose": -1, "num_threads": 1}
            trees = lightgbm.train(options, lightgbm.Dataset(features[~held], true[~held], init_score=odds[~held]), 150)
            scores[held] += trees.predict(features[held], raw_score=True)
        areas[name] = round(average_precision(scores, true, reached), 4)
    return areas


def gaps(model: Model, split: Split, folder: Path) -> dict[str, Any]:
    """Gap filling without the stage, with it, with it unsampled, and with it in 64 blocks.

    Recall and MRR count only the test facts that some list holds, so the many that none reaches hide no difference.
    """
    started, candidates = time.process_time(), path_predictions(model, folder)
    changes = {"without": {"joint.enabled": False}, "with": {}, "unsampled": {"joint.sampling.enabled": False}}
    changes["64 blocks"] = {"joint.block": 1 + len(candidates) // 64}
    report = {"path model": {"cpu_seconds": round(time.process_time() - started, 1)}}
    rules, lists = read_program(model.run.model).rules, {}
    for name, own in changes.items():
        settings = model.run.settings(None, {**dict(flatten(model.settings.model_dump())), **own})
        joint, started = Job(None, model.run, settings).joint(None), time.process_time()
        found = joint.checked(joint(LocalTable(candidates), Purpose.GAPS, len(candidates))).collect()
        report[name] = {"cpu_seconds": round(time.process_time() - started, 1)}
        lists[name] = found.drop_columns("evidence_items").to_pandas()
    one, many = (
        lists[name].set_index(PARTS)[["probability", "accepted"]].astype(float) for name in ("with", "64 blocks")
    )
    apart = one.sub(many, fill_value=0).abs()
    report["64 blocks"] |= {"most_apart": apart.probability.max(), "decided_apart": apart.accepted.sum()}
    reached = int(among(split.test, pd.concat(lists.values())).sum())
    for name, listed in lists.items():
        true = among(listed, split.test)
        report[name] |= {
            "listed": len(listed),
            "average_precision": round(average_precision(listed.probability.to_numpy(), true, reached), 4),
            "mrr": round(reciprocal_ranks(listed, split.test) / reached, 4),
            "accepted": int(listed.accepted.sum()),
            "accepted_in_test": int(true[listed.accepted].sum()),
            "conflicts": conflicts(stored(split), listed[listed.accepted], rules),
        }
    report["headroom"] = headroom(lists["without"], among(lists["without"], split.test), reached)
    kinds = Counter(f"{rule.kind}, {'weighted' if rule.weight else 'at weight 0'}" for rule in rules)
    sizes = {"budget": model.settings.predict.budget, "test_facts": len(split.test), "reached": reached}
    return {**sizes, "rules": kinds, **report}


def audited(model: Model, facts: pd.DataFrame, folder: Path, budget: int) -> pd.DataFrame:
    """The model stays as it was trained, on the clean graph."""
    model.save(folder / "changed")
    return Model.load(model.spark, folder / "changed").update(facts).audit(budget=budget).toPandas()


def audit(model: Model, split: Split, folder: Path) -> dict[str, Any]:
    wrong = planted(stored(split), pd.concat([stored(split), split.test]), 0.03)
    verdicts = audited(model, pd.concat([stored(split), wrong[PARTS]]), folder, AUDITED)
    true, report = ~among(verdicts, wrong), {}
    for name, kind in {"all": wrong, "evenly": wrong[wrong.evenly], "by_frequency": wrong[~wrong.evenly]}.items():
        rows = true | among(verdicts, kind)
        areas = (
            roc_area(verdicts[column].to_numpy()[rows], true[rows]) for column in ("probability", "probability_before")
        )
        report[name] = dict(zip(("roc_area", "roc_area_before"), areas, strict=True), planted=int((~true[rows]).sum()))
    rejected = {
        "rejected": int((~verdicts.accepted).sum()),
        "rejected_planted": int((~verdicts.accepted & ~true).sum()),
    }
    return {"audited": len(verdicts), **rejected, **report}


def sources(model: Model, split: Split, folder: Path) -> dict[str, Any]:
    claims = claims_of(stored(split))
    verdicts = audited(model, claims, folder, AUDITED)
    verdicts = verdicts.join(claims.groupby(PARTS).source.nunique().rename("votes"), on=PARTS)
    true = among(verdicts, stored(split))
    areas = {
        name: average_precision(verdicts[name].to_numpy(), true)
        for name in ("probability_before", "votes", "probability")
    }
    return {"audited": len(true), "true_share": true.mean(), "accuracy": (verdicts.accepted == true).mean(), **areas}


def pairs(model: Model, split: Split, each: int) -> dict[str, Any]:
    return model.classify(split.pairs, each if split.test_negatives is None else split.test_negatives)


@click.command(help=__doc__)
@click.argument("data", type=Path)
@click.argument("work", type=Path)
@click.argument("plans", nargs=-1)
@settings_options
def main(data: Path, work: Path, plans: tuple[str, ...], conf: str | None, overrides: dict[str, str]) -> None:
    with job_session() as spark:
        for name, _, steps in (plan.partition(":") for plan in plans):
            split, folder = split_of(name, data), work / name
            for step, _, each in (step.partition("=") for step in steps.split(",")):
                if step == "train":
                    with recording_stages() as report:
                        completer = Completer(spark, conf, overrides)
                        completer.fit(split.train, split.valid, None, folder / "run", split.valid_negatives)
                elif step == "pairs":
                    report = pairs(Model.load(spark, folder / "run", conf, overrides), split, int(each or 1))
                else:
                    measure = {"gaps": gaps, "audit": audit, "sources": sources}[step]
                    report = measure(Model.load(spark, folder / "run", conf, overrides), split, folder)
                print(json.dumps({"data": name, "step": step, **report}), flush=True)


if __name__ == "__main__":
    main()
