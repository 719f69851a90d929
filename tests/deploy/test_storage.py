"""Locations that need no cluster. Those on HDFS are tested in test_yarn.py."""

import itertools
import json
from pathlib import Path
from urllib.parse import unquote, urlparse

import pytest

from kglib.io.copying import copy_files, join_files
from kglib.io.locations import HadoopLocation, LocalLocation, VolumeLocation, locate
from kglib.spark.files import Files, unpacking_folder

KINDS = ["local", "volume", "hadoop"]


def location(kind, path, spark):
    if kind == "hadoop":
        return HadoopLocation(spark, str(path))
    return VolumeLocation(path) if kind == "volume" else LocalLocation(path)


@pytest.mark.parametrize("name", ["a b#1 100% [x]é", "run-02:00", "at:noon", "file:2"])
def test_spark_and_python_agree_on_an_odd_relative_name(name, spark, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    folder = locate(name, spark)
    assert isinstance(folder, LocalLocation)
    spark.range(3, numPartitions=1).write.parquet(folder.uri)
    assert [file.path.resolve().parent for file in folder.data_files()] == [tmp_path / name]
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


@pytest.mark.parametrize(("source_kind", "target_kind"), list(itertools.product(KINDS, KINDS)))
def test_copies_between_any_two_kinds_of_place(source_kind, target_kind, spark, tmp_path):
    """This JVM has no `dbfs:`, so a volume that it was asked to open would fail."""
    contents = {"a": b"first\n", "empty": b"", "table/b": bytes(range(256)) * 1000}
    for name, content in contents.items():
        LocalLocation(tmp_path / "from 02:00" / name).write_bytes(content)
    source = location(source_kind, tmp_path / "from 02:00", spark)
    target = location(target_kind, tmp_path / "to 03:00", spark)
    assert source.sizes() == {name: len(content) for name, content in contents.items()}
    assert target.sizes() == {}
    copy_files(source, target)
    assert {name: (tmp_path / "to 03:00" / name).read_bytes() for name in contents} == contents
    join_files([source / name for name in contents], target / "all", header=b"header\n")
    assert (target / "all").read_bytes() == b"header\n" + b"".join(contents.values())


def test_a_shipped_file_outlives_its_folder(spark, tmp_path):
    shipped = []
    for name in ("first", "second"):
        folder = HadoopLocation(spark, str(tmp_path / name))
        (folder / "same name").write_bytes(name.encode())
        shipped.append(Files.of(folder, spark))
        folder.delete()
    tasks = spark.sparkContext.parallelize(shipped, 1)
    assert tasks.map(lambda files: Path(files.paths[0]).read_text()).collect() == ["first", "second"]
    assert all(Path(unquote(urlparse(uri).path)).exists() for uri in spark.sparkContext.listFiles)


@pytest.mark.parametrize(
    ("variable", "expected"),
    [("CONTAINER_ID", "/disk1/app"), ("SPARK_EXECUTOR_DIRS", "/disk1/app"), ("OTHER", "/disk1/app/blockmgr-b")],
)
def test_executors_share_a_folder_only_where_it_is_the_applications(variable, expected, monkeypatch):
    monkeypatch.setattr("pyspark.TaskContext.get", object)
    monkeypatch.setattr(
        "os.environ", {"SPARK_LOCAL_DIRS": "/disk2/app/blockmgr-a,/disk1/app/blockmgr-b", variable: "x"}
    )
    assert unpacking_folder().parent == Path(expected)


class Killed(BaseException):
    pass


class DyingFiles:
    """Hadoop's local file system, which like ADLS empties a file to overwrite it, for a writer that dies."""

    def __init__(self, files, calls):
        self.files, self.calls = files, calls

    def __getattr__(self, name):
        self.calls -= 1
        if self.calls < 0:
            raise Killed
        return getattr(self.files, name)


def test_a_pointer_is_old_or_new_wherever_its_writer_dies(spark, tmp_path):
    seen = []
    for calls in itertools.count():
        folder = HadoopLocation(spark, str(tmp_path / str(calls)))
        pointer, writer = folder / "CURRENT", folder / "CURRENT"
        pointer.write_bytes(b"old")
        writer._files = DyingFiles(writer._files, calls)
        try:
            writer.write_bytes(b"new")
            break
        except Killed:
            assert pointer.exists() and [file.name for file in folder.data_files()] == ["CURRENT"]
            seen.append((pointer.read_bytes(), (tmp_path / str(calls) / "CURRENT").exists()))
        pointer.write_bytes(b"next")
        assert (tmp_path / str(calls) / "CURRENT").read_bytes() == b"next"
        pointer.delete()
        assert not pointer.exists()
    assert set(seen) == {(b"old", True), (b"new", False)}
    assert pointer.read_bytes() == b"new"


def test_what_databricks_left_uncommitted_is_no_data(tmp_path):
    def part(transaction, attempt):
        return f"part-00000-tid-{transaction}-6f1c2d0e-8a55-4a51-9c1e-0c7f3b2a9d44-{attempt}-1-c000.zstd.parquet"

    committed, failed_task, failed_job, overwritten, vacuumed = (
        part(7, 2),
        part(7, 1),
        part(8, 1),
        part(5, 1),
        part(4, 1),
    )
    for name in (committed, failed_task, failed_job, overwritten, vacuumed, "_started_7", "_started_8", "_SUCCESS"):
        (tmp_path / name).touch()
    (tmp_path / "_committed_5").write_text(json.dumps({"added": [overwritten], "removed": []}))
    (tmp_path / "_committed_7").write_text(json.dumps({"added": [committed], "removed": [overwritten]}))
    assert [file.name for file in locate(tmp_path).data_files()] == [vacuumed, committed]


@pytest.mark.parametrize("pattern", ["*", "?1", "{a,b}[12]", "{a{1,2},c*}", "[^a]1", "[a-b]1/*", r"c\[*", "none*"])
def test_local_patterns_match_what_hadoops_do(pattern, spark, tmp_path):
    for name in ("a1/x", "a2", "b1/y", "b2", "c[1]", "c1"):
        LocalLocation(tmp_path / name).write_bytes(b"")
    expected = [match.uri.removeprefix("file:") for match in HadoopLocation(spark, f"{tmp_path}/{pattern}").glob()]
    assert [str(match) for match in LocalLocation(tmp_path / pattern).glob()] == expected
    assert bool(expected) == (pattern != "none*")


def test_a_remote_file_opens_as_a_seekable_stream(spark, tmp_path):
    content = bytes(range(256)) * 300
    (tmp_path / "file").write_bytes(content)
    with HadoopLocation(spark, str(tmp_path / "file")).open() as stream:
        assert stream.read() == content
        stream.seek(-3, 2)
        assert stream.read(10) == content[-3:]
        stream.seek(len(content) + 5)
        assert stream.read(1) == b""
    with pytest.raises(FileNotFoundError):
        HadoopLocation(spark, str(tmp_path / "absent")).open()
