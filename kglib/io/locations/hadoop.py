"""Locations on HDFS and object stores, reached through the driver's JVM."""

from __future__ import annotations

import copy
import errno
import io
import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from kglib.io.locations.base import Location

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

JAVA_ERRORS = {"FileNotFoundException": errno.ENOENT, "AccessControlException": errno.EACCES}
ATOMIC_UPLOAD = ("s3", "s3a", "s3n", "gs")  # a file shows only once it is whole
ATOMIC_OVERWRITING_RENAME = ("hdfs", "viewfs")
# Elsewhere, as on ADLS, overwriting first empties the file, and a rename cannot overwrite. So the new content waits,
# whole, under a successor's name while the old file is deleted, and stands in for it until it has been renamed.
SUCCESSOR = re.compile(r"\.(.+)\.successor")


class HadoopLocation(Location):
    """On any file system that Hadoop's client can open."""

    def __init__(self, spark: SparkSession, path: str) -> None:
        self._context: Any = spark.sparkContext
        jvm: Any = self._context._jvm
        self.jvm, self._hadoop = jvm, jvm.org.apache.hadoop.fs
        self._configuration = spark._jsparkSession.sessionState().newHadoopConf()
        # Hadoop would take the start of a name such as run-02:00 for a scheme.
        self._path = self._hadoop.Path(path if re.match(r"/|[A-Za-z][\w+.-]*:/", path) else f"./{path}")
        with self._os_errors():
            self._files = self._path.getFileSystem(self._configuration)
        self._path = self._files.makeQualified(self._path)
        self._scheme = self._path.toUri().getScheme()

    def __str__(self) -> str:
        return self.uri

    @property
    def uri(self) -> str:
        return self._path.toString()

    def __truediv__(self, name: str) -> HadoopLocation:
        return self._at(self._hadoop.Path(f"{self.uri}/{name}"))

    def exists(self) -> bool:
        with self._os_errors():
            return any(self._files.exists(path) for path in self._versions())

    def is_folder(self) -> bool:
        with self._os_errors():
            return self._files.isDirectory(self._path)

    def children(self) -> list[Location]:
        with self._os_errors():
            statuses = self._files.listStatus(self._path) if self.is_folder() else []
        names = {_shown_name(status.getPath().getName()) for status in statuses}
        return [self / name for name in sorted(names)]

    def glob(self) -> list[Location]:
        with self._os_errors():
            matches: list[Location] = [
                self._at(status.getPath()) for status in self._files.globStatus(self._path) or []
            ]
        return sorted(matches, key=str)

    def size(self) -> int:
        with self._os_errors():
            return self._files.getFileStatus(self._path).getLen()

    def sizes(self) -> dict[str, int]:
        if not self.is_folder():
            return {}
        sizes, prefix = {}, self._path.toUri().getPath().rstrip("/") + "/"
        with self._os_errors():
            statuses = self._files.listFiles(self._path, True)
            while statuses.hasNext():
                status = statuses.next()
                sizes[status.getPath().toUri().getPath().removeprefix(prefix)] = status.getLen()
        return dict(sorted(sizes.items()))

    def open(self) -> IO[bytes]:
        return io.BufferedReader(_JavaStream(self), 2**16)

    def read_bytes(self) -> bytes:
        *earlier, last = self._versions()
        for path in earlier:
            with suppress(FileNotFoundError):
                return self._read(path)
        return self._read(last)

    def write_bytes(self, content: bytes) -> None:
        if self._scheme in ATOMIC_UPLOAD:
            self._write(self._path, content)
            return
        partial = self._sibling(self._partial_name())
        self._write(partial, content)
        with self._os_errors():
            if self._scheme in ATOMIC_OVERWRITING_RENAME:
                self._replace_by_rename(partial)
            else:
                self._replace_through_successor(partial)

    def download(self, target: Path) -> None:
        with self.java_input() as source, closing(self.jvm.java.io.FileOutputStream(str(target))) as output:
            self.jvm.org.apache.commons.io.IOUtils.copyLarge(source, output)

    def sha256(self, start: int) -> str:
        with self.java_input() as stream:
            stream.seek(start)
            return self.jvm.org.apache.commons.codec.digest.DigestUtils.sha256Hex(stream)

    def move_to(self, target: Location) -> None:
        with self._os_errors():
            if target.exists():  # Hadoop would move into a folder that exists
                raise OSError(errno.EEXIST, f"it cannot be renamed to {target}", self.uri)
            self._rename(self._path, self._hadoop.Path(target.uri))

    def delete(self) -> None:
        with self._os_errors():
            for path in self._versions()[-2:]:  # the successor first, or it would stand in for the deleted file
                self._files.delete(path, True)

    @contextmanager
    def java_input(self) -> Iterator[Any]:
        """The file as a Java `InputStream`."""
        with self._os_errors(), closing(self._files.open(self._path)) as stream:
            yield stream

    @contextmanager
    def java_output(self) -> Iterator[Any]:
        """A Java `OutputStream` that overwrites the file, not atomically."""
        with self._os_errors(), closing(self._files.create(self._path, True)) as stream:
            yield stream

    def _at(self, path: Any) -> HadoopLocation:
        other = copy.copy(self)
        other._path = path
        return other

    def _sibling(self, name: str) -> Any:
        return self._hadoop.Path(f"{self.uri.rpartition('/')[0]}/{name}")

    def _successor(self) -> Any:
        return self._sibling(f".{self.name}.successor")

    def _versions(self) -> list[Any]:
        """Where to look for the file, in order. The successor may be renamed between two looks."""
        if self._scheme in ATOMIC_UPLOAD + ATOMIC_OVERWRITING_RENAME or self._path.isRoot():
            return [self._path]
        return [self._path, self._successor(), self._path]

    def _read(self, path: Any) -> bytes:
        with self._os_errors(), closing(self._files.open(path)) as stream:
            return bytes(self.jvm.org.apache.commons.io.IOUtils.toByteArray(stream))

    def _write(self, path: Any, content: bytes) -> None:
        with self._os_errors(), closing(self._files.create(path, True)) as stream:
            stream.write(content)

    def _rename(self, source: Any, target: Any) -> None:
        if not self._files.rename(source, target):  # Hadoop reports most failures only by this result
            raise OSError(errno.EIO, f"it cannot be renamed to {target.toString()}", source.toString())

    def _replace_by_rename(self, partial: Any) -> None:
        rename = getattr(self._hadoop, "Options$Rename")
        overwrite = self._context._gateway.new_array(rename, 1)
        overwrite[0] = rename.OVERWRITE
        files = self._hadoop.FileContext.getFileContext(self._path.toUri(), self._configuration)
        files.rename(partial, self._path, overwrite)

    def _replace_through_successor(self, partial: Any) -> None:
        successor = self._successor()
        if self._files.exists(successor):  # an earlier writer died: finish its work
            self._promote(successor)
        self._rename(partial, successor)
        self._promote(successor)

    def _promote(self, successor: Any) -> None:
        self._files.delete(self._path, False)
        self._rename(successor, self._path)

    @contextmanager
    def _os_errors(self) -> Iterator[None]:
        from py4j.protocol import Py4JJavaError

        try:
            yield
        except Py4JJavaError as error:
            cause = error.java_exception
            number = JAVA_ERRORS.get(cause.getClass().getSimpleName(), errno.EIO)
            raise OSError(number, (cause.getMessage() or cause.toString()).splitlines()[0], self.uri) from error


class _JavaStream(io.RawIOBase):
    def __init__(self, file: HadoopLocation) -> None:
        self._cleanup = ExitStack()
        self._file, self._size, self._position = file, file.size(), 0
        self._stream = self._cleanup.enter_context(file.java_input())

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + {os.SEEK_SET: 0, os.SEEK_CUR: self._position, os.SEEK_END: self._size}[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        length = max(0, min(len(buffer), self._size - self._position))
        if length:
            with self._file._os_errors():
                self._stream.seek(self._position)
                buffer[:length] = self._file.jvm.org.apache.commons.io.IOUtils.toByteArray(self._stream, length)
        self._position += length
        return length

    def close(self) -> None:
        self._cleanup.close()
        super().close()


def _shown_name(name: str) -> str:
    successor = SUCCESSOR.fullmatch(name)
    return successor[1] if successor else name
