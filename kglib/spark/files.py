"""How a task finds a stored table's files."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from kglib.io.locations import LocalLocation, Location, VolumeLocation

if TYPE_CHECKING:
    from pyspark.sql import SparkSession


@dataclass(frozen=True)
class Files:
    """A table's files as a task finds them: shipped by Spark, or in place if every task sees their folder."""

    names: tuple[str, ...] = ()
    shipped: bool = False

    @classmethod
    def of(cls, folder: Location, spark: SparkSession | None) -> Files:
        files = folder.data_files()
        if spark is not None:
            from kglib.spark.shipping import on_one_machine, ship_code, ship_files

            ship_code(spark)
            mounted = LocalLocation if on_one_machine(spark) else VolumeLocation
            if not isinstance(folder, mounted):
                return cls(ship_files(spark, files), shipped=True)
        return cls(tuple(str(Path(str(file)).resolve()) for file in files))

    @property
    def paths(self) -> tuple[str, ...]:
        if not self.shipped:
            return self.names
        from pyspark import SparkFiles

        return tuple(map(SparkFiles.get, self.names))
