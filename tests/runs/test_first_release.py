"""The runs and the store of the first release open whole."""

import json

import pandas as pd
import pytest

from kglib import Model
from kglib.example import world
from kglib.nightly.job import nightly, rollback
from tests.nightly.nights import PARTS, QUICK, by_fact, contents, expected_changes, live, table

TRAIN, VALID, TEST = world()


@pytest.mark.parametrize("name", ["run", "hiri-run"])
def test_a_run_ranks_as_well_as_it_did(cli, stored, name):
    def mrr():
        return json.loads((stored / name / "metrics.json").read_text())["test"]["mrr"]

    before = mrr()
    code, printed = cli("evaluate", "--run", stored / name, "--test", stored / "test.tsv")
    assert code == 0, printed
    assert mrr() == pytest.approx(before, abs=0.02)  # on these 174 facts, another sample of walks moves it by .01


@pytest.mark.parametrize("name", ["run", "hiri-run", "store"])
def test_ask_gives_the_best_stored_prediction_and_changes_nothing(cli, stored, name):
    run, before = live(stored / name) if name == "store" else stored / name, contents(stored / name)
    best = table(run).query("rank == 1 and missing == 'tail'").nlargest(1, "score").iloc[0]
    code, printed = cli("ask", "--run", stored / name, best["head"], best["relation"], "?", "--top=3")
    assert code == 0 and f"→ {best['tail']}" in printed
    assert contents(stored / name) == before


def test_a_run_predicts_scores_audits_and_lists_rules(spark, stored):
    model = Model.load(spark, stored / "run")
    assert model.settings.joint.rules == (stored / "rules.psl").read_text()
    likeliest = table(stored / "run").nlargest(20, "probability")
    found = model.predict(out=stored / "run" / "predictions").toPandas()
    assert len(by_fact(likeliest, "score").keys() - by_fact(found, "score").keys()) <= 2

    false = [(head, relation, "Tom Alder") for head, relation, _ in TEST if relation == "born_in"]
    scores = by_fact(model.score(pd.DataFrame([*TEST, *false], columns=PARTS)).toPandas(), "score")
    assert pd.Series(map(scores.get, TEST)).median() > max(map(scores.get, false))

    audited = by_fact(model.audit(budget=100).toPandas(), "probability")
    assert len(audited) > 50 and audited.keys() <= {*TRAIN, *VALID}
    assert {"speaks", "born_in"} <= set(model.rules().toPandas()["relation"])


def test_a_run_takes_a_newer_graph(spark, stored):
    model = Model.load(spark, stored / "run").update(stored / "second.tsv")
    assert model.run.graph.summary["facts"] == len(TRAIN) + len(VALID)
    assert Model.load(spark, stored / "run").evaluate(stored / "test.tsv")["test"]["mrr"] > 0.85
    assert len(list((stored / "run").glob("graph-*"))) == 1


def test_a_store_rolls_back_and_forth_and_takes_a_next_night_with_its_reject_list(spark, stored):
    store = stored / "store"
    first, second = sorted((store / "runs").iterdir())
    assert rollback(spark, store)["current"] == first.name
    assert rollback(spark, store, second.name)["current"] == second.name

    before = contents(second)
    quick = QUICK | {"nightly.keep": 2, "nightly.max_mrr_drop": 1, "nightly.max_quality_loss": 1}
    summary = nightly(spark, stored / "second.tsv", store, settings=quick)
    assert (summary["status"], summary["previous"], summary["retired"]) == ("published", second.name, [first.name])
    assert contents(second) == before and not first.exists()
    assert summary["predictions"]["reject_list"] == 20 and summary["predictions"]["rejected"] > 0
    assert not by_fact(table(live(store)), "score").keys() & set(TEST[:20])
    mirrors = {fact[::-1] for fact in TEST[:20] if fact[1] in ("classmate", "married_to")}
    newly_rejected = dict.fromkeys(mirrors & by_fact(table(second), "score").keys(), "rejected")
    expected = expected_changes(second, live(store), TRAIN + VALID) | newly_rejected
    assert newly_rejected and by_fact(table(live(store), "changes"), "change") == expected


def test_ask_obeys_the_reject_list_of_a_store(stored):
    model = Model.open(stored / "store")
    assert max(model.ask(*fact)[0].probability for fact in TEST[:20]) < 1e-6
    assert max(model.ask(*fact)[0].probability for fact in TEST[20:40]) > 0.5
