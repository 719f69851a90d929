"""Starts the driver's JVM through spark-submit, quickly and quietly."""

import os
import re
import shlex
import subprocess
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from py4j.java_gateway import JavaGateway
from pyspark.errors import PySparkRuntimeError
from pyspark.java_gateway import launch_gateway

from kglib.errors import SetupError
from kglib.spark import class_archive
from kglib.spark.java import spark_home
from kglib.spark.options import SubmitOptions

LOG_SETTINGS = Path(__file__).absolute().with_name("log4j2.properties")  # __file__ is relative on YARN's executors
QUIET_LOG = f"-Dlog4j2.configurationFile={LOG_SETTINGS.as_uri()}"
# The JVM's optimising compiler takes a third of a small job's CPU time. It pays that back only on much data, and not
# in these jobs, which work in Python.
PYTHON_JOBS = ("evaluate", "predict", "score", "audit", "rules")
QUICK_COMPILER = ["-XX:TieredStopAtLevel=1", "-XX:ReservedCodeCacheSize=240m"]
# The JVM's notices about Spark's use of it, which no option turns off, and stack frames.
NOISE = re.compile(rb"WARNING: |\t(at |\.\.\. )")


def start_jvm(options: SubmitOptions, job: str, small_input: bool) -> JavaGateway:
    """Run spark-submit with this process as its Python driver, as the `pyspark` shell does."""
    java_options = shlex.join(_java_options(options, quick_compiler=small_input or job in PYTHON_JOBS))
    environment = {
        "SPARK_HOME": str(spark_home()),
        "PYSPARK_SUBMIT_ARGS": shlex.join([*options.arguments(), "pyspark-shell"]),
        "SPARK_SUBMIT_OPTS": f"{java_options} {os.environ.get('SPARK_SUBMIT_OPTS', '')}",
    }
    if options.is_local:
        environment["SPARK_LOCAL_IP"] = os.environ.get("SPARK_LOCAL_IP", "127.0.0.1")
    # Spark 4 would start this Python, at the first read or write, only to list data sources written in Python.
    environment["PYSPARK_DRIVER_PYTHON"] = "kglib-has-no-python-data-sources"
    reader, writer = os.pipe()
    relay = threading.Thread(target=_relay, args=(os.fdopen(reader, "rb"),), daemon=True)
    relay.start()
    try:
        with _environment(environment), os.fdopen(writer, "wb") as output:
            return launch_gateway(popen_kwargs={"stdout": output, "stderr": subprocess.STDOUT})
    except PySparkRuntimeError as error:
        relay.join(timeout=5)
        raise SetupError("Spark did not start; mend the spark-submit options as the lines above say.") from error


def _java_options(options: SubmitOptions, quick_compiler: bool) -> list[str]:
    """These precede the user's own, which therefore win."""
    chosen = [QUIET_LOG]
    given = [options.get(f"spark.driver.{kind}JavaOptions") for kind in ("default", "extra")]
    given += [os.environ.get(name, "") for name in ("SPARK_SUBMIT_OPTS", "JAVA_TOOL_OPTIONS", "JDK_JAVA_OPTIONS")]
    if not re.search(r"\+Use\w+GC", " ".join(given)):
        chosen.append("-XX:+UseParallelGC")  # a batch job needs throughput, not short pauses; two collectors clash
    if options.is_local:
        if quick_compiler:
            chosen += QUICK_COMPILER
        chosen += class_archive.java_options()
    return chosen


def _relay(output: IO[bytes]) -> None:
    with output:
        for line in output:
            if os.environ.get("KGLIB_LOG") or not NOISE.match(line):
                os.write(2, line)  # sys.stderr has a lock, which a daemon thread must not hold at exit


@contextmanager
def _environment(changes: Mapping[str, str]) -> Iterator[None]:
    before = dict(os.environ)
    os.environ.update(changes)
    try:
        yield
    finally:
        os.environ.clear()
        os.environ.update(before)
