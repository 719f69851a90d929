"""Checks that try, in small, each thing that a long job depends on. Each returns what it found or raises."""

import platform
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from pyspark.sql import SparkSession

from kglib.deploy.probe import Host, probe
from kglib.deploy.sizing import GIB, Estimate, estimate, size
from kglib.errors import OutputError, SetupError
from kglib.io.locations import Location
from kglib.io.readers.sources import read_triples
from kglib.settings import Settings
from kglib.spark.files import Files
from kglib.spark.session import check_session
from kglib.spark.shipping import ship_code

LEAST_FREE_DISK = GIB
NOTE = b"written by the driver"


def describe_driver(spark: SparkSession) -> str:
    context = spark.sparkContext
    java = context._jvm.System.getProperty("java.version")  # type: ignore[union-attr]
    return f"Java {java}, Python {platform.python_version()}, Spark {spark.version} on {context.master}"


def check_graphframes(spark: SparkSession) -> str:
    check_session(spark)
    from graphframes import GraphFrame

    ring = spark.range(3).selectExpr("id AS src", "(id + 1) % 3 AS dst")
    if GraphFrame(spark.range(3), ring).find("(a)-[]->(b); (b)-[]->(c)").count() != 3:
        raise SetupError("GraphFrames gives a wrong answer; use the jar built for this Spark.")
    return "finds motifs"


def survey_hosts(spark: SparkSession) -> list[Host]:
    """Each host that one round of tasks reaches."""
    ship_code(spark)
    tasks = 2 * spark.sparkContext.defaultParallelism
    # An RDD, since a DataFrame function could not even start without PyArrow.
    hosts = spark.sparkContext.parallelize(range(tasks), tasks).map(probe).collect()
    return list({host.name: host for host in hosts}.values())


def check_packages(hosts: Sequence[Host], driver: Host) -> str:
    cure = "give the executors the driver's environment with `kglib pack`"
    for host in [driver, *hosts]:
        for module, cause in host.broken.items():
            raise SetupError(f"{host.name} cannot import {module} ({cause}); install what is missing, or {cure}.")
        for module, version in host.versions.items():
            wanted = driver.versions[module]
            if version.split(".")[:2] != wanted.split(".")[:2]:
                raise SetupError(f"{host.name} has {module} {version} but the driver has {wanted}; {cure}.")
    versions = ", ".join(f"{module} {version}" for module, version in driver.versions.items())
    return f"{versions} on the driver and {len(hosts)} executor host{'s' * (len(hosts) != 1)}"


def check_room(hosts: Sequence[Host], needs: Estimate | None) -> str:
    disk = max(LEAST_FREE_DISK, needs.host_disk if needs else 0)
    fullest, smallest = min(hosts, key=lambda host: host.free_disk), min(hosts, key=lambda host: host.memory)
    if fullest.free_disk < disk:
        cure = "free some, or move spark.local.dir and KGLIB_CACHE"
        raise SetupError(f"{fullest.name} has {size(fullest.free_disk)} of free disk but needs {size(disk)}; {cure}.")
    if needs and smallest.memory < (memory := needs.executor_heap + needs.executor_overhead):
        raise SetupError(
            f"{smallest.name} has {size(smallest.memory)} of memory but needs {size(memory)}; "
            "use larger hosts or fewer cores an executor."
        )
    return f"at least {size(fullest.free_disk)} of free disk and {size(smallest.memory)} of memory a host"


def check_storage(spark: SparkSession, folder: Location) -> str:
    """The driver and the executors can write in the folder, and each sees what the other wrote."""
    with _trial_in(folder) as trial:
        note = Files.of(trial, spark)
        received = spark.sparkContext.parallelize([note], 1).map(_read_note).collect()
        spark.range(100).write.parquet((trial / "table").uri)
        written = (trial / "table").data_files()
        if received != [NOTE] or not written or spark.read.parquet((trial / "table").pattern).count() != 100:
            raise OutputError(f"{folder} is not the same folder on every host; use HDFS or an object store.")
    return f"the driver and the executors can write in {folder}"


def _read_note(note: Files) -> bytes:
    return Path(note.paths[0]).read_bytes()


def count_facts(spark: SparkSession, triples: str, settings: Settings, folder: Location) -> int:
    """Reads all of the input, as a job would, with scratch files in `folder`."""
    with _trial_in(folder) as trial:
        return read_triples(spark, triples, settings.input, trial).summary["facts"]


@contextmanager
def _trial_in(folder: Location) -> Iterator[Location]:
    """A hidden folder that holds one note, and leaves no trace."""
    if folder.exists() and not folder.is_folder():
        raise OutputError(f"{folder} is a file; name a folder for the output.")
    is_new, name = not folder.exists(), f"kglib-doctor-{uuid.uuid4().hex}"
    trial = folder / f".{name}"
    try:
        (trial / f"{name}.txt").write_bytes(NOTE)
    except OSError as error:
        raise OutputError(f"The driver cannot write in {folder} ({error.strerror}); name another --out.") from error
    try:
        yield trial
    finally:
        trial.delete()
        if is_new and not folder.children():
            folder.delete()


def estimate_for(spark: SparkSession, facts: int, hosts: Sequence[Host]) -> Estimate:
    context = spark.sparkContext
    cores, host_count = context.defaultParallelism, max(1, len(hosts))
    cores_per_executor = int(context.getConf().get("spark.executor.cores") or max(1, cores // host_count))
    return estimate(facts, cores, cores_per_executor, host_count)
