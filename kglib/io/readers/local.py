"""Reads small input into Arrow tables in the calling process, with no JVM.

>>> read_local_triples("facts.tsv", InputSettings()).facts.column_names  # doctest: +SKIP
['head', 'relation', 'tail']
"""

import os
import re
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kglib.columns import PARTS
from kglib.errors import EmptyInputError, InputError
from kglib.io.locations import LocalLocation, locate
from kglib.io.readers.ambiguity import check_column_order
from kglib.io.readers.blocks import read_sample
from kglib.io.readers.files import COMPRESSION_RATIO, InputFile, are_parquet, find_files
from kglib.io.readers.formats import choose_format, choose_parsers
from kglib.io.readers.rows import DECISIONS, QUERIES, TRIPLES, UNKNOWN, null_if
from kglib.io.readers.settings import InputSettings
from kglib.io.readers.splits import THREADS_FOR_ONE_FILE, SplitReport, read_split
from kglib.io.readers.statements import Kind
from kglib.io.readers.summary import ReadSummary, Reject
from kglib.io.readers.tables import arrow_columns, from_pandas, read_parquet, text_cells
from kglib.io.readers.tally import Tally

Rows = TypeVar("Rows")  # a pyarrow Table, or a Spark DataFrame
TABLE = "table:"
ROWS_AT_ONCE = 2**20  # an Arrow array holds at most 2 GiB of text
IN_MEMORY = "the DataFrame"


@dataclass(frozen=True)
class Triples(Generic[Rows]):
    """All that a source of triples holds."""

    facts: Rows
    """head, relation, tail and those of confidence, mentions, source that the input has. Only source can be null."""

    labels: Rows | None
    """name, label: one row a name, if the input is RDF with labels."""

    summary: dict[str, Any]
    """`lines` equals the sum of `kept`, `dropped` and `malformed`; `facts` is the number of rows in `facts`."""

    negatives: Rows | None = None
    """head, relation, tail of the rows that are marked false, if any. Another row may state the same fact as true."""

    attributes: Rows | None = None
    """entity, attribute, value, datatype, language: the literals of RDF or Freebase, if any. Only Spark gives them."""

    types: Rows | None = None
    """entity, type: Freebase's. In RDF, types are facts."""

    read_axioms: Callable[[], pa.Table] | None = None
    """Brings the axioms among the triples to the driver, if there are any. See `axioms.AXIOMS`."""


def is_small_local(source: Any, settings: InputSettings) -> bool:
    """Whether a source is best read by the `read_local` functions, which take a path without a scheme for local.

    That includes a path where there is nothing, so that a typing mistake is reported without starting a JVM.
    """
    if is_in_memory(source):
        return True
    if _needs_spark(source):
        return False
    try:
        files = find_files(None, source)
    except InputError:
        return True
    if not are_small(files, settings):
        return False
    first = next((file for file in files if file.size), None)
    if first is None or is_parquet(files, settings):
        return True
    # Only Spark can fold a dump's mediators.
    return choose_format(first, read_sample(first, settings.max_line_bytes), settings) != "freebase"


def read_local_triples(source: Any, settings: InputSettings, *, keep_false: bool = False) -> Triples[pa.Table]:
    """Like `sources.read_triples`."""
    summary = ReadSummary(_name(source), TRIPLES, settings, keep_false=keep_false)
    rows = _read(source, summary)
    if summary.format == "freebase":
        raise InputError(f"{source} is a Freebase dump, which only Spark can fold; give a Spark session.")
    if "kind" in rows.column_names:
        labels = _one_label_a_name(rows) if summary.tally.kept["labels"] else None
        return Triples(rows.filter(pc.equal(rows["kind"], Kind.FACT.value)).select(PARTS), labels, summary.as_dict())
    false = pc.equal(rows["confidence"], 0)
    negatives = rows.filter(false).select(PARTS) if summary.has_false_rows else None
    facts = rows.filter(pc.invert(false)) if summary.has_false_rows and not keep_false else rows
    return Triples(facts.select(summary.fact_columns), None, summary.as_dict(), negatives)


def read_local_queries(source: Any, settings: InputSettings) -> pa.Table:
    """Like `sources.read_queries`."""
    rows = _read(source, ReadSummary(_name(source), QUERIES, settings.without_layout()))
    return pa.table({name: null_if(rows[name], UNKNOWN) for name in rows.column_names})


def read_local_decisions(source: Any, settings: InputSettings) -> pa.Table:
    """Like `sources.read_decisions`, in the order of the input."""
    rows = _read(source, ReadSummary(_name(source), DECISIONS, settings.without_layout()))
    return rows.filter(pc.not_equal(rows["decision"], ""))


def is_in_memory(source: Any) -> bool:
    """Whether the source is a pyarrow Table or a pandas DataFrame."""
    # Nobody has a pandas DataFrame unless pandas, which is slow to import, is loaded.
    return isinstance(source, pa.Table) or (
        "pandas" in sys.modules and isinstance(source, sys.modules["pandas"].DataFrame)
    )


def is_parquet(files: list[InputFile], settings: InputSettings) -> bool:
    """Whether the files are to be read as Parquet."""
    return settings.format == "parquet" or are_parquet(files)


def are_small(files: list[InputFile], settings: InputSettings) -> bool:
    """Whether the files are within input.driver_bytes."""
    ratio = COMPRESSION_RATIO if is_parquet(files, settings) else 1
    return ratio * sum(file.text_size for file in files) <= settings.driver_bytes


def read_rows(source: Any, summary: ReadSummary) -> pa.Table:
    """The checked rows of a table in memory, or of a list of small files."""
    summary.files = len(source) if isinstance(source, list) else 0
    if is_in_memory(source):
        tables = [_read_memory(source, summary)]
    elif is_parquet(source, summary.settings):
        summary.format, tables = "parquet", []
        for file in filter(lambda file: file.size, source):
            table = read_parquet(file, summary.source)
            tables.append(_read_table(table, f"{file.location.name} row", range(1, len(table) + 1), summary))
    else:
        tables = []
        for split in choose_parsers(source, summary.row_type, summary.settings):
            summary.format, report = split.parser.format, SplitReport(str(split.file))
            tables += read_split(split, summary.limits, report, THREADS_FOR_ONE_FILE)
            summary.enter([report])
    summary.check()
    rows = pa.concat_tables(tables or [summary.row_type.stored_schema.empty_table()])
    if summary.declared("order assumed"):
        check_column_order(rows, summary.source)
    summary.announce()
    return rows


def _name(source: Any) -> str:
    return IN_MEMORY if is_in_memory(source) else str(source)


def _needs_spark(source: Any) -> bool:
    """Whether it is a Spark DataFrame, a catalog table or a path on another file system."""
    if isinstance(source, str | os.PathLike):
        return re.match(rf"{TABLE}|[A-Za-z][\w+.-]*:/", str(locate(source))) is not None
    return not isinstance(source, LocalLocation)


def _read(source: Any, summary: ReadSummary) -> pa.Table:
    if is_in_memory(source):
        return read_rows(source, summary)
    if _needs_spark(source):
        raise InputError(f"Only Spark can read {source}; give a Spark session, a local file or a pandas DataFrame.")
    return read_rows(find_files(None, source), summary)


def _read_memory(source: Any, summary: ReadSummary) -> pa.Table:
    if not len(source) and summary.row_type != DECISIONS:
        raise EmptyInputError("The DataFrame is empty; give it at least one row.")
    if isinstance(source, pa.Table):
        return _read_table(source, f"{IN_MEMORY}'s row", range(len(source)), summary)
    return _read_table(from_pandas(source), f"{IN_MEMORY}'s row", source.index, summary)


def _read_table(table: pa.Table, place: str, row_names: Sequence[Any], summary: ReadSummary) -> pa.Table:
    row_type, tally = summary.row_type, Tally(lines=len(table))
    columns = arrow_columns(table, row_type, summary.settings.columns, summary.source)

    def text(index: int) -> bytes:
        cells = text_cells(table.slice(index, 1), columns, summary.source)
        return ", ".join(cell[0].as_py() or "" for cell in cells.values()).encode()

    parts = []
    for start in range(0, max(len(table), 1), ROWS_AT_ONCE):
        part = table.slice(start, ROWS_AT_ONCE)
        cells = text_cells(part, columns, summary.source)
        parts.append(tally.keep_rows(cells, start + np.arange(len(part)), row_type, columns, text))
    rows = pa.concat_tables(parts)
    for problem in sorted(tally.problems)[: summary.limits.problems + 1]:
        summary.rejects.append(Reject(f"{place} {row_names[problem.line - 1]}", None, problem.cause, problem.text))
    summary.malformed += len(tally.problems)
    summary.tally.extend(tally)
    if row_type == QUERIES:
        places = [f"{place} {row_names[line - 1]}" for line in rows["line"].to_pylist()]
        rows = rows.append_column("place", pa.array(places, pa.string()))
    return rows.select(row_type.stored_schema.names)


def _one_label_a_name(rows: pa.Table) -> pa.Table:
    if "kind" in rows.column_names:
        labels = rows.filter(pc.equal(rows["kind"], Kind.LABEL.value))
        rows = pa.table({"name": labels["head"], "label": labels["tail"]})
    first = (
        rows.filter(pc.not_equal(rows["label"], "")).group_by("name", use_threads=False).aggregate([("label", "min")])
    )
    return pa.table({"name": first["name"], "label": first["label_min"]})
