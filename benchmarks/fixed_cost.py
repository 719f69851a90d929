"""Times the embedded example beside an empty PySpark job, and `ask` on a run, each from a new process.

python -m benchmarks.fixed_cost WORK [RUN HEAD RELATION]
"""

import sys
import time
from pathlib import Path

import click

from benchmarks.measuring import kglib, measure, print_table
from kglib.io.locations import locate
from kglib.workflows.asking import Asker
from kglib.workflows.run import Run

EMPTY_JOB = """
from pyspark.sql import SparkSession
spark = SparkSession.builder.config(map={"spark.driver.host": "127.0.0.1", "spark.ui.enabled": False})
spark.getOrCreate().range(1, numPartitions=1).mapInArrow(lambda batches: batches, "id long").collect()
"""
REPEATS = 100


@click.command(help=__doc__)
@click.argument("work", type=Path)
@click.argument("question", nargs=-1)
def main(work, question):
    work.mkdir(parents=True, exist_ok=True)
    empty = measure("env", f"PYSPARK_PYTHON={sys.executable}", sys.executable, "-c", EMPTY_JOB, log=work / "empty.log")
    example = kglib("run", "--out", work / "example", log=work / "example.log")
    rows = [
        ["an empty job", empty],
        ["the example", example],
        ["their ratio", f"{example.seconds / empty.seconds:.1f}"],
    ]
    if question:
        folder, head, relation = question
        for name in ("ask, which first unpacks the index", "ask again"):
            rows.append([name, kglib("ask", "--run", folder, head, relation, "?", log=work / "ask.log")])
        run = Run.open(locate(folder))
        asker = Asker(run, run.settings())
        asker.ask(head, relation, "?")
        started = time.perf_counter()
        for _ in range(REPEATS):
            asker.ask(head, relation, "?")
        rows.append(["ask, on a loaded model", f"{1000 * (time.perf_counter() - started) / REPEATS:.1f} ms"])
    print_table(["", "time"], rows)


if __name__ == "__main__":
    main()
