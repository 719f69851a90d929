"""Each kind of input as Spark DataFrames, from a path, folder or glob, `table:NAME`, or a table in memory.

>>> triples = read_triples(spark, "facts.tsv.gz", InputSettings(), scratch)  # doctest: +SKIP
>>> triples.facts.columns, triples.summary["kept"]  # doctest: +SKIP
(['head', 'relation', 'tail'], {'facts': 483142})
"""

import hashlib
import re
import uuid
from functools import partial
from typing import Any, TypeAlias

import pandas as pd
import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema

from kglib.columns import PARTS
from kglib.errors import LimitError
from kglib.io.locations import LocalLocation, Location, PathLike
from kglib.io.readers.ambiguity import check_column_order
from kglib.io.readers.axioms import as_axioms
from kglib.io.readers.files import InputFile, are_parquet, find_files, find_roots
from kglib.io.readers.folding import fold_dump
from kglib.io.readers.formats import choose_parsers
from kglib.io.readers.local import IN_MEMORY, TABLE, Triples, are_small, is_parquet, read_rows
from kglib.io.readers.rows import ATTRIBUTES, DECISIONS, LABELS, QUERIES, TRIPLES, UNKNOWN
from kglib.io.readers.settings import InputSettings
from kglib.io.readers.spark_tables import PLACE, open_parquet, open_table, read_frame
from kglib.io.readers.spark_text import HADOOP_COMPRESSIONS, damage_in, read_text
from kglib.io.readers.splits import write_rows
from kglib.io.readers.statements import Kind
from kglib.io.readers.summary import ReadSummary
from kglib.spark.table import SparkTable

__all__ = [
    "TABLE",
    "Source",
    "Triples",
    "fingerprint",
    "read_attributes",
    "read_decisions",
    "read_labels",
    "read_queries",
    "read_triples",
]

Source: TypeAlias = PathLike | Location | DataFrame | pd.DataFrame | pa.Table
ORDER_SAMPLE = 50_000  # rows from all over a large input, by which the order of its columns is checked
MOST_AXIOMS = 2_000_000
WIKIDATA_PROPERTY = r"^(https?://www\.wikidata\.org/)entity/(P\d+)$"
# The name and time in a gzip header change when the same text is packed again.
GZIP_HEADER = re.compile(rb"\x1f\x8b\x08(\x00.{6}|\x08.{6}[^\0]*\0)", re.DOTALL)


def read_triples(
    spark: SparkSession,
    source: Source,
    settings: InputSettings,
    scratch: Location,
    quarantine: Location | None = None,
    *,
    keep_false: bool = False,
) -> Triples[DataFrame]:
    """Read and check all of a source. The frames read from `scratch`, so it must outlive them.

    A malformed row is an `InputError`, unless `quarantine` names a JSON Lines file to set a few aside in. Rows that are
    marked false are not among the facts, unless `keep_false` is set: for triples to score, and lists of false ones.
    """
    folder, summary = _own_folder(scratch), ReadSummary(_name(source), TRIPLES, settings, quarantine, keep_false)
    rows = _read(spark, source, folder, summary)
    if "kind" in rows.columns:
        kept, facts = summary.tally.kept, _of_kind(rows, Kind.FACT).select(*PARTS)
        counts: dict[str, Any] = {}
        if summary.format == "freebase":
            facts, counts = fold_dump(rows, summary, folder)
        types = _of_kind(rows, Kind.TYPED).select(F.col("head").alias("entity"), F.col("tail").alias("type"))
        return Triples(
            facts,
            _one_label_a_name(rows) if kept["labels"] else None,
            summary.as_dict() | counts,
            attributes=_literals(rows) if kept["attributes"] else None,
            types=types if kept["types"] else None,
            read_axioms=partial(_collect_axioms, rows, summary) if summary.declared("axioms") else None,
        )
    false = F.col("confidence") == 0
    negatives = rows.where(false).select(*PARTS) if summary.has_false_rows else None
    facts = rows.where(~false) if summary.has_false_rows and not keep_false else rows
    return Triples(facts.select(*summary.fact_columns), None, summary.as_dict(), negatives)


def read_queries(spark: SparkSession, source: Source, settings: InputSettings, scratch: Location) -> DataFrame:
    """head, relation, tail, with null for the part asked for, and the `place` of each query for messages."""
    rows = _read(spark, source, _own_folder(scratch), ReadSummary(_name(source), QUERIES, settings.without_layout()))
    head, tail = (F.when(F.col(end) != UNKNOWN, F.col(end)).alias(end) for end in ("head", "tail"))
    return rows.select(head, "relation", tail, "place")


def read_labels(spark: SparkSession, source: Source, settings: InputSettings, scratch: Location) -> DataFrame:
    """name, label: one row a name. Of several labels, the first in alphabetical order is kept."""
    summary = ReadSummary(_name(source), LABELS, settings.without_layout())
    return _one_label_a_name(_read(spark, source, _own_folder(scratch), summary))


def read_attributes(spark: SparkSession, source: Source, settings: InputSettings, scratch: Location) -> DataFrame:
    """entity, attribute, value, datatype, language. Only the last two can be null.

    In a table of two columns, the attribute is what the header calls the second, or `text`.
    """
    summary = ReadSummary(_name(source), ATTRIBUTES, settings.without_layout())
    rows = _read(spark, source, _own_folder(scratch), summary)
    if "kind" in rows.columns:
        return _literals(rows)
    column = summary.columns["value"]
    attribute = F.coalesce("attribute", F.lit("text" if re.fullmatch(r"(column |_c?)?\d+", column) else column))
    return rows.where(F.col("value") != "").select(
        "entity", attribute.alias("attribute"), "value", "datatype", "language"
    )


def read_decisions(
    spark: SparkSession, source: Source, settings: InputSettings, scratch: Location, quarantine: Location | None = None
) -> DataFrame:
    """The roles of `DECISIONS`, as text. Rows without `accept` or `reject` are left out, and may be all."""
    summary = ReadSummary(_name(source), DECISIONS, settings.without_layout(), quarantine)
    rows = _read(spark, source, _own_folder(scratch), summary)
    return rows.where(F.col("decision") != "").select(*DECISIONS.roles)


def fingerprint(spark: SparkSession, source: Source) -> str:
    """A hash of the source's content, whatever the names and times of its files."""
    if isinstance(source, pa.Table):
        source = source.to_pandas()
    if isinstance(source, pd.DataFrame):
        rows = pd.util.hash_pandas_object(source.astype("string"), index=False).to_numpy()
        return _digest([str(list(source.columns)), hashlib.sha256(rows.tobytes()).hexdigest()])
    if isinstance(source, DataFrame):
        return _frame_fingerprint(source)
    if isinstance(source, str) and source.startswith(TABLE):
        return _frame_fingerprint(open_table(spark, source.removeprefix(TABLE)))
    files = find_files(spark, source)
    if are_parquet(files):
        return _frame_fingerprint(open_parquet(spark, find_roots(spark, source), files).drop(PLACE))
    is_one_archive = len(files) == 1 and bool(files[0].compression)  # a single task would have to unpack it all
    if is_one_archive or all(
        isinstance(file.location, LocalLocation) or file.compression not in HADOOP_COMPRESSIONS for file in files
    ):
        return _digest(sorted(map(_file_fingerprint, files)))
    try:
        lines = spark.read.text([file.location.pattern for file in files])
        return _frame_fingerprint(lines.select(F.col("value").cast("binary")))
    except Exception as error:
        raise damage_in(error, files) from None


def _name(source: Source) -> str:
    return IN_MEMORY if isinstance(source, DataFrame | pd.DataFrame | pa.Table) else str(source)


def _own_folder(scratch: Location) -> Location:
    return scratch / f"input-{uuid.uuid4().hex[:12]}"


def _read(spark: SparkSession, source: Source, folder: Location, summary: ReadSummary) -> DataFrame:
    """The checked rows. Small input is read on the driver, with no Spark job."""
    if isinstance(source, pd.DataFrame | pa.Table):
        return _to_spark(spark, read_rows(source, summary), folder)
    if isinstance(source, DataFrame):
        rows = read_frame(source, folder, summary)
    elif isinstance(source, str) and source.startswith(TABLE):
        rows = read_frame(open_table(spark, source.removeprefix(TABLE)), folder, summary)
    else:
        files = find_files(spark, source)
        summary.files = len(files)
        if are_small(files, summary.settings):
            return _to_spark(spark, read_rows(files, summary), folder)
        if is_parquet(files, summary.settings):
            summary.format = "parquet"
            rows = read_frame(open_parquet(spark, find_roots(spark, source), files), folder, summary)
        elif splits := choose_parsers(files, summary.row_type, summary.settings):
            summary.format = splits[0].parser.format
            rows = read_text(spark, splits, folder / "rows", summary)
        else:
            rows = _to_spark(spark, summary.row_type.stored_schema.empty_table(), folder)
    summary.check()
    if summary.declared("order assumed"):
        sample = rows.select(*PARTS).sample(fraction=min(1.0, ORDER_SAMPLE / summary.tally.lines), seed=0).collect()
        check_column_order(pa.table({part: [row[part] for row in sample] for part in PARTS}), summary.source)
    summary.announce()
    return rows


def _to_spark(spark: SparkSession, rows: pa.Table, folder: Location) -> DataFrame:
    """Through a file, since `createDataFrame` goes row by row unless the caller's session enables Arrow."""
    sink, file = pa.BufferOutputStream(), folder / "rows.parquet"
    write_rows([rows], rows.schema, sink)
    file.write_bytes(sink.getvalue().to_pybytes())
    return spark.read.schema(from_arrow_schema(rows.schema)).parquet(file.pattern)


def _of_kind(statements: DataFrame, kind: Kind) -> DataFrame:
    return statements.where(F.col("kind") == kind.value)


def _collect_axioms(statements: DataFrame, summary: ReadSummary) -> pa.Table:
    axioms = _of_kind(statements, Kind.AXIOM)
    if (count := axioms.count()) > MOST_AXIOMS:
        raise LimitError(
            f"{summary.source} holds {count:,} axioms, and the limit is {MOST_AXIOMS:,}; "
            "set input.axioms to facts, and give those that are to be checked as --schema."
        )
    return as_axioms(SparkTable(axioms.union(_of_kind(statements, Kind.ID))).collect(), summary)


def _literals(statements: DataFrame) -> DataFrame:
    tag, has_language = F.col("tag"), F.col("tag").startswith("@")
    return _of_kind(statements, Kind.VALUE).select(
        F.col("head").alias("entity"),
        F.col("relation").alias("attribute"),
        F.col("tail").alias("value"),
        F.when(~has_language & (tag != ""), tag).alias("datatype"),
        F.when(has_language, F.substr(tag, F.lit(2))).alias("language"),
    )


def _one_label_a_name(rows: DataFrame) -> DataFrame:
    if "kind" in rows.columns:
        rows = _of_kind(rows, Kind.LABEL).select(F.col("head").alias("name"), F.col("tail").alias("label"))
    # Wikidata labels a property as wd:P19, and states facts with it as wdt:P19.
    name = F.col("name")
    both = F.array_distinct(F.array(name, F.regexp_replace(name, WIKIDATA_PROPERTY, "$1prop/direct/$2")))
    names = F.when(name.contains("/entity/P"), both).otherwise(F.array(name))
    labelled = rows.where(F.col("label") != "").select(F.explode(names).alias("labelled"), "name", "label")
    own_first = F.struct((F.col("labelled") != name).alias("borrowed"), "label")
    return labelled.groupBy("labelled").agg(F.min(own_first)["label"].alias("label")).toDF("name", "label")


def _digest(parts: list[str]) -> str:
    return hashlib.sha256("\n".join(parts).encode()).hexdigest()[:32]


def _file_fingerprint(file: InputFile) -> str:
    header = GZIP_HEADER.match(file.peek(0, 2**12))
    return file.location.sha256(header.end() if header else 0)


def _frame_fingerprint(frame: DataFrame) -> str:
    """The sum of the rows' hashes, which no order or partitioning changes."""
    numbered = frame.toDF(*(f"c{index}" for index in range(len(frame.columns))))
    cells = [F.col(name).cast("string") for name in numbered.columns]
    # xxhash64 skips a null, which would let a value move to the next column unnoticed.
    hashes = F.xxhash64(*cells, *(cell.isNull() for cell in cells)).cast("decimal(20, 0)")
    return _digest([*frame.columns, *map(str, numbered.agg(F.count("*"), F.sum(hashes)).collect()[0])])
