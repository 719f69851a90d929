"""Files and folders on local disk or any Hadoop file system, behind one interface. Local paths need no JVM."""

from __future__ import annotations

import os
import re
from typing import TYPE_CHECKING

from kglib.io.locations.base import Location, PathLike
from kglib.io.locations.hadoop import HadoopLocation
from kglib.io.locations.local import LocalLocation, VolumeLocation

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

__all__ = ["HadoopLocation", "LocalLocation", "Location", "PathLike", "VolumeLocation", "locate"]


def locate(path: PathLike | Location, spark: SparkSession | None = None) -> Location:
    """Resolve a path as Spark would: without a scheme it lies on the session's default file system."""
    if isinstance(path, Location):
        return path
    text = os.fspath(path)
    if "DATABRICKS_RUNTIME_VERSION" in os.environ and text.removeprefix("dbfs:").startswith("/Volumes/"):
        return VolumeLocation(text.removeprefix("dbfs:"))
    if spark is not None:
        remote = HadoopLocation(spark, text)
        if not remote.uri.startswith("file:"):
            return remote
    return LocalLocation(re.sub(r"^file:(//|(?=/))", "", text))
