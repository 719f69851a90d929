"""Reads a run's lists back, and sets decisions beside the lists on which they were made."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kglib.columns import PARTS
from kglib.decisions.history import ACCEPT, DECISIONS, fact_keys
from kglib.decisions.precision import Strata, bands_of
from kglib.errors import OutputError
from kglib.graph.stored import StoredGraph
from kglib.io.locations import Location
from kglib.io.outputs import result_files
from kglib.spark.engine import Session, spark_for
from kglib.spark.table import LocalTable, SparkTable, Table, spark_schema
from kglib.store.files import read_parquet_files
from kglib.store.run_folder import PREDICTIONS, SUSPECTS

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

LISTS = (PREDICTIONS, SUSPECTS)
BYTES_PER_QUERY = 5000  # of a list, which are read in the time of one query
LISTED_SCHEMA = pa.schema(
    {**dict.fromkeys(PARTS, pa.string()), "probability": pa.float64(), "accepted": pa.bool_(), "implied": pa.bool_()}
)
GROUPS = {"fact": pa.string(), "band": pa.int64(), "accepted": pa.bool_(), "implied": pa.bool_()}
GROUP_SCHEMA = pa.schema({**GROUPS, "probability_count": pa.int64(), "probability_sum": pa.float64()})


def read_result(spark: SparkSession | None, folder: Location, schema: pa.Schema | None = None) -> Table:
    """A Parquet result, or some of its columns: null where it lacks one. An `OutputError` names any damage."""
    files = result_files(folder)
    if spark is not None:
        reader = spark.read if schema is None else spark.read.schema(spark_schema(schema))
        return SparkTable(reader.parquet(*(file.pattern for file in files)), schema)
    rows = read_parquet_files(files)
    schema = rows.schema if schema is None else schema
    columns = [rows[field.name] if field.name in rows.column_names else pa.nulls(len(rows)) for field in schema]
    return LocalTable(pa.table(columns, names=schema.names).cast(schema))


def reading_cost(*folders: Location) -> float:
    """Of some results, in queries."""
    return sum(sum(folder.sizes().values()) for folder in folders) / BYTES_PER_QUERY


def without_values(suspects: Table, graph: StoredGraph) -> Table:
    """A value that breaks the schema is listed too, but is no fact that could be decided on or looked up."""
    relations = graph.relations["name"].combine_chunks()

    def keep(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        return (batch.filter(pc.is_in(batch["relation"], relations)) for batch in batches)

    return suspects.map(keep, suspects.schema)


def beside_lists(session: Session, history: pa.Table, run: Location) -> tuple[pa.Table, dict[str, Any]]:
    """The history, with how the run listed its facts; and what the random sample shows of each list that it is from."""
    is_own = pc.equal(history["origin"], DECISIONS)
    keys, measured = pc.if_else(is_own, fact_keys(history), None), {}
    for name in LISTS if pc.any(is_own).as_py() else ():
        try:
            files = result_files(run / name)
        except OutputError:  # absent or edited, so it is not known what was listed
            continue
        if not all(file.name.endswith(".parquet") for file in files):  # `predict --format tsv` may write there too
            continue
        listed = read_result(spark_for(session, reading_cost(run / name), run), run / name, LISTED_SCHEMA)
        groups = _groups(listed, pc.unique(keys).drop_null())
        history = _with_listing(history, groups.take(pc.index_in(keys, groups["fact"], skip_nulls=True)), name)
        if found := _measure(groups, history.filter(is_own), name):
            measured[name] = {"run": run.name, **found}
    return history, measured


def _groups(listed: Table, decided: pa.Array) -> pa.Table:
    """A row for each decided fact of a list, and the others added up by band."""

    def add_up(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.Table]:
        for batch in batches:
            keys, probabilities = fact_keys(batch), batch["probability"]
            columns = [pc.if_else(pc.is_in(keys, decided), keys, None), bands_of(probabilities.to_numpy())]
            rows = pa.table([*columns, batch["accepted"], batch["implied"], probabilities], [*GROUPS, "probability"])
            yield rows.group_by(list(GROUPS)).aggregate([("probability", "count"), ("probability", "sum")])

    return listed.map(add_up, GROUP_SCHEMA).collect()


def _with_listing(history: pa.Table, listed: pa.Table, name: str) -> pa.Table:
    """`listed` has a row of `_groups` for each entry, of nulls where its fact was not listed."""
    found = {
        "list": pc.if_else(pc.is_valid(listed["fact"]), name, None),
        "probability": listed["probability_sum"],
        "implied": listed["implied"],
    }
    for column, values in found.items():
        history = history.set_column(history.column_names.index(column), column, pc.coalesce(history[column], values))
    return history


def _measure(groups: pa.Table, entries: pa.Table, name: str) -> dict[str, Any] | None:
    """The precision is that of the accepted predictions, or the share of the suspects that are wrong."""
    keys = fact_keys(entries)
    sampled = pc.is_in(groups["fact"], keys.filter(entries["sampled"]).combine_chunks()).to_numpy()
    if not sampled.any():
        return None
    latest = entries["decision"][::-1].take(pc.index_in(groups["fact"], keys[::-1].combine_chunks()))
    true = pc.equal(latest, ACCEPT).fill_null(False).to_numpy()
    columns = [
        *(groups[column].to_numpy() for column in ("band", "probability_count", "probability_sum")),
        sampled,
        true,
    ]
    whole, accepted = Strata.of(*columns), np.flatnonzero(groups["accepted"].fill_null(False))
    counted = Strata.of(*(column[accepted] for column in columns)) if name == PREDICTIONS else whole.turned()
    return {"sampled": int(sampled.sum()), "precision": counted.precision(), "bands": whole.bands()}
