"""What a user is told when Java, a download, a library or the cluster fails, and on Ctrl-C."""

import hashlib
import os
import signal
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import click
import pytest

from kglib.cli import main
from kglib.errors import SetupError
from kglib.failures import check_openmp, describe_failure
from kglib.spark import jars, java
from tests.deploy.harness import QUICK_JVM

JAR = b"PK" * 5000


@pytest.mark.parametrize(
    ("spark_release", "java_version", "words"),
    [
        ((3, 5), "1.7.0_80", "8 to 17, but .* is Java 7; install Java 17"),
        ((3, 5), "1.8.0_402", None),
        ((3, 5), "21.0.2", "is Java 21"),
        ((4, 0), "21.0.2", None),
        ((4, 0), "23", "17 to 22"),
        ((4, 1), "25.0.1", "17 to 22"),
        ((4, 2), "25.0.1", None),
        ((4, 3), "11.0.22", "17 to 25"),
    ],
)
def test_java_must_suit_the_release_of_spark(spark_release, java_version, words, monkeypatch, tmp_path):
    program = tmp_path / "bin" / "java"
    program.parent.mkdir()
    program.write_text(f"#!/bin/sh\necho 'openjdk version \"{java_version}\"' >&2\n")
    program.chmod(0o755)
    monkeypatch.setenv("JAVA_HOME", str(tmp_path))
    monkeypatch.setattr(java, "SPARK_RELEASE", spark_release)
    if words is None:
        assert str(java.check_java()) in java_version
    else:
        with pytest.raises(SetupError, match=words):
            java.check_java()


def test_another_spark_is_named(monkeypatch, tmp_path):
    monkeypatch.setenv("SPARK_HOME", str(tmp_path))
    with pytest.raises(SetupError, match="unset SPARK_HOME"):
        java.spark_home()


@pytest.fixture
def jar_replies(monkeypatch, tmp_path):
    """The bodies that a Maven repository on loopback will send for a jar, each under the right jar's length."""
    replies = []

    class Repository(BaseHTTPRequestHandler):
        def do_GET(self):
            checksum = hashlib.sha1(JAR).hexdigest().encode()
            self.send_response(200)
            self.send_header("Content-Length", len(checksum if self.path.endswith(".sha1") else JAR))
            self.end_headers()
            self.wfile.write(checksum if self.path.endswith(".sha1") else replies.pop(0))

    with HTTPServer(("127.0.0.1", 0), Repository) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        monkeypatch.setenv("KGLIB_MAVEN_REPOSITORY", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setattr(jars, "cache_folder", lambda: tmp_path)
        monkeypatch.setattr(jars, "PAUSES", (0, 0, 0))
        yield replies
        server.shutdown()


def test_a_cut_or_garbled_download_is_tried_again(jar_replies, tmp_path):
    jar_replies += [JAR[:100]] * 3
    with pytest.raises(SetupError, match=r"Cannot download a-1.jar \(IncompleteRead.*; use a mirror"):
        jars.fetch_jar("org.example", "a", "1", "use a mirror")
    assert not list(tmp_path.rglob("*.jar"))
    jar_replies += [JAR[:100], JAR[::-1], JAR]
    assert jars.fetch_jar("org.example", "a", "1", "use a mirror").read_bytes() == JAR


def test_a_missing_openmp_is_named_with_its_cure(monkeypatch, tmp_path):
    check_openmp()
    (tmp_path / "lightgbm.py").write_text("raise OSError('libgomp.so.1: cannot open shared object file: No such file')")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "lightgbm")
    with pytest.raises(SetupError, match="apt-get install libgomp1"):
        check_openmp()


@pytest.mark.parametrize(
    ("text", "cure"),
    [
        ("OSError: dlopen(lib_lightgbm.dylib, 0x0006): Library not loaded: @rpath/libomp.dylib", "brew install libomp"),
        ("ExecutorLostFailure Reason: Container killed by YARN for exceeding physical memory limits.", "doctor"),
        ("exit code: 137\n\t termination reason: OOMKilled", "doctor"),
    ],
)
def test_a_failure_on_an_executor_gets_its_cure(text, cure):
    message, exit_code = describe_failure(RuntimeError(text))
    assert cure in message and exit_code == SetupError.exit_code


def test_an_error_that_follows_ctrl_c_is_not_reported(capsys):
    @click.command()
    def job():
        try:
            raise KeyboardInterrupt
        finally:
            raise ConnectionError("the JVM has gone")

    with pytest.raises(SystemExit) as stop:
        main([], job)
    assert (stop.value.code, capsys.readouterr().err) == (130, "kglib: Interrupted.\n")


@pytest.mark.slow
@pytest.mark.parametrize("stages", [1, 4])
def test_ctrl_c_in_a_spark_job_prints_one_line(stages, tmp_path):
    command = [sys.executable, "-m", "kglib", "run", "--out", tmp_path / "run"]
    with subprocess.Popen(
        command,
        env=os.environ | QUICK_JVM,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a shell's background jobs ignore it
    ) as job:
        for _ in range(stages):
            while not (line := job.stdout.readline()).endswith(" s\n"):
                assert line, "the job ended early"
        threading.Event().wait(0.5)
        os.killpg(job.pid, signal.SIGINT)  # as a terminal does
        lines = [line for line in job.stdout.read().splitlines() if line and not line.endswith(" s")]
    assert (job.returncode, lines) == (130, ["kglib: Interrupted."])
    assert not list(tmp_path.glob("run/work-*"))
