"""Locations that Python opens by itself."""

from __future__ import annotations

import glob
import os
import re
import shutil
from pathlib import Path
from typing import IO

from kglib.io.locations.base import Location, PathLike


class LocalLocation(Location):
    """On this machine's disk."""

    def __init__(self, path: PathLike) -> None:
        self.path = Path(path)

    def __str__(self) -> str:
        return str(self.path)

    @property
    def uri(self) -> str:
        return f"file://{self.path.resolve()}"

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

    def glob(self) -> list[Location]:
        # Hadoop's own matching fails in a folder where any name has a colon.
        pattern = re.sub(r"\\(.)", lambda escape: glob.escape(escape[1]), str(self.path).replace("[^", "[!"))
        matches = {match for choice in _expand_braces(pattern) for match in glob.glob(choice)}  # noqa: PTH207 (absolute)
        return [type(self)(match) for match in sorted(matches)]

    def size(self) -> int:
        return self.path.stat().st_size

    def sizes(self) -> dict[str, int]:
        files = sorted(path for path in self.path.rglob("*") if path.is_file())
        return {file.relative_to(self.path).as_posix(): file.stat().st_size for file in files}

    def open(self) -> IO[bytes]:
        return self.path.open("rb")

    def read_bytes(self) -> bytes:
        return self.path.read_bytes()

    def write_bytes(self, content: bytes) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        partial = self.path.with_name(self._partial_name())
        try:
            with partial.open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            partial.replace(self.path)
        finally:
            partial.unlink(missing_ok=True)

    def download(self, target: Path) -> None:
        shutil.copyfile(self.path, target)

    def move_to(self, target: Location) -> None:
        assert isinstance(target, LocalLocation)
        self.path.rename(target.path)

    def delete(self) -> None:
        if self.path.is_dir() and not self.path.is_symlink():
            shutil.rmtree(self.path)
        else:
            self.path.unlink(missing_ok=True)

    def mounted_path(self, on_cluster: bool) -> Path | None:
        return None if on_cluster else self.path.resolve()


class VolumeLocation(LocalLocation):
    """In a Databricks volume. Python sees it as a mount on every node; Spark needs its `dbfs:` name."""

    @property
    def uri(self) -> str:
        return f"dbfs:{self.path}"

    def mounted_path(self, on_cluster: bool) -> Path:
        return self.path


def _expand_braces(pattern: str) -> list[str]:
    group = re.fullmatch(r"(.*)\{([^{}]*)\}(.*)", pattern)
    if group is None:
        return [pattern]
    before, choices, after = group.groups()
    return [expanded for choice in choices.split(",") for expanded in _expand_braces(before + choice + after)]
