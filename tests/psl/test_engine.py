"""The Python API, against grounding by brute force and an exact solver."""

from dataclasses import replace
from functools import partial
from itertools import permutations, product

import numpy as np
import pyarrow as pa
import pytest

from kglib.errors import InputError, LimitError, RuleError
from kglib.psl import (
    Penalties,
    Predicate,
    PslSettings,
    atoms,
    explain,
    ground,
    grounding,
    infer,
    learn_weights,
    parse_rules,
)
from kglib.psl.chunks import Chunk
from kglib.spark.table import as_table, from_arrow
from tests.psl.exact import ground_slowly, judge, optimum

PEOPLE = ["ann", "bo'b", 'c"y {x}', "d\\e", "é %s"]
LANGUAGE = """
2: Near(A, B) & Knows(B, C) & A != C -> Knows(A, C) | Rich(A) ^2
1: Knows(A, B) & Knows(B, A) & !Near(A, B) & A % B -> !Rich(B)
3: Said(A, 'x', B) -> Knows(A, B) ^2
0.7: Said(A, 'y', B) -> Knows(A, B) ^2
0.3: Knows(A, B) = 0.2 ^2
1.5: Knows(A, +B) / |B| + 0.3 = Rich(A) ^2
Knows(+A, B) <= @Max[1.2, |A| - 1] . {A: Near(A, B) || A == 'ann'}
Rich(+A) >= 2 .
4: Knows('ann', +B) >= 2
5: Knows("bo'b", +B) >= 2
"""


def table(spark, rows, width, valued=False):
    names = [f"x{place}" for place in range(width)] + ["value"] * valued
    rows = pa.table({name: pa.array([str(row[at]) for row in rows], pa.string()) for at, name in enumerate(names)})
    return rows if spark is None else from_arrow(spark, rows).frame


def rows_in(result):
    return as_table(result).collect().to_pylist()


def predicates_of(spark, observed, targets):
    widths = {key[0]: len(key) - 1 for key in [*observed, *targets]}
    for name, width in widths.items():
        seen = [(*key[1:], value) for key, value in observed.items() if key[0] == name]
        unknown = [key[1:] for key in targets if key[0] == name]
        yield Predicate(name, table(spark, seen, width, valued=True), table(spark, unknown, width) if unknown else None)


def assert_exact(solution, observed, targets):
    found = {}
    for name in {key[0] for key in targets}:
        found |= {(name, *list(row.values())[:-1]): row["value"] for row in rows_in(solution.values(name))}
    assert sorted(found) == sorted(targets)
    rows, penalties = ground_slowly(solution.rules, observed, targets), Penalties.of(solution.rules)
    objective, violation = judge(rows, penalties, np.array([found[key] for key in targets]))
    assert solution.report.converged and violation <= 1e-4
    assert solution.report.objective == pytest.approx(objective, rel=1e-6)
    assert objective == pytest.approx(judge(rows, penalties, optimum(rows, penalties, len(targets)))[0], rel=1e-4)
    return found


def assert_explained(solution, values):
    pushes = rows_in(explain(solution, "knows"))
    inside = [key[1:] for key, value in values.items() if key[0] == "KNOWS" and 0.01 < value < 0.99]
    assert len(inside) > 5
    for pair in inside:
        own = [row["push"] for row in pushes if (row["x0"], row["x1"]) == pair]
        assert abs(sum(own)) < 1e-3
        assert max(own, default=0) > 1e-3 or values["KNOWS", *pair] == pytest.approx(0.2, abs=1e-3)
    said = [row for row in pushes if row["rule"] == 2]
    assert said and all(row["push"] > 0 and dict(row["bindings"]) == {"A": row["x0"], "B": row["x1"]} for row in said)
    for row in said:
        head = parse_rules(f"1: {row['ground_rule']}")[0].forms[0].summands[1].atom
        assert [term.text for term in head.arguments] == [row["x0"], row["x1"]]


def random_data(seed):
    random, pairs = np.random.default_rng(seed), list(permutations(PEOPLE, 2))
    observed = {("NEAR", *pair): random.random() for pair in pairs if random.random() < 0.6}
    observed |= {("SAID", a, by, b): random.random() for (a, b), by in product(pairs, "xy") if random.random() < 0.6}
    observed |= {("KNOWS", *pair): 0.4 * random.random() for pair in pairs[::5]}
    targets = [("KNOWS", *pair) for pair in pairs if ("KNOWS", *pair) not in observed] + [("RICH", a) for a in PEOPLE]
    return observed, targets


@pytest.mark.parametrize("seed", range(5))
def test_the_whole_language_reaches_the_exact_optimum(seed):
    solution = infer(ground(LANGUAGE, predicates_of(None, *random_data(seed))))
    assert all(solution.grounding.counts)
    assert_exact(solution, *random_data(seed))


@pytest.mark.parametrize("tasks", [1, 7])
def test_explanations_are_ground_rules_whose_pushes_cancel(tasks):
    observed, targets = random_data(0)
    whole = ground(LANGUAGE, predicates_of(None, observed, targets), PslSettings(broadcast_atoms=0))
    split = replace(whole.split, tasks=tasks)
    chunks = whole.atoms.shards.flat_map(split.route).map_tasks(partial(grounding._ground_task, split, whole.settings))
    solution = infer(replace(whole, split=split, chunks=chunks.of_type(Chunk)))
    assert sum(len(chunk.keys) for chunk in solution.grounding.chunks.collect()) == sum(whole.counts)
    assert_explained(solution, assert_exact(solution, observed, targets))


def test_dataframes_in_several_shards_and_tasks_give_the_same(spark, monkeypatch):
    monkeypatch.setattr(atoms, "SHARD_ROWS", 20)
    observed, targets = random_data(0)
    solution = infer(ground(LANGUAGE, predicates_of(spark, observed, targets), PslSettings(broadcast_atoms=0)))
    assert solution.grounding.split.tasks == solution.grounding.atoms.shard_count == 3
    assert solution.grounding.counts == ground(LANGUAGE, predicates_of(None, observed, targets)).counts
    assert solution.values("Rich").columns == ["x0", "value"]
    assert_explained(solution, assert_exact(solution, observed, targets))


def test_other_weights_from_a_warm_start():
    observed, targets = random_data(0)
    solution = infer(ground(LANGUAGE, predicates_of(None, observed, targets)))
    again = infer(solution.grounding, [rule.with_weight(1 + n) for n, rule in enumerate(solution.rules)], solution)
    assert abs(again.report.objective - solution.report.objective) > 0.1
    assert_exact(again, observed, targets)
    unmoved = ground(LANGUAGE, predicates_of(None, observed, targets), PslSettings(max_iterations=0))
    assert infer(unmoved, start=solution).report.objective == pytest.approx(solution.report.objective)


def same_people():
    random, people = np.random.default_rng(1), "abcdefgh"
    targets = [("SAME", *pair) for pair in [*permutations(people, 2), ("x", "y"), ("y", "z"), ("x", "z")]]
    rules = """10: Like(A, B) = Same(A, B) ^2
        1: Same(A, B) & Same(B, C) & A != C -> Same(A, C) ^2
        Same(A, +B) <= 3.5 ."""
    return rules, {("LIKE", *key[1:]): random.random() for key in targets}, targets


def test_one_connected_problem_in_eight_blocks():
    rules, observed, targets = same_people()
    solution = infer(ground(rules, predicates_of(None, observed, targets), PslSettings(task_rules=52)))
    assert solution.report.blocks == 8 and solution.report.rounds > 1 and solution.report.components == 2
    assert_exact(solution, observed, targets)
    assert infer(solution.grounding, start=solution).report.rounds <= solution.report.rounds


def test_ground_rules_that_would_not_fit_in_the_process_move_to_spark(spark, monkeypatch):
    monkeypatch.setattr(grounding, "memory_capacity", lambda: 100)
    rules, observed, targets = same_people()
    settings = PslSettings(task_rules=250, tolerance=5e-5)
    solution = infer(ground(rules, predicates_of(None, observed, targets), settings, spark))
    assert solution.results.spark is spark and solution.report.blocks == 2
    assert_exact(solution, observed, targets)


def test_a_variable_may_stand_twice_and_integers_compare_as_numbers():
    pairs = pa.table({"a": [2, 9, 10, 10], "b": [2, 10, 9, 3]})
    rules = "1: Near(A, A) -> Far(A, A) ^2  1: Near(A, B) & A % B -> Far(A, B) ^2  0.001: !Far(A, B) ^2"
    values = infer(ground(rules, [Predicate("Near", pairs), Predicate("Far", targets=pairs)])).values("Far")
    assert {(row["a"], row["b"]) for row in values.to_pylist() if row["value"] > 0.5} == {(2, 2), (9, 10)}


@pytest.mark.parametrize(("mode", "value"), [("skip", 1), ("false", 0.5)])
def test_an_unlisted_target_is_skipped_or_false(mode, value):
    data = [Predicate("Smokes", targets=table(None, [["ann"]], 1))]
    rules = "1: Smokes(A) -> Smokes('cy') ^2  1: Smokes(A) >= 1 ^2"
    solution = infer(ground(rules, data, PslSettings(missing_targets=mode)))
    assert solution.values("Smokes")["value"].to_pylist() == pytest.approx([value], abs=1e-3)


def test_learning_needs_true_and_false_targets():
    people = table(None, [["ann"], ["bob"]], 1)
    with pytest.raises(InputError, match="both a true"):
        learn_weights(ground("1: !Smokes(A)", [Predicate("Smokes", targets=people, truth=people)]))


def test_a_rule_that_would_explode_is_refused_with_its_count():
    things = pa.table({"id": range(10_000)})
    with pytest.raises(LimitError, match=r"Big\(A\) & Big\(B\) & Big\(C\).*about 1,000,000,000,000 rows.*max_ground"):
        ground("1: Big(A) & Big(B) & Big(C) -> Big(A)", [Predicate("Big", targets=things)])


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ("1: !Smoke(A)", "unknown predicate SMOKE. Did you mean 'SMOKES'"),
        ("1: !Smokes(A, B)", "2 argument.*arity is 1"),
        ("Smokes(+A) = 1 . {A: Smokes(A)}", "filter cannot use targets"),
        ("1: Smokes(A) -> Smokes('cy')", r"needs Smokes\('cy'\), which is neither observed nor a target"),
        ("Smokes(+A) >= 1.5 . Smokes(A) <= 0.5 .", r"contradictory.*>= 1.5.*<= 0.5.*around Smokes\("),
    ],
)
def test_mistakes_in_rules_are_named(rule, message):
    with pytest.raises(RuleError, match=message):
        infer(ground(rule, [Predicate("Smokes", targets=table(None, [["ann"], ["bob"]], 1))]))


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([["bob", 1.5]], r"Smokes\('bob'\) has a value that is not a number in \[0, 1\]"),
        ([["ann", 1]], r"Smokes\('ann'\) is both observed and a target"),
        ([["bob", 1], ["bob", 0]], "listed twice with different values"),
    ],
)
def test_mistakes_in_data_are_named(rows, message):
    with pytest.raises(InputError, match=message):
        ground("1: !Smokes(A)", [Predicate("Smokes", table(None, rows, 1, valued=True), table(None, [["ann"]], 1))])
