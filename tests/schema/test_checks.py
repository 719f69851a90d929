"""The checks against pySHACL and against a slow reasoner, on random graphs."""

import random
from itertools import product
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pytest

from benchmarks.shacl_peer import reported
from kglib.graph.edge_types import forward
from kglib.graph.wording import Edge
from kglib.ranking.evidence import EVIDENCE_ITEM
from kglib.schema.checker import Checker
from kglib.schema.enforcing import blame_violations, refuse_violations
from kglib.schema.known_facts import KnownFacts
from kglib.spark.table import LocalTable
from tests.graphs import index_of

ENTITIES = [*(f"e{number}" for number in range(12)), "_:b1", "_:b2"]
RELATIONS = ["p", "q", "r", "s", "t", "u"]
HIERARCHY = ":B rdfs:subClassOf :A . :C rdfs:subClassOf :B ."
ABOVE = {"A": {"A"}, "B": {"A", "B"}, "C": {"A", "B", "C"}, "D": {"D"}}
SHAPES = """
:S1 sh:targetClass :B ; sh:property [ sh:path :p ; sh:class :A ; sh:maxCount 1 ],
    [ sh:path [ sh:inversePath :q ] ; sh:maxCount 2 ; sh:nodeKind sh:IRI ] .
:S2 sh:targetSubjectsOf :r ; sh:property [ sh:path :r ; sh:or ([ sh:class :C ] [ sh:class :D ]) ] .
:S3 sh:targetObjectsOf :s ; sh:property [ sh:path [ sh:inversePath :s ] ; sh:class :B ; sh:maxCount 1 ] .
:D a rdfs:Class, sh:NodeShape ; sh:property [ sh:path :t ; sh:nodeKind sh:BlankNodeOrLiteral ],
    [ sh:path :u ; sh:maxCount 0 ; sh:deactivated true ] .
"""
ONTOLOGY = """
:p rdfs:range :B ; a owl:InverseFunctionalProperty ; owl:propertyDisjointWith :t . :q rdfs:subPropertyOf :p .
:r a owl:SymmetricProperty, owl:FunctionalProperty, owl:IrreflexiveProperty .
:s a owl:TransitiveProperty, owl:IrreflexiveProperty ; owl:inverseOf :u .
:t a owl:AsymmetricProperty ; rdfs:domain [ owl:unionOf (:C :D) ] . :B owl:disjointWith :D .
"""


def random_facts(seed, count):
    draw = random.Random(seed)
    facts = {(draw.choice(ENTITIES), relation, draw.choice(ENTITIES)) for relation in RELATIONS * count}
    facts |= {(draw.choice(ENTITIES), "type", name) for name in [*ABOVE] * 3}
    return sorted(facts | {(entity, "other", entity) for entity in ENTITIES})


def inconsistencies(facts, types=None):
    """What `ONTOLOGY` finds wrong, the slow way. Domains and ranges see the types of `types`, if that is given."""
    pairs = {name: {(head, tail) for head, own, tail in facts if own == name} for name in [*RELATIONS, "type"]}
    p, t = pairs["p"] | pairs["q"], pairs["t"]
    r = pairs["r"] | {pair[::-1] for pair in pairs["r"]}
    s = pairs["s"] | {pair[::-1] for pair in pairs["u"]}
    links = set(s)
    while more := {(a, d) for (a, b), (c, d) in product(s, s) if b == c} - s:
        s |= more

    def classes(entity, source):
        return {above for head, own, tail in source if (head, own) == (entity, "type") for above in ABOVE[tail]}

    def conflicts(entity, wanted):
        own = classes(entity, types or facts)
        return not own & wanted and bool(own - set().union(*(ABOVE[name] for name in wanted)))

    return {
        *(("range", pair) for pair in p if conflicts(pair[1], {"B"})),
        *(("domain", pair) for pair in t if conflicts(pair[0], {"C", "D"})),
        *(("two heads", one, other) for one, other in product(p, p) if one[1] == other[1] and one != other),
        *(("two tails", one, other) for one, other in product(r, r) if one[0] == other[0] and one != other),
        *(("loop", pair) for pair in r if pair[0] == pair[1]),
        *(("cycle", pair) for pair in links if pair[::-1] in s),
        *(("both ways", pair) for pair in t if pair[::-1] in t),
        *(("both", pair) for pair in p & t),
        *(("disjoint", entity) for entity in ENTITIES if classes(entity, facts) >= {"B", "D"}),
    }


def ids_of(index, facts):
    parts = zip(("head", "relation", "tail"), zip(*facts, strict=True), strict=True)
    return [index.dictionary(part).find_all(pa.array(names)) for part, names in parts]


def enforced(step, checker, facts, seed):
    """The result of `blame_violations` or `refuse_violations` for random beliefs, on several partitions."""
    beliefs = np.random.default_rng(seed).uniform(0.5, 1, len(facts))
    columns = dict(zip(["head_id", "relation_id", "tail_id"], ids_of(checker.index, facts), strict=True))
    columns |= {"row": np.arange(len(facts)), "probability": beliefs, "score": beliefs, "accepted": beliefs > 0}
    texts = ["evidence", "error_kind", "alternative", "replaces"]
    columns |= dict.fromkeys(texts, pa.nulls(len(facts), pa.string()))
    columns["evidence_items"] = pa.nulls(len(facts), pa.list_(EVIDENCE_ITEM))
    schema, graph = SimpleNamespace(open=lambda _: checker), SimpleNamespace(open=lambda: checker.index)
    rows = step(LocalTable(pa.table(columns)).repartition(3), schema, graph, 10**6).collect().sort_by("row")
    assert rows["accepted"].to_pylist() == rows["violation"].is_null().to_pylist()
    return rows.to_pylist(), beliefs


@pytest.mark.parametrize("seed", range(6))
def test_violations_are_those_of_pyshacl(seed, translated, turtle, tmp_path):
    facts = random_facts(seed, 20)
    schema, unused = translated(HIERARCHY + SHAPES, facts)
    checker, found = Checker(index_of(facts, tmp_path), schema), set()
    for check, rows in checker.violations(*ids_of(checker.index, facts)):
        for head, relation, tail in (facts[row] for row in rows):
            entity, end = (tail, "tail") if check.rule.steps[0].backward else (head, "head")
            found.add(("count", entity, relation, end) if check.between_facts else ("fact", head, relation, tail))
    assert found == reported(facts, turtle(HIERARCHY + SHAPES).read_text(), "http://e/")
    assert {violation[0] for violation in found} == {"count", "fact"}
    steps, listed = {rule.title: rule.steps[0] for rule in schema.rules}, set()
    for (head, relation, tail), row in zip(facts, enforced(blame_violations, checker, facts, seed)[0], strict=True):
        for title in row["violation"].split("; ") if row["violation"] else []:
            entity, end = (tail, "tail") if steps[title].backward else (head, "head")
            listed.add(("count", entity, relation, end) if "maxCount" in title else ("fact", head, relation, tail))
    assert listed == found
    assert [row.reason for row in unused] == ["in a deactivated shape"]


@pytest.mark.parametrize("seed", range(6))
def test_an_audit_keeps_the_most_believable_facts_that_fit(seed, translated, tmp_path):
    facts = random_facts(seed, 9)
    checker = Checker(index_of(facts, tmp_path), translated(HIERARCHY + ONTOLOGY, facts)[0])
    rows, beliefs = enforced(blame_violations, checker, facts, seed)
    kept = []
    for row in np.argsort(-beliefs):
        if not inconsistencies([*kept, facts[row]], types=facts):
            kept.append(facts[row])
    assert {fact for fact, row in zip(facts, rows, strict=True) if row["accepted"]} == set(kept) < set(facts)
    assert all(row["probability"] <= 0.5 and row["error_kind"] for row in rows if row["violation"])
    assert all(row["probability"] >= 0.5 for row in rows if not row["violation"])


@pytest.mark.parametrize("seed", range(6))
def test_accepted_predictions_add_no_violation(seed, translated, tmp_path):
    stored = []
    for fact in random_facts(seed, 5):
        stored += [] if inconsistencies([*stored, fact], types=random_facts(seed, 5)) else [fact]
    stored += [("x", relation, f"y{relation}") for relation in RELATIONS if relation not in {f[1] for f in stored}]
    stored = [fact for fact in stored if not inconsistencies([fact], types=stored)]
    checker = Checker(index_of(stored, tmp_path), translated(HIERARCHY + ONTOLOGY, stored)[0])
    absent = [fact for fact in random_facts(seed + 100, 20) if fact not in stored and fact[1] in RELATIONS]
    refused = checker.refused(*ids_of(checker.index, absent)).tolist()
    assert refused == [bool(inconsistencies([*stored, fact])) for fact in absent]
    rows, beliefs = enforced(refuse_violations, checker, absent, seed)
    kept = list(stored)
    for row in np.argsort(-beliefs):
        if not inconsistencies([*kept, absent[row]]):
            kept.append(absent[row])
    assert {fact for fact, row in zip(absent, rows, strict=True) if row["accepted"]} == set(kept) - set(stored)
    assert sum(refused) < sum(not row["accepted"] for row in rows) < len(rows)


def test_a_type_may_only_follow_from_a_stored_one(translated, tmp_path):
    facts = [("x", "type", "B"), ("y", "type", "A"), ("z", "type", "C")]
    checker = Checker(index_of(facts, tmp_path), translated(HIERARCHY, facts)[0])
    asked = [("x", "type", "A"), ("x", "type", "B"), ("x", "type", "C"), ("y", "type", "B")]
    heads, relations, tails = ids_of(checker.index, asked)
    assert checker.refused(heads, relations, tails).tolist() == [False, False, True, True]
    [breach] = checker.breaches(Edge(heads[3], forward(relations[3]), tails[3]), KnownFacts(checker.index.graph))
    assert breach.title == "types are closed"


def test_the_class_hierarchy_may_be_among_the_facts(translated, tmp_path):
    facts = [("x", "p", name.lower()) for name in "ABCD"] + [(name.lower(), "type", name) for name in "ABCD"]
    facts += [("B", "subclass_of", "A"), ("C", "subclass_of", "B"), ("B", "subclass_of", "B")]
    checker = Checker(index_of(facts, tmp_path), translated(":p rdfs:range :B .", facts)[0])
    assert np.flatnonzero(checker.refused(*ids_of(checker.index, facts))).tolist() == [facts.index(("x", "p", "d"))]
