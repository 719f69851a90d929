import bz2
import csv
import gzip
import io
import json
import lzma
import random
import unicodedata

import numpy as np
import pyarrow as pa
import pytest

from kglib.errors import InputError, LimitError, SettingsError
from kglib.io.locations import locate
from kglib.io.readers import jsonlines
from kglib.io.readers.blocks import normalise, parse_block, read_blocks
from kglib.io.readers.delimited import DelimitedParser
from kglib.io.readers.dialects import Dialect
from kglib.io.readers.headers import Columns
from kglib.io.readers.jsonlines import JsonLinesParser
from kglib.io.readers.names import clean_name, clean_names
from kglib.io.readers.rows import LABELS, QUERIES, TRIPLES

FACTS = [("Ann", "lives_in", "New York"), ("Tom", "knows", "Zoë"), ("Zoë", "knows", "Ann")]
ODD_NAMES = [
    "nan",
    "null",
    "007",
    '"open',
    'shut"',
    '"Heroes"',
    "Zoë",
    "http://a.b/c.d",
    "#tag",
    "a,b;c",
    "\\N",
    "=1+1",
]
CLEAN = {
    TRIPLES: FACTS,
    QUERIES: [("?", "lives_in", "New York"), ("Tom", "knows", "?"), ("Zoë", "knows", "?")],
    LABELS: [("Q1", "New York"), ("Q2", "Zoë"), ("Q3", "Ann")],
}


def text(rows, separator="\t", end="\n"):
    return "".join(separator.join(row) + end for row in rows)


def quoted(rows):
    return [[f'"{cell}"' for cell in row] for row in rows]


SPELLINGS = {
    "plain": lambda rows, header: text(rows),
    "bom": lambda rows, header: "\ufeff" + text(rows),
    "bom and header": lambda rows, header: "\ufeff" + text([header, *rows], ","),
    "crlf": lambda rows, header: text(rows, end="\r\n"),
    "cr": lambda rows, header: text(rows, end="\r"),
    "no last line end": lambda rows, header: text(rows).rstrip(),
    "semicolons": lambda rows, header: text(rows, ";"),
    "pipes": lambda rows, header: text(rows, " | "),
    "spaces after commas": lambda rows, header: text(rows, ", "),
    "blank lines": lambda rows, header: "\n \n" + text(rows, end="\n\n\t\t\n"),
    "upper-case header": lambda rows, header: text([[name.upper() for name in header], *rows]),
    "title": lambda rows, header: "Our graph, 2024\n\n" + text([header, *rows], ";"),
    "padded title": lambda rows, header: "Our graph,,\n,,\n" + text([header, *rows], ","),
    "comment": lambda rows, header: "# made on a Monday, by hand, twice\n" + text(rows, ","),
    "sep line": lambda rows, header: "sep=;\n" + text(rows, ";"),
    "reversed columns": lambda rows, header: text(row[::-1] for row in [header, *rows]),
    "extra column": lambda rows, header: text(["note", *row] for row in [header, *rows]),
    "trailing separator": lambda rows, header: text(rows, ",", ",\n"),
    "quoted csv": lambda rows, header: text(quoted([header, *rows]), ","),
    "quoted tsv": lambda rows, header: text(quoted(rows)),
    "excel's tabs": lambda rows, header: text(
        [[cell.replace("New York", '"New York "') for cell in row] for row in rows]
    ),
    "decomposed accents": lambda rows, header: unicodedata.normalize("NFD", text(rows)),
    "no-break spaces": lambda rows, header: text(rows, "\u00a0\t", "\u202f\n").replace(" ", "\u00a0"),
    "joined files": lambda rows, header: text([header, rows[0]]) + "\ufeff" + text([header, *rows[1:]]),
    "json lines": lambda rows, header: text([json.dumps(dict(zip(header, row, strict=True)))] for row in rows),
}


@pytest.mark.parametrize("row_type", CLEAN, ids=lambda row_type: row_type.noun)
@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_file_as_people_save_it_gives_the_clean_rows(parse, row_type, spelling):
    assert parse(SPELLINGS[spelling](CLEAN[row_type], row_type.required), row_type)[0] == CLEAN[row_type]


@pytest.mark.parametrize(
    ("name", "pack"),
    [
        ("a.tsv.gz", gzip.compress),
        ("a.TSV.BZ2", bz2.compress),
        ("a.tsv.xz", lzma.compress),
        ("a.tsv.zst", lambda text: pa.compress(text, "zstd", asbytes=True)),
    ],
)
def test_compressed_files_are_read_whole_or_refused(parse, name, pack):
    packed = pack(text(FACTS).encode())
    assert parse(packed + packed, name=name)[0] == sorted(FACTS * 2)
    with pytest.raises(InputError, match="cut off or damaged"):
        parse(packed[:-5], name=name)


def test_names_come_back_unchanged(parse):
    facts = sorted(((name, "r", other) for name in ODD_NAMES for other in ODD_NAMES), key=repr)
    assert parse(text(facts))[0] == facts
    for fact in facts:
        assert parse(text([fact]))[0] == [fact]
    written = io.StringIO()
    csv.writer(written).writerows(facts)
    assert parse(written.getvalue())[0] == facts


@pytest.mark.parametrize(
    "rows",
    [
        [("head", "part_of", "body"), ("arm", "near", "hand")],
        [("head", "next_to", "tail"), ("arm", "next_to", "hand")],
        [("s", "p", "o"), ("a", "p", "b")],
        [("h", "knows", "t")],
        [("1", "2", "3")],
        [("0", "1", "2"), ("3", "4", "5")],
    ],
)
def test_a_first_row_of_data_is_kept(parse, rows):
    assert parse(text(rows))[0] == sorted(rows)


@pytest.mark.parametrize(
    "header", ["Subject Predicate Object", "s p o", "head_id relation_id tail_id", "source type target", "#h r t"]
)
def test_usual_headers_are_known(parse, header):
    assert parse(text([header.split(), *FACTS]))[0] == FACTS


def test_quotes_between_tabs_are_undone_where_a_writer_needed_them(parse):
    assert parse('"Paris, Texas"\tr\t"Heroes"\n"a ""b"""\tr\t"c;d"\n')[0] == [
        ("Paris, Texas", "r", '"Heroes"'),
        ('a "b"', "r", "c;d"),
    ]
    assert parse('"head"\t"relation"\t"tail"\n1\t"r"\t"b"\n')[0] == [("1", "r", "b")]


def test_names_are_cleaned_alike_one_by_one_and_in_bulk():
    chance = random.Random(4)
    for letters in ("ab \t", "aë \u00a0", "aë\u0308", "ae\u0308\u212b \u00a0\u3000\ufeff\u1100\u1161"):
        names = ["".join(chance.choices(letters, k=chance.randrange(5))) for _ in range(500)]
        cleaned = clean_names(pa.array(["", *names, None])[1:]).to_pylist()
        assert cleaned == [*map(clean_name, names), None]
        assert [clean_name(name) for name in cleaned[:-1]] == cleaned[:-1]
    assert clean_name(" Zoe\u0308\u00a0Finch\u00a0") == "Zo\u00eb Finch"


def test_a_last_line_without_its_end_is_reported(parse, tmp_path):
    assert parse("a\tr\tb\nb\tr\tLy")[1].as_dict()["unterminated"] == [str(tmp_path / "input.txt")]
    assert parse("a\tr\tb\n")[1].as_dict()["unterminated"] == []


def test_single_spaces_separate_when_nothing_else_does(parse):
    assert parse("a r b\nc  r d \n")[0] == [("a", "r", "b"), ("c", "r", "d")]


def test_columns_can_be_named_or_ordered(parse):
    assert parse("a\t9\tb\tr\n", columns=["head", "-", "tail", "relation"])[0] == [("a", "r", "b")]
    named = ["head=Who", "relation=does", "tail=what", "confidence=p"]
    assert parse("what,who,does,p\nb,a,r,.5\n", columns=named)[0] == [("a", "r", "b", 0.5)]
    assert parse("x\ty\tz\na\tr\tb\n", header=True)[0] == [("a", "r", "b")]
    assert parse("s\tp\to\n", header=False)[0] == [("s", "p", "o")]
    with pytest.raises(InputError, match=r"no column 'wat'.*Did you mean 'what'"):
        parse("what,head,relation\nb,a,r\n", columns=["tail=wat"])
    with pytest.raises(SettingsError, match="names no tail"):
        parse("a,r,b\n", columns=["head", "relation"])


def test_confidence_mentions_and_source(parse):
    assert parse("a\tr\tb\t0.25\nc\tr\td\n")[0] == [("a", "r", "b", 0.25), ("c", "r", "d", 1.0)]
    assert parse("a;r;b;0,5;3.0;web\n")[0] == [("a", "r", "b", 0.5, 3, "web")]
    rows, summary = parse("Source,head,relation,tail,score,Mentions\nweb,a,r,b,7.5,2\n")
    assert rows == [("a", "r", "b", 2, "web")]
    assert summary.as_dict()["ignored_columns"] == ["score"]


@pytest.mark.parametrize(
    ("content", "row_type", "message"),
    [
        ("a\tr\tb\n\nc\tr\n", TRIPLES, r"input.txt line 3 .* 2 tab-separated fields where 3"),
        ("a\tr\tb\nc\tr\td\ne\tr\tf\tg\n", TRIPLES, "line 3 .* 4 tab-separated"),
        ("a\tr\tb\n\tr\td\n", TRIPLES, "line 2 .* head is empty"),
        ("My facts\na\tr\tb\n", TRIPLES, "line 1 .*a title needs a header"),
        ("Facts, by Ann, 2024\nhead,relation,tail\na,r,b\n", TRIPLES, "line 2 is a header"),
        ("subject\tverbs\tobject\na\tr\tb\n", TRIPLES, "could be a header or a fact"),
        ("person\trelation\tthing\na\tr\tb\n", TRIPLES, "could be a header or a fact"),
        ("a,b,knows\nb,c,knows\nc,a,knows\n", TRIPLES, "input.columns to head,tail,relation"),
        ("knows,a,b\nknows,b,c\nknows,c,a\n", TRIPLES, "input.columns to relation,head,tail"),
        ("0,1,2\na,r,b\n", TRIPLES, "could be a header or a fact"),
        ("V1,V2,V3\na,r,b\n", TRIPLES, "could be a header or a fact"),
        ("head,head,relation,tail\na,a,r,b\n", TRIPLES, "both 'head' and 'head'"),
        ("a\tr\tb\tweb\n", TRIPLES, "4 fields, and no header"),
        ("a\tr\tb\t0.5\nb\tr\tc\t1\nc\tr\td\t85\n", TRIPLES, "line 3 .* from 0 to 1"),
        ("a\tr\tb\t0.5\nc\tr\td\t1\ne\tr\tf\tnan\n", TRIPLES, "line 3 .* from 0 to 1"),
        ("a\tr\tb\t1\t1.000\n", TRIPLES, "line 1 .* plain digits"),
        ('a,r,b\nc,r,"two\nlines"\n', TRIPLES, "line 2 .* quoted field"),
        ("a,b;r;c,d\n", TRIPLES, "could be separated by"),
        ("a\tr\tb\nZoë\tr\tb\n".encode("latin-1"), TRIPLES, "line 2 .* not UTF-8"),
        ("a\tr\tb\n".encode("utf-16"), TRIPLES, "UTF-16"),
        ("a\tr\tb\n".encode("utf-16-le"), TRIPLES, "UTF-16"),
        (b"PK\x03\x04....", TRIPLES, "workbook"),
        ('[{"head": "a"}]', TRIPLES, "one JSON document"),
        (
            '{"head": "a", "relation": "r", "tail": "b"}\n{"head": "a", "relation": "r"}',
            TRIPLES,
            "line 2 .* no tail",
        ),
        ('{"head": "a", "relation": "r", "tail": ["b"]}', TRIPLES, "a list or an object as the tail"),
        ('{"head": "a", "relation": "r", "tail": "\\ud800"}', TRIPLES, "JSON object"),
        ('{"head": ' + "[" * 100_000, TRIPLES, "JSON object"),
        ("a\tr\t?\na\tr\tb\n", QUERIES, r"line 2 .* needs \?"),
        ("?\tr\t?\n", QUERIES, r"needs \?"),
        ("a\t?\tb\n", QUERIES, r"needs \?"),
        ("Q1,Paris\nQ2,Rome\nQ3,Washington, DC\n", LABELS, "line 3 .* put quotes"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_bad_input_names_its_place_and_cause(parse, content, row_type, message):
    with pytest.raises(InputError, match=message):
        parse(content, row_type)


def test_json_numbers_stay_as_written(parse):
    assert parse('{"s": 1.10, "p": "r", "o": 7, "Confidence": 1e-1}')[0] == [("1.10", "r", "7", 0.1)]


def test_a_long_line_is_refused_wherever_it_is(parse, tmp_path):
    for before in (0, 5000):
        with pytest.raises(LimitError, match=f"line {before + 1}: .*limit of 1,048,576 bytes"):
            parse("a\tr\tb\n" * before + "x" * 2**21 + "\tr\tb\n", quarantine=locate(tmp_path / "bad"))


def test_a_long_line_is_not_read_to_its_end():
    stream = io.BytesIO(b"x" * 10_000)
    assert len(list(read_blocks(stream, max_line_bytes=100, size=64))) == 1
    assert stream.tell() < 200


def test_a_small_share_of_bad_lines_is_set_aside(parse, tmp_path):
    quarantine, good = locate(tmp_path / "bad.jsonl"), "a\tr\tb\n" * 1000
    rows, summary = parse(good + "broken\n" + good + "broken too\n", quarantine=quarantine)
    assert (len(rows), summary.malformed) == (2000, 2)
    records = [json.loads(line) for line in quarantine.read_bytes().splitlines()]
    assert [(record["line"], record["text"]) for record in records] == [(1001, "broken"), (2002, "broken too")]
    with pytest.raises(InputError, match="2 of the 1,002 lines"):
        parse(good + "broken\n" * 2, quarantine=quarantine)
    with pytest.raises(InputError, match="max_malformed_lines"):
        parse(good * 5 + "broken\n" * 2, quarantine=quarantine, max_malformed_lines=1)
    with pytest.raises(InputError, match="middle of line 2001"):
        parse(good * 2 + "a\tr", quarantine=quarantine)


def test_blocks_hold_the_lines_whatever_their_size():
    chance = random.Random(0)
    for _ in range(300):
        content = bytes(chance.choices(b"ab\r\n", k=30))
        blocks = read_blocks(io.BytesIO(content), 100, size=chance.randint(1, 9))
        assert b"".join(map(normalise, blocks)).split(b"\n")[:-1] == content.splitlines()


class OneLineAtATime(DelimitedParser):
    def _cut_plain_lines(self, block, wanted):
        return {role: pa.array([], pa.string()) for role in self.columns.positions}, np.zeros(0, int)


@pytest.mark.parametrize(
    ("separator", "is_quoted"), [("\t", None), ("\t", True), (",", True), (",", False), (" ", True)]
)
@pytest.mark.parametrize("row_type", CLEAN, ids=lambda row_type: row_type.noun)
def test_cutting_in_bulk_equals_reading_each_line(row_type, separator, is_quoted):
    chance = random.Random(1)
    cells = ["a", "é", "?", "1", "0.5", '"1"'] * 6 + [
        "",
        " a",
        "a ",
        '"',
        '""',
        '"a',
        'a"b',
        '" "',
        "#",
        "2e0",
        "\0",
        "head",
    ]
    width = min(5, len(row_type.roles))
    lines = [separator.join(chance.choices(cells, k=width + chance.choice([-1, 0, 0, 0, 1]))) for _ in range(3000)]
    layout = (
        row_type,
        Dialect(separator, is_quoted),
        Columns({role: index for index, role in enumerate(row_type.roles[:width])}),
        width,
    )
    results = []
    for kind in (DelimitedParser, OneLineAtATime):
        rows, tally = parse_block(kind(*layout), "\n".join(lines).encode(), 100, at_start=True)
        results.append((rows.to_pylist(), tally))
    assert results[0] == results[1]
    assert len(results[0][0]) > 30


def test_json_read_in_bulk_equals_reading_each_line(monkeypatch):
    chance = random.Random(2)
    odd = ['""', '" "', '"a\\nb"', '"\\ud800"', '"\\udc00"', '"\\u00e9"', "null", "true", "[1]", "NaN", "Infinity"]
    odd += ["-0", "0", "7", "1.0", "1.10", "1e2", "1e999", "9" * 30, '"0.5"', '"a", "head": "b"', '"a"} {"head": "b"']
    blocks = []
    for _ in range(600):
        usual = {"head": chance.choice(['"é"', "12"]), "relation": '"r"', "tail": '"b"', "confidence": "0.5"}
        usual |= chance.choice([{}, {"mentions": "3"}, {"source": '"web"'}, {"note": "1.5"}])
        records = [dict(usual) for _ in range(3)]
        chance.choice(records)[chance.choice([*usual, "subject"])] = chance.choice(odd)
        blocks.append(text(["{" + ", ".join(f'"{key}": {row[key]}' for key in row) + "}"] for row in records).encode())

    def read_all():
        parsed = (parse_block(JsonLinesParser(TRIPLES), block, 1000, at_start=True) for block in blocks)
        return [(rows.to_pylist(), sorted(problem.line for problem in tally.problems)) for rows, tally in parsed]

    slow_blocks, decode_lines = [], jsonlines._decode_lines
    monkeypatch.setattr(jsonlines, "_decode_lines", lambda *given: slow_blocks.append(1) or decode_lines(*given))
    in_bulk = read_all()
    assert 30 < len(slow_blocks) < len(blocks) - 30
    monkeypatch.setattr(JsonLinesParser, "_read_uniform", lambda *given: None)
    assert in_bulk == read_all()
