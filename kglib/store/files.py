"""Reads a run's Parquet and JSON files without Spark. Damage ends in an error that names the file."""

import io
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from kglib.errors import RunError
from kglib.io.locations import Location

BATCH_ROWS = 1 << 20


def damaged(file: Location | str, problem: str) -> RunError:
    """The error for a file of a run that is not as it was written. `problem` is the rest of a sentence."""
    return RunError(f"{file} {problem}; restore it from a copy, or make the run again.")


@contextmanager
def naming_damage(file: Location | str) -> Iterator[None]:
    """Turn a failure to find or to parse this file into a `RunError`."""
    try:
        yield
    except FileNotFoundError:
        raise damaged(file, "is missing") from None
    except (ValueError, OSError) as error:
        if getattr(error, "errno", None):  # from the disk or its permissions, not from the content
            raise
        raise damaged(file, "is cut off or damaged") from error


def read_json(file: Location) -> Any:
    """The content of a JSON file that kglib wrote."""
    with naming_damage(file):
        return file.read_json()


def parquet_batches(
    paths: Sequence[str], columns: list[str] | None = None, rows: int = BATCH_ROWS
) -> Iterator[pa.RecordBatch]:
    """The rows of local Parquet files, in order. The checksum of each page is verified."""
    for path in paths:
        with naming_damage(path):
            file = pq.ParquetFile(path, page_checksum_verification=True)
            yield from file.iter_batches(rows, columns=columns, use_threads=False)


def read_parquet_files(files: Sequence[str | Location], columns: list[str] | None = None) -> pa.Table:
    """Local paths, or small files anywhere, as one table. The checksum of each page is verified."""
    tables = []
    for file in files:
        with naming_damage(file):
            source = file if isinstance(file, str) else pa.BufferReader(file.read_bytes())
            tables.append(pq.ParquetFile(source, page_checksum_verification=True).read(columns, use_threads=False))
    return pa.concat_tables(tables)


def write_small_table(table: pa.Table, folder: Location) -> None:
    """Write a table that the driver holds as one Parquet file. Its name is unique, so that Spark can ship it."""
    stream = io.BytesIO()
    pq.write_table(table, stream, write_page_checksum=True)
    (folder / f"part-{uuid.uuid4()}.parquet").write_bytes(stream.getvalue())
