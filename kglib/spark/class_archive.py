"""Class-data sharing for local Spark: the JVM maps Spark's classes from one file instead of parsing 250 jars.

The first job that succeeds lists the classes it loaded, and the archive is then built from that list in the background.
"""

import atexit
import hashlib
import os
import subprocess
from functools import cache
from pathlib import Path

from pyspark.sql import SparkSession

from kglib.cache import cache_folder
from kglib.spark.java import check_java, find_java, spark_home

LEAST_JAVA = 17
ARCHIVES_KEPT = 4  # about 200 MB for each environment that shares the cache
# Renamed only when whole, since a JVM that maps half an archive crashes.
BUILD = 'nice "$1" -Xshare:dump -cp "$2" -XX:SharedClassListFile="$3" -XX:SharedArchiveFile="$4.$$" && mv "$4.$$" "$4"'


@cache
def _archive() -> Path:
    """An archive fits one Java and one set of jars."""
    files = [find_java().resolve(), *sorted((spark_home() / "jars").glob("*.jar"))]
    identity = repr([(file, file.stat().st_mtime) for file in files])
    folder = cache_folder() / "classes"
    folder.mkdir(exist_ok=True)
    return folder / f"{hashlib.sha256(identity.encode()).hexdigest()[:20]}.jsa"


def _own_list() -> Path:
    return _archive().with_suffix(f".{os.getpid()}")


def java_options() -> list[str]:
    """Use the archive if there is one; list the classes if nobody has yet."""
    if check_java() < LEAST_JAVA:
        return []
    if _archive().exists():
        return [f"-XX:SharedArchiveFile={_archive()}", "-Xshare:auto", "-Xlog:cds*=off"]
    if _archive().with_suffix(".list").exists():
        return []
    atexit.register(_own_list().unlink, missing_ok=True)
    return [f"-XX:DumpLoadedClassList={_own_list()}"]


def build_in_background(spark: SparkSession) -> None:
    """Start the build if this process listed the classes. It is tried once; without it Spark only starts slower."""
    listed = _archive().with_suffix(".list")
    if listed.exists() or not _own_list().exists():
        return
    for old in sorted(listed.parent.glob("*.list"), key=os.path.getmtime)[: 1 - ARCHIVES_KEPT]:
        for file in listed.parent.glob(f"{old.stem}.*"):  # with the lists of processes that were killed
            file.unlink(missing_ok=True)
    # The JVM is still writing, so the last line may be cut short.
    listed.write_bytes(_own_list().read_bytes().rpartition(b"\n")[0] + b"\n")
    class_path = spark.sparkContext._jvm.System.getProperty("java.class.path")  # type: ignore[union-attr]
    command = ["sh", "-c", BUILD, "sh", *map(str, [find_java(), class_path, listed, _archive()])]
    nowhere = subprocess.DEVNULL
    subprocess.Popen(command, stdin=nowhere, stdout=nowhere, stderr=nowhere, start_new_session=True)
