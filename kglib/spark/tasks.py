"""Runs Python functions as Spark tasks. All go through `mapInArrow`, so that one pool of warm workers serves them."""

from __future__ import annotations

import heapq
import pickle
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, TypeVar

import numpy as np
import pyarrow as pa

from kglib.spark import table
from kglib.spark.cores import planned_cores

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

Item = TypeVar("Item")
Result = TypeVar("Result")
WAVES = 4  # tasks for each core, so that the last to finish leaves the others idle only briefly


def task_count(spark: SparkSession | None, queries: float) -> int:
    """How many tasks to make of work that costs about as much as this many queries."""
    if spark is None:
        return 1
    cores = planned_cores(spark)
    waves = min(WAVES, 1 + int(queries / (2000 * cores)))
    return max(1, min(cores * waves, int(queries / 100)), int(queries / 50_000))


def pack(items: Sequence[Item], costs: Iterable[float], tasks: int) -> list[list[Item]]:
    """Deal items into groups of about equal cost, the costliest group first. Each group keeps the items' order."""
    costs = np.fromiter(costs, float)
    groups: list[tuple[float, int, list[int]]] = [(0.0, number, []) for number in range(min(tasks, len(items)))]
    for position in np.argsort(-costs, kind="stable").tolist():
        total, number, members = groups[0]
        members.append(position)
        heapq.heapreplace(groups, (total + costs[position], number, members))
    return [[items[position] for position in sorted(members)] for _, _, members in sorted(groups)[::-1] if members]


def distribute(
    spark: SparkSession, items: Sequence[Item], work: Callable[[Item], Iterable[pa.RecordBatch]], schema: str
) -> DataFrame:
    """The rows that `work` yields, with one task for each item. Adaptive execution cannot merge such tasks."""
    from kglib.spark.shipping import ship_code

    ship_code(spark)

    def run(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            for number in batch["id"].to_pylist():
                yield from work(items[number])

    return spark.range(len(items), numPartitions=max(1, len(items))).mapInArrow(run, schema)


def gather(
    spark: SparkSession | None, groups: Sequence[Sequence[Item]], work: Callable[[Item], Result]
) -> list[Result]:
    """The results of `work` for all items, in the items' sorted order, with one task for each group."""

    def run(group: Sequence[Item]) -> Iterator[pa.RecordBatch]:
        for item in group:
            content = pickle.dumps((item, work(item)))
            yield pa.record_batch({"size": [len(content)], "content": [pa.compress(content, "zstd", asbytes=True)]})

    if spark is None:
        results = [(item, work(item)) for group in groups for item in group]
    else:
        packed = table.distribute(spark, groups, run, pa.schema({"size": pa.int64(), "content": pa.binary()}))
        assert isinstance(packed, table.SparkTable)
        results = [pickle.loads(pa.decompress(content, size, "zstd")) for size, content in packed.frame.collect()]
    return [result for _, result in sorted(results, key=lambda pair: pair[0])]
