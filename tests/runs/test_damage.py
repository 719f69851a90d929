"""Each file of a run is removed, cut or altered in turn: the answers stay as they were, or the job names the file."""

import os
import shutil
import time

import pyarrow as pa
import pytest

from kglib import Model
from kglib.errors import RunError
from kglib.graph import stored as stored_graph
from kglib.io import records
from kglib.io.locations import HadoopLocation, locate
from kglib.store.files import parquet_batches, read_parquet_files, write_small_table
from kglib.workflows.run import Run
from tests.nightly.nights import contents

QUESTION = "Tom Alder", "speaks", "?"


def remove(file):
    file.unlink()


def cut(file):
    os.truncate(file, file.stat().st_size // 2)


def alter(file):
    content = bytearray(file.read_bytes())
    content[len(content) // 2] ^= 1
    file.write_bytes(content)


@pytest.fixture(autouse=True)
def index_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(stored_graph, "cache_folder", lambda: tmp_path / "cache")
    return tmp_path / "cache" / "indexes"


def files_that_stop_ask(cli, run, damage, spared=()):
    """Damages each file in turn; any that does not stop `ask` must leave its answer unchanged."""
    intact, stopping = cli("ask", "--run", run, *QUESTION), set()
    assert intact[0] == 0
    for name, content in contents(run).items():
        if content and name.name not in spared:
            damage(run / name)
            code, printed = cli("ask", "--run", run, *QUESTION)
            (run / name).write_bytes(content)
            if (code, printed) != intact:
                # Format 1 kept the name of a table's only file nowhere, if Spark did not write it.
                named = name.name in printed or f"{name.parent} has lost its files" in printed
                assert code == RunError.exit_code and named, (name, printed)
                stopping.add(name)
    assert cli("ask", "--run", run, *QUESTION) == intact
    return stopping


def data_files(run):
    return {name for name in contents(run) if len(name.parts) > 1 and not name.name.startswith((".", "_SUCCESS"))}


@pytest.mark.parametrize("damage", [remove, cut, alter])
def test_each_file_of_a_run(cli, run, damage):
    # An altered manifest is another valid manifest, and an altered record blames the file that it describes.
    spared = ("run.json", "_files.json") if damage is alter else ()
    stopping = files_that_stop_ask(cli, run, damage, spared)
    assert stopping >= {name for name in data_files(run) if name.name not in spared} and len(stopping) > 8


@pytest.mark.parametrize("damage", [remove, cut])
def test_each_file_of_a_run_of_format_1(cli, stored, damage):
    stopping = files_that_stop_ask(cli, stored / "run", damage)
    assert {name.parts[1] for name in stopping if len(name.parts) > 1} >= {"facts", "entities", "held_out"}


@pytest.mark.parametrize("table", ["graph-*/facts", "model-*/relations"])
def test_format_1_is_checked_by_its_row_counts_where_hadoop_left_no_checksums(spark, stored, table):
    for checksum in list(stored.rglob("*.crc")):
        checksum.unlink()
    lost = next((stored / "run").glob(f"{table}/part-*"))
    lost.unlink()
    for folder in (locate(stored / "run"), HadoopLocation(spark, str(stored / "run"))):
        with pytest.raises(RunError, match=rf"{lost.parent} has [\d,]+ rows where kglib wrote"):
            Run.open(folder).checked_part(table.partition("-")[0])


def test_a_damaged_copy_caches_nothing_for_the_intact_run(cli, run, tmp_path, index_cache):
    copy = shutil.copytree(run, tmp_path / "copy")
    remove(next(copy.glob("graph-*/facts/part-*")))
    assert cli("ask", "--run", copy, *QUESTION)[0] == RunError.exit_code
    assert not index_cache.exists()


def test_copies_of_format_1_share_no_index_if_they_differ_nor_one_that_the_first_release_cached(stored, tmp_path):
    copy = shutil.copytree(stored / "run", tmp_path / "copy")
    intact, same = (Run.open(locate(folder)).graph.view(None).name for folder in (stored / "run", copy))
    for file in copy.glob("graph-*/held_out/*part-00001*"):  # no summary counts this table's rows
        remove(file)
    assert same == intact
    assert len({intact, Run.open(locate(copy)).graph.view(None).name, next(copy.glob("graph-*")).name}) == 3


def test_a_file_that_was_not_recorded_is_never_read(spark, cli, run, tmp_path, index_cache):
    intact = cli("ask", "--run", run, *QUESTION)
    shutil.rmtree(index_cache)
    for file in list(run.glob("*/*/part-*")):
        shutil.copy(file, file.with_name(f"part-0-late-{file.name}"))
    Model.load(spark, run).save(tmp_path / "copy")
    assert cli("ask", "--run", tmp_path / "copy", *QUESTION) == intact
    graph = Run.open(locate(tmp_path / "copy")).graph
    assert graph.frame(spark, "facts").count() == graph.summary["facts"]
    for engine in (spark, None):
        assert graph.table(engine, "entities", pa.schema({"name": pa.string()})).count() == graph.summary["entities"]


def test_a_graph_too_large_to_read_on_opening_relies_on_its_pages_checksums(cli, run, monkeypatch):
    monkeypatch.setattr(records, "CHECKSUMMED_PARQUET_BYTES", 0)
    file = max(run.glob("graph-*/facts/part-*"), key=os.path.getsize)
    alter(file)
    Run.open(locate(run)).checked_part("graph")
    code, printed = cli("ask", "--run", run, *QUESTION)
    assert code == RunError.exit_code and str(file) in printed


def test_an_altered_page_is_named(tmp_path):
    write_small_table(pa.table({"number": range(1000)}), locate(tmp_path))
    (file,) = tmp_path.glob("part-*")
    alter(file)
    for read in (read_parquet_files, lambda paths: list(parquet_batches(paths))):
        with pytest.raises(RunError, match=file.name):
            read([str(file)])


def test_a_run_on_a_hadoop_file_system_is_checked_by_size(spark, run):
    file = next(run.glob("graph-*/facts/part-*"))
    Run.open(HadoopLocation(spark, str(run))).checked_part("graph")
    cut(file)
    with pytest.raises(RunError, match=rf"{file.name} has [\d,]+ bytes"):
        Run.open(HadoopLocation(spark, str(run))).checked_part("graph")


def test_the_cache_keeps_the_last_three_indexes_and_those_in_use(run, index_cache):
    for name, hours in {"busy": 0.1, "busy too": 0.2, "in use": 0.5, "idle": 2}.items():
        (index_cache / name).mkdir(parents=True)
        os.utime(index_cache / name, (0, time.time() - 3600 * hours))
    view = Run.open(locate(run)).graph.view(None)
    view.open()
    assert {folder.name for folder in index_cache.iterdir()} == {view.name, "busy", "busy too", "in use"}
