"""Tells a text file's format, separator, header and columns from its first lines."""

import re
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import pairwise
from posixpath import commonpath, relpath

from kglib.errors import InputError, LimitError
from kglib.io.readers.blocks import NOT_UTF8, LineParser, is_utf8, normalise, read_blocks, too_long
from kglib.io.readers.delimited import ENCLOSED, NOT_TEXT, DelimitedParser, is_comment, split_line
from kglib.io.readers.files import InputFile, reading
from kglib.io.readers.jsonlines import JsonLinesParser
from kglib.io.readers.ntriples import NTriplesParser
from kglib.io.readers.settings import InputSettings
from kglib.io.readers.shapes import (
    LABELS,
    NUMBER,
    QUERIES,
    TRIPLES,
    Malformed,
    Shape,
    columns_by_name,
    columns_by_position,
    is_positional,
    plain_word,
    recognise,
)
from kglib.io.readers.streaming import Piece

THREADS_FOR_SAMPLES = 16
RDF_FORMATS = {"ntriples", "freebase"}
SAMPLE_LINES = 200
TITLE_LINES = 20
SEPARATORS = "\t,;|"
NUMBERED_COLUMNS = r"(\D*)0 \1[1] \1[2]|(\D*)1 \2[2] \2[3]"
STATEMENT = re.compile(r"\s*(<[^<>]*>|_:[^\s<]+)\s*<[^<>]*>\s*[<\"_].*\.\s*(#.*)?")
ABOUT_FREEBASE = re.compile(r"\s*<http://rdf\.freebase\.com/ns/.*")
OTHER_FORMATS = {
    rb"PK\x03\x04|\xd0\xcf\x11\xe0": "is a workbook or a zip archive; save it as CSV, or unpack it",
    rb"\xfd7zXZ|\x28\xb5\x2f\xfd": "is compressed with xz or zstd; unpack it, or use gzip or bzip2",
    rb"\x1f\x8b|BZh\d1AY": "is compressed, but its name does not say so; end its name in .gz or .bz2",
    rb"\xff\xfe|\xfe\xff": "is UTF-16 text; save it as UTF-8",
    rb'\s*\[\s*(\{|\[\s*")|\{ *\n': "is one JSON document; write JSON Lines, one object a line (jq -c '.[]' does)",
    rb"\s*(@prefix|@base|PREFIX) [^\t\n]*<|<\?xml": "is Turtle or XML; convert it to N-Triples",
}

Sample = dict[int, str]
"""The first lines that are not blank, by their number."""


def choose_parsers(files: list[InputFile], shape: Shape, settings: InputSettings) -> list[Piece]:
    # Files in different folders may have the same name, and their blank nodes are different ones.
    shared = commonpath([str(file) for file in files]) if len(files) > 1 else None

    def choose(file: InputFile) -> LineParser | None:
        return choose_parser(file, shape, settings, "" if shared is None else f"@{relpath(str(file), shared or '.')}")

    # Opening a file on an object store is mostly waiting.
    with ThreadPoolExecutor(THREADS_FOR_SAMPLES) as pool:
        pieces = [Piece(file, parser) for file, parser in zip(files, pool.map(choose, files), strict=True) if parser]
    for first, piece in pairwise(pieces):
        formats = {first.parser.format, piece.parser.format}
        if len(formats) > 1 and formats & RDF_FORMATS:
            raise InputError(
                f"{first.file} is {first.parser.format} but {piece.file} is {piece.parser.format}; "
                "name files of one kind with a glob, or set input.format."
            )
    return pieces


def choose_parser(file: InputFile, shape: Shape, settings: InputSettings, scope: str = "") -> LineParser | None:
    """The parser for a file, or None if it is empty."""
    sample, length = _sample(file, settings)
    if not length:
        return None
    form = _format(file, sample) if settings.format == "auto" else settings.format
    if form == "jsonl":
        return JsonLinesParser(shape, settings.columns)
    if form not in ("ntriples", "freebase"):
        return _delimited(str(file), sample, shape, settings)
    if shape == QUERIES:
        raise InputError(f"{file} is RDF, which cannot hold queries; write rows such as Tom, studied_at, ? instead.")
    if form == "freebase":
        from kglib.io.readers.freebase import FreebaseParser  # loads Numba, which no other format needs

        return FreebaseParser(settings.language, settings.bookkeeping_domains)
    return NTriplesParser(settings.language, scope)


def _sample(file: InputFile, settings: InputSettings) -> tuple[Sample, int]:
    sample: Sample = {}
    number = 0
    with reading(file) as stream:
        for content in map(normalise, read_blocks(stream, settings.max_line_bytes, size=2**16)):
            for pattern, complaint in OTHER_FORMATS.items():
                if not number and re.match(pattern, content):
                    raise InputError(f"{file} {complaint}.")
            for line in content.split(b"\n")[:-1]:
                number += 1
                if len(line) > settings.max_line_bytes:
                    raise LimitError(f"{file} line {number}: {too_long(settings.max_line_bytes)}.")
                if not sample and (b"\0" in line[:2] or not is_utf8(line)):
                    raise InputError(f"{file} line {number}: {NOT_TEXT if is_utf8(line) else NOT_UTF8}.")
                if line.strip(b' \t,;|"'):
                    sample[number] = line.decode(errors="replace")
                if len(sample) == SAMPLE_LINES:
                    return sample, number
    return sample, number


def _format(file: InputFile, sample: Sample) -> str:
    lines = [line for line in sample.values() if not line.lstrip().startswith("#")]

    def mostly(pattern: str | re.Pattern[str]) -> bool:
        return 2 * sum(re.fullmatch(pattern, line) is not None for line in lines) > len(lines)

    if file.extension == "nt" or mostly(STATEMENT):
        return "freebase" if mostly(ABOUT_FREEBASE) else "ntriples"
    return "jsonl" if file.extension in ("jsonl", "ndjson") or mostly(r'\s*\{\s*".*') else "tsv"


def _rows(sample: Sample, separator: str, quoted: bool | None) -> dict[int, list[str]]:
    """The sample's fields, without the empty ones that end a row."""
    rows = {}
    for number, line in sample.items():
        with suppress(Malformed):
            cells = split_line(line, separator, quoted)
            while cells and not cells[-1]:
                cells.pop()
            if cells and not is_comment(line, separator):
                rows[number] = cells
    return rows


def _separator(name: str, sample: Sample, shape: Shape, settings: InputSettings) -> str:
    if settings.separator != "auto" or settings.format == "tsv":
        return "\t" if settings.separator == "auto" else settings.separator
    lines = [line for line in sample.values() if not line.startswith("#")] or list(sample.values())
    if 2 * sum("\t" in line.strip() for line in lines) >= len(lines):
        return "\t"
    fits = {}
    for separator in SEPARATORS:
        rows = list(_rows(sample, separator, separator != "\t").values())
        if any(_names_all(cells, shape) for cells in rows[:TITLE_LINES]):
            return separator
        widths = Counter(len(cells) for cells in rows if len(cells) >= len(shape.required))
        fits[separator] = max(widths.values(), default=0)
    best, second = sorted(fits, key=lambda separator: -fits[separator])[:2]
    if fits[best] == fits[second] > 0 and best != "\t":
        raise InputError(f"{name} could be separated by {best!r} or by {second!r}; {shape.naming_cure}.")
    spaced = sum(len(cells) == len(shape.required) for cells in _rows(sample, " ", True).values())
    present = max(SEPARATORS, key=lambda separator: sum(separator in line for line in lines))
    if shape != LABELS and 2 * spaced > len(lines) > 2 * sum(present in line for line in lines):
        return " "
    return best if fits[best] else present


def _names_all(cells: Sequence[str], shape: Shape) -> bool:
    return set(shape.required) <= recognise(cells, shape).keys()


def _header_line(name: str, rows: dict[int, list[str]], shape: Shape, settings: InputSettings) -> int | None:
    """The number of the header's line. Whatever is above it is a title."""
    full = [number for number, cells in rows.items() if sum(map(bool, cells)) >= len(shape.required)]
    if settings.header is False or not full:
        return None
    if settings.header is True or (settings.columns and not is_positional(settings.columns)):
        return full[0]
    first, others = rows[full[0]], [rows[number] for number in full[1:] if rows[number] != rows[full[0]]]
    found = recognise(first, shape)
    known = [found[role][0] for role in shape.required if role in found]
    # In the row "s p o", p is a relation if other rows have it too.
    middle = found.get(shape.required[1], [1])[0]
    recurs = any(cells[middle : middle + 1] == [first[middle]] for cells in others)
    if len(known) == len(shape.required):
        explicit = all(role in map(plain_word, first) for role in shape.required)
        return full[0] if explicit or not recurs else None
    words = [first[index] for index in known if len(first[index]) > 2]
    suggestive = len(words) >= 2 or plain_word(first[middle]) in ("relation", "predicate", "relationship")
    numbered = re.fullmatch(NUMBERED_COLUMNS, " ".join(first[:3]), re.IGNORECASE)
    # pandas, R and Spark number the columns that have no names; a graph of numbers may begin in the same way.
    suggestive |= bool(numbered and others and not any(re.search(r"\d$", cells[middle]) for cells in others))
    if suggestive and not recurs and shape == TRIPLES:
        raise InputError(
            f"{name} line {full[0]} ({', '.join(first)[:200]}) could be a header or a fact; "
            "name the columns head, relation, tail, or set input.header to true or false."
        )
    for number in full[1:TITLE_LINES]:
        if all(role in map(plain_word, rows[number]) for role in shape.required):
            raise InputError(
                f"{name} line {number} is a header, but line {full[0]} above it could be a row or a title; "
                "move the header to the top, or remove the title."
            )
    return None


def _delimited(name: str, sample: Sample, shape: Shape, settings: InputSettings) -> DelimitedParser:
    separator = _separator(name, sample, shape, settings)
    quoted: bool | None = True if settings.quoted == "auto" else settings.quoted
    if settings.quoted == "auto" and separator == "\t":
        opening = "\t".join([ENCLOSED] * len(shape.required))
        lines = [line for line in sample.values() if "\t" in line.strip()]
        quoted = True if lines and all(re.match(opening, line) for line in lines) else None
    rows = _rows(sample, separator, quoted)
    number = _header_line(name, rows, shape, settings)
    header = rows[number] if number else []
    if is_positional(settings.columns):
        columns, width = columns_by_position(settings.columns, shape), max(len(settings.columns), len(header))
    elif settings.columns and not header:
        raise InputError(f"{name} has no header in which to find input.columns; list the columns' roles in order.")
    elif header and (settings.columns or len(header) > len(shape.required) or recognise(header, shape)):
        columns, width = columns_by_name(header, shape, settings.columns, f"{name} line {number}"), len(header)
    else:
        width = len(header) or _headerless_width(name, rows, shape)
        if shape == TRIPLES:
            _refuse_another_order(name, [cells for cells in rows.values() if len(cells) >= len(shape.required)])
        columns = {role: index for index, role in enumerate(shape.roles[:width])}
    header += [""] * (width - len(header)) if header else []
    return DelimitedParser(shape, separator, quoted, columns, width, tuple(header), number or 0)


def _refuse_another_order(name: str, rows: list[list[str]]) -> None:
    """Many graphs are published as head, tail, relation: the middle column then shares its names with an end."""
    first, middle, last = ({cells[index] for cells in rows} for index in range(3))
    for end, other, order in ((first, last, "head,tail,relation"), (last, first, "relation,head,tail")):
        if len(middle & end) >= 2 and not other & (middle | end) and 2 * len(other) <= len(middle):
            raise InputError(
                f"{name} has no header, and its second column looks like entities rather than relations; "
                f"add a header, or set input.columns to {order} or to head,relation,tail."
            )


def _headerless_width(name: str, rows: dict[int, list[str]], shape: Shape) -> int:
    """Columns after the third are confidence, mentions and source, if the fourth holds numbers."""
    least = len(shape.required)
    wide = {number: cells for number, cells in rows.items() if len(cells) > least}
    numeric = [cells for cells in wide.values() if re.match(NUMBER, cells[least].replace(",", "."))]
    if shape == TRIPLES and 2 * len(numeric) > len(wide) and 2 * len(wide) >= len(rows):
        return min(Counter(map(len, numeric)).most_common(1)[0][0], len(shape.roles))
    if 2 * len(wide) > len(rows):
        number, cells = next(iter(wide.items()))
        raise InputError(
            f"{name} line {number} has {len(cells)} fields, and no header says which is which; {shape.naming_cure}."
        )
    return least
