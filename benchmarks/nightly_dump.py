"""Three nights on a graph written out as a Freebase dump: the first, the same dump again, and one with facts added.

    python -m benchmarks.nightly_dump ../shared/data/fb15k OUT [options of `kglib nightly`]

The data folder holds train, valid and labels as .tsv.gz. The valid facts are added. Sets check the diff,
and that each night's graph, with its mediators folded, is the one that was written.
"""

import json
import subprocess
import sys
import time
from pathlib import Path

import click
import pandas as pd

from benchmarks.dump_writer import BOOKKEEPING, Fact, dump_fact, read_rows, write_dump


def column(folder: Path, name: str) -> dict[Fact, object]:
    """One column of a result, by fact."""
    table = pd.read_parquet(folder)
    return dict(zip(zip(table["head"], table["relation"], table["tail"], strict=True), table[name], strict=True))


def check_graph(run: Path, facts: set[Fact]) -> None:
    """Compare the stored graph with the facts that were written as a dump."""
    folder = run / json.loads((run / "run.json").read_text())["graph"]
    entities, relations = (pd.read_parquet(folder / part)["name"].to_numpy() for part in ("entities", "relations"))
    ids = pd.read_parquet(folder / "facts")
    stored = set(zip(entities[ids["head"]], relations[ids["relation"]], entities[ids["tail"]], strict=True))
    if stored != facts:
        raise click.ClickException(
            f"The graph lacks {len(facts - stored):,} facts, and has {len(stored - facts):,} others."
        )
    click.echo(f"The folded graph equals the {len(facts):,} facts written.")


def check_diff(earlier: Path, later: Path, facts: set[Fact]) -> None:
    """Compare the changes between two nights with those worked out with sets."""
    least = json.loads((later / "run.json").read_text())["settings"]["nightly"]["least_change"]
    before, after = (column(run / "predictions", "probability") for run in (earlier, later))
    expected = {fact: "new" for fact in after if fact not in before}
    for fact, probability in before.items():
        if fact in facts:
            expected[fact] = "confirmed"
        elif fact not in after:
            expected[fact] = "dropped"
        elif abs(after[fact] - probability) >= least:
            expected[fact] = "changed"
    if column(later / "changes", "change") != expected:
        raise click.ClickException("The diff differs from the one worked out with sets.")
    click.echo(f"All {len(expected):,} rows of the diff are right.")


@click.command(help=__doc__, context_settings={"ignore_unknown_options": True})
@click.argument("data", type=click.Path(exists=True, path_type=Path))
@click.argument("out", type=click.Path(path_type=Path))
@click.argument("options", nargs=-1, type=click.UNPROCESSED)
def main(data: Path, out: Path, options: tuple[str, ...]) -> None:
    out.mkdir()
    store, labels = out / "store", {row[0]: row[1] for row in read_rows(data / "labels.tsv.gz")}
    train, added = ([tuple(row) for row in read_rows(data / f"{part}.tsv.gz")] for part in ("train", "valid"))
    # FB15k has properties of some bookkeeping domains, which keep their names if the reader keeps those domains.
    used = {step.split("/")[1] for _, relation, _ in train + added for step in relation.split(".") if "/" in step}
    dropped = tuple(domain for domain in BOOKKEEPING if domain not in used)
    options = (*options, "--set", f"input.bookkeeping_domains={','.join(dropped)}")
    written = {
        name: write_dump(facts, out / name, labels, dropped=dropped)
        for name, facts in (("first.nt.gz", train), ("second.nt.gz", train + added))
    }
    runs = []
    for name, status in (("first.nt.gz", "published"), ("first.nt.gz", "unchanged"), ("second.nt.gz", "published")):
        started = time.perf_counter()
        job = ["nightly", "--dump", out / name, "--store", store, *options]
        subprocess.run([sys.executable, "-m", "kglib", *job], check=True)
        summary = json.loads((store / "summary.json").read_text())
        click.echo(f"{name}: {summary['status']} in {time.perf_counter() - started:.1f} s\n")
        counted = {key: summary["input"][key] for key in written[name]} if "input" in summary else written[name]
        if (summary["status"], counted) != (status, written[name]):
            raise click.ClickException(f"Expected the status {status} and the counts {written[name]}.")
        runs.append(store / "runs" / summary["current"])
    check_graph(runs[0], {dump_fact(fact, dropped) for fact in train})
    check_graph(runs[2], {dump_fact(fact, dropped) for fact in train + added})
    check_diff(runs[0], runs[2], {dump_fact(fact, dropped) for fact in train + added})


if __name__ == "__main__":
    main()
