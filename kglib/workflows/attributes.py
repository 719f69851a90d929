"""Stores a graph's attributes beside its facts: texts, numbers and dates, and types, each by the entity's id."""

from collections.abc import Iterable, Iterator
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from kglib.arrays import run_slices
from kglib.attributes.mapped import attributes_of
from kglib.attributes.naming import naming_order, plain_name
from kglib.attributes.readings import Kind, Reading, choose_reading, is_empty, read_values
from kglib.attributes.settings import AttributeSettings
from kglib.errors import LimitError
from kglib.graph.stored import StoredGraph
from kglib.io.locations import Location
from kglib.spark.progress import log, stage
from kglib.spark.table import SparkTable, from_arrow
from kglib.store.files import write_small_table

MOST_ATTRIBUTES = 20_000
LONGEST_TEXT = 1000  # characters, which hold more words than an entity keeps
SAMPLED_VALUES, SAMPLED_CHARACTERS = 200, 60
DUMP_TYPES = "/type/object/type"
MOST_WARNINGS = 5
OUTCOMES = ("kept", "empty", "unreadable", "unknown entity")
KEPT, EMPTY, UNREADABLE, UNKNOWN = range(len(OUTCOMES))
ROW_SCHEMA = pa.schema(
    {"entity": pa.int32(), "attribute": pa.int32(), "outcome": pa.int32(), "text": pa.string(), "value": pa.float64()}
)


class Surveyed(NamedTuple):
    """Rows of entity, attribute and value, with the reading of each attribute, in the order of their numbers."""

    rows: DataFrame
    readings: dict[str, Reading]

    def described(self) -> DataFrame:
        """The `name` of each entity that has a text. They belong to the graph even if they have no fact."""
        texts = [name for name, reading in self.readings.items() if reading.kind == Kind.TEXT]
        return self.rows.where(F.col("attribute").isin(texts)).select(F.col("entity").alias("name"))


def survey_attributes(
    sources: list[DataFrame | None], types: DataFrame | None, settings: AttributeSettings
) -> Surveyed | None:
    """Settle how each attribute is read, from a sample of its values. None if there are no attributes."""
    frames = [source.select("entity", "attribute", "value", "datatype") for source in sources if source is not None]
    if types is not None:
        frames.append(
            types.select("entity", F.lit(DUMP_TYPES), "type", F.lit(None)).toDF(
                "entity", "attribute", "value", "datatype"
            )
        )
    if not frames:
        return None
    rows = reduce(DataFrame.union, frames)
    measures = F.count("*").alias("rows"), F.avg(F.length("value")).alias("length"), F.max("datatype").alias("datatype")
    found = rows.groupBy("attribute").agg(*measures).limit(MOST_ATTRIBUTES + 1).collect()
    if len(found) > MOST_ATTRIBUTES:
        raise LimitError(
            f"There are over {MOST_ATTRIBUTES:,} different attributes, which is the limit; "
            "if the columns are not entity, attribute, value, name them in a header."
        )
    samples = _sample_values(rows, {row["attribute"]: row["rows"] for row in found})
    typing, readings = {plain_name(name) for name in settings.types}, {}
    for row in sorted(found, key=lambda row: (naming_order(row["attribute"]), -row["length"], row["attribute"])):
        name = row["attribute"]
        is_type = name == DUMP_TYPES or plain_name(name) in typing
        readings[name] = Reading(Kind.TYPE) if is_type else choose_reading(samples.get(name, []), row["datatype"])
    return Surveyed(rows.drop("datatype"), readings)


def _sample_values(rows: DataFrame, counts: dict[str, int]) -> dict[str, list[str]]:
    """About `SAMPLED_VALUES` of each attribute, by a hash, so that the same input is always read the same way."""
    table = pa.table({"attribute": list(counts), "stride": [1 + count // SAMPLED_VALUES for count in counts.values()]})
    strides = from_arrow(rows.sparkSession, table)
    assert isinstance(strides, SparkTable)
    strided = rows.join(F.broadcast(strides.frame), "attribute", how="inner")
    sampled = strided.where(F.pmod(F.xxhash64("entity", "value"), F.col("stride")) == 0)
    values = F.slice(F.collect_list(F.substring("value", 1, SAMPLED_CHARACTERS)), 1, 2 * SAMPLED_VALUES)
    return dict(sampled.groupBy("attribute").agg(values).collect())


def store_attributes(
    surveyed: Surveyed, labels: DataFrame | None, graph: StoredGraph, scratch: Location
) -> dict[str, Any]:
    """Write the tables `attributes`, `texts`, `values`, `type_names` and `types`, or those that have rows.

    Returns how many rows there were of each kind, and how many were left out for each cause.
    """
    with stage(surveyed.rows.sparkSession, "store attributes"):
        return _store(surveyed, labels, graph, scratch)


def _store(surveyed: Surveyed, labels: DataFrame | None, graph: StoredGraph, scratch: Location) -> dict[str, Any]:
    spark, names, readings = surveyed.rows.sparkSession, list(surveyed.readings), list(surveyed.readings.values())
    view = graph.names_view(spark)

    def read(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            entities = view.open().entities
            yield _read_rows(batch, entities.find_all(batch["entity"]), len(entities), names, readings)

    saved = SparkTable(surveyed.rows).map(read, ROW_SCHEMA).save(scratch / "attributes")
    assert isinstance(saved, SparkTable)
    example = F.min(F.when(F.col("outcome") == UNREADABLE, F.substring("text", 1, SAMPLED_CHARACTERS)))
    counts = np.zeros((len(names), len(OUTCOMES)), np.int64)
    unreadable: dict[int, str] = {}  # an example for each attribute
    for attribute, outcome, count, text in (
        saved.frame.groupBy("attribute", "outcome").agg(F.count("*"), example).collect()
    ):
        counts[attribute, outcome] = count
        unreadable |= {attribute: text} if outcome == UNREADABLE else {}
    for attribute in sorted(unreadable, key=lambda number: -counts[number, UNREADABLE])[:MOST_WARNINGS]:
        _warn_of_unreadable(names[attribute], readings[attribute], counts[attribute], unreadable[attribute])
    kinds = np.array([reading.kind.value for reading in readings])

    def rows_of(*wanted: Kind) -> DataFrame | None:
        numbers = np.flatnonzero(np.isin(kinds, wanted) & (counts[:, KEPT] > 0)).tolist()
        return saved.frame.where((F.col("outcome") == KEPT) & F.col("attribute").isin(numbers)) if numbers else None

    _write_attributes(surveyed, labels, graph.folder / "attributes")
    if texts := rows_of(Kind.TEXT):
        columns = ["entity", "attribute", "text"]
        texts = texts.withColumn("text", F.substring("text", 1, LONGEST_TEXT))
        distinct = texts.select(columns).repartitionByRange("entity").distinct()  # one shuffle serves both
        distinct.sortWithinPartitions(columns).write.parquet((graph.folder / "texts").uri)
    if values := rows_of(Kind.NUMBER, Kind.DATE):
        single = values.groupBy("entity", "attribute").agg(F.median("value").alias("value"))
        single.orderBy("entity", "attribute").write.parquet((graph.folder / "values").uri)
    if types := rows_of(Kind.TYPE):
        _write_types(types.select("entity", F.col("text").alias("name")).distinct(), labels, graph)
    return {
        **{f"{kind.value}s": int(counts[kinds == kind, KEPT].sum()) for kind in Kind},
        "dropped": {OUTCOMES[cause]: int(count) for cause, count in enumerate(counts.sum(axis=0)) if cause and count},
    }


def _read_rows(
    batch: pa.RecordBatch, ids: np.ndarray, entities: int, names: list[str], readings: list[Reading]
) -> pa.RecordBatch:
    attributes, texts = pc.index_in(batch["attribute"], pa.array(names)).to_numpy(), batch["value"]
    order, values, outcomes = np.argsort(attributes), np.full(len(batch), np.nan), np.full(len(batch), KEPT)
    for attribute, part in run_slices(attributes[order]).items():
        if readings[attribute].kind in (Kind.NUMBER, Kind.DATE):
            rows = order[part]
            values[rows] = read_values(texts.take(rows), readings[attribute])
            outcomes[rows[np.isnan(values[rows])]] = UNREADABLE
    outcomes[is_empty(texts)] = EMPTY
    outcomes[ids == entities] = UNKNOWN
    return pa.record_batch([ids, attributes, outcomes, texts, values], names=ROW_SCHEMA.names)


def _warn_of_unreadable(name: str, reading: Reading, counts: np.ndarray, example: str) -> None:
    kind = f"{reading.kind.value}s" + (f" in {reading.unit}" if reading.unit else "")
    share = f"{counts[UNREADABLE]:,} of the {counts.sum():,} values of {name!r}"
    log.warning("%s, such as %r, are left out, since the others are %s; write them alike.", share, example, kind)


def _with_labels(names: DataFrame, labels: DataFrame | None) -> DataFrame:
    return (
        names.withColumn("label", F.lit(None).cast("string"))
        if labels is None
        else names.join(labels, "name", how="left")
    )


def _write_attributes(surveyed: Surveyed, labels: DataFrame | None, folder: Location) -> None:
    names = list(surveyed.readings)
    labelled = [] if labels is None else labels.where(F.col("name").isin(names)).collect()
    known = {row["name"]: row["label"] for row in labelled}
    rows = [{"name": name, "label": known.get(name, ""), **surveyed.readings[name]._asdict()} for name in names]
    write_small_table(pa.Table.from_pylist([row | {"kind": row["kind"].value} for row in rows]), folder)


def _write_types(typed: DataFrame, labels: DataFrame | None, graph: StoredGraph) -> None:
    """Types are numbered from the rarest on, so each entity lists its most specific type first."""
    names = _with_labels(typed.groupBy("name").agg(F.count("*").alias("members")), labels)
    names.withColumn("key", F.xxhash64("name")).orderBy("members", "name").write.parquet(
        (graph.folder / "type_names").uri
    )
    view = graph.names_view(typed.sparkSession)

    def look_up(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            types = attributes_of(view.open()).type_names.find_all(batch["name"])
            yield pa.record_batch({"entity": batch["entity"], "type": types})

    numbered = SparkTable(typed).map(look_up, pa.schema({"entity": pa.int32(), "type": pa.int32()}))
    numbered.sort([("entity", "ascending"), ("type", "ascending")]).write(graph.folder / "types")
