import json

import pytest

from kglib.errors import LimitError, RuleError
from kglib.psl import format_rules, parse_rules, quote
from kglib.psl.model_file import read_model
from kglib.psl.rules import Constant


def distance(text):
    [rule] = parse_rules(text)
    [form] = rule.forms
    return form.constant, sorted((s.atom.predicate, s.coefficient) for s in form.summands), form.equality


@pytest.mark.parametrize(
    "text",
    [
        "1: A(X) & !B(X) -> C(X) | D(X)",
        "1: A(X) && ~B(X) >> C(X) || D(X) ^1",
        "1.0 : c(X) | d(X) <- a(X) & !b(X)",
        "1e0: C(X) | D(X) << (A(X) & !!!B(X)) // why",
        "# first\n1: !A(X) | B(X) /* or */ | C(X)\n  | D(X)",
        "1: A(X) - B(X) <= C(X) + D(X)",
        "1: 2 * (C(X) + D(X)) / 2 + @Min[1, 3] B(X) >= @Max[0.5, 1] * A(X)",
    ],
)
def test_every_spelling_means_the_same(text):
    assert distance(text) == (0, [("A", 1), ("B", -1), ("C", -1), ("D", -1)], False)


@pytest.mark.parametrize(
    ("sign", "meaning"), [("!=", "!="), ("~=", "!="), ("-", "!="), ("==", "="), ("%", "<"), ("^", "<")]
)
def test_comparisons(sign, meaning):
    [rule] = parse_rules(f"1: A(X, Y) & (X {sign} Y) -> B(X) ^2")
    assert rule.squared and [literal.atom.operator for literal in rule.forms[0].conditions] == [meaning]


def test_rules_survive_being_written_out():
    awkward = 'it\'s "a\\b"\t/* {x} */ é\n'
    rules = parse_rules(f"A(X, +Y) / |Y| = 1 . {{Y: B(Y) || !C(X, Y)}}\nB({quote(awkward)}) .\n2: !B(X)\nB(X) -> D(X).")
    assert [rule.weight for rule in rules] == [None, None, 2, None]
    assert rules[1].forms[0].summands[0].atom.arguments == (Constant(awkward),)
    assert parse_rules(format_rules(rules)) == rules


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1: !A(X)\n2: A(X) & -> B(X)", "line 2, column 11: unexpected '->'"),
        ("1: A(X) ? B(X)", "line 1, column 9: unexpected '\\?'"),
        ("1: A(X) -> B(X", "column 14: the rule is unfinished"),
        ("1: A(X) -> B(3)", "needs quotes"),
        ("1: A(X) -> B(Y)", "column 14: the variable Y is unbound"),
        ("1: A(X) & X != Z -> B(X)", "the variable Z is unbound"),
        ("A(X) -> B(X)", "starts with a weight"),
        ("-1: !A(X)", "0 or more"),
        ("1: !A(X) ^3", "exponent"),
        ("1: A(X) | B(X) -> C(X)", "several rules"),
        ("1: A(X) * B(X) <= 1", "must be linear"),
        ("A(X) / 0 = 1 .", "divides by zero"),
        ("A(X, +Y) = |X| .", "needs a sum variable"),
        ("A(X, +Y) = 1 . {Y: B(Y, Z)}", "the variable Z is unbound"),
    ],
)
def test_mistakes_are_named(text, message):
    with pytest.raises(RuleError, match=message):
        parse_rules(text)


def test_absurd_nesting_is_refused():
    with pytest.raises(LimitError):
        parse_rules("1: " + "(" * 10_000 + "A(X)" + ")" * 10_000)


def test_every_public_example_parses(shared_data):
    models = sorted((shared_data / "psl-examples").glob("*/*.json"))
    assert len(models) == 13
    assert all(read_model(path).rules for path in models)
    for path in (shared_data / "psl-examples").glob("*/*.psl"):
        rules = parse_rules(path.read_text())
        assert rules and parse_rules(format_rules(rules)) == rules


def test_json_may_have_comments_single_quotes_and_trailing_commas(tmp_path):
    (tmp_path / "m.json").write_text(
        """\ufeff{"rules": ["1: A(X) -> A('#, ]//') ^2", # one
            '1: !A("it\\'s")', /* two */ ], // end
        "predicates": {"A": {"arity": 1, "targets": {"infer": [[1.50],]}}},}"""
    )
    model = read_model(tmp_path / "m.json")
    assert format_rules(model.rules) == "1.0: A(X) -> A('#, ]//') ^2\n1.0: !A(\"it's\")\n"
    assert model.predicates[0].targets.entries("infer") == [["1.50"]]
    assert list(model.phase_rules) == ["infer"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"options": {"inference.relax": True}}, "option inference.relax"),
        ({"predicates": {"A/1": {"target": []}}}, "Did you mean 'targets'"),
        ({"predicates": {"A": {}}}, "one arity"),
        ({"predicates": {"A/1": {"arity": 2}}}, "one arity"),
        ({"predicates": {"A/1": {"function": "my.Similarity"}}}, "my.Similarity"),
        ({"rules": ["1: !B(X)"]}, "unknown predicate B"),
        ({"rules": ["1: !A(X, Y)"]}, "its arity is 1"),
        ({"rules": ["1: !A(X)", "1: A(X) &"]}, "rule 2 of m.json, line 1, column 9"),
        ('{\n"rules" []}', "line 2, column 9"),
        ('{"predicates": {"A/1": {}, "A/1": {}}}', "'A/1' twice"),
    ],
)
def test_mistakes_in_a_model_are_named(tmp_path, change, message):
    text = change if isinstance(change, str) else json.dumps({"predicates": {"A/1": {}}} | change)
    (tmp_path / "m.json").write_text(text)
    with pytest.raises(RuleError, match=message):
        read_model(tmp_path / "m.json")


@pytest.mark.parametrize(
    "option",
    ["admmreasoner.stepsize", "gridsearch.weights", "gpp.maxiterations", "hyperband.survival", "inference.relax"],
)
def test_an_option_that_only_tunes_the_reference_is_passed_over(tmp_path, option):
    (tmp_path / "m.json").write_text(json.dumps({"options": {option: False}, "predicates": {"A/1": {}}}))
    assert read_model(tmp_path / "m.json").ignored == [f"the option {option}"]
