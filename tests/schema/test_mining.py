import pytest

from kglib.io.readers.axioms import parse_axioms
from kglib.schema.checks import Context
from kglib.schema.entity_types import EntityTypes
from kglib.schema.mining import as_turtle, mine_constraints
from kglib.schema.rules import Schema
from kglib.schema.translation import translate
from kglib.schema.vocabulary import Vocabulary
from tests.graphs import index_of


@pytest.mark.parametrize(
    "name", ["part of", "/a/b/c./d/e/f", "^/a/b/c./d/e/f", "http://e/é#p", "http://e/a b", "x:> . <y", "../up", "50%25"]
)
def test_a_proposed_schema_reads_back(name, tmp_path):
    tree = [(f"n{number}", name, f"n{number // 2}") for number in range(2, 200)]
    ring = [(f"n{number}", "next", f"n{(number + 1) % 50}") for number in range(50)]
    types = [(f"n{number}", "type", "Odd" if number % 2 else "Even") for number in range(200)]
    index = index_of([*tree, *ring, *types, ("n3", name, "n7")], tmp_path)
    names, typing = index.relations.names.array.to_pylist(), Schema([], type_relation="type")
    context = Context(index, typing, EntityTypes(index, typing))
    text = as_turtle((own, mine_constraints(context, number, 0)) for number, own in enumerate(names))
    schema, unused = translate(parse_axioms(text), Vocabulary(names, [], ["Odd", "Even"], "type"))
    found = {(rule.kind, *rule.steps[0], rule.limit) for rule in schema.rules}
    shared = [("type", False, 1), ("type", True, 1), ("max_count", False, 1), ("exclusion", False, 1)]
    assert found == {
        *((kind, name, *rest) for kind, *rest in [*shared, ("max_count", True, 2)]),
        *((kind, name, False, 1) for kind in ("acyclic", "irreflexive")),
        *((kind, "next", *rest) for kind, *rest in [*shared, ("max_count", True, 1)]),
    }
    assert {rule.allowed for rule in schema.rules if rule.kind == "type"} == {("Even", "Odd")}
    assert (unused, schema.implications) == ([], [])
    assert "no cycles: holds for 197 of 199 facts" in text
