"""Runs kglib as a user does, in processes of its own, and compares what they predict."""

import json
import os
import shlex
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import pandas as pd

ROOT = Path(__file__).parents[2]
# This environment's Python, in the place of the one that spark-submit.sh would make.
SUBMIT = [sys.executable, "-P", "-m", "kglib.deploy.submit"]
QUICK_JVM = {"SPARK_SUBMIT_OPTS": "-XX:TieredStopAtLevel=1"}  # the example gains nothing from the full JIT


def call(*command, folder=None, variables=None):
    """The exit code of a command, and all that it printed."""
    done = subprocess.run(
        [str(word) for word in command],
        cwd=folder,
        env=os.environ | QUICK_JVM | (variables or {}),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=3600,
    )
    return done.returncode, done.stdout


def succeed(*command, folder=None, variables=None):
    code, printed = call(*command, folder=folder, variables=variables)
    assert code == 0, printed
    return printed


def call_program(cluster, spark_options, *program):
    """The exit code of one of programs.py in client mode, and what it printed."""
    arguments = shlex.join(["--master", cluster["MASTER"], *spark_options, "pyspark-shell"])
    variables = cluster | {"PYSPARK_SUBMIT_ARGS": arguments}
    return call(sys.executable, "-m", "tests.deploy.programs", *program, folder=ROOT, variables=variables)


def program_result(cluster, spark_options, *program):
    code, printed = call_program(cluster, spark_options, *program)
    assert code == 0, printed
    return json.loads(next(line for line in printed.splitlines() if line.startswith(("{", "["))))


def disappears(path, seconds=60):
    """A cluster cleans up some time after an application has ended."""
    deadline = time.monotonic() + seconds
    while Path(path).exists() and time.monotonic() < deadline:
        time.sleep(0.5)
    return not Path(path).exists()


@contextmanager
def running_cluster(kind, folder):
    """Yields the variables that a client of the cluster needs."""
    command = [sys.executable, ROOT / "scripts" / "cluster.py", kind, folder]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as script:
        try:
            exports = shlex.split(script.stdout.readline())[1:]
            assert exports, f"the cluster did not start; its logs are in {folder}"
            yield dict(pair.split("=", 1) for pair in exports)
        finally:
            script.terminate()


def run_arguments(data, out):
    return [
        "run",
        *(f"--triples={data}/train.tsv", f"--valid={data}/valid.tsv", f"--test={data}/test.tsv"),
        "--out",
        out,
    ]


def nightly_arguments(data, store):
    return ["nightly", "--dump", f"{data}/train.tsv", "--store", store]


def live_run(store):
    return store / "runs" / (store / "CURRENT").read_bytes().decode().strip()


def predictions_in(spark, run):
    table = spark.read.parquet((run / "predictions").pattern).toPandas()
    return table.sort_values(["head", "relation", "tail", "missing"], ignore_index=True)


def assert_same_predictions(spark, run, expected_run):
    expected = predictions_in(spark, expected_run)
    assert len(expected) > 0
    pd.testing.assert_frame_equal(predictions_in(spark, run), expected, rtol=1e-6)
