"""What is written for a triple store loads into Oxigraph, and leaves exactly the expected graph."""

import random
from urllib.parse import unquote

import pandas as pd
import pyarrow as pa
import pytest
from pyoxigraph import NamedNode, Quad, RdfFormat, Store

from benchmarks.dump_writer import dump_fact, write_dump
from kglib import Model
from kglib.errors import SettingsError
from kglib.example import world
from kglib.io.iris import FREEBASE, Iris
from kglib.io.locations import locate
from kglib.io.readers.settings import InputSettings
from kglib.io.readers.sources import read_triples
from kglib.io.tables import write_table
from kglib.settings import load_settings
from kglib.spark.table import LocalTable
from tests.nightly.nights import PARTS, write_facts

BASE = "https://example.org/graph/"
IN_TABLE = Iris(is_rdf=False, is_freebase=False, base=BASE)


def store_of(text):
    store = Store()
    store.load(text, RdfFormat.N_TRIPLES)
    return store


def facts_of(store):
    return {tuple(unquote(term.value.removeprefix(BASE)) for term in quad.triple) for quad in store}


def quads(facts):
    return {Quad(*map(NamedNode, fact)) for fact in facts}


@pytest.fixture
def exported(cli, tmp_path):
    """Makes a run of a dump and given predictions, and exports it with decisions. Gives the files and the messages."""

    def export(dump, predictions, decisions, *more):
        run = tmp_path / "run"
        assert cli("ingest", "--triples", dump, "--out", run)[0] == 0
        rows = pd.DataFrame([(*fact, flag) for fact, flag in predictions.items()], columns=[*PARTS, "accepted"])
        write_table(LocalTable(pa.Table.from_pandas(rows)), locate(run / "predictions"))
        lines = [(*PARTS, "decision"), *((*fact, decision) for fact, decision in decisions.items())]
        options = "--run", run, "--decisions", write_facts(tmp_path / "decisions.tsv", lines), *more
        results = [cli("export", *options, "--out", tmp_path / kind, "--format", kind) for kind in ("nt", "sparql")]
        assert [code for code, _ in results] == [0, 0], results
        files = tmp_path / "nt" / "table.nt", tmp_path / "sparql" / "update.ru"
        return *(file.read_text(encoding="utf-8") for file in files), results[1][1]

    return export


def test_any_name_becomes_its_own_valid_iri():
    draw, letters = random.Random(0), [*"ab %<>\"'{}|^`\\#?/:.;\t@é😀\u202e", "%20", "\\u003e", "_:", "> } ; DROP ALL"]
    names = sorted({"n" + "".join(draw.choices(letters, k=draw.randrange(6))) for _ in range(600)})
    names += ["_:b1", "HP:0001", "javascript:alert(1)", "..", "http://example.org/a b", "<x>", "007"]
    facts = {(name, draw.choice(names), draw.choice(names)) for name in names}
    lines = "\n".join(line for fact in facts for line in IN_TABLE.statements(*fact))
    updated = Store()
    updated.update(f"INSERT DATA {{ {lines} }}")
    assert facts_of(store_of(lines)) == facts_of(updated) == facts


def test_iris_in_a_table_stay_as_they_are():
    fact = "<http://a.org/x%20y>", "urn:p:1", "https://a.org/Zoë#it"
    assert IN_TABLE.statements(*fact) == ["<http://a.org/x%20y> <urn:p:1> <https://a.org/Zoë#it> ."]


def test_the_base_is_checked_and_ends_in_a_separator():
    assert load_settings(None, {"output.base_iri": "http://a.org/graph"}).output.base_iri == "http://a.org/graph/"
    with pytest.raises(SettingsError, match="absolute IRI"):
        load_settings(None, {"output.base_iri": "my graph"})


def test_a_folded_fact_may_walk_a_property_backwards():
    lines = Iris.of({"format": "tsv"}, FREEBASE).statements("/m/01", "^/a/event/who./a/event/what", "/m/02")
    facts = [line.replace(FREEBASE, "").split()[:3] for line in lines]
    assert [fact[1:] for fact in facts] == [
        ["<a.event.who>", "<m.01>"],
        ["<a.event.what>", "<m.02>"],
        ["<type.object.type>", "<a.event>"],
    ]
    assert len({fact[0] for fact in facts}) == 1


def test_an_rdf_graph_gains_what_is_accepted_and_loses_what_people_rejected(exported, tmp_path):
    odd = [
        "http://a.org/Zoë",
        "http://a.org/a%20b?c=1&d='#e",
        "urn:x:(1);",
        "javascript:x",
        "http://a.org/no\u00a0break",
    ]
    people = [*odd, *(f"http://a.org/p{number}" for number in range(35))]
    spouse, knows, likes = (f"http://a.org/{name}" for name in ("spouse", "knows", "likes"))
    stored = {(people[number], spouse, people[number ^ 1]) for number in range(30)}  # a twin
    stored |= {(people[number], knows, people[number ^ 2]) for number in range(40) if number % 10 != 9}  # mostly
    stored |= {(people[number], likes, people[number + 5]) for number in range(20)}
    dump = "".join(f"{quad} .\n" for quad in quads(stored)) + f"_:b <{likes}> <{odd[0]}> .\n"
    (tmp_path / "dump.nt").write_text(dump, encoding="utf-8")
    sure, unsure, refused, vouched, both = ((name, likes, people[39]) for name in odd[::-1])
    wrong = [(odd[0], spouse, odd[1]), (odd[0], knows, odd[2]), (odd[4], likes, people[9])]

    def as_read(fact):
        return tuple(name.replace("\u00a0", " ") for name in fact)

    predictions = {as_read(sure): True, unsure: False, refused: True, vouched: False, both: True}
    decisions = dict.fromkeys([refused, *wrong], "reject") | dict.fromkeys([vouched, both], "accept")
    triples, update, printed = exported(tmp_path / "dump.nt", predictions | {("_:b", knows, odd[0]): True}, decisions)
    assert set(store_of(triples)) == quads([sure, vouched, both]) and len(triples.splitlines()) == 3
    store = store_of(dump)
    store.extend(quads([refused]))  # as an earlier night's file left it
    expected = set(store) - quads([*wrong, refused, wrong[0][::-1]]) | quads([sure, vouched, both])
    for _ in range(2):
        store.update(update)
        assert set(store) == expected
    assert "only its mirror was rejected" in update.splitlines()[0]
    assert "Left out 1 accepted facts about blank nodes" in printed and "Wrote 3 accepted facts, and 5 rej" in printed


def test_no_name_can_end_a_comment(exported, tmp_path):
    name, knows = r"http://a.org/x\u000ACLEAR", "http://a.org/knows"
    people = [name, *(f"http://a.org/p{number}" for number in range(39))]
    stored = [(people[number], knows, people[number ^ 2]) for number in range(40) if number % 10 != 9]
    dump = write_facts(tmp_path / "dump.tsv", stored)
    _, update, _ = exported(dump, {stored[1]: False}, {stored[0]: "reject"}, f"--set=output.base_iri={BASE}")
    assert "x%5C%5Cu000ACLEAR" in update.splitlines()[0] and "\\" not in update


@pytest.mark.slow
def test_a_freebase_dump_reads_back_with_the_changes(spark, exported, tmp_path):
    facts = [(f"p{number}", f"r{number % 12}", f"q{number * 7 % 60}") for number in range(120)]
    write_dump(facts, tmp_path / "dump.nt", bad_lines=0)
    new, wrong = [dump_fact(("p0", f"r{number}", "q59")) for number in range(12)], list(map(dump_fact, facts[1:13]))
    folded = {fact for fact in wrong if "." in fact[1]}
    triples, update, printed = exported(tmp_path / "dump.nt", dict.fromkeys(new, True), dict.fromkeys(wrong, "reject"))
    store = store_of((tmp_path / "dump.nt").read_bytes())
    store.update(update)
    assert set(store_of(triples)) <= set(store) and all(term.startswith(f"<{FREEBASE}") for term in triples.split()[:3])
    store.dump(tmp_path / "after.nt", RdfFormat.N_QUADS)
    after = read_triples(spark, tmp_path / "after.nt", InputSettings(format="freebase"), locate(tmp_path / "scratch"))
    assert set(map(tuple, after.facts.collect())) == {*map(dump_fact, facts), *new} - set(wrong) | folded
    assert folded and f"leaves {len(folded)} facts" in printed


def test_predict_writes_its_accepted_facts_under_the_base(cli, example_run, tmp_path):
    options = "predict", "--run", example_run, "--out", tmp_path / "out", "--format", "nt", "--set=predict.budget=200"
    code, printed = cli(*options)
    assert code == 3 and "output.base_iri" in printed and not (tmp_path / "out").exists()
    assert cli(*options, f"--set=output.base_iri={BASE}")[0] == 0
    rows = Model.open(example_run, settings={"predict.budget": 200}).predict().to_pandas()
    accepted = set(rows.query("accepted")[PARTS].itertuples(index=False, name=None))
    assert facts_of(store_of((tmp_path / "out" / "table.nt").read_bytes())) == accepted
    assert 0 < len(accepted) < len(rows)
    assert sorted(file.name for file in (tmp_path / "out").iterdir()) == ["_kglib.json", "table.nt"]


def test_spark_writes_the_same_update(spark, example_run, tmp_path, monkeypatch):
    settings, triples = {"output.base_iri": BASE}, pd.DataFrame(world().test[:40], columns=PARTS)
    rows = Model.open(example_run, settings=settings).score(triples, tmp_path / "here", "sparql")
    monkeypatch.setenv("KGLIB_ENGINE", "spark")
    Model.load(spark, example_run, settings=settings).score(triples, tmp_path / "there", "sparql")
    for name in ("here", "there"):
        store = Store()
        store.update((tmp_path / name / "update.ru").read_text())
        assert facts_of(store) == set(rows.query("accepted")[PARTS].itertuples(index=False, name=None)) != set()
