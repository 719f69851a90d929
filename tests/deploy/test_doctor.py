import os
from dataclasses import replace

import pytest
from pyspark.errors import PySparkAttributeError

from kglib.deploy import doctor, sizing
from kglib.deploy.probe import Host
from kglib.errors import OutputError, SetupError
from kglib.io.locations import locate
from kglib.spark.session import check_session

HOST = Host("node-1", memory=16 * sizing.GIB, free_disk=20 * sizing.GIB, versions={"numba": "0.62.1"}, import_errors={})
CLUSTER = sizing.Cluster(cores=8, cores_per_executor=4, hosts=2)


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
        ({"import_errors": {"isal": "No module named 'isal'"}}, "node-1 cannot import isal .*kglib pack"),
        ({"import_errors": {"lightgbm": "libgomp.so.1: cannot open shared object file"}}, "node-1 .* install libgomp1"),
        ({"versions": {"numba": "0.60.0"}}, "node-1 has numba 0.60.0 but the driver has 0.62.1"),
    ],
)
def test_an_executors_packages_must_match_the_drivers(change, words):
    assert "numba 0.62.1" in doctor.check_packages([HOST], HOST)
    with pytest.raises(SetupError, match=words):
        doctor.check_packages([HOST, replace(HOST, **change)], HOST)


def test_a_graph_too_large_for_a_host_is_refused():
    small, large = (sizing.estimate(facts, CLUSTER) for facts in (10**5, 10**10))
    assert "free disk" in doctor.check_room([HOST], small)
    with pytest.raises(SetupError, match="of free disk but needs"):
        doctor.check_room([HOST], large)
    with pytest.raises(SetupError, match="of memory but needs"):
        doctor.check_room([replace(HOST, free_disk=large.host_disk)], large)


def test_a_container_that_yarn_would_stop_is_refused_with_options_that_suffice():
    once = sizing.estimate(20_000_000, CLUSTER)
    on_yarn = sizing.estimate(20_000_000, replace(CLUSTER, sums_process_memory=True))
    assert on_yarn.executor_overhead > 4 * on_yarn.index and on_yarn.host_memory == once.host_memory
    assert "free disk" in doctor.check_room([HOST], once, overhead_limit=5 * sizing.GIB)
    with pytest.raises(SetupError, match="memoryOverhead=9g"):
        doctor.check_room([HOST], on_yarn, overhead_limit=8 * sizing.GIB)
    assert "free disk" in doctor.check_room([HOST], on_yarn, overhead_limit=9 * sizing.GIB)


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
