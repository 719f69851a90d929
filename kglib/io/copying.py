"""Copies a part of a run."""

from pyspark.sql import SparkSession

from kglib.io.locations import Location
from kglib.io.readers.files import hadoop_path


def copy_folder(spark: SparkSession, source: Location, target: Location) -> None:
    """Stream a folder, between any two file systems, to a target that does not exist yet."""
    (origin_files, origin), (target_files, destination) = (hadoop_path(spark, end.uri) for end in (source, target))
    utilities = spark.sparkContext._jvm.org.apache.hadoop.fs.FileUtil  # type: ignore[union-attr]
    utilities.copy(origin_files, origin, target_files, destination, False, target_files.getConf())
