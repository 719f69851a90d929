"""What a file or folder can do, wherever it lies."""

from __future__ import annotations

import hashlib
import json
import os
import re
import uuid
from abc import ABC, abstractmethod
from pathlib import Path
from typing import IO, Any

PathLike = str | os.PathLike[str]
DATABRICKS_TRANSACTION = re.compile(r"-tid-(\d+)-")


class Location(ABC):
    """A file or folder. `str()` is what a user would call it. Every failure is an `OSError`."""

    @property
    @abstractmethod
    def uri(self) -> str:
        """The address for Spark's writers: with a scheme, and not percent-encoded, as Hadoop's `Path` takes it."""

    @property
    def pattern(self) -> str:
        """The address for Spark's readers, which would expand a bracket or a star in it."""
        return re.sub(r"([\\*?\[\]{}])", r"\\\1", self.uri)

    @property
    def name(self) -> str:
        """The last part of the path."""
        return self.uri.rsplit("/", 1)[-1]

    @abstractmethod
    def __truediv__(self, name: str) -> Location: ...

    @abstractmethod
    def exists(self) -> bool:
        """Whether there is a file or a folder here."""

    @abstractmethod
    def is_folder(self) -> bool:
        """Whether there is a folder here."""

    @abstractmethod
    def children(self) -> list[Location]:
        """The entries of a folder, by name; none if it does not exist."""

    @abstractmethod
    def glob(self) -> list[Location]:
        """What matches this path as a pattern with `*`, `?`, `[a-z]`, `[^a]` and `{a,b}`, by name."""

    @abstractmethod
    def size(self) -> int:
        """The bytes of a file."""

    @abstractmethod
    def sizes(self) -> dict[str, int]:
        """The bytes of each file at any depth in a folder, by its relative path; none if it does not exist."""

    @abstractmethod
    def open(self) -> IO[bytes]:
        """A seekable stream of a file's bytes."""

    @abstractmethod
    def read_bytes(self) -> bytes:
        """All of a small file."""

    @abstractmethod
    def write_bytes(self, content: bytes) -> None:
        """Replace a small file, making its folder if need be. A reader gets all of the old content or of the new."""

    @abstractmethod
    def download(self, target: Path) -> None:
        """Copy a file of any size to this machine's disk."""

    @abstractmethod
    def move_to(self, target: Location) -> None:
        """Rename to a target that does not exist yet."""

    @abstractmethod
    def delete(self) -> None:
        """Remove the file or the whole folder, if it exists."""

    def mounted_path(self, on_cluster: bool) -> Path | None:
        """The path at which tasks can open this in place, if there is one."""
        return None

    def sha256(self, start: int) -> str:
        """The hash of a file's bytes from a position on."""
        with self.open() as stream:
            stream.seek(start)
            return hashlib.file_digest(stream, "sha256").hexdigest()  # type: ignore[call-overload]

    def read_json(self) -> Any:
        """The value in a JSON file."""
        return json.loads(self.read_bytes())

    def write_json(self, value: Any) -> None:
        """Replace a JSON file, as `write_bytes` does."""
        self.write_bytes(json.dumps(value, indent=2, ensure_ascii=False).encode() + b"\n")

    def data_files(self) -> list[Location]:
        """The entries that Spark would read here, by name: no markers, no checksums, and nothing uncommitted."""
        children = {child.name: child for child in self.children()}
        ignored = _uncommitted(children)
        return [child for name, child in children.items() if not name.startswith(("_", ".")) and name not in ignored]

    def _partial_name(self) -> str:
        return f".{self.name}.{uuid.uuid4().hex}.partial"


def _uncommitted(children: dict[str, Location]) -> set[str]:
    """Databricks leaves the files of failed tasks, and overwritten ones, in place. Only its markers tell them apart."""
    commits = [child.read_json() for name, child in children.items() if re.fullmatch(r"_committed_\d+", name)]
    added = {name for commit in commits for name in commit.get("added", [])}
    ignored = {name for commit in commits for name in commit.get("removed", [])}
    for name in children.keys() - added:
        transaction = DATABRICKS_TRANSACTION.search(name)
        if transaction and (f"_started_{transaction[1]}" in children or f"_committed_{transaction[1]}" in children):
            ignored.add(name)
    return ignored
