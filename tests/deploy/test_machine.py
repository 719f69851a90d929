"""How much memory and how many cores kglib plans for."""

import pytest

from kglib.deploy.probe import probe
from kglib.deploy.sizing import GIB
from kglib.spark import machine
from kglib.spark.cores import cores_allowed, planned_cores
from kglib.spark.defaults import local_options

UNLIMITED = "9223372036854771712"
CONTAINERS = {
    "version 2, in its own namespace": ("0::/", {"memory.max": 2 * GIB, "cpu.max": "50000 100000"}),
    "version 2, limited by an ancestor": (
        "0::/batch.slice/job.scope",
        {
            "batch.slice/memory.max": 2 * GIB,
            "batch.slice/cpu.max": "100000 100000",
            "batch.slice/job.scope/memory.max": "max",
            "batch.slice/job.scope/cpu.max": "max 100000",
        },
    ),
    "version 1, whose group is mounted as the root": (
        "9:memory:/docker/4f1c\n4:cpu,cpuacct:/docker/4f1c\n1:name=systemd:/docker/4f1c",
        {
            "memory/memory.limit_in_bytes": 2 * GIB,
            "cpu,cpuacct/cpu.cfs_quota_us": 100000,
            "cpu,cpuacct/cpu.cfs_period_us": 100000,
        },
    ),
}


@pytest.fixture
def enter(monkeypatch, tmp_path):
    """Puts this process in control groups, on a machine of 64 GiB and 16 cores."""

    def enter(own_groups, files):
        for name, content in (files | {"own": own_groups}).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{content}\n")

    monkeypatch.setattr(machine, "OWN_GROUPS", tmp_path / "own")
    monkeypatch.setattr(machine, "GROUPS_ROOT", tmp_path)
    monkeypatch.setattr("os.sysconf", {"SC_PAGE_SIZE": 4096, "SC_PHYS_PAGES": 64 * GIB // 4096}.get)
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(16), raising=False)
    return enter


@pytest.mark.parametrize("container", CONTAINERS)
def test_the_heap_and_doctor_obey_a_containers_limits(container, enter):
    enter(*CONTAINERS[container])
    assert (machine.usable_memory(), machine.usable_cores()) == (2 * GIB, 1)
    assert local_options()["spark.driver.memory"] == "1024m"
    assert probe().memory == 2 * GIB


def test_without_limits_the_machine_counts(enter):
    assert local_options()["spark.driver.memory"] == "16384m"
    limits = {"memory/memory.limit_in_bytes": UNLIMITED, "cpu/cpu.cfs_quota_us": -1, "cpu/cpu.cfs_period_us": 100000}
    enter("4:memory:/\n1:cpu:/\n0::/", limits)
    assert (machine.usable_memory(), machine.usable_cores()) == (64 * GIB, 16)


@pytest.mark.parametrize(
    ("properties", "cores"),
    [
        ("", 8),
        ("executor.instances=10 executor.cores=4", 40),
        ("dynamicAllocation.enabled=true dynamicAllocation.maxExecutors=50 executor.cores=4", 200),
        ("dynamicAllocation.enabled=true dynamicAllocation.maxExecutors=50", 200),
        ("dynamicAllocation.enabled=true executor.cores=4", 128),
        ("dynamicAllocation.enabled=true dynamicAllocation.maxExecutors=10000 executor.cores=4", 128),
        ("dynamicAllocation.enabled=false dynamicAllocation.maxExecutors=50 executor.cores=4", 8),
        ("dynamicAllocation.enabled=true master=spark://127.0.0.1:1 cores.max=24", 24),
        ("master=spark://127.0.0.1:1 cores.max=24", 24),
        ("databricks.clusterUsageTags.clusterMaxWorkers=6", 24),
        ("dynamicAllocation.enabled=true default.parallelism=5", 5),
    ],
)
def test_work_is_planned_for_the_executors_that_may_come(properties, cores):
    conf = dict(f"spark.{pair}".split("=") for pair in properties.split())
    assert cores_allowed(conf, present_cores=8, present_executors=2) == cores


def test_local_spark_has_its_threads(spark):
    assert planned_cores(spark) == 2
