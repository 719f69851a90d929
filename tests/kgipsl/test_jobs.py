import json

import pandas as pd
import pytest

from kglib import Completer, Model, psl
from kglib.errors import RuleError
from kglib.example import world

PARTS = ["head", "relation", "tail"]
FACTS = sorted({*world().train, *world().valid})
FIGURE_1 = """\
Tom,work at,IT company D
Mike,work at,IT company D
John,mentor,Tom
John,mentor,Mike
Mike,graduated from,University C
Mike,major,computer science
Mike,lives in,City B
City B,capital of,Country A
IT company D,locates in,Country A
"""
FIGURE_1_RULES = """
5: mentor(T, X) & mentor(T, Y) & X != Y -> classmate(X, Y) ^2
3: classmate(X, Y) & Fact(Y, 'graduated from', U) -> Fact(X, 'graduated from', U) ^2
2: classmate(X, Y) & major(Y, M) -> major(X, M) ^2
3: Fact(X, 'lives in', C) & Fact(C, 'capital of', K) -> Fact(X, '/people/person/nationality', K) ^2
Fact(X, 'graduated from', +U) <= 1 .
"""


def triples_of(frame):
    return list(zip(*(frame[part] for part in PARTS), strict=True))


@pytest.fixture(scope="module")
def load(spark, example_run):
    return lambda **settings: Model.load(spark, example_run, settings={f"joint.{k}": v for k, v in settings.items()})


@pytest.fixture
def copy(spark, load, tmp_path):
    load().save(tmp_path / "run")
    return Model.load(spark, tmp_path / "run")


def test_figure_1_is_inferred_and_explained(cli, tmp_path):
    (tmp_path / "facts.csv").write_text(FIGURE_1)
    (tmp_path / "rules.psl").write_text(FIGURE_1_RULES)
    (tmp_path / "labels.csv").write_text("Tom,Tom Sawyer\n")
    (tmp_path / "false.csv").write_text("Tom,lives in,Country A\n")
    files = {
        "triples": "facts.csv",
        "rules": "rules.psl",
        "labels": "labels.csv",
        "negatives": "false.csv",
        "out": "run",
    }
    code, printed = cli("run", *(part for name, file in files.items() for part in (f"--{name}", tmp_path / file)))
    assert code == 0, printed
    assert "Tom Sawyer —major→ computer science" in printed
    assert "The thresholds use 1 negatives" in printed
    found = pd.read_parquet(tmp_path / "run" / "predictions").query("accepted")
    evidence = dict(zip(triples_of(found), found.evidence, strict=True))
    assert "John —mentor→ Tom Sawyer (stored) and John —mentor→ Mike (stored)" in evidence["Tom", "classmate", "Mike"]
    assert "your rule `classmate(X, Y) & Fact(Y," in evidence["Tom", "graduated from", "University C"]
    assert "Tom Sawyer —classmate→ Mike (9" in evidence["Tom", "major", "computer science"]
    assert "Mike —lives in→ City B (stored)" in evidence["Mike", "/people/person/nationality", "Country A"]
    assert (found.probability > found.probability_before).sum() >= 5
    assert len(psl.parse_rules((tmp_path / "run" / "program.psl").read_text())) == 1 + 5


@pytest.mark.slow
def test_the_weights_of_the_users_rules_are_learned_on_request(spark, tmp_path):
    rules = "5: born_in(X, C) -> works_for(X, C) ^2"  # nobody works for a city
    settings = {"joint.rules": rules, "joint.learning.own_weights": True, "detector.facts": 0}
    Completer(spark, settings=settings).fit(pd.DataFrame(FACTS, columns=PARTS), path=tmp_path / "run")
    assert "// Learned weight of your rule `born_in" in (tmp_path / "run" / "program.psl").read_text()
    person, _, city = next(fact for fact in FACTS if fact[1] == "born_in")
    assert Model.open(tmp_path / "run").ask(person, "works_for", city)[0].probability < 0.05


def test_ask_obeys_a_hard_rule(example_run):
    person, _, language = next(fact for fact in world().test if fact[1] == "speaks")
    free, ruled = (
        Model.open(example_run, settings={"joint.rules": rules}).ask(person, "speaks", language)[0]
        for rules in ("", f"speaks(X, '{language}') <= 0 .")
    )
    assert ruled.probability < 1e-3 < free.probability
    assert ruled.evidence.startswith("lowered by your rule")


def test_given_triples_with_sources_are_weighed_too(load):
    head, relation, tail = next(fact for fact in world().test if fact[1] == "lives_in" and fact[2] != "Oaxaca")
    claims = [*((head, relation, tail, source) for source in "abc"), (head, relation, "Oaxaca", "d")]
    scored = load().score(pd.DataFrame(claims, columns=[*PARTS, "source"])).toPandas()
    assert list(zip(scored["tail"], scored.accepted, strict=True)) == [(tail, True), ("Oaxaca", False)]


def test_evaluation_by_the_papers_protocol(cli, copy, tmp_path):
    pd.DataFrame(world().test).to_csv(tmp_path / "test.tsv", sep="\t", header=False, index=False)
    code, printed = cli("evaluate", "--run", copy.run.folder, "--test", tmp_path / "test.tsv", "--draw-negatives", 1)
    assert code == 0, printed
    assert "at recall .5" in printed
    told = json.loads((tmp_path / "run" / "metrics.json").read_text())["test"]["classification"]
    assert told["positives"] == len(world().test) < told["pairs"] <= 2 * len(world().test)
    assert min(told["accuracy"], told["area"], told["precision_at_half_recall"]) > 0.85


def test_an_entitys_rarer_facts_come_first(cli, example_run):
    head, _, tail = next(fact for fact in FACTS if fact[1] == "married_to")
    code, printed = cli("about", "--run", example_run, head, "--top", 3)
    assert (code, len(printed.splitlines())) == (0, 3)
    assert "married_to" in printed
    assert tail in printed


def test_mistakes_in_rules_are_named(cli, example_run, tmp_path):
    (tmp_path / "rules.psl").write_text("born_in(X, +Y) <= 1 .\nborn_in(X, Y) -> speaks(X, Y)\n")
    job = "predict", "--run", example_run, "--out", tmp_path / "out", "--rules"
    code, printed = cli(*job, tmp_path / "rules.psl")
    assert code == RuleError.exit_code
    assert "rules.psl, line 2" in printed
    assert "Cannot read the rules" in cli(*job, tmp_path / "none.psl")[1]
