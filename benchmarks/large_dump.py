"""Writes a large Freebase dump, a quarter of whose nodes are mediators, and times its ingestion.

python -m benchmarks.large_dump WORK 200000000

A generated graph is written once in the dump's spelling, and repeated under new machine ids, in one gzip file.
"""

import json
import math
import tempfile
from pathlib import Path

import click
import pandas as pd
from isal import igzip

from benchmarks.dump_writer import dump_entity, dump_lines
from benchmarks.events import logged
from benchmarks.generator import FACTS_PER_ENTITY, generate
from benchmarks.measuring import print_table
from benchmarks.scale import print_stages

REPEATED_FACTS = 400_000
MEDIATED_SHARE = 1 / 3 / FACTS_PER_ENTITY  # of the facts: one mediator for three topics


def generated_facts():
    """With Freebase's names. The smallest relations pass through mediators."""
    with tempfile.TemporaryDirectory() as folder:
        generate(REPEATED_FACTS, Path(folder))
        facts = pd.read_parquet(Path(folder, "train"))
    shares = facts["relation"].value_counts(normalize=True, ascending=True).cumsum()
    names = {
        name: f"/data/thing/{name}" + (f"./data/{name}_event/value" if share <= MEDIATED_SHARE else "")
        for name, share in shares.items()
    }
    heads, tails = (facts[end].str.replace("m.", "/m/0t") for end in ("head", "tail"))
    return list(zip(heads, facts["relation"].map(names), tails, strict=True))


def write(file, least_lines):
    facts = generated_facts()
    labels = {name: f"Topic {dump_entity(f'label of {name}')[4:]}" for head, _, tail in facts for name in (head, tail)}
    lines = pd.Series(dump_lines(facts, labels))
    # A machine id of the schema may begin like a mediator's, but is a digit shorter.
    is_own = lines.str.contains(r"ns/m\.0(?:t|c[0-9a-f]{12}>)")
    with igzip.open(file, "wb", compresslevel=1) as stream:
        stream.write("".join(lines[~is_own]).encode())
        own = "".join(lines[is_own]).encode()
        for copy in range(math.ceil(least_lines / is_own.sum())):
            stream.write(own.replace(b"ns/m.0", f"ns/m.0{copy:x}_".encode()))


@click.command(help=__doc__)
@click.argument("work", type=Path)
@click.argument("lines", type=int)
def main(work, lines):
    work.mkdir(parents=True, exist_ok=True)
    dump, run = work / f"dump-{lines}.nt.gz", work / f"run-{lines}"
    if not dump.exists():
        write(dump, lines)
    ingestion, efforts = logged("ingest", "--triples", dump, "--out", run, log=f"{run}.log")
    print_stages(ingestion, efforts)
    graph = json.loads(next(run.glob("graph-*/graph.json")).read_text())
    counts = graph["input"]["lines"], graph["input"]["freebase"]["mediators"], graph["entities"], graph["facts"]
    print_table(
        ["lines", "mediators", "entities", "facts", "ingest"], [[*(f"{count:,}" for count in counts), ingestion]]
    )


if __name__ == "__main__":
    main()
