"""Gets kglib's code and data files to the executors, once for each application."""

import hashlib
import uuid
import zipfile
from pathlib import Path
from weakref import WeakKeyDictionary

from pyspark import SparkContext
from pyspark.sql import SparkSession

import kglib
from kglib.cache import cache_folder
from kglib.io.locations import Location

_shipped: WeakKeyDictionary[SparkContext, set[str]] = WeakKeyDictionary()
PACKAGE = Path(kglib.__file__).parent


def package_files() -> list[Path]:
    return sorted(path for path in PACKAGE.rglob("*") if path.is_file() and "__pycache__" not in path.parts)


def code_fingerprint() -> str:
    """A hash of the installed package's files."""
    return hashlib.sha256(b"".join(path.read_bytes() for path in package_files())).hexdigest()[:20]


def code_archive() -> Path:
    """The installed package as a zip file, named after its contents."""
    archive = cache_folder() / f"kglib-{code_fingerprint()}.zip"
    if not archive.exists():
        partial = archive.with_suffix(f".{uuid.uuid4().hex}")
        with zipfile.ZipFile(partial, "w", strict_timestamps=False) as bundle:
            for path in package_files():
                bundle.write(path, path.relative_to(PACKAGE.parent))
        partial.replace(archive)
    return archive


def on_one_machine(spark: SparkSession) -> bool:
    """Whether tasks run beside the driver, and so see its files."""
    return str(spark.sparkContext.master).split("[")[0] == "local"


def ship_code(spark: SparkSession) -> None:
    """Call before any Python task, so that executors run the driver's kglib and need only its dependencies."""
    context = spark.sparkContext
    shipped = _shipped.setdefault(context, set())
    if "code" in shipped or on_one_machine(spark):
        return
    context.addPyFile(str(code_archive()))
    shipped.add("code")


def ship_files(spark: SparkSession, files: list[Location]) -> tuple[str, ...]:
    """Send files, whose names must differ whenever their contents do; returns the names for `SparkFiles.get`."""
    ship_code(spark)
    shipped = _shipped.setdefault(spark.sparkContext, set())
    for file in files:
        if file.name not in shipped:
            spark.sparkContext.addFile(file.escaped_uri)
            shipped.add(file.name)
    return tuple(file.name for file in files)
