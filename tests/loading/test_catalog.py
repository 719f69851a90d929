import shutil

import pytest

from kglib import Model
from kglib.errors import OutputError
from kglib.io.catalog import check_lasting, check_table, write_catalog_table
from tests.nightly.nights import PARTS


@pytest.fixture(autouse=True)
def schemas(spark, tmp_path):
    for name in ("loading", "copies"):
        spark.sql(f"create database {name} location '{tmp_path / name}'")
    yield
    for name in ("loading", "copies"):
        spark.sql(f"drop database {name} cascade")


def test_export_makes_a_table_and_refuses_a_view(cli, spark, example_run, tmp_path):
    run = shutil.copytree(example_run.path, tmp_path / "run")
    assert "has no predictions/" in cli("export", "--run", run, "--out", "table:loading.new")[1]
    rows = Model.open(run, settings={"predict.budget": 100}).predict(out=run / "predictions")
    code, printed = cli("export", "--run", run, "--out", "table:loading.new")
    assert code == 0 and f"Wrote {len(rows)} predictions to table:loading.new" in printed
    written = [row.asDict(recursive=True) for row in spark.table("loading.new").orderBy(PARTS).collect()]
    assert written == rows.sort_by([(part, "ascending") for part in PARTS]).to_pylist()
    assert not list(run.glob("work-*"))
    spark.range(1).createOrReplaceTempView("my_view")
    code, printed = cli("rules", "--run", run, "--out", "table:my_view")
    assert code == 5 and "not made by kglib" in printed


def test_only_an_unedited_result_is_replaced(spark):
    def rows_of(name):
        return sorted(row[0] for row in spark.table(name).collect())

    write_catalog_table(spark.range(2), "loading.result")
    write_catalog_table(spark.range(3), "LOADING.`result`")
    assert rows_of("loading.result") == [0, 1, 2]
    write_catalog_table(spark.range(1).toDF("other"), "loading.result")
    assert spark.table("loading.result").columns == ["other"]

    properties = spark.sql("show tblproperties loading.result").collect()
    copied = ", ".join(f"'{key}' = '{value}'" for key, value in properties)
    spark.sql(f"create table copies.result using parquet tblproperties ({copied}) as select * from loading.result")
    spark.sql("create table loading.mine using parquet as select 7 as id")
    spark.sql("insert into loading.result values (9)")
    for name, cause, rows in [
        ("loading.mine", "not made by kglib", [7]),
        ("copies.result", "not made by kglib", [0]),
        ("loading.result", "changed after", [0, 9]),
    ]:
        with pytest.raises(OutputError, match=cause):
            write_catalog_table(spark.range(5), name)
        assert rows_of(name) == rows


def test_files_in_a_new_table_s_place_are_kept(spark, tmp_path):
    (tmp_path / "loading" / "result").mkdir()
    (tmp_path / "loading" / "result" / "notes.txt").write_text("mine")
    with pytest.raises(OutputError, match="Cannot write the table"):
        write_catalog_table(spark.range(1), "loading.result")
    assert (tmp_path / "loading" / "result" / "notes.txt").read_text() == "mine"


@pytest.mark.parametrize(
    ("name", "cause"), [("my table", "no table name"), ("", "no table"), ("absent.t", "no schema")]
)
def test_a_name_that_cannot_be_written_is_refused_first(spark, name, cause):
    with pytest.raises(OutputError, match=cause):
        check_table(spark, name)


def test_a_catalog_in_memory_would_lose_the_table(spark):
    with pytest.raises(OutputError, match="catalogImplementation=hive"):
        check_lasting(spark, "loading.result")
