"""Small Parquet tables, which the driver reads and writes whole."""

from __future__ import annotations

import io
import uuid
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.parquet as pq

from kglib.io.locations import Location

if TYPE_CHECKING:
    pass


def write_small_table(table: pa.Table, folder: Location) -> None:
    stream = io.BytesIO()
    pq.write_table(table, stream)
    (folder / f"part-{uuid.uuid4()}.parquet").write_bytes(stream.getvalue())


def read_small_table(folder: Location) -> pa.Table:
    return pa.concat_tables(pq.ParquetFile(io.BytesIO(file.read_bytes())).read() for file in folder.data_files())
