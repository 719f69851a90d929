"""Named, timed stages with a progress bar and a time estimate while Spark works."""

from __future__ import annotations

import logging
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

log = logging.getLogger("kglib")
_seconds: ContextVar[dict[str, float] | None] = ContextVar("seconds", default=None)
QUIET_SECONDS = 3  # a stage shorter than this shows no bar
LOG_SECONDS = 30  # between progress lines in a log file


@contextmanager
def recording_stages() -> Iterator[dict[str, float]]:
    """Collect the seconds that each stage inside the block takes."""
    seconds: dict[str, float] = {}
    token = _seconds.set(seconds)
    try:
        yield seconds
    finally:
        _seconds.reset(token)


@contextmanager
def stage(spark: SparkSession | None, name: str) -> Iterator[None]:
    """Time a block, name its Spark jobs, and show their progress if the `kglib` logger is at INFO."""
    started = time.perf_counter()
    with nullcontext() if spark is None else _named_jobs(spark, name):
        yield
    elapsed = time.perf_counter() - started
    if (seconds := _seconds.get()) is not None:
        seconds[name] = round(seconds.get(name, 0) + elapsed, 2)
    log.info("%-34s %7.1f s", name, elapsed)


@contextmanager
def _named_jobs(spark: SparkSession, name: str) -> Iterator[None]:
    context = spark.sparkContext
    description = context.getLocalProperty("spark.job.description")
    context.setJobDescription(f"kglib: {name}")
    finished = threading.Event()
    watcher = threading.Thread(target=_watch, args=(spark, name, finished), daemon=True)
    watcher.start()
    try:
        yield
    finally:
        finished.set()
        watcher.join()
        context.setJobDescription(description)  # type: ignore[arg-type]


def _watch(spark: SparkSession, name: str, finished: threading.Event) -> None:
    from tqdm import tqdm

    if not log.isEnabledFor(logging.INFO):
        return
    tracker, terminal = spark.sparkContext.statusTracker(), sys.stderr.isatty()
    layout = "{desc} {percentage:3.0f}% |{bar:24}| {elapsed} gone, {remaining} left"
    first_seen: dict[int, tuple[float, int]] = {}
    started = logged = time.perf_counter()
    while not finished.wait(1):
        active = [info for number in tracker.getActiveStageIds() if (info := tracker.getStageInfo(number))]
        if not active:
            continue
        largest, now = max(active, key=lambda info: info.numTasks), time.perf_counter()
        since, initial = first_seen.setdefault(largest.stageId, (now, largest.numCompletedTasks))
        line = tqdm.format_meter(
            largest.numCompletedTasks, largest.numTasks, now - since, prefix=name, bar_format=layout, initial=initial
        )
        if terminal and now - started > QUIET_SECONDS:
            print(f"{line}\x1b[K", end="\r", file=sys.stderr, flush=True)
        elif now - logged > LOG_SECONDS:
            log.info(line)
            logged = now
    if terminal:
        print("\x1b[K", end="", file=sys.stderr, flush=True)
