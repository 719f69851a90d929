"""Streams files of any size between any two file systems.

Python copies what it can open, and so all that lies in a Databricks volume, which JVM libraries are not promised to
open. The rest is copied inside the JVM, since bytes cross from there to Python slowly.
"""

import shutil
import tempfile
from collections.abc import Sequence
from contextlib import AbstractContextManager, closing
from pathlib import Path
from typing import Any

from kglib.io.locations import HadoopLocation, LocalLocation, Location, VolumeLocation


def copy_files(source: Location, target: Location) -> None:
    """Copy a folder's files, at any depth, to a folder that does not exist yet. Hadoop's checksums are left out."""
    for name in source.sizes():
        if not Path(name).match(".*.crc"):
            join_files([source / name], target / name)


def join_files(sources: Sequence[Location], target: Location, header: bytes = b"") -> None:
    """Write the header and then each source to one new file, not atomically."""
    if isinstance(target, HadoopLocation):
        _join_in_jvm(sources, target, header)
        return
    assert isinstance(target, LocalLocation)
    target.path.parent.mkdir(parents=True, exist_ok=True)
    with target.path.open("wb") as output, tempfile.TemporaryDirectory() as scratch:
        output.write(header)
        for source in sources:
            path = source.path if isinstance(source, LocalLocation) else _downloaded(source, scratch)
            with path.open("rb") as stream:
                shutil.copyfileobj(stream, output)


def _join_in_jvm(sources: Sequence[Location], target: HadoopLocation, header: bytes) -> None:
    with target.java_output() as output, tempfile.TemporaryDirectory() as scratch:
        output.write(header)
        for source in sources:
            with _java_input(target.jvm, source, scratch) as stream:
                target.jvm.org.apache.commons.io.IOUtils.copyLarge(stream, output)


def _java_input(jvm: Any, source: Location, scratch: str) -> AbstractContextManager[Any]:
    if isinstance(source, HadoopLocation):
        return source.java_input()
    assert isinstance(source, LocalLocation)
    path = _downloaded(source, scratch) if isinstance(source, VolumeLocation) else source.path.resolve()
    return closing(jvm.java.io.FileInputStream(str(path)))


def _downloaded(source: Location, scratch: str) -> Path:
    path = Path(scratch, "file")
    source.download(path)
    return path
