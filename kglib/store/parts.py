"""A part of a run, its graph or its model: a folder that never changes once its files are recorded."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import pyarrow as pa

from kglib.errors import RunError
from kglib.io.locations import Location
from kglib.io.records import Record, difference, parse_record, record_files
from kglib.spark.files import Files
from kglib.spark.table import LocalTable, SparkTable, Table, spark_schema
from kglib.store.files import damaged, naming_damage, read_parquet_files

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

RECORD = "_files.json"


def record_part(folder: Location) -> None:
    """Record the files of a finished part. A copy of a part keeps the original's record."""
    if not (folder / RECORD).exists():
        (folder / RECORD).write_json(record_files(folder))


def check_part(folder: Location) -> Record:
    """The record of a part; a `RunError` names the first file that does not agree with it."""
    with naming_damage(folder / RECORD):
        record = parse_record((folder / RECORD).read_json())
    found = record_files(folder)
    for name, written in record.items():
        if problem := difference(written, found.get(name)):
            raise damaged(folder / name, problem)
    return record


@dataclass(frozen=True)
class Part:
    """Reads the tables of a part, each a subfolder of Parquet files. Files that were not recorded are ignored."""

    folder: Location
    record: Record | None = field(default=None, compare=False, repr=False)  # None while the part is being written

    def files(self, table: str) -> list[Location]:
        """A table's files, in order."""
        present = {f"{table}/{file.name}": file for file in (self.folder / table).data_files()}
        if self.record is None:
            return list(present.values())
        recorded = [name for name in self.record if name.startswith(f"{table}/")]
        for name in recorded:
            if name not in present:
                raise RunError(f"{self.folder / name} is gone; if another job has changed the run, load it again.")
        return [present[name] for name in recorded]

    def shipped(self, table: str, spark: SparkSession | None) -> Files:
        """A table's files, in a form that tasks can open."""
        return Files.of(self.files(table), spark)

    def frame(self, spark: SparkSession, table: str) -> DataFrame:
        """A table with all its columns, through Spark's reader."""
        return spark.read.parquet(*(file.pattern for file in self.files(table)))

    def table(self, spark: SparkSession | None, table: str, schema: pa.Schema) -> Table:
        """The columns of `schema`, on Spark or in this process. It spares Spark the job that finds the schema."""
        files = self.files(table)
        if spark is None:
            return LocalTable(read_parquet_files(files, schema.names).cast(schema))
        return SparkTable(spark.read.schema(spark_schema(schema)).parquet(*(file.pattern for file in files)), schema)
