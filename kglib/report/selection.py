"""Chooses the few rows that a report shows of a large table.

The functions on Arrow tables run on each partition, and once more on what all partitions gave.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kglib.arrays import Ints
from kglib.columns import PARTS
from kglib.graph.edge_types import relation_of
from kglib.kgipsl.facts import places_in_groups
from kglib.spark.table import SortKey

Rows = list[dict[str, Any]]
TALLY_SCHEMA = pa.schema(
    {"relation": pa.string(), "implied": pa.bool_(), "accepted": pa.bool_(), "count_all": pa.int64()}
)
ERROR_KINDS = {
    "wrong_head": "perhaps the wrong head",
    "wrong_tail": "perhaps the wrong tail",
    "similar_name": "a similar name may be meant",
    "reversed": "perhaps the wrong way round",
    "wrong_relation": "perhaps the wrong relation",
    "second_value": "a second value where one is usual",
}


class Tally(NamedTuple):
    """Numbers of predictions."""

    new: int = 0  # not implied
    new_accepted: int = 0
    implied: int = 0
    implied_accepted: int = 0


def places_by_value(values: pa.Array | pa.ChunkedArray) -> Ints:
    """Each element's place, from 0, among those of the same value."""
    return places_in_groups(pc.index_in(values, pc.unique(values)).to_numpy())


def leaders(rows: pa.Table, group: str, each: int) -> pa.Table:
    """Of rows in order: each group's first, then each group's second, and so on up to `each`."""
    places = places_by_value(rows[group])
    return rows.take(np.argsort(places, kind="stable")[: np.count_nonzero(places < each)])


def leading_predictions(predictions: pa.Table, order: Sequence[SortKey], each: int) -> list[pa.Table]:
    """Each relation's first predictions that are not implied, and its first that are."""
    ordered = predictions.sort_by(list(order))
    return [leaders(ordered.filter(pc.equal(ordered["implied"], flag)), "relation", each) for flag in (False, True)]


def largest_changes(changes: pa.Table, each: int) -> pa.Table:
    """For each kind of change between two nights, the rows whose probability moved most."""
    moved = pc.abs(pc.subtract(changes["probability"].fill_null(0), changes["previous_probability"].fill_null(0)))
    order = [("moved", "descending"), *((part, "ascending") for part in PARTS)]
    return leaders(changes.append_column("moved", moved).sort_by(order).drop_columns("moved"), "change", each)


def twins_of(relations: pa.Table) -> dict[str, str]:
    """The twin of each relation that has one. `relations` is `StoredGraph.relations`."""
    names, twins = relations["name"].to_pylist(), relations["twin"].to_pylist()
    return {name: names[relation_of(twin)] for name, twin in zip(names, twins, strict=True) if twin >= 0}


def merge_mirrors(rows: Rows, twins: Mapping[str, str]) -> Rows:
    """The first row of each fact. A later one that states it the other way round, by the twin, becomes its `mirror`."""
    items: dict[tuple[str | None, ...], dict[str, Any]] = {}
    for row in rows:
        head, relation, tail = (row[part] for part in PARTS)
        if (head, relation, tail) in items:
            continue
        if mirrored := items.get((tail, twins.get(relation), head)):
            mirrored["mirror"] = row
        else:
            items[head, relation, tail] = {**row, "mirror": None}
    return list(items.values())


def count_predictions(predictions: pa.Table) -> pa.Table:
    """Rows of `TALLY_SCHEMA`."""
    return predictions.group_by(["relation", "implied", "accepted"]).aggregate([([], "count_all")])


def tallies(counts: pa.Table) -> dict[str, Tally]:
    """By relation, from rows of `TALLY_SCHEMA`. The relation with the most predictions comes first."""
    sums: dict[str, Counter[str]] = {}
    for row in counts.sort_by("relation").to_pylist():
        kind, own = "implied" if row["implied"] else "new", sums.setdefault(row["relation"], Counter())
        own[kind] += row["count_all"]
        if row["accepted"]:
            own[f"{kind}_accepted"] += row["count_all"]
    order = sorted(sums, key=lambda relation: -sums[relation]["new"] - sums[relation]["implied"])
    return {relation: Tally(**sums[relation]) for relation in order}


def total(by_relation: Mapping[str, Tally]) -> Tally:
    """The sum over all relations."""
    return Tally(*(sum(getattr(tally, field) for tally in by_relation.values()) for field in Tally._fields))


def suspect_kind(row: Mapping[str, Any]) -> str:
    """What is probably wrong with a stored fact, in words."""
    if row.get("violation"):
        return "breaks the schema"
    return ERROR_KINDS.get(row["error_kind"], row["error_kind"]) or "little supports it"


def entities_in(rows: Rows) -> list[str]:
    """Every entity that the rows, their evidence or their causes name."""
    return _names_in(rows, "head", "tail", "alternative")


def relations_in(rows: Rows) -> list[str]:
    """Every relation that the rows, their evidence or their causes name."""
    return _names_in(rows, "relation")


def _names_in(rows: Rows, *columns: str) -> list[str]:
    steps = [step for row in rows for item in row.get("evidence_items") or [] for step in item["steps"]]
    mirrors = [row["mirror"] for row in rows if row.get("mirror")]
    causes = [fact for row in rows for column in ("came", "went") for fact in row.get(column) or []]
    names = {fact.get(column) for fact in (*rows, *steps, *mirrors, *causes) for column in columns}
    return sorted(name for name in names if name is not None)
