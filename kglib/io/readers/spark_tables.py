"""Large Parquet, catalog tables and Spark DataFrames.

Spark SQL passes the rows that are plainly in order. Only the others go to `check_rows`, in Python tasks.
"""

import operator
import re
from collections.abc import Iterable, Iterator
from functools import cache, partial, reduce

import pyarrow as pa
from pyspark.errors import PySparkException
from pyspark.sql import Column, DataFrame, DataFrameReader, SparkSession
from pyspark.sql import functions as F
from pyspark.sql import types as T
from pyspark.sql.pandas.types import from_arrow_schema

from kglib.errors import InputError
from kglib.io.locations import Location
from kglib.io.readers.blocks import SAMPLE_LINES
from kglib.io.readers.files import InputFile
from kglib.io.readers.headers import Columns
from kglib.io.readers.rows import (
    DECISIONS,
    MARKS,
    MAX_MENTIONS,
    NUMBER_TYPES,
    QUERIES,
    TRIPLES,
    UNKNOWN,
    RowType,
    check_rows,
)
from kglib.io.readers.summary import ReadSummary, Reject
from kglib.io.readers.tables import NOT_PARQUET, partition_values, table_columns
from kglib.io.readers.tally import EXCERPT_BYTES
from kglib.spark.shipping import ship_code

PLACE = "_kglib_place"
EXTRA_FIELDS = [pa.field(name, pa.string()) for name in ("place", "cause", "text")]


def open_table(spark: SparkSession, name: str) -> DataFrame:
    """A table or view of the catalog."""
    try:
        return spark.table(name)
    except PySparkException as error:
        raise InputError(f"Cannot read the table {name!r}: {str(error).splitlines()[0][:300]}") from None


def reader_of(spark: SparkSession, files: list[InputFile]) -> DataFrameReader:
    """Spark's reader. Hadoop fails to look for the checksums of a local file with a colon in its name."""
    raw = {"fs.file.impl": "org.apache.hadoop.fs.RawLocalFileSystem", "fs.file.impl.disable.cache": "true"}
    return spark.read.options(**raw) if any(":" in file.location.name for file in files) else spark.read


def open_parquet(spark: SparkSession, roots: list[Location], files: list[InputFile]) -> DataFrame:
    """The Parquet files at or below the roots, with each row's `PLACE`."""
    patterns = [root.pattern for root in roots]
    try:
        schema = reader_of(spark, files).option("mergeSchema", "true").parquet(*patterns).schema
    except Exception as error:
        if not re.search("footer|not a Parquet file|merg|directory structures|infer schema", str(error), re.IGNORECASE):
            raise
        reason = re.findall(r"\[[A-Z_.]+\] (.*)", str(error)) or [str(error)]
        raise InputError(f"{roots[0]} {NOT_PARQUET} ({reason[0].splitlines()[0][:300]}).") from None
    # Spark would read the folder relation=007 as the number 7.
    partitions = {name for file in files for name in partition_values(file, "")}
    fields = [T.StructField(field.name, T.StringType()) if field.name in partitions else field for field in schema]
    name = F.url_decode(F.regexp_replace("_metadata.file_name", r"\+", "%2B"))
    place = F.format_string("%s row %d", name, F.col("_metadata.row_index") + 1)
    return reader_of(spark, files).schema(T.StructType(fields)).parquet(*patterns).withColumn(PLACE, place)


def stored(frame: DataFrame, folder: Location) -> DataFrame:
    """The frame, computed once and read back from Parquet."""
    frame.write.parquet(folder.uri)
    return frame.sparkSession.read.schema(frame.schema).parquet(folder.pattern)


def read_frame(frame: DataFrame, folder: Location, summary: ReadSummary) -> DataFrame:
    """The well-formed rows by role, which are entered in the summary."""
    row_type = summary.row_type
    columns, cells = _cells_by_role(frame, summary)
    if PLACE not in frame.columns:  # it is not a file, so it may be costly to compute, or change meanwhile
        cells = stored(cells, folder / "cells")
    plain = F.coalesce(reduce(operator.and_, _plain_conditions(row_type, columns)), F.lit(False))
    lines, plain_rows = cells.agg(F.count("*"), F.count(F.when(plain, 1))).collect()[0]
    summary.tally.lines = lines
    summary.tally.declared |= columns.declarations()
    summary.tally.count_rows(row_type, plain_rows, 0)
    values = [_plain_value(role, columns).alias(role) for role in row_type.roles]
    rows = (cells if plain_rows == lines else cells.where(plain)).select(*values, "place")
    if plain_rows < lines:
        rows = rows.unionByName(_check_in_python(cells.where(~plain), folder / "checked", summary))
    first = rows.where(~_is_unused(row_type)).select(*row_type.required).first()
    summary.tally.first = tuple(first or ())
    return rows


def _cells_by_role(frame: DataFrame, summary: ReadSummary) -> tuple[Columns, DataFrame]:
    fields = [field for field in frame.schema if field.name != PLACE]
    # By position, since names may repeat or hold dots.
    numbered = frame.toDF(*(f"c{index}" for index in range(len(frame.columns))))

    def text(index: int) -> Column:
        value = F.col(f"c{index}")
        if isinstance(fields[index].dataType, T.FloatType | T.DoubleType):  # the id 7.0 is 7, as in Arrow
            whole = (value % 1 == 0) & (F.abs(value) <= MAX_MENTIONS)
            return F.when(whole, value.cast("long").cast("string")).otherwise(value.cast("string"))
        return value.cast("string")

    first_rows = cache(lambda: numbered.select(*map(text, range(len(fields)))).take(SAMPLE_LINES))

    def first_values(index: int) -> list[str]:
        return [row[index] for row in first_rows() if row[index] is not None]

    names = [field.name for field in fields]
    nested = [isinstance(field.dataType, T.ArrayType | T.MapType | T.StructType) for field in fields]
    columns = table_columns(names, nested, summary.row_type, summary.settings.columns, first_values, summary.source)
    cells = {role: text(index) for role, index in columns.positions.items()}
    if summary.row_type == QUERIES:
        cells = {role: F.coalesce(cell, F.lit(UNKNOWN)) for role, cell in cells.items()}
    cells["place"] = F.col(f"c{len(names)}") if PLACE in frame.columns else F.lit(f"a row of {summary.source}")
    return columns, numbered.select(*(cell.alias(role) for role, cell in cells.items()))


def _plain_conditions(row_type: RowType, columns: Columns) -> Iterator[Column]:
    """What holds for a row that `check_rows` would neither change, nor refuse, nor find marked false."""
    for role in columns.positions:
        cell = F.col(role)
        if role in MARKS:
            yield cell.isNull() | cell.isin(["1", "true"] if role == "truth" else ["0", "false"])
        elif role == "confidence":
            yield cell.isNull() | cell.rlike(r"^[0-9.E-]+\z")
            yield (_plain_value(role, columns) > 0) & (_plain_value(role, columns) <= 1)
        elif role == "decision":
            yield cell.isin("accept", "reject")
        elif row_type == DECISIONS and role in DECISIONS.optional:
            yield cell.isNull()
        elif role == "mentions":
            yield cell.isNull() | cell.rlike(r"^[1-9][0-9]{0,14}\z")
        else:
            # Regular expressions would take several times as long.
            plain = (cell >= "!") & ~cell.endswith(" ") & (F.length(cell) == F.octet_length(cell))
            for text in ["\n", "\r", "\t", "\0", *(["  ", "\f"] if role == row_type.content else [])]:
                plain &= ~cell.contains(text)
            yield cell.isNull() | plain if role in ("source", "datatype", "language") else plain
    if row_type == QUERIES:
        head, relation, tail = (F.col(role) == UNKNOWN for role in QUERIES.required)
        yield (head != tail) & ~relation


def _plain_value(role: str, columns: Columns) -> Column:
    if role not in NUMBER_TYPES:
        return F.col(role) if role in columns.positions else F.lit(None).cast("string")
    kind = "double" if role == "confidence" else "long"
    cell = f"coalesce({role}, '1')" if role in columns.positions else "1"
    return F.expr(f"try_cast({cell} AS {kind})")


def _is_unused(row_type: RowType) -> Column:
    if row_type.content:
        return F.col(row_type.content) == ""
    return F.col("confidence") == 0 if row_type == TRIPLES else F.lit(False)


def _check_in_python(cells: DataFrame, folder: Location, summary: ReadSummary) -> DataFrame:
    row_type = summary.row_type
    schema = from_arrow_schema(pa.schema([*row_type.schema, *EXTRA_FIELDS]))
    ship_code(cells.sparkSession)
    checked = stored(cells.mapInArrow(partial(_check_batches, row_type), schema), folder)
    sound = F.col("cause").isNull()
    counts = checked.agg(F.count("*"), F.count("cause"), F.count(F.when(sound & _is_unused(row_type), 1)))
    count, summary.malformed, unused = counts.collect()[0]
    summary.tally.count_rows(row_type, count - summary.malformed, unused)
    if summary.malformed:
        malformed = checked.where(~sound).take(summary.limits.problems + 1)
        summary.rejects += [Reject(row["place"], None, row["cause"], row["text"]) for row in malformed]
    return checked.where(sound).select(*row_type.roles, "place")


def _check_batches(row_type: RowType, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        cells = {name: batch[name].cast(pa.string()) for name in batch.schema.names}
        places = cells.pop("place")
        rows, causes = check_rows(cells, row_type)
        texts = {
            index: ", ".join(cell[index].as_py() or "" for cell in cells.values())[:EXCERPT_BYTES] for index in causes
        }
        rows = rows.append_column("place", places)
        for name, by_index in (("cause", causes), ("text", texts)):
            rows = rows.append_column(
                name, pa.array(map(by_index.get, range(len(batch))), pa.string(), size=len(batch))
            )
        yield from rows.to_batches()
