"""Follows every fact that an earlier night listed, and counts what became of it."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kglib.columns import PARTS
from kglib.decisions.history import fact_keys
from kglib.decisions.precision import band_limits, bands_of
from kglib.nightly.changes import PARTITION_ROWS, SETTLED_BY_DUMP, Outcomes
from kglib.spark.table import BATCH_ROWS, Table
from kglib.workflows.queries import with_columns

LISTED = pa.schema({**dict.fromkeys(PARTS, pa.string()), "probability": pa.float64()})
TRACKED = pa.schema([*LISTED, ("list", pa.string()), ("run", pa.string())])  # as each fact was first listed
RECORD_SCHEMA = TRACKED.append(pa.field("outcome", pa.string()))
GROUPS = {"list": pa.string(), "run": pa.string(), "band": pa.int64(), "outcome": pa.string()}


def as_tracked(listed: Table, list_name: str, run: str) -> Table:
    """Rows of `TRACKED` for a run's list."""

    def mark(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            yield with_columns(batch, {"list": pa.repeat(list_name, len(batch)), "run": pa.repeat(run, len(batch))})

    return listed.map(mark, TRACKED)


def follow(tracked: Table, rows: int, oldest_run: str, outcomes: Outcomes) -> Table:
    """A row of `RECORD_SCHEMA` for the first listing of each fact since `oldest_run`, among about `rows` rows."""

    def settle(partition: pa.Table) -> Iterator[pa.RecordBatch]:
        recent = partition.filter(pc.greater_equal(partition["run"], oldest_run)).sort_by("run")
        for name in SETTLED_BY_DUMP:
            own = recent.filter(pc.equal(recent["list"], name))
            keys = fact_keys(own)
            first = own.take(pc.index_in(pc.unique(keys), keys))
            for batch in first.combine_chunks().to_batches(BATCH_ROWS):
                found = outcomes.of(batch, name)
                outcome = np.select(list(found.values()), list(found), "")
                yield with_columns(batch, {"outcome": pa.array(outcome, mask=outcome == "")})

    return tracked.repartition(1 + rows // PARTITION_ROWS, *PARTS).map_partitions(settle, RECORD_SCHEMA)


def summarise(record: Table) -> dict[str, Any]:
    """For each list, the counts by band of first probability, the highest first."""

    def count(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.Table]:
        for batch in batches:
            banded = with_columns(batch, {"band": bands_of(batch["probability"].to_numpy())})
            yield pa.table(banded).group_by(list(GROUPS)).aggregate([([], "count_all")])

    groups = record.map(count, pa.schema({**GROUPS, "count_all": pa.int64()})).collect()
    totals = groups.group_by(["list", "band", "outcome"]).aggregate([("count_all", "sum")])
    bands: dict[str, dict[int, dict[str, Any]]] = {name: {} for name in SETTLED_BY_DUMP}
    for row in totals.sort_by([("band", "descending")]).to_pylist():
        zeros = dict.fromkeys(["listed", SETTLED_BY_DUMP[row["list"]], "accepted", "rejected"], 0)
        counts = bands[row["list"]].setdefault(row["band"], band_limits(row["band"]) | zeros)
        counts["listed"] += row["count_all_sum"]
        if row["outcome"]:
            counts[row["outcome"]] += row["count_all_sum"]
    return {
        "since": pc.min(groups["run"]).as_py(),
        "nights": pc.count_distinct(groups["run"]).as_py(),
        **{name: list(by_band.values()) for name, by_band in bands.items()},
    }
