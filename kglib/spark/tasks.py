"""Cuts work into tasks, and brings small results of tasks back to the driver."""

from __future__ import annotations

import heapq
import math
import pickle
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, groupby
from operator import itemgetter
from typing import TYPE_CHECKING, NamedTuple, TypeVar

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
SLICE_QUERIES, MOST_SLICES = 1500, 16  # each slice of a relation's training prepares the relation anew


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


class Slice(NamedTuple):
    """One of the equal parts into which the work on an item, such as a relation, is cut."""

    item: int
    number: int
    of: int

    @property
    def rows(self) -> slice:
        """Which of the item's examples it takes."""
        return slice(self.number, None, self.of)


def pack_slices(spark: SparkSession | None, costs: Mapping[int, float], overhead: float) -> list[list[Slice]]:
    """Tasks for items that cost about so many queries. The slices, and so all results, do not depend on the cores."""
    counts = {item: min(max(math.ceil(cost / SLICE_QUERIES), 1), MOST_SLICES) for item, cost in costs.items()}
    slices = [Slice(item, number, count) for item, count in counts.items() for number in range(count)]
    slice_costs = [costs[own.item] / own.of + overhead for own in slices]
    return pack(slices, slice_costs, task_count(spark, sum(slice_costs)))


def gather_slices(
    spark: SparkSession | None, costs: Mapping[int, float], overhead: float, work: Callable[[int, slice], Result]
) -> list[list[Result]]:
    """For each item, in sorted order, the results of `work` on its slices. A slice costs `overhead` more queries."""
    found = gather(spark, pack_slices(spark, costs, overhead), lambda own: (own.item, work(own.item, own.rows)))
    return [[result for _, result in results] for _, results in groupby(found, itemgetter(0))]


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
