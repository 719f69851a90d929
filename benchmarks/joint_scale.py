"""Times the joint stage alone, on executor processes of their own, with generated candidates.

    python -m benchmarks.joint_scale WORK 10000000 [--executors 2] [--component 300000]

People live in groups of five. Nine candidates in ten say that two of a group are classmates, under a transitive rule;
the others marry within a group, under a one-to-one rule. Then the stage is timed on one connected component, a band of
possible marriages: solved by one task, and split over four.
"""

import json
import logging
import os
import shutil
import threading
import time
from contextlib import suppress
from pathlib import Path

import click
import numpy as np
import psutil
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from benchmarks.events import read_efforts
from benchmarks.generator import uniform
from kglib import Completer, Model
from kglib.columns import PARTS
from kglib.example import world
from kglib.io.locations import locate
from kglib.kgipsl.stage import Purpose
from kglib.ranking.answers import ANSWER_SCHEMA
from kglib.spark.jars import FLAVOUR
from kglib.spark.java import spark_home
from kglib.spark.progress import stage
from kglib.spark.session import start_session
from kglib.spark.table import distribute
from kglib.workflows.job import Job
from kglib.workflows.run import Run

GROUP = 5
PAIRS = [(one, other) for one in range(GROUP) for other in range(GROUP) if one != other]
COUPLES = [(0, 1), (0, 2)]
BAND = (1, 2, 3, 5, 8)  # how far along the possible spouses of a person are
RULES = """
2: classmate(X, Y) & classmate(Y, Z) & X != Z -> classmate(X, Z) ^2
married_to(X, +Y) <= 1 .
married_to(+X, Y) <= 1 .
"""
PARTITION_ROWS = 200_000


def person(numbers):
    return pc.binary_join_element_wise("person ", pa.array(numbers).cast(pa.string()), "")


def example_facts():
    return pa.table(list(zip(*world().train, strict=True)), list(PARTS))


def write_graph(people, file):
    """The example's facts, so that its model applies, and a home for each generated person."""
    numbers = np.arange(people)
    towns = pc.binary_join_element_wise("town ", pa.array(numbers // 1000).cast(pa.string()), "")
    homes = pa.table([person(numbers), pa.repeat("lives_in", people), towns], list(PARTS))
    pq.write_table(pa.concat_tables([example_facts(), homes]), file)


def answers(view, relation, heads, tails):
    """Rows like those of the path model, with one item of evidence each."""
    index, count = view.graph.open(), len(heads)
    names = {"head": person(heads), "relation": pa.repeat(relation, count), "tail": person(tails)}
    ids = {f"{part}_id": index.dictionary(part).find_all(names[part]) for part in PARTS}
    probabilities = 0.1 + 0.89 * uniform(heads * 1_000_003 + tails, len(relation))
    text = pc.binary_join_element_wise(names["head"], " —lives_in→ a town ←lives_in— ", names["tail"], "")
    each = np.arange(count + 1, dtype=np.int32)
    steps = pa.ListArray.from_arrays(each, pa.StructArray.from_arrays(list(names.values()), PARTS))
    items = pa.StructArray.from_arrays([pa.repeat("paths", count), text, steps], ["signal", "text", "steps"])
    evidence = {"evidence": text, "evidence_items": pa.ListArray.from_arrays(each, items)}
    constants = {"implied": pa.repeat(False, count), "missing": pa.repeat("tail", count), "rank": pa.repeat(1, count)}
    return pa.table({**names, **ids, **evidence, **constants, "score": probabilities, "probability": probabilities})


def in_groups(view, groups):
    firsts = GROUP * np.array(groups)[:, None]
    for relation, pairs in (("classmate", PAIRS), ("married_to", COUPLES)):
        yield answers(view, relation, *((firsts + ends).ravel() for ends in np.transpose(pairs)))


def in_band(view, people):
    for step in BAND:
        yield answers(view, "married_to", np.array(people), np.array(people) + step)


def watch_memory(peaks):
    """The largest resident size of the driver's Python, of any JVM, and of any Python worker."""
    driver = psutil.Process()
    while True:
        for process in (driver, *driver.children(recursive=True)):
            with suppress(psutil.Error):
                kind = "driver" if process is driver else "jvm" if process.name() == "java" else "worker"
                peaks[kind] = max(peaks.get(kind, 0), round(process.memory_info().rss / 1e9, 2))
        time.sleep(0.5)


def timed(model, name, make, count, rows_each, work, changes):
    """Runs the stage on saved candidates, and returns its saved result and its seconds."""
    spark, scratch = model.spark, locate(work / name)
    joint = Job(
        spark, model.run, model.run.settings(None, {"joint.enabled": True, "joint.rules": RULES, **changes})
    ).joint(spark)
    view, step = joint.view, PARTITION_ROWS // rows_each
    ranges = [range(first, min(first + step, count)) for first in range(0, count, step)]
    candidates = distribute(spark, ranges, lambda own: make(view, own), ANSWER_SCHEMA).save(scratch / "candidates")
    started = time.perf_counter()
    with stage(spark, name):
        result = joint(candidates, Purpose.GAPS, count * rows_each).save(scratch / "result")
    seconds = round(time.perf_counter() - started, 1)
    return joint.checked(result.select(*PARTS, "probability", "accepted", "broken")), seconds


def start_cluster(executors, events):
    """Each executor has one core and 2 GB of heap, which leaves 2 of its 4 GB to Python."""
    os.environ.update(SPARK_HOME=str(spark_home()), SPARK_SCALA_VERSION=FLAVOUR.split("_")[1])
    events.mkdir(parents=True)
    logged = {"enabled": "true", "dir": events.as_uri(), "compress": "false", "rolling.enabled": "false"}
    cluster = {"spark.master": f"local-cluster[{executors},1,2048]", "spark.executor.memory": "2g"}
    cluster |= {"spark.driver.memory": "1g", **{f"spark.eventLog.{key}": value for key, value in logged.items()}}
    return start_session("joint scale", cluster)


@click.command(help=__doc__)
@click.argument("work", type=Path)
@click.argument("candidates", type=int)
@click.option("--executors", default=2, show_default=True)
@click.option("--component", default=300_000, show_default=True, help="Its candidates; 0 leaves that part out.")
def main(work, candidates, executors, component):
    logging.basicConfig(level=logging.WARNING, format="%(message)s")
    logging.getLogger("kglib").setLevel(logging.INFO)
    groups, work, peaks = -(-candidates // len(PAIRS + COUPLES)), work.resolve(), {}
    run, scratch = work / f"run-{candidates}", work / "scratch"
    shutil.rmtree(scratch, ignore_errors=True)
    spark = start_cluster(executors, scratch / "events")
    if not (example := work / "example").exists():
        Completer(spark, settings={"joint.enabled": False, "detector.facts": 0}).fit(example_facts(), path=example)
    if not run.exists():
        write_graph(max(GROUP * groups, component), scratch / "facts.parquet")
        Model.load(spark, shutil.copytree(example, run)).update(str(scratch / "facts.parquet"))
    model = Model(spark, Run.open(locate(run)))
    threading.Thread(target=watch_memory, args=(peaks,), daemon=True).start()
    result, seconds = timed(model, "groups", in_groups, groups, len(PAIRS + COUPLES), scratch, {})
    figures = {"groups": {"seconds": seconds, "gigabytes": dict(peaks), "accepted": result.count_by("accepted")[True]}}
    lists = []
    for name, rules in (
        {"one task": component, "split": component // len(BAND) // 2 + len(BAND)}.items() if component else ()
    ):
        changes = {"psl.task_rules": rules, "joint.block": component // 4}
        result, seconds = timed(model, name, in_band, component // len(BAND), len(BAND), scratch, changes)
        figures[name] = {"seconds": seconds}
        lists.append(result.select(*PARTS, "probability", "accepted").collect().to_pandas().set_index(list(PARTS)))
    if lists:
        differences = (lists[0].astype(float) - lists[1].astype(float)).abs()
        figures["split"] |= {"most_apart": differences.probability.max(), "decided_apart": differences.accepted.sum()}
    spark.stop()
    efforts = read_efforts(next((scratch / "events").glob("[!.]*")))
    for name, own in figures.items():
        taken = [end - start for spans in efforts[name].tasks.values() for start, end in spans]
        own |= {"tasks": len(taken), "task_seconds": round(sum(taken)), "longest_share": max(taken) / sum(taken)}
        own |= {"shuffled_gb": round(efforts[name].shuffled_gb, 2), "to_driver_mb": round(efforts[name].to_driver_mb)}
        print(json.dumps({"part": name, **own}), flush=True)


if __name__ == "__main__":
    main()
