"""A Spark master with two workers, and the environment that the submission packs by itself."""

import pytest

from kglib.io.locations import LocalLocation
from tests.deploy.harness import (
    SUBMIT,
    assert_same_predictions,
    disappears,
    live_run,
    nightly_arguments,
    program_result,
    run_arguments,
    running_cluster,
    succeed,
)

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("standalone")


@pytest.fixture(scope="module")
def cluster(folder):
    with running_cluster("standalone", folder / "cluster") as variables:
        yield variables


@pytest.fixture(scope="module")
def submit(cluster, folder):
    return lambda *job: succeed(*SUBMIT, "--master", cluster["MASTER"], "--", *job, folder=folder, variables=cluster)


def test_doctor_passes_on_both_workers(submit, folder):
    printed = submit("doctor", "--facts", "1000", "--out", "a b#1 100%")
    assert "on spark://127.0.0.1" in printed and "1,000 facts on 2 cores" in printed
    for worker in ("worker-1", "worker-2"):
        assert list(folder.glob(f"cluster/{worker}/*/*/environment/bin/python"))


def test_run_predicts_as_in_local_mode(spark, submit, example_files, local_run, tmp_path):
    submit(*run_arguments(example_files, tmp_path / "run"))
    assert_same_predictions(spark, LocalLocation(tmp_path / "run"), local_run)


def test_executors_replaced_after_a_second_fit_work_and_leave_no_index(cluster, folder, tmp_path):
    result = program_result(cluster, [], "fit-twice", tmp_path / "run")
    assert result["own_sum"] == 45 and result["after"] == result["before"] > 0
    assert len(result["folders"]) == 2  # one for each worker
    for path, entries in result["folders"].items():
        assert path.startswith(f"{folder}/cluster/local/") and entries and disappears(path)
    assert not list(folder.glob("cluster/worker-*/*/*/graph-*"))


def test_nightly_predicts_as_in_local_mode(spark, submit, example_files, local_nightly, tmp_path):
    submit(*nightly_arguments(example_files, tmp_path / "store"))
    assert_same_predictions(spark, live_run(LocalLocation(tmp_path / "store")), local_nightly)
