"""Files and folders on local disk or any Hadoop file system, behind one interface. Local paths need no JVM."""

from __future__ import annotations

import os
import re
from typing import TYPE_CHECKING

from kglib.errors import OutputError
from kglib.io.locations.base import Location, PathLike
from kglib.io.locations.hadoop import HadoopLocation
from kglib.io.locations.local import LocalLocation, VolumeLocation

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

__all__ = [
    "HadoopLocation",
    "LocalLocation",
    "Location",
    "PathLike",
    "VolumeLocation",
    "is_remote",
    "locate",
    "locate_output",
]


def is_remote(path: str) -> bool:
    """Whether the path names a file system that only Hadoop can open."""
    return re.match(r"(?!file:)[A-Za-z][\w+.-]*:/", path) is not None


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


def locate_output(path: PathLike | Location, spark: SparkSession | None) -> Location:
    """Like `locate`, but with no session a remote address is refused, not taken for a local folder's name."""
    location = locate(path, spark)
    if isinstance(location, LocalLocation) and is_remote(str(path)) and not isinstance(location, VolumeLocation):
        raise OutputError(f"Writing to {path} needs Spark; open the run with Model.load(spark, path).")
    return location
