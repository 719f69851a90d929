"""Faults injected in this process. test_kills.py does the same to real processes and a real disk."""

import errno
import gzip
import json
import shutil

import pytest

from kglib.io.locations import LocalLocation
from kglib.nightly.job import nightly
from kglib.store.nightly_store import Store
from tests.nightly.nights import (
    QUICK,
    QUICK_OPTIONS,
    assert_same_results,
    assert_whole,
    contents,
    live,
    summary_of,
)

STAGES = ["graph", "decisions", "model", "gate", "learning", "predictions", "suspects", "changes", "report"]


class Killed(BaseException):
    pass


def test_a_crash_at_every_step_loses_only_that_step(spark, dumps, monday, tuesday, store, monkeypatch):
    write, crashes = LocalLocation.write_bytes, []

    def crash_at_each_new_step(file, content):
        if file.name == "stages.json":
            step = next(reversed(json.loads(content)), None)
        else:
            step = file.name if file.name in ("store.json", "CURRENT") or json_of_the_run(file) else None
        if step and step not in crashes:
            crashes.append(step)
            raise Killed
        write(file, content)

    def json_of_the_run(file):
        return file.name in ("run.json", "summary.json") and file.path.parent.parent.name == "runs"

    monkeypatch.setattr(LocalLocation, "write_bytes", crash_at_each_new_step)
    while True:
        try:
            summary = nightly(spark, dumps / "tuesday.tsv", store, settings=QUICK)
            break
        except Killed:
            assert live(store).name == live(monday).name and contents(live(store)) == contents(live(monday))
            assert summary_of(store)["status"] == "running"
    assert crashes == [*STAGES[:2], "run.json", *STAGES[2:], "summary.json", "store.json", "CURRENT"]
    assert summary["resumed"] == STAGES
    assert_whole(live(store))
    assert_same_results(live(store), live(tuesday))
    assert len(list((store / "runs").iterdir())) == 2 and len(list(live(store).glob("*-*"))) == 2


def test_a_full_disk_is_named_and_its_space_given_back(cli, dumps, monday, store, monkeypatch):
    write = LocalLocation.write_bytes

    def fill_up(file, content):
        if file.name.endswith(".parquet"):
            write(file, content[:9])
            raise OSError(errno.ENOSPC, "No space left on device")
        write(file, content)

    monkeypatch.setattr(LocalLocation, "write_bytes", fill_up)
    code, printed = cli("nightly", "--dump", dumps / "tuesday.tsv", "--store", store, *QUICK_OPTIONS)
    summary = summary_of(store)
    assert code == summary["exit_code"] == 5 and "disk is full" in printed and summary["error"] in printed
    assert (summary["status"], summary["current"]) == ("failed", live(monday).name)
    assert [file.name for file in max((store / "runs").iterdir()).iterdir()] == ["stages.json"]


def test_a_truncated_dump_ends_the_night(cli, dumps, monday, store, tmp_path):
    (tmp_path / "dump.tsv.gz").write_bytes(gzip.compress((dumps / "tuesday.tsv").read_bytes())[:-100])
    code, printed = cli("nightly", "--dump", tmp_path / "dump.tsv.gz", "--store", store, *QUICK_OPTIONS)
    assert code == 4 and "cut off" in printed and live(store).name == live(monday).name


def test_a_plain_dump_cut_in_its_last_name_is_not_published(cli, dumps, monday, store, tmp_path):
    (tmp_path / "dump.tsv").write_text("".join((dumps / "monday.tsv").read_text().splitlines(True)[:-9])[:-3])
    code, printed = cli("nightly", "--dump", tmp_path / "dump.tsv", "--store", store, *QUICK_OPTIONS)
    assert code == 10 and "dump.tsv ends in the middle of a line" in printed and live(store).name == live(monday).name


@pytest.mark.parametrize("pointer", [b"", b"\n", b"000002-20", b"\0\xff", None])
def test_a_lost_pointer_stops_every_job_until_a_rollback_names_the_run(cli, dumps, tuesday, tmp_path, pointer):
    store, newest = shutil.copytree(tuesday, tmp_path / "store"), live(tuesday).name
    runs = contents(store / "runs")
    (store / "CURRENT").unlink()
    if pointer is not None:
        (store / "CURRENT").write_bytes(pointer)
    night = ["nightly", "--dump", dumps / "monday.tsv", "--store", store, *QUICK_OPTIONS]
    for job in (night, ["rollback", "--store", store], ["ask", "--run", store, "Tom Alder", "speaks", "?"]):
        code, printed = cli(*job)
        assert code == 7 and str(store / "CURRENT") in printed and "--to NAME" in printed
    assert summary_of(store)["status"] == "failed" and contents(store / "runs") == runs
    assert cli("rollback", "--store", store, "--to", newest)[0] == 0 and live(store).name == newest


def test_a_damaged_live_run_is_named_and_can_be_rolled_back_but_not_restored(cli, dumps, monday, tuesday, tmp_path):
    store = shutil.copytree(tuesday, tmp_path / "store")
    lost = next(live(store).glob("graph-*/facts/part-*"))
    lost.unlink()
    code, printed = cli("nightly", "--dump", dumps / "tuesday.tsv", "--store", store, *QUICK_OPTIONS)
    assert code == 7 and str(lost) in printed
    assert cli("rollback", "--store", store)[0] == 0
    code, printed = cli("rollback", "--store", store, "--to", live(tuesday).name)
    assert code == 7 and str(lost) in printed and live(store).name == live(monday).name


def test_lost_predictions_are_made_again_without_a_comparison(spark, dumps, monday, store, caplog):
    lost = next(live(store).glob("predictions/part-*"))
    lost.unlink()
    summary = nightly(spark, dumps / "monday.tsv", store, settings=QUICK)
    assert (summary["status"], summary["changes"]) == ("published", None) and f"{lost} is missing" in caplog.text
    assert_same_results(live(store), live(monday), ["predictions"])


def test_too_many_bad_lines_end_the_night_and_are_listed(cli, dumps, monday, store, tmp_path):
    (tmp_path / "dump.tsv").write_text((dumps / "tuesday.tsv").read_text() + "Ada Oak\tborn_in\n" * 9)
    code, printed = cli("nightly", "--dump", tmp_path / "dump.tsv", "--store", store, *QUICK_OPTIONS)
    (quarantine,) = set(store.glob("runs/*/quarantine.jsonl")) - {live(store) / "quarantine.jsonl"}
    assert code == 4 and str(quarantine) in printed and len(quarantine.read_text().splitlines()) == 9
    assert live(store).name == live(monday).name


@pytest.mark.parametrize("job", [["nightly", "--dump=any.tsv"], ["rollback"]])
def test_a_second_writer_changes_nothing(cli, store, job):
    before = contents(store)
    with Store.writing(LocalLocation(store), 600):
        code, printed = cli(*job, "--store", store)
    assert code == 11 and "writing to this store" in printed and contents(store) == before


def test_a_store_inside_the_dump_is_refused(cli, dumps):
    code, printed = cli("nightly", "--dump", dumps, "--store", dumps / "store")
    assert code == 5 and "part of the dump" in printed and not (dumps / "store").exists()
