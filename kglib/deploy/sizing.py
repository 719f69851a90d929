"""What a graph of a given size needs. The rates fit `benchmarks.scale`, whose graphs have Freebase's shape."""

import math
from dataclasses import dataclass

GIB = 2**30

ADJACENCY_BYTES_PER_FACT = 25
NAME_BYTES_PER_FACT = 11
WORKER_BYTES = GIB * 3 // 4  # one Python worker, without the mapped index
HEAP_BYTES_PER_CORE = GIB
JVM_BYTES_OUTSIDE_HEAP = GIB // 2
SHUFFLE_BYTES_PER_FACT = 20
RUN_BYTES_PER_FACT = 10
FIXED_SECONDS = 75
SECONDS_PER_MILLION_FACTS = 0.45  # each host builds both views of the index
BUDGETED_CORE_SECONDS = 500  # training, whose budgets do not grow with the graph
CORE_SECONDS_PER_MILLION_FACTS = 8.3
# For each stored fact with its gaps, through the screens: between the generated graphs' cost and that of human-bio.
QUERIES_PER_FACT = 0.8
QUERIES_PER_CORE_SECOND = 850


@dataclass(frozen=True)
class Cluster:
    """The size of an application."""

    cores: int
    cores_per_executor: int
    hosts: int
    sums_process_memory: bool = False
    """Whether the manager adds up the resident memory of each process, as YARN does, counting shared pages in each."""


@dataclass(frozen=True)
class Estimate:
    """Bytes, and seconds of `run`."""

    index: int
    """Memory-mapped on every executor host."""
    executor_heap: int
    executor_overhead: int
    """All else that the cluster manager charges to an executor: above all the Python workers and the index."""
    host_memory: int
    """What one executor really takes."""
    host_disk: int
    run_folder: int
    seconds: float


def estimate(facts: int, cluster: Cluster) -> Estimate:
    """What `run` needs for this many facts."""
    index = facts * (ADJACENCY_BYTES_PER_FACT + NAME_BYTES_PER_FACT)
    # Training maps a second adjacency, without the held-out facts. Its pages stay resident until memory runs short.
    unpacked = index + facts * ADJACENCY_BYTES_PER_FACT
    charged_index = cluster.cores_per_executor * unpacked if cluster.sums_process_memory else index
    heap = cluster.cores_per_executor * HEAP_BYTES_PER_CORE
    processes = JVM_BYTES_OUTSIDE_HEAP + cluster.cores_per_executor * WORKER_BYTES
    shipped = 2 * facts * RUN_BYTES_PER_FACT  # in Spark's download cache, and in the executor's folder
    core_seconds = BUDGETED_CORE_SECONDS + facts / 1e6 * CORE_SECONDS_PER_MILLION_FACTS
    core_seconds += facts * QUERIES_PER_FACT / QUERIES_PER_CORE_SECOND
    return Estimate(
        index=index,
        executor_heap=heap,
        executor_overhead=processes + charged_index,
        host_memory=heap + processes + index,
        host_disk=shipped + unpacked + facts * SHUFFLE_BYTES_PER_FACT // cluster.hosts,
        run_folder=facts * RUN_BYTES_PER_FACT,
        seconds=FIXED_SECONDS + facts / 1e6 * SECONDS_PER_MILLION_FACTS + core_seconds / cluster.cores,
    )


def memory_options(needs: Estimate) -> str:
    """The spark-submit options that give an executor what it needs."""
    heap, overhead = math.ceil(needs.executor_heap / GIB), math.ceil(needs.executor_overhead / GIB)
    return f"--executor-memory {heap}g --conf spark.executor.memoryOverhead={overhead}g"


def describe(needs: Estimate) -> dict[str, str]:
    """A line for people on each resource."""
    minutes = needs.seconds / 60
    return {
        "index": f"{format_bytes(needs.index)}, memory-mapped on every executor host; labels and texts add their size",
        "memory": memory_options(needs),
        "disk": f"{format_bytes(needs.host_disk)} on every executor host, "
        f"{format_bytes(needs.run_folder)} for the run folder",
        "time": f"about {minutes:.0f} min" if minutes < 120 else f"about {minutes / 60:.0f} h",
    }


def format_bytes(count: int) -> str:
    """In GiB, or below that in MiB."""
    return f"{count / GIB:,.1f} GiB" if count >= GIB else f"{math.ceil(count / 2**20)} MiB"
