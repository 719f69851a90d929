"""Times the embedded example beside an empty PySpark job, and `ask` and `predict` on a run, each from a new process.

python -m benchmarks.fixed_cost WORK [RUN TEST]

The queries are the first of the TEST facts, asked for their heads and their tails in turn.
"""

import sys
import time
from pathlib import Path

import click

from benchmarks.measuring import kglib, measure, print_table
from kglib import Model
from kglib.io.readers.local import read_local_triples

EMPTY_JOB = """
from pyspark.sql import SparkSession
spark = SparkSession.builder.config(map={"spark.driver.host": "127.0.0.1", "spark.ui.enabled": False})
spark.getOrCreate().range(1, numPartitions=1).mapInArrow(lambda batches: batches, "id long").collect()
"""
QUERIES, REPEATS = 1000, 100


def time_answers(work, run, test):
    model = Model.open(run)
    facts = read_local_triples(test, model.settings.input).facts.to_pylist()[:QUERIES]
    queries = [list((fact | {("tail", "head")[row % 2]: "?"}).values()) for row, fact in enumerate(facts)]
    (work / "queries.tsv").write_text("".join("\t".join(query) + "\n" for query in queries))
    for name in ("ask, which may first unpack the index", "ask again"):
        yield [name, kglib("ask", "--run", run, *queries[0], log=work / "ask.log")]
    options = "--queries", work / "queries.tsv", "--out", work / "answers", "--set", "predict.skip_unknown=true"
    yield [f"predict, {len(queries):,} queries", kglib("predict", "--run", run, *options, log=work / "predict.log")]
    model.ask(*queries[0])
    started = time.perf_counter()
    for _ in range(REPEATS):
        model.ask(*queries[0])
    yield ["ask, on an open model", f"{1000 * (time.perf_counter() - started) / REPEATS:.1f} ms"]


@click.command(help=__doc__)
@click.argument("work", type=Path)
@click.argument("run", required=False)
@click.argument("test", required=False)
def main(work, run, test):
    work.mkdir(parents=True, exist_ok=True)
    empty = measure("env", f"PYSPARK_PYTHON={sys.executable}", sys.executable, "-c", EMPTY_JOB, log=work / "empty.log")
    example = kglib("run", "--out", work / "example", log=work / "example.log")
    rows = [
        ["an empty job", empty],
        ["the example", example],
        ["their ratio", f"{example.seconds / empty.seconds:.1f}"],
    ]
    print_table(["", "time"], [*rows, *time_answers(work, run, test)] if run else rows)


if __name__ == "__main__":
    main()
