"""Parses one piece of a text file into Parquet in a single pass and flat memory. Knows no Spark."""

import uuid
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import TypeVar

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from kglib.errors import InputError
from kglib.io.readers.blocks import LineParser, Tally, parse_block, read_blocks, too_long
from kglib.io.readers.files import InputFile, reading

ROW_GROUP = 2**17
Item = TypeVar("Item")
Result = TypeVar("Result")


@dataclass(frozen=True)
class Limits:
    line_bytes: int
    problems: int
    """Reading stops once a piece has more malformed lines."""


@dataclass(frozen=True)
class Piece:
    """Whole lines of a file: all of them, or those in a range of an uncompressed one."""

    file: InputFile
    parser: LineParser
    start: int = 0
    length: int | None = None


@dataclass
class Report:
    file: str
    start: int
    tally: Tally = field(default_factory=Tally)
    stopped: bool = False
    """Reading ended at a problem, so the tally covers only the lines so far."""
    unterminated: bool = False
    """The last line has no line end."""
    failure: str | None = None

    @property
    def key(self) -> str:
        return f"{self.start}:{self.file}"

    def add(self, rows: pa.Table, tally: Tally, limits: Limits) -> pa.Table:
        """Enter the piece's next block; returns its rows, with any line numbers counted from the piece's start."""
        if "line" in rows.column_names:
            lines = pc.add(rows["line"], self.tally.lines)
            rows = rows.drop_columns("line").append_column("line", lines)
            rows = rows.append_column("piece", pa.repeat(self.key, len(rows)))
        self.tally.extend(tally)
        overlong = any(problem.cause == too_long(limits.line_bytes) for problem in tally.problems)
        self.stopped = overlong or len(self.tally.problems) > limits.problems
        return rows


def stored_schema(parser: LineParser) -> pa.Schema:
    return parser.schema.append(pa.field("piece", pa.string())) if "line" in parser.schema.names else parser.schema


def cut_pieces(file: InputFile, parser: LineParser, piece_bytes: int, limits: Limits) -> list[Piece]:
    """Ranges of about the given size that begin at a line's start, past the header."""
    starts = [0]
    if not file.compression:
        with reading(file) as stream:
            for _ in range(parser.preamble):
                stream.readline(limits.line_bytes + 2)
            for position in range(stream.tell() + piece_bytes, file.size, piece_bytes):
                stream.seek(position)
                if stream.readline(limits.line_bytes).endswith(b"\n") and starts[-1] < stream.tell() < file.size:
                    starts.append(stream.tell())
    lengths = [end - start for start, end in pairwise(starts)]
    return [Piece(file, parser, start, length) for start, length in zip(starts, [*lengths, None], strict=True)]


def parse_piece(piece: Piece, limits: Limits, sink: Path | pa.NativeFile, threads: int = 1) -> Report:
    report = Report(str(piece.file), piece.start)

    def parse(numbered: tuple[int, bytes]) -> tuple[pa.Table, Tally, bool]:
        number, content = numbered
        rows, tally = parse_block(piece.parser, content, limits.line_bytes, at_start=number == piece.start == 0)
        return rows, tally, not content.endswith((b"\n", b"\r"))

    schema = stored_schema(piece.parser)
    options = {
        "compression": "snappy",
        "use_dictionary": ["kind", "relation", "source", "piece"],
        "write_statistics": ["kind"],
    }
    pending = schema.empty_table()
    try:
        with reading(piece.file) as stream, pq.ParquetWriter(sink, schema, **options) as writer:
            if piece.start:
                stream.seek(piece.start)
            blocks = enumerate(read_blocks(stream, limits.line_bytes, piece.length))
            for rows, tally, report.unterminated in _map_ahead(parse, blocks, threads):
                pending = pa.concat_tables([pending, report.add(rows, tally, limits)])
                if report.stopped:
                    break
                if len(pending) >= ROW_GROUP:
                    writer.write_table(pending)
                    pending = schema.empty_table()
            writer.write_table(pending)
    except InputError as error:
        report.failure = str(error)
    return report


def parse_piece_to_file(piece: Piece, limits: Limits, target: Path, threads: int) -> Report:
    """For a Spark task, which may be killed, or run twice at once."""
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(f".{uuid.uuid4().hex}")
    report = parse_piece(piece, limits, partial, threads)
    if not report.failure:
        partial.replace(target)
    return report


def _map_ahead(function: Callable[[Item], Result], items: Iterable[Item], threads: int) -> Iterator[Result]:
    """`map` on other threads, with a bounded backlog. NumPy, Arrow and the decompressors release the GIL."""
    if threads == 1:
        yield from map(function, items)
        return
    backlog: deque[Future[Result]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for item in items:
            backlog.append(pool.submit(function, item))
            if len(backlog) > 2 * threads:
                yield backlog.popleft().result()
        yield from (future.result() for future in backlog)
