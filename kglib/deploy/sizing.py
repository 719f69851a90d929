"""What a graph of a given size needs. The rates fit `benchmarks.scale`, whose graphs have Freebase's shape."""

import math
from dataclasses import dataclass

GIB = 2**30

INDEX_BYTES_PER_FACT = 41
NAME_BYTES_PER_FACT = 11
WORKER_BYTES = GIB * 3 // 4  # one Python worker, without the mapped index
HEAP_BYTES_PER_CORE = GIB
SHUFFLE_BYTES_PER_FACT = 20
RUN_BYTES_PER_FACT = 8
FIXED_SECONDS = 75
SECONDS_PER_MILLION_FACTS = 0.8  # each host unpacks the index on one core
BUDGETED_CORE_SECONDS = 500  # training and gap queries, whose budgets do not grow with the graph
CORE_SECONDS_PER_MILLION_FACTS = 8.3


@dataclass(frozen=True)
class Estimate:
    """Bytes, and seconds of `run`."""

    index: int
    """Memory-mapped on every executor host."""
    executor_heap: int
    executor_overhead: int
    """The Python workers and the index."""
    host_disk: int
    run_folder: int
    seconds: float


def estimate(facts: int, cores: int, cores_per_executor: int, hosts: int) -> Estimate:
    index = facts * (INDEX_BYTES_PER_FACT + NAME_BYTES_PER_FACT)
    shared_seconds = BUDGETED_CORE_SECONDS + facts / 1e6 * CORE_SECONDS_PER_MILLION_FACTS
    return Estimate(
        index=index,
        executor_heap=cores_per_executor * HEAP_BYTES_PER_CORE,
        executor_overhead=index + cores_per_executor * WORKER_BYTES,
        # The facts lie there as they were shipped, and unpacked both with and without the held-out ones.
        host_disk=index + facts * (RUN_BYTES_PER_FACT + INDEX_BYTES_PER_FACT) + facts * SHUFFLE_BYTES_PER_FACT // hosts,
        run_folder=facts * RUN_BYTES_PER_FACT,
        seconds=FIXED_SECONDS + facts / 1e6 * SECONDS_PER_MILLION_FACTS + shared_seconds / cores,
    )


def describe(needs: Estimate) -> dict[str, str]:
    heap, overhead = math.ceil(needs.executor_heap / GIB), math.ceil(needs.executor_overhead / GIB)
    minutes = needs.seconds / 60
    return {
        "index": f"{size(needs.index)}, memory-mapped on every executor host",
        "memory": f"--executor-memory {heap}g --conf spark.executor.memoryOverhead={overhead}g",
        "disk": f"{size(needs.host_disk)} on every executor host, {size(needs.run_folder)} for the run folder",
        "time": f"about {minutes:.0f} min" if minutes < 120 else f"about {minutes / 60:.0f} h",
    }


def size(count: int) -> str:
    return f"{count / GIB:,.1f} GiB" if count >= GIB else f"{math.ceil(count / 2**20)} MiB"
