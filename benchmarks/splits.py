"""Reads data sets, and makes the seeded splits and made-up claims on which the joint stage is measured."""

import random
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

PARTS = ["head", "relation", "tail"]
SOURCES = {"a": 0.95, "b": 0.8, "c": 0.6, "d": 0.4}  # the accuracy of each
COVERAGE = 0.5


class Split(NamedTuple):
    train: pd.DataFrame
    valid: pd.DataFrame | None
    test: pd.DataFrame
    pairs: pd.DataFrame  # the test facts of the paper's protocol
    valid_negatives: pd.DataFrame | None = None
    test_negatives: pd.DataFrame | None = None


def read(file: Path) -> pd.DataFrame:
    table = pd.read_csv(file, sep="\t", header=None, dtype=str, keep_default_na=False, quoting=3)
    table.columns = [*PARTS, "confidence"][: table.shape[1]]
    return table


def among(facts: pd.DataFrame, others: pd.DataFrame) -> np.ndarray:
    return pd.MultiIndex.from_frame(facts[PARTS]).isin(pd.MultiIndex.from_frame(others[PARTS]))


def split_of(name: str, data: Path) -> Split:
    if name == "chain":
        return _chain()
    folder = data / name.removesuffix("-80")
    if name == "debian":
        facts = read(folder / "triples.tsv.gz").sample(frac=1, random_state=0)
        return Split(facts[len(facts) // 10 :], None, *[facts[: len(facts) // 10]] * 2)
    if name == "hpo-snapshots":  # what the curators added between 2022 and 2025
        return Split(read(folder / "2022-04.tsv.gz"), None, *[read(folder / "added.tsv.gz")[PARTS]] * 2)
    train, valid, test = (read(folder / f"{part}.tsv.gz") for part in ("train", "valid", "test"))
    if name == "fb15k-237-80":
        return _freebase_80_20(train, valid, test)
    if name == "yago11k-80":
        return Split(train, None, *[pd.concat([valid, test])] * 2)
    if name == "nl27k":
        return Split(read(folder / "train_confidence.tsv.gz"), read(folder / "valid_confidence.tsv.gz"), test, test)
    negatives = [read(file) for part in ("valid", "test") if (file := folder / f"{part}_negatives.tsv.gz").exists()]
    return Split(train, valid, test, test, *negatives)


def _freebase_80_20(train: pd.DataFrame, valid: pd.DataFrame, test: pd.DataFrame) -> Split:
    """24 relations of 1,000 to 10,000 facts are split anew; the others keep their published split."""
    facts = pd.concat(
        [train.assign(part="train"), valid.assign(part="valid"), test.assign(part="test")], ignore_index=True
    )
    sizes = facts.relation.value_counts()
    chosen = facts.relation.isin(random.Random(0).sample(sorted(sizes.index[sizes.between(1000, 10_000)]), 24))
    lots = np.random.default_rng(0).random(chosen.sum())
    facts.loc[chosen, "part"] = np.select([lots < 0.2, lots < 0.25], ["test", "valid"], "train")
    parts = [facts.loc[facts.part == part, PARTS] for part in ("train", "valid", "test")]
    return Split(*parts, facts.loc[chosen & (facts.part == "test"), PARTS])


def _chain() -> Split:
    """A person's tax office follows from their home, and their home from their desk. Some people lack both."""
    draw, parts = random.Random(0), {"train": [], "valid": [], "test": []}
    for town in range(400):
        parts["train"] += [(f"town{town}", "in", f"county{town}"), (f"county{town}", "served_by", f"office{town}")]
    for number in range(2000):
        person, town = f"person{number}", draw.randrange(400)
        stops = [person, f"desk{number}", f"room{number}", f"town{town}"]
        parts["train"] += zip(stops, ("sits_at", "stands_in", "lies_in"), stops[1:], strict=False)
        home = town if draw.random() < 0.85 else draw.randrange(400)
        [part] = draw.choices(list(parts), [0.7, 0.15, 0.15])
        parts[part] += [(person, "lives_in", f"town{home}"), (person, "pays_tax_at", f"office{home}")]
    train, valid, test = (pd.DataFrame(facts, columns=PARTS) for facts in parts.values())
    return Split(train, valid, test, test)


def _with_other_tails(facts: pd.DataFrame, graph: pd.DataFrame, draw: random.Random, evenly: bool) -> pd.DataFrame:
    tails = {name: sorted(set(own) if evenly else own) for name, own in graph.groupby("relation")["tail"]}
    return facts.assign(tail=[draw.choice(tails[relation]) for relation in facts.relation])


def planted(graph: pd.DataFrame, true: pd.DataFrame, share: float) -> pd.DataFrame:
    """Wrong facts with tails of their relation: half drawn `evenly` from those, half as often as they occur."""
    draw, drawn = random.Random(0), graph[PARTS].sample(frac=1.3 * share, random_state=0)
    halves = [_with_other_tails(drawn[side::2], graph, draw, bool(side)).assign(evenly=bool(side)) for side in (0, 1)]
    wrong = pd.concat(halves).drop_duplicates(PARTS)
    return wrong[~among(wrong, true)].sample(frac=1, random_state=0).head(round(share * len(graph)))


def claims_of(graph: pd.DataFrame) -> pd.DataFrame:
    """Each of SOURCES tells of half of the facts, and gets some of their tails wrong."""
    draw, parts = random.Random(0), []
    for number, (source, accuracy) in enumerate(SOURCES.items()):
        told = graph[PARTS].sample(frac=COVERAGE, random_state=number).assign(source=source)
        right = round(accuracy * len(told))
        parts += [told[:right], _with_other_tails(told[right:], graph, draw, evenly=False)]
    return pd.concat(parts)
