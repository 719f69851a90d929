"""A schema's way through the jobs."""

import shutil

import pandas as pd
import pyarrow as pa
import pytest

from kglib import Completer, Model
from kglib.example import COUNTRIES, world
from kglib.nightly.job import nightly
from tests.nightly.nights import QUICK

PARTS = ["head", "relation", "tail"]
NAMESPACE = "<http://rdf.freebase.com/ns/"
ONTOLOGY = """
:born_in rdfs:domain :Person ; rdfs:range :City ; a owl:FunctionalProperty .
:nationality rdfs:range :Country . :located_in a owl:AsymmetricProperty . :Town rdfs:subClassOf :City .
:Person owl:hasKey (:born_in) . :Japan a :Country .
:Shape sh:targetClass :Person ; sh:property [ sh:path :speaks ; sh:maxCount 2 ] .
"""


def typed_world():
    facts = [*world().train, *world().valid]
    facts += [(head, "type", "Person") for head in {head for head, relation, _ in facts if relation == "speaks"}]
    facts += [(city, "type", "Town") for _, cities in COUNTRIES.values() for city in cities]
    return facts + [(country, "type", "Country") for country in COUNTRIES if country != "Japan"]


@pytest.fixture(scope="module")
def planted():
    facts = typed_world()
    person, _, city = next(fact for fact in facts if fact[1] == "born_in" and fact[2] in COUNTRIES["Kenya"][1])
    unborn = min({f[0] for f in facts if f[2] == "Person"} - {f[0] for f in facts if f[1] == "born_in"})
    return {
        (person, "born_in", "Oaxaca"): "born_in a owl:FunctionalProperty",
        (unborn, "born_in", "Japan"): "born_in rdfs:range City",
        (person, "nationality", city): "nationality rdfs:range Country",
        ("France", "located_in", "Lyon"): "located_in a owl:AsymmetricProperty",
    }


@pytest.fixture(scope="module")
def run(spark, example_run, planted, turtle, tmp_path_factory):
    """The example's model on its graph with types, a few errors and a schema."""
    folder = shutil.copytree(str(example_run), tmp_path_factory.mktemp("schema") / "run")
    facts = pd.DataFrame([*typed_world(), *planted], columns=PARTS)
    Model.load(spark, folder).update(facts, schema=turtle(ONTOLOGY))
    return folder


def facts_of(rows):
    return [tuple(row[part] for part in PARTS) for row in rows]


def test_violations_head_an_audit_of_any_budget(run, planted):
    rows = Model.open(run).audit(budget=20).to_pylist()
    first, rest = rows[: len(planted)], rows[len(planted) :]
    assert dict(zip(facts_of(first), (row["violation"] for row in first), strict=True)) == planted
    assert not any(row["accepted"] for row in first)
    assert [row["violation"] for row in rest] == [None] * len(rest)
    assert 2 < len(rest) < 100
    by_rule = {row["violation"].split()[-1]: row for row in first}
    assert "Japan is of type Country, not City" in by_rule["City"]["evidence"]
    assert by_rule["owl:FunctionalProperty"]["alternative"] in COUNTRIES["Kenya"][1]


def test_no_job_accepts_a_fact_that_breaks_the_schema(run, planted):
    model, (person, _, _) = Model.open(run), next(iter(planted))
    asked = [(person, "born_in", "Tokyo"), (person, "nationality", "Tokyo"), ("Tokyo", "type", "Country")]
    verdicts = model.score(pa.Table.from_pylist([dict(zip(PARTS, fact, strict=True)) for fact in asked])).to_pylist()
    assert dict(zip(facts_of(verdicts), (row["violation"] for row in verdicts), strict=True)) == dict(
        zip(
            asked,
            ["born_in a owl:FunctionalProperty", "nationality rdfs:range Country", "types are closed"],
            strict=True,
        )
    )
    assert not any(row["accepted"] or row["plausible"] or row["probability"] > 1e-6 for row in verdicts)
    [answer] = model.ask(*asked[1])
    assert answer.probability < 1e-6 and answer.evidence.startswith("breaks the schema's `nationality rdfs:range")
    gaps = Model.open(run, settings={"predict.precision": 0.6}).predict().to_pandas()
    accepted = pd.concat([pd.DataFrame(typed_world(), columns=PARTS), gaps[gaps.accepted][PARTS]])
    counts = accepted.groupby(["relation", "head"]).size()
    assert (counts["born_in"].max(), counts["speaks"].max()) == (1, 2)
    assert gaps.accepted.sum() > 50 and "type" not in set(gaps.relation)


def test_a_rule_of_the_users_never_concludes_a_type(run):
    rules = "works_for(X, K) -> type(K, 'Country') ."
    model = Model.open(run, settings={"joint.rules": rules, "predict.include": ["works_for"]})
    gaps = model.predict().to_pandas()
    assert len(gaps) and not gaps.accepted.any()
    assert gaps.evidence.str.contains("—type→ Country (not stored)", regex=False).all()


def test_spark_gives_the_same_audit_and_a_new_graph_keeps_the_schema(spark, cli, run, planted, tmp_path, monkeypatch):
    copy = shutil.copytree(run, tmp_path / "run")
    (tmp_path / "new.tsv").write_text("".join("\t".join(fact) + "\n" for fact in [*typed_world(), *planted]))
    code, printed = cli("ingest", "--triples", tmp_path / "new.tsv", "--out", copy)
    assert code == 0 and "1 owl:hasKey (as on Person)" in printed and "6 stored facts" in printed
    assert "owl:hasKey\tnot supported\thttp://e/Person" in next(copy.glob("graph-*/unused-axioms.tsv")).read_text()
    monkeypatch.setenv("KGLIB_ENGINE", "spark")
    rows = Model.load(spark, copy).audit(budget=5).collect()
    assert set(facts_of(rows[: len(planted)])) == set(planted)


def test_a_dump_brings_its_own_schema_and_its_literals_are_checked(spark, tmp_path):
    lines = [
        *(f"m.{name} type.object.type people.person" for name in ("ann", "bob")),
        "m.rome type.object.type location.city",
        "m.ann people.person.born_in m.rome",
        "m.rome location.city.natives m.ann",
        "m.bob people.person.born_in m.ann",
        "m.untyped people.person.born_in m.nowhere",
        *(f'm.ann people.person.height "{height}"' for height in (1.6, 1.7)),
        'm.bob people.person.height "1.8"',
        'm.rome people.person.height "21"',
        'm.01 type.object.id "/location/city/natives"',
        'm.02 type.object.id "/location/city"',
        "m.01 type.property.schema m.02",
        "people.person.born_in type.property.reverse_property location.city.natives",
        'people.person.height type.property.unique "true"',
        "people.person.height type.property.schema people.person",
    ]
    terms = [[term if term[0] == '"' else f"{NAMESPACE}{term}>" for term in line.split()] for line in lines]
    (tmp_path / "dump.nt").write_text("".join("\t".join([*line, ".\n"]) for line in terms))
    model = Completer(spark).fit(tmp_path / "dump.nt", path=tmp_path / "run")
    rows = Model.open(tmp_path / "run").audit().to_pylist()
    assert [(*fact, row["violation"]) for fact, row in zip(facts_of(rows), rows, strict=True) if row["violation"]] == [
        ("/m/bob", "/people/person/born_in", "/m/ann", "/location/city/natives schema /location/city"),
        ("/m/rome", "/people/person/height", "21", "/people/person/height schema /people/person"),
        ("/m/ann", "/people/person/height", "1.6", "/people/person/height unique true"),
        ("/m/ann", "/people/person/height", "1.7", "/people/person/height unique true"),
    ]
    assert model.run.graph.summary["input"]["reverse_properties"] == {
        "/location/city/natives": "/people/person/born_in"
    }


def test_mined_constraints_come_with_their_exceptions(cli, run, planted, tmp_path):
    for _ in range(2):  # the second result replaces the first
        assert cli("constraints", "--run", run, "--out", tmp_path / "mined")[0] == 0
    text = (tmp_path / "mined" / "schema.ttl").read_text()
    assert "<born_in> rdfs:domain <Person> ." in text and "<born_in> a owl:FunctionalProperty ." in text
    assert "<speaks> a owl:FunctionalProperty" not in text
    exceptions = pd.read_csv(tmp_path / "mined" / "exceptions" / "table.tsv", sep="\t").to_dict("records")
    found = {(fact, row["violation"]) for fact, row in zip(facts_of(exceptions), exceptions, strict=True)}
    assert {
        (fact, title.replace("City", "Town")) for fact, title in planted.items() if fact[1] != "located_in"
    } <= found


@pytest.mark.slow
def test_types_among_the_attributes_are_mined_and_break_nothing(spark, example_run, turtle, tmp_path):
    model = Model.load(spark, shutil.copytree(str(example_run), tmp_path / "run"))
    facts = pd.DataFrame(typed_world(), columns=PARTS)
    are_people = facts["tail"] == "Person"
    types = facts[are_people].set_axis(["entity", "attribute", "value"], axis=1)
    model.update(facts[~are_people], attributes=types).constraints(tmp_path / "mined")
    assert "<born_in> rdfs:domain <Person> ." in (tmp_path / "mined" / "schema.ttl").read_text()
    model.update(facts[~are_people], attributes=types, schema=turtle(":Person owl:disjointWith :Town ."))
    assert model.run.graph.summary["schema"]["violating_values"] == 0


@pytest.mark.slow
def test_a_value_that_stays_wrong_is_not_tracked_as_removed(spark, turtle, tmp_path):
    rows = [("Tom Alder", "height", "1.6", None), ("Tom Alder", "height", "1.7", None)]
    rows += [("Ada Oak", "height", "2", datatype) for datatype in (None, "http://www.w3.org/2001/XMLSchema#integer")]
    values = pd.DataFrame(rows, columns=["entity", "attribute", "value", "datatype"])
    given = {"attributes": values, "schema": turtle(":height a owl:FunctionalProperty ."), "settings": QUICK}
    for facts in (world().train, [*world().train, *world().valid]):
        summary = nightly(spark, pd.DataFrame(facts, columns=PARTS), tmp_path / "store", **given)
    assert summary["schema"]["violating_values"] == 2
    assert not any(band["removed"] for band in summary["track_record"]["suspects"])
