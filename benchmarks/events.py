"""Runs a job with Spark's event log on, and sums up what each of its stages made Spark do."""

import json
import shutil
import statistics
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from benchmarks.measuring import kglib


@dataclass
class Effort:
    jobs: int = 0
    times: list[float] = field(default_factory=list)  # when each task began and ended
    tasks: dict[int, list[tuple[float, float]]] = field(default_factory=lambda: defaultdict(list))  # by Spark stage
    shuffles: set[int] = field(default_factory=set)
    shuffled_gb: float = 0
    to_driver_mb: float = 0

    def add(self, event):
        info, metrics = event["Task Info"], event["Task Metrics"]
        span = info["Launch Time"] / 1000, info["Finish Time"] / 1000
        self.times += span
        self.tasks[event["Stage ID"]].append(span)
        self.shuffled_gb += metrics["Shuffle Write Metrics"]["Shuffle Bytes Written"] / 1e9
        self.to_driver_mb += metrics["Result Size"] / 1e6
        if event["Task Type"] == "ShuffleMapTask":
            self.shuffles.add(event["Stage ID"])

    def skew(self):
        """In the Spark stage with the most work, the longest task over the median one."""
        spans = max(self.tasks.values(), key=lambda spans: sum(end - start for start, end in spans))
        taken = [end - start for start, end in spans]
        return max(taken) / statistics.median(taken)


def read_efforts(file):
    """By the name of kglib's stage."""
    efforts, names = defaultdict(Effort), {}
    for event in map(json.loads, file.open()):
        if event["Event"] == "SparkListenerJobStart":
            description = event["Properties"].get("spark.job.description", "")
            name = description.removeprefix("kglib: ") if description.startswith("kglib: ") else "other jobs"
            efforts[name].jobs += 1
            names |= dict.fromkeys(event["Stage IDs"], name)
        elif event["Event"] == "SparkListenerTaskEnd" and "Task Metrics" in event:
            efforts[names[event["Stage ID"]]].add(event)
    return dict(efforts)


def task_seconds(effort):
    return sum(end - start for spans in effort.tasks.values() for start, end in spans)


def critical_path(effort, cores):
    """Its seconds on so many cores. A Spark stage takes at least its longest task, and no two stages overlap."""
    taken = [[end - start for start, end in spans] for spans in effort.tasks.values()]
    return sum(max(*own, sum(own) / cores) for own in taken)


def idle_seconds(efforts, seconds):
    """Of a job that took so many seconds, those in which no task ran."""
    latest = 0
    for start, end in sorted(span for effort in efforts.values() for spans in effort.tasks.values() for span in spans):
        seconds -= max(end - max(start, latest), 0)
        latest = max(latest, end)
    return seconds


def logged(*arguments, log, conf=None):
    """The job's measurements, and its stages' efforts. `conf` has more properties of Spark."""
    folder = Path(log).resolve().with_suffix(".events")
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    options = {"enabled": "true", "dir": folder.as_uri(), "compress": "false", "rolling.enabled": "false"}
    properties = {f"spark.eventLog.{key}": value for key, value in options.items()} | (conf or {})
    spark = [word for key, value in properties.items() for word in ("--conf", f"{key}={value}")]
    measured = kglib(*arguments, log=log, spark=spark)
    return measured, read_efforts(next(folder.glob("[!.]*")))
