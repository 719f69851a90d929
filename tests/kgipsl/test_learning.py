import random

import numpy as np
import pytest
from sklearn import metrics

from kglib.kgipsl.learning import RuleLearner
from kglib.kgipsl.mining import functional_rules, link_rules, order_rules
from kglib.kgipsl.program import MinedRule
from kglib.kgipsl.thresholds import fit_thresholds
from kglib.ranking.classification import average_precision, classification_metrics, roc_area
from kglib.schema.rules import Step
from tests.graphs import index_of


def test_constraints_and_inverses_are_mined(tmp_path):
    people = [f"p{number:03}" for number in range(400)]
    facts = [(child, "parent", people[number // 2]) for number, child in enumerate(people) if number]
    facts += [(parent, "child", child) for child, _, parent in facts[::2] + facts[1::4]]
    facts += [(people[number], "spouse", people[number ^ 1]) for number in range(2, 400)]
    index = index_of(facts, tmp_path)
    rules = [rule for number in range(3) for rule in (*functional_rules(index, number), *link_rules(index, number, 0))]
    found = {(rule.kind, *(step.relation for step in rule.body), *rule.subject) for rule in rules}
    assert found >= {
        ("functional", "parent", False),
        ("functional", "child", True),
        ("inverse", "child", "parent", True),
        ("symmetric", "spouse", "spouse", True),
        ("exclusion", "parent", "spouse", False),
    }
    assert not found & {("functional", "parent", True), ("exclusion", "child", "parent", True)}


def test_no_accepted_fact_closes_a_cycle_in_a_relation_that_has_none(case):
    stored = [(f"p{number}", "after", f"p{number + 1}") for number in range(300)]
    stored += [(f"p{number}", "beside", f"p{number - number % 3 + (number + 1) % 3}") for number in range(300)]
    judged = case(stored, {("p7", "after", "p5"): 0.95, ("p5", "after", "p7"): 0.95})
    [rule] = (rule for relation in range(2) for rule in order_rules(judged.index, relation, 0))
    assert judged.judge(mined=[rule._replace(weight=0.0)]).accepted == {("p5", "after", "p7")}


@pytest.fixture
def births(case):
    """Predicted birthplaces, from which a citizenship follows and a visit does not."""
    draw, stored, held, priors = random.Random(0), [], [], {}
    for city in range(10):
        stored += [
            (f"c{city}", "in", f"k{city}"),
            (f"c{city}", "near", f"k{(city + 1) % 10}"),
            ("old", "born_in", f"c{city}"),
        ]
        stored += [("old", relation, f"k{city}") for relation in ("citizen", "visited")]
    for person in (f"p{number}" for number in range(300)):
        city = draw.randrange(10)
        stored += [(person, relation, "elsewhere") for relation in ("born_in", "citizen", "visited")]
        priors[person, "born_in", f"c{city}"] = 0.9
        if draw.random() < 0.47:  # as many again are true, and missing
            held += [(person, "born_in", f"c{city}"), (person, "citizen", f"k{city}")]
    return case(stored + held, priors, [(*fact, 0) for fact in held])


def learner_of(births, rules, known=0.0):
    citizen = births.relations.index("citizen")
    return RuleLearner(rules, births.candidates, None, lambda facts: known * (facts.relations == citizen), 1000)


def test_a_rule_is_kept_only_where_held_out_facts_bear_it_out(births):
    body = Step("born_in", False), Step("in", False)
    rules = [MinedRule("path", Step(name, False), body, 90, 100, 0.9) for name in ("citizen", "visited")]
    rules.append(MinedRule("exclusion", Step("citizen", False), body[:1], 300, 300, weight=4.0))

    def learn(known):
        return learner_of(births, births.rules(mined=rules), known).learn_mined(rules, 0.1, 0.1)

    assert [rule.kind for rule in learn(0.9)] == ["exclusion"]  # the path model knows all that the rule does
    learned = learn(0.0)
    assert [(rule.kind, rule.subject.relation) for rule in learned] == [("path", "citizen"), ("exclusion", "citizen")]
    assert 0.75 < learned[0].strength <= 0.9
    assert learned[0].weight > 0 == learned[1].weight


def test_the_weight_of_a_wrong_rule_of_the_users_is_learned_away(births):
    rules = [f"2: born_in(X, C) & {link}(C, K) -> citizen(X, K) ^2" for link in ("in", "near")]
    right, wrong = learner_of(births, births.rules(" ".join([*rules, "in(X, +Y) <= 1 ."]))).learn_own(0.1, 0.1).values()
    assert wrong < 0.1 < 1 < right


def test_each_relation_gets_its_own_threshold_unless_it_has_few_examples():
    random = np.random.default_rng(0)
    relations, true = np.repeat([0, 1, 2], [3000, 1000, 1]), np.arange(4001) % 2 == 1
    logs = np.array([-4.0, -9.0, -9.0])[relations] + np.where(true, 1, -1) + random.normal(0, 0.7, len(true))
    thresholds = fit_thresholds(np.exp(logs), true, np.ones(len(true)), relations, "abc")
    assert np.log([thresholds.of(name) for name in "abcd"]) == pytest.approx([-4, -9, -4, -4], abs=0.3)


@pytest.mark.parametrize("seed", range(5))
def test_metrics_agree_with_scikit_learn(seed):
    random = np.random.default_rng(seed)
    true = random.random(200) < 0.3
    values = (true + random.normal(size=200)).round(1)
    assert average_precision(values, true) == pytest.approx(metrics.average_precision_score(true, values))
    assert roc_area(values, true) == pytest.approx(metrics.roc_auc_score(true, values))
    precisions, recalls, _ = metrics.precision_recall_curve(true, values)
    found = classification_metrics(values, values > 0.5, true)
    assert found["precision_at_half_recall"] == pytest.approx(precisions[recalls >= 0.5][-1])
    assert found["accuracy"] == pytest.approx(metrics.accuracy_score(true, values > 0.5))
