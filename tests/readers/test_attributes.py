import pandas as pd
import pyarrow as pa
import pytest

from kglib.errors import InputError
from kglib.io.readers.local import read_local_decisions
from kglib.io.readers.rows import ATTRIBUTES
from kglib.io.readers.settings import InputSettings
from kglib.io.readers.sources import read_attributes, read_decisions, read_triples
from kglib.io.readers.statements import XSD, Kind, unescape

NS = "<http://rdf.freebase.com/ns/"
WIKIDATA = "http://www.wikidata.org/"


@pytest.mark.parametrize(
    ("content", "rows"),
    [
        ("tom\theight\t1.8\nann\tborn\t1970\n", [("ann", "1970", "born"), ("tom", "1.8", "height")]),
        ("q1\tname\tTom Alder\nq2\tcode\t7\n", [("q1", "Tom Alder", "name"), ("q2", "7", "code")]),
        ("value,Entity,property\n1.8,tom,height\n", [("tom", "1.8", "height")]),
        ("tom\tA tall man, they say\nann\tA  poet\n", [("ann", "A poet"), ("tom", "A tall man, they say")]),
        ('id,summary\ntom,"Tall, they say"\n', [("tom", "Tall, they say")]),
        ('{"entity": "tom", "attribute": "age", "value": 7}\n', [("tom", "7", "age")]),
    ],
)
def test_attribute_tables(parse, content, rows):
    assert parse(content, ATTRIBUTES)[0] == rows


def test_a_table_with_a_column_for_each_attribute_is_refused(parse):
    with pytest.raises(InputError, match="no attribute column; give one value a row"):
        parse("id,height,description\ntom,1.8,tall\n", ATTRIBUTES)


def test_escapes():
    escaped = [r"a\nb \"c\"", r"C:\\new\\u0041", r"\u00E9\U0001F600\r\'", r"\x \uD800", "plain"]
    assert unescape(pa.array(escaped)).to_pylist() == ['a b "c"', r"C:\new\u0041", "é😀 '", "\\x \ufffd", "plain"]


def test_a_dump_keeps_only_useful_literals(parse):
    values = {
        "common.topic.description": ['"Tall.\\nVery \\"tall\\", they say."@en', '"Grand"@fr'],
        "people.person.height": ['"1.87"', '"nm0419650"', '"true"', '""'],
        "people.person.born": [f'"1969"^^<{XSD}gYear>'],
        "type.object.key": ['"123"'],
    }
    lines = [f"{NS}m.a>\t{NS}{name}>\t{value}\t.\n" for name in values for value in values[name]]
    content = "".join([*lines, f"{NS}m.a>\t{NS}a.b.c>\t{NS}m.b>\t.\n"])
    rows, summary = parse(content, max_value_characters=17)
    assert [row[2:] for row in rows if row[0] == Kind.VALUE] == [
        ("/common/topic/description", 'Tall. Very "tall"'),
        ("/people/person/born", "1969"),
        ("/people/person/height", "1.87"),
    ]
    assert summary.as_dict()["dropped"] == {"bookkeeping": 1, "literal": 4}
    assert parse(content, max_value_characters=0)[1].as_dict()["kept"] == {"facts": 1}


def test_literals_and_tables_give_the_same_columns(spark, scratch, tmp_path):
    path = tmp_path / "a.ttl"
    path.write_text(
        f"@prefix wd: <{WIKIDATA}entity/> . @prefix wdt: <{WIKIDATA}prop/direct/> .\n"
        'wd:Q1 wdt:P19 wd:Q2 ; wdt:P1 7, "Tall"@en, "Grand"@fr . wd:P19 <http://schema.org/name> "born in" .\n'
    )
    triples, about = (
        read_triples(spark, path, InputSettings(), scratch),
        (f"{WIKIDATA}entity/Q1", f"{WIKIDATA}prop/direct/P1"),
    )
    assert sorted(triples.attributes.collect()) == [(*about, "7", f"{XSD}integer", None), (*about, "Tall", None, "en")]
    assert dict(triples.labels.collect())[f"{WIKIDATA}prop/direct/P19"] == "born in"
    texts = pd.DataFrame({"id": ["tom", "ann"], "biography": ["Tall,\nthey say", None]})
    found = read_attributes(spark, texts, InputSettings(), scratch)
    assert (found.columns, found.collect()) == (
        triples.attributes.columns,
        [("tom", "biography", "Tall, they say", None, None)],
    )


def test_decisions(tmp_path):
    def read(content):
        (tmp_path / "d.tsv").write_text(content)
        return [
            tuple(row.values())[:4] for row in read_local_decisions(tmp_path / "d.tsv", InputSettings()).to_pylist()
        ]

    header = "head\trelation\ttail\taccepted\tdecision\n"
    rows = "a\tr\tb\ttrue\tReject\na\tr\tc\tfalse\tYES\na\tr\td\ttrue\t\na\tr\te\ttrue\n"
    assert read(header + rows) == [("a", "r", "b", "reject"), ("a", "r", "c", "accept")]
    assert read("a\tr\tb\taccept\n") == [("a", "r", "b", "accept")]
    assert read(header) == read("") == []
    with pytest.raises(InputError, match=r"line 2 .* neither accept nor reject"):
        read(header + "a\tr\tb\ttrue\tmaybe\n")
    for lacking_a_column in ("a\tr\tb\n", "relation\ttail\tdecision\nr\tb\taccept\n"):
        with pytest.raises(InputError, match="3 tab-separated fields where 4 are expected"):
            read(lacking_a_column)
    with pytest.raises(InputError, match="no decision column"):
        read("head\trelation\ttail\tprobability\na\tr\tb\t1\n")


@pytest.mark.slow
def test_spark_frames_are_read_like_files(spark, scratch):
    rows = [("a", "r", "b", "accept"), ("a", "r", "c", "No"), ("a", "r", "d", None)]
    frame = spark.createDataFrame(rows, "head string, relation string, tail string, decision string")
    assert sorted(read_decisions(spark, frame, InputSettings(), scratch).select(*frame.columns).collect()) == [
        rows[0],
        ("a", "r", "c", "reject"),
    ]
    values = frame.selectExpr("tail as entity", "relation as attribute", "decision as value")
    assert sorted(read_attributes(spark, values, InputSettings(), scratch).collect()) == [
        ("b", "r", "accept", None, None),
        ("c", "r", "No", None, None),
    ]
