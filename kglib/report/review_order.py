"""Chooses the rows of a list that are most worth a person's time, and mixes a random sample in among them.

The functions on Arrow tables run on partitions, so that only what they keep reaches the driver.
"""

from collections.abc import Mapping
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kglib.arrays import Floats, Ints
from kglib.columns import PARTS
from kglib.decisions.precision import BANDS, bands_of
from kglib.report.selection import Rows, leaders, merge_mirrors, places_by_value
from kglib.spark.table import SortKey

ListName = Literal["predictions", "suspects"]
LIKELY_BAND = 7  # the precision of the accepted predictions rests on the bands from here up
SAMPLED_EVERY = 4  # one item in this many is a random one, and at most one row in this many of a band is drawn
VARIETY = 0.05  # a relation's hundredth row counts as four fifths of its first, so that no relation fills the page
BY_NAME: list[SortKey] = [(part, "ascending") for part in PARTS]
BY_MERIT: list[SortKey] = [("merit", "descending"), *BY_NAME]
BY_DRAW: list[SortKey] = [("draw", "ascending"), *BY_NAME]


def with_merit(rows: pa.Table, list_name: ListName) -> pa.Table:
    """Adds `merit`, the chance that a row is worth acting on. Implied predictions tell nothing new, and go."""
    if list_name == "predictions":
        rows = rows.filter(pc.invert(rows["implied"]))
        return rows.append_column("merit", rows["probability"])
    merit = 1 - rows["probability"].to_numpy()
    if "violation" in rows.column_names:
        merit += rows["violation"].is_valid().to_numpy()
    return rows.append_column("merit", [merit])


def best_of_relations(rows: pa.Table, each: int) -> pa.Table:
    """Each relation's rows of the highest merit."""
    return leaders(rows.sort_by(BY_MERIT), "relation", each)


def varied(rows: pa.Table) -> pa.Table:
    """Lowers each row's merit by its place in its relation. A relation's rows must all be here."""
    rows = rows.sort_by(BY_MERIT)
    merit = rows["merit"].to_numpy() * (1.0 + places_by_value(rows["relation"])) ** -VARIETY
    return rows.set_column(rows.column_names.index("merit"), "merit", [merit])


def best(rows: pa.Table, count: int) -> pa.Table:
    """The rows of the highest merit, in order."""
    return rows.sort_by(BY_MERIT)[:count]


def turns_of_bands(list_name: ListName) -> Ints:
    """How often each band is drawn from in one round."""
    return np.where((np.arange(BANDS) >= LIKELY_BAND) & (list_name == "predictions"), 2, 1)


def with_draws(rows: pa.Table, salt: str) -> pa.Table:
    """Adds `draw`, a random number that depends only on a row's names and on the 16 characters of the salt."""
    from pandas.util import hash_pandas_object  # slow to load

    hashes = hash_pandas_object(rows.select(PARTS).to_pandas(), index=False, hash_key=salt).to_numpy()
    return rows.append_column("draw", [hashes / 2.0**64])


def drawn(rows: pa.Table, quotas: Ints, turns: Ints) -> pa.Table:
    """The rows with the lowest draws of each band. The bands take turns, so any first part is a random sample too."""
    rows = rows.sort_by(BY_DRAW)
    bands = bands_of(rows["probability"].to_numpy())
    places = places_by_value(pa.array(bands))
    rounds: Floats = (places + 0.5) / turns[bands]
    order = np.lexsort((-bands, rounds))
    return rows.take(order[(places < quotas[bands])[order]])


def mixed(leading: Rows, sample: Rows, mirrors: Mapping[str, str]) -> Rows:
    """One list, with `sampled` and `mirror`. A drawn row has its place in the sample, whatever its merit."""
    rows = [row | {"sampled": True} for row in sample] + [row | {"sampled": False} for row in leading]
    items = merge_mirrors(rows, mirrors)
    for item in items:
        if item["relation"] in mirrors:  # a decision holds for the mirror, whether that is listed or not
            item["mirror"] = {"head": item["tail"], "relation": mirrors[item["relation"]], "tail": item["head"]}
    others, step = [item for item in items if not item["sampled"]], SAMPLED_EVERY - 1
    sample, result = items[: len(items) - len(others)], []
    for number, item in enumerate(sample):
        result += [*others[number * step : (number + 1) * step], item]
    return result + others[len(sample) * step :]
