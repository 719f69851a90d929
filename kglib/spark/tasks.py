"""Cuts work into tasks, and brings small results of tasks back to the driver."""

from __future__ import annotations

import heapq
import pickle
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from operator import itemgetter
from typing import TYPE_CHECKING, TypeVar

import numpy as np
import pyarrow as pa

from kglib.spark.cores import planned_cores
from kglib.spark.table import distribute
from kglib.spark.threads import in_threads, thread_count

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

Item = TypeVar("Item")
Result = TypeVar("Result")
WAVES = 4  # tasks for each core, so that the last to finish leaves the others idle only briefly
TASK_QUERIES, MOST_TASK_QUERIES = 100, 50_000  # the least and the most work of one task
WAVE_QUERIES = 2000  # the work of one core that repays starting another Spark task


def task_count(spark: SparkSession | None, queries: float) -> int:
    """How many tasks to make of work that costs about as much as this many queries."""
    if spark is None:
        return max(1, min(WAVES * thread_count(), int(queries / TASK_QUERIES)))
    cores = planned_cores(spark)
    waves = min(WAVES, 1 + int(queries / (WAVE_QUERIES * cores)))
    return max(1, min(cores * waves, int(queries / TASK_QUERIES)), int(queries / MOST_TASK_QUERIES))


def pack(items: Sequence[Item], costs: Iterable[float], tasks: int) -> list[list[Item]]:
    """Deal items into groups of about equal cost, the costliest group first. Each group keeps the items' order."""
    costs = np.fromiter(costs, float)
    groups: list[tuple[float, int, list[int]]] = [(0.0, number, []) for number in range(min(tasks, len(items)))]
    for position in np.argsort(-costs, kind="stable").tolist():
        total, number, members = groups[0]
        members.append(position)
        heapq.heapreplace(groups, (total + costs[position], number, members))
    return [[items[position] for position in sorted(members)] for _, _, members in sorted(groups)[::-1] if members]


def concurrent_jobs(
    spark: SparkSession, work: Callable[[Item], Result], items: Sequence[Item], at_once: int
) -> list[Result]:
    """The result of `work`, which runs Spark jobs, for each item. They keep the caller's job group and description."""
    if len(items) <= 1:
        return [work(item) for item in items]
    # `inheritable_thread_target` differs between Spark 3.5 and 4, and would give all threads one mutable copy.
    context = spark.sparkContext._jsc.sc()
    properties = context.getLocalProperties().clone()
    with ThreadPoolExecutor(at_once, initializer=lambda: context.setLocalProperties(properties.clone())) as pool:
        return list(pool.map(work, items))


def gather(
    spark: SparkSession | None, groups: Sequence[Sequence[Item]], work: Callable[[Item], Result]
) -> list[Result]:
    """The results of `work` for all items, in the items' sorted order, with one task for each group."""

    def run(group: Sequence[Item]) -> list[tuple[Item, Result]]:
        return [(item, work(item)) for item in group]

    def send(group: Sequence[Item]) -> Iterator[pa.RecordBatch]:
        content = pickle.dumps(run(group))
        yield pa.record_batch({"size": [len(content)], "content": [pa.compress(content, "zstd", asbytes=True)]})

    if spark is None:
        parts = in_threads(run, groups)
    else:
        sent = distribute(spark, groups, send, pa.schema({"size": pa.int64(), "content": pa.binary()})).collect()
        parts = [pickle.loads(pa.decompress(row["content"], row["size"], "zstd")) for row in sent.to_pylist()]
    return [result for _, result in sorted(chain.from_iterable(parts), key=itemgetter(0))]
