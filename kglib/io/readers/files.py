"""Finds the files behind a path, folder or glob, and opens them, on local disk or any Hadoop file system."""

from __future__ import annotations

import bz2
import lzma
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import IO, TYPE_CHECKING, Any

import pyarrow as pa
from isal import igzip, isal_zlib

from kglib.errors import InputError, did_you_mean
from kglib.io.locations import LocalLocation, Location, PathLike, locate

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

UNPACKERS: dict[str, Any] = {
    "gz": igzip.open,
    "bz2": bz2.open,
    "xz": lzma.open,
    "zst": lambda stream: pa.CompressedInputStream(stream, "zstd"),
}
UNPACKING_ERRORS: tuple[Any, ...] = (EOFError, isal_zlib.error, lzma.LZMAError, OSError)
COMPRESSION_RATIO = 8
DAMAGED = "is cut off or damaged; copy or download it again"


@dataclass(frozen=True)
class InputFile:
    """A file to read, with its size as stored."""

    location: Location
    size: int

    def __str__(self) -> str:
        return str(self.location)

    @property
    def compression(self) -> str:
        """A key of `UNPACKERS`, or nothing."""
        suffix = self.location.name.lower().rpartition(".")[2]
        return suffix if suffix in UNPACKERS else ""

    @property
    def extension(self) -> str:
        """The last suffix in lower case, after that of any compression."""
        return self.location.name.lower().removesuffix(f".{self.compression}").rpartition(".")[2]

    @property
    def text_size(self) -> int:
        """A guess at the size once unpacked."""
        return self.size * (COMPRESSION_RATIO if self.compression else 1)

    def peek(self, position: int, length: int) -> bytes:
        """A few of the stored bytes."""
        with reading(self, unpack=False) as stream:
            stream.seek(position)
            return stream.read(length)


@contextmanager
def reading(file: InputFile, unpack: bool = True) -> Iterator[IO[bytes]]:
    """The file's text. A failure to open or unpack it is an `InputError`."""
    with ExitStack() as stack:
        try:
            stream: Any = stack.enter_context(file.location.open())
        except OSError as error:
            raise InputError(f"Cannot read {file}: {error.strerror}; check its path and permissions.") from None
        if unpack and file.compression:
            stream = stack.enter_context(UNPACKERS[file.compression](stream))
        try:
            yield stream
        except UNPACKING_ERRORS as error:
            if getattr(error, "errno", None):  # from the disk, which may be the one that the caller writes to
                raise
            raise InputError(f"{file} {DAMAGED} ({error}).") from None


def find_roots(spark: SparkSession | None, path: PathLike | Location) -> list[Location]:
    """The file or folder at a path, else all that match it as a glob."""
    if not str(path):
        raise InputError("An input's path is empty; name a file or a folder.")
    location = locate(path, spark)
    if location.exists():
        return [location]
    if matches := [match for match in location.glob() if not match.name.startswith(("_", "."))]:
        return matches
    siblings = LocalLocation(location.path.parent).children() if isinstance(location, LocalLocation) else []
    hint = did_you_mean(location.name, [sibling.name for sibling in siblings])
    raise InputError(f"There is no file or folder at {str(path)!r}; check the path.{hint}")


def _list_files(root: Location) -> list[InputFile]:
    """The files at or below a location, by name, without those that Spark would skip."""
    if not root.is_folder():
        if isinstance(root, LocalLocation) and not root.path.is_file():
            raise InputError(f"{root} is a pipe, a device or a broken link; save the data in a file and name that.")
        return [InputFile(root, root.size())]
    if (root / "_delta_log").exists():
        raise InputError(f"{root} is a Delta table, whose files hold deleted rows too; use table:delta.`{root}`.")
    # One listing gives all the sizes, since each request is slow on an object store.
    sizes, files = root.sizes(), []
    for child in root.data_files():
        files += [InputFile(child, sizes[child.name])] if child.name in sizes else _list_files(child)
    return files


def find_files(spark: SparkSession | None, path: PathLike | Location) -> list[InputFile]:
    """The files of a path, folder or glob."""
    return [file for root in find_roots(spark, path) for file in _list_files(root)]


def are_parquet(files: list[InputFile]) -> bool:
    """Judged by the first file that is not empty."""
    first = next((file for file in files if file.size), None)
    return first is not None and (first.extension == "parquet" or first.peek(0, 5) == b"PAR1\x15")
