"""A table of Arrow batches that lies in this process or in Spark, so that a job's logic is written once for both.

Wherever `spark` is None the work runs in the calling process, and PySpark is not imported.
"""

from __future__ import annotations

import io
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Literal, Protocol, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from kglib.arrays import run_slices
from kglib.spark.shipping import ship_code
from kglib.spark.threads import in_threads

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession
    from pyspark.sql.types import StructType

Item = TypeVar("Item")
Batches = Iterable[pa.RecordBatch | pa.Table]
Work = Callable[[Iterable[pa.RecordBatch]], Batches]
SortKey = tuple[str, Literal["ascending", "descending"]]
BATCH_ROWS = 10_000  # Spark's default for `mapInArrow`


class Folder(Protocol):
    """What this module needs of a `kglib.io.locations.Location`."""

    @property
    def uri(self) -> str: ...
    @property
    def pattern(self) -> str: ...
    def __truediv__(self, name: str) -> Any: ...
    def data_files(self) -> Sequence[Any]: ...


class Table(ABC):
    """Rows in partitions. On Spark every step is lazy, so `save` a table that is costly and used twice."""

    spark: SparkSession | None
    schema: pa.Schema

    @abstractmethod
    def map(self, work: Work, schema: pa.Schema) -> Table:
        """Call `work` with each partition's batches. The columns of `schema` are taken by name from what it yields."""

    def map_partitions(self, work: Callable[[pa.Table], Batches], schema: pa.Schema) -> Table:
        """Like `map`, but `work` gets each partition that has rows as one Arrow table."""
        own_schema = self.schema

        def run(batches: Iterable[pa.RecordBatch]) -> Batches:
            partition = pa.Table.from_batches(batches, own_schema)
            return work(partition) if len(partition) else []

        return self.map(run, schema)

    @abstractmethod
    def repartition(self, count: int, *columns: str) -> Table:
        """At most `count` partitions. Rows that agree in `columns` share one."""

    @abstractmethod
    def select(self, *columns: str) -> Table:
        """Only these columns, in this order."""

    @abstractmethod
    def union(self, other: Table) -> Table:
        """The rows of both, which must lie on the same engine. Columns are matched by name; absent ones are null."""

    @abstractmethod
    def sort(self, keys: Sequence[SortKey]) -> Table:
        """In order, with nulls last. Spark computes the rows twice to sort them, unless they are saved."""

    @abstractmethod
    def count(self) -> int:
        """The number of rows."""

    @abstractmethod
    def count_by(self, column: str) -> dict[Any, int]:
        """The number of rows with each value of a column."""

    @abstractmethod
    def collect(self) -> pa.Table:
        """All rows, in order, in this process."""

    @abstractmethod
    def write(self, folder: Folder) -> None:
        """Write Parquet files, whose names sort in the rows' order, into a folder that does not exist yet."""

    @abstractmethod
    def save(self, folder: Folder) -> Table:
        """The same rows, computed once. Spark keeps them in the folder, which must not exist yet."""


class LocalTable(Table):
    """An Arrow table, which is `rows`. Every step is computed at once, its partitions on a few threads."""

    def __init__(self, *partitions: pa.Table) -> None:
        self._partitions, self.rows = partitions, pa.concat_tables(partitions)
        self.spark, self.schema = None, self.rows.schema

    def map(self, work: Work, schema: pa.Schema) -> Table:
        def run(partition: pa.Table) -> pa.Table:
            batches = (batch for batch in partition.to_batches(BATCH_ROWS) if len(batch))
            return pa.Table.from_batches(_conform(work(batches), schema), schema)

        return LocalTable(*in_threads(run, self._partitions))

    def repartition(self, count: int, *columns: str) -> Table:
        if count == 1:
            return LocalTable(self.rows)
        keys = np.zeros(len(self.rows), np.int64) if columns else np.arange(len(self.rows))
        for name in columns:
            codes = pc.dictionary_encode(self.rows[name].combine_chunks(), null_encoding="encode").indices
            keys = keys + codes.to_numpy()
        return LocalTable(*(self.rows.filter(keys % count == number) for number in range(count)))

    def select(self, *columns: str) -> Table:
        return LocalTable(self.rows.select(columns))

    def union(self, other: Table) -> Table:
        return LocalTable(pa.concat_tables([self.rows, other.collect()], promote_options="default"))

    def sort(self, keys: Sequence[SortKey]) -> Table:
        return LocalTable(self.rows.sort_by(list(keys)))

    def count(self) -> int:
        return len(self.rows)

    def count_by(self, column: str) -> dict[Any, int]:
        return {entry["values"]: entry["counts"] for entry in self.rows[column].value_counts().to_pylist()}

    def collect(self) -> pa.Table:
        return self.rows

    def write(self, folder: Folder) -> None:
        content = io.BytesIO()
        pq.write_table(self.rows, content)
        (folder / "part-00000.parquet").write_bytes(content.getvalue())

    def save(self, folder: Folder) -> Table:
        return self


class SparkTable(Table):
    """A Spark DataFrame, which is `frame`. Consecutive `map` steps run as one, in one Python worker."""

    spark: SparkSession

    def __init__(self, source: DataFrame, schema: pa.Schema | None = None, work: Work | None = None) -> None:
        from pyspark.sql.pandas.types import to_arrow_schema

        if schema is None:
            schema = pa.schema([field.with_nullable(True) for field in to_arrow_schema(source.schema)])
        self.spark, self.schema, self._source, self._work = source.sparkSession, schema, source, work

    @cached_property
    def frame(self) -> DataFrame:
        """The rows, not yet computed."""
        if self._work is None:
            return self._source
        ship_code(self.spark)
        work, names = self._work, self._source.columns
        source = self._source
        if any("." in name for name in names):  # PySpark would take a dot for a step into a struct
            source = source.toDF(*(f"c{number}" for number in range(len(names))))

        def work_by_name(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            return iter(work(batch.rename_columns(names) for batch in batches))

        return source.mapInArrow(work_by_name, spark_schema(self.schema))

    def map(self, work: Work, schema: pa.Schema) -> SparkTable:
        earlier = self._work or partial(_conform, schema=self.schema)
        return SparkTable(self._source, schema, lambda batches: _conform(work(earlier(batches)), schema))

    def repartition(self, count: int, *columns: str) -> Table:
        return SparkTable(self.frame.repartition(count, *columns), self.schema)

    def select(self, *columns: str) -> Table:
        return SparkTable(self.frame.select(*columns), pa.schema(map(self.schema.field, columns)))

    def union(self, other: Table) -> Table:
        assert isinstance(other, SparkTable)
        frame = self.frame.unionByName(other.frame, allowMissingColumns=True)
        return SparkTable(frame, pa.unify_schemas([self.schema, other.schema]))

    def sort(self, keys: Sequence[SortKey]) -> Table:
        from pyspark.sql import functions as F

        directions = {"ascending": F.asc_nulls_last, "descending": F.desc_nulls_last}
        return SparkTable(self.frame.orderBy(*(directions[direction](name) for name, direction in keys)), self.schema)

    def count(self) -> int:
        return self.frame.count()

    def count_by(self, column: str) -> dict[Any, int]:
        return dict(self.frame.groupBy(column).count().collect())

    def collect(self) -> pa.Table:
        # DataFrame.toArrow would do, but Spark 3.5 lacks it.
        def serialize(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            return (pa.record_batch({"batch": [batch.serialize().to_pybytes()]}) for batch in batches)

        serialized = self.map(serialize, pa.schema({"batch": pa.binary()}))
        batches = [pa.ipc.read_record_batch(bytes(row.batch), self.schema) for row in serialized.frame.collect()]
        return pa.Table.from_batches(batches, self.schema)

    def write(self, folder: Folder) -> None:
        self.frame.write.parquet(folder.uri)

    def save(self, folder: Folder) -> Table:
        self.write(folder)
        return read_parquet(self.spark, folder, self.schema)


def distribute(
    spark: SparkSession | None, items: Sequence[Item], work: Callable[[Item], Batches], schema: pa.Schema
) -> Table:
    """The rows that `work` yields, with one task for each item. Adaptive execution cannot merge such tasks."""

    def run(batches: Iterable[pa.RecordBatch]) -> Batches:
        for batch in batches:
            for number in batch["id"].to_pylist():
                yield from work(items[number])

    if spark is None:
        numbers = pa.table({"id": np.arange(len(items))})
        return LocalTable(*(numbers.slice(row, 1) for row in range(max(1, len(items))))).map(run, schema)
    return SparkTable(spark.range(len(items), numPartitions=max(1, len(items)))).map(run, schema)


def from_arrow(spark: SparkSession | None, rows: pa.Table) -> Table:
    """Rows that the driver holds, as a table of one partition."""
    return LocalTable(rows) if spark is None else distribute(spark, [rows], lambda part: [part], rows.schema)


def as_table(rows: Table | pa.Table | DataFrame) -> Table:
    """Rows as a `Table`, where they lie."""
    if isinstance(rows, Table):
        return rows
    return LocalTable(rows) if isinstance(rows, pa.Table) else SparkTable(rows)


def on_engine(spark: SparkSession | None, table: Table) -> Table:
    """The same rows on Spark or in this process. They pass through the driver if they have to move."""
    return table if (spark is None) == (table.spark is None) else from_arrow(spark, table.collect())


def read_parquet(spark: SparkSession | None, folder: Folder, schema: pa.Schema) -> Table:
    """The columns of `schema`, with their stored types, from a folder of Parquet files."""
    if spark is not None:
        return SparkTable(spark.read.schema(spark_schema(schema)).parquet(folder.pattern), schema)
    parts = (pq.ParquetFile(pa.BufferReader(file.read_bytes())).read(schema.names) for file in folder.data_files())
    return LocalTable(pa.Table.from_batches(_conform(parts, schema), schema))


def groups_of(rows: pa.Table, column: str) -> Iterator[tuple[int, pa.Table]]:
    """Each value of an integer column, in order, with its rows."""
    rows = rows.sort_by(column)
    for value, part in run_slices(rows[column].to_numpy()).items():
        yield value, rows[part]


def spark_schema(schema: pa.Schema) -> StructType:
    """The same columns in Spark's types."""
    from pyspark.sql.pandas.types import from_arrow_schema

    return from_arrow_schema(schema)


def _conform(parts: Batches, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
    """Spark takes columns by position and does not cast them. Empty batches are left out."""
    for part in parts:
        for batch in part.to_batches() if isinstance(part, pa.Table) else [part]:
            if len(batch):
                columns = [batch[field.name].cast(field.type) for field in schema]
                yield pa.RecordBatch.from_arrays(columns, schema=schema)
