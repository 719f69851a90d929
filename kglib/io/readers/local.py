"""Reads small input into Arrow tables in the calling process, with no JVM."""

import os
import sys
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from kglib.errors import InputError
from kglib.io.locations import LocalLocation, Location, locate
from kglib.io.readers.accounts import Account
from kglib.io.readers.files import InputFile, are_parquet, find_roots, list_files
from kglib.io.readers.layout import choose_parsers
from kglib.io.readers.settings import InputSettings
from kglib.io.readers.shapes import QUERIES, TRIPLES, UNKNOWN, Malformed, Shape, columns_by_name
from kglib.io.readers.streaming import Limits, parse_piece


@dataclass(frozen=True)
class LocalTriples:
    """What `read_triples` gives, as Arrow tables."""

    facts: pa.Table
    labels: pa.Table | None
    summary: dict[str, Any]


def is_small_local(source: Any, settings: InputSettings) -> bool:
    """Whether the functions of this module can read the source."""
    if isinstance(source, pa.Table) or _is_pandas(source):
        return True
    if not isinstance(source, str | os.PathLike | Location):
        return False
    location = locate(source)
    if not isinstance(location, LocalLocation) or not location.exists():
        return False
    files = _files(source)
    if sum(file.text_size for file in files) > settings.driver_bytes:
        return False
    return not any(file.extension == "nt" for file in files)


def read_local_triples(source: Any, settings: InputSettings, *, keep_false: bool = False) -> LocalTriples:
    """Read and check all of a source for which `is_small_local` holds."""
    rows, account = _read(source, TRIPLES, settings)
    facts = rows.select([role for role in TRIPLES.roles if (role,) in account.declared("column")])
    return LocalTriples(facts, None, {**account.summary(), "facts": len(facts)})


def read_local_queries(source: Any, settings: InputSettings) -> pa.Table:
    """head, relation, tail, with null for the part asked for, and the `place` of each query for messages."""
    rows, account = _read(source, QUERIES, settings.without_layout())
    queries = []
    for row in rows.to_pylist():
        query = {role: None if row[role] == UNKNOWN else row[role] for role in QUERIES.roles}
        where = f"{account.places[row['piece']][0]} line" if "piece" in row else f"{account.source}'s row"
        queries.append({**query, "place": f"{where} {row['line']}"})
    return pa.Table.from_pylist(queries, pa.schema((name, pa.string()) for name in (*QUERIES.roles, "place")))


def _is_pandas(source: Any) -> bool:
    return "pandas" in sys.modules and isinstance(source, sys.modules["pandas"].DataFrame)


def _files(source: Any) -> list[InputFile]:
    return [file for root in find_roots(None, source) for file in list_files(None, root)]


def _read(source: Any, shape: Shape, settings: InputSettings) -> tuple[pa.Table, Account]:
    if _is_pandas(source):
        source = pa.Table.from_pandas(source.astype("string"), preserve_index=False)
    if isinstance(source, pa.Table):
        return _read_table(source, shape, settings, Account("the DataFrame", "table"))
    files = _files(source)
    if are_parquet(files):
        return _read_table(pq.read_table(str(source)), shape, settings, Account(str(source), "parquet"))
    account, tables = Account(str(source), "text", len(files)), []
    for piece in choose_parsers(files, shape, settings):
        sink = pa.BufferOutputStream()
        account.format = piece.parser.format
        account.enter([parse_piece(piece, Limits(settings.max_line_bytes, 0), sink)], settings)
        tables.append(pq.ParquetFile(pa.BufferReader(sink.getvalue())).read())
    account.require_rows(shape)
    return pa.concat_tables(tables), account


def _read_table(table: pa.Table, shape: Shape, settings: InputSettings, account: Account) -> tuple[pa.Table, Account]:
    columns = columns_by_name(table.column_names, shape, settings.columns, account.source)
    cells = pa.table({role: table[index].cast(pa.string()) for role, index in columns.items()})
    absent, rows = UNKNOWN if shape == QUERIES else "", []
    for number, row in enumerate(cells.to_pylist(), 1):
        try:
            rows.append({**shape.check({role: cell or absent for role, cell in row.items()}), "line": number})
        except Malformed as problem:
            raise InputError(f"{account.source}'s row {number}: {problem}.") from None
    account.tally.lines = account.tally.kept[shape.noun] = len(rows)
    account.tally.declared |= {("column", role) for role in columns}
    account.require_rows(shape)
    return pa.Table.from_pylist(rows, shape.schema), account
