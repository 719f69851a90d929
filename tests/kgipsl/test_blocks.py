"""No result depends on the number of blocks."""

import logging
import random
from collections import Counter

import pytest

from kglib.kgipsl.program import MinedRule
from kglib.schema.rules import Step
from tests.kgipsl.test_inference import CHAIN, random_case

ONE_TO_ONE = [MinedRule("functional", Step("spouse", backward), (), 99, 100, weight=4.0) for backward in (False, True)]
RULES = {
    "chain": "2: r0(X, Y) & r1(Y, Z) & r0(W, Z) & r1(W, V) -> r2(X, V) ^2",
    "recursion": "r0(X, Y) -> reaches(X, Y) .  3: reaches(X, Y) & r1(Y, Z) -> reaches(X, Z) ^2",
    "sums": "r0(+X, Y) <= 1 .  2: r1(X, +Y) + r2(+Z, X) <= 1.5 ^2  r2(X, Y) + r0(Y, +Z) <= 2 .",
    "constants": "2: r0(X, 'e001') & r1('e002', Y) -> r2(X, Y) ^2  r1(+X, 'e003') <= 1 .",
    "cross product": "0.1: r0(A, B) & r1(C, C) -> !r2(A, C) ^2  0.01: r0(A, B) & r2(C, D) -> !r0(B, A) ^2",
    "alternatives": "r0(X, Y) -> r1(Y, X) | r2(X, Y) .  r1(X, Y) & X != Y -> !r1(Y, X) .",
}


def assert_same(judged, text, blocks, **options):
    one = dict(vars(judged.judge(text, **options)))
    many = judged.judge(text, blocks, **options)
    assert many.values == pytest.approx(one["values"], abs=0.002)
    assert (many.accepted, many.implied, many.broken) == (one["accepted"], one["implied"], one["broken"])
    assert sum(abs(value - judged.priors.get(fact, 0)) > 0.02 for fact, value in many.values.items()) > 2
    return many


@pytest.mark.parametrize(("seed", "name"), list(enumerate(RULES)))
def test_rules_of_any_shape(case, seed, name):
    stored, priors, _ = random_case(seed, entities=12, facts=30)
    assert_same(case(stored, priors), RULES[name], 5, by_tail=["r1"], predict__precision=0.8)


@pytest.mark.parametrize("sampled", [False, True])
def test_mined_rules_on_a_graph_with_hubs(case, sampled):
    stored, priors, names = random_case(0, entities=14, facts=90)
    stored += [fact for name in names if (fact := (name, "r2", names[0])) not in [*stored, *priors]]
    assert_same(case(stored, priors), "", 4, mined=[CHAIN], by_tail=["r0"], joint__sampling__enabled=sampled)


def test_a_one_to_one_relation_a_transitive_rule_and_a_component_larger_than_a_task(case, caplog):
    draw, people = random.Random(0), [f"p{number}" for number in range(200)]
    parents = {place: draw.randrange(place // 3, place) for place in range(1, 60)}
    links = [(f"place{place}", "in", f"place{parent}") for place, parent in parents.items()]
    stored = [*links[::2], ("Ann", "spouse", "Bob"), *((name, "is", "thing") for name in people)]
    stored += [(f"place{place}", "is", "thing") for place in range(60)]
    priors = {link: draw.uniform(0.3, 0.99) for link in links[1::2]}
    priors |= {(one, "spouse", other): draw.random() ** 0.5 for one in people[:100] for other in draw.sample(people, 2)}
    rule, options = "in(X, Y) & in(Y, Z) -> in(X, Z) .", {"predict__precision": 0.8, "psl__task_rules": 150}
    with caplog.at_level(logging.INFO, "kglib"):
        judged = assert_same(case(stored, priors), rule, 64, mined=ONE_TO_ONE, **options)
    assert "too many for one task" in caplog.text
    couples = [fact for fact in judged.accepted if fact[1] == "spouse"]
    assert len(couples) > 10
    assert max(Counter(fact[0] for fact in couples).values()) == max(Counter(fact[2] for fact in couples).values()) == 1
    inside = {(head, tail) for head, relation, tail in (*stored, *judged.accepted) if relation == "in"}
    assert all((x, z) in inside for x, y in inside for other, z in inside if other == y)
