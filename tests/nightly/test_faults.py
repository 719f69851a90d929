"""Faults injected in this process. test_kills.py does the same to real processes and a real disk."""

import errno
import gzip
import json

import pytest

from kglib.io.locations import LocalLocation
from kglib.nightly.job import nightly
from kglib.store.nightly_store import Store
from tests.nightly.nights import QUICK, QUICK_OPTIONS, assert_same_results, assert_whole, contents, live, summary_of

STAGES = ["graph", "model", "gate", "rejects", "predictions", "changes", "report"]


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
    assert crashes == [*STAGES, "run.json", "summary.json", "store.json", "CURRENT"]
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
