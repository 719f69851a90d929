"""Records the files of a folder when they are written, so that a missing, cut or edited one is noticed later."""

import zlib
from collections.abc import Iterator
from typing import NamedTuple

from kglib.io.locations import LocalLocation, Location

# The driver must not read a large graph, so its Parquet files rely on their sizes and on their pages' own checksums.
CHECKSUMMED_PARQUET_BYTES = 64 << 20  # in the whole folder
CHECKSUMMED_REMOTE_BYTES = 16 << 20  # in one text file, which comes through the JVM
CHUNK_BYTES = 1 << 20


class FileRecord(NamedTuple):
    """What is known of one file. `checksum` is its CRC-32, or None if reading it would cost too much."""

    size: int
    checksum: int | None


Record = dict[str, FileRecord]
"""By each file's path inside the folder."""


def record_files(folder: Location) -> Record:
    """The data files at any depth of a folder, without Spark's markers and other hidden files."""
    sizes = folder.sizes()
    names = list(_data_files(folder, "", sizes))
    total = sum(sizes[name] for name in names)

    def is_cheap(name: str) -> bool:
        is_local = isinstance(folder, LocalLocation)
        if name.endswith(".parquet"):
            return is_local and total <= CHECKSUMMED_PARQUET_BYTES
        return is_local or sizes[name] <= CHECKSUMMED_REMOTE_BYTES

    return {name: FileRecord(sizes[name], checksum(folder / name) if is_cheap(name) else None) for name in names}


def _data_files(folder: Location, prefix: str, sizes: dict[str, int]) -> Iterator[str]:
    for child in folder.data_files():
        if prefix + child.name in sizes:
            yield prefix + child.name
        else:
            yield from _data_files(child, f"{prefix}{child.name}/", sizes)


def checksum(file: Location) -> int:
    """The CRC-32 of a file."""
    if not isinstance(file, LocalLocation):
        return zlib.crc32(file.read_bytes())
    value = 0
    with file.path.open("rb") as stream:
        while chunk := stream.read(CHUNK_BYTES):
            value = zlib.crc32(chunk, value)
    return value


def parse_record(stored: dict[str, list[int]]) -> Record:
    """A record as JSON gave it back."""
    return {name: FileRecord(*entry) for name, entry in stored.items()}


def difference(written: FileRecord, found: FileRecord | None) -> str | None:
    """How a file differs from what was written, as the rest of a sentence; None if it does not."""
    if found is None:
        return "is missing"
    if found.size != written.size:
        return f"has {found.size:,} bytes where kglib wrote {written.size:,}"
    if None not in (found.checksum, written.checksum) and found.checksum != written.checksum:
        return "differs from what kglib wrote"
    return None


def modified_after(file: Location, other: Location) -> bool:
    """Whether a local file is clearly newer than another: the only sign of an edit where no record was kept."""
    if not (isinstance(file, LocalLocation) and isinstance(other, LocalLocation)):
        return False
    return file.path.stat().st_mtime > other.path.stat().st_mtime + 2  # a copy stamps files in any order
