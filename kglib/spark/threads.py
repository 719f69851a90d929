"""Runs tasks on threads of the calling process. Kernels release Python's lock, so this uses several cores."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeVar

from kglib.spark.machine import usable_cores

Item = TypeVar("Item")
Result = TypeVar("Result")
MOST_THREADS = 4  # about a third of a query's time is Python's, so more would only wait for its lock


@cache
def thread_count() -> int:
    """The tasks that run at once."""
    return min(usable_cores(), MOST_THREADS)


def in_threads(work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """The result for each item, in order."""
    if len(items) <= 1:
        return [work(item) for item in items]
    with ThreadPoolExecutor(thread_count()) as pool:
        return list(pool.map(work, items))
