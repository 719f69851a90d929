"""Runs a command, and measures the time, memory and disk of all its processes."""

import math
import re
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import psutil

STAGE_LINE = re.compile(r"^(\S.*?) +([\d.]+) s$", re.M)


class Sample(NamedTuple):
    time: float
    memory_gb: float  # the proportional set sizes together, so that a mapped index counts once
    driver_gb: float  # the Python process that was started
    disk_gb: float  # newly used on the file system of temporary files


@dataclass(frozen=True)
class Measured:
    seconds: float
    samples: list[Sample]
    output: str
    finished: bool

    def __str__(self):
        return f"{self.seconds:.1f} s, {self.peak().memory_gb:.1f} GB"

    def peak(self, start=0, end=math.inf):
        """The largest of each measure in a span of time."""
        within = [sample for sample in self.samples if start <= sample.time <= end]
        return Sample(*(max((sample[part] for sample in within), default=math.nan) for part in range(4)))

    @property
    def stages(self):
        """The seconds that kglib logged for each stage."""
        seconds = {}
        for name, taken in STAGE_LINE.findall(self.output):
            seconds[name] = seconds.get(name, 0) + float(taken)
        return seconds


def _watch(process, samples, ended):
    started, used = time.time(), shutil.disk_usage(tempfile.gettempdir()).used
    while not ended.wait(max(0.2, min(2, (time.time() - started) / 20))):
        with suppress(psutil.Error):
            sizes = [member.memory_full_info().pss / 1e9 for member in (process, *process.children(recursive=True))]
            disk = shutil.disk_usage(tempfile.gettempdir()).used - used
            samples.append(Sample(time.time(), sum(sizes), sizes[0], disk / 1e9))


def measure(*command, log, limit=None):
    """A command that outlasts `limit` seconds is stopped."""
    samples, ended, log = [], threading.Event(), Path(log)
    with log.open("w") as stream:
        started = time.perf_counter()
        process = subprocess.Popen([str(part) for part in command], stdout=stream, stderr=subprocess.STDOUT)
        family = psutil.Process(process.pid)
        threading.Thread(target=_watch, args=(family, samples, ended), daemon=True).start()
        with suppress(subprocess.TimeoutExpired):
            process.wait(limit)
        seconds, finished = time.perf_counter() - started, process.poll() is not None
        ended.set()
        for member in [] if finished else [*family.children(recursive=True), family]:
            member.kill()
    if finished and process.returncode:
        sys.exit(f"{' '.join(map(str, command))} failed:\n{log.read_text()[-3000:]}")
    return Measured(seconds, samples, log.read_text(), finished)


def kglib(*arguments, log, limit=None, spark=()):
    """Runs a job; `spark` has options of spark-submit."""
    return measure(
        sys.executable, "-m", "kglib.deploy.submit", *spark, *["--"] * bool(spark), *arguments, log=log, limit=limit
    )


def split_file(folder, split):
    """`train`, `valid` or `test` in a data set's folder, with whatever suffix."""
    return next(file for file in Path(folder).iterdir() if file.name.partition(".")[0] == split)


def print_table(header, rows):
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
    print()
