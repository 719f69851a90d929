"""Runs the line parsers over text files, where it costs least, and leaves the rows as Parquet.

Small input is parsed on the driver, with no Spark job. Large files on a mounted disk are opened by Python tasks. Any
other file is read by Spark's text reader, which hands its lines to the same parsers.
"""

import re
from collections.abc import Iterator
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
from kglib.io.readers.accounts import Account
from kglib.io.readers.blocks import LineParser, parse_block
from kglib.io.readers.files import DAMAGED, InputFile
from kglib.io.readers.layout import choose_parsers
from kglib.io.readers.settings import InputSettings
from kglib.io.readers.shapes import Shape
from kglib.io.readers.streaming import (
    Limits,
    Piece,
    Report,
    cut_pieces,
    parse_piece,
    parse_piece_to_file,
    stored_schema,
)
from kglib.spark.shipping import ship_code

PIECE_BYTES = 2**28
THREADS_FOR_ONE_FILE = 2
REPORT = TypeAdapter(Report)
UNPACKING_FAILED = re.compile(r"EOFException|ZipException|not a gzip file|unexpected end of stream|crc error", re.I)


def read_text(
    spark: SparkSession,
    files: list[InputFile],
    shape: Shape,
    settings: InputSettings,
    folder: Location,
    account: Account,
) -> DataFrame:
    """The files' rows, in their parser's schema. Their lines are entered in the account."""
    whole = choose_parsers(files, shape, settings)
    if not whole:
        account.require_rows(shape)
    account.files, account.format = len(files), whole[0].parser.format
    limits = Limits(settings.max_line_bytes, settings.max_malformed_lines if account.quarantine else 0)
    mounted = all(isinstance(location, LocalLocation) for location in [folder, *(file.location for file in files)])
    if sum(file.text_size for file in files) <= settings.driver_bytes:
        reports = _parse_on_driver(whole, limits, folder)
    elif mounted and not any(file.compression == "bz2" for file in files):  # only Hadoop can split bzip2
        reports = _parse_in_tasks(spark, whole, limits, folder)
    else:
        reports = _parse_sparks_lines(spark, whole, limits, folder)
    for _, pieces in groupby(reports, lambda report: report.file):
        account.enter(list(pieces), settings)
    schema = stored_schema(whole[0].parser)
    # The rows that carried reports have no first column.
    return (
        spark.read.schema(from_arrow_schema(schema)).parquet(folder.pattern).where(F.col(schema.names[0]).isNotNull())
    )


def _part(folder: Location, number: int) -> Location:
    return folder / f"part-{number:05d}.parquet"


def _parse_on_driver(pieces: list[Piece], limits: Limits, folder: Location) -> list[Report]:
    reports = []
    for number, piece in enumerate(pieces):
        sink = pa.BufferOutputStream()
        reports.append(parse_piece(piece, limits, sink, THREADS_FOR_ONE_FILE))
        if reports[-1].stopped or reports[-1].failure:
            break
        _part(folder, number).write_bytes(sink.getvalue().to_pybytes())
    return reports


def _parse_in_tasks(spark: SparkSession, whole: list[Piece], limits: Limits, folder: Location) -> list[Report]:
    cores = spark.sparkContext.defaultParallelism
    piece_bytes = min(PIECE_BYTES, max(2**10, sum(piece.file.size for piece in whole) // cores))
    pieces = [part for piece in whole for part in cut_pieces(piece.file, piece.parser, piece_bytes, limits)]
    threads = THREADS_FOR_ONE_FILE if len(pieces) == 1 else 1
    # Executors have their own working directory.
    work = [
        (
            replace(piece, file=InputFile(LocalLocation(_absolute(piece.file.location)), piece.file.size)),
            _absolute(_part(folder, number)),
        )
        for number, piece in enumerate(pieces)
    ]
    ship_code(spark)
    tasks = spark.sparkContext.parallelize(work, min(len(work), 64 * cores))
    return tasks.map(lambda task: parse_piece_to_file(task[0], limits, task[1], threads)).collect()


def _absolute(location: Location) -> Path:
    assert isinstance(location, LocalLocation)
    return location.path.absolute()


def _parse_sparks_lines(spark: SparkSession, whole: list[Piece], limits: Limits, folder: Location) -> list[Report]:
    parsers = {_address(piece.file.location.uri): (str(piece.file), piece.parser) for piece in whole}
    schema = stored_schema(whole[0].parser).append(pa.field("report", pa.binary()))
    lines = spark.read.text([piece.file.location.pattern for piece in whole]).select(
        F.col("value").cast("binary"), "_metadata.file_path", "_metadata.file_block_start"
    )
    ship_code(spark)
    rows = lines.mapInArrow(partial(_parse_batches, parsers, limits, schema), from_arrow_schema(schema))
    try:
        rows.write.parquet(folder.uri)
    except Exception as error:
        raise damage_in(error, [piece.file for piece in whole]) from None
    stored = spark.read.schema("report binary").parquet(folder.pattern).where(F.col("report").isNotNull())
    order = {str(piece.file): (number, piece.file) for number, piece in enumerate(whole)}
    reports = sorted(
        (REPORT.validate_json(row.report) for row in stored.collect()),
        key=lambda report: (order[report.file][0], report.start),
    )
    for report in {report.file: report for report in reports}.values():
        file = order[report.file][1]
        if report.tally.problems and not report.stopped and not file.compression:
            report.unterminated = file.peek(file.size - 1, 1) not in b"\r\n"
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
    reports: dict[tuple[str, int], Report] = {}
    for batch in batches:
        lines, paths, starts = batch.columns
        changes = pc.or_(pc.not_equal(paths[1:], paths[:-1]), pc.not_equal(starts[1:], starts[:-1]))
        bounds = [0, *(np.flatnonzero(np.asarray(changes)) + 1).tolist(), len(batch)]
        for first, end in pairwise(bounds):
            (name, parser), start = parsers[_address(unquote(paths[first].as_py()))], starts[first].as_py()
            report = reports.setdefault((name, start), Report(name, start))
            if report.stopped:
                continue
            group = pa.LargeListArray.from_arrays([0, end - first], lines[first:end].cast(pa.large_binary()))
            content = pc.binary_join(group, pa.scalar(b"\n", pa.large_binary()))[0].as_py() + b"\n"
            rows, tally = parse_block(parser, content, limits.line_bytes, at_start=start == report.tally.lines == 0)
            rows = report.add(rows, tally, limits)
            yield from rows.append_column("report", pa.nulls(len(rows), pa.binary())).combine_chunks().to_batches()
    if reports:
        yield pa.RecordBatch.from_pylist([{"report": REPORT.dump_json(report)} for report in reports.values()], schema)
