"""Opens run folders of format 1, which recorded no files. They are checked against their own summaries instead."""

import json
from typing import Any

import pyarrow.parquet as pq

from kglib.io.locations import LocalLocation, Location
from kglib.io.records import Record, checksum, modified_after, record_files
from kglib.store.files import damaged, naming_damage, read_json


def migrate_manifest(manifest: dict[str, Any], file: Location, folder: Location) -> dict[str, Any]:
    """The entries that format 2 adds or changes. `file` is the manifest, in the run's `folder`."""
    results = {}
    for name in manifest["files"]:
        if (folder / name).exists():
            results[name] = [] if _looks_edited(folder / name, file) else [checksum(folder / name)]
    return {"files": results, "unrecorded": [name for name in (manifest["graph"], manifest["model"]) if name]}


def _looks_edited(result: Location, manifest: Location) -> bool:
    """The manifest was written with each result, except that a second `evaluate` rewrote only the metrics."""
    if not modified_after(result, manifest):
        return False
    content = result.read_bytes()
    try:
        metrics = json.loads(content)
    except ValueError:
        return True
    as_written = json.dumps(metrics, indent=2, ensure_ascii=False).encode() + b"\n"
    return not (content == as_written and isinstance(metrics, dict) and metrics.keys() == {"test", "valid"})


def check_unrecorded_part(folder: Location) -> Record:
    """Check a graph or a model as far as its summaries allow; returns a record of the files that it has now."""
    sizes, found = folder.sizes(), record_files(folder)
    for name in sizes:
        # On local disk Hadoop wrote `.NAME.crc` beside each file, which tells the name of a missing one.
        table, _, hidden = name.rpartition("/")
        if hidden.startswith(".part-") and hidden.endswith(".crc"):
            original = f"{table}/{hidden.removeprefix('.').removesuffix('.crc')}"
            if original not in sizes:
                raise damaged(folder / original, "is missing")
    for table, expected in _expected_rows(folder, found).items():
        files = [folder / name for name in found if name.startswith(f"{table}/")]
        if not files:
            raise damaged(folder / table, "has lost its files")
        rows = _count_rows(files)
        if expected not in (None, rows):
            raise damaged(folder / table, f"has {rows:,} rows where kglib wrote {expected:,}")
    return found


def _expected_rows(folder: Location, found: Record) -> dict[str, int | None]:
    """By table; None where no summary tells. Every JSON file of the part is parsed on the way."""
    contents = {name: read_json(folder / name) for name in found if name.endswith(".json")}
    if folder.name.startswith("graph-"):
        required = ["graph.json"]
    else:
        required = ["summary.json", "shared.json", *(["joint.json"] if "program.psl" in found else [])]
    for name in required:
        if name not in contents:
            raise damaged(folder / name, "is missing")
    if "graph.json" not in contents:
        return {"relations": 2 * len(contents["shared.json"]["vocabulary"])}  # a row for each direction
    counts = {table: contents["graph.json"][table] for table in ("entities", "relations", "facts")}
    return {**counts, "statistics": counts["relations"], "held_out": None}


def _count_rows(files: list[Location]) -> int:
    """From the files' footers, which a cut file lacks."""
    if not isinstance(files[0], LocalLocation):
        from pyspark.sql import SparkSession

        return SparkSession.active().read.parquet(*(file.pattern for file in files)).count()
    rows = 0
    for file in files:
        with naming_damage(file):
            rows += pq.read_metadata(str(file)).num_rows
    return rows
