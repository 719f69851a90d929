"""Tells what more cores gain for a first night with full coverage.

    python -m benchmarks.cores second WORK DUMP
    python -m benchmarks.cores many WORK DUMP [--cores 64]

`second` runs the night on one core and on two. `many` cuts it into tasks as for a cluster, runs it on the cores
at hand, and divides its work by its critical path.
"""

import json
from pathlib import Path

import click
import psutil

from benchmarks.events import critical_path, idle_seconds, logged, task_seconds
from benchmarks.measuring import kglib, print_table


@click.group(help=__doc__)
def main():
    pass


@main.command()
@click.argument("work", type=Path)
@click.argument("dump", type=Path)
def second(work, dump):
    work.mkdir(parents=True)
    times, available = [], psutil.Process().cpu_affinity()
    for cores in (1, 2):
        psutil.Process().cpu_affinity(available[:cores])
        night = kglib("nightly", "--dump", dump, "--store", work / f"store-{cores}", log=work / f"{cores}.log")
        times.append(night.stages | {"in all": night.seconds})
    one, two = times
    rows = [[name, f"{one[name]:.0f}", f"{two[name]:.0f}", f"{one[name] / max(two[name], 0.1):.2f}"] for name in one]
    print_table(["stage", "one core, s", "two cores, s", "ratio"], rows)


@main.command()
@click.argument("work", type=Path)
@click.argument("dump", type=Path)
@click.option("--cores", default=64, show_default=True)
def many(work, dump, cores):
    work.mkdir(parents=True, exist_ok=True)
    store, conf = work / "store", {"spark.default.parallelism": cores}
    night, efforts = logged("nightly", "--dump", dump, "--store", store, log=work / "night.log", conf=conf)
    serial = idle_seconds(efforts, night.seconds)
    parts = {name: (task_seconds(effort), critical_path(effort, cores)) for name, effort in efforts.items()}
    parts["no task runs"] = serial, serial
    parts["in all"] = tuple(map(sum, zip(*parts.values(), strict=True)))
    rows = [
        [name, f"{whole:.0f}", f"{path:.0f}", f"{whole / path:.1f}"] for name, (whole, path) in parts.items() if path
    ]
    print_table(["stage", "work, s", "critical path, s", "ratio"], rows)
    click.echo(f"{night} {night.stages}\n{json.loads((store / 'summary.json').read_text())['coverage']}")


if __name__ == "__main__":
    main()
