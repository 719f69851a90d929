"""The two engines give the same rows."""

import pyarrow as pa
import pytest

from kglib.errors import SettingsError
from kglib.io.locations import locate
from kglib.spark.engine import SMALL_QUERIES, LazySession, spark_for
from kglib.spark.table import SparkTable, distribute, from_arrow, read_parquet
from kglib.spark.tasks import gather

ITEMS = pa.list_(pa.struct({"text": pa.string()}))
SCHEMA = pa.schema({"key": pa.int64(), "name": pa.string(), "items": ITEMS})
TOTALS = pa.schema({"key": pa.int64(), "name_count": pa.int64()})


@pytest.fixture(params=["process", "spark"])
def engine(request):
    return request.getfixturevalue("spark") if request.param == "spark" else None


def test_a_table_is_mapped_grouped_joined_and_sorted(engine, tmp_path):
    def rows(name):
        yield pa.table({"name": [name, name], "items": [[{"text": name}], None], "key": [1, len(name)], "more": [0, 0]})

    table = distribute(engine, ["é", "zz"], rows, SCHEMA).save(locate(tmp_path / "saved"))
    totals = table.repartition(3, "key").map_partitions(
        lambda part: [part.group_by("key").aggregate([("name", "count")])], TOTALS
    )
    more = from_arrow(engine, pa.table({"key": [7]}))
    assert totals.union(more).sort([("name_count", "ascending")]).collect().to_pydict() == {
        "key": [2, 1, 7],
        "name_count": [1, 3, None],
    }
    table.sort([("name", "descending")]).write(locate(tmp_path / "out"))
    written = read_parquet(None, locate(tmp_path / "out"), SCHEMA).collect()
    assert written["name"].to_pylist() == ["é", "é", "zz", "zz"]
    assert written["items"].drop_null().to_pylist() == [[{"text": "é"}], [{"text": "zz"}]]
    assert table.collect().schema == SCHEMA
    assert gather(engine, [[3], [1, 2]], lambda number: -number) == [-1, -2, -3]


def test_only_much_work_starts_spark(monkeypatch):
    lazy = LazySession(lambda: "started")
    assert spark_for(lazy, SMALL_QUERIES) is None
    assert spark_for(lazy, SMALL_QUERIES + 1) == "started"
    assert spark_for(None, 1e9) is None
    monkeypatch.setenv("KGLIB_ENGINE", "spark")
    assert spark_for(lazy, 1) == "started"
    monkeypatch.setenv("KGLIB_ENGINE", "process")
    assert spark_for(lazy, 1e9) is None
    monkeypatch.setenv("KGLIB_ENGINE", "local")
    with pytest.raises(SettingsError, match="process"):
        spark_for(lazy, 1)


def test_a_column_may_have_a_dot_in_its_name(spark):
    table, doubled = SparkTable(spark.range(3).toDF("user.id")), pa.schema({"twice": pa.int64()})
    rows = table.map(lambda batches: (pa.table({"twice": 2 * own["user.id"].to_numpy()}) for own in batches), doubled)
    assert rows.collect()["twice"].to_pylist() == [0, 2, 4]
