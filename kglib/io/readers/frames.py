"""Input that already has columns: Parquet, a catalog table, a Spark or pandas DataFrame. Checked in Spark SQL."""

import re
from functools import reduce

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.errors import PySparkException
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql import types as T

from kglib.errors import EmptyInputError, InputError
from kglib.io.locations import Location
from kglib.io.readers.accounts import Account, Reject
from kglib.io.readers.files import InputFile
from kglib.io.readers.settings import InputSettings
from kglib.io.readers.shapes import (
    BAD_NUMBER,
    BAD_QUERY,
    EMPTY,
    LINE_BREAK,
    MAX_MENTIONS,
    NUMBER_TYPES,
    QUERIES,
    UNKNOWN,
    Shape,
    columns_by_name,
    columns_by_position,
    is_positional,
)

PLACE = "_kglib_place"


def open_table(spark: SparkSession, name: str) -> DataFrame:
    try:
        return spark.table(name)
    except PySparkException as error:
        raise InputError(f"Cannot read the table {name!r}: {str(error).splitlines()[0][:300]}") from None


def open_parquet(spark: SparkSession, roots: list[Location], files: list[InputFile]) -> DataFrame:
    patterns = [root.pattern for root in roots]
    try:
        schema = spark.read.option("mergeSchema", "true").parquet(*patterns).schema
    except Exception as error:
        if not re.search("footer|not a Parquet file|merg|directory structures|infer schema", str(error), re.IGNORECASE):
            raise
        reason = re.findall(r"\[[A-Z_.]+\] (.*)", str(error)) or [str(error)]
        raise InputError(
            f"{roots[0]} is not whole Parquet files of one table; copy it again, or name the files with a glob "
            f"({reason[0].splitlines()[0][:300]})."
        ) from None
    # Spark would read the folder relation=007 as the number 7.
    partitions = {name for file in files for name in re.findall(r"/([^/=]+)=[^/]*(?=/)", file.location.uri)}
    fields = [T.StructField(field.name, T.StringType()) if field.name in partitions else field for field in schema]
    place = F.format_string("%s row %d", "_metadata.file_name", F.col("_metadata.row_index") + 1)
    return spark.read.schema(T.StructType(fields)).parquet(*patterns).withColumn(PLACE, place)


def open_pandas(spark: SparkSession, table: pd.DataFrame, file: Location) -> DataFrame:
    """Through a file, since `createDataFrame` goes row by row unless the caller's session enables Arrow."""
    if table.empty:
        raise EmptyInputError("The DataFrame is empty; give it at least one row.")
    texts = [pa.array(table.iloc[:, index].astype("string"), pa.string()) for index in range(table.shape[1])]
    places = pa.array([f"the DataFrame's row {label}" for label in table.index])
    names = [f"c{index}" for index in range(len(texts) + 1)]
    sink = pa.BufferOutputStream()
    pq.write_table(pa.table([*texts, places], names), sink)
    file.write_bytes(sink.getvalue().to_pybytes())
    frame = spark.read.schema(", ".join(f"{name} string" for name in names)).parquet(file.pattern)
    return frame.toDF(*map(str, table.columns), PLACE)


def read_frame(
    frame: DataFrame,
    shape: Shape,
    settings: InputSettings,
    account: Account,
    copy: Location | None = None,
    small: bool = False,
) -> DataFrame:
    """The sound rows by role, and their `place`. A frame that may be costly or changing is first written to `copy`."""
    cells = _cells_by_role(frame, shape, settings, account)
    if copy:
        cells.write.parquet(copy.uri)
        cells = cells.sparkSession.read.schema(cells.schema).parquet(copy.pattern)
    roles = [role for role in shape.roles if role in cells.columns]
    # One partition is counted in one Spark job, with no shuffle.
    judged = (cells.coalesce(1) if small else cells).withColumn("cause", _cause(shape, roles))
    labelled = F.col("label") != "" if "label" in roles else F.lit(True)
    counts = judged.agg(F.count("*"), F.count("cause"), F.count(F.when(F.col("cause").isNull() & labelled, 1)))
    account.tally.lines, account.malformed, account.tally.kept[shape.noun] = counts.collect()[0]
    account.tally.dropped["no label"] = account.tally.lines - account.malformed - account.tally.kept[shape.noun]
    if account.malformed:
        wrong = judged.where(F.col("cause").isNotNull())
        for row in wrong.take(settings.max_malformed_lines + 1 if account.quarantine else 1):
            text = ", ".join(row[role] or "" for role in roles)[:300]
            account.rejects.append(Reject(row["place"], None, row["cause"], text))
        cells = judged.where(F.col("cause").isNull())
    return cells.select(*(_value(role).alias(role) for role in roles), "place")


def _cells_by_role(frame: DataFrame, shape: Shape, settings: InputSettings, account: Account) -> DataFrame:
    names = [name for name in frame.columns if name != PLACE]
    if is_positional(settings.columns):
        columns = columns_by_position(settings.columns, shape)
    elif not settings.columns and all(re.fullmatch(r"(_c?)?\d+", name) for name in names):
        columns = {role: index for index, role in enumerate(shape.roles[: max(len(names), len(shape.required))])}
    else:
        columns = columns_by_name(names, shape, settings.columns, account.source)
    if max(columns.values()) >= len(names):
        raise InputError(f"{account.source} has only {len(names)} columns; it needs {', '.join(columns)}.")
    for role, index in columns.items():
        if isinstance(frame.schema[index].dataType, T.ArrayType | T.MapType | T.StructType):
            raise InputError(f"The {role} column of {account.source} is nested; give one plain value on each row.")
    account.tally.declared |= {("column", role) for role in columns}
    account.tally.declared |= {("ignored", name) for index, name in enumerate(names) if index not in columns.values()}

    # By position, since names may repeat or hold dots.
    numbered = frame.toDF(*(f"c{index}" for index in range(len(frame.columns))))
    cells = {role: F.col(f"c{index}").cast("string") for role, index in columns.items()}
    if shape == QUERIES:
        cells = {role: F.coalesce(cell, F.lit(UNKNOWN)) for role, cell in cells.items()}
    place = F.col(f"c{len(names)}") if PLACE in frame.columns else F.lit(f"a row of {account.source}")
    return numbered.select(*(cell.alias(role) for role, cell in cells.items()), place.alias("place"))


def _value(role: str) -> Column:
    if role not in NUMBER_TYPES:
        return F.when(F.col(role) != "", F.col(role)) if role == "source" else F.col(role)
    number = F.expr(f"try_cast({role} AS double)")
    return number.cast("long") if role == "mentions" else number


def _cause(shape: Shape, roles: list[str]) -> Column:
    """Why a row is malformed, or null: `Shape.check` in SQL."""
    faults = []
    for role in shape.required:
        if role != "label":
            # Trimming is slow, and only a name that sorts before "!" can be blank.
            blank = F.col(role).isNull() | ((F.col(role) < "!") & (F.btrim(role, F.lit(" \t")) == ""))
            faults.append((blank, EMPTY.format(role=role)))
            faults.append((F.col(role).contains("\n") | F.col(role).contains("\r"), LINE_BREAK.format(role=role)))
    if shape == QUERIES:
        head, relation, tail = (F.col(role) == UNKNOWN for role in QUERIES.required)
        faults.append(((head == tail) | relation, BAD_QUERY))
    for role in (role for role in roles if role in NUMBER_TYPES):
        number = F.coalesce(F.expr(f"try_cast({role} AS double)"), F.lit(-1))
        fits = number.between(0, 1) if role == "confidence" else number.between(1, MAX_MENTIONS) & (number % 1 == 0)
        faults.append(((F.col(role) != "") & ~fits, BAD_NUMBER[role]))
    return reduce(lambda cause, fault: cause.when(*fault), faults[1:], F.when(*faults[0]))
