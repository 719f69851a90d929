"""Programs for the slow tests to run on a cluster: `python -m tests.deploy.programs PROGRAM ARGUMENT...`.

Each ends by printing one line of JSON. Tasks are nested functions, which travel by value: executors lack this module.
"""

import json
import time

import click
import pandas as pd

from kglib import Completer
from kglib.cli import main
from kglib.errors import InputError
from kglib.example import world
from kglib.io.locations import locate
from kglib.spark.files import Files, unpacking_folder
from kglib.spark.session import start_session
from kglib.spark.shipping import ship_code


def executor_ids(spark):
    ids = spark.sparkContext._jsc.sc().getExecutorIds()
    return {ids.apply(position) for position in range(ids.size())}


def wait_for_executors(spark, count, other_than=frozenset()):
    deadline = time.monotonic() + 600
    while len(executor_ids(spark) - other_than) < count or executor_ids(spark) & other_than:
        assert time.monotonic() < deadline, "the executors did not start"
        time.sleep(0.5)
    return executor_ids(spark)


def replace_executors(spark, count):
    old = wait_for_executors(spark, count)
    for executor in old:
        assert spark.sparkContext._jsc.sc().killAndReplaceExecutor(executor)
    wait_for_executors(spark, count, other_than=old)


def unpacking_folders(spark):
    """The entries of the folder for indexes, as two tasks that run at the same time see it."""

    def describe(_):
        folder = unpacking_folder()
        folder.mkdir(exist_ok=True)
        yield str(folder), sorted(entry.name for entry in folder.iterdir())

    ship_code(spark)
    return dict(spark.sparkContext.parallelize(range(2), 2).barrier().mapPartitions(describe).collect())


@click.group()
def programs():
    pass


@programs.command()
@click.argument("path")
def fit_twice(path):
    """Fit into one folder twice and fail an update, which all delete shipped files; then replace the executors."""
    train, valid, _ = (pd.DataFrame(facts, columns=["head", "relation", "tail"]) for facts in world())
    with start_session("fit twice") as spark:
        Completer(spark, "hiri").fit(train[::2], valid, path=path)
        model = Completer(spark, "hiri").fit(train, valid, path=path)
        try:
            model.update(f"{path}-absent.tsv")
        except InputError:
            before = model.predict().count()
        replace_executors(spark, 2)
        own_sum = spark.sparkContext.parallelize(range(10), 4).map(lambda number: number).sum()
        result = {"before": before, "after": model.predict().count(), "own_sum": own_sum}
        print(json.dumps(result | {"folders": unpacking_folders(spark)}))


@programs.command()
@click.argument("path")
def read_deleted_file(path):
    """Ship a file and delete it; then read it on new executors."""
    with start_session("read a deleted file") as spark:
        folder = locate(path, spark)
        (folder / "note").write_bytes(b"shipped")
        files = Files.of(folder, spark)
        folder.delete()
        replace_executors(spark, 2)

        def read(_):
            with open(files.paths[0]) as file:  # noqa: PTH123
                return file.read()

        notes = spark.sparkContext.parallelize(range(2), 2).map(read).collect()
        print(json.dumps({"notes": notes, "folders": unpacking_folders(spark)}))


@programs.command()
@click.argument("size", type=int)
def map_index(size):
    """Keep one file of this size resident in two Python workers at once, as a graph's index is."""

    def hold(_):
        import numpy as np

        unpacking_folder().mkdir(exist_ok=True)
        with (unpacking_folder() / "index").open("a+b") as file:
            file.truncate(size)
            pages = np.memmap(file, np.uint8, "r")[::4096]
        total = int(pages.sum())
        time.sleep(15)  # YARN looks every 3 seconds
        return total + len(pages)

    with start_session("map an index") as spark:
        ship_code(spark)
        print(json.dumps(spark.sparkContext.parallelize(range(2), 2).map(hold).collect()))


if __name__ == "__main__":
    main(entry=programs)
