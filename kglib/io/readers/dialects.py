"""How a delimited file separates and quotes its fields, as its first lines show."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass

from kglib.errors import InputError
from kglib.io.readers.blocks import Sample, read_sample
from kglib.io.readers.files import InputFile
from kglib.io.readers.rows import NUMBER, Malformed
from kglib.io.readers.settings import InputSettings

BLANKS = " \t"
SEPARATORS = "\t,;|"
TITLE_LINES = 20
ENCLOSED = r'"(?:[^"]|"")*+"'
NEEDS_QUOTES = r'["\t,;]|^ | $'  # Excel quotes a comma or a semicolon even between tabs
OPEN_QUOTE = (
    "a quoted field does not end where it should; keep each row on one line and double a quote inside quotes, "
    "or use tabs as the separator"
)


@dataclass(frozen=True)
class Dialect:
    """A separator, and the meaning of quotes."""

    separator: str
    quoted: bool | None
    """Whether quotes are CSV quoting. With None, as in TSV, they belong to the name unless a writer needed them."""

    def split(self, line: str, width: int = 0) -> list[str]:
        """A line's fields, without spaces at their ends. A tab inside quotes is text only if that gives `width`."""
        if self.separator == " ":
            line = (line if '"' in line else re.sub(" +", " ", line)).strip(BLANKS)
        cells = line.split(self.separator)
        if '"' in line and self.quoted:
            try:
                [cells] = csv.reader([line.rstrip(" ")], delimiter=self.separator, skipinitialspace=True, strict=True)
            except csv.Error:
                raise Malformed(OPEN_QUOTE) from None
        elif '"' in line and self.quoted is None:
            joined = re.findall(rf"({ENCLOSED}|[^\t]*)\t", line + "\t")
            cells = [_unquote(cell.strip(BLANKS)) for cell in (joined if len(joined) == width else cells)]
        return [cell.strip(BLANKS) for cell in cells]

    def is_comment(self, line: str) -> bool:
        """`#tag` followed by more fields is a name."""
        if line.startswith("#"):
            has_fields = self.separator in line.rstrip(self.separator + BLANKS)
            return not has_fields or (self.separator != "\t" and line.startswith("# "))
        return re.fullmatch(r"sep=.", line) is not None

    def rows(self, sample: Sample) -> dict[int, list[str]]:
        """The fields of the sample's rows by line number, without the empty ones that end a row."""
        rows = {}
        for number, line in sample.items():
            with suppress(Malformed):
                cells = self.split(line)
                while cells and not cells[-1]:
                    cells.pop()
                if cells and not self.is_comment(line):
                    rows[number] = cells
        return rows


def _unquote(cell: str) -> str:
    needed = re.fullmatch(ENCLOSED, cell) and re.search(NEEDS_QUOTES, cell[1:-1])
    return cell[1:-1].replace('""', '"') if needed else cell


def sniff_dialect(file: InputFile, width: int) -> Dialect:
    """The dialect of a file whose rows have at least `width` fields."""
    if width == 1:  # a comma or a space may be part of the one name
        return Dialect(",", True) if file.extension == "csv" else Dialect("\t", None)
    settings = InputSettings()
    return choose_dialect(str(file), read_sample(file, settings.max_line_bytes), width, settings, lambda cells: False)


def choose_dialect(
    name: str, sample: Sample, width: int, settings: InputSettings, is_header: Callable[[list[str]], bool]
) -> Dialect:
    """The dialect that the settings give, or else the one that fits the sample."""
    separator = settings.separator
    if separator == "auto":
        separator = "\t" if settings.format == "tsv" else _choose_separator(name, sample, width, is_header)
    if settings.quoted != "auto":
        return Dialect(separator, settings.quoted)
    if separator != "\t":
        return Dialect(separator, True)
    rows = [cells for cells in Dialect("\t", False).rows(sample).values() if len(cells) >= width]
    texts = [cell for cells in rows for cell in cells[:width] if cell and not re.match(NUMBER, cell)]
    all_quoted = texts and all(re.fullmatch(ENCLOSED, text) for text in texts)
    return Dialect("\t", True if all_quoted else None)


def _choose_separator(name: str, sample: Sample, width: int, is_header: Callable[[list[str]], bool]) -> str:
    lines = [line for line in sample.values() if not line.startswith("#")] or list(sample.values())
    if 2 * sum("\t" in line.strip() for line in lines) >= len(lines):
        return "\t"
    fits = {}
    for separator in SEPARATORS:
        rows = list(Dialect(separator, separator != "\t").rows(sample).values())
        if any(map(is_header, rows[:TITLE_LINES])):
            return separator
        fits[separator] = _rows_of_one_width(rows, width)
    best, second = sorted(fits, key=lambda separator: -fits[separator])[:2]
    if fits[best] == fits[second] > 0 and best != "\t":
        raise InputError(f"{name} could be separated by {best!r} or by {second!r}; add a header, or use tabs.")
    commonest = max(SEPARATORS, key=lambda separator: sum(separator in line for line in lines))
    spaced = _rows_of_one_width(Dialect(" ", True).rows(sample).values(), width)
    if 2 * spaced > len(lines) > 2 * sum(commonest in line for line in lines):
        return " "
    return best if fits[best] else commonest


def _rows_of_one_width(rows: Iterable[list[str]], least: int) -> int:
    return max(Counter(len(cells) for cells in rows if len(cells) >= least).values(), default=0)
