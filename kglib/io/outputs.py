"""Writes result folders without ever replacing a file that kglib did not write."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager

from kglib.errors import OutputError
from kglib.io.locations import Location

MARKER = "_kglib.json"
STAGING = "_kglib-staging-"


def check_writable(folder: Location) -> list[str]:
    """Refuse a folder that holds anything but an earlier result; returns the names of that result's files."""
    if folder.exists() and not folder.is_folder():
        raise OutputError(f"{folder} is a file; name a new or empty folder for the output.")
    names = [child.name for child in folder.children()]
    ours = (folder / MARKER).read_json()["files"] if MARKER in names else []
    foreign = [name for name in names if name not in ours and not name.startswith((MARKER, STAGING, "."))]
    if foreign:
        raise OutputError(
            f"{folder} holds {foreign[0]!r}, which kglib did not write there; name a new or empty folder instead."
        )
    return [name for name in names if name in ours or name.startswith(STAGING)]


@contextmanager
def replacing(folder: Location) -> Iterator[Location]:
    """Yield a staging folder whose files replace the folder's earlier result once the block has succeeded."""
    earlier = check_writable(folder)
    staging = folder / f"{STAGING}{uuid.uuid4().hex}"
    try:
        yield staging
        fresh = staging.data_files()
        names = [file.name for file in fresh]
        # Listing both generations first lets a rerun clean up after a crash between these steps.
        (folder / MARKER).write_json({"format": 1, "files": earlier + names})
        for name in earlier:
            (folder / name).delete()
        for file in fresh:
            file.move_to(folder / file.name)
        (folder / MARKER).write_json({"format": 1, "files": names})
    finally:
        staging.delete()


@contextmanager
def beside(folder: Location) -> Iterator[Location]:
    """Yield a scratch folder inside an output folder, which is checked first. A failure leaves no trace."""
    check_writable(folder)
    existed, scratch = folder.exists(), folder / f"{STAGING}{uuid.uuid4().hex}"
    try:
        yield scratch
    finally:
        scratch.delete()
        if not existed and not folder.children():
            folder.delete()
