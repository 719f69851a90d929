"""Small files and folders on local disk or any Hadoop file system. Local paths need no JVM."""

from __future__ import annotations

import copy
import errno
import json
import os
import re
import shutil
import uuid
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

PathLike = str | os.PathLike[str]
JAVA_ERRORS = {"FileNotFoundException": errno.ENOENT, "AccessControlException": errno.EACCES}


class Location(ABC):
    """A file or folder. `str()` is what a user would call it."""

    @property
    @abstractmethod
    def uri(self) -> str:
        """The address for Spark's writers: with a scheme, and not percent-encoded, as Hadoop's `Path` takes it."""

    @property
    @abstractmethod
    def escaped_uri(self) -> str:
        """The address for `addFile`, which parses it strictly."""

    @property
    def pattern(self) -> str:
        """The address for Spark's readers, which would expand a bracket or a star in it."""
        return re.sub(r"([\\*?\[\]{}])", r"\\\1", self.uri)

    @property
    def name(self) -> str:
        return self.uri.rsplit("/", 1)[-1]

    @abstractmethod
    def __truediv__(self, name: str) -> Location: ...

    @abstractmethod
    def exists(self) -> bool: ...

    @abstractmethod
    def is_folder(self) -> bool: ...

    @abstractmethod
    def children(self) -> list[Location]:
        """The entries of a folder, by name; none if it does not exist."""

    @abstractmethod
    def read_bytes(self) -> bytes: ...

    @abstractmethod
    def write_bytes(self, content: bytes) -> None:
        """Replace the file in one step, making its folder if need be."""

    @abstractmethod
    def move_to(self, target: Location) -> None:
        """Rename to a target that does not exist yet."""

    @abstractmethod
    def delete(self) -> None:
        """Remove the file or the whole folder, if it exists."""

    def read_json(self) -> Any:
        return json.loads(self.read_bytes())

    def write_json(self, value: Any) -> None:
        self.write_bytes(json.dumps(value, indent=2, ensure_ascii=False).encode() + b"\n")

    def data_files(self) -> list[Location]:
        """The files that Spark wrote here, in order, without its markers and checksums."""
        return [child for child in self.children() if not child.name.startswith(("_", "."))]


class LocalLocation(Location):
    def __init__(self, path: PathLike) -> None:
        self.path = Path(path)

    def __str__(self) -> str:
        return str(self.path)

    @property
    def uri(self) -> str:
        return f"file://{self.path.resolve()}"

    @property
    def escaped_uri(self) -> str:
        return self.path.resolve().as_uri()

    @property
    def name(self) -> str:
        return self.path.name

    def __truediv__(self, name: str) -> LocalLocation:
        return type(self)(self.path / name)

    def exists(self) -> bool:
        return self.path.exists()

    def is_folder(self) -> bool:
        return self.path.is_dir()

    def children(self) -> list[Location]:
        return [self / child.name for child in sorted(self.path.iterdir())] if self.path.is_dir() else []

    def read_bytes(self) -> bytes:
        return self.path.read_bytes()

    def write_bytes(self, content: bytes) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        partial = self.path.with_name(_partial_name(self.name))
        try:
            with partial.open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            partial.replace(self.path)
        finally:
            partial.unlink(missing_ok=True)

    def move_to(self, target: Location) -> None:
        assert isinstance(target, LocalLocation)
        self.path.rename(target.path)

    def delete(self) -> None:
        if self.path.is_dir() and not self.path.is_symlink():
            shutil.rmtree(self.path)
        else:
            self.path.unlink(missing_ok=True)


class VolumeLocation(LocalLocation):
    """In a Databricks volume. Python sees it as a mount on every node; the JVM does not, and needs its `dbfs:` name."""

    @property
    def uri(self) -> str:
        return f"dbfs:{self.path}"

    @property
    def escaped_uri(self) -> str:
        return quote(self.uri, safe=":/")


class HadoopLocation(Location):
    """Fails with the same `OSError`s as a local path."""

    def __init__(self, spark: SparkSession, path: str) -> None:
        self._context: Any = spark.sparkContext
        jvm: Any = self._context._jvm
        self._hadoop = jvm.org.apache.hadoop.fs
        self._configuration = spark._jsparkSession.sessionState().newHadoopConf()
        # Hadoop would take the start of a name such as run-02:00 for a scheme.
        self._path = self._hadoop.Path(path if re.match(r"/|[A-Za-z][\w+.-]*:/", path) else f"./{path}")
        with self._os_errors():
            self._files = self._path.getFileSystem(self._configuration)
        self._path = self._files.makeQualified(self._path)

    def __str__(self) -> str:
        return self.uri

    @property
    def uri(self) -> str:
        return self._path.toString()

    @property
    def escaped_uri(self) -> str:
        return self._path.toUri().toString()

    def __truediv__(self, name: str) -> HadoopLocation:
        child = copy.copy(self)
        child._path = self._hadoop.Path(f"{self.uri}/{name}")
        return child

    def exists(self) -> bool:
        with self._os_errors():
            return self._files.exists(self._path)

    def is_folder(self) -> bool:
        with self._os_errors():
            return self._files.isDirectory(self._path)

    def children(self) -> list[Location]:
        with self._os_errors():
            statuses = self._files.listStatus(self._path) if self.is_folder() else []
        return [self / name for name in sorted(status.getPath().getName() for status in statuses)]

    def read_bytes(self) -> bytes:
        with self._os_errors(), closing(self._files.open(self._path)) as stream:
            return bytes(self._context._jvm.org.apache.commons.io.IOUtils.toByteArray(stream))

    def write_bytes(self, content: bytes) -> None:
        if self._path.toUri().getScheme() not in ("hdfs", "viewfs"):
            # An object store shows an upload only once it is whole, and has no atomic rename.
            self._upload(self._path, content)
            return
        partial = self._hadoop.Path(self._path.getParent(), _partial_name(self.name))
        self._upload(partial, content)
        rename = getattr(self._hadoop, "Options$Rename")
        overwrite = self._context._gateway.new_array(rename, 1)
        overwrite[0] = rename.OVERWRITE
        with self._os_errors():
            files = self._hadoop.FileContext.getFileContext(self._path.toUri(), self._configuration)
            files.rename(partial, self._path, overwrite)

    def _upload(self, path: Any, content: bytes) -> None:
        with self._os_errors(), closing(self._files.create(path, True)) as stream:
            stream.write(content)

    def move_to(self, target: Location) -> None:
        with self._os_errors():
            # Hadoop would move into a folder that exists, and reports most failures only by its result.
            if target.exists() or not self._files.rename(self._path, self._hadoop.Path(target.uri)):
                raise OSError(errno.EIO, f"it cannot be renamed to {target}", self.uri)

    def delete(self) -> None:
        with self._os_errors():
            self._files.delete(self._path, True)

    @contextmanager
    def _os_errors(self) -> Iterator[None]:
        from py4j.protocol import Py4JJavaError

        try:
            yield
        except Py4JJavaError as error:
            cause = error.java_exception
            number = JAVA_ERRORS.get(cause.getClass().getSimpleName(), errno.EIO)
            raise OSError(number, (cause.getMessage() or cause.toString()).splitlines()[0], self.uri) from error


def _partial_name(name: str) -> str:
    return f".{name}.{uuid.uuid4().hex}.partial"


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
    return LocalLocation(re.sub(r"^file:(//)?", "", text))
