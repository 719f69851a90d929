"""Chooses the few rows that a report shows of a large table.

The functions on Arrow tables run on each partition, and once more on what all partitions gave.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kglib.columns import PARTS
from kglib.graph.edge_types import relation_of
from kglib.spark.table import SortKey

Rows = list[dict[str, Any]]
TALLY_SCHEMA = pa.schema(
    {"relation": pa.string(), "implied": pa.bool_(), "accepted": pa.bool_(), "count_all": pa.int64()}
)


class Tally(NamedTuple):
    """Numbers of predictions."""

    new: int = 0  # not implied
    new_accepted: int = 0
    implied: int = 0
    implied_accepted: int = 0


def leaders(rows: pa.Table, group: str, each: int) -> pa.Table:
    """Of rows in order: each group's first, then each group's second, and so on up to `each`."""
    seen: Counter[Any] = Counter()
    places = np.empty(len(rows), np.int64)
    for position, value in enumerate(rows[group].to_pylist()):
        places[position] = seen[value]
        seen[value] += 1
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


def merge_mirrors(rows: Rows, relations: pa.Table) -> Rows:
    """One row for a fact and its mirror, which becomes its `mirror`. `relations` is `StoredGraph.relations`.

    A mirror joins the same two entities, by the same relation or by its twin.
    """
    names, twins = relations["name"].to_pylist(), relations["twin"].to_pylist()
    twin_of: dict[str, str] = {
        name: names[relation_of(twin)] for name, twin in zip(names, twins, strict=True) if twin >= 0
    }
    items: dict[tuple[frozenset[str], str], dict[str, Any]] = {}
    for row in rows:
        relation: str = row["relation"]
        key = frozenset((row["head"], row["tail"])), min(relation, twin_of.get(relation, relation))
        if key in items:
            items[key]["mirror"] = items[key]["mirror"] or row
        else:
            items[key] = {**row, "mirror": None}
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


def entities_in(rows: Rows) -> list[str]:
    """Every entity that the rows or their evidence name."""
    steps = [step for row in rows for item in row.get("evidence_items", []) for step in item["steps"]]
    names = {fact.get(column) for fact in (*rows, *steps) for column in ("head", "tail", "alternative")}
    return sorted(name for name in names if name is not None)
