"""Writes result folders without ever replacing a file that kglib did not write, or that was edited since."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager

from kglib.errors import OutputError
from kglib.io.locations import Location
from kglib.io.records import Record, difference, modified_after, parse_record, record_files

FORMAT = 2
MARKER = "_kglib.json"
STAGING = "_kglib-staging-"


def check_writable(folder: Location) -> list[str]:
    """Refuse a folder that holds anything but an unedited earlier result; returns the names of that result's files."""
    if folder.exists() and not folder.is_folder():
        raise OutputError(f"{folder} is a file; name a new or empty folder for the output.")
    names = [child.name for child in folder.children()]
    entries, record = _read_marker(folder) if MARKER in names else ([], None)
    for name in names:
        if name not in entries and not name.startswith((MARKER, STAGING, ".")):
            raise _foreign(folder, name)
    earlier = [name for name in names if name in entries]
    if record is None:
        edited = [name for name in earlier if modified_after(folder / name, folder / MARKER)]
    else:
        found = record_files(folder)
        if added := sorted(found.keys() - record.keys()):
            raise _foreign(folder, added[0])
        edited = [name for name in found if difference(record[name], found[name])]
    if edited:
        raise OutputError(
            f"{folder / edited[0]} was changed after kglib wrote it; move or delete it, or name another folder."
        )
    return earlier + [name for name in names if name.startswith(STAGING)]


def _foreign(folder: Location, name: str) -> OutputError:
    return OutputError(f"{folder} holds {name!r}, which kglib did not write there; name a new or empty folder instead.")


def _read_marker(folder: Location) -> tuple[list[str], Record | None]:
    """The names of a result's files and subfolders, and its record, which format 1 lacks."""
    try:
        marker = (folder / MARKER).read_json()
        return marker["files"], parse_record(marker["record"]) if marker["format"] > 1 else None
    except (ValueError, KeyError, TypeError):
        raise OutputError(f"{folder / MARKER} is damaged; delete its folder, or name another.") from None


@contextmanager
def replacing(folder: Location) -> Iterator[Location]:
    """Yield a staging folder whose files replace the folder's earlier result once the block has succeeded."""
    leftovers = [name for name in check_writable(folder) if name.startswith(STAGING)]
    staging = folder / f"{STAGING}{uuid.uuid4().hex}"
    try:
        yield staging
        fresh, record = staging.data_files(), record_files(staging)
        # Checked again, since the earlier result may have been edited or replaced while the block ran.
        earlier = [name for name in check_writable(folder) if not name.startswith(STAGING)]
        # In this order, the marker accounts for every file that a crash can leave.
        for name in earlier + leftovers:
            (folder / name).delete()
        (folder / MARKER).write_json({"format": FORMAT, "files": [file.name for file in fresh], "record": record})
        for file in fresh:
            file.move_to(folder / file.name)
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


def result_files(folder: Location) -> list[Location]:
    """The files of a result as kglib wrote them; an `OutputError` names one that is missing or changed."""
    if not (folder / MARKER).exists():
        raise OutputError(f"{folder / MARKER} is missing.")
    entries, record = _read_marker(folder)
    found = record_files(folder)
    for name in entries if record is None else record:
        if name not in found:
            raise OutputError(f"{folder / name} is missing.")
        if record and (problem := difference(record[name], found[name])):
            raise OutputError(f"{folder / name} {problem}.")
    return [folder / name for name in entries]


def is_leftover(name: str) -> bool:
    """Whether this is half of a small file, or Hadoop's checksum of a file."""
    return name.startswith(".") and name.endswith((".partial", ".crc"))


def delete_result(folder: Location) -> None:
    """Delete a result with its folder, unless the folder holds anything that the user added or edited."""
    try:
        ours = {MARKER, *check_writable(folder)}
    except OutputError:
        return
    if all(child.name in ours or is_leftover(child.name) for child in folder.children()):
        folder.delete()
