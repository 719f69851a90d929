"""Local Spark's parent of Python workers: it loads the heavy libraries once, so that each fork starts warm."""

import gc
import importlib
import sys
from pathlib import Path

PRELOADED = ["pyspark.worker", "pandas", "pyarrow.compute", "pyarrow.parquet"]


def main() -> None:
    """Load the libraries, then serve as Spark's own daemon does."""
    # Spark puts a zip of PySpark and a jar first. A zip keeps no bytecode, and Spark 3 rescans both for every task.
    sys.path[:] = [entry for entry in sys.path if not _is_inside_installed_spark(Path(entry))]
    for module in PRELOADED:
        importlib.import_module(module)
    import numba
    from pyspark.daemon import manager

    numba.njit(lambda: None)()  # Numba loads most of itself at the first call
    # A worker collects garbage after every task, which would visit all of the above each time.
    gc.freeze()
    manager()


def _is_inside_installed_spark(entry: Path) -> bool:
    return any(folder.name == "pyspark" and (folder / "daemon.py").is_file() for folder in entry.parents)


if __name__ == "__main__":
    main()
