import json
import random
import shutil

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import average_precision_score, roc_auc_score

from kglib import Model
from kglib.errors import RunError
from kglib.example import world
from kglib.ranking.errors.detector import Detector
from kglib.workflows.detector_training import DETECTOR
from tests.fixtures.archives import unpack_first_release

PARTS = ["head", "relation", "tail"]
FACTS = sorted({*world().train, *world().valid})


def triples_of(frame):
    return list(frame[PARTS].itertuples(index=False, name=None))


def planted_errors():
    """Each error with its kind, and with the true fact that it replaces, if any."""
    draw, errors = random.Random(0), {}

    def some(relation, count):
        return draw.sample([fact for fact in FACTS if fact[1] == relation], count)

    cities = sorted({tail for _, relation, tail in FACTS if relation == "born_in"})
    errors |= {(t, r, h): ("reversed", (h, r, t)) for h, r, t in some("works_for", 4) + some("speaks", 4)}
    errors |= {(h, "born_in", t): ("wrong_relation", (h, r, t)) for h, r, t in some("studied_at", 4)}
    errors |= {(h, r, draw.choice(cities)): ("second_value", None) for h, r, _ in some("lives_in", 8)}
    errors |= {(h, r, draw.choice(cities)): ("wrong_tail", (h, r, t)) for h, r, t in some("nationality", 8)}
    people = sorted({head for head, relation, _ in FACTS if relation == "born_in"})
    for one, other in (draw.sample(people, 2) for _ in range(5)):
        errors |= dict.fromkeys([(one, "classmate", other), (other, "classmate", one)], ("mirrored", None))
    return {fact: how for fact, how in errors.items() if fact not in FACTS}


ERRORS = planted_errors()


@pytest.fixture(scope="module")
def dirty_run(spark, example_run, tmp_path_factory):
    """The example's model, on a graph with errors."""
    facts = sorted({*FACTS, *ERRORS} - {replaced for _, replaced in ERRORS.values()})
    copy = Model.load(spark, shutil.copytree(str(example_run), tmp_path_factory.mktemp("dirty") / "run"))
    return copy.update(pd.DataFrame(facts, columns=PARTS))


@pytest.fixture(scope="module")
def audited(dirty_run):
    rows = Model.open(dirty_run.run.folder).audit().to_pandas()
    return rows.assign(planted=[ERRORS.get(fact, ["true"])[0] for fact in triples_of(rows)])


def test_planted_errors_lead_the_list_with_their_kind(audited):
    wrong = audited.planted != "true"
    assert audited.probability.is_monotonic_increasing
    assert wrong.head(20).mean() >= 0.9
    assert average_precision_score(wrong, -audited.probability) > 0.7
    for kind in ("reversed", "second_value"):
        assert (audited[audited.planted == kind].error_kind == kind).mean() >= 0.6
    assert audited[audited.planted == "reversed"].accepted.mean() <= 0.5
    assert audited[audited.probability >= 0.9][["error_kind", "alternative", "replaces"]].isna().all(axis=None)


def test_an_errors_own_mirror_does_not_vouch_for_it(audited):
    classmates = audited[audited.relation == "classmate"]
    assert roc_auc_score(classmates.planted == "mirrored", -classmates.probability) > 0.95


def test_evidence_says_what_is_against_a_suspect(audited):
    suspects = audited[audited.probability < 0.5]
    assert len(suspects) >= 10
    for row in suspects.itertuples():
        assert row.evidence == "; ".join(item["text"] for item in row.evidence_items)
        assert all(len(item["text"]) <= 200 for item in row.evidence_items)
        assert row.head in row.evidence_items[0]["text"]
        assert row.tail in row.evidence_items[0]["text"]
        cited = {tuple(step.values()) for item in row.evidence_items for step in item["steps"]}
        assert cited <= set(triples_of(audited))
    assert suspects[suspects.planted == "reversed"].evidence.str.contains("looks reversed|is an odd").all()


def test_an_alternative_is_mostly_the_true_fact(audited):
    offered = audited.dropna(subset="alternative")
    mended = [tuple({**row[PARTS], row.replaces: row.alternative}.values()) for _, row in offered.iterrows()]
    of_errors = [fact in FACTS for fact, kind in zip(mended, offered.planted, strict=True) if kind != "true"]
    assert len(of_errors) >= 4
    assert np.mean(of_errors) >= 0.8


def test_a_facts_verdict_is_the_same_in_a_sample_on_spark_and_as_scored(dirty_run, audited, monkeypatch):
    monkeypatch.setenv("KGLIB_ENGINE", "spark")
    sample = dirty_run.audit(budget=300).toPandas()
    monkeypatch.delenv("KGLIB_ENGINE")
    assert 200 < len(sample) < 400
    whole = audited.set_index(PARTS).loc[triples_of(sample)]
    assert sample.probability.to_numpy() == pytest.approx(whole.probability.to_numpy(), abs=1e-6)
    assert sample.evidence.tolist() == whole.evidence.tolist()
    scored = Model.open(dirty_run.run.folder).score(sample[PARTS]).set_index(PARTS).loc[triples_of(sample)]
    for column in ("score", "probability_before"):
        assert sample[column].to_numpy() == pytest.approx(scored[column].to_numpy())


def test_a_clean_graph_has_few_suspects_unless_the_user_distrusts_it(example_run):
    trusting, wary = (
        Model.open(example_run, settings=settings).audit(budget=500).to_pandas()
        for settings in ({}, {"joint.trust": 0.6})
    )
    assert (trusting.probability < 0.5).mean() < min(0.015, (wary.probability < 0.5).mean())


def test_a_detector_of_a_later_release_is_refused(dirty_run):
    stored = json.loads((dirty_run.run.model.folder / DETECTOR).read_bytes())
    assert Detector.from_json(stored).to_json() == stored
    with pytest.raises(RunError, match="format 2"):
        Detector.from_json({**stored, "format": 2})
    stored["error"]["features"][0] = "phase_of_moon"
    with pytest.raises(RunError, match="'phase_of_moon'"):
        Detector.from_json(stored)


@pytest.mark.parametrize("name", ["run", "hiri-run"])
def test_a_model_of_the_first_release_audits_by_its_scores(tmp_path, name):
    rows = Model.open(unpack_first_release(tmp_path) / name).audit(budget=400).to_pandas()
    assert rows.accepted.mean() > 0.9
    assert rows.score.head(len(rows) // 20).mean() < rows.score.quantile(0.25)
    assert (rows.evidence != "").all()


def test_audit_weighs_sources_and_names_the_likelier_alternative(spark, example_run, tmp_path):
    draw, cities = random.Random(0), sorted({tail for _, relation, tail in FACTS if relation == "born_in"})
    claims = [(*fact, None) for fact in FACTS if fact[1] != "born_in"]
    for head, relation, tail in (fact for fact in FACTS if fact[1] == "born_in"):
        for source, accuracy in {"registry": 0.95, "press": 0.7, "gossip": 0.3}.items():
            if draw.random() < 0.7:
                claims.append((head, relation, tail if draw.random() < accuracy else draw.choice(cities), source))
    copy = Model.load(spark, shutil.copytree(str(example_run), tmp_path / "run"))
    copy.update(pd.DataFrame(claims, columns=[*PARTS, "source"]))
    rows = Model.open(tmp_path / "run").audit().to_pandas()
    assert rows[rows.relation != "born_in"].accepted.mean() > 0.95
    births = rows[rows.relation == "born_in"]
    true = [fact in FACTS for fact in triples_of(births)]
    before, after = (average_precision_score(true, births[name]) for name in ("probability_before", "probability"))
    assert 1 - after < (1 - before) / 3
    assert not births[births.accepted].duplicated("head").any()
    worst = births.head(30)
    assert sum((row.head, "born_in", row.alternative) in FACTS for row in worst.itertuples()) >= 25
    assert worst.evidence.str.contains(r"a likelier tail is .*claimed by \w+ \(estimated \d+% right\)").sum() >= 25
