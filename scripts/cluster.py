"""Runs a small, real cluster on loopback until it is interrupted: `python scripts/cluster.py yarn|standalone FOLDER`.

`yarn` is Hadoop's mini cluster, with YARN and HDFS, and needs a JDK; `standalone` is a Spark master with two workers.
Once the cluster is ready, it prints the variables that a client needs, on one line.
"""

import os
import re
import shlex
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path

import click

from kglib.cache import cache_folder
from kglib.cli import main
from kglib.errors import OutputError, SetupError
from kglib.spark.jars import fetch_jar
from kglib.spark.java import check_java, find_java, spark_home
from kglib.spark.jvm import QUIET_LOG

START_SECONDS = 300
QUICK_JVM = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"
LOG_SETTINGS = f"{QUIET_LOG} -Dkglib.log=info"
# What a site's spark-defaults.conf would hold: here, sizes for two cores.
SITE_DEFAULTS = {
    "spark.driver.memory": "1g",
    "spark.driver.memoryOverhead": "3g",
    "spark.driver.defaultJavaOptions": QUICK_JVM,
    "spark.executor.instances": "2",
    "spark.executor.cores": "1",
    "spark.executor.memory": "1g",
    "spark.executor.memoryOverhead": "3g",
    "spark.executor.defaultJavaOptions": QUICK_JVM,
    "spark.sql.shuffle.partitions": "4",
    "spark.ui.enabled": "false",
    # An idle JVM reserves 3 GiB of address space, and YARN allows 2.1 times a container's memory.
    "spark.yarn.am.memoryOverhead": "1536m",
}

Start = Callable[[str, Sequence[str | Path], str], str]


def start_yarn(start: Start, folder: Path) -> dict[str, str]:
    jars = spark_home() / "jars"
    (api,) = jars.glob("hadoop-client-api-*.jar")
    cure = "name a mirror in KGLIB_MAVEN_REPOSITORY"
    class_path = [
        fetch_jar("org.apache.hadoop", "hadoop-client-minicluster", api.stem.rpartition("-")[2], cure),
        # The mini cluster calls JUnit's assertions, of one generation or the other, and does not bring them.
        fetch_jar("junit", "junit", "4.13.2", cure),
        fetch_jar("org.junit.jupiter", "junit-jupiter-api", "5.13.3", cure),
        fetch_jar("org.opentest4j", "opentest4j", "1.3.0", cure),
        *(fetch_jar("org.bouncycastle", f"bc{part}-jdk18on", "1.82", cure) for part in ("prov", "pkix", "util")),
        jars / "*",
    ]
    options = [*QUICK_JVM.split(), *LOG_SETTINGS.split(), "--add-opens=java.base/java.lang=ALL-UNNAMED"]
    options.append("-Djdk.lang.Process.launchMechanism=VFORK")  # without its native library, a chmod for each file
    source = Path(__file__).resolve().with_name("MiniHadoop.java")
    command = [find_java(), *options, "-cp", os.pathsep.join(map(str, class_path)), source]
    hdfs = start("hadoop", command, r"MiniHadoop serves (\S+)")
    return {"MASTER": "yarn", "HDFS": hdfs, "HADOOP_CONF_DIR": str(folder / "conf")}


def start_standalone(start: Start, folder: Path) -> dict[str, str]:
    daemon = [spark_home() / "bin" / "spark-class"]
    address = ["--host", "127.0.0.1", "--port", "0", "--webui-port", "0"]
    command = [*daemon, "org.apache.spark.deploy.master.Master", *address]
    master = start("master", command, r"Starting Spark master at (spark://\S+)")
    for name in ("worker-1", "worker-2"):
        size = ["--cores", "1", "--memory", "2g", "--work-dir", folder / name]
        command = [*daemon, "org.apache.spark.deploy.worker.Worker", *address, *size, master]
        start(name, command, r"Successfully registered with master (\S+)")
    return {"MASTER": master}


def start_server(servers: ExitStack, folder: Path, name: str, command: Sequence[str | Path], ready: str) -> str:
    """Run a server until `servers` closes; returns the group of `ready` once its log matches that."""
    log = folder / f"{name}.log"
    environment = os.environ | {
        "JAVA_HOME": str(find_java().resolve().parents[1]),
        "KGLIB_CACHE": str(cache_folder()),  # containers then find the kernels compiled
        "SPARK_LOCAL_DIRS": str(folder / "local"),
        "SPARK_LOCAL_IP": "127.0.0.1",
        "SPARK_DAEMON_JAVA_OPTS": f"{QUICK_JVM} {LOG_SETTINGS} -Dspark.master.rest.enabled=false",
    }
    with log.open("w") as output:
        server = subprocess.Popen(
            command, cwd=folder, env=environment, stdin=subprocess.PIPE, stdout=output, stderr=subprocess.STDOUT
        )
    servers.enter_context(server)
    if name != "hadoop":  # which stops its containers, and then itself, when its input closes
        servers.callback(server.terminate)
    deadline = time.monotonic() + START_SECONDS
    while not (found := re.search(ready + r"\n", log.read_text())):
        if server.poll() is not None or time.monotonic() > deadline:
            server.kill()
            raise SetupError(f"The {name} server did not start; see {log}.")
        time.sleep(0.3)
    return found[1]


@click.command(help=__doc__)
@click.argument("kind", type=click.Choice(["yarn", "standalone"]))
@click.argument("folder", type=click.Path(file_okay=False, resolve_path=True, path_type=Path))
def cluster(kind: str, folder: Path) -> None:
    check_java()
    if folder.exists() and any(folder.iterdir()):
        raise OutputError(f"{folder} is not empty, and Hadoop would erase parts of it; name a new folder.")
    (folder / "conf").mkdir(parents=True)
    defaults = SITE_DEFAULTS | {"spark.yarn.jars": f"local:{spark_home()}/jars/*"}
    (folder / "conf" / "spark-defaults.conf").write_text("".join(f"{key} {value}\n" for key, value in defaults.items()))
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    with ExitStack() as servers:
        begin = start_yarn if kind == "yarn" else start_standalone
        variables = begin(lambda *server: start_server(servers, folder, *server), folder)
        variables |= {"SPARK_CONF_DIR": str(folder / "conf"), "SPARK_LOCAL_IP": "127.0.0.1"}
        click.echo(shlex.join(["export", *(f"{name}={value}" for name, value in variables.items())]))
        signal.pause()


if __name__ == "__main__":
    main(entry=cluster)
