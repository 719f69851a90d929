"""Locations that need no cluster. Those on HDFS are tested in test_yarn.py."""

import pytest

from kglib.io.locations import LocalLocation, VolumeLocation, locate


def test_spark_and_python_agree_on_an_odd_name(spark, tmp_path):
    folder = locate(f"file://{tmp_path}", spark) / "a b#1 100% [x]é"
    assert isinstance(folder, LocalLocation)
    spark.range(3, numPartitions=1).write.parquet(folder.uri)
    assert [file.path.parent for file in folder.data_files()] == [tmp_path / "a b#1 100% [x]é"]
    assert spark.read.schema("id long").parquet(folder.pattern).count() == 3


@pytest.mark.parametrize("path", ["/Volumes/main/kg/data", "dbfs:/Volumes/main/kg/data"])
def test_a_volume_is_a_mount_for_python_and_dbfs_for_spark(path, monkeypatch):
    monkeypatch.setenv("DATABRICKS_RUNTIME_VERSION", "17.3")
    run = locate(path) / "my run"
    assert isinstance(run, VolumeLocation)
    assert (str(run.path), run.uri) == ("/Volumes/main/kg/data/my run", "dbfs:/Volumes/main/kg/data/my run")


def test_a_macs_volumes_are_plain_folders(monkeypatch):
    monkeypatch.delenv("DATABRICKS_RUNTIME_VERSION", raising=False)
    assert locate("/Volumes/disk/run").uri == "file:///Volumes/disk/run"
