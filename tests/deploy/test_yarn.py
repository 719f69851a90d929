"""Real YARN and HDFS, in cluster mode, with the packed environment."""

import re

import pytest

from kglib.errors import OutputError
from kglib.io.locations import HadoopLocation, locate
from kglib.io.outputs import replacing
from kglib.io.readers.files import hadoop_path
from tests.deploy.harness import (
    SUBMIT,
    assert_same_predictions,
    call,
    live_run,
    nightly_arguments,
    run_arguments,
    running_cluster,
    succeed,
)

pytestmark = pytest.mark.slow
ODD_NAME = "a b#1 100% [x]é"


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
def submit(spark, cluster, hdfs, folder):
    """Returns the exit code, and what the client and then the driver printed."""
    succeed(*SUBMIT, "pack", "--out", "environment.tar.gz", folder=folder)
    archive = hdfs / "environment.tar.gz"  # from there a node unpacks it once for all applications
    files, target = hadoop_path(spark, archive.uri)
    files.copyFromLocalFile(hadoop_path(spark, f"file://{folder}/environment.tar.gz")[1], target)
    options = ["--master", "yarn", "--deploy-mode", "cluster", "--archives", f"{archive}#environment"]

    def run(*job):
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


def test_run_predicts_as_in_local_mode(spark, submit, hdfs, data, local_run):
    code, printed = submit(*run_arguments(data, "/tests/run"))
    assert code == 0, printed
    assert_same_predictions(spark, hdfs / "run", local_run)


def test_nightly_predicts_as_in_local_mode(spark, submit, hdfs, data, local_nightly):
    code, printed = submit(*nightly_arguments(data, "/tests/store"))
    assert code == 0, printed
    assert_same_predictions(spark, live_run(hdfs / "store"), local_nightly)
