"""Times AnyBURL with PyClause, then kglib, on one data set.

    python -m benchmarks.peers WORK DATA/fb15k-237 --jar AnyBURL-23-1.jar --python PEER_VENV/bin/python

The peer's Python needs PyClause. Rules that an earlier call learned for as many seconds are used again.
"""

import os
import subprocess
from pathlib import Path

import click

from benchmarks.measuring import measure, print_table, split_file
from benchmarks.quality import train_and_evaluate
from benchmarks.splits import read

ONLY_RANKING = ["--set=detector.facts=0", "--set=joint.enabled=false"]  # these stages change no rank


def learn_rules(folder, jar, seconds):
    """The file of the rules after each number of seconds."""
    rules = [folder / f"rules-{budget}" for budget in seconds]
    if not all(file.exists() for file in rules):
        properties = {
            "PATH_TRAINING": folder / "train.txt",
            "PATH_OUTPUT": folder / "rules",
            "SNAPSHOTS_AT": ",".join(map(str, seconds)),
            "WORKER_THREADS": os.cpu_count(),
        }
        (folder / "learn.properties").write_text("".join(f"{key} = {value}\n" for key, value in properties.items()))
        command = ["java", "-Xmx8g", "-cp", jar, "de.unima.ki.anyburl.Learn", folder / "learn.properties"]
        with (folder / "learn.log").open("w") as log:
            subprocess.run(command, stdout=log, stderr=log)  # its exit code is not 0 even when it has finished
        if not rules[-1].exists():
            raise click.ClickException(f"AnyBURL wrote no rules; see {folder / 'learn.log'}.")
    return rules


@click.command(help=__doc__)
@click.argument("work", type=Path)
@click.argument("data", type=Path)
@click.option("--jar", required=True)
@click.option("--python", required=True)
@click.option("--seconds", default="10,100,1000", show_default=True, help="How long AnyBURL learns.")
@click.option("--conf", default="default")
def main(work, data, jar, python, seconds, conf):
    folder = work.resolve() / f"{data.name}-anyburl"
    folder.mkdir(parents=True, exist_ok=True)
    for split in ("train", "valid", "test"):
        facts = read(split_file(data, split))
        facts.to_csv(folder / f"{split}.txt", sep="\t", header=False, index=False, quoting=3)
    budgets, script = sorted(map(int, seconds.split(","))), Path(__file__).with_name("anyburl_ranking.py")
    rows = []  # name, MRR, seconds of learning and of ranking, and memory
    for budget, rules in zip(budgets, learn_rules(folder, jar, budgets), strict=True):
        peer = measure(python, script, folder, rules, os.cpu_count(), log=folder / f"rank-{budget}.log")
        loading, ranking, mrr = map(float, peer.output.split()[-3:])
        rows.append(["AnyBURL and PyClause", mrr, budget, loading + ranking, peer.peak().memory_gb])
    longest = sum(rows[-1][2:4])
    for number, (name, options) in enumerate({f"kglib, {conf}": [], "the same, only to rank": ONLY_RANKING}.items()):
        metrics, *jobs = train_and_evaluate(data, work / f"{data.name}-{conf}-{number}", ["--conf", conf, *options])
        rows.append([name, metrics["mrr"], *(job.seconds for job in jobs), max(job.peak().memory_gb for job in jobs)])
    print_table(
        [data.name, "MRR", "learning, s", "ranking with loading, s", "both, against the peer's longest", "memory, GB"],
        [
            [
                name,
                f"{mrr:.3f}",
                f"{learning:.0f}",
                f"{ranking:.0f}",
                f"{longest / (learning + ranking):.1f}",
                f"{memory:.1f}",
            ]
            for name, mrr, learning, ranking, memory in rows
        ],
    )


if __name__ == "__main__":
    main()
