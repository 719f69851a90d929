"""What attributes give beyond ranking test facts, and what words cost.

python -m benchmarks.attributes cold WORK DATA/wn18rr       entities with a description and no fact
python -m benchmarks.attributes dates WORK DATA/litwd1k     facts planted to contradict their dates
python -m benchmarks.attributes cost WORK 1000000 10000000  generated graphs of so many entities
"""

import json
import tempfile
from pathlib import Path

import click
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from benchmarks.attribute_files import attribute_options, read_columns
from benchmarks.generator import COMMUNITY, FACTS_PER_ENTITY, TYPES, generate
from benchmarks.measuring import kglib, print_table
from benchmarks.scale import query_times
from benchmarks.splits import PARTS, among, read
from kglib import Model
from kglib.attributes.mapped import attributes_of
from kglib.io.locations import locate
from kglib.workflows.run import Run

QUICKER = ["--set=joint.enabled=false"]  # the joint stage changes no rank
COLD_SHARE, PLANTED_SHARE = 0.02, 0.01
LEAST_DATED, YEARS_BEYOND = 100, 2
TITLE_WORDS, TEXT_WORDS, ENTITIES_PER_FILE = 2, 24, 250_000


def all_facts(data):
    return pd.concat([read(data / f"{part}.tsv.gz") for part in ("train", "valid", "test")], ignore_index=True)


@click.group(help=__doc__)
def main():
    pass


@main.command()
@click.argument("work", type=Path)
@click.argument("data", type=Path)
@click.option("--with", "kinds", default="text", show_default=True)
@click.option("--run", type=Path, help="A run of benchmarks.quality: take the entities that only test facts have.")
def cold(work, data, kinds, run):
    """Takes all facts of 2% of the entities out of the graph, and asks for them from those entities."""
    work.mkdir(parents=True, exist_ok=True)
    facts, described = all_facts(data), read_columns(data / "descriptions.tsv.gz", "entity", "value")["entity"]
    new = described.sample(frac=COLD_SHARE, random_state=0)
    if run:
        stored = facts[~among(facts, read(data / "test.tsv.gz"))]
        new = described[~described.isin(stored["head"]) & ~described.isin(stored["tail"])]
    is_new = {end: facts[end].isin(new) for end in ("head", "tail")}
    if not run:
        run = work / f"{data.name}-cold"
        facts[~is_new["head"] & ~is_new["tail"]].to_parquet(f"{run}.parquet", index=False)
        options = [*attribute_options(data, kinds, run), *QUICKER, "--set=detector.facts=0"]
        kglib("train", "--triples", f"{run}.parquet", *options, "--out", run, log=f"{run}.log")
    rows = []
    for given, asked in (("head", "tail"), ("tail", "head")):
        metrics = Model.open(run).evaluate(facts[is_new[given] & ~is_new[asked]])["test"]
        popularity = _popularity_mrr(facts, is_new, given, asked)
        rows.append([asked, metrics["triples"], f"{metrics[asked]['mrr']:.3f}", f"{popularity:.3f}"])
    print_table(["asked for", "facts", "MRR", "popularity's MRR"], rows)


def _popularity_mrr(facts, is_new, given, asked):
    """Filtered, with the mean rank among equals."""
    entities, reciprocals = pd.concat([facts["head"], facts["tail"]]).nunique(), []
    known = facts[~is_new[given] & ~is_new[asked]].groupby("relation")[asked].value_counts()
    for (relation, _), answers in facts[is_new[given] & ~is_new[asked]].groupby(["relation", given])[asked]:
        counts = known.get(relation, pd.Series(dtype=int))
        others = counts.drop(answers, errors="ignore").to_numpy()
        for own in counts.reindex(answers, fill_value=0):
            equal = (others == own).sum() if own else entities - len(others) - len(answers)
            reciprocals.append(1 / (1 + (others > own).sum() + equal / 2))
    return np.mean(reciprocals)


def contradictions(facts, literals):
    """Facts with another tail of their relation, whose first date is further from the head's than in any true fact."""
    years = literals["value"].str.extract(r"^(\d{4})-\d\d-\d\d")[0].astype(float).groupby(literals["entity"]).min()
    gaps = facts["tail"].map(years) - facts["head"].map(years)
    dated, gaps = facts[gaps.notna()], gaps.dropna().groupby(facts["relation"])
    swapped = dated.assign(
        tail=dated.groupby("relation")["tail"].transform(lambda own: own.sample(frac=1, random_state=0).values)
    )
    gap, known = swapped["tail"].map(years) - swapped["head"].map(years), gaps.agg(["min", "max", "size"])
    low, high, size = known.loc[swapped["relation"]].to_numpy().T
    wrong = swapped[
        ((gap <= low - YEARS_BEYOND) | (gap >= high + YEARS_BEYOND)) & (size >= LEAST_DATED)
    ].drop_duplicates()
    return wrong.sample(frac=1, random_state=0).head(round(PLANTED_SHARE * len(facts)))


@main.command()
@click.argument("work", type=Path)
@click.argument("data", type=Path)
@click.option("--with", "variants", multiple=True, default=["none", "values", "values+shuffled"], show_default=True)
@click.option("--budget", type=int, help="Audit only a sample of about so many facts.")
@click.option("--set", "settings", multiple=True, metavar="KEY=VALUE")
def dates(work, data, variants, budget, settings):
    """An error is found if it is among the first suspects, as many as there are errors."""
    work.mkdir(parents=True, exist_ok=True)
    facts, rows = all_facts(data), []
    wrong = contradictions(facts, read_columns(data / "literals.tsv.gz", "entity", "attribute", "value"))
    pd.concat([facts, wrong]).to_parquet(work / "planted.parquet", index=False)
    for kinds in variants:
        run = work / f"{data.name}-dates-{kinds}"
        options = [*attribute_options(data, kinds, run), *QUICKER, *(f"--set={change}" for change in settings)]
        kglib("train", "--triples", work / "planted.parquet", *options, "--out", run, log=f"{run}.log")
        suspects = Model.open(run).audit(budget=budget).to_pandas()
        suspects.to_parquet(f"{run}.suspects.parquet")
        planted = among(suspects[PARTS], wrong)
        by_date = suspects["evidence"][planted].str.contains(r"seen \d+ times? in").mean()
        rows.append([kinds, planted.sum(), *(f"{share:.2f}" for share in (planted[: planted.sum()].mean(), by_date))])
    print_table(["attributes", "planted", "found", "with a value as evidence"], rows)


def write_texts(entities, folder):
    """Words of 2 to 10 letters by Zipf's law, some shared within a community. Returns the bytes of all texts."""
    random, size = np.random.default_rng(0), 0
    count = round(40 * (entities * TEXT_WORDS) ** 0.55)  # Heaps' law, as for English
    lengths = np.minimum(2 + np.log2(1 + np.arange(count)) // 2, 10).astype(int)
    letters = random.integers(ord("a"), ord("z") + 1, lengths.sum(), np.uint8)
    words = pa.StringArray.from_buffers(
        count, pa.py_buffer(np.cumsum([0, *lengths], dtype=np.int32)), pa.py_buffer(letters)
    )
    for first in range(0, entities, ENTITIES_PER_FILE):
        own = np.arange(first, min(first + ENTITIES_PER_FILE, entities))
        drawn = (count ** random.random((len(own), TITLE_WORDS + TEXT_WORDS))).astype(int) - 1
        drawn[:, 0], drawn[:, -1] = random.integers(count, size=len(own)), own // (TYPES * COMMUNITY) * 7919 % count
        names = pc.binary_join_element_wise("m.", pa.array(own).cast(pa.string()), "")
        for table, part in (("labels", drawn[:, :TITLE_WORDS]), ("attributes", drawn[:, TITLE_WORDS:])):
            texts = pc.binary_join_element_wise(*(words.take(column) for column in part.T), " ")
            columns = ["name", "label"] if table == "labels" else ["entity", "description"]
            (folder / table).mkdir(exist_ok=True)
            pq.write_table(pa.table([names, texts], names=columns), folder / table / f"part-{first:010}.parquet")
            size += pc.sum(pc.binary_length(texts)).as_py()
    return size


def word_index_bytes(run):
    """What a machine unpacks for words and for quoting texts."""
    with tempfile.TemporaryDirectory() as root:
        index = Run.open(locate(run)).graph.view(None).open(Path(root))
        _ = attributes_of(index).words, attributes_of(index).titles_and_texts(0, 1)
        return sum(file.stat().st_size for part in ("words", "texts") for file in (index.folder / part).iterdir())


@main.command()
@click.argument("work", type=Path)
@click.argument("sizes", nargs=-1, type=int)
@click.option("--set", "settings", multiple=True, metavar="KEY=VALUE")
def cost(work, sizes, settings):
    """Trains with and without labels and descriptions."""
    rows = []
    for entities in sizes:
        data = work / f"graph-{entities}"
        if not data.exists():
            generate(FACTS_PER_ENTITY * entities, data)
        text_bytes = write_texts(entities, data)
        for name, options in (
            ("none", []),
            ("text", ["--labels", data / "labels", "--attributes", data / "attributes"]),
        ):
            run = work / f"run-{entities}-{name}"
            given = [*options, *(f"--set={change}" for change in settings)]
            training = kglib("train", "--triples", data / "train", *given, "--out", run, log=f"{run}.log")
            mrr = json.loads(next(run.glob("model-*/summary.json")).read_text())["valid"]["mrr"]
            share = f"{word_index_bytes(run) / text_bytes:.2f}" if options else ""
            rows.append([f"{entities:,}", name, training, f"{query_times(run)[0]:.2f}", share, f"{mrr:.3f}"])
            click.echo(" ".join(map(str, [*rows[-1], training.stages])), err=True)
    print_table(["entities", "attributes", "train", "query, CPU ms", "index over text", "validation MRR"], rows)


if __name__ == "__main__":
    main()
