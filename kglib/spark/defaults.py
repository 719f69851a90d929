"""Completes the user's spark-submit options with what kglib needs from each cluster manager."""

import sys

from kglib.errors import SetupError
from kglib.spark.environment import cached_environment
from kglib.spark.jars import graphframes_jars
from kglib.spark.machine import usable_cores, usable_memory
from kglib.spark.options import PROFILES, SubmitOptions, profile

PACKED_FOLDER = "environment"
POD_TEMPLATE = str(PROFILES / "kubernetes-pod.yaml")
MANAGER_PROFILES = {"yarn": "yarn", "k8s": "kubernetes"}


def local_options() -> dict[str, str]:
    """Launch options for Spark on this machine's cores, reachable on loopback only."""
    cores, memory_mib = usable_cores(), usable_memory() // 2**20
    # Spark spills to disk, so its heap follows the cores and not the graph; the workers and the index need the rest.
    heap_mib = max(1024, min(memory_mib // 4, 2048 + 1024 * cores))
    return profile("local") | {"spark.driver.memory": f"{heap_mib}m", "spark.sql.shuffle.partitions": str(4 * cores)}


def add_defaults(options: SubmitOptions, job: str) -> None:
    """Add the profiles, the GraphFrames jars and the executors' Python."""
    if options.in_cluster_mode and options.manager not in MANAGER_PROFILES:
        raise SetupError("Spark runs Python in cluster mode only on YARN and Kubernetes; leave out --deploy-mode.")
    options.set_defaults({"spark.app.name": f"kglib {job}"} | profile("common"))
    if options.is_local:
        _add_local_defaults(options)
    elif options.manager in MANAGER_PROFILES:
        options.set_defaults(profile(MANAGER_PROFILES[options.manager]))
    if options.manager == "k8s":
        options.set_defaults(
            {f"spark.kubernetes.{pod}.podTemplateFile": POD_TEMPLATE for pod in ("driver", "executor")}
        )
    if options.manager in ("yarn", "spark"):
        _ship_environment(options)
    jars_in_image = options.manager == "k8s" and options.in_cluster_mode
    if not jars_in_image and "graphframes" not in options.get("spark.jars") + options.get("spark.jars.packages"):
        options.extend("spark.jars", graphframes_jars())


def _add_local_defaults(options: SubmitOptions) -> None:
    options.conf.setdefault("spark.submit.deployMode", "client")
    options.set_defaults(local_options())
    # A PYSPARK_PYTHON set for other work would lack kglib's dependencies.
    options.conf.setdefault("spark.pyspark.python", sys.executable)
    # macOS's system libraries do not survive a fork once they are loaded.
    if options.manager == "local" and sys.platform == "linux":
        options.set_defaults({"spark.python.daemon.module": "kglib.spark.daemon"})


def _ship_environment(options: SubmitOptions) -> None:
    """Use the Python that the user named, else their packed environment, else pack this one."""
    if "spark.pyspark.python" in options.conf:
        return
    if options.manager == "yarn" and "spark.archives" not in options.conf:
        # Spark drops this property once it sees --archives.
        options.extend("spark.archives", [options.get("spark.yarn.dist.archives")])
    if not any(archive.endswith(f"#{PACKED_FOLDER}") for archive in options.get("spark.archives").split(",")):
        options.extend("spark.archives", [f"{cached_environment().as_uri()}#{PACKED_FOLDER}"])
    options.conf["spark.pyspark.python"] = f"./{PACKED_FOLDER}/bin/python"
