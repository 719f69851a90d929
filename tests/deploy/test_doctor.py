import os
from dataclasses import replace

import pytest
from pyspark.errors import PySparkAttributeError

from kglib.deploy import doctor, sizing
from kglib.deploy.probe import Host
from kglib.errors import OutputError, SetupError
from kglib.io.locations import locate
from kglib.spark import jars
from kglib.spark.session import check_session

HOST = Host("node-1", memory=16 * sizing.GIB, free_disk=20 * sizing.GIB, versions={"numba": "0.62.1"}, broken={})


def test_doctor_checks_estimates_and_leaves_nothing(cli, tmp_path):
    (tmp_path / "facts.tsv").write_text("Ada\tknows\tBen\nBen\tknows\tCleo\nCleo\tknows\tAda\n")
    code, printed = cli("doctor", "--out", tmp_path / "a b#1 100%", "--triples", tmp_path / "facts.tsv")
    assert code == 0, printed
    assert printed.count("ok  ") == 5 and "3 facts on 2 cores" in printed
    assert [file.name for file in tmp_path.iterdir()] == ["facts.tsv"]


def test_an_unwritable_output_is_named(spark, tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(OutputError, match=r"cannot write in .*file/below \(Not a directory\)"):
        doctor.check_storage(spark, locate(tmp_path / "file" / "below"))


def test_workers_use_one_thread_and_are_reused(spark):
    def describe(_):
        import pyarrow

        return os.getpid(), pyarrow.cpu_count(), os.environ["OPENBLAS_NUM_THREADS"]

    workers = spark.sparkContext.parallelize(range(16), 16).map(describe).collect()
    assert {worker[1:] for worker in workers} == {(1, "1")}
    assert len(set(workers)) < 16


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"broken": {"lightgbm": "libgomp.so.1"}}, "node-1 cannot import lightgbm"),
        ({"versions": {"numba": "0.60.0"}}, "node-1 has numba 0.60.0 but the driver has 0.62.1"),
    ],
)
def test_an_executors_packages_must_match_the_drivers(change, words):
    assert "numba 0.62.1" in doctor.check_packages([HOST], HOST)
    with pytest.raises(SetupError, match=words):
        doctor.check_packages([HOST, replace(HOST, **change)], HOST)


def test_a_graph_too_large_for_a_host_is_refused():
    small, large = (sizing.estimate(facts, cores=8, cores_per_executor=4, hosts=2) for facts in (10**5, 10**10))
    assert "free disk" in doctor.check_room([HOST], small)
    with pytest.raises(SetupError, match="of free disk but needs"):
        doctor.check_room([HOST], large)
    with pytest.raises(SetupError, match="of memory but needs"):
        doctor.check_room([replace(HOST, free_disk=large.host_disk)], large)


def test_a_session_without_graphframes_is_refused(spark):
    check_session(spark)
    jvm = spark.sparkContext._jvm
    thread = jvm.Thread.currentThread()
    with_jars = thread.getContextClassLoader()
    thread.setContextClassLoader(jvm.ClassLoader.getSystemClassLoader())
    try:
        with pytest.raises(SetupError, match=r"spark\.jars\.packages=io\.graphframes"):
            check_session(spark)
    finally:
        thread.setContextClassLoader(with_jars)


def test_spark_connect_is_refused():
    class ConnectSession:  # the real class cannot be imported without gRPC, which kglib does not need
        @property
        def sparkContext(self):
            raise PySparkAttributeError("[JVM_ATTRIBUTE_NOT_SUPPORTED] Attribute `sparkContext` is not supported")

    with pytest.raises(SetupError, match="dedicated cluster"):
        check_session(ConnectSession())


def test_an_old_java_and_another_spark_are_named(monkeypatch, tmp_path):
    java = tmp_path / "bin" / "java"
    java.parent.mkdir()
    java.write_text("#!/bin/sh\necho 'java version \"1.7.0_80\"' >&2\n")
    java.chmod(0o755)
    for name in ("JAVA_HOME", "SPARK_HOME"):
        monkeypatch.setenv(name, str(tmp_path))
    with pytest.raises(SetupError, match="is Java 7; install Java 17"):
        jars.check_java()
    with pytest.raises(SetupError, match="unset SPARK_HOME"):
        jars.spark_home()
