import json
import re

import numpy as np
import pandas as pd
import pytest

from kglib import Model
from kglib.example import world

PARTS = ["head", "relation", "tail"]
PREDICTION_COLUMNS = [*PARTS, "score", "probability", "evidence", "missing", "rank", "accepted", "probability_before"]


def triples_of(frame):
    return set(zip(frame["head"], frame["relation"], frame["tail"], strict=True))


def test_gaps_are_new_probable_facts_and_the_likeliest_are_true(gaps, facts):
    assert not triples_of(gaps) & facts
    assert gaps.probability.is_monotonic_decreasing
    assert gaps.probability.between(0, 1).all()
    best = triples_of(gaps.head(30))
    assert len(best & set(world().test)) >= 24


def test_evidence_cites_stored_facts_and_is_the_text_of_its_items(gaps, model, facts):
    rows = [*gaps.itertuples(), *model.audit(budget=300).to_pandas().itertuples()]
    cited = [tuple(step.values()) for row in rows for item in row.evidence_items for step in item["steps"]]
    assert len(cited) > 500 and set(cited) <= facts
    for row in rows:
        assert row.evidence == "; ".join(item["text"] for item in row.evidence_items)


def test_queries_get_their_top_answers_however_improbable(cli, model, tsv, tmp_path, facts):
    queries = tsv([("Tom Alder", "studied_at", "?"), ("?", "official_language", "Swahili")] * 2)
    options = "--queries", queries, "--top", 350, "--out", tmp_path / "out", "--format", "tsv"
    assert cli("predict", "--run", model.run.folder, *options)[0] == 0
    answers = pd.read_csv(tmp_path / "out" / "table.tsv", sep="\t")
    assert list(answers.columns) == [*PREDICTION_COLUMNS, "implied", *(f"{part}_label" for part in PARTS)]
    assert not triples_of(answers) & facts
    assert answers.missing.tolist() == ["head"] * 350 + ["tail"] * 350
    for _, listed in answers.groupby("missing"):
        assert listed["rank"].tolist() == list(range(1, 351))
        assert listed.score.is_monotonic_decreasing


def test_gaps_keep_to_the_chosen_relations(model):
    settings = {"predict.include": ["*_in", "speaks"], "predict.exclude": ["born_in"], "predict.min_probability": 0.3}
    found = set(Model.open(model.run.folder, settings=settings).predict()["relation"].to_pylist())
    assert {"lives_in", "speaks"} <= found <= {"lives_in", "speaks", "based_in", "located_in"}


def test_score_tells_true_from_false_and_accepts_nothing_improbable(model, table):
    true = [fact for fact in world().test if fact[1] == "nationality"]
    false = [(head, relation, "Japan" if tail != "Japan" else "Kenya") for head, relation, tail in true]
    scored = model.score(table([*true, *false, *true, *[("Nobody", "speaks", "French")] * 2])).set_index(PARTS)
    assert scored.index.is_unique and len(scored) == 2 * len(true) + 1
    assert (scored.loc[true].score.to_numpy() > scored.loc[false].score.to_numpy()).mean() > 0.8
    assert scored.probability[scored.accepted].min() >= 0.5
    assert scored.loc["Nobody", "speaks", "French"].evidence == "the graph has no 'Nobody'"


def test_a_fact_has_one_probability_in_every_job(model, gaps, table):
    some = gaps.iloc[:: len(gaps) // 25]
    expected = some.set_index(PARTS).probability
    queries = [
        query for head, relation, tail in expected.index for query in ((head, relation, "?"), ("?", relation, tail))
    ]
    scored = model.score(some[PARTS]).set_index(PARTS).probability
    assert scored[expected.index].to_numpy() == pytest.approx(expected.to_numpy(), abs=1e-6)
    answered = model.predict(table(queries)).merge(some, on=PARTS, suffixes=("", "_as_gap"))
    assert set(answered.missing) == {"head", "tail"} and len(answered) > len(some)
    assert answered.probability.to_numpy() == pytest.approx(answered.probability_as_gap.to_numpy(), abs=1e-6)
    for (head, relation, tail), probability in expected.items():
        questions = (head, relation, tail), (head, relation, "?"), ("?", relation, tail), (head, "?", tail)
        answers = [answer for question in questions for answer in model.ask(*question)]
        found = [answer.probability for answer in answers if answer[:3] == (head, relation, tail)]
        assert len(found) >= 3 and found == pytest.approx([probability] * len(found), abs=1e-6)


def test_a_stored_fact_has_one_probability_whatever_is_judged_beside_it(model, facts, table):
    stored = sorted(fact for fact in facts if fact[1:] == ("speaks", "English"))
    scored = model.score(table(stored)).set_index(PARTS).probability
    listed = [answer for answer in model.ask("?", "speaks", "English") if answer.stored]
    assert len(listed) == 10
    for answer in listed:
        assert [answer.probability, model.ask(*answer[:3])[0].probability] == pytest.approx([scored[answer[:3]]] * 2)


def test_ask_obeys_hard_rules(cli, model, gaps, tmp_path):
    head, relation, tail = gaps.query("relation == 'speaks'").iloc[0][PARTS]
    (tmp_path / "rules.psl").write_text(f"!speaks(X, '{tail}') .")
    ruled = Model.open(model.run.folder, settings={"joint.rules": (tmp_path / "rules.psl").read_text()})
    assert model.ask(head, relation, tail)[0].probability > 0.8
    assert ruled.ask(head, relation, tail)[0].probability < 0.01
    assert all(answer.probability < 0.01 for answer in ruled.ask("?", relation, tail) if not answer.stored)
    code, printed = cli("ask", "--run", model.run.folder, "--rules", tmp_path / "rules.psl", head, relation, tail)
    assert code == 0 and "your rule" in printed


def test_ask_finds_the_relation_between_two_entities(cli, model, facts):
    head, _, tail = next(fact for fact in world().test if fact[1] == "classmate" and fact[::-1] in facts)
    code, printed = cli("ask", "--run", model.run.folder, head, "?", tail)
    assert code == 0
    assert f"{head} —classmate→ {tail}" in next(line for line in printed.splitlines() if re.match(r" *>?[\d.]+%", line))


def test_a_model_applies_to_a_newer_graph(cli, model, tsv, tmp_path, facts):
    model.save(tmp_path / "run")
    newcomer = [
        ("Aaron New", "born_in", "Osaka"),
        ("Aaron New", "admires", "Tom Alder"),
        ("Aaron New", "lives_in", "Tokyo"),
    ]
    assert cli("ingest", "--triples", tsv([*facts, *newcomer]), "--out", tmp_path / "run")[0] == 0
    newer = Model.open(tmp_path / "run")
    assert newer.ask("Aaron New", "nationality", "?")[0].tail == "Japan"
    assert np.isfinite(newer.ask("Ben Elm", "admires", "?")[0].score)
    assert len(list((tmp_path / "run").glob("graph-*"))) == 1


def test_rules_are_listed_from_head_to_tail(model):
    rules = model.rules().to_pandas().query("relation == 'nationality'").set_index("rule")
    assert rules.loc["X —born_in→ A —located_in→ Y"].confidence > 0.7
    assert rules.index.is_unique


def test_ask_and_about_print_json(cli, model):
    code, printed = cli("ask", "--run", model.run.folder, "tom alder", "Studied at", "?", "--format", "json")
    assert code == 0
    assert json.loads(printed) == [answer._asdict() for answer in model.ask("Tom Alder", "studied_at", "?")] != []
    printed = cli("about", "--run", model.run.folder, "Tom Alder", "--format", "json")[1]
    assert json.loads(printed) == [fact._asdict() for fact in model.about("Tom Alder")] != []
