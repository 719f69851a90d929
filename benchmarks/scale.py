"""Runs `nightly` on generated graphs under one query budget, and times queries in one process.

python -m benchmarks.scale WORK 1000000 10000000 100000000
"""

import json
import math
import tempfile
import time
from pathlib import Path

import click
import numpy as np

from benchmarks.events import Effort, logged
from benchmarks.generator import generate
from benchmarks.measuring import print_table
from kglib.graph.edge_types import inverse
from kglib.io.locations import locate
from kglib.ranking.answers import gap_queries
from kglib.ranking.verdicts import Judge
from kglib.workflows.run import Run

TIMED_RELATIONS = [4 * family + kind for family in (0, 2, 10, 50) for kind in range(4)]
TIMED_QUERIES = 400
CAPS = "--set=predict.budget=100000", "--set=suspects.budget=1000"


def query_times(scorer):
    """CPU milliseconds for a gap query with its evidence, and for the slowest query from a relation's largest hub.

    A first round of other queries maps the index's pages, as the start of a night does.
    """
    index, graph = scorer.index, scorer.index.graph

    def milliseconds(edge_type, entities):
        judge, started = Judge(scorer.of(edge_type)), time.process_time()
        for entity in entities:
            judge.best(entity, 10, 0.1)
        return 1000 * (time.process_time() - started) / len(entities)

    relations = [index.relations.find(f"r{number}") for number in TIMED_RELATIONS]
    gaps = dict(gap_queries(scorer, relation, TIMED_QUERIES) for relation in relations)
    gaps = {edge_type: entities for edge_type, entities in gaps.items() if len(entities) > 1}
    _, usual = ([milliseconds(own, entities[half::2].tolist()) for own, entities in gaps.items()] for half in (0, 1))
    hubs = {own: int(graph.members(own)[graph.degrees(own).argmax()]) for own in map(inverse, gaps)}
    return np.mean(usual), max(milliseconds(edge_type, [hub] * 5) for edge_type, hub in hubs.items())


def index_figures(folder):
    """The size of the edges, without the names, and the times of queries."""
    run = Run.open(locate(folder))
    with tempfile.TemporaryDirectory() as unpacked:
        scorer = run.model.view(None, run.graph.view(None), run.settings()).open(Path(unpacked))
        edges = scorer.index.graph._replace(key=None, in_hash_order=None)
        size = sum(array.nbytes for array in edges if array is not None) / run.graph.summary["facts"]
        usual, hub = query_times(scorer)
    return {"index, bytes a fact": size, "gap query, ms": usual, "hub query, ms": hub}


def print_stages(night, efforts):
    rows, end = [], 0
    for name, seconds in night.stages.items():
        effort = efforts.get(name, Effort())
        start, end = min(effort.times, default=end), max(effort.times, default=end + seconds)
        peak, skew = night.peak(start, end), effort.skew() if effort.times else math.nan
        sizes = peak.memory_gb, effort.shuffled_gb, peak.disk_gb, effort.to_driver_mb, skew
        rows.append([name, f"{seconds:.1f}", *(f"{size:.1f}" for size in sizes)])
    header = ["stage", "s", "memory, GB", "shuffled, GB", "disk, GB", "to the driver, MB", "longest task over median"]
    print_table(header, rows)


@click.command(help=__doc__)
@click.argument("work", type=Path)
@click.argument("sizes", nargs=-1, type=int)
@click.option("--relations", default=2000, show_default=True)
def main(work, sizes, relations):
    for facts in sizes:
        data, store = work / f"graph-{facts}", work / f"store-{facts}"
        if not data.exists():
            generate(facts, data, relations)
        night, efforts = logged("nightly", "--dump", data / "train", "--store", store, *CAPS, log=work / f"{facts}.log")
        print_stages(night, efforts)
        run, peak = store / "runs" / Path((store / "CURRENT").read_text().strip()).name, night.peak()
        valid = json.loads(next(run.glob("model-*/summary.json")).read_text())["valid"]
        figures = {
            "all, s": night.seconds,
            "memory, GB": peak.memory_gb,
            "the driver's Python, GB": peak.driver_gb,
            "disk, GB": peak.disk_gb,
            "store, GB": sum(file.stat().st_size for file in store.rglob("*")) / 1e9,
            "validation MRR": valid["mrr"],
            "popularity's MRR": valid["popularity"]["mrr"],
            **index_figures(run),
        }
        print_table([f"{facts:,} facts", ""], [[name, f"{figure:.4g}"] for name, figure in figures.items()])


if __name__ == "__main__":
    main()
