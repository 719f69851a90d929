"""Packs kglib and its installed dependencies for `--archives`: native wheels cannot be imported from `--py-files`."""

import hashlib
import io
import logging
import os
import shlex
import sys
import tarfile
from collections.abc import Iterator
from importlib.metadata import Distribution, distribution
from importlib.util import cache_from_source
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from kglib.cache import cache_folder
from kglib.errors import OutputError
from kglib.spark.shipping import PACKAGE, _package_files, code_fingerprint

log = logging.getLogger("kglib")
PYTHON = f"python{sys.version_info.major}.{sys.version_info.minor}"
NOT_RUN = {".c", ".cc", ".cpp", ".h", ".hpp", ".f", ".f90", ".pxd", ".pxi", ".pyi", ".pyx"}

# An interpreter is tied to its machine's system libraries, so the archive uses the node's own.
LAUNCHER = """#!/bin/sh
root=$(cd "$(dirname "$0")/.." && pwd)
export PYTHONPATH="${{PYTHONPATH:+$PYTHONPATH:}}$root/packages"
for python in {candidates}; do
  if command -v "$python" >/dev/null; then exec "$python" -s "$@"; fi
done
echo "kglib: $(hostname) has no {name}; install it, or name it with kglib pack --python PATH." >&2
exit 6
"""


def dependencies() -> list[Distribution]:
    """All that kglib needs, directly or not, except PySpark: Spark ships its own."""
    found: dict[str, Distribution] = {}
    waiting = [distribution("kglib")]
    while waiting:
        for requirement in map(Requirement, waiting.pop().requires or []):
            name = canonicalize_name(requirement.name)
            applies = requirement.marker is None or requirement.marker.evaluate({"extra": ""})
            if applies and name != "pyspark" and name not in found:
                found[name] = distribution(name)
                waiting.append(found[name])
    return [found[name] for name in sorted(found)]


def pack_environment(archive: Path, python: str | None = None) -> None:
    """Write a .tar.gz whose `bin/python` runs the nodes' interpreter, at `python` if given, with these packages."""
    if not archive.name.endswith((".tar.gz", ".tgz")):
        raise OutputError(f"Spark would not unpack {archive}; end its name with .tar.gz.")
    if archive.exists():
        raise OutputError(f"{archive} exists; delete it or name another file.")
    candidates = [python] if python else [f"{sys.base_prefix}/bin/{PYTHON}", PYTHON]
    launcher = LAUNCHER.format(candidates=shlex.join(candidates), name=PYTHON).encode()
    entry = tarfile.TarInfo("bin/python")
    entry.size, entry.mode = len(launcher), 0o755
    archive.parent.mkdir(parents=True, exist_ok=True)
    partial = archive.with_name(f".{archive.name}.{os.getpid()}")
    try:
        with tarfile.open(partial, "w:gz", compresslevel=1, dereference=True) as bundle:
            bundle.addfile(entry, io.BytesIO(launcher))
            for file, name in _contents():
                bundle.add(file, f"packages/{name}")
        partial.replace(archive)
    finally:
        partial.unlink(missing_ok=True)


def cached_environment() -> Path:
    """This environment, packed again only when kglib or a dependency has changed."""
    versions = [(package.name, package.version) for package in dependencies()]
    identity = hashlib.sha256(repr([sys.base_prefix, PYTHON, versions, code_fingerprint()]).encode()).hexdigest()
    archive = cache_folder() / "environments" / f"kglib-environment-{identity[:20]}.tar.gz"
    if not archive.exists():
        log.info("Packing the Python environment for the cluster (once).")
        pack_environment(archive)
    return archive


def _contents() -> Iterator[tuple[Path, Path]]:
    """Each file, and its place under the packages' root."""
    for file in _package_files():
        yield file, file.relative_to(PACKAGE.parent)
    for package in [distribution("kglib"), *dependencies()]:
        root = Path(str(package.locate_file("")))
        names = {Path(name) for name in package.files or [] if _is_needed(Path(name))}
        # Unpacked archives are read-only, so bytecode that is not shipped is compiled again by every worker.
        names |= {Path(cache_from_source(name)) for name in names if name.suffix == ".py"}
        yield from ((root / name, name) for name in sorted(names) if (root / name).is_file())


def _is_needed(name: Path) -> bool:
    """Unpacking costs by the file, and most files are tests and sources. NumPy imports a few of its tests."""
    is_test = "tests" in name.parts and name.parts[0] != "numpy"
    return name.parts[0] not in ("..", "kglib") and not is_test and name.suffix not in NOT_RUN
