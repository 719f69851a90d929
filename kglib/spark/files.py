"""How a task finds a stored table's files, and where it may unpack them."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from kglib.spark.shipping import StoredFile, on_one_machine, ship_code, ship_file

if TYPE_CHECKING:
    from pyspark.sql import SparkSession


class StoredFolder(Protocol):
    """A folder that Spark wrote."""

    def data_files(self) -> Sequence[StoredFile]:
        """Its files, in order."""


@dataclass(frozen=True)
class Files:
    """A table's files as a task finds them: shipped by Spark, or in place if every task sees their folder."""

    names: tuple[str, ...] = ()
    shipped: bool = False

    @classmethod
    def of(cls, table: StoredFolder | Sequence[StoredFile], spark: SparkSession | None) -> Files:
        """Make a folder's files, or the listed ones, ready for the session's tasks, or else for this process."""
        files = table if isinstance(table, Sequence) else table.data_files()
        on_cluster = spark is not None and not on_one_machine(spark)
        if spark is not None:
            ship_code(spark)
        paths = [file.mounted_path(on_cluster) for file in files]
        if None not in paths:
            return cls(tuple(map(str, paths)))
        assert spark is not None, "only a session can open a remote file"
        return cls(tuple(ship_file(spark, file) for file in files), shipped=True)

    @property
    def paths(self) -> tuple[str, ...]:
        """The files on the machine that asks."""
        if not self.shipped:
            return self.names
        from pyspark import SparkFiles

        return tuple(map(SparkFiles.get, self.names))


def unpacking_folder() -> Path:
    """Where a Spark task, or its driver, unpacks indexes: in Spark's local folders, so removed with the application."""
    from pyspark import SparkFiles, TaskContext

    if TaskContext.get() is None:
        return Path(SparkFiles.getRootDirectory(), "kglib-indexes")
    # Spark names the executor's own folder on each disk. YARN and standalone workers make those inside one folder for
    # the application, which the host's executors share. Elsewhere the parent is shared with other applications.
    executor_folder = min(map(Path, os.environ["SPARK_LOCAL_DIRS"].split(",")))
    has_application_folder = "CONTAINER_ID" in os.environ or "SPARK_EXECUTOR_DIRS" in os.environ
    return (executor_folder.parent if has_application_folder else executor_folder) / "kglib-indexes"
