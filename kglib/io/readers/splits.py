"""Parses one split of a text file in a single pass and flat memory. Knows no Spark."""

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
from kglib.io.readers.blocks import LineParser, parse_block, read_blocks
from kglib.io.readers.files import InputFile, reading
from kglib.io.readers.rdf import DOCUMENT_FORMATS, document_blocks
from kglib.io.readers.tally import Tally

THREADS_FOR_ONE_FILE = 2
ROW_GROUP = 2**17
Item = TypeVar("Item")
Result = TypeVar("Result")


@dataclass(frozen=True)
class Limits:
    """Reading stops at a longer line, or once a split has more malformed lines."""

    line_bytes: int
    problems: int


@dataclass(frozen=True)
class Split:
    """Whole lines of a file: all of them, or those in a range of an uncompressed one."""

    file: InputFile
    parser: LineParser
    start: int = 0
    length: int | None = None


@dataclass
class SplitReport:
    """What reading a split has found so far."""

    file: str
    start: int = 0
    tally: Tally = field(default_factory=Tally)
    stopped: bool = False
    """Reading ended at a problem, so the tally covers only the lines so far."""
    unterminated: bool = False
    """The last line has no line end."""
    failure: str | None = None

    def add(self, rows: pa.Table, tally: Tally, schema: pa.Schema, limits: Limits) -> pa.Table:
        """Enter the split's next block; returns its rows as they are stored."""
        if "place" in schema.names:
            lines = pc.add(rows["line"], self.tally.lines).cast(pa.string())
            start = f"{self.file}, counting from byte {self.start}," if self.start else self.file
            rows = rows.append_column("place", pc.binary_join_element_wise(start, lines, " line "))
        self.tally.extend(tally)
        self.stopped = any(problem.fatal for problem in tally.problems) or len(self.tally.problems) > limits.problems
        return rows.select(schema.names)


def cut_splits(whole: Split, split_bytes: int, limits: Limits) -> list[Split]:
    """Ranges of about the given size that begin at a line's start, past the header."""
    file, parser, starts = whole.file, whole.parser, [0]
    # Queries stay whole, so that their places are line numbers.
    if file.compression or parser.format in DOCUMENT_FORMATS or "place" in parser.schema.names:
        return [whole]
    with reading(file) as stream:
        for _ in range(parser.preamble):
            stream.readline(limits.line_bytes + 2)
        for position in range(stream.tell() + split_bytes, file.size, split_bytes):
            stream.seek(position)
            if stream.readline(limits.line_bytes).endswith(b"\n") and starts[-1] < stream.tell() < file.size:
                starts.append(stream.tell())
    lengths = [end - start for start, end in pairwise(starts)]
    return [Split(file, parser, start, length) for start, length in zip(starts, [*lengths, None], strict=True)]


def read_split(split: Split, limits: Limits, report: SplitReport, threads: int) -> Iterator[pa.Table]:
    """The split's rows, block by block. All else, even a failure to read it, goes into the report."""
    parser = split.parser

    def parse(numbered: tuple[int, bytes]) -> tuple[pa.Table, Tally, bool]:
        number, content = numbered
        rows, tally = parse_block(parser, content, limits.line_bytes, at_start=number == split.start == 0)
        return rows, tally, not content.endswith((b"\n", b"\r"))

    try:
        with reading(split.file) as stream:
            if split.start:
                stream.seek(split.start)
            if parser.format in DOCUMENT_FORMATS:
                blocks = document_blocks(stream, parser.format, report.file)
            else:
                blocks = read_blocks(stream, limits.line_bytes, split.length)
            for rows, tally, unterminated in _map_ahead(parse, enumerate(blocks), threads):
                report.unterminated = unterminated
                yield report.add(rows, tally, parser.schema, limits)
                if report.stopped:
                    break
    except InputError as error:
        report.failure = str(error)


def write_rows(tables: Iterable[pa.Table], schema: pa.Schema, sink: Path | pa.NativeFile) -> None:
    """Write rows as one Parquet file, with the options that cost the least time."""
    repetitive = ["kind", "relation", "tag", "attribute", "confidence", "mentions", "source"]
    with pq.ParquetWriter(
        sink, schema, compression="snappy", use_dictionary=repetitive, write_statistics=["kind"]
    ) as writer:
        pending = schema.empty_table()
        for table in tables:
            pending = pa.concat_tables([pending, table])
            if len(pending) >= ROW_GROUP:
                writer.write_table(pending, 2 * ROW_GROUP)
                pending = schema.empty_table()
        writer.write_table(pending)


def split_to_file(split: Split, limits: Limits, target: Path, threads: int) -> SplitReport:
    """Read a split into a Parquet file, in a Spark task, which may be killed, or run twice at once."""
    target.parent.mkdir(parents=True, exist_ok=True)
    partial, report = target.with_name(f".{uuid.uuid4().hex}"), SplitReport(str(split.file), split.start)
    write_rows(read_split(split, limits, report, threads), split.parser.schema, partial)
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
