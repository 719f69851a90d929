"""Times the scoring jobs of a trained run on one core and on two.

python -m benchmarks.cores WORK RUN [--budget N]
"""

from pathlib import Path

import click
import psutil

from benchmarks.events import logged
from benchmarks.measuring import print_table


@click.command(help=__doc__)
@click.argument("work", type=Path)
@click.argument("run", type=Path)
@click.option("--budget", default=40_000, help="The queries of each job.")
def main(work, run, budget):
    work.mkdir(parents=True, exist_ok=True)
    jobs = {"fill gaps": ["predict", f"--set=predict.budget={budget}"], "audit": ["audit", f"--budget={budget // 2}"]}
    rows, available = [], psutil.Process().cpu_affinity()
    for name, job in jobs.items():
        times = []
        for cores in (1, 2):
            psutil.Process().cpu_affinity(available[:cores])
            measured, efforts = logged(*job, "--run", run, "--out", work / job[0], log=work / f"{job[0]}-{cores}.log")
            scoring, skew = efforts[name].busiest()
            times.append((scoring, measured.stages[name]))
        speeds = [f"{one:.0f} s, {two:.0f} s: {one / two:.2f}" for one, two in zip(*times, strict=True)]
        rows.append([name, *speeds, f"{skew:.2f}"])
    print_table(["", "scoring tasks: 1 core, 2 cores, ratio", "the whole stage", "longest task over median"], rows)


if __name__ == "__main__":
    main()
