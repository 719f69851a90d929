"""From a command line to what spark-submit is given, and from its log to an exit code."""

import sys
import tarfile

import pytest

from kglib.deploy.submit import split_arguments
from kglib.errors import OutputError, SettingsError, SetupError
from kglib.spark import environment
from kglib.spark.cluster_mode import RemoteError, read_outcome, report_outcome, submit_command
from kglib.spark.defaults import add_defaults
from kglib.spark.options import SubmitOptions
from tests.deploy.harness import SUBMIT, call, succeed


@pytest.fixture(autouse=True)
def own_jar(monkeypatch, tmp_path):
    for name in ("SPARK_HOME", "SPARK_CONF_DIR"):
        monkeypatch.delenv(name, raising=False)
    (tmp_path / "own.jar").touch()
    monkeypatch.setenv("KGLIB_JARS", str(tmp_path / "own.jar"))
    return tmp_path / "own.jar"


def completed(*arguments):
    options = SubmitOptions.parse(arguments)
    add_defaults(options, "run")
    return options


@pytest.mark.parametrize(
    ("line", "spark", "job"),
    [
        ("run --conf hiri", "", "run --conf hiri"),
        ("--master yarn -- run --conf hiri", "--master yarn", "run --conf hiri"),
        ("ask -- -1 r ?", "", "ask -- -1 r ?"),
        ("-c a=b -- ask -- -1 r ?", "-c a=b", "ask -- -1 r ?"),
        ("--help", "", "--help"),
    ],
)
def test_spark_options_end_at_the_first_double_dash(line, spark, job):
    assert split_arguments(line.split()) == (spark.split(), job.split())


def test_the_users_options_win_and_their_jars_are_kept(own_jar, tmp_path):
    (tmp_path / "mine.conf").write_text("# note\nspark.master = local[3]\nspark.ui.enabled\ttrue\nspark.jars a.jar\n")
    given = ["--properties-file", str(tmp_path / "mine.conf"), "-c", "spark.driver.memory=9g", "--name", "x y"]
    options = completed(*given, "--driver-java-options", "-Da=b")
    assert [options.get(f"spark.{key}") for key in ("master", "ui.enabled")] == ["local[3]", "true"]
    arguments = options.arguments()
    assert {f"--jars=a.jar,{own_jar}", "--conf=spark.driver.memory=9g", "--driver-java-options=-Da=b"} < set(arguments)
    assert arguments[-3:] == ["--name", "x y", f"--properties-file={tmp_path}/mine.conf"]


def test_a_sites_defaults_do_not_send_a_job_to_its_cluster(monkeypatch, tmp_path):
    (tmp_path / "spark-defaults.conf").write_text("spark.master yarn\nspark.submit.deployMode cluster\n")
    monkeypatch.setenv("SPARK_CONF_DIR", str(tmp_path))
    assert {"--master=local[*]", "--deploy-mode=client"} < set(completed().arguments())
    assert SubmitOptions.parse(["--master", "yarn"]).in_cluster_mode


def test_cluster_mode_on_yarn_brings_environment_code_and_jars(own_jar):
    options = SubmitOptions.parse(["--master=yarn", "--deploy-mode=cluster", "--archives=hdfs:///e.tgz#environment"])
    command = submit_command(options, ["run", "--out", "a b"])
    assert command[-4].endswith("driver.py") and command[-3:] == ["run", "--out", "a b"]
    assert [entry.split("#")[1] for entry in options.get("spark.archives").split(",")] == ["environment", "kglib-code"]
    assert {"--conf=spark.pyspark.python=./environment/bin/python", f"--jars={own_jar}"} < set(command)


def test_cluster_mode_on_kubernetes_uploads_nothing():
    command = submit_command(SubmitOptions.parse(["--master=k8s://127.0.0.1:1", "--deploy-mode=cluster"]), ["run"])
    assert command[-2].startswith("local://")
    assert not [word for word in command if word.startswith(("--jars", "--archives"))]


@pytest.mark.parametrize(
    ("arguments", "error", "words"),
    [
        (["--conf", "hiri"], SettingsError, "a preset goes after the job"),
        (["--master"], SettingsError, "expected one argument"),
        (["--properties-file", "nowhere.conf"], SettingsError, "nowhere.conf does not exist"),
        (["--master", "spark://127.0.0.1:1", "--deploy-mode", "cluster"], SetupError, "only on YARN and Kubernetes"),
    ],
)
def test_mistaken_options_are_named(arguments, error, words):
    with pytest.raises(error, match=words):
        completed(*arguments)


def pod_log(phase, state):
    return ["\t pod name: kglib-run-1-driver\n", "\t phase: Pending\n", f"\t phase: {phase}\n", f"\t\t {state}\n"]


def test_a_failed_pod_fails_the_command_although_spark_submit_succeeds():
    options = SubmitOptions.parse(["--master=k8s://127.0.0.1:1"])
    report_outcome(read_outcome(pod_log("Succeeded", "exit code: 0")), 0, options)
    for log, exit_code in [(pod_log("Failed", "exit code: 4"), 4), (pod_log("Running", "container state: running"), 1)]:
        with pytest.raises(RemoteError, match="kubectl logs -n default kglib-run-1-driver") as failure:
            report_outcome(read_outcome(log), 0, options)
        assert failure.value.exit_code == exit_code


@pytest.mark.parametrize(
    ("arguments", "expected_code", "words"),
    [
        ("--master yarn --deploy-mode cluster -- doctor --help", 0, "--facts"),
        ("--master yarn --deploy-mode cluster -- doctor --fact 3", 2, "--facts"),
        ("--master yarn doctor", 2, "Put `--` between"),
        ("doctor", 6, "there is none in JAVA_HOME"),
    ],
)
def test_without_java_help_works_and_a_job_says_so(arguments, expected_code, words, tmp_path):
    code, printed = call(*SUBMIT, *arguments.split(), folder=tmp_path, variables={"JAVA_HOME": str(tmp_path)})
    assert code == expected_code and words in printed and "Traceback" not in printed, printed


def test_a_packed_environment_runs_from_wherever_it_is_unpacked(monkeypatch, tmp_path):
    assert "numba" in " ".join(environment._requirements()) and "pytest" not in " ".join(environment._requirements())
    monkeypatch.setattr(environment, "_requirements", lambda: ["jinja2", "pyspark"])  # the slow tests pack them all
    monkeypatch.delenv("PYTHONPATH", raising=False)
    environment.pack_environment(tmp_path / "environment.tar.gz")
    with tarfile.open(tmp_path / "environment.tar.gz") as archive:
        archive.extractall(tmp_path / "a b", filter="data")
    script = "import markupsafe, kglib, sys; print(markupsafe.__file__, kglib.__file__, sys.version)"
    printed = succeed("./a b/bin/python", "-c", script, folder=tmp_path)
    assert printed.count(f"{tmp_path}/a b/packages/") == 2 and sys.version in printed
    assert list(tmp_path.glob("a b/packages/jinja2/__pycache__/*.pyc")) and not list(tmp_path.glob("a b/*/pyspark"))
    with pytest.raises(OutputError, match="exists"):
        environment.pack_environment(tmp_path / "environment.tar.gz")
