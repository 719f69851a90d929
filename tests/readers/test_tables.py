import csv

import pandas as pd
import pyarrow as pa
import pytest
from pyspark.sql import functions as F

from kglib.errors import OutputError
from kglib.io.locations import locate
from kglib.io.readers.local import read_local_triples
from kglib.io.readers.settings import InputSettings
from kglib.io.readers.sources import read_triples
from kglib.io.tables import write_table

NAMES = [
    "=1+1",
    "-x",
    "@a",
    "'@a",
    "nan",
    "007",
    '"open',
    'shut"',
    '"Heroes"',
    '""',
    '"',
    'a""b',
    "a\tb",
    " a ",
    "a,b",
    "# c",
    "\\",
]


@pytest.fixture
def result(spark):
    names = F.array(*map(F.lit, NAMES))
    pairs = spark.range(1).select(F.explode(names).alias("head")).withColumn("tail", F.explode(names))
    return pairs.select(
        "head", F.lit("r").alias("relation"), "tail", F.lit(-0.5).alias("score"), F.lit("one\ntwo").alias("evidence")
    )


@pytest.mark.parametrize("format", ["tsv", "csv"])
def test_a_table_reads_back_as_its_triples(spark, result, scratch, tmp_path, format):
    write_table(result, locate(tmp_path / "out"), format)
    facts = read_triples(spark, tmp_path / "out", InputSettings(), scratch).facts
    assert sorted(map(tuple, facts.collect())) == sorted(
        (head.strip(), "r", tail.strip()) for head in NAMES for tail in NAMES
    )


def test_csv_keeps_formulas_as_text_and_numbers_as_numbers(result, tmp_path):
    returned = write_table(result, locate(tmp_path / "out"), "csv").collect()
    assert returned["tail"][:4].to_pylist() == NAMES[:4]
    with (tmp_path / "out" / "table.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    assert [row["tail"] for row in rows[: len(NAMES)]] == ["'=1+1", "'-x", "'@a", "''@a", *NAMES[4:]]
    assert {(row["score"], row["evidence"]) for row in rows} == {("-0.5", "one two")}


def test_order_is_kept_and_each_result_replaces_the_last(spark, tmp_path):
    frame, out = spark.range(99, -1, -1, numPartitions=3), tmp_path / "out"
    write_table(frame, locate(out), "parquet")
    assert pd.read_parquet(out)["id"].tolist() == list(range(99, -1, -1))
    write_table(frame, locate(out), "tsv")
    assert (out / "table.tsv").read_text().split() == ["id", *map(str, range(99, -1, -1))]
    write_table(frame.limit(0), locate(out), "csv")
    assert sorted(path.name for path in out.iterdir()) == ["_kglib.json", "table.csv"]
    assert (out / "table.csv").read_text() == "id\n"


def test_someone_else_s_files_are_left_alone(result, tmp_path):
    (tmp_path / "table.csv").write_text("mine")
    with pytest.raises(OutputError, match=r"table\.csv"):
        write_table(result, locate(tmp_path), "csv")
    assert (tmp_path / "table.csv").read_text() == "mine"


def test_a_large_whole_float_is_the_same_name_as_the_integer():
    table = pa.table({"head": [12345678901, 1], "relation": ["r", "r"], "tail": [12345678901.0, 0.5]})
    assert read_local_triples(table, InputSettings()).facts["tail"].to_pylist() == ["12345678901", "0.5"]
