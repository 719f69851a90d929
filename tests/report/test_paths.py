from kglib.graph.edge_types import backward, forward
from kglib.graph.wording import chain_text
from kglib.report.paths import Drawing, Path, draw

ADA, ODD = "Ada (poet)", "A; B —x→ C"


def item(text, *facts):
    return {"text": text, "steps": [dict(zip(("head", "relation", "tail"), fact, strict=True)) for fact in facts]}


def test_a_path_takes_its_place_in_the_text_whatever_the_names_hold():
    chain = chain_text([ADA, ODD, "Paris"], ["knows", "born in"], [forward(0), backward(1)])
    cited = item(f"like others: {chain} (right 3 times in 4)", ("q1", "knows", ODD), ("Paris", "p2", ODD))
    path = Path("q1", [("knows", False, ODD), ("p2", True, "Paris")])
    assert draw(cited, {"q1": ADA, "p2": "born in"}) == Drawing("like others:", [path], "(right 3 times in 4)")


def test_a_single_fact_is_drawn_in_the_direction_of_its_text():
    cited = item(chain_text(["b", "a"], ["r"], [backward(0)]), ("a", "r", "b"))
    assert draw(cited, {}).paths == [Path("b", [("r", True, "a")])]


def test_facts_that_the_text_does_not_spell_follow_it():
    assert draw(item("a rule"), {}) == Drawing("a rule", [], "")
    apart = draw(item("a rule", ("a", "r", "b"), ("c", "s", "d")), {})
    assert apart == Drawing("a rule", [Path("a", [("r", False, "b")]), Path("c", [("s", False, "d")])], "")
