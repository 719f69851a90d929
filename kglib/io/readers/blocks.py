"""Text as blocks of whole lines: the unit that every format's parser takes, on the driver and on executors."""

import codecs
import re
from collections.abc import Iterator
from typing import IO, Protocol

import numpy as np
import pyarrow as pa

from kglib.errors import InputError, LimitError
from kglib.io.readers.files import InputFile, reading
from kglib.io.readers.tally import Tally

BLOCK_BYTES = 2**23
SAMPLE_LINES = 1000
NEWLINE = ord("\n")
NOT_UTF8 = "it is not UTF-8 text; save the file as UTF-8"
NOT_TEXT = {
    rb"PK\x03\x04|\xd0\xcf\x11\xe0": "is a workbook or a zip archive; save it as CSV, or unpack it",
    rb"\x1f\x8b|BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd": (
        "is compressed, but its name does not say how; end its name in .gz, .bz2, .xz or .zst"
    ),
    rb"\xff\xfe|\xfe\xff|.?\0": "is UTF-16 or binary; save it as UTF-8 text",
    rb"(?s).{257}ustar {0,2}\0": "is a tar archive; unpack it",
}

Sample = dict[int, str]  # the first lines that are not blank, by their number


class Block:
    """Lines that each end in a line feed, cut at every separator without being copied."""

    def __init__(self, content: bytes, separator: str = "\n") -> None:
        self.content = content
        self.bytes = np.frombuffer(content, np.uint8)
        self.ends = _positions(self.bytes, separator).astype(np.int32)
        self.starts = np.concatenate([np.zeros(1, np.int32), self.ends + 1])[:-1]
        whole_lines = ord(separator) == NEWLINE
        self.last_field = np.arange(len(self.ends)) if whole_lines else np.flatnonzero(self.bytes[self.ends] == NEWLINE)
        self.widths = np.diff(self.last_field, prepend=-1)
        self.first_field = self.last_field - self.widths + 1
        self.line_starts, self.line_ends = self.starts[self.first_field], self.ends[self.last_field]

    def __len__(self) -> int:
        return len(self.last_field)

    def line(self, index: int) -> bytes:
        """One line, without its end."""
        return self.content[self.line_starts[index] : self.line_ends[index]]

    def text(self, starts: np.ndarray, ends: np.ndarray) -> pa.Array:
        """The bytes between ascending offsets, which the caller knows to be UTF-8."""
        offsets = np.append(np.column_stack([starts, ends]), len(self.content)).astype(np.int32)
        buffers = [None, pa.py_buffer(offsets), pa.py_buffer(self.content)]
        return pa.Array.from_buffers(pa.string(), len(offsets) - 1, buffers).take(np.arange(0, len(offsets) - 1, 2))

    def lines(self, indices: np.ndarray) -> pa.Array:
        """The lines at ascending indices."""
        return self.text(self.line_starts[indices], self.line_ends[indices])

    def count(self, character: str) -> np.ndarray:
        """How often each field holds the character."""
        if character.encode() not in self.content:
            return np.zeros(len(self.ends), np.int64)
        positions = np.flatnonzero(self.bytes == ord(character)).astype(np.int32)
        return np.bincount(np.searchsorted(self.ends, positions), minlength=len(self.ends))

    def undecodable(self) -> list[int]:
        """The lines that are not UTF-8."""
        if is_utf8(self.content):
            return []
        suspects = np.unique(np.searchsorted(self.line_ends, np.flatnonzero(self.bytes > 127)))
        return [index for index in suspects.tolist() if not is_utf8(self.line(index))]


def _positions(content: np.ndarray, separator: str) -> np.ndarray:
    """Where the separators and line feeds are."""
    if ord(separator) == NEWLINE:
        return np.flatnonzero(content == NEWLINE)
    if ord(separator) > NEWLINE:
        return np.flatnonzero((content == NEWLINE) | (content == ord(separator)))
    # One comparison finds both tabs and line feeds, and hardly anything else.
    controls = np.flatnonzero(content <= NEWLINE)
    found = content[controls]
    return controls[(found == NEWLINE) | (found == ord(separator))]


class LineParser(Protocol):
    """A format, with all that the first lines of one file showed of its layout."""

    @property
    def format(self) -> str:
        """The format's name in the summary."""

    @property
    def separator(self) -> str:
        """Where a `Block` is cut."""

    @property
    def schema(self) -> pa.Schema:
        """Of the rows as they are stored."""

    @property
    def preamble(self) -> int:
        """The number of lines up to and including the header."""

    def parse(self, block: Block, wanted: np.ndarray, tally: Tally) -> pa.Table:
        """The rows of the lines that the mask selects, each of which is entered in the tally."""


def read_blocks(
    stream: IO[bytes], max_line_bytes: int, length: int | None = None, size: int = BLOCK_BYTES
) -> Iterator[bytes]:
    """Whole lines. Only the last block can lack a line end: the file does, or the line is too long to read on."""
    rest = b""
    while chunk := stream.read(size if length is None else min(size, length)):
        length = None if length is None else length - len(chunk)
        # A carriage return at the very end may be half of a CRLF.
        cut = chunk.rfind(b"\n") + 1 or chunk.rfind(b"\r", 0, -1) + 1
        if cut:
            yield b"".join([rest, memoryview(chunk)[:cut]])
            rest = b""
        rest += chunk[cut:]
        if len(rest) > max_line_bytes + len(codecs.BOM_UTF8 + b"\r"):
            break
    if rest:
        yield rest


def read_sample(file: InputFile, max_line_bytes: int) -> Sample:
    """The first lines of a file that must be text."""
    sample: Sample = {}
    number = 0
    with reading(file) as stream:
        for content in map(normalise, read_blocks(stream, max_line_bytes, size=2**16)):
            for pattern, complaint in NOT_TEXT.items():
                if not number and re.match(pattern, content):
                    raise InputError(f"{file} {complaint}.")
            for line in content.split(b"\n")[:-1]:
                number += 1
                if len(line) > max_line_bytes:
                    raise LimitError(f"{file} line {number}: {too_long(max_line_bytes)}.")
                if not sample and not is_utf8(line):
                    raise InputError(f"{file} line {number}: {NOT_UTF8}.")
                if line.strip(b' \t,;|"'):
                    sample[number] = line.decode(errors="replace")
                if len(sample) == SAMPLE_LINES:
                    return sample
    return sample


def normalise(content: bytes) -> bytes:
    """End every line with one line feed, and drop byte-order marks, of which joined files have several."""
    if codecs.BOM_UTF8[:1] in content:
        content = content.removeprefix(codecs.BOM_UTF8).replace(b"\n" + codecs.BOM_UTF8, b"\n")
    if b"\r" in content:
        content = content.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return content if content.endswith(b"\n") else content + b"\n"


def too_long(max_line_bytes: int) -> str:
    """The cause for a line past the limit."""
    cure = "put each row on its own line, or raise input.max_line_bytes"
    return f"it is longer than the limit of {max_line_bytes:,} bytes; {cure}"


def parse_block(parser: LineParser, content: bytes, max_line_bytes: int, at_start: bool) -> tuple[pa.Table, Tally]:
    """The rows of a block of lines, and what became of each line. Line numbers count from the start of the block."""
    block = Block(normalise(content), parser.separator)
    tally = Tally(lines=len(block))
    wanted = np.ones(len(block), bool)
    if at_start and parser.preamble:
        wanted[: parser.preamble] = False
        tally.dropped["header or title"] = parser.preamble
    overlong = np.flatnonzero(block.line_ends - block.line_starts > max_line_bytes).tolist()
    for cause, lines in ((too_long(max_line_bytes), overlong), (NOT_UTF8, block.undecodable())):
        for index in lines:
            if wanted[index]:
                wanted[index] = False
                tally.reject(index + 1, cause, block.line(index), fatal=cause != NOT_UTF8)
    return parser.parse(block, wanted, tally), tally


def is_utf8(content: bytes) -> bool:
    """Whether the bytes can be decoded."""
    try:
        # Unlike `decode`, this copies nothing and lets other threads run.
        buffers = [None, pa.py_buffer(np.array([0, len(content)], np.int32)), pa.py_buffer(content)]
        pa.Array.from_buffers(pa.binary(), 1, buffers).cast(pa.string())
    except pa.ArrowInvalid:
        return False
    return True
