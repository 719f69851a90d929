"""Real jobs on a real disk: killed, starved of space, and started together."""

import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from tests.nightly.nights import QUICK_OPTIONS, assert_same_results, assert_whole, live, summary_of

pytestmark = pytest.mark.slow

# The step that is logged last before each kill: inside the graph and the model, and then after each later stage.
STEPS = ["store facts", "discover paths", "calibrate", "gate", "fill gaps", "compare with"]
RETRAIN = "--set=nightly.retrain_days=0"


def command(dumps, store, *options):
    job = ["nightly", "--dump", dumps / "tuesday.tsv", "--store", store, *QUICK_OPTIONS, *options]
    return [sys.executable, "-m", "kglib", *map(str, job)]


@contextmanager
def started(words, **variables):
    """A job in a process group of its own, which is killed afterwards with its JVM and workers."""
    output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(words, **output, env=os.environ | variables, start_new_session=True) as job:
        try:
            yield job
        finally:
            with suppress(ProcessLookupError):
                os.killpg(job.pid, signal.SIGKILL)


def read_until(job, step):
    printed = []
    for line in job.stdout:
        printed.append(line)
        if line.startswith(step) and line.endswith(" s\n"):
            return
    pytest.fail(f"the job ended before {step!r}:\n{''.join(printed)}")


def finish(job):
    printed = job.stdout.read()
    return job.wait(), printed


def test_the_driver_killed_at_each_stage(cli, dumps, monday, store, tmp_path):
    undisturbed = shutil.copytree(monday, tmp_path / "undisturbed")
    assert cli(*command(dumps, undisturbed, RETRAIN)[3:])[0] == 0
    for step in STEPS:
        with started(command(dumps, store, RETRAIN)) as job:
            read_until(job, step)
            time.sleep(0.1)
        assert job.returncode == -signal.SIGKILL and live(store).name == live(monday).name
        assert_whole(live(store))
    assert cli(*command(dumps, store, RETRAIN)[3:])[0] == 0
    summary = summary_of(store)
    assert summary["model"]["retrained"] and {"graph", "model", "gate", "predictions"} <= set(summary["resumed"])
    assert_whole(live(store))
    assert_same_results(live(store), live(undisturbed))


def executors_of(job):
    listing = subprocess.run(["pgrep", "-s", str(job.pid), "-f", "CoarseGrainedExecutorBackend"], capture_output=True)
    return list(map(int, listing.stdout.split()))


def test_an_executor_killed_in_the_middle_of_a_job(dumps, tuesday, store):
    cluster = "--master local-cluster[1,1,1024] --conf spark.executor.memory=1g --conf spark.sql.shuffle.partitions=1"
    cluster += " --conf spark.executor.memoryOverhead=0 --conf spark.driver.host=127.0.0.1"
    with started(command(dumps, store), PYSPARK_SUBMIT_ARGS=cluster, SPARK_LOCAL_IP="127.0.0.1") as job:
        read_until(job, "gate")
        (executor,) = executors_of(job)
        while not list(store.glob("runs/*/work-*/unsorted/_temporary")):  # the predictions are being written
            assert job.poll() is None
            time.sleep(0.02)
        os.kill(executor, signal.SIGKILL)
        read_until(job, "fill gaps")
        assert executors_of(job) not in ([], [executor])
        code, printed = finish(job)
    assert code == 0, printed
    assert_same_results(live(store), live(tuesday))


def test_two_jobs_at_once(dumps, tuesday, store):
    with started(command(dumps, store)) as one, started(command(dumps, store)) as other:
        (done, _), (refused, message) = sorted([finish(one), finish(other)])
    assert (done, refused) == (0, 11) and "writing to this store" in message
    assert len(list((store / "runs").iterdir())) == 2
    assert_same_results(live(store), live(tuesday))


def size_of(folder: Path):
    return sum(file.stat().st_blocks * 512 for file in folder.rglob("*") if file.is_file())


def test_a_disk_that_fills_up(cli, dumps, monday, tuesday, tmp_path):
    """Each attempt has a little more room than the last, so the disk fills up in one stage after another."""
    disk = tmp_path / "disk"
    disk.mkdir()

    def mount(options):
        return subprocess.run(["mount", "-t", "tmpfs", "-o", options, "tmpfs", disk], capture_output=True).returncode

    if mount("size=16m"):
        pytest.skip("needs the right to mount a small tmpfs")
    try:
        store, failures = shutil.copytree(monday, disk / "store"), 0
        for room in range(size_of(store), 2**24, size_of(live(tuesday)) // 6):
            assert not mount(f"remount,size={room}")
            code, printed = cli(*command(dumps, store)[3:])
            assert_whole(live(store))
            if code == 0:
                break
            failures += 1
            assert code == 5 and "disk is full" in printed, printed
        assert code == 0 and failures >= 5
        assert_same_results(live(store), live(tuesday))
    finally:
        subprocess.run(["umount", "--lazy", disk], check=True)
