"""Adds up what became of an input's lines, decides whether its malformed ones end the job, and tells the user."""

import json
import logging
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from kglib.errors import EmptyInputError, InputError, LimitError
from kglib.io.locations import Location
from kglib.io.readers.blocks import too_long
from kglib.io.readers.rows import DECISIONS, MARKS, SCHEMA, TRIPLES, RowType
from kglib.io.readers.settings import InputSettings
from kglib.io.readers.splits import Limits, SplitReport
from kglib.io.readers.tally import MARKED_FALSE, Tally

log = logging.getLogger("kglib")
FREEBASE_IRIS = {"namespace": "http://rdf.freebase.com/ns/", "slash": "."}  # /m/06rf7 was shortened from ns/m.06rf7


class Reject(NamedTuple):
    """A malformed row, as the quarantine file lists it. A table's row has its place in `file`, and no line."""

    file: str
    line: int | None
    cause: str
    text: str

    def __str__(self) -> str:
        place = self.file if self.line is None else f"{self.file} line {self.line}"
        return f"{place} ({self.text[:100]!r}): {self.cause}."


@dataclass
class ReadSummary:
    """One reading of one input: what is asked for, and what has been found so far."""

    source: str
    row_type: RowType
    settings: InputSettings
    quarantine: Location | None = None
    keep_false: bool = False
    format: str = "table"
    files: int = 0
    tally: Tally = field(default_factory=Tally)
    malformed: int = 0
    rejects: list[Reject] = field(default_factory=list)
    """The malformed lines, or the first of them if there are too many."""
    unterminated: list[str] = field(default_factory=list)

    @property
    def limits(self) -> Limits:
        """When to stop reading."""
        return Limits(self.settings.max_line_bytes, self.settings.max_malformed_lines if self.quarantine else 0)

    @property
    def columns(self) -> dict[str, str]:
        """What each role's column is called. Files of one folder may call it differently."""
        declared = self.declared("column")
        names = {role: [name for taken, name in declared if taken == role] for role in (*self.row_type.roles, *MARKS)}
        return {role: " or ".join(found) for role, found in names.items() if found}

    @property
    def fact_columns(self) -> list[str]:
        """The parts of a fact, and the optional columns that the input has."""
        return [*TRIPLES.required, *(role for role in TRIPLES.optional if role in self.columns)]

    @property
    def has_false_rows(self) -> bool:
        """Whether any row is marked false."""
        return self.tally.dropped[MARKED_FALSE] > 0

    def declared(self, what: str) -> list[tuple[str, ...]]:
        """The entries of `Tally.declared` of one kind."""
        return sorted(entry[1:] for entry in self.tally.declared if entry[0] == what)

    def enter(self, reports: Sequence[SplitReport]) -> None:
        """Add the splits of one file, in order, up to the first that stopped early."""
        before = 0
        for report in reports:
            if report.failure:
                raise InputError(report.failure)
            for line, cause, text, fatal in report.tally.problems:
                self.rejects.append(Reject(report.file, before + line, cause, text))
                if cause == too_long(self.settings.max_line_bytes):
                    raise LimitError(f"{report.file} line {before + line}: {cause}.")
                if fatal:
                    raise InputError(str(self.rejects[-1]))
                if self.quarantine and report.unterminated and not report.stopped and line == report.tally.lines:
                    raise InputError(
                        f"{report.file} ends in the middle of line {before + line}, so it was cut off; "
                        "copy or download it again."
                    )
            before += report.tally.lines
            self.malformed += len(report.tally.problems)
            self.tally.extend(replace(report.tally, problems=[]))
            if report.stopped:
                self._check_malformed()
            if report.unterminated:
                self.unterminated.append(report.file)

    def check(self) -> None:
        """Once all is read: refuse an input with too many malformed lines, or with no rows. Decisions may be none."""
        self._check_malformed()
        if not self._counts()[0].get(self.row_type.noun) and self.row_type != DECISIONS:
            if self.tally.kept["schema"] and self.row_type == TRIPLES:
                raise EmptyInputError(
                    f"{self.source} holds a schema and no facts; give it as --schema beside the triples or, "
                    "to take its axioms as the facts, set input.axioms to facts."
                )
            if self.row_type == SCHEMA:
                raise EmptyInputError(f"{self.source} holds no axioms of OWL, RDFS or SHACL; give a file that does.")
            dropped = ", ".join(f"{count:,} {why}" for why, count in self._counts()[1].items())
            state = f"holds no {self.row_type.noun} (lines dropped: {dropped or 0})" if self.tally.lines else "is empty"
            raise EmptyInputError(
                f"{self.source} {state}; give one row of {', '.join(self.row_type.required)} for each."
            )

    def _check_malformed(self) -> None:
        """Write the malformed lines to the quarantine, and refuse the input if there is none or they are too many."""
        if not self.malformed:
            return
        if self.quarantine is None:
            raise InputError(str(self.rejects[0]))
        records = [json.dumps(reject._asdict(), ensure_ascii=False) + "\n" for reject in self.rejects]
        self.quarantine.write_bytes("".join(records).encode())
        share, most = self.settings.max_malformed_share, self.settings.max_malformed_lines
        if self.malformed > min(most, share * self.tally.lines):
            raise InputError(
                f"{self.malformed:,} of the {self.tally.lines:,} lines read from {self.source} are malformed, more "
                f"than input.max_malformed_share ({share:g}) or input.max_malformed_lines ({most:,}) allows; "
                f"{self.quarantine} lists them. The first is {self.rejects[0]}"
            )

    def _counts(self) -> tuple[dict[str, int], dict[str, int]]:
        """The lines kept and dropped, by reason."""
        kept, dropped = self.tally.kept.copy(), self.tally.dropped.copy()
        if self.keep_false:
            kept["facts"] += dropped.pop(MARKED_FALSE, 0)
        return dict(sorted((+kept).items())), dict(sorted((+dropped).items()))

    def announce(self) -> None:
        """Log which columns were taken, with the first row, so that a misreading shows at once."""
        found = self.as_dict()
        parts = [", ".join(f"{role} = {name}" for role, name in self.columns.items()) or self.format]
        if found["ignored_columns"]:
            parts.append(f"ignored: {', '.join(found['ignored_columns'])[:200]}")
        if self.tally.first and self.row_type != SCHEMA:
            parts.append(
                f"first of the {self.row_type.noun}: {', '.join(repr(name[:100]) for name in self.tally.first)}"
            )
        if found["dropped"]:
            parts.append("dropped: " + ", ".join(f"{count:,} {why}" for why, count in found["dropped"].items()))
        log.info("Read %s: %s.", self.source, "; ".join(parts))

    def as_dict(self) -> dict[str, Any]:
        """`lines` equals the sum of `kept`, `dropped` and `malformed`."""
        kept, dropped = self._counts()
        return {
            "source": self.source,
            "format": self.format,
            "files": self.files,
            "iris": FREEBASE_IRIS if self.format == "freebase" else None,
            "columns": self.columns,
            "ignored_columns": [name for (name,) in self.declared("ignored")],
            "first_fact": list(self.tally.first),
            "lines": self.tally.lines,
            "kept": kept,
            "dropped": dropped,
            "malformed": self.malformed,
            "quarantine": str(self.quarantine) if self.malformed else None,
            "unterminated": self.unterminated,
            "facts": kept.get("facts", 0),
        }
