"""Input that already has columns, as Arrow tables: pandas, Parquet and the objects of JSON Lines."""

import re
from collections.abc import Sequence
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from kglib.errors import InputError
from kglib.io.readers.blocks import SAMPLE_LINES
from kglib.io.readers.files import InputFile, reading
from kglib.io.readers.headers import Columns, FirstValues, columns_by_name, columns_by_position, is_positional
from kglib.io.readers.rows import ATTRIBUTES, MAX_MENTIONS, TRIPLES, RowType

NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
NOT_PARQUET = "is not whole Parquet files of one table; copy it again, or name the files with a glob"


def columns_in_order(row_type: RowType, width: int, header: Sequence[str] = ()) -> Columns:
    """The columns of a table whose header, if it has one, says nothing."""
    roles = ("entity", "attribute", "value") if row_type == ATTRIBUTES and width > 2 else row_type.roles[:width]
    positions = {role: index for index, role in enumerate(roles)}
    return Columns(positions, tuple(header), order_assumed=row_type == TRIPLES)


def table_columns(
    names: Sequence[str],
    nested: Sequence[bool],
    row_type: RowType,
    wanted: Sequence[str],
    first_values: FirstValues,
    place: str,
) -> Columns:
    """The columns of a table, by their names; in order if input.columns says so, or if they are only numbered."""
    if is_positional(wanted):
        columns = columns_by_position(wanted, names)
    elif not wanted and all(re.fullmatch(r"(_c?)?\d+", name) for name in names):
        columns = columns_in_order(row_type, max(len(names), len(row_type.required)), names)
    else:
        columns = columns_by_name(
            names, row_type, wanted, lambda index: [] if nested[index] else first_values(index), place
        )
    for role, index in columns.positions.items():
        if index >= len(names):
            raise InputError(f"{place} has only {len(names)} columns; it needs {', '.join(columns.positions)}.")
        if nested[index]:
            raise InputError(f"{place} has a list or an object as the {role}; give one plain value on each row.")
    return columns


def arrow_columns(table: pa.Table, row_type: RowType, wanted: Sequence[str], place: str) -> Columns:
    """`table_columns` for an Arrow table."""

    def first_values(index: int) -> list[str]:
        return [str(value) for value in table[index][:SAMPLE_LINES].drop_null().to_pylist()]

    nested = [pa.types.is_nested(field.type) for field in table.schema]
    return table_columns(table.column_names, nested, row_type, wanted, first_values, place)


def text_cells(table: pa.Table, columns: Columns, place: str) -> dict[str, pa.Array]:
    """The cells of an Arrow table as text, by role."""
    try:
        return {role: _as_text(table[index]).combine_chunks() for role, index in columns.positions.items()}
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
        raise InputError(f"{place} has a column that is not text ({error}); convert it to strings.") from None


def _as_text(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if not pa.types.is_floating(column.type):
        return column.cast(pa.string())
    # Arrow would write the id 12345678901.0 with an exponent.
    is_whole = pc.and_(pc.equal(pc.floor(column), column), pc.less_equal(pc.abs(column), float(MAX_MENTIONS)))
    return pc.coalesce(pc.if_else(is_whole, column, None).cast(pa.int64()).cast(pa.string()), column.cast(pa.string()))


def from_pandas(frame: Any) -> pa.Table:
    """The cells of a pandas DataFrame as text. Whole numbers that a gap has turned into floats are whole again."""
    texts = [pa.array(column.convert_dtypes().astype("string"), pa.string()) for _, column in frame.items()]
    return pa.table(texts, names=[str(name) for name in frame.columns])


def partition_values(file: InputFile, source: str) -> dict[str, str | None]:
    """The columns that folders such as `relation=born_in` give a Parquet file, below the folder that the user named."""
    pairs = re.findall(r"(?:^|/)([^/=]+)=([^/]*)(?=/)", str(file).removeprefix(source))
    return {name: None if value == NULL_PARTITION else unquote(value) for name, value in pairs}


def read_parquet(file: InputFile, source: str) -> pa.Table:
    """One Parquet file of a source, with its partition columns."""
    with reading(file, unpack=False) as stream:
        try:
            table = pq.ParquetFile(stream).read(use_threads=False)
        except (pa.ArrowException, OSError) as error:
            raise InputError(f"{file} {NOT_PARQUET} ({str(error).splitlines()[0][:300]}).") from None
    for name, value in partition_values(file, source).items():
        if name not in table.column_names:
            table = table.append_column(name, pa.repeat(pa.scalar(value, pa.string()), len(table)))
    return table
