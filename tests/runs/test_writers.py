"""Two writers, stale writers and edited results: the run stays whole."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from kglib import Completer, Model
from kglib.errors import BusyError, InputError, OutputError, RunError
from kglib.io.copying import copy_files
from kglib.io.locations import HadoopLocation, locate
from kglib.store import run_folder
from kglib.workflows.run import Run
from tests.nightly.nights import contents, write_facts

WRITER = """
import sys, time
from kglib.io.locations import locate
from kglib.store.run_folder import RunFolder
with RunFolder.claim(locate(sys.argv[1])) as run:
    (run.new_part("model") / "half").write_bytes(b"")
    print("writing", flush=True)
    time.sleep(600)
"""


def replace_graph(run):
    """What `ingest` does to a run folder, without Spark."""
    with run.changing():
        part = run.new_part("graph")
        copy_files(run.graph.folder, part)
        run.commit(graph=part.name)
        run.drop(*run_folder.OUTDATED)


def test_every_second_writer_is_refused_and_a_killed_writer_blocks_nobody(spark, cli, run, example_run, tmp_path):
    facts, before = write_facts(tmp_path / "facts.tsv", [("a", "r", "b")]), contents(run)
    with subprocess.Popen([sys.executable, "-c", WRITER, run], stdout=subprocess.PIPE) as first:
        try:
            assert first.stdout.readline() == b"writing\n"
            for job in ("ingest", "train", "run"):
                code, printed = cli(job, "--triples", facts, "--out", run)
                assert code == BusyError.exit_code and "writing to this run" in printed
            for write in (
                lambda: Completer(spark).fit(facts, path=run),
                lambda: Model.load(spark, run).update(facts),
                lambda: Model.load(spark, example_run).save(run),
                lambda: Run.open(locate(run)).write_json("metrics.json", {}),
            ):
                with pytest.raises(BusyError):
                    write()
            assert list(run.glob("model-*/half")) and cli("ask", "--run", run, "Tom Alder", "speaks", "?")[0] == 0
        finally:
            first.kill()
    with Run.claim(locate(run)):
        pass
    assert contents(run) == before


def test_a_second_writer_of_a_new_folder_leaves_the_first_one_alone(tmp_path):
    folder = locate(tmp_path / "new")
    with Run.claim(folder) as first:
        with pytest.raises(BusyError), Run.claim(folder):
            pass
        first.commit()
    assert not folder.exists()


def test_a_second_writer_is_refused_on_a_hadoop_file_system(spark, run, monkeypatch):
    monkeypatch.setattr(run_folder, "LEASE_SECONDS", 4)
    folder = HadoopLocation(spark, str(run))
    with Run.claim(folder) as first:
        with pytest.raises(BusyError):
            replace_graph(Run.open(folder))
        replace_graph(first)
    assert Run.open(folder).graph.folder.name == first.graph.folder.name


def test_another_thread_is_a_second_writer_even_with_the_same_object(run):
    with Run.claim(locate(run)) as shared, ThreadPoolExecutor() as pool, pytest.raises(BusyError):
        pool.submit(replace_graph, shared).result()


def test_a_writer_that_lost_its_lease_neither_commits_nor_deletes(run):
    with pytest.raises(BusyError, match="stalled"), Run.claim(locate(run)) as stalled:
        next(run.glob(".locks/lease-*")).unlink()
        (stalled.new_part("graph") / "the successor's").write_bytes(b"")
        before = contents(run)
        stalled.commit(settings={})
    assert contents(run) == before


def test_a_stale_model_is_refused_and_harms_nothing(spark, run, tmp_path):
    stale, used = Model.load(spark, run), Model.load(spark, run)
    facts = write_facts(tmp_path / "facts.tsv", [("Tom Alder", "speaks", "French")])
    assert used.run.graph.summary
    replace_graph(Run.open(locate(run)))
    before = contents(run)
    for job in (
        lambda: stale.update(tmp_path / "typo.tsv"),
        lambda: stale.update(facts),
        lambda: stale.evaluate(facts),
        lambda: stale.save(tmp_path / "copy"),
        lambda: stale.ask("Tom Alder", "speaks", "?"),
        lambda: used.score(facts),
    ):
        with pytest.raises(RunError, match="load it again"):
            job()
    assert contents(run) == before


def test_new_metrics_do_not_make_a_model_stale(run):
    one, other = Run.open(locate(run)), Run.open(locate(run))
    one.write_json("metrics.json", 1)
    other.write_json("metrics.json", 2)
    replace_graph(one)
    assert not (run / "metrics.json").exists()


def test_results_in_the_run_folder_last_until_the_run_changes(spark, run, tmp_path):
    result = Run.open(locate(run)).new_part("work") / "result"
    result.write_bytes(b"")
    with pytest.raises(InputError):
        Model.load(spark, run).update(tmp_path / "typo.tsv")
    assert result.exists()
    replace_graph(Run.open(locate(run)))
    assert not result.exists()


@pytest.mark.parametrize("name", ["metrics.json", "report.html", "program.psl"])
@pytest.mark.parametrize("release", ["this", "first"])
def test_an_edited_result_is_neither_overwritten_nor_deleted(run, stored, name, release):
    if release == "this":
        Run.open(locate(run)).write(name, b"ours")
    else:
        run = stored / "run"
    edited = (run / name).read_bytes().upper()
    (run / name).write_bytes(edited)
    with pytest.raises(OutputError, match=name):
        Run.open(locate(run)).write(name, b"newer")
    Run.open(locate(run)).drop(name)
    assert (run / name).read_bytes() == edited


def test_metrics_that_the_first_release_wrote_twice_are_not_taken_for_an_edit(stored):
    os.utime(stored / "run" / "metrics.json")
    Run.open(locate(stored / "run")).write_json("metrics.json", 1)
    assert (stored / "run" / "metrics.json").read_text() == "1\n"


def test_jobs_that_only_read_leave_no_trace_in_the_run(cli, run, tmp_path):
    def times():
        return {path: path.stat().st_mtime_ns for path in (run, *run.rglob("*"))}

    before, facts = times(), write_facts(tmp_path / "facts.tsv", [("Tom Alder", "speaks", "French")])
    assert cli("score", "--run", run, "--triples", facts, "--out", tmp_path / "scores")[0] == 0
    assert cli("ask", "--run", run, "Tom Alder", "speaks", "?")[0] == 0
    assert times() == before
