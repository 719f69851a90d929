"""TSV and CSV. Reading one line on its own defines what it means; plain lines are cut in bulk, to the same effect."""

import csv
import re
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kglib.io.readers.blocks import Block, Tally
from kglib.io.readers.settings import SEPARATOR_NAMES
from kglib.io.readers.shapes import LABELS, NUMBER, NUMBER_TYPES, QUERIES, UNKNOWN, Malformed, Shape

BLANKS = " \t"
QUOTE = ord('"')
ENCLOSED = r'"(?:[^"]|"")*+"'
PLAIN_NUMBER = {"confidence": NUMBER, "mentions": r"^[1-9]\d{0,14}$"}
NOT_TEXT = "it holds a NUL byte, as UTF-16 and binary files do; save the file as UTF-8 text"
OPEN_QUOTE = (
    "a quoted field does not end where it should; keep each row on one line and double a quote inside quotes, "
    "or use tabs as the separator"
)


def split_line(line: str, separator: str, quoted: bool | None, width: int = 0) -> list[str]:
    """A line's fields. With `quoted` None, as in TSV, quotes belong to the name unless a writer needed them."""
    if separator == " ":
        line = re.sub(" +", " ", line) if '"' not in line else line
        line = line.strip(BLANKS)
    if quoted and '"' in line:
        try:
            [cells] = csv.reader([line.rstrip(" ")], delimiter=separator, skipinitialspace=True, strict=True)
        except csv.Error:
            raise Malformed(OPEN_QUOTE) from None
        return [cell.strip(BLANKS) for cell in cells]
    cells = line.split(separator)
    if quoted is not None or '"' not in line:
        return [cell.strip(BLANKS) for cell in cells]
    if len(cells) > width:
        joined = re.findall(rf"({ENCLOSED}|[^\t]*)\t", line + "\t")
        cells = joined if len(joined) == width else cells
    return [_unguard(cell.strip(BLANKS)) for cell in cells]


def _unguard(cell: str) -> str:
    inner = cell[1:-1]
    needed = '""' in inner or "\t" in inner or inner != inner.strip(" ")
    return inner.replace('""', '"') if needed and re.fullmatch(ENCLOSED, cell) else cell


def is_comment(line: str, separator: str) -> bool:
    """`#tag` followed by more fields is a name."""
    if line.startswith("#"):
        return separator not in line.rstrip(separator + BLANKS) or (separator != "\t" and line.startswith("# "))
    return re.fullmatch(r"sep=.", line) is not None


@dataclass(frozen=True)
class DelimitedParser:
    shape: Shape
    separator: str
    quoted: bool | None
    columns: dict[str, int]
    width: int
    header: tuple[str, ...] = ()
    preamble: int = 0

    @property
    def format(self) -> str:
        return "tsv" if self.separator == "\t" else "csv"

    @property
    def schema(self) -> pa.Schema:
        return self.shape.schema

    def parse(self, block: Block, wanted: np.ndarray, tally: Tally) -> pa.Table:
        plain, lines = self._cut_plain_lines(block, wanted)
        odd = wanted.copy()
        odd[lines] = False
        rows = []
        for index in np.flatnonzero(odd).tolist():
            try:
                row = self._read_line(block.line(index).decode())
            except Malformed as problem:
                tally.reject(index + 1, str(problem), block.line(index))
                continue
            if isinstance(row, str):
                tally.dropped[row] += 1
            else:
                rows.append({**row, "line": index + 1})
        table = pa.concat_tables([plain, pa.Table.from_pylist(rows, self.schema)])
        tally.kept[self.shape.noun] += len(table)
        tally.declared |= {("column", role) for role in self.columns}
        ignored = [name for index, name in enumerate(self.header) if name and index not in self.columns.values()]
        tally.declared |= {("ignored", name) for name in ignored}
        return table

    def _read_line(self, line: str) -> dict[str, str | float | None] | str:
        """The line's row, or why it has none."""
        if "\0" in line:
            raise Malformed(NOT_TEXT)
        if is_comment(line, self.separator):
            return "comment"
        cells = split_line(line, self.separator, self.quoted, self.width)
        if not any(cells):
            return "blank"
        if self.header and tuple(cells[: self.width]) == self.header:
            return "header or title"
        # Spreadsheets leave out empty cells at the end of a row, or add some.
        needed = 1 + max(self.columns[role] for role in self.shape.required)
        if len(cells) < needed or any(cells[self.width :]):
            raise Malformed(self._wrong_width(len(cells)))
        row = self.shape.check({role: cells[index] for role, index in self.columns.items() if index < len(cells)})
        return "no label" if self.shape == LABELS and not row["label"] else row

    def _wrong_width(self, count: int) -> str:
        name = {character: name for name, character in SEPARATOR_NAMES.items()}.get(self.separator, self.separator)
        cure = (
            f"put quotes around a name that holds a {name}, or {self.shape.naming_cure}"
            if count > self.width
            else f"give its {', '.join(self.shape.required)} or remove it (a title needs a header row below it)"
        )
        return f"it has {count} {name}-separated field{'s' * (count != 1)} where {self.width} are expected; {cure}"

    def _cut_plain_lines(self, block: Block, wanted: np.ndarray) -> tuple[pa.Table, np.ndarray]:
        """The rows that need no thought, and the indices of their lines."""
        starts, ends, quotes = block.starts, block.ends, block.count('"')
        if self.quoted:
            enclosed = (quotes == 2) & (block.bytes[starts] == QUOTE) & (block.bytes[ends - 1] == QUOTE)
            starts, ends, quotes = starts + enclosed, ends - enclosed, quotes * ~enclosed
        first, last = block.bytes[starts], block.bytes[ends - 1]
        padded = (ends > starts) & ((first <= ord(" ")) | (last <= ord(" ")))
        awkward = padded | (block.count("\0") > 0) | ((quotes > 0) & (first == QUOTE if self.quoted is None else True))
        plain = wanted & (block.widths == self.width) & (block.bytes[block.line_starts] != ord("#"))
        plain[np.searchsorted(block.last_field, np.flatnonzero(awkward))] = False
        if self.separator == " ":
            plain[np.searchsorted(block.last_field, np.flatnonzero(ends == starts))] = False
        lines = np.flatnonzero(plain)

        values = {"line": pa.array(lines + 1)}
        sound = np.ones(len(lines), bool)
        for role in self.shape.roles:
            if role not in self.columns:
                values[role] = pa.nulls(len(lines), self.schema.field(role).type)
                continue
            fields = block.first_field[lines] + self.columns[role]
            values[role] = block.text(starts[fields], ends[fields])
            sound &= ends[fields] > starts[fields]
            if role in NUMBER_TYPES:
                numeric = pc.match_substring_regex(values[role], PLAIN_NUMBER[role])
                values[role] = pc.if_else(numeric, values[role], "2").cast(NUMBER_TYPES[role])
                sound &= np.asarray(numeric)
                if role == "confidence":
                    sound &= np.asarray(values[role]) <= 1
        if self.header:
            role = self.shape.required[0]
            sound &= np.asarray(pc.not_equal(values[role], self.header[self.columns[role]]))
        if self.shape == QUERIES:
            head, relation, tail = (np.asarray(pc.equal(values[role], UNKNOWN)) for role in QUERIES.required)
            sound &= (head != tail) & ~relation
        table = pa.table([values[name] for name in self.schema.names], schema=self.schema)
        return table if sound.all() else table.filter(sound), lines[sound]
