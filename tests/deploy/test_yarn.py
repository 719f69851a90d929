"""Real YARN, with its memory checks on, and HDFS, with the packed environment."""

import re

import pytest

from kglib.deploy import sizing
from kglib.errors import OutputError, SetupError
from kglib.io.copying import join_files
from kglib.io.locations import HadoopLocation, locate
from kglib.io.outputs import replacing
from tests.deploy.harness import (
    SUBMIT,
    assert_same_predictions,
    call,
    call_program,
    disappears,
    live_run,
    nightly_arguments,
    program_result,
    run_arguments,
    running_cluster,
    succeed,
)

pytestmark = pytest.mark.slow
ODD_NAME = "a b#1 100% [x]é"
ONE_EXECUTOR = ["--num-executors", "1", "--executor-cores", "2"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("yarn")


@pytest.fixture(scope="module")
def cluster(folder):
    with running_cluster("yarn", folder / "cluster") as variables:
        yield variables


@pytest.fixture(scope="module")
def hdfs(spark, cluster):
    return locate(f"{cluster['HDFS']}/tests", spark)


@pytest.fixture(scope="module")
def environment(hdfs, folder):
    """The options that name a packed environment on HDFS, from where a node unpacks it once for all applications."""
    succeed(*SUBMIT, "pack", "--out", "environment.tar.gz", folder=folder)
    join_files([locate(folder / "environment.tar.gz")], hdfs / "environment.tar.gz")
    return ["--archives", f"{hdfs / 'environment.tar.gz'}#environment"]


@pytest.fixture(scope="module")
def submit(cluster, environment, folder):
    """Runs a job in cluster mode. Returns the exit code, and what the client and then the driver printed."""

    def run(*job, options=()):
        options = ["--master", "yarn", "--deploy-mode", "cluster", *environment, *options]
        code, printed = call(*SUBMIT, *options, "--", *job, folder=folder, variables=cluster)
        application = re.search(r"application_\d+_\d+", printed)
        assert application, printed
        (driver_output,) = folder.glob(f"cluster/**/{application[0]}/*_000001/stdout")
        return code, printed + driver_output.read_text()

    return run


@pytest.fixture(scope="module")
def data(hdfs, example_files):
    for file in example_files.iterdir():
        (hdfs / "example" / file.name).write_bytes(file.read_bytes())
    return "/tests/example"


def test_files_on_hdfs(spark, hdfs):
    odd = hdfs / ODD_NAME
    assert isinstance(odd, HadoopLocation)
    assert (odd.name, odd.exists(), odd.children()) == (ODD_NAME, False, [])
    (odd / "note").write_bytes(b"first")
    (odd / "note").write_json({"name": "Zoë"})
    assert [child.name for child in odd.children()] == ["note"]
    assert (odd / "note").read_json() == {"name": "Zoë"}
    (odd / "note").move_to(odd / "moved")
    assert not (odd / "note").exists() and odd.is_folder() and not (odd / "moved").is_folder()
    with pytest.raises(FileNotFoundError):
        (odd / "note").read_bytes()
    with pytest.raises(OSError, match="not a directory"):
        (odd / "moved" / "below").write_bytes(b"")
    for rows in (3, 5):
        with replacing(odd / "table") as staging:
            spark.range(rows).write.parquet(staging.uri)
    assert spark.read.parquet((odd / "table").pattern).count() == 5
    with pytest.raises(OutputError, match="did not write"), replacing(odd):
        pass
    odd.delete()
    assert not odd.exists()


def test_doctor_passes(submit, hdfs):
    code, printed = submit("doctor", "--out", f"/tests/{ODD_NAME}", "--facts", "1000", "--conf", "default")
    assert code == 0, printed
    assert f"the driver and the executors can write in {hdfs / ODD_NAME}" in printed
    assert "on yarn" in printed and "1,000 facts on 2 cores" in printed
    assert not (hdfs / ODD_NAME).exists()


def test_the_client_ends_with_the_drivers_exit_code(submit):
    code, printed = submit("doctor", "--set", "sede=1")
    assert code == 3, printed
    assert "yarn logs -applicationId" in printed and "Did you mean 'seed'?" in printed
    assert "\tat " not in printed


def advised_options(printed):
    return re.search(r"^  memory +(.*)$", printed, re.MULTILINE)[1].split()


def test_a_run_sized_by_doctor_predicts_as_in_local_mode(spark, submit, hdfs, data, local_run):
    _, printed = submit("doctor", "--triples", f"{data}/train.tsv", "--out", "/tests/run", options=ONE_EXECUTOR)
    code, printed = submit(*run_arguments(data, "/tests/run"), options=ONE_EXECUTOR + advised_options(printed))
    assert code == 0, printed
    assert_same_predictions(spark, hdfs / "run", local_run)


def test_a_large_index_fits_doctors_sizes_and_not_sizes_that_count_it_once(submit, cluster, environment):
    facts = 58_000_000
    code, printed = submit("doctor", "--facts", facts, options=ONE_EXECUTOR)
    assert code == SetupError.exit_code and "beside its heap but needs" in printed, printed
    options = [*environment, *ONE_EXECUTOR, "--conf=spark.task.maxFailures=1"]
    size = facts * (2 * sizing.ADJACENCY_BYTES_PER_FACT + sizing.NAME_BYTES_PER_FACT)
    assert program_result(cluster, options + advised_options(printed), "map-index", size) == [-(-size // 4096)] * 2

    counted_once = sizing.memory_options(sizing.estimate(facts, sizing.Cluster(2, 2, 1))).split()
    code, printed = call_program(cluster, options + counted_once, "map-index", size)
    assert code == SetupError.exit_code and "outgrew its memory" in printed, printed


def test_new_executors_get_a_deleted_file_and_share_one_folder_for_indexes(cluster, environment, folder):
    result = program_result(cluster, environment, "read-deleted-file", "/tests/shipped")
    assert result["notes"] == ["shipped", "shipped"]
    (shared,) = result["folders"]
    assert shared.startswith(f"{folder}/cluster/") and disappears(shared)


def test_nightly_predicts_as_in_local_mode(spark, submit, hdfs, data, local_nightly):
    code, printed = submit(*nightly_arguments(data, "/tests/store"))
    assert code == 0, printed
    assert_same_predictions(spark, live_run(hdfs / "store"), local_nightly)
