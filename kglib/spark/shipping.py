"""Gets kglib's code and data files to the executors, once for each application.

Every new executor fetches each file that was ever added, and fails all of its tasks if one is gone. So Spark is only
given copies in the driver's own folder for such files, which lasts as long as the application and no longer.
"""

from __future__ import annotations

import hashlib
import re
import shutil
import threading
import uuid
import zipfile
from pathlib import Path
from typing import TYPE_CHECKING, Protocol
from weakref import WeakKeyDictionary, WeakSet

import kglib
from kglib.cache import cache_folder

if TYPE_CHECKING:
    from pyspark import SparkContext
    from pyspark.sql import SparkSession

PACKAGE = Path(kglib.__file__).parent
_has_code: WeakSet[SparkContext] = WeakSet()
_shipped_names: WeakKeyDictionary[SparkContext, set[str]] = WeakKeyDictionary()
_shipping = threading.Lock()


class StoredFile(Protocol):
    """A file whose content never changes."""

    @property
    def uri(self) -> str:
        """Its address."""

    def mounted_path(self, on_cluster: bool) -> Path | None:
        """The path at which tasks can open it in place, if there is one."""

    def download(self, target: Path) -> None:
        """Copy it to this machine's disk."""


def _package_files() -> list[Path]:
    return sorted(path for path in PACKAGE.rglob("*") if path.is_file() and "__pycache__" not in path.parts)


def code_fingerprint() -> str:
    """A hash of the installed package's files."""
    return hashlib.sha256(b"".join(path.read_bytes() for path in _package_files())).hexdigest()[:20]


def code_archive() -> Path:
    """The installed package as a zip file, named after its contents."""
    archive = cache_folder() / f"kglib-{code_fingerprint()}.zip"
    if not archive.exists():
        partial = archive.with_suffix(f".{uuid.uuid4().hex}")
        with zipfile.ZipFile(partial, "w", strict_timestamps=False) as bundle:
            for path in _package_files():
                bundle.write(path, path.relative_to(PACKAGE.parent))
        partial.replace(archive)
    return archive


def on_one_machine(spark: SparkSession) -> bool:
    """Whether tasks run beside the driver, and so see its files."""
    return str(spark.sparkContext.master).split("[")[0] == "local"


def ship_code(spark: SparkSession) -> None:
    """Call before any Python task, so that executors run the driver's kglib and need only its dependencies."""
    with _shipping:
        if spark.sparkContext not in _has_code and not on_one_machine(spark):
            spark.sparkContext.addPyFile(shutil.copy(code_archive(), str(_driver_folder())))
            _has_code.add(spark.sparkContext)


def ship_file(spark: SparkSession, file: StoredFile) -> str:
    """Send a file to the executors; returns its name for `SparkFiles.get`."""
    # Shipped files share one folder. The end of the address stays in the name, for messages about a damaged file.
    readable = re.sub(r"[^A-Za-z0-9.]", "-", file.uri)[-120:]
    name = f"kglib-{hashlib.sha256(file.uri.encode()).hexdigest()[:20]}-{readable}"
    with _shipping:
        shipped = _shipped_names.setdefault(spark.sparkContext, set())
        if name not in shipped:
            copy = _driver_folder() / name
            file.download(copy)
            spark.sparkContext.addFile(copy.as_uri())
            shipped.add(name)
    return name


def _driver_folder() -> Path:
    """`addFile` would copy each file to this folder in any case."""
    from pyspark import SparkFiles

    return Path(SparkFiles.getRootDirectory())
