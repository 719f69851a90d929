"""Packs kglib and its dependencies for `--archives`, since native wheels cannot be imported from `--py-files`."""

import hashlib
import logging
import os
import re
import shlex
import shutil
import subprocess
import sys
import tarfile
import tempfile
from importlib.metadata import distribution, distributions
from pathlib import Path

from kglib.cache import cache_folder
from kglib.errors import OutputError, SetupError
from kglib.spark.shipping import PACKAGE, code_fingerprint

log = logging.getLogger("kglib")
PYTHON = f"python{sys.version_info.major}.{sys.version_info.minor}"
SOURCE_SUFFIXES = (".c", ".cc", ".cpp", ".h", ".hpp", ".f", ".f90", ".pxd", ".pxi", ".pyi", ".pyx")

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


def pack_environment(archive: Path, python: str | None = None) -> None:
    """Write a .tar.gz whose `bin/python` runs the nodes' interpreter, at `python` if given, with these packages."""
    if not archive.name.endswith((".tar.gz", ".tgz")):
        raise OutputError(f"Spark would not unpack {archive}; end its name with .tar.gz.")
    if archive.exists():
        raise OutputError(f"{archive} exists; delete it or name another file.")
    archive.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".kglib-pack-", dir=archive.parent) as scratch:
        packages, launcher, partial = (Path(scratch, name) for name in ("packages", "python", archive.name))
        _export_dependencies(packages, cache=Path(scratch, "pex"))
        shutil.copytree(PACKAGE, packages / "kglib")
        candidates = [python] if python else [f"{sys.base_prefix}/bin/{PYTHON}", PYTHON]
        launcher.write_text(LAUNCHER.format(candidates=shlex.join(candidates), name=PYTHON), encoding="utf-8")
        launcher.chmod(0o755)
        with tarfile.open(partial, "w:gz", compresslevel=1, dereference=True) as bundle:
            bundle.add(launcher, "bin/python")
            bundle.add(packages, "packages", filter=_if_needed)
        partial.replace(archive)


def cached_environment() -> Path:
    """This environment, packed again only when kglib or an installed package has changed."""
    versions = sorted(f"{package.name} {package.version}" for package in distributions())
    identity = hashlib.sha256(repr([sys.base_prefix, PYTHON, versions, code_fingerprint()]).encode()).hexdigest()
    archive = cache_folder() / "environments" / f"kglib-environment-{identity[:20]}.tar.gz"
    if not archive.exists():
        log.info("Packing the Python environment for the cluster (once).")
        pack_environment(archive)
    return archive


def _if_needed(entry: tarfile.TarInfo) -> tarfile.TarInfo | None:
    """Unpacking costs by the file, and half of the files are tests and sources. NumPy imports a few of its tests."""
    is_test = entry.name.endswith("/tests") and not entry.name.startswith("packages/numpy/")
    return None if is_test or entry.name.endswith(SOURCE_SUFFIXES) else entry


def _requirements() -> list[str]:
    """Those of kglib itself, and those of its extra `encoder` if they are all installed."""
    lines, installed = (
        distribution("kglib").requires or [],
        {package.name.replace("_", "-") for package in distributions()},
    )
    encoder = [line.partition(";")[0] for line in lines if re.search(r"extra == .encoder.", line)]
    has_encoder = all(re.split(r"[^\w-]", line)[0] in installed for line in encoder)
    return [line for line in lines if "extra ==" not in line] + (encoder if has_encoder else [])


def _export_dependencies(folder: Path, cache: Path) -> None:
    """Pex copies them from this virtual environment, with no download. Spark ships its own PySpark."""
    command = [sys.executable, "-m", "pex.cli", "venv", "create", "--layout=flat", f"--dest-dir={folder}"]
    # Unpacked archives are read-only, so bytecode that is not shipped would be compiled again by every worker.
    command += ["--compile", f"--venv-repository={sys.prefix}", "--exclude=pyspark", "--exclude=pex"]
    command += _requirements()
    done = subprocess.run(command, env=os.environ | {"PEX_ROOT": str(cache)}, capture_output=True, text=True)
    if done.returncode:
        cause = done.stderr.strip().rpartition("\n")[2].rstrip(".")
        raise SetupError(
            f"Cannot pack {sys.prefix} ({cause}); install kglib with pip into a virtual environment, or pack a conda "
            "environment with conda-pack and give the option --archives 'FILE#environment'."
        )
