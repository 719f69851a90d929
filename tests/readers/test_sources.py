import bz2
import gzip
import json
import random
import subprocess
import sys

import pandas as pd
import pyarrow as pa
import pytest

from kglib.errors import InputError, LimitError
from kglib.io.locations import locate
from kglib.io.readers.local import is_small_local, read_local_queries, read_local_triples
from kglib.io.readers.settings import InputSettings
from kglib.io.readers.sources import fingerprint, read_labels, read_queries, read_triples

DEFAULTS = InputSettings()
LARGE = InputSettings(driver_bytes=0)
FACTS = [("007", "007", "nan"), ("Zoë", "knows", '"open'), ("null", "knows", "http://a.b/c.d")]
TSV = "".join("\t".join(fact) + "\n" for fact in FACTS)
COLUMNS = ["head", "relation", "tail"]


def rows(frame):
    return sorted(map(tuple, frame.collect()), key=repr)


@pytest.fixture
def remote(spark, tmp_path):
    """The test's folder, as seen through a Hadoop file system that Python cannot open."""
    mount = f"fs.viewfs.mounttable.{tmp_path.name.replace('_', '')}"
    spark.conf.set(f"{mount}.link./data", tmp_path.as_uri())
    yield f"viewfs://{mount.rpartition('.')[2]}/data"
    spark.conf.unset(f"{mount}.link./data")


def test_the_settings_and_the_local_reader_import_nothing_heavy():
    code = "import sys, kglib.io.readers.settings; assert not {'pyspark', 'pyarrow', 'numba'} & set(sys.modules)\n"
    code += "import kglib.io.readers.local; assert not {'pyspark', 'pandas', 'numba'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_small_file_costs_no_spark_job(spark, scratch, tmp_path):
    path = tmp_path / "my facts [1] 02:00 é.tsv"
    path.write_text(TSV, encoding="utf-8")
    jobs = set(spark.sparkContext.statusTracker().getJobIdsForGroup())
    triples = read_triples(spark, path, DEFAULTS, scratch)
    assert set(spark.sparkContext.statusTracker().getJobIdsForGroup()) <= jobs
    assert (triples.facts.columns, rows(triples.facts), triples.labels) == (COLUMNS, FACTS, None)
    assert (triples.summary["lines"], triples.summary["facts"]) == (3, 3)


def test_each_file_of_a_folder_or_glob_has_its_own_layout(spark, scratch, tmp_path, remote):
    folder = tmp_path / "graph"
    (folder / "more").mkdir(parents=True)
    (folder / "a.csv").write_text("tail,head,relation,confidence\nb,a,r,0.5\n")
    (folder / "more" / "b.tsv.gz").write_bytes(gzip.compress(b"c\tr\td\n"))
    (folder / "empty.csv").touch()
    (folder / "_SUCCESS").write_text("not data")
    for root in (folder, f"{remote}/graph"):
        assert rows(read_triples(spark, root, DEFAULTS, scratch).facts) == [("a", "r", "b", 0.5), ("c", "r", "d", 1.0)]
    assert rows(read_triples(spark, f"{folder}/*.{{csv,txt}}", DEFAULTS, scratch).facts) == [("a", "r", "b", 0.5)]


def test_blank_nodes_belong_to_their_file(spark, scratch, tmp_path):
    for year in ("2024", "2025"):
        (tmp_path / "graph" / year).mkdir(parents=True)
        (tmp_path / "graph" / year / "a.nt").write_text("_:b <a:p> <a:o> .\n")
    facts = read_triples(spark, tmp_path / "graph", DEFAULTS, scratch).facts
    assert [head for head, _, _ in rows(facts)] == ["_:b@2024/a.nt", "_:b@2025/a.nt"]
    (tmp_path / "graph" / "b.tsv").write_text(TSV)
    with pytest.raises(InputError, match=r"a\.nt is ntriples but .*b\.tsv is tsv"):
        read_triples(spark, tmp_path / "graph", DEFAULTS, scratch)


@pytest.mark.parametrize("way", ["driver, remote", "tasks", "text reader"])
def test_every_way_of_reading_gives_the_same_rows_and_places(spark, tmp_path, remote, way):
    facts = [(f"e{number}", "r", "Zoë") for number in range(3000)]
    lines = [b"\xef\xbb\xbfTitle", b"Head;Relation;Tail", *(";".join(fact).encode() for fact in facts)]
    lines.insert(2500, b"Zo\xeb;r;b")
    lines.insert(2000, b"")
    (tmp_path / "a b%20é.csv").write_bytes(b"\r\n".join(lines))
    root = str(tmp_path) if way == "tasks" else remote
    quarantine, settings = locate(tmp_path / "bad.jsonl"), DEFAULTS if way.startswith("driver") else LARGE
    spark.conf.set("spark.sql.files.maxPartitionBytes", "20000")
    try:
        triples = read_triples(spark, f"{root}/a b%20é.csv", settings, locate(f"{root}/scratch", spark), quarantine)
    finally:
        spark.conf.unset("spark.sql.files.maxPartitionBytes")
    assert rows(triples.facts) == sorted(facts, key=repr)
    assert triples.summary["dropped"] == {"blank": 1, "header or title": 2}
    assert json.loads(quarantine.read_bytes())["line"] == 2502


@pytest.mark.parametrize(
    ("name", "pack"), [("a.tsv.gz", gzip.compress), ("a.tsv.bz2", lambda text: bz2.compress(text, 1))]
)
def test_a_large_file_that_was_cut_off_is_refused(spark, scratch, tmp_path, remote, name, pack):
    packed = pack("".join(f"e{number}\tr\te{number * 7919}\n" for number in range(30_000)).encode())
    (tmp_path / name).write_bytes(packed[:-2000])
    for root in {remote, tmp_path if name.endswith("gz") else remote}:
        with pytest.raises(InputError, match=f"{name} is cut off"):
            read_triples(spark, f"{root}/{name}", LARGE, scratch, locate(tmp_path / "bad"))


def test_a_long_line_in_a_large_file_is_refused(spark, scratch, tmp_path):
    (tmp_path / "a.tsv").write_text("a\tr\tb\n" * 20_000 + "x" * 2**21 + "\n" + "a\tr\tb\n")
    with pytest.raises(LimitError, match="line 20001"):
        read_triples(spark, tmp_path / "a.tsv", LARGE, scratch)


def test_missing_and_empty_input(spark, scratch, tmp_path):
    (tmp_path / "empty.tsv").touch()
    (tmp_path / "header.tsv").write_text("head\trelation\ttail\n")
    (tmp_path / "blank.tsv").write_text("\n\n")
    (tmp_path / "folder").mkdir()
    (tmp_path / "delta" / "_delta_log").mkdir(parents=True)
    (tmp_path / "cut.parquet").write_bytes(b"PAR1\x15" + bytes(100))
    for name, message in {
        "empty.tsv": "empty.tsv is empty",
        "folder": "folder is empty",
        "header.tsv": "holds no facts",
        "blank.tsv": "blank.tsv is empty",
        "emty.tsv": "no file or folder.*Did you mean 'empty.tsv'",
        "*.csv": "no file or folder",
        "delta": "Delta table",
        "cut.parquet": "not whole Parquet",
    }.items():
        with pytest.raises(InputError, match=message):
            read_triples(spark, tmp_path / name, DEFAULTS, scratch)
    with pytest.raises(InputError, match="table 'absent'"):
        read_triples(spark, "table:absent", DEFAULTS, scratch)


def test_tables_and_frames(spark, scratch, tmp_path):
    table = pd.DataFrame(FACTS, columns=["Subject", "relation", "object.id"]).assign(mentions=[2, None, 3], note="x")
    expected = [(*fact, count) for fact, count in zip(FACTS, [2, 1, 3], strict=True)]
    triples = read_triples(spark, table, DEFAULTS, scratch)
    assert (rows(triples.facts), triples.summary["ignored_columns"]) == (expected, ["note"])
    triples.facts.createOrReplaceTempView("readers_facts")
    assert rows(read_triples(spark, "table:readers_facts", DEFAULTS, scratch).facts) == expected
    table.head(1).to_parquet(tmp_path / "by_relation", partition_cols=["relation"])
    for settings in (DEFAULTS, LARGE):
        assert rows(read_triples(spark, tmp_path / "by_relation", settings, scratch).facts) == expected[:1]


def test_spark_and_arrow_agree_on_every_row_of_a_table(spark, scratch, tmp_path):
    chance = random.Random(5)
    names = ["a", "b c", "7"] * 8 + [
        None,
        "",
        " a",
        "a ",
        "a\n",
        "a\nb",
        "a\tb",
        "Zoe\u0308",
        "Zo\u00eb",
        "a\u00a0",
        "\0",
    ]
    choices = {
        **dict.fromkeys(["head", "relation", "source"], names),
        "tail": [1.0, 2.5, 12345678.0],
        "confidence": ["1", "0.5", None] * 4 + ["0", "", "0,5", " 1", "2", "NaN", "1d", "1e-1"],
        "mentions": ["1", "12", None] * 4 + ["0", "2.0", "1.000", "x"],
        "negated": ["false", None] * 4 + ["true", "TRUE", "", "maybe"],
    }
    table = pa.table({name: chance.choices(values, k=2000) for name, values in choices.items()})
    path = tmp_path / "facts 02:00.parquet"
    table.to_pandas().to_parquet(path)
    results = []
    for driver_bytes in (2**26, 0):
        settings, quarantine = InputSettings(driver_bytes=driver_bytes, max_malformed_share=1), locate(tmp_path / "bad")
        triples = read_triples(spark, path, settings, scratch, quarantine)
        summary = triples.summary | {"first_fact": None}
        results.append(
            (rows(triples.facts), rows(triples.negatives), summary, sorted(quarantine.read_bytes().splitlines()))
        )
    for in_arrow, in_spark in zip(*results, strict=True):
        assert in_arrow == in_spark
    assert min(map(len, results[0][:2])) > 100


def test_a_large_input_is_checked_for_its_order_and_read_in_any_format(spark, scratch, tmp_path, remote):
    (tmp_path / "a.tsv").write_text("".join(f"e{number}\te{number + 1}\tr{number % 5}\n" for number in range(100)))
    with pytest.raises(InputError, match="head,tail,relation"):
        read_triples(spark, tmp_path / "a.tsv", LARGE, scratch)
    (tmp_path / "02:00.bz2").write_bytes(bz2.compress(TSV.encode()))
    assert rows(read_triples(spark, tmp_path / "02:00.bz2", LARGE, scratch).facts) == FACTS
    (tmp_path / "a.ttl").write_text("@prefix : <a:> .\n" + ":s :p\n:o .\n" * 500)
    assert read_triples(spark, tmp_path / "a.ttl", LARGE, scratch).facts.count() == 500
    with pytest.raises(InputError, match=r"raise input\.driver_bytes"):
        read_triples(spark, f"{remote}/a.ttl", LARGE, scratch)


def test_reading_without_spark(tmp_path):
    (tmp_path / "a:1.tsv").write_text(TSV, encoding="utf-8")
    table = pa.table(list(zip(*FACTS, strict=True)), names=COLUMNS)
    for source in (tmp_path / "a:1.tsv", f"{tmp_path}/*.tsv", table, table.to_pandas()):
        assert is_small_local(source, DEFAULTS)
        assert read_local_triples(source, DEFAULTS).facts == table
    assert is_small_local(tmp_path / "mistyped.tsv", DEFAULTS)
    assert not any(is_small_local(source, LARGE) for source in (tmp_path, "table:facts", "hdfs:///facts.tsv"))
    queries = pd.DataFrame({"head": [7, None], "relation": "r", "tail": [None, "b"]}, index=["x", "y"])
    assert read_local_queries(queries, DEFAULTS).to_pylist() == [
        {"head": "7", "relation": "r", "tail": None, "place": "the DataFrame's row x"},
        {"head": None, "relation": "r", "tail": "b", "place": "the DataFrame's row y"},
    ]


def test_a_table_s_bad_rows_are_placed(spark, scratch, tmp_path):
    bad = [("a", "r", None, 1), (" \t", "r", "b", 1), ("a\nb", "r", "c", 1), ("a", "r", "c", 1.5)]
    table = pd.DataFrame([("a", "r", "b", 0.5), *bad], columns=[*COLUMNS, "confidence"])
    table.to_parquet(tmp_path / "facts.parquet")
    with pytest.raises(InputError, match=r"DataFrame's row 1 .* tail is empty"):
        read_triples(spark, table, DEFAULTS, scratch)
    quarantine = locate(tmp_path / "bad.jsonl")
    triples = read_triples(spark, tmp_path / "facts.parquet", InputSettings(max_malformed_share=1), scratch, quarantine)
    assert rows(triples.facts) == [("a", "r", "b", 0.5)]
    places = [json.loads(line)["file"] for line in quarantine.read_bytes().splitlines()]
    assert places == [f"facts.parquet row {number}" for number in (2, 3, 4, 5)]


def test_queries_and_labels_ignore_the_triples_layout(spark, scratch, tmp_path):
    settings = InputSettings(format="freebase", separator=";", header=True, columns=["tail", "head", "relation"])
    path = tmp_path / "queries.tsv"
    path.write_text("Tom\tknows\t?\n\n ?\tknows\tAnn\n")
    assert rows(read_queries(spark, path, settings, scratch)) == [
        ("Tom", "knows", None, f"{path} line 1"),
        (None, "knows", "Ann", f"{path} line 3"),
    ]
    frame = spark.sql("select 'Tom' head, 'knows' relation, cast(null as string) tail")
    assert rows(read_queries(spark, frame, settings, scratch)) == [("Tom", "knows", None, "a row of the DataFrame")]
    path.write_text("Q1\tRome\nQ1\tRoma\nQ2\t\nQ3\tNew  York\n")
    assert rows(read_labels(spark, path, settings, scratch)) == [("Q1", "Roma"), ("Q3", "New York")]


def test_the_fingerprint_follows_content_alone(spark, tmp_path, remote):
    for name, content in {"a.gz": TSV, "b.gz": TSV, "c.gz": TSV.replace("007", "008")}.items():
        with gzip.GzipFile(tmp_path / name, "wb", mtime=ord(name[0])) as file:
            file.write(content.encode())
    frames = [
        f"select * from values {values}" for values in ("(1, null), (2, 3)", "(2, 3), (1, null)", "(null, 1), (2, 3)")
    ]
    for sources in (
        [tmp_path / name for name in ("a.gz", "b.gz", "c.gz")],
        [f"{remote}/{name}" for name in ("a.gz", "b.gz", "c.gz")],
        map(spark.sql, frames),
        [pd.DataFrame(facts) for facts in (FACTS, FACTS, FACTS[1:])],
    ):
        first, same, other = (fingerprint(spark, source) for source in sources)
        assert first == same != other
    assert fingerprint(spark, f"{remote}/a.gz") == fingerprint(spark, tmp_path / "a.gz")
