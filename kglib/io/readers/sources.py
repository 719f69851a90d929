"""Triples, queries and labels from any source: a path, folder or glob, `table:NAME`, or a DataFrame.

>>> triples = read_triples(spark, "facts.tsv.gz", InputSettings(), scratch)  # doctest: +SKIP
>>> triples.facts.columns, triples.summary["kept"]  # doctest: +SKIP
(['head', 'relation', 'tail'], {'facts': 483142})
"""

import hashlib
import json
import re
import uuid
from dataclasses import dataclass
from typing import Any, TypeAlias

import pandas as pd
import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from kglib.errors import InputError
from kglib.io.locations import LocalLocation, Location, PathLike
from kglib.io.readers.accounts import Account
from kglib.io.readers.files import COMPRESSION_RATIO, InputFile, are_parquet, find_roots, list_files, reading
from kglib.io.readers.folding import masters_of, simplify
from kglib.io.readers.frames import PLACE, open_pandas, open_parquet, open_table, read_frame
from kglib.io.readers.ntriples import Kind
from kglib.io.readers.settings import InputSettings
from kglib.io.readers.shapes import LABELS, QUERIES, TRIPLES, UNKNOWN, Shape
from kglib.io.readers.text import damage_in, read_text

__all__ = ["Source", "Triples", "fingerprint", "read_labels", "read_queries", "read_triples"]

Source: TypeAlias = PathLike | Location | DataFrame | pd.DataFrame | pa.Table
TABLE = "table:"
# The name and time in a gzip header change when the same text is packed again.
GZIP_HEADER = re.compile(rb"\x1f\x8b\x08(\x00.{6}|\x08.{6}[^\0]*\0)", re.DOTALL)


@dataclass(frozen=True)
class Triples:
    facts: DataFrame
    """head, relation, tail and those of confidence, mentions, source that the input has. Only source can be null."""

    labels: DataFrame | None
    """name, label: one row a name, if the input is RDF with labels."""

    summary: dict[str, Any]
    """`lines` equals the sum of `kept`, `dropped` and `malformed`; `facts` is the number of rows in `facts`."""


def read_triples(
    spark: SparkSession,
    source: Source,
    settings: InputSettings,
    scratch: Location,
    quarantine: Location | None = None,
    *,
    keep_false: bool = False,
) -> Triples:
    """Read and check all of a source. The frames read from `scratch`, so it must outlive them.

    A malformed row is an `InputError`, unless `quarantine` names a JSON Lines file to set a few aside in.
    """
    folder = _own_folder(scratch)
    rows, account = _read(spark, source, TRIPLES, settings, folder, quarantine)
    summary = {**account.summary(), "facts": account.tally.kept["facts"]}
    if "kind" not in rows.columns:
        optional = [role for role in TRIPLES.optional if (role,) in account.declared("column")]
        unstated = {role: 1 for role in optional if role != "source"}
        facts = rows.select(*TRIPLES.required, *optional)
        return Triples(facts.fillna(unstated) if unstated else facts, None, summary)  # type: ignore[arg-type]

    labels = _one_label_a_name(_rdf_labels(rows)) if account.tally.kept["labels"] else None
    if account.format != "freebase":
        return Triples(rows.where(F.col("kind") == Kind.FACT.value).select(*TRIPLES.required), labels, summary)
    masters, mediators = masters_of(account.declared("twin")), [name for (name,) in account.declared("mediator")]
    facts, counts = simplify(rows, masters, mediators, settings.max_mediator_edges, folder)
    merged = summary["facts"] - counts.pop("distinct")
    summary |= {"facts": counts.pop("facts"), "freebase": {"twins_merged": merged, **counts}}
    if not summary["facts"]:
        raise InputError(
            f"{account.source} holds no facts once its mediators are folded; give a larger part of the dump."
        )
    return Triples(facts, labels, summary)


def read_queries(spark: SparkSession, source: Source, settings: InputSettings, scratch: Location) -> DataFrame:
    """head, relation, tail, with null for the part asked for, and the `place` of each query for messages."""
    rows, account = _read(spark, source, QUERIES, settings.without_layout(), _own_folder(scratch))
    if "place" not in rows.columns:
        places = {key: {"file": file, "before": before} for key, (file, before) in account.places.items()}
        piece = F.from_json(F.lit(json.dumps(places)), "map<string, struct<file: string, before: long>>")[
            F.col("piece")
        ]
        rows = rows.withColumn("place", F.format_string("%s line %d", piece["file"], piece["before"] + F.col("line")))
    head, tail = (F.when(F.col(end) != UNKNOWN, F.col(end)).alias(end) for end in ("head", "tail"))
    return rows.select(head, "relation", tail, "place")


def read_labels(spark: SparkSession, source: Source, settings: InputSettings, scratch: Location) -> DataFrame:
    """name, label: one row a name. Of several labels, the first in alphabetical order is kept."""
    rows, _ = _read(spark, source, LABELS, settings.without_layout(), _own_folder(scratch))
    return _one_label_a_name(_rdf_labels(rows) if "kind" in rows.columns else rows)


def fingerprint(spark: SparkSession, source: Source) -> str:
    """A hash of the source's content, whatever the names and times of its files."""
    if isinstance(source, pa.Table):
        source = source.to_pandas(types_mapper=pd.ArrowDtype)
    if isinstance(source, pd.DataFrame):
        rows = pd.util.hash_pandas_object(source.astype("string"), index=False).to_numpy()
        return _digest([str(list(source.columns)), hashlib.sha256(rows.tobytes()).hexdigest()])
    if isinstance(source, DataFrame):
        return _frame_fingerprint(source)
    if isinstance(source, str) and source.startswith(TABLE):
        return _frame_fingerprint(open_table(spark, source.removeprefix(TABLE)))
    roots, files = _find(spark, source)
    if are_parquet(files):
        return _frame_fingerprint(open_parquet(spark, roots, files).drop(PLACE))
    if all(isinstance(file.location, LocalLocation) for file in files):
        return _digest(sorted(map(_file_fingerprint, files)))
    try:
        lines = spark.read.text([file.location.pattern for file in files])
        return _frame_fingerprint(lines.select(F.col("value").cast("binary")))
    except Exception as error:
        raise damage_in(error, files) from None


def _own_folder(scratch: Location) -> Location:
    return scratch / f"input-{uuid.uuid4().hex[:12]}"


def _find(spark: SparkSession, path: PathLike | Location) -> tuple[list[Location], list[InputFile]]:
    roots = find_roots(spark, path)
    return roots, [file for root in roots for file in list_files(spark, root)]


def _read(
    spark: SparkSession,
    source: Source,
    shape: Shape,
    settings: InputSettings,
    folder: Location,
    quarantine: Location | None = None,
) -> tuple[DataFrame, Account]:
    if isinstance(source, pa.Table):
        source = source.to_pandas(types_mapper=pd.ArrowDtype)
    name = "the DataFrame" if isinstance(source, DataFrame | pd.DataFrame) else str(source)
    account = Account(name, "table", quarantine=quarantine)
    if isinstance(source, pd.DataFrame):
        frame = open_pandas(spark, source, folder / "pandas.parquet")
        rows = read_frame(frame, shape, settings, account, small=True)
    elif isinstance(source, DataFrame):
        rows = read_frame(source, shape, settings, account, copy=folder / "rows")
    elif isinstance(source, str) and source.startswith(TABLE):
        table = open_table(spark, source.removeprefix(TABLE))
        rows = read_frame(table, shape, settings, account, copy=folder / "rows")
    else:
        roots, files = _find(spark, source)
        if settings.format == "parquet" or are_parquet(files):
            account.format, account.files = "parquet", len(files)
            small = sum(file.size for file in files) * COMPRESSION_RATIO <= settings.driver_bytes
            rows = read_frame(open_parquet(spark, roots, files), shape, settings, account, small=small)
        else:
            rows = read_text(spark, files, shape, settings, folder / "rows", account)
    account.settle(settings)
    account.require_rows(shape)
    return rows, account


def _rdf_labels(statements: DataFrame) -> DataFrame:
    labels = statements.where(F.col("kind") == Kind.LABEL.value)
    return labels.select(F.col("head").alias("name"), F.col("tail").alias("label"))


def _one_label_a_name(labels: DataFrame) -> DataFrame:
    one_line = labels.select("name", F.trim(F.regexp_replace("label", r"\s+", " ")).alias("label"))
    return one_line.where(F.col("label") != "").groupBy("name").agg(F.min("label").alias("label"))


def _digest(parts: list[str]) -> str:
    return hashlib.sha256("\n".join(parts).encode()).hexdigest()[:32]


def _file_fingerprint(file: InputFile) -> str:
    with reading(file, unpack=False) as stream:
        header = GZIP_HEADER.match(stream.read(2**12))
        stream.seek(header.end() if header else 0)
        return hashlib.file_digest(stream, "sha256").hexdigest()  # type: ignore[call-overload]


def _frame_fingerprint(frame: DataFrame) -> str:
    """The sum of the rows' hashes, which no order or partitioning changes."""
    numbered = frame.toDF(*(f"c{index}" for index in range(len(frame.columns))))
    cells = [F.col(name).cast("string") for name in numbered.columns]
    # xxhash64 skips a null, which would let a value move to the next column unnoticed.
    hashes = F.xxhash64(*cells, *(cell.isNull() for cell in cells)).cast("decimal(20, 0)")
    return _digest([*frame.columns, *map(str, numbered.agg(F.count("*"), F.sum(hashes)).collect()[0])])
