"""Counts what became of the lines of an input, so that none is lost in silence."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kglib.io.readers.headers import Columns
from kglib.io.readers.rows import TRIPLES, RowType, check_rows

EXCERPT_BYTES = 300
MARKED_FALSE = "marked false"


class Problem(NamedTuple):
    """A malformed line."""

    line: int
    cause: str
    text: str
    fatal: bool = False
    """It cannot be set aside, since the lines after it would be misread."""


@dataclass
class Tally:
    """What became of some lines. Each line is kept, dropped or a problem."""

    lines: int = 0
    kept: Counter[str] = field(default_factory=Counter)
    dropped: Counter[str] = field(default_factory=Counter)
    problems: list[Problem] = field(default_factory=list)
    declared: set[tuple[str, ...]] = field(default_factory=set)
    """What the lines say about the whole input: its columns, or a dump's reverse properties and mediator types."""
    first: tuple[str, ...] = ()
    """The first row that was kept."""

    def reject(self, line: int, cause: str, text: bytes, fatal: bool = False) -> None:
        """Enter a malformed line."""
        self.problems.append(Problem(line, cause, text[:EXCERPT_BYTES].decode(errors="backslashreplace"), fatal))

    def extend(self, later: "Tally") -> None:
        """Add the tally of the lines that follow."""
        self.problems += [problem._replace(line=problem.line + self.lines) for problem in sorted(later.problems)]
        self.lines += later.lines
        self.kept += later.kept
        self.dropped += later.dropped
        self.declared |= later.declared
        self.first = self.first or later.first

    def count_rows(self, row_type: RowType, rows: int, unused: int) -> None:
        """Enter well-formed rows, of which some are `unused`: triples marked false, or rows without content."""
        self.kept[row_type.noun] += rows - unused
        self.dropped[f"no {row_type.content}" if row_type.content else MARKED_FALSE] += unused

    def note_first(self, rows: pa.Table, roles: tuple[str, ...]) -> None:
        """Remember the first of the rows, unless there was an earlier one."""
        if len(rows) and not self.first:
            self.first = tuple(rows[role][0].as_py() for role in roles)

    def keep_rows(
        self,
        cells: Mapping[str, pa.Array],
        lines: np.ndarray,
        row_type: RowType,
        columns: Columns,
        text: Callable[[int], bytes],
    ) -> pa.Table:
        """Check and enter rows, given the indices of their lines. Returns the well-formed ones, with their `line`."""
        rows, causes = check_rows(cells, row_type)
        rows = rows.append_column("line", pa.array(lines + 1, pa.int64()))
        if causes:
            for index, cause in causes.items():
                self.reject(int(lines[index]) + 1, cause, text(lines[index]))
            rows = rows.take(np.delete(np.arange(len(rows)), list(causes)))
        used = np.ones(len(rows), bool)
        if row_type.content:
            used = np.asarray(pc.not_equal(rows[row_type.content], ""))
        elif row_type == TRIPLES:
            used = np.asarray(pc.greater(rows["confidence"], 0))
        self.count_rows(row_type, len(rows), int(np.count_nonzero(~used)))
        self.declared |= columns.declarations()
        self.note_first(rows.take(np.flatnonzero(used)[:1]), row_type.required)
        return rows
