"""Describes the Python process that it runs in. It must load where kglib's dependencies are missing."""

import importlib
import os
import shutil
import socket
import tempfile
from dataclasses import dataclass

from kglib.cache import cache_folder
from kglib.spark.machine import usable_memory

# Tasks receive objects of these libraries from the driver, so their versions must agree.
VERSIONED_MODULES = ["numpy", "scipy", "pandas", "pyarrow", "numba", "lightgbm", "pydantic"]
OTHER_MODULES = ["kglib.workflows.ingest", "kglib.workflows.training"]  # which import the remaining dependencies


@dataclass(frozen=True)
class Host:
    """What a machine, or a container on it, offers."""

    name: str
    memory: int
    """Bytes: the container's limit if there is one."""
    free_disk: int
    """Bytes: the least of Spark's local folders and kglib's cache."""
    versions: dict[str, str]
    import_errors: dict[str, str]
    """Why each module that cannot be imported fails."""


def probe(_task: int = 0) -> Host:
    """Describe this host."""
    versions, import_errors = {}, {}
    for module in VERSIONED_MODULES + OTHER_MODULES:
        try:
            imported = importlib.import_module(module)
            if module in VERSIONED_MODULES:
                versions[module] = imported.__version__
        except (ImportError, OSError) as error:  # the latter for a missing system library
            import_errors[module] = " ".join(str(error).split())[:300]
    folders = [*os.environ.get("SPARK_LOCAL_DIRS", tempfile.gettempdir()).split(","), str(cache_folder())]
    free_disk = min(shutil.disk_usage(folder).free for folder in folders)
    return Host(socket.gethostname(), usable_memory(), free_disk, versions, import_errors)
