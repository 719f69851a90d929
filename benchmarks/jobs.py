"""Times every job on one data set, from the command line and through the Python API.

    python -m benchmarks.jobs WORK DATA/NAME [--run RUN]

With a trained RUN, the jobs that learn are left out. The API's calls share one warm session. Every command
starts a JVM here, for its event log; `benchmarks.fixed_cost` times those that need none.
"""

import time
from pathlib import Path

import click

from benchmarks.events import logged
from benchmarks.measuring import kglib, print_table, split_file
from kglib import Completer, Model
from kglib.nightly.job import nightly
from kglib.spark.session import start_session

BUDGET = 10_000  # of gap queries, and of audited facts
LEARNING, ANSWERING = ["train", "ingest", "nightly"], ["evaluate", "predict", "score", "audit"]
GAPS = {"predict.budget": BUDGET}


def command_lines(work, train, test, run):
    settings = [f"--set={key}={value}" for key, value in GAPS.items()]
    return {
        "ingest": ["--triples", train, "--out", work / "ingested"],
        "train": ["--triples", train, "--out", run],
        "nightly": ["--dump", train, "--store", work / "store", *settings],
        "evaluate": ["--run", run, "--test", test],
        "predict": ["--run", run, "--out", work / "predicted", *settings],
        "score": ["--run", run, "--triples", test, "--out", work / "scored"],
        "audit": ["--run", run, "--budget", BUDGET, "--out", work / "audited"],
    }


def calls(spark, work, train, test, model, question):
    return {
        "ingest": lambda: Model.load(spark, work / "fitted").update(train),
        "train": lambda: Completer(spark).fit(train, path=work / "fitted"),
        "nightly": lambda: nightly(spark, train, work / "api-store", settings=GAPS),
        "evaluate": lambda: model.evaluate(test),
        "predict": lambda: model.predict(out=work / "predicted"),
        "score": lambda: model.score(test, out=work / "scored"),
        "audit": lambda: model.audit(out=work / "audited", budget=BUDGET),
        "ask": lambda: model.ask(*question),
    }


@click.command(help=__doc__)
@click.argument("work", type=Path)
@click.argument("data", type=Path)
@click.option("--run", "trained", type=Path)
def main(work, data, trained):
    work.mkdir(parents=True)
    train, test, run = split_file(data, "train"), split_file(data, "test"), trained or work / "run"
    names = ANSWERING if trained else LEARNING + ANSWERING
    rows = {}
    for name in names:
        measured, efforts = logged(name, *command_lines(work, train, test, run)[name], log=work / f"{name}.log")
        counts = sum(one.jobs for one in efforts.values()), sum(len(one.shuffles) for one in efforts.values())
        rows[name] = [measured, *counts]
    with start_session("benchmark") as spark:
        question = *spark.read.parquet(str(work / "scored")).first()[:2], "?"
        model = Model.load(spark, run, settings=GAPS)
        for name in [*names, "ask"]:
            started = time.perf_counter()
            calls(spark, work, train, test, model, question)[name]()
            rows.setdefault(name, []).append(f"{time.perf_counter() - started:.1f} s")
    rows["ask"][:0] = kglib("ask", "--run", run, *question, log=work / "ask.log"), 0, 0
    print_table([data.name, "command", "Spark jobs", "shuffles", "API"], [[name, *row] for name, row in rows.items()])


if __name__ == "__main__":
    main()
