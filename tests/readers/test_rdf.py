import gzip
import json
import random

import pyoxigraph as oxigraph
import pytest

from benchmarks.dump_writer import dump_entity, dump_fact, dump_lines, write_dump
from kglib.errors import InputError
from kglib.io.locations import locate
from kglib.io.readers.folding import masters_of
from kglib.io.readers.local import is_small_local
from kglib.io.readers.settings import InputSettings
from kglib.io.readers.sources import read_triples
from kglib.io.readers.statements import Kind

WORLD = [(f'p{number} "Zoë"', f"r{number % 12}", f'p{number * 7 % 300} "Zoë"') for number in range(400)]
TESTS = """
    PREFIX mf: <http://www.w3.org/2001/sw/DataAccess/tests/test-manifest#>
    SELECT ?kind ?file { ?test a ?kind ; mf:action ?file }
"""


def dump(*lines):
    def term(word):
        return word if word[0] == '"' else f"<http://rdf.freebase.com/ns/{word}>"

    return "".join("\t".join([*map(term, line.split()), ".\n"]) for line in lines)


def test_the_w3c_suite(parse, shared_data):
    folder, manifest = shared_data / "w3c-ntriples", oxigraph.Store()
    manifest.load(path=folder / "manifest.ttl", base_iri="http://example.org/")
    tests = {test["file"].value.rpartition("/")[2]: "Positive" in test["kind"].value for test in manifest.query(TESTS)}
    accepted = {}
    for name in tests:
        try:
            accepted[name] = parse((folder / name).read_bytes(), name=name)[1].malformed == 0
        except InputError as error:
            assert f"{name} line " in str(error)
            accepted[name] = False
    assert (len(tests), sum(tests.values())) == (70, 41)
    assert accepted == tests


def test_n_triples_give_facts_and_labels(parse):
    label = "<http://www.w3.org/2000/01/rdf-schema#label>"
    rows, summary = parse(
        "<http://a.org/x.y> <http://a.org/p> <http://a.org/Zo\\u00EB> . # note\r\n"
        "_:b <http://a.org/p> <http://a.org/x.y>.\n\n# comment\n"
        f'<http://a.org/x.y> {label} "An \\"X\\""@en-GB .\n<http://a.org/x.y> {label} "Un X"@fr .\n'
        '<http://a.org/x.y> <http://a.org/age> "7" .\n'
    )
    assert rows == [
        (Kind.FACT, "_:b", "http://a.org/p", "http://a.org/x.y"),
        (Kind.FACT, "http://a.org/x.y", "http://a.org/p", "http://a.org/Zoë"),
        (Kind.LABEL, "http://a.org/x.y", None, 'An "X"'),
        (Kind.VALUE, "http://a.org/x.y", "http://a.org/age", "7"),
    ]
    assert summary.as_dict()["dropped"] == {"blank": 1, "comment": 1, "label in another language": 1}


DOCUMENTS = {
    "a.ttl": '@prefix : <http://e/> .\n:a :r :b, [ :r :b ] ;\n  <http://schema.org/name> "An A"@en ; :age 7 .\n',
    "a.txt": '\ufeff# mine\nPREFIX : <http://e/>\n:g { :a :r :b, [ :r :b ] ; <http://schema.org/name> "An A";:age 7}',
    "a.owl": """<?xml version="1.0"?>
        <rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#" xmlns="http://e/" xmlns:s="http://schema.org/">
          <rdf:Description rdf:about="http://e/a"><s:name>An A</s:name><age>7</age><r rdf:resource="http://e/b"/>
            <r><rdf:Description><r rdf:resource="http://e/b"/></rdf:Description></r>
          </rdf:Description>
        </rdf:RDF>""",
    "quads": """<http://e/a> <http://e/r> <http://e/b> <http://e/g> .
        <http://e/a> <http://e/r> _:anonymous1 .
        _:anonymous1 <http://e/r> <http://e/b> _:g .
        <http://e/a> <http://schema.org/name> "An A" <http://e/g> .\n<http://e/a> <http://e/age> "7" <http://e/g> .""",
}


@pytest.mark.parametrize("name", DOCUMENTS)
def test_other_spellings_of_rdf(parse, name):
    rows, summary = parse(gzip.compress(DOCUMENTS[name].encode()), name=f"{name}.gz")
    assert rows == [
        (Kind.FACT, "_:anonymous1", "http://e/r", "http://e/b"),
        (Kind.FACT, "http://e/a", "http://e/r", "_:anonymous1"),
        (Kind.FACT, "http://e/a", "http://e/r", "http://e/b"),
        (Kind.LABEL, "http://e/a", None, "An A"),
        (Kind.VALUE, "http://e/a", "http://e/age", "7"),
    ]
    assert summary.as_dict()["dropped"] == {}


def test_a_document_that_is_wrong_or_cut_is_refused(parse):
    with pytest.raises(InputError, match=r"a\.ttl line 2 is not valid"):
        parse("@prefix : <http://e/> .\n:a :r other:b .\n", name="a.ttl")
    with pytest.raises(InputError, match="not valid"):
        parse(DOCUMENTS["a.owl"].rpartition("</rdf:Description>")[0], name="a.owl")
    long = "@prefix : <http://e/> .\n" + "".join(f":e{number} :r :b .\n" for number in range(20_000))
    with pytest.raises(InputError, match="cut off"):
        parse(gzip.compress(long.encode())[:-100], name="a.ttl.gz")
    with pytest.raises(InputError, match="not RDF/XML"):
        parse('<?xml version="1.0"?>\n<graphml/>')


def test_a_bad_statement_does_not_take_its_neighbour_along(parse, tmp_path):
    good = "<a:s> <a:p> <a:o> .\n"
    content = good + '<a:s> <a:p> "open .\n' + good + "<a:s> <a:p>\n<a:o> .\n" + good * 3
    rows, summary = parse(content, quarantine=locate(tmp_path / "bad"), max_malformed_share=1)
    assert (len(rows), [reject.line for reject in summary.rejects]) == (5, [2, 4, 5])


def test_dump_lines_read_in_bulk_equal_those_read_by_the_rdf_parser(parse):
    content = "".join(dump_lines(WORLD, {WORLD[0][0]: "plain", WORLD[1][0]: "Zoë"}))
    (rows, summary), (slow_rows, slow_summary) = parse(content), parse(content.replace("\t", " "))
    assert set(rows) == set(slow_rows)
    assert summary.as_dict() == slow_summary.as_dict()
    assert (Kind.LABEL, dump_entity(WORLD[1][0]), None, "Zoë") in rows


def test_a_dump_line_that_was_cut_or_joined_is_never_a_fact(parse, tmp_path):
    whole = dump("m.a film.film.genre g.b", 'm.a type.object.name "Zoe"@en', 'm.a film.film.year "1"^^<a:year>')
    lines = whole.splitlines()
    cut = [line[:length] for line in lines for length in range(1, len(line))]
    damaged = [*cut, *(start + lines[0] for start in cut)]
    options = {"format": "freebase", "quarantine": locate(tmp_path / "bad"), "max_malformed_share": 1}
    rows, summary = parse(whole + "\n".join(damaged) + "\n\n", **options)
    assert rows == [
        (Kind.FACT, "/m/a", "/film/film/genre", "/g/b"),
        (Kind.LABEL, "/m/a", None, "Zoe"),
        (Kind.VALUE, "/m/a", "/film/film/year", "1"),
    ]
    assert summary.malformed == len(damaged)


def test_real_excerpts_are_accounted_for(parse, shared_data, tmp_path):
    def read(name):
        content = (shared_data / "freebase-rdf" / f"{name}.nt.gz").read_bytes()
        rows, summary = parse(content, name="a.gz", quarantine=locate(tmp_path / "bad"), max_malformed_share=0.01)
        assert summary.tally.lines == len(gzip.decompress(content).splitlines())
        return rows, summary

    _, head = read("head-10k")
    assert head.declared("reverse") == [("/automotive/engine/engine_type", "/automotive/engine_type/used_in")]
    assert head.malformed == read("tail-1k-2014")[1].malformed == 0
    rows, sample = read("topics-sample")
    assert ["UTF-8" in reject.cause for reject in sample.rejects] == [True] * 3
    assert {Kind.FACT, Kind.LABEL} <= {row[0] for row in rows}
    with pytest.raises(InputError, match="middle of line 3260"):
        read("topic-m.01vw20h")


def test_twins_that_claim_each_other_have_one_master():
    assert masters_of([("/b", "/a"), ("/a", "/b"), ("/c", "/c"), ("/e", "/d")]) == {"/b": "/a", "/d": "/e"}


def test_a_written_dump_reads_back_as_its_facts(spark, scratch, tmp_path):
    path, quarantine = tmp_path / "dump.gz", locate(tmp_path / "bad.jsonl")
    written = write_dump(WORLD, path, bad_lines=4)
    settings = InputSettings(driver_bytes=0, max_malformed_share=0.01)
    triples = read_triples(spark, path, settings, scratch, quarantine)
    assert sorted(map(tuple, triples.facts.collect())) == sorted(map(dump_fact, WORLD))
    assert dict(triples.labels.collect()) == {dump_entity(name): name for fact in WORLD for name in fact[::2]}
    summary = json.loads(json.dumps(triples.summary))
    assert {key: summary[key] for key in written} == written
    steps = summary["freebase"]
    assert min(steps.values()) > 0
    remaining = summary["kept"]["facts"] - steps["twins_merged"] - steps["mediator_edges"] + steps["folded"]
    assert remaining == summary["facts"] == len(WORLD)
    lines = gzip.decompress(path.read_bytes()).splitlines()
    for record in map(json.loads, quarantine.read_bytes().splitlines()):
        assert lines[record["line"] - 1].decode(errors="backslashreplace") == record["text"]


def test_which_mediators_are_folded_and_how(spark, scratch, tmp_path):
    path = tmp_path / "dump.nt"
    path.write_text(
        dump(
            *('m.role freebase.type_hints.mediator "true"', 'm.role type.object.id "/f/role"'),
            *('m.kind freebase.type_hints.mediator "false"', 'm.kind type.object.id "/f/kind"'),
            *('m.p1 type.object.id "/f/role/actor"', 'm.p2 type.object.id "/f/actor/roles"'),
            "m.p1 type.property.reverse_property m.p2",
            "f.role.play type.property.reverse_property f.play.cast",
            *("m.hamlet f.play.cast m.part", "m.part f.role.by m.tom", "m.part type.object.type f.role"),
            "m.hero type.object.type f.kind",
            *(f"m.{node} type.object.type f.role" for node in ("star", "pair", "named", "big", "lone", "c1", "c2")),
            *("m.film f.film.cast m.star", "m.ann f.actor.roles m.star", "m.star f.role.character m.hero"),
            *("m.pair f.role.partner m.ann", "m.pair f.role.partner m.tom"),
            *('m.named type.object.name "Nom"@fr', "m.film f.film.cast m.named"),
            *(f"m.big f.role.actor m.x{number}" for number in range(4)),
            "m.film f.film.cast m.lone",
            "m.c1 f.role.next m.c2",
        )
    )
    triples = read_triples(spark, path, InputSettings(max_mediator_edges=3), scratch)
    assert sorted(map(tuple, triples.facts.collect())) == sorted(
        [
            ("/m/film", "/f/film/cast./f/role/actor", "/m/ann"),
            ("/m/film", "/f/film/cast./f/role/character", "/m/hero"),
            ("/m/ann", "/f/actor/roles./f/role/character", "/m/hero"),
            ("/m/ann", "^/f/role/partner./f/role/partner", "/m/tom"),
            ("/m/tom", "^/f/role/partner./f/role/partner", "/m/ann"),
            ("/m/film", "/f/film/cast", "/m/named"),
            *(("/m/big", "/f/role/actor", f"/m/x{number}") for number in range(4)),
            ("/m/c1", "/f/role/next", "/m/c2"),
            ("/m/hamlet", "/f/play/cast./f/role/by", "/m/tom"),
        ]
    )
    path.write_text(dump('m.role freebase.type_hints.mediator "true"', "m.c type.object.type f.role", "m.a f.a.b m.c"))
    with pytest.raises(InputError, match=r"such as /m/role, but no node .* input\.max_mediator_edges to 0"):
        read_triples(spark, path, InputSettings(), scratch)
    assert not is_small_local(path, InputSettings())


def test_n_triples_cut_in_bulk_equal_those_read_by_the_rdf_parser(parse, tmp_path):
    chance = random.Random(3)

    def iri():
        parts = [*"ab/.é" * 12, *'#%?:@[]{}|\\^`"<> \u0085\ufffe', "%41", "\\u0041"]
        return f"<http://a.org{chance.choice('///#:')}{''.join(chance.choices(parts, k=3))}>"

    def value():
        words = "".join(chance.choices(["a", "é", "\\n", "\\r", "\\\\", "n", '\\"', "\\x", '"', "\0"], k=2))
        return chance.choice([iri(), f'"{words}"{chance.choice(["", "@en", "@fr", "@", f"^^{iri()}"])}'])

    label = "<http://www.w3.org/2000/01/rdf-schema#label>"
    lines = [f"{iri()} {chance.choice([iri(), iri(), label])} {value()} .\n" for _ in range(8000)]
    options = {"name": "a.nt", "quarantine": locate(tmp_path / "bad"), "max_malformed_share": 1}
    (rows, summary), (slow_rows, slow_summary) = (parse(indent.join(["", *lines]), **options) for indent in ("", " "))
    assert (rows, summary.as_dict()) == (slow_rows, slow_summary.as_dict())
    assert min(summary.tally.kept["facts"], summary.tally.kept["attributes"], summary.malformed) > 100
