"""Times AnyBURL with PyClause, then kglib, on one data set.

    python -m benchmarks.peers WORK DATA/fb15k --jar AnyBURL-23-1.jar --python PEER_VENV/bin/python --seconds 240

The peer's Python needs PyClause. Rules that an earlier call learned for as many seconds are used again.
"""

import os
from pathlib import Path

import click

from benchmarks.measuring import measure, print_table, split_file
from benchmarks.quality import train_and_evaluate
from benchmarks.splits import read


def learn_rules(folder, jar, seconds):
    rules = folder / f"rules-{seconds}"
    if not rules.exists():
        properties = {
            "PATH_TRAINING": folder / "train.txt",
            "PATH_OUTPUT": folder / "rules",
            "SNAPSHOTS_AT": seconds,
            "WORKER_THREADS": os.cpu_count(),
        }
        (folder / "learn.properties").write_text("".join(f"{key} = {value}\n" for key, value in properties.items()))
        measure(
            "java",
            "-Xmx8g",
            "-cp",
            jar,
            "de.unima.ki.anyburl.Learn",
            folder / "learn.properties",
            log=folder / "learn.log",
        )
    return rules


@click.command(help=__doc__)
@click.argument("work", type=Path)
@click.argument("data", type=Path)
@click.option("--jar", required=True)
@click.option("--python", required=True)
@click.option("--seconds", type=int, required=True, help="How long AnyBURL learns.")
@click.option("--conf", default="default")
def main(work, data, jar, python, seconds, conf):
    folder = work.resolve() / f"{data.name}-anyburl"
    folder.mkdir(parents=True, exist_ok=True)
    for split in ("train", "valid", "test"):
        facts = read(split_file(data, split))
        facts.to_csv(folder / f"{split}.txt", sep="\t", header=False, index=False, quoting=3)
    rules, script = learn_rules(folder, jar, seconds), Path(__file__).with_name("anyburl_ranking.py")
    peer = measure(python, script, folder, rules, os.cpu_count(), log=folder / "rank.log")
    loading, ranking, peer_mrr = map(float, peer.output.split()[-3:])
    metrics, training, evaluation = train_and_evaluate(data, work / f"{data.name}-{conf}", ["--conf", conf])
    times = {
        "learning": (seconds, training.seconds),
        "ranking, start-up and loading included": (loading + ranking, evaluation.seconds),
        "both": (seconds + loading + ranking, training.seconds + evaluation.seconds),
    }
    rows = [
        [name, f"{theirs:.0f} s", f"{ours:.0f} s", f"{theirs / ours:.1f}"] for name, (theirs, ours) in times.items()
    ]
    rows.append(["MRR", f"{peer_mrr:.3f}", f"{metrics['mrr']:.3f}", ""])
    theirs, *ours = (measured.peak().memory_gb for measured in (peer, training, evaluation))
    rows.append(["peak memory", f"{theirs:.1f} GB", f"{max(ours):.1f} GB", ""])
    print_table([data.name, "AnyBURL and PyClause", f"kglib, {conf}", "ratio"], rows)


if __name__ == "__main__":
    main()
