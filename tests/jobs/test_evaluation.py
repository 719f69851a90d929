"""Evaluation against a slow, obvious version, and the same results however the work is split."""

import json
import os
import random
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from kglib import Completer
from kglib.example import world
from kglib.graph import edge_types
from kglib.spark.jars import FLAVOUR
from kglib.spark.java import spark_home

UNSEEN = [("Nobody", "speaks", "French"), ("Tom Alder", "owns", "Paris")]


def slow_rank(scorer, fact, backward, true):
    """The mean rank among equals, from the score of every entity."""
    names, (head, relation, tail) = scorer.index.entities.names, fact
    if (number := scorer.index.relations.find(relation)) == len(scorer.index.relations):
        return (len(names) + 1) / 2
    asked, target = (tail, head) if backward else (head, tail)
    edge_type_scorer = scorer.of(edge_types.backward(number) if backward else edge_types.forward(number))
    answers = edge_type_scorer.answer(edge_type_scorer.query(scorer.index.entities.find(asked)))
    scores = {
        names[entity]: score
        for entity, score in zip(answers.entities, answers.scores, strict=True)
        if entity < len(names)
    }
    facts = {name: (name, relation, asked) if backward else (asked, relation, name) for name in names.array.to_pylist()}
    rivals = np.array([scores.get(name, answers.floor) for name, rival in facts.items() if rival not in true])
    own = scores.get(target, answers.floor)
    return 1 + (rivals > own).sum() + (rivals == own).sum() / 2


def test_metrics_equal_those_of_ranking_every_entity(model, table, facts):
    test = [*world().test, *UNSEEN]
    metrics = model.evaluate(table(test))["test"]
    scorer = model.run.model.view(None, model.run.graph.view(None, training=True), model.settings).scorer
    ranks = np.array([[slow_rank(scorer, fact, backward, facts | set(test)) for backward in (0, 1)] for fact in test])
    assert metrics["mrr"] == pytest.approx((1 / ranks).mean(), abs=1e-6)
    assert metrics["paper_mrr"] == pytest.approx((1 / ranks.mean(axis=1)).mean(), abs=1e-6)
    for top in (1, 3, 10):
        assert metrics[f"hits@{top}"] == pytest.approx((ranks <= top).mean(), abs=1e-6)
    assert (metrics["triples"], metrics["unseen"]) == (len(test), 2)
    assert metrics["mrr"] > metrics["popularity"]["mrr"] + 0.3
    assert (model.run.folder / "metrics.json").read_json()["test"] == metrics


@pytest.mark.slow
def test_no_score_depends_on_the_test_file_row_order_or_executors(gaps, model, tsv, tmp_path):
    """The whole job again, on executors of their own, with shuffled rows and another test file."""
    train, valid, test = world()
    files = {"triples": random.Random(0).sample(train, len(train)), "valid": valid[::-1], "test": test[:40]}
    options = [part for name, rows in files.items() for part in (f"--{name}", tsv(rows, f"{name}.tsv"))]
    cluster = {"spark.master": "local-cluster[2,1,1024]", "spark.sql.shuffle.partitions": "3"}
    program = f"from kglib.spark.session import start_session; start_session('t', {cluster}); import kglib.__main__"
    environment = {key: value for key, value in os.environ.items() if not key.startswith("PYSPARK_GATEWAY")}
    environment |= {"SPARK_HOME": str(spark_home()), "SPARK_SCALA_VERSION": FLAVOUR.split("_")[1]}
    command = [sys.executable, "-c", program, "run", *options, "--out", tmp_path / "run"]
    done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, env=environment, check=False)
    assert done.returncode == 0, done.stderr
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "run" / "predictions"), gaps)
    assert json.loads((tmp_path / "run" / "metrics.json").read_text())["test"]["triples"] == 40


def test_the_hiri_preset_holds_out_its_own_facts_and_tunes_alpha(spark, table):
    model = Completer(spark, "hiri").fit(table(world().train))
    summary = model.run.model.summary
    assert summary["held_out"] == pytest.approx(0.1 * len(world().train), rel=0.2)
    assert summary["by_alpha"]["all"]["mrr"][round(10 * summary["alpha"])] == max(summary["by_alpha"]["all"]["mrr"])
    metrics = model.evaluate(table([*world().test, *world().train[:3]]))["test"]
    assert metrics["mrr"] > 0.55
    assert metrics["stored"] == 3
