"""Writes a result table: Parquet for programs, one TSV or CSV file for people."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Literal

import pyarrow as pa
import pyarrow.compute as pc

from kglib.io.copying import join_files
from kglib.io.locations import Location
from kglib.io.outputs import replacing
from kglib.spark.table import SparkTable, Table, as_table, read_parquet, spark_schema

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

TableFormat = Literal["parquet", "tsv", "csv"]
LINE_SCHEMA = pa.schema({"line": pa.string()})
SEPARATORS = {"tsv": "\t", "csv": ","}
NEEDS_QUOTES = {"tsv": r'\t|^[" ]| \z', "csv": r'[",;\t]|^[ #]| \z'}
FORMULA_START = r"^('*\s*[=+\-@]|\t)"
ESCAPED_FORMULA = r"^'('*\s*[=+\-@])"  # readers take the apostrophe off again


def write_table(table: Table | DataFrame, folder: Location, format: TableFormat = "parquet") -> Table:
    """Replace the folder's earlier result with these rows, in order. Returns them without computing them again.

    TSV and CSV go to `table.tsv` or `table.csv`, and leave out nested columns.
    """
    table = as_table(table)
    with replacing(folder) as staging:
        if format == "parquet":
            table.write(staging)
        else:
            table = table.select(*(field.name for field in table.schema if not pa.types.is_nested(field.type)))
            _write_text(table, staging, format)
    if table.spark is None:
        return table
    if format == "parquet":
        return read_parquet(table.spark, folder, table.schema)
    reader = table.spark.read.schema(spark_schema(table.schema))
    written = SparkTable(reader.csv(folder.pattern, sep=SEPARATORS[format], header=True, escape='"'), table.schema)
    return written.map(_unguarded, table.schema) if format == "csv" else written


def _unguarded(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        columns = [
            pc.replace_substring_regex(column, ESCAPED_FORMULA, r"\1") if pa.types.is_string(column.type) else column
            for column in batch.columns
        ]
        yield pa.record_batch(columns, schema=batch.schema)


def _write_text(table: Table, folder: Location, format: TableFormat) -> None:
    def format_rows(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            cells = [text_cells(column, format, guard_formulas=format == "csv") for column in batch.columns]
            yield pa.record_batch({"line": pc.binary_join_element_wise(*cells, SEPARATORS[format])})

    header = SEPARATORS[format].join(table.schema.names)
    write_lines(table.map(format_rows, LINE_SCHEMA), folder, f"table.{format}", [header])


def write_lines(lines: Table, folder: Location, name: str, opening: Sequence[str]) -> None:
    """Write one text file into a staging folder: the opening lines, and then the rows of `LINE_SCHEMA` in order."""
    if isinstance(lines, SparkTable):
        # The parts are written in parallel and then joined: one task for all would do all the table's work.
        lines.frame.write.text((folder / "_parts").uri, compression="none")
        parts = sorted((folder / "_parts").data_files(), key=lambda part: int(part.name.split("-")[1]))
        join_files(parts, folder / name, _as_text(opening))
    else:
        (folder / name).write_bytes(_as_text([*opening, *lines.collect()["line"].to_pylist()]))


def _as_text(lines: Sequence[str]) -> bytes:
    return "".join(f"{line}\n" for line in lines).encode()


def text_cells(column: pa.Array, format: TableFormat, guard_formulas: bool) -> pa.Array:
    """A column as TSV or CSV spells it. A guard keeps a spreadsheet from taking text for a formula."""
    text = column.cast(pa.string()).fill_null("")
    if not pa.types.is_string(column.type):
        return text
    text = pc.replace_substring_regex(text, r"[\r\n]+", " ")
    if guard_formulas:
        text = pc.replace_substring_regex(text, FORMULA_START, r"'\1")
    quoted = pc.binary_join_element_wise('"', pc.replace_substring(text, '"', '""'), '"', "")
    return pc.if_else(pc.match_substring_regex(text, NEEDS_QUOTES[format]), quoted, text)
