"""Starts the SparkSession of a command-line job, and checks the one that a caller of the Python API brings."""

import os
import shlex
import signal
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from pyspark import SparkContext
from pyspark.sql import SparkSession

from kglib.errors import SetupError
from kglib.spark import class_archive
from kglib.spark.defaults import add_defaults
from kglib.spark.jars import graphframes_coordinates
from kglib.spark.java import check_java
from kglib.spark.jvm import start_jvm
from kglib.spark.options import SubmitOptions, profile

GRAPHFRAMES_CLASS = "org.graphframes.GraphFramePythonAPI"


@contextmanager
def session_for_job(name: str, small_input: bool = False) -> Iterator[SparkSession]:
    """The running session if there is one, else a new one that ends with the block.

    With `small_input`, a local JVM favours a quick start over its speed on much data.
    """
    if running := SparkSession.getActiveSession():
        yield running
        return
    with start_session(name, small_input=small_input) as spark:
        yield spark
        if "PYSPARK_GATEWAY_PORT" not in os.environ:  # a driver that spark-submit started may have no Spark home
            class_archive.build_in_background(spark)


def start_session(name: str, overrides: Mapping[str, str] | None = None, small_input: bool = False) -> SparkSession:
    """Join the JVM that spark-submit started, or else start one with the options in `PYSPARK_SUBMIT_ARGS`."""
    if "PYSPARK_GATEWAY_PORT" not in os.environ and SparkContext._gateway is None:
        check_java()
        arguments = shlex.split(os.environ.get("PYSPARK_SUBMIT_ARGS", ""))
        options = SubmitOptions.parse([word for word in arguments if word != "pyspark-shell"])
        options.conf.update(overrides or {})
        add_defaults(options, name)
        if python := options.get("spark.pyspark.python"):
            os.environ["PYSPARK_PYTHON"] = python  # a driver that starts its own JVM reads only the variable
        SparkContext(gateway=start_jvm(options, name, small_input))
    spark = SparkSession.builder.getOrCreate()
    if threading.current_thread() is threading.main_thread():
        _cancel_jobs_on_interrupt(spark.sparkContext)
    # A plain `spark-submit jobs/JOB.py` has seen no profile.
    given = dict(spark.sparkContext.getConf().getAll())
    for key, value in profile("common").items():
        if key.startswith("spark.sql.") and key not in given:
            spark.conf.set(key, value)
    return spark


def _cancel_jobs_on_interrupt(context: SparkContext) -> None:
    """PySpark's own handler calls the JVM over the very connection that Ctrl-C interrupted, and breaks it."""

    def interrupt(*_: object) -> None:
        if context._jsc is not None:  # not stopped yet
            cancelling = threading.Thread(target=context.cancelAllJobs, daemon=True)  # a thread has its own connection
            cancelling.start()
            cancelling.join(timeout=5)
        raise KeyboardInterrupt

    signal.signal(signal.SIGINT, interrupt)


def check_session(spark: SparkSession) -> None:
    """Raise a `SetupError` unless the session has a SparkContext and the GraphFrames jar."""
    try:
        jvm = spark.sparkContext._jvm
    except Exception as error:  # each kind of remote or restricted session has an error class of its own
        raise SetupError(
            "This session has no SparkContext, as on Spark Connect and on Databricks' serverless and standard compute; "
            "use a classic Spark session, which on Databricks is a dedicated cluster with an ML runtime."
        ) from error
    assert jvm is not None
    loader = jvm.Thread.currentThread().getContextClassLoader()
    if loader.getResource(GRAPHFRAMES_CLASS.replace(".", "/") + ".class") is None:
        cure = f"start it with spark.jars.packages={graphframes_coordinates()}, or on Databricks use an ML runtime"
        raise SetupError(f"This Spark session has no GraphFrames jar; {cure}.")
