"""Checks that try, in small, each thing that a long job depends on. Each returns what it found or raises."""

import platform
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from pyspark.sql import SparkSession

from kglib.deploy.probe import Host, probe
from kglib.deploy.sizing import GIB, Cluster, Estimate, format_bytes, memory_options
from kglib.errors import OutputError, SetupError
from kglib.failures import NO_OPENMP, OPENMP_CURE
from kglib.io.locations import Location
from kglib.io.readers.sources import read_triples
from kglib.settings import Settings
from kglib.spark.cores import planned_cores
from kglib.spark.files import Files
from kglib.spark.session import check_session
from kglib.spark.shipping import ship_code

LEAST_FREE_DISK = GIB
NOTE = b"written by the driver"
YARN_CHECKS_MEMORY = "yarn.nodemanager.pmem-check-enabled"
YARN_SKIPS_SHARED_PAGES = "yarn.nodemanager.container-monitor.procfs-tree.smaps-based-rss.enabled"


def describe_driver(spark: SparkSession) -> str:
    """The versions and the master."""
    context = spark.sparkContext
    java = context._jvm.System.getProperty("java.version")  # type: ignore[union-attr]
    return f"Java {java}, Python {platform.python_version()}, Spark {spark.version} on {context.master}"


def check_graphframes(spark: SparkSession) -> str:
    """A motif query gives the right answer."""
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
    """Every host imports kglib's dependencies, in the driver's minor versions."""
    cure = "give the executors the driver's environment with `kglib pack`"
    for host in [driver, *hosts]:
        if host.import_errors:
            module, cause = next(iter(host.import_errors.items()))
            if NO_OPENMP.search(cause):
                raise SetupError(f"{host.name} cannot import {module}. {OPENMP_CURE}")
            raise SetupError(f"{host.name} cannot import {module} ({cause}); install what is missing, or {cure}.")
        for module, version in host.versions.items():
            wanted = driver.versions[module]
            if version.split(".")[:2] != wanted.split(".")[:2]:
                raise SetupError(f"{host.name} has {module} {version} but the driver has {wanted}; {cure}.")
    versions = ", ".join(f"{module} {version}" for module, version in driver.versions.items())
    return f"{versions} on the driver and {len(hosts)} executor {'host' if len(hosts) == 1 else 'hosts'}"


def check_room(hosts: Sequence[Host], needs: Estimate | None, overhead_limit: int | None = None) -> str:
    """Each host has the disk and memory that are needed, and an executor's container allows that memory."""
    needed_disk = max(LEAST_FREE_DISK, needs.host_disk if needs else 0)
    fullest, smallest = min(hosts, key=lambda host: host.free_disk), min(hosts, key=lambda host: host.memory)
    disk, memory = format_bytes(fullest.free_disk), format_bytes(smallest.memory)
    if fullest.free_disk < needed_disk:
        cure = "free some, or move spark.local.dir and KGLIB_CACHE"
        raise SetupError(f"{fullest.name} has {disk} of free disk but needs {format_bytes(needed_disk)}; {cure}.")
    if needs and overhead_limit is not None and overhead_limit < needs.executor_overhead:
        raise SetupError(
            f"An executor may use {format_bytes(overhead_limit)} beside its heap but needs more; "
            f"add the options {memory_options(needs)}."
        )
    if needs and smallest.memory < needs.host_memory:
        raise SetupError(
            f"{smallest.name} has {memory} of memory but needs {format_bytes(needs.host_memory)}; "
            "use larger hosts or containers, or fewer cores an executor."
        )
    return f"at least {disk} of free disk and {memory} of memory a host"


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


def describe_cluster(spark: SparkSession, hosts: Sequence[Host]) -> Cluster:
    """The application as it is planned, which with dynamic allocation is more than the hosts of the moment."""
    context = spark.sparkContext
    present_cores_per_host = max(1, context.defaultParallelism // len(hosts))
    cores_per_executor = int(context.getConf().get("spark.executor.cores") or present_cores_per_host)
    sums_memory = _yarn_limits_memory(spark) and not _hadoop_flag(spark, YARN_SKIPS_SHARED_PAGES, False)
    return Cluster(planned_cores(spark), cores_per_executor, len(hosts), sums_memory)


def overhead_limit(spark: SparkSession) -> int | None:
    """The bytes beside its heap above which YARN or Kubernetes stops an executor; None if nothing does."""
    if not (_yarn_limits_memory(spark) or str(spark.sparkContext.master).startswith("k8s")):
        return None
    conf = spark.sparkContext._jsc.sc().conf()
    # Without the property, Spark allows a share of the heap.
    share = float(conf.get("spark.executor.memoryOverheadFactor", "0.1"))
    default_mib = max(384, int(share * conf.getSizeAsMb("spark.executor.memory", "1g")))
    return conf.getSizeAsMb("spark.executor.memoryOverhead", str(default_mib)) * 2**20


def _yarn_limits_memory(spark: SparkSession) -> bool:
    return spark.sparkContext.master == "yarn" and _hadoop_flag(spark, YARN_CHECKS_MEMORY, True)


def _hadoop_flag(spark: SparkSession, name: str, default: bool) -> bool:
    return spark.sparkContext._jsc.hadoopConfiguration().getBoolean(name, default)
