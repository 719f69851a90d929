"""TSV and CSV: finds the header and the columns in the first lines, then cuts blocks of lines into cells."""

import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kglib.errors import InputError
from kglib.io.readers.ambiguity import has_header_words, is_unlike_others
from kglib.io.readers.blocks import Block, Sample
from kglib.io.readers.dialects import TITLE_LINES, Dialect, choose_dialect
from kglib.io.readers.headers import (
    RELATION,
    Columns,
    columns_by_name,
    columns_by_position,
    is_known_header,
    is_positional,
    is_sparql_header,
    naming_cure,
    plain_word,
)
from kglib.io.readers.rows import ATTRIBUTES, DECISIONS, LABELS, TRIPLES, Malformed, RowType, is_mark
from kglib.io.readers.settings import SEPARATOR_NAMES, InputSettings
from kglib.io.readers.tables import columns_in_order
from kglib.io.readers.tally import Tally
from kglib.io.tables import ESCAPED_FORMULA

QUOTE = ord('"')
COULD_BE_ENTITY = r"[a-z]|(entity|node)\d|start|from"
Rows = dict[int, list[str]]  # the cells of the first rows, by line number


@dataclass(frozen=True)
class DelimitedParser:
    """`Dialect.split` defines what a line means. Plain lines are cut in bulk, to the same effect."""

    row_type: RowType
    dialect: Dialect
    columns: Columns
    width: int
    preamble: int = 0

    @property
    def format(self) -> str:
        """The format's name in the summary."""
        return "tsv" if self.separator == "\t" else "csv"

    @property
    def separator(self) -> str:
        """Where a `Block` is cut."""
        return self.dialect.separator

    @property
    def schema(self) -> pa.Schema:
        """Of the rows as they are stored."""
        return self.row_type.stored_schema

    def parse(self, block: Block, wanted: np.ndarray, tally: Tally) -> pa.Table:
        """See `LineParser`."""
        cells, lines = self._cut_plain_lines(block, wanted)
        wanted[lines] = False
        if others := self._split_lines(block, np.flatnonzero(wanted).tolist(), tally):
            lines = np.concatenate([lines, list(others)])
            order = np.argsort(lines)
            for role, index in self.columns.positions.items():
                more = pa.array([row[index] for row in others.values()], pa.string())
                cells[role] = pa.concat_arrays([cells[role], more]).take(order)
            lines = lines[order]
        if (self.format == "csv" or self.row_type == DECISIONS) and b"'" in block.content:
            cells = {role: pc.replace_substring_regex(column, ESCAPED_FORMULA, r"\1") for role, column in cells.items()}
        if is_sparql_header(self.columns.header):
            cells, lines = self._rdf_terms(cells, lines, tally)
        return tally.keep_rows(cells, lines, self.row_type, self.columns, block.line)

    def _cut_plain_lines(self, block: Block, wanted: np.ndarray) -> tuple[dict[str, pa.Array], np.ndarray]:
        """The cells of the lines that have the right width and no quoting to undo, and the indices of those lines."""
        starts, ends, quotes = block.starts, block.ends, block.count('"')
        if self.dialect.quoted:
            enclosed = (quotes == 2) & (block.bytes[starts] == QUOTE) & (block.bytes[ends - 1] == QUOTE)
            starts, ends, quotes = starts + enclosed, ends - enclosed, quotes * ~enclosed
        first = block.bytes[starts]
        blank_or_padded = (ends == starts) | (first <= ord(" ")) | (block.bytes[ends - 1] <= ord(" "))
        awkward = quotes > 0
        if self.dialect.quoted is None:
            awkward &= (first == QUOTE) | blank_or_padded
        if self.separator == " ":
            awkward |= blank_or_padded
        plain = wanted & (block.widths == self.width) & (block.bytes[block.line_starts] != ord("#"))
        plain[np.searchsorted(block.last_field, np.flatnonzero(awkward))] = False
        lines = np.flatnonzero(plain)

        def column(index: int) -> pa.Array:
            fields = block.first_field[lines] + index
            return block.text(starts[fields], ends[fields])

        cells = {role: column(index) for role, index in self.columns.positions.items()}
        # The first cell shows whether a line may be blank, a header or Excel's note of the separator.
        role = self.row_type.required[0]
        unsure = blank_or_padded[block.first_field[lines] + self.columns.positions[role]]
        unsure |= np.asarray(pc.is_in(cells[role], pa.array([*self._header, "sep="])))
        if unsure.any():
            return {role: texts.filter(~unsure) for role, texts in cells.items()}, lines[~unsure]
        return cells, lines

    @property
    def _header(self) -> list[str]:
        return [name for name in self.columns.header or self.row_type.required if name]

    def _split_lines(self, block: Block, lines: list[int], tally: Tally) -> dict[int, list[str]]:
        """The cells of those lines that are rows, by index. The others are entered in the tally."""
        rows, header = {}, self._header
        for index in lines:
            line = block.line(index).decode()
            if self.dialect.is_comment(line):
                tally.dropped["comment"] += 1
                continue
            try:
                cells = self.dialect.split(line, self.width)
                filled = [cell for cell in cells if cell]
                if not filled or filled == header:
                    tally.dropped["header or title" if filled else "blank"] += 1
                elif sorted(filled) == sorted(header):
                    cause = "it is a header with the columns in a new order; put what follows it in a file of its own"
                    tally.reject(index + 1, cause, block.line(index), fatal=True)
                else:
                    rows[index] = self._of_full_width(cells)
            except Malformed as problem:
                tally.reject(index + 1, str(problem), block.line(index))
        return rows

    def _of_full_width(self, cells: list[str]) -> list[str]:
        """Spreadsheets leave out empty cells at the end of a row, or add some."""
        required = self.row_type.required
        # With no header, a short row may as well lack another column, or be from a list that has no decisions.
        may_end_early = self.row_type == ATTRIBUTES or (self.row_type == DECISIONS and bool(self.columns.header))
        filled = required[:-1] if may_end_early else required
        if len(cells) > max(self.columns.positions[role] for role in filled) and not any(cells[self.width :]):
            return cells + [""] * (self.width - len(cells))
        name = {character: name for name, character in SEPARATOR_NAMES.items()}.get(self.separator, "separator")
        cure = f"give its {', '.join(required)} or remove it (a title needs a header row below it)"
        if len(cells) > self.width:
            cure = f"put quotes around a name that holds a {name}, or {_listing_cure(self.row_type)}"
        fields = "field" if len(cells) == 1 else "fields"
        raise Malformed(f"it has {len(cells)} {name}-separated {fields} where {self.width} are expected; {cure}")

    def _rdf_terms(
        self, cells: dict[str, pa.Array], lines: np.ndarray, tally: Tally
    ) -> tuple[dict[str, pa.Array], np.ndarray]:
        """SPARQL's TSV results spell terms as Turtle does. As in RDF files, a literal is no tail of a fact."""
        kept = np.ones(len(lines), bool)
        if self.row_type == TRIPLES:
            kept = ~np.asarray(pc.match_substring_regex(cells["tail"], r'^(".*|[-+.0-9eE]+|true|false)$'))
            tally.dropped["literal"] += int(np.count_nonzero(~kept))
        for pattern, replacement in ((r'^(?:<(.*)>|"(.*)"(?:@.+|\^\^.+)?)$', r"\1\2"), (r'\\(["\\])', r"\1")):
            cells = {role: pc.replace_substring_regex(texts, pattern, replacement) for role, texts in cells.items()}
        return {role: texts.filter(kept) for role, texts in cells.items()}, lines[kept]


def delimited_parser(
    name: str, sample: Sample, row_type: RowType, settings: InputSettings, first_file: bool
) -> DelimitedParser:
    """The parser for the file that begins with the sample."""
    least = len(row_type.required)
    dialect = choose_dialect(name, sample, least, settings, lambda cells: is_known_header(cells, row_type))
    rows = dialect.rows(sample)
    full = {number: cells for number, cells in rows.items() if sum(map(bool, cells)) >= least}
    preamble = _header_line(name, full, row_type, settings, first_file)
    header = full.pop(preamble, [])
    if row_type in (LABELS, ATTRIBUTES) and dialect.separator == " " and not header:
        raise InputError(
            f"{name} has no tabs or commas between its names and {row_type.noun}; separate them with tabs."
        )
    if is_sparql_header(header):
        dialect = Dialect(dialect.separator, quoted=dialect.separator != "\t")

    def first_values(index: int) -> list[str]:
        return [cells[index] for cells in full.values() if index < len(cells)]

    if rows.get(1, [""])[0].isdigit() and len(rows[1]) == 1 and not header and row_type == TRIPLES:
        preamble = 1
        if not settings.columns:
            raise InputError(
                f"{name} line 1 counts the rows, as in OpenKE's files, whose order is head, tail, relation; "
                "set input.columns to head,tail,relation or, if that is wrong, to head,relation,tail."
            )
    if is_positional(settings.columns):
        columns, width = columns_by_position(settings.columns, header), max(len(settings.columns), len(header))
    elif settings.columns and not header:
        raise InputError(f"{name} has no header in which to find input.columns; list the columns' roles in order.")
    elif not header:
        columns, width = _columns_without_header(name, full, row_type)
    elif settings.columns or is_known_header(header, row_type) or not _could_be_in_order(header, row_type):
        place = f"{name} line {preamble}"
        columns, width = columns_by_name(header, row_type, settings.columns, first_values, place), len(header)
    else:
        columns, width = columns_in_order(row_type, least, header), least
    return DelimitedParser(row_type, dialect, columns, width, preamble)


def _could_be_in_order(header: list[str], row_type: RowType) -> bool:
    """Whether an unknown header leaves room for head, relation, tail, and nothing else."""
    ends = (plain_word(header[0]), plain_word(header[-1]))
    return len(header) == len(row_type.required) and not any(re.fullmatch(RELATION, word) for word in ends)


def _header_line(name: str, rows: Rows, row_type: RowType, settings: InputSettings, first_file: bool) -> int:
    """The number of the header's line, or 0. Whatever is above it is a title."""
    if settings.header is False or not rows:
        return 0
    number, first = next(iter(rows.items()))
    if settings.header is True or (settings.columns and not is_positional(settings.columns)):
        return number
    others = [cells for cells in rows.values() if cells != first]
    if is_known_header(first, row_type):
        # "s p o" and "node1 link node2" are facts if their names come again. In KGTK, `label` is also a relation.
        repeated = set(first) & {cell for cells in others for cell in cells} - {"label"}
        could_be_fact = row_type != LABELS and len(first) == 3 and re.fullmatch(COULD_BE_ENTITY, first[0].lower())
        return 0 if repeated and could_be_fact else number
    for later, cells in list(rows.items())[1:TITLE_LINES]:
        words = set(map(plain_word, cells))
        if is_known_header(cells, row_type) and not any(re.fullmatch(COULD_BE_ENTITY, word) for word in words):
            raise InputError(
                f"{name} line {later} is a header, but line {number} above it could be a row or a title; "
                "move the header to the top, or remove the title."
            )
    # Among hundreds of part files, one would begin with an unusual fact by chance.
    if row_type == TRIPLES and (has_header_words(first, others) or (first_file and is_unlike_others(first, others))):
        cure = "set input.header to true or false"
        if not is_positional(settings.columns) and not _could_be_in_order(first, row_type):
            cure = "set input.columns to head=NAME,relation=NAME,tail=NAME or, for a fact, input.header to false"
        raise InputError(
            f"{name} line {number} ({', '.join(first)[:200]}) could be a header or a fact; "
            f"name the columns head, relation, tail in a header, or {cure}."
        )
    return 0


def _columns_without_header(name: str, rows: Rows, row_type: RowType) -> tuple[Columns, int]:
    """The columns and their number. A fourth must look like a confidence, a truth mark or the dot of a statement."""
    least = len(row_type.required)
    wide = {number: cells for number, cells in rows.items() if len(cells) > least}
    if not wide or 2 * len(wide) < len(rows):
        return columns_in_order(row_type, least), least
    [(width, _)] = Counter(map(len, wide.values())).most_common(1)
    fourth = [cells[least] for cells in wide.values()]
    if row_type == ATTRIBUTES and width == 3:
        return columns_in_order(row_type, width), width
    if row_type == TRIPLES:
        if width == 4 and set(fourth) == {"."}:
            return columns_in_order(row_type, least), width
        if width == 4 and is_mark(fourth).all() and not all(map(_is_confidence, fourth)):
            return Columns({"head": 0, "relation": 1, "tail": 2, "truth": 3}, order_assumed=True), width
        if 2 * sum(map(_is_confidence, fourth)) > len(fourth) and width <= len(row_type.roles):
            return columns_in_order(row_type, width), width
    number, cells = next(iter(wide.items()))
    raise InputError(
        f"{name} line {number} ({', '.join(cells)[:200]}) has {len(cells)} fields, and no header says which is which; "
        f"{_listing_cure(row_type)}."
    )


def _is_confidence(text: str) -> bool:
    with suppress(ValueError):
        return 0 <= float(text.replace(",", ".") or 1) <= 1
    return False


def _listing_cure(row_type: RowType) -> str:
    if row_type != TRIPLES:
        return naming_cure(row_type)
    return (
        "name the columns head, relation, tail in a header, or list each field's role in input.columns, in order and "
        "with - for one to skip (and set input.header=true if the first row is no fact)"
    )
