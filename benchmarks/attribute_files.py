"""Turns a data set's labels, descriptions, literals and types into the options of a job, as they are or shuffled."""

from pathlib import Path

import click
import pandas as pd

from benchmarks.splits import read

KINDS = ("text", "values", "types", "encoder", "shuffled")
ENCODER = "Xenova/all-MiniLM-L6-v2"
SPLIT_FACTS = 3000


def read_columns(file, *columns):
    if not file.exists():
        return pd.DataFrame(columns=list(columns), dtype=str)
    return pd.read_csv(file, sep="\t", names=columns, dtype=str, na_filter=False, quoting=3)


def with_splits(data, work):
    """The folder itself, or for a data set without splits one with seeded validation and test facts."""
    if not (data / "triples.tsv.gz").exists():
        return data
    folder, facts = work / f"{data.name}-splits", read(data / "triples.tsv.gz").sample(frac=1, random_state=0)
    folder.mkdir(exist_ok=True)
    parts = {
        "valid": facts[:SPLIT_FACTS],
        "test": facts[SPLIT_FACTS : 2 * SPLIT_FACTS],
        "train": facts[2 * SPLIT_FACTS :],
    }
    for name, part in parts.items():
        part.to_csv(folder / f"{name}.tsv", sep="\t", header=False, index=False, quoting=3)
    return folder


def attribute_options(data, kinds, prefix):
    """`kinds` joins some of KINDS with `+`. Shuffling deals each entity the label and the values of others."""
    kinds = set(kinds.split("+")) - {"none"}
    if not kinds <= set(KINDS):
        raise click.BadParameter(f"Join some of {', '.join(KINDS)} with +, or give none.")
    options, parts = [f"--set=attributes.encoder={ENCODER}"] if "encoder" in kinds else [], []
    labels = read_columns(data / "relation_labels.tsv.gz", "name", "label")
    if "text" in kinds:
        own = read_columns(data / "labels.tsv.gz", "name", "label")
        texts = read_columns(data / "descriptions.tsv.gz", "entity", "value").assign(attribute="description")
        if "shuffled" in kinds:
            if own.empty:  # names would serve as titles
                facts = read(data / "triples.tsv.gz")
                names = pd.concat([facts["head"], facts["tail"]]).unique()
                own = pd.DataFrame({"name": names, "label": names})
            other = dict(zip(own["name"], own["name"].sample(frac=1, random_state=0), strict=True))
            own, texts = own.assign(name=own["name"].map(other)), texts.assign(entity=texts["entity"].map(other))
        labels = pd.concat([labels, own])
        parts.append(texts.dropna())
    rest = [read_columns(data / "literals.tsv.gz", "entity", "attribute", "value")] if "values" in kinds else []
    if "types" in kinds:
        rest.append(read_columns(data / "entity_types.tsv.gz", "entity", "value").assign(attribute="type"))
    for rows in rest:
        if "shuffled" in kinds:
            rows["value"] = rows.groupby("attribute")["value"].transform(
                lambda own: own.sample(frac=1, random_state=0).values
            )
        parts.append(rows)
    for option, rows in (("labels", [labels] if kinds else []), ("attributes", parts)):
        if sum(map(len, rows)):
            file = Path(f"{prefix}.{option}.parquet")
            pd.concat(rows).to_parquet(file, index=False)
            options += [f"--{option}", file]
    return options
