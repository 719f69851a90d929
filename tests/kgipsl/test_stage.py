"""The stage in this process, on a run of the first release."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest

from kglib import Model
from kglib.errors import RuleError
from kglib.example import world
from kglib.io.locations import locate
from kglib.kgipsl.facts import Facts
from kglib.kgipsl.program import MinedRule
from kglib.kgipsl.stage import JointStage, Purpose
from kglib.ranking.answers import best_answers, gap_queries, judge_facts
from kglib.schema.rules import Step
from kglib.spark.table import from_arrow
from kglib.workflows.run import Run
from tests.fixtures.archives import unpack_first_release

PARTS = ["head", "relation", "tail"]
FACTS = sorted({*world().train, *world().valid})
HARD_RULES = "married_to(X, Y) -> married_to(Y, X) .  speaks(X, +Y) <= 2 .  works_for(X, 'Paris Press') <= 0 ."
CHAIN = MinedRule(
    "path", Step("nationality", False), (Step("born_in", False), Step("located_in", False)), 9, 10, 0.9, 2
)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return Run.open(locate(unpack_first_release(tmp_path_factory.mktemp("release")) / "run", None))


@pytest.fixture(scope="module")
def stage(run):
    def make(spark=None, **changes):
        overrides = {name.replace("__", "."): value for name, value in changes.items()}
        settings = run.settings(None, {"joint.rules": "", **overrides})
        return JointStage(spark, run.graph, run.model, run.model.view(spark, run.graph.view(spark), settings), settings)

    return make


@pytest.fixture(scope="module")
def gaps(stage):
    scorer = stage().view.scorer
    queries = [gap_queries(scorer, relation, 400) for relation in range(len(scorer.index.relations))]
    return pa.Table.from_batches([best_answers(scorer, *query, 10, 0.1) for query in queries])


def judged(joint, rows, purpose):
    return joint.checked(joint(from_arrow(joint.spark, rows), purpose, len(rows))).collect().to_pandas()


def scored(joint, triples):
    index = joint.view.scorer.index
    ids = np.array(
        [[index.dictionary(part).find(name) for part, name in zip(PARTS, fact, strict=True)] for fact in triples]
    )
    batches = [
        judge_facts(joint.view.scorer, relation, *ids[ids[:, 1] == relation].T[::2])
        for relation in set(ids[:, 1].tolist())
    ]
    return judged(joint, pa.Table.from_batches(batches), Purpose.SCORE).set_index(PARTS)


@pytest.mark.parametrize("block", [10**6, 100])
def test_gap_predictions_obey_mined_constraints_and_hard_rules(stage, gaps, block):
    found = judged(stage(joint__rules=HARD_RULES, joint__block=block), gaps, Purpose.GAPS)
    accepted = found[found.accepted].set_index(PARTS)
    known = pa.Table.from_pylist(
        [dict(zip(PARTS, fact, strict=True)) for fact in (*FACTS, *accepted.index)]
    ).to_pandas()
    assert len(accepted) > 30
    assert accepted.probability.mean() >= 0.9
    assert not known.duplicated().any()
    assert not found.duplicated(PARTS).any()
    most = known.groupby(["relation", "head"]).size().groupby("relation").max()
    assert most[["born_in", "lives_in", "nationality", "speaks"]].tolist() == [1, 1, 1, 2]
    couples = {(head, tail) for head, relation, tail in known.to_numpy() if relation == "married_to"}
    assert couples == {(tail, head) for head, tail in couples}
    barred = found[(found.relation == "works_for") & (found["tail"] == "Paris Press")]
    assert barred.probability.max() < 0.001
    moved = found[(found.probability - found.probability_before).abs() > 0.01]
    assert len(moved) > 5
    assert moved.evidence.str.match("(?:raised|lowered|required|ruled out) by").all()
    for row in moved.itertuples():
        assert row.evidence_items[0]["signal"] == "rule"
        assert row.evidence.startswith(row.evidence_items[0]["text"])


def assert_same(one, other, keys=PARTS):
    one, other = (found.set_index(keys).sort_index() for found in (one, other))
    assert one.accepted.equals(other.accepted)
    assert one.probability.to_numpy() == pytest.approx(other.probability.to_numpy(), abs=2e-3)


@pytest.mark.parametrize("split", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_blocks_on_spark_give_the_same_as_one_task_in_this_process(stage, gaps, spark, caplog, split):
    transitive = "classmate(X, Y) & classmate(Y, Z) & X != Z -> classmate(X, Z) ."
    rules, results = transitive if split else "speaks(X, +Y) <= 2 .", []
    limits = {"joint__block": 5 * len(gaps), "psl__task_rules": 3} if split else {"joint__block": len(gaps) - 1}
    for joint in (stage(joint__rules=rules), stage(spark, joint__rules=rules, **limits)):
        joint.program = replace(joint.program, rules=[*joint.program.rules, *[CHAIN] * split])
        with caplog.at_level("INFO", "kglib"):
            results.append(judged(joint, gaps, Purpose.GAPS))
    assert_same(*results)
    assert "ground rules in" in caplog.text
    assert ("too many for one task" in caplog.text) == split


def test_64_blocks_give_the_same_answers_and_verdicts_as_one(stage, gaps):
    rules = f"{HARD_RULES}  2: lives_in(X, C) -> born_in(X, C) ^2"
    scorer, married = stage().view.scorer, stage().view.scorer.index.relations.find("married_to")
    entities = np.unique(gaps["head_id"])[:12]
    answers = pa.Table.from_batches([best_answers(scorer, 2 * married + side, entities, 3, 0) for side in (0, 1)])
    facts = Facts.in_rows(gaps.filter(pc.equal(gaps["relation"], "born_in")))
    verdicts = pa.table(judge_facts(scorer, int(facts.relations[0]), facts.heads, facts.tails))
    for rows, purpose, keys in ((answers, Purpose.QUERIES, [*PARTS, "missing"]), (verdicts, Purpose.SCORE, PARTS)):
        one, many = (stage(joint__rules=rules, joint__block=size) for size in (10**6, 1 + len(rows) // 64))
        assert_same(judged(one, rows, purpose), judged(many, rows, purpose), keys)


def test_an_audit_gives_up_the_same_facts_in_any_number_of_blocks(run):
    rules = "speaks(X, +Y) <= 1 .  lives_in(+X, C) <= 8 ."
    one, many = (
        Model.open(run.folder, settings={"joint.rules": rules, "joint.block": size}).audit(budget=150).to_pandas()
        for size in (10**6, 5)
    )
    assert_same(one, many)
    assert one.evidence.str.startswith("lowered by your rule").sum() > 3


def test_a_closed_relation_gains_nothing(stage, gaps):
    joint = stage(joint__closed=["nation*"], joint__rules="born_in(X, C) & located_in(C, K) -> nationality(X, K) .")
    found = judged(joint, gaps, Purpose.GAPS)
    assert found.probability[found.relation == "nationality"].max() < 1e-6
    countries = {head: tail for head, relation, tail in FACTS if relation == "located_in"}
    births = found[found.accepted & (found.relation == "born_in")]
    assert all((row.head, "nationality", countries[row.tail]) in FACTS for row in births.itertuples())
    assert found.accepted.any()
    assert found.evidence[found.relation == "nationality"].str.startswith("ruled out, since joint.closed").all()


@pytest.mark.parametrize("enabled", [True, False])
@pytest.mark.parametrize("precision", [0.8, 0.95])
def test_accepted_predictions_reach_the_precision(stage, gaps, enabled, precision):
    joint = stage(joint__enabled=enabled, predict__precision=precision)
    found = judged(joint, gaps.append_column("note", gaps["tail"]), Purpose.GAPS)
    assert (found.probability == found.probability_before).all()
    assert (found.note == found["tail"]).all()
    assert found.probability[found.accepted].mean() >= precision
    assert found.accepted[found.probability > precision].mean() > 0.9


@pytest.mark.parametrize(
    "rules",
    [
        "born_in(X, +Y) <= 1 .  3: lives_in(X, +Y) <= 0.8 ^2",
        "3: born_in(X, C) & located_in(C, K) -> nationality(X, K) ^2  nationality(X, +K) <= 1 .",
        "2: lives_in(X, C) -> born_in(X, C) ^2",
        None,
    ],
)
def test_a_fact_has_one_probability_in_every_job(stage, gaps, rules):
    joint = stage(joint__rules=rules or "")
    if rules is None:
        joint.program = replace(joint.program, rules=[CHAIN._replace(strength=1.0)])
    found = judged(joint, gaps, Purpose.GAPS)
    moved = found[(found.probability - found.probability_before).abs() > 0.02]
    assert len(moved)
    for row in moved.sample(min(len(moved), 8), random_state=0).itertuples():
        fact = row.head, row.relation, row.tail
        assert scored(joint, [fact]).probability[fact] == pytest.approx(row.probability, abs=0.02)
        edge_type, _ = gap_queries(joint.view.scorer, row.relation_id, 1)
        entities, _ = Facts(*np.array([[row.head_id], [row.relation_id], [row.tail_id]])).ends(np.array([edge_type]))
        asked = pa.table(best_answers(joint.view.scorer, edge_type, entities, 10, 0))
        answers = judged(joint, asked, Purpose.QUERIES).set_index(PARTS)
        assert answers.probability.get(fact, 0) == pytest.approx(row.probability, abs=0.02)


def test_rules_reorder_the_answers_to_queries(stage):
    joint = stage(joint__rules="9: born_in(X, C) & located_in(C, K) -> speaks(X, K) ^2", predict__top=3)
    person, _, city = next(
        fact for fact in FACTS if fact[1] == "born_in" and (fact[2], "located_in", "France") in FACTS
    )
    scorer, index = joint.view.scorer, joint.view.scorer.index
    asked = best_answers(scorer, 2 * index.relations.find("speaks"), np.array([index.entities.find(person)]), 3, 0)
    answers = judged(joint, pa.table(asked), Purpose.QUERIES).sort_values("rank")
    assert answers["rank"].tolist() == [1, 2, 3]
    assert answers.score.is_monotonic_decreasing
    assert answers.set_index("tail").probability["France"] > 0.9
    assert f"{person} —born in→ {city} (stored)" in answers.set_index("tail").evidence["France"]


def test_stored_triples_do_not_supply_the_precision_of_absent_ones(stage, gaps):
    middling = gaps.to_pandas().query("0.7 < probability < 0.88").set_index(PARTS).index[0]
    verdicts = scored(stage(), [middling, *(fact for fact in FACTS if fact[1] == "nationality")])
    assert verdicts.accepted[verdicts.stored].sum() > 50
    assert verdicts.plausible[middling] and not verdicts.accepted[middling]
    assert verdicts.probability[verdicts.accepted].min() > 0.5


def test_a_stored_triple_among_the_given_ones_makes_no_room_for_a_rival(stage, gaps):
    languages = {head: tail for head, relation, tail in FACTS if relation == "speaks"}
    predicted = gaps.to_pandas().query("relation == 'speaks' and probability > 0.2").set_index(PARTS).index
    rival = next(fact for fact in predicted if fact[0] in languages)
    stored = [fact for fact in FACTS if fact[:2] == rival[:2]]
    assert scored(stage(joint__rules="speaks(X, +Y) <= 1 ."), [rival, *stored]).probability[rival] < 1e-3


def test_stored_facts_that_break_a_hard_rule_are_counted_in_a_warning(stage, gaps, caplog):
    found = judged(stage(joint__rules="classmate(X, +Y) <= 0 ."), gaps, Purpose.GAPS)
    assert "The stored facts break your hard rules in" in caplog.text
    assert found["head"].notna().all() and "broken" not in found


def test_rules_conclude_facts_even_if_no_query_found_any(stage, gaps):
    found = judged(stage(joint__rules="based_in(X, C) -> hosts(C, X) ."), gaps.slice(0, 0), Purpose.GAPS)
    assert sorted(found.set_index(PARTS).index) == sorted((t, "hosts", h) for h, r, t in FACTS if r == "based_in")
    assert (found.accepted & found.implied).all()


def test_an_unknown_entity_in_a_rule_is_named(stage):
    with pytest.raises(RuleError, match="no entity 'Atlantis'"):
        stage(joint__rules="born_in(X, 'Atlantis') <= 0 .")


def test_the_stage_imports_nothing_heavy_until_it_has_work():
    check = "import sys, kglib.kgipsl.stage; sys.exit(bool({'pyspark', 'scipy.sparse', 'lark'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0
