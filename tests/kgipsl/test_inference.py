import random
from itertools import product

import numpy as np
import pytest

from kglib import psl
from kglib.errors import LimitError, RuleError
from kglib.graph.adjacency import edge_origins
from kglib.kgipsl.grounding import ground
from kglib.kgipsl.metropolis import both_ways
from kglib.kgipsl.own_rules import new_relations, own_clauses
from kglib.kgipsl.program import MinedRule, Program
from kglib.schema.rules import Step
from tests.graphs import random_triples
from tests.psl.exact import ground_slowly, optimum

PLACES = [("Ann", "born_in", "Rome"), ("Bob", "lives_in", "Oslo"), ("Rome", "in", "Italy"), ("Oslo", "in", "Norway")]
ONE_BIRTHPLACE = MinedRule("functional", Step("born_in", False), (), 99, 100, weight=4.0)
CHAIN = MinedRule("path", Step("r0", False), (Step("r1", False), Step("r2", True), Step("r1", False)), 8, 10, 0.8, 2.0)


def random_case(seed, entities=7, facts=45):
    stored, draw = random_triples(seed, entities, 3, facts), random.Random(seed)
    names = sorted({name for head, _, tail in stored for name in (head, tail)})
    absent = sorted(set(product(names, ["r0", "r1", "r2"], names)) - set(stored))
    return stored, {fact: draw.uniform(0.1, 0.95) for fact in draw.sample(absent, 40)}, names


@pytest.mark.parametrize("seed", range(3))
def test_values_are_the_exact_optimum_of_a_grounding_by_brute_force(case, seed):
    stored, priors, _ = random_case(seed)
    rules = """
        2: Fact(X, 'r0', Y) & Fact(Y, 'r1', Z) & X != Z -> Fact(X, 'r2', Z) ^2
        0.7: Fact(X, 'r1', 'e001') -> !Fact(X, 'r0', X)
        0.5: Fact(+X, 'r2', Y) <= 3.5 ^2
        1.5: Fact(X, 'r0', Y) & X % Y -> !Fact(Y, 'r1', X) ^2
        1.5: Fact(X, 'r0', Y) = Fact(Y, 'r0', X) ^2
    """
    names = sorted({name for head, _, tail in stored for name in (head, tail)})
    concluded = {fact: 0.2 for fact in product(names, ["r0", "r2"], names) if fact not in stored}
    priors = concluded | priors
    judged = case(stored, priors).judge(rules)
    program = psl.parse_rules(f"1: Fact(H, R, T) = Prior(H, R, T) ^2 {rules}")
    observed = {("FACT", *fact): 1.0 for fact in stored} | {("PRIOR", *fact): p for fact, p in priors.items()}
    rows = ground_slowly(program, observed, [("FACT", *fact) for fact in priors])
    expected = optimum(rows, psl.Penalties.of(program), len(priors))
    assert [judged.values[fact] for fact in priors] == pytest.approx(expected, abs=0.01)
    assert sum(abs(judged.values[fact] - prior) > 0.05 for fact, prior in priors.items()) > 15


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("sampled", [False, True])
def test_a_mined_rule_is_grounded_wherever_its_body_holds_a_candidate(case, seed, sampled):
    stored, priors, names = random_case(seed)
    graph, sample = (whole := case(stored, {})).index.graph, None
    if sampled:
        sample = both_ways(graph, np.arange(0, len(graph.neighbour), 3))
        entities, edge_types = edge_origins(graph, sample)
        forward = edge_types % 2 == 0
        seen = set(whole.named([entities[forward], edge_types[forward] // 2, graph.neighbour[sample][forward]]))
    expected = []
    for x, a, b, y in product(names, repeat=4):
        body = [(x, "r1", a), (b, "r2", a), (b, "r1", y)]
        possible = all(fact in priors or fact in (seen if sampled else stored) for fact in body)
        possible &= not sampled or sum(priors.get(fact, 1) < 0.5 for fact in body) <= 1
        if len({x, a, b, y}) == 4 and possible and (x, "r0", y) in priors and any(fact in priors for fact in body):
            expected.append(0.8 * (sum(priors.get(fact, 1) for fact in body) - 2) - priors[x, "r0", y])
    judged = case(stored, priors)
    grounding, _ = ground(judged.store(judged.rules(mined=[CHAIN]), sample), screened=False)
    assert expected
    assert sorted(grounding.distances(grounding.facts.priors)) == pytest.approx(sorted(expected), abs=1e-6)


@pytest.mark.parametrize("seed", range(8))
def test_stored_and_accepted_facts_break_no_hard_rule(case, seed):
    stored, priors, names = random_case(seed, entities=9, facts=8)
    stored = [fact for fact in stored if fact[1] != "r2"] + [("far", "r2", "away")]
    stored += [("far", "r0", "away"), ("near", "r1", "by")]
    stored += [(name, "is", "thing") for name in names]
    rules = "r0(X, Y) & r1(Y, Z) -> r2(X, Z) .  r2(X, +Y) <= 2 .  r0(X, Y) & X != Y -> !r2(Y, X) ."
    judged = case(stored, priors).judge(rules)
    facts = set(stored) | judged.accepted
    assert len(judged.accepted) > 5
    assert judged.broken == 0
    for x, y, z in product(names, repeat=3):
        assert not ((x, "r0", y) in facts and (y, "r1", z) in facts) or (x, "r2", z) in facts
        assert not ((x, "r0", y) in facts and (y, "r2", x) in facts and x != y)
    assert all(sum((x, "r2", y) in facts for y in names) <= 2 for x in names)


def test_nobody_gets_two_birthplaces(case):
    priors = {("Bob", "born_in", "Oslo"): 0.9, ("Bob", "born_in", "Rome"): 0.8, ("Ann", "born_in", "Oslo"): 0.99}
    judged = case(PLACES, priors).judge(mined=[ONE_BIRTHPLACE])
    assert judged.accepted == {("Bob", "born_in", "Oslo")}
    assert judged.values["Ann", "born_in", "Oslo"] == pytest.approx(0.99 / 5, abs=0.001)
    assert judged.reasons["Ann", "born_in", "Oslo"].endswith("for Ann and Oslo, given Ann —born_in→ Rome (stored)")
    assert judged.reasons["Bob", "born_in", "Rome"].startswith("lowered by the mined rule")


def test_a_fact_follows_from_a_predicted_one(case):
    stored = [*PLACES, ("Ann", "citizen", "Italy")]
    rule = MinedRule("path", Step("citizen", False), (Step("born_in", False), Step("in", False)), 9, 10, 0.9, 2.0)
    judged = case(stored, {("Bob", "born_in", "Oslo"): 0.8})
    judged.judge(mined=[rule])
    assert judged.values["Bob", "citizen", "Norway"] == pytest.approx(0.9 * 0.8, abs=0.06)
    assert "Bob —born_in→ Oslo (7" in judged.reasons["Bob", "citizen", "Norway"]


def test_rules_run_to_their_end(case):
    chain = [(f"p{number}", "parent", f"p{number + 1}") for number in range(9)]
    judged = case(chain, {}).judge(
        "parent(X, Y) -> Ancestor(X, Y) .  ancestor(X, Y) & PARENT(Y, Z) -> ancestor(X, Z) ."
    )
    assert judged.accepted == {(f"p{one}", "Ancestor", f"p{other}") for other in range(10) for one in range(other)}


def test_a_premise_is_given_up_rather_than_an_improbable_conclusion_accepted(case):
    stored = [*PLACES, ("Cy", "citizen", "Norway"), ("Cy", "resident", "Norway"), ("Cy", "guest", "Norway")]
    judged = case(stored, {("Bob", "born_in", "Oslo"): 0.99, ("Bob", "lives_in", "Rome"): 0.95})
    judged.judge("born_in(X, C) & in(C, K) -> citizen(X, K) | resident(X, K) | guest(X, K) .", predict__precision=0.9)
    assert judged.values["Bob", "born_in", "Oslo"] > 0.9 > 0.4 > judged.values["Bob", "citizen", "Norway"]
    assert {fact for fact in judged.accepted if fact[0] == "Bob"} == {("Bob", "lives_in", "Rome")}
    assert judged.reasons["Bob", "born_in", "Oslo"].startswith("ruled out by your rule")
    assert len([fact for fact in judged.accepted if fact[0] == "Ann"]) == 1  # her stored birthplace requires one
    assert judged.broken == 0


def test_a_hard_rule_is_never_met_by_inventing_a_fact_of_a_closed_relation(case):
    stored = [("Ann", "citizen", "Italy"), ("Italy", "type", "country"), ("Bob", "job", "singer")]
    priors = {("Bob", "citizen", "singer"): 0.95, ("Bob", "citizen", "Italy"): 0.9, ("singer", "type", "country"): 0.24}
    judged = case(stored, priors).judge("citizen(X, K) -> type(K, 'country') .", closed=["type"])
    assert judged.accepted == {("Bob", "citizen", "Italy")}
    assert judged.values == pytest.approx(priors | {("Bob", "citizen", "singer"): 0}, abs=1e-6)
    assert judged.reasons["Bob", "citizen", "singer"].endswith("given singer —type→ country (not stored)")


@pytest.mark.parametrize("is_candidate", [False, True])
def test_a_refused_fact_is_neither_concluded_nor_a_premise(case, is_candidate):
    stored = [("Ann", "spouse", "Bob"), ("Bob", "spouse", "Ann"), ("Cy", "knows", "Di"), ("Ed", "knows", "Flo")]
    priors = {("Cy", "spouse", "Di"): 0.99, ("Ed", "spouse", "Flo"): 0.99}
    priors |= {("Di", "spouse", "Cy"): 0.99} if is_candidate else {}
    judged = case(stored, priors).judge("spouse(X, Y) -> spouse(Y, X) .", refused=[("Di", "spouse", "Cy")])
    assert judged.accepted == {("Ed", "spouse", "Flo"), ("Flo", "spouse", "Ed")}
    assert judged.values["Cy", "spouse", "Di"] < 1e-6


def test_the_precision_holds_after_constraints_have_barred_the_likeliest(case):
    priors = {("Ann", "born_in", place): 0.99 for place in ("Oslo", "Italy", "Norway")}
    priors |= {("Bob", "in", "Rome"): 0.95, ("Bob", "in", "Oslo"): 0.88, ("Bob", "in", "Italy"): 0.75}
    judged = case(PLACES, priors).judge(mined=[ONE_BIRTHPLACE._replace(weight=0.0)], predict__precision=0.9)
    assert judged.accepted == {("Bob", "in", "Rome"), ("Bob", "in", "Oslo")}
    assert judged.values == priors


def test_what_only_restates_stored_facts_is_implied(case):
    stored = [("a", "in", "b"), ("b", "in", "c"), ("c", "in", "d"), ("a", "near", "b"), ("e", "near", "e")]
    rules = "in(X, Y) & in(Y, Z) -> in(X, Z) .  2: near(X, Y) -> near(Y, X) ^2  2: near(X, Y) -> sees(X, Y) ^2"
    judged = case(stored, {("d", "in", "e"): 0.9, ("c", "near", "d"): 0.9}).judge(rules)
    assert judged.implied == {("a", "in", "c"), ("b", "in", "d"), ("a", "in", "d"), ("b", "near", "a")}
    assert judged.accepted > {*judged.implied, ("c", "in", "e"), ("d", "near", "c"), ("a", "sees", "b")}


def test_a_reason_is_short_and_names_both_ends_whatever_the_relations_names(case):
    first, second, third = (f"/award/award_nominee/award_nominations./award/award_nomination/{end}" for end in "abc")
    stored = [("Ann", first, "Bob"), ("Bob", second, "Cy"), ("Di", third, "Di")]
    judged = case(stored, {}).judge(f"Fact(X, '{first}', Y) & Fact(Y, '{second}', Z) -> Fact(X, '{third}', Z) .")
    [item] = judged.items["Ann", third, "Cy"]
    assert len(item["text"]) <= 200
    assert "for Ann and Cy, given Ann" in item["text"]
    assert [tuple(step.values()) for step in item["steps"]] == stored[:2]


def test_stored_facts_that_break_hard_rules_are_counted_and_not_added_to(case):
    stored = [*PLACES, ("Ann", "born_in", "Oslo"), ("Ann", "spouse", "Bob"), ("Bob", "spouse", "Cy")]
    rules = "born_in(X, +Y) <= 1 .  spouse(X, Y) = spouse(Y, X) .  spouse(X, +Y) <= 1 ."
    judged = case(stored, {("Ann", "born_in", "Italy"): 0.9}).judge(rules)
    assert judged.accepted == {("Cy", "spouse", "Bob")}
    assert judged.broken == 3  # Ann's birthplaces, and each direction of the equality


def test_an_explosive_rule_is_refused(case):
    judged = case(random_triples(0), {})
    with pytest.raises(LimitError, match=r"your rule `r0\(A, B\) & r1.*joint.max_rows"):
        judged.judge("r0(A, B) & r1(C, D) -> r2(A, D) .", joint__max_rows=100)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1: bornin(X, Y) -> lives_in(X, Y)", "no relation 'bornin'.*Did you mean 'born_in'"),
        ("1: Person(X) -> !born_in(X, X)", r"line 1.*relation\(X, Y\)"),
        ("1: Fact(X, R, Y) -> Fact(Y, R, X)", r"Fact\(X, 'relation', Y\)"),
        ("born_in(X, +Y) / |Y| <= 1 .", "cardinality"),
        ("born_in(X, +Y) <= |Y| .", "cardinality"),
        ("born_in(+X, +Y) <= 1 .", "both ends"),
        ("1: owns(X, Y) -> lives_in(X, Y)", "may be Owns or OWNS"),
    ],
)
def test_a_rule_that_cannot_apply_says_why(text, message):
    relations = ["born_in", "lives_in", "Owns", "OWNS"]
    with pytest.raises(RuleError, match=message):
        new_relations(own_clauses(text, relations), relations)


def test_the_saved_program_says_what_is_grounded():
    odd = Step("/people/it's\n", True)
    rules = [
        CHAIN,
        ONE_BIRTHPLACE._replace(subject=odd),
        MinedRule("inverse", odd, (Step("r1", False),), 8, 10, 0.75, 0.5),
        MinedRule("exclusion", odd, (Step("r1", False),), 300, 300, weight=4.0),
        MinedRule("exclusion", odd, (Step("r1", False),) * 2, 300, 300, weight=4.0),
    ]
    program = Program.from_json(Program(rules).to_json())
    assert len(psl.parse_rules(program.text("r1(X, +Y) <= 1 ."))) == len(rules) + 2
    for rule in program.rules:
        [written], used = own_clauses(rule.text(), []), rule.clause()
        assert (written.parts, written.weight, written.squared) == (used.parts, used.weight, used.squared)
        assert written.constant == pytest.approx(used.constant)
