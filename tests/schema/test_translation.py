import pandas as pd
import pytest

from kglib.errors import InputError
from kglib.io.locations import locate
from kglib.io.readers.axioms import Axiom, read_axioms
from kglib.io.readers.settings import InputSettings
from kglib.io.readers.sources import read_triples
from kglib.schema.axioms import Names
from kglib.schema.rules import Rule, Step
from kglib.schema.translation import translate
from kglib.schema.vocabulary import Vocabulary

FACTS = [("a", relation, "b") for relation in ("mother", "parent", "child", "spouse")] + [("a", "type", "Person")]


def test_a_rule_covers_the_facts_that_entail_its_property(translated):
    text = """:mother rdfs:subPropertyOf :parent . :child owl:inverseOf :parent . :parent rdfs:range :Person .
        :spouse a owl:SymmetricProperty, owl:FunctionalProperty ."""
    schema, unused = translated(text, FACTS)
    assert schema.rules == [
        Rule("type", "", (Step("child", True), Step("mother"), Step("parent")), ("Person",)),
        Rule("max_count", "", (Step("spouse"), Step("spouse", True))),
    ]
    assert [rule.title for rule in schema.rules] == ["parent rdfs:range Person", "spouse a owl:FunctionalProperty"]
    assert {(rule.chain, rule.relation) for rule in schema.implications} == {
        ((Step("mother"),), "parent"),
        ((Step("child", True),), "parent"),
        ((Step("mother", True),), "child"),
        ((Step("parent", True),), "child"),
        ((Step("spouse", True),), "spouse"),
    }
    assert unused == []


def test_what_is_not_checked_is_listed(translated):
    text = """<http://e/> a owl:Ontology ; owl:imports <http://e/more> ; rdfs:comment "Ours" .
        :Person a owl:Class ; rdfs:subClassOf [ a owl:Restriction ; owl:onProperty :parent ; owl:minCardinality 1 ] .
        :uncle owl:propertyChainAxiom (:parent :brother) . :brother rdfs:range :Person . :age rdfs:range xsd:int .
        :parent <http://schema.org/rangeIncludes> :Person .
        :S sh:targetClass :Person ; sh:property [ sh:path :parent ; sh:minCount 1 ; sh:maxCount 2 ; sh:name "P" ],
            [ sh:path (:parent :parent) ; sh:maxCount 4 ], [ sh:path :spouse ; sh:maxCount 0 ; sh:deactivated true ] .
        :T sh:targetNode :a ; sh:property [ sh:path :child ; sh:class :Person ] ."""
    schema, unused = translated(text, FACTS, attributes=["age"])
    assert [rule.title for rule in schema.rules] == ["Person: parent sh:maxCount 2"]
    assert [(row.term, row.reason.split()[-1]) for row in unused] == [
        ("http://schema.org/rangeIncludes", "supported"),
        ("owl:Restriction", "supported"),
        ("owl:imports", "supported"),
        ("owl:minCardinality", "supported"),
        ("owl:onProperty", "supported"),
        ("owl:propertyChainAxiom", "supported"),
        ("rdfs:range", "read"),
        ("rdfs:range", "graph"),
        ("sh:class", "supported"),
        ("sh:maxCount", "shape"),
        ("sh:maxCount", "supported"),
        ("sh:minCount", "supported"),
        ("sh:targetNode", "supported"),
    ]
    assert {row.subject for row in unused if row.term == "sh:minCount"} == {"http://e/parent"}


def test_a_folded_relation_has_the_ends_of_its_parts(translated):
    text = """@prefix f: <http://rdf.freebase.com/ns/> .
        f:a.b.in f:type.property.schema f:a.b ; f:type.property.expected_type f:a.node ; f:type.property.unique "true" .
        f:a.c.back f:type.property.schema f:a.c ; owl:inverseOf f:a.node.out ; f:type.property.unique "false" .
        f:a.node.out f:type.property.unique "true" ; f:type.property.expected_type f:common.topic ."""
    folded = "/a/b/in./a/node/out"
    schema, unused = translated(text, [("x", folded, "y")])
    assert schema.rules == [
        Rule("type", "", (Step(folded, True),), ("/a/b",)),
        Rule("type", "", (Step(folded),), ("/a/c",)),
        Rule("max_count", "", (Step(folded),)),
    ]
    assert [row.value for row in unused] == ["/common/topic", "/a/node"]


def test_names_match_whole_or_by_their_last_part():
    names = Names(["http://e/p", "p", "born in", "bl:treats", "a:x", "b:x", "/film/genre", "http://other/q"])
    expected = {
        "http://e/p": "http://e/p",
        "http://f#p": "p",
        "file:///born%20in": "born in",
        "https://w3id.org/biolink/vocab/treats": "bl:treats",
        "file:///film/genre": "/film/genre",
        "http://e/x": "http://e/x",
        "http://e/q": "http://e/q",
    }
    assert {term: names(term) for term in expected} == expected


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("s.jsonld", '{\n"@graph": []}', "is not Turtle, RDF/XML or N-Triples"),
        ("s.owx", '<?xml version="1.0"?>\n<Ontology xmlns:r="http://w3.org/22-rdf-syntax-ns#"/>', "is not Turtle"),
        ("s.omn", "Prefix: : <http://e/>\nClass: Person\n", "is not Turtle"),
        ("s.ttl", "@prefix : <http://e/> .\n:a :b\n:c :d .", "line 3 is not valid turtle"),
        ("s.ttl", "@prefix : <http://e/> .\n:a :b :c .", "holds no axioms"),
        ("s.ttl", "", "holds no axioms"),
    ],
)
def test_a_file_that_is_no_schema_is_refused(tmp_path, name, content, message):
    (tmp_path / name).write_text(content)
    with pytest.raises(InputError, match=message):
        read_axioms(None, tmp_path / name, InputSettings())


def test_a_table_is_no_schema():
    with pytest.raises(InputError, match="cannot be a table"):
        read_axioms(None, pd.DataFrame({"head": ["a"]}), InputSettings())


def test_shapes_of_the_dump_and_of_the_schema_stay_apart(spark, turtle, tmp_path):
    shape = ":a :p :b . [] sh:targetClass :A ; sh:property [ sh:path :{} ; sh:maxCount {} ] ."
    in_dump = read_triples(spark, turtle(shape.format("p", 1)), InputSettings(), locate(tmp_path))
    tables = in_dump.read_axioms(), read_axioms(None, turtle(shape.format("q", 2)), InputSettings())
    statements = [Axiom(**row) for table in tables for row in table.to_pylist()]
    schema, _ = translate(statements, Vocabulary(["p", "q"], [], ["A"], None))
    assert sorted(rule.title for rule in schema.rules) == ["A: p sh:maxCount 1", "A: q sh:maxCount 2"]
    assert in_dump.summary["kept"] == {"facts": 1, "schema": 4}
