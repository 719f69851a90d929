"""Each mistake ends in one sentence with its place and its own exit code, and nothing is lost."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from kglib import Model, errors
from kglib.workflows.suspects import find_suspects

FACTS = [("a", "r", "b"), ("b", "r", "c")]


def listing(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.mark.parametrize(("rows", "said"), [([], "rows.tsv"), ([*FACTS, ("c", "r")], "line 3"), (None, "nowhere.tsv")])
def test_bad_triples_leave_no_folder_and_spare_an_earlier_run(cli, tsv, tmp_path, model, rows, said):
    triples = tmp_path / "nowhere.tsv" if rows is None else tsv(rows)
    before = listing(model.run.folder.path)
    for out in (tmp_path / "run", model.run.folder):
        code, printed = cli("train", "--triples", triples, "--out", out)
        assert (code, said in printed, "Traceback" in printed) == (errors.InputError.exit_code, True, False)
    assert not (tmp_path / "run").exists()
    assert listing(model.run.folder.path) == before


def test_an_empty_path_does_not_stand_for_the_example(cli, tmp_path):
    code, printed = cli("run", "--triples", "", "--out", tmp_path / "run")
    assert (code, "path is empty" in printed) == (errors.InputError.exit_code, True)


def test_a_remote_folder_is_not_written_to_local_disk(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for write in (model.save, model.rules, model.constraints):
        with pytest.raises(errors.OutputError, match="needs Spark"):
            write("hdfs:///results")
    assert not listing(tmp_path)


def test_a_long_line_is_judged_by_the_jobs_own_limit(cli, tsv, tmp_path):
    job = "ingest", "--triples", tsv([*FACTS, ("c", "r", "d" + " " * 2**20)]), "--out", tmp_path / "run"
    assert cli(*job)[0] == errors.LimitError.exit_code
    assert cli(*job, f"--set=input.max_line_bytes={2**21}")[0] == 0


def test_a_bad_test_file_is_found_before_training(cli, tsv, tmp_path):
    code, printed = cli("run", "--triples", tsv(FACTS), "--test", tmp_path / "nowhere.tsv", "--out", tmp_path / "run")
    assert (code, "nowhere.tsv" in printed, "discover" in printed) == (errors.InputError.exit_code, True, False)


@pytest.mark.parametrize("name", ["notes.txt", "run.json"])
def test_a_folder_with_someones_files_is_refused(cli, tsv, tmp_path, model, name):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine" / name).write_text('{"format": 1}')
    before = listing(tmp_path / "mine")
    for job in (["train", "--triples", tsv(FACTS)], ["predict", "--run", model.run.folder]):
        code, printed = cli(*job, "--out", tmp_path / "mine")
        assert (code, name in printed) == (errors.OutputError.exit_code, True)
    assert listing(tmp_path / "mine") == before


def test_someones_metrics_file_in_a_run_is_not_overwritten(cli, tsv, tmp_path, model):
    model.save(tmp_path / "run")
    (tmp_path / "run" / "metrics.json").write_text("mine")
    assert cli("evaluate", "--run", tmp_path / "run", "--test", tsv(FACTS))[0] == errors.OutputError.exit_code
    assert (tmp_path / "run" / "metrics.json").read_text() == "mine"


def test_an_unknown_name_in_a_query_is_placed_and_corrected(cli, tsv, tmp_path, model):
    queries = tsv([("Tom Alder", "speaks", "?"), ("Tom Adler", "speaks", "?")])
    job = ("predict", "--run", model.run.folder, "--queries", queries, "--out", tmp_path / "out")
    code, printed = cli(*job)
    assert code == errors.InputError.exit_code
    assert "rows.tsv line 2: The graph has no entity 'Tom Adler'. Did you mean 'Tom Alder'" in printed
    assert not (tmp_path / "out").exists()
    code, printed = cli(*job, "--set", "predict.skip_unknown=true")
    assert (code, "Left out 1" in printed, "Wrote 10" in printed) == (0, True, True)


@pytest.mark.parametrize(
    ("setting", "said"),
    [("predict.tpo=3", "Did you mean 'predict.top'"), ("predict.top=0", "predict.top"), ("seed=5", "train again")],
)
def test_wrong_settings_are_named(cli, model, setting, said):
    code, printed = cli("ask", "--run", model.run.folder, "Tom Alder", "speaks", "?", "--set", setting)
    assert (code, said in printed) == (errors.SettingsError.exit_code, True)


def test_a_folder_that_is_no_run_of_this_release_is_refused(cli, tmp_path):
    assert "not a run folder" in cli("ask", "--run", tmp_path, "a", "r", "?")[1]
    (tmp_path / "run.json").write_text(json.dumps({"kglib_run": 99}))
    code, printed = cli("ask", "--run", tmp_path, "a", "r", "?")
    assert (code, "later kglib" in printed) == (errors.RunError.exit_code, True)


def test_a_graph_of_two_facts_runs_to_the_end_under_its_lock(cli, tsv, tmp_path, monkeypatch):
    def after_a_second_writer(*arguments):
        with ThreadPoolExecutor() as pool, pytest.raises(errors.BusyError):
            pool.submit(Model.open(tmp_path / "run").evaluate, tsv(FACTS)).result()
        return find_suspects(*arguments)

    monkeypatch.setattr("kglib.workflows.complete.find_suspects", after_a_second_writer)
    code, printed = cli(
        "run", "--triples", tsv(FACTS), "--test", tsv([("a", "r", "c")], "test.tsv"), "--out", tmp_path / "run"
    )
    assert code == 0, printed
    assert json.loads((tmp_path / "run" / "metrics.json").read_text())["test"]["triples"] == 1
