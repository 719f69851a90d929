"""Runs the line parsers over large text files in Spark tasks, and leaves the rows as Parquet.

Files on a mounted disk are opened by Python tasks. Any other file is read by Spark's text reader, which hands its lines
to the same parsers.
"""

import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import groupby, pairwise
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import TypeAdapter
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema

from kglib.errors import InputError
from kglib.io.locations import LocalLocation, Location
from kglib.io.readers.blocks import LineParser, parse_block
from kglib.io.readers.files import DAMAGED, InputFile
from kglib.io.readers.formats import THREADS_FOR_SAMPLES
from kglib.io.readers.rdf import DOCUMENT_FORMATS
from kglib.io.readers.spark_tables import reader_of
from kglib.io.readers.splits import THREADS_FOR_ONE_FILE, Limits, Split, SplitReport, cut_splits, split_to_file
from kglib.io.readers.summary import ReadSummary
from kglib.spark.cores import planned_cores
from kglib.spark.shipping import ship_code

SPLIT_BYTES = 2**28
HADOOP_COMPRESSIONS = ("", "gz", "bz2")  # what it unpacks without native libraries
REPORT = TypeAdapter(SplitReport)
UNPACKING_FAILED = re.compile(r"EOFException|ZipException|not a gzip file|unexpected end of stream|crc error", re.I)


def read_text(spark: SparkSession, whole: list[Split], folder: Location, summary: ReadSummary) -> DataFrame:
    """The rows of whole files, in their parser's schema. Their lines are entered in the summary."""
    files = [split.file for split in whole]
    mounted = all(isinstance(location, LocalLocation) for location in [folder, *(file.location for file in files)])
    not_for_spark = [
        split.file
        for split in whole
        if split.parser.format in DOCUMENT_FORMATS or split.file.compression not in HADOOP_COMPRESSIONS
    ]
    if mounted and (not_for_spark or not any(file.compression == "bz2" for file in files)):  # Hadoop can split bzip2
        reports = _parse_in_tasks(spark, whole, summary.limits, folder)
    elif not_for_spark:
        raise InputError(
            f"{not_for_spark[0]} is too large for the driver, and Spark cannot read its format; save it with "
            "one row or N-Triples statement a line, plain or with gzip or bzip2, or raise input.driver_bytes."
        )
    else:
        reports = _parse_sparks_lines(spark, whole, summary.limits, folder)
    for _, of_one_file in groupby(reports, lambda report: report.file):
        summary.enter(list(of_one_file))
    schema = whole[0].parser.schema
    # The rows that carried reports have no first column.
    return (
        spark.read.schema(from_arrow_schema(schema)).parquet(folder.pattern).where(F.col(schema.names[0]).isNotNull())
    )


def _parse_in_tasks(spark: SparkSession, whole: list[Split], limits: Limits, folder: Location) -> list[SplitReport]:
    cores = planned_cores(spark)
    split_bytes = min(SPLIT_BYTES, max(2**10, sum(split.file.size for split in whole) // cores))
    splits = [part for split in whole for part in cut_splits(split, split_bytes, limits)]
    threads = THREADS_FOR_ONE_FILE if len(splits) == 1 else 1
    # Executors have their own working directory.
    work = [
        (
            replace(split, file=InputFile(LocalLocation(_absolute(split.file.location)), split.file.size)),
            _absolute(folder / f"part-{number:05d}.parquet"),
        )
        for number, split in enumerate(splits)
    ]
    ship_code(spark)
    tasks = spark.sparkContext.parallelize(work, min(len(work), 64 * cores))
    return tasks.map(lambda task: split_to_file(task[0], limits, task[1], threads)).collect()


def _absolute(location: Location) -> Path:
    assert isinstance(location, LocalLocation)
    return location.path.absolute()


def _parse_sparks_lines(spark: SparkSession, whole: list[Split], limits: Limits, folder: Location) -> list[SplitReport]:
    parsers = {_address(split.file.location.uri): (str(split.file), split.parser) for split in whole}
    schema = whole[0].parser.schema.append(pa.field("report", pa.binary()))
    files = [split.file for split in whole]
    lines = (
        reader_of(spark, files)
        .text([file.location.pattern for file in files])
        .select(F.col("value").cast("binary"), "_metadata.file_path", "_metadata.file_block_start")
    )
    ship_code(spark)
    rows = lines.mapInArrow(partial(_parse_batches, parsers, limits, schema), from_arrow_schema(schema))
    try:
        rows.write.parquet(folder.uri)
    except Exception as error:
        raise damage_in(error, files) from None
    stored = spark.read.schema("report binary").parquet(folder.pattern).where(F.col("report").isNotNull())
    order = {str(split.file): (number, split.file) for number, split in enumerate(whole)}
    reports = sorted(
        (REPORT.validate_json(row.report) for row in stored.collect()),
        key=lambda report: (order[report.file][0], report.start),
    )
    last_reports = {report.file: report for report in reports}
    plain = [file for _, file in order.values() if not file.compression and str(file) in last_reports]
    with ThreadPoolExecutor(THREADS_FOR_SAMPLES) as pool:
        for file, last_byte in zip(plain, pool.map(lambda file: file.peek(file.size - 1, 1), plain), strict=True):
            last_reports[str(file)].unterminated = last_byte not in b"\r\n"
    return reports


def damage_in(error: Exception, files: list[InputFile]) -> Exception:
    """An `InputError` if Spark failed to unpack one of the files, else the error itself."""
    packed = [file for file in files if file.compression]
    if not packed or not UNPACKING_FAILED.search(str(error)):
        return error
    named = [file for file in packed if file.location.name in unquote(str(error))]
    return InputError(f"{' or '.join(map(str, (named or packed)[:3]))} {DAMAGED}.")


def _address(uri: str) -> str:
    """Spark writes file:/a for file:///a."""
    return re.sub(r":/+", ":/", uri, count=1)


def _parse_batches(
    parsers: dict[str, tuple[str, LineParser]], limits: Limits, schema: pa.Schema, batches: Iterator[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    reports: dict[tuple[str, int], SplitReport] = {}
    for batch in batches:
        lines, paths, starts = batch.columns
        changes = pc.or_(pc.not_equal(paths[1:], paths[:-1]), pc.not_equal(starts[1:], starts[:-1]))
        bounds = [0, *(np.flatnonzero(np.asarray(changes)) + 1).tolist(), len(batch)]
        for first, end in pairwise(bounds):
            (name, parser), start = parsers[_address(unquote(paths[first].as_py()))], starts[first].as_py()
            report = reports.setdefault((name, start), SplitReport(name, start))
            if report.stopped:
                continue
            group = pa.LargeListArray.from_arrays([0, end - first], lines[first:end].cast(pa.large_binary()))
            content = pc.binary_join(group, pa.scalar(b"\n", pa.large_binary()))[0].as_py() + b"\n"
            rows, tally = parse_block(parser, content, limits.line_bytes, at_start=start == report.tally.lines == 0)
            rows = report.add(rows, tally, parser.schema, limits)
            yield from rows.append_column("report", pa.nulls(len(rows), pa.binary())).combine_chunks().to_batches()
    if reports:
        yield pa.RecordBatch.from_pylist([{"report": REPORT.dump_json(report)} for report in reports.values()], schema)
