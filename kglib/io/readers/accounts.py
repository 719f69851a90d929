"""Adds up what became of an input's lines, and decides whether its malformed ones end the job."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from kglib.errors import EmptyInputError, InputError, LimitError
from kglib.io.locations import Location
from kglib.io.readers.blocks import Tally, too_long
from kglib.io.readers.settings import InputSettings
from kglib.io.readers.shapes import Shape
from kglib.io.readers.streaming import Report


class Reject(NamedTuple):
    file: str
    line: int | None
    cause: str
    text: str

    def __str__(self) -> str:
        place = self.file if self.line is None else f"{self.file} line {self.line}"
        return f"{place} ({self.text[:100]!r}): {self.cause}."


@dataclass
class Account:
    source: str
    format: str
    files: int = 0
    tally: Tally = field(default_factory=Tally)
    malformed: int = 0
    rejects: list[Reject] = field(default_factory=list)
    """The malformed lines, or the first of them if there are too many."""
    places: dict[str, tuple[str, int]] = field(default_factory=dict)
    """For each piece, its file and the number of lines before it."""
    quarantine: Location | None = None

    def declared(self, what: str) -> list[tuple[str, ...]]:
        return sorted(entry[1:] for entry in self.tally.declared if entry[0] == what)

    def enter(self, reports: Sequence[Report], settings: InputSettings) -> None:
        """Add the pieces of one file, in order, up to the first that stopped early."""
        before = 0
        for report in reports:
            if report.failure:
                raise InputError(report.failure)
            self.places[report.key] = (report.file, before)
            found = [Reject(report.file, before + line, cause, text) for line, cause, text in report.tally.problems]
            before += report.tally.lines
            for reject in found:
                if reject.cause == too_long(settings.max_line_bytes):
                    raise LimitError(f"{reject.file} line {reject.line}: {reject.cause}.")
            if self.quarantine and found and report.unterminated and found[-1].line == before:
                raise InputError(
                    f"{report.file} ends in the middle of line {before}, so it was cut off; copy or download it again."
                )
            self.rejects += found
            self.malformed += len(found)
            tally = report.tally
            self.tally.extend(Tally(tally.lines, tally.kept, tally.dropped, [], tally.declared))
            if report.stopped:
                self.settle(settings)

    def settle(self, settings: InputSettings) -> None:
        """Write the malformed lines to the quarantine, and refuse the input if there is none or they are too many."""
        if not self.malformed:
            return
        if self.quarantine is None:
            raise InputError(str(self.rejects[0]))
        records = [json.dumps(reject._asdict(), ensure_ascii=False) + "\n" for reject in self.rejects]
        self.quarantine.write_bytes("".join(records).encode())
        if self.malformed > min(settings.max_malformed_lines, settings.max_malformed_share * self.tally.lines):
            raise InputError(
                f"{self.malformed:,} of the {self.tally.lines:,} lines read from {self.source} are malformed, more "
                f"than input.max_malformed_share ({settings.max_malformed_share:g}) or input.max_malformed_lines "
                f"({settings.max_malformed_lines:,}) allows; {self.quarantine} lists them. "
                f"The first is {self.rejects[0]}"
            )

    def require_rows(self, shape: Shape) -> None:
        if not self.tally.kept[shape.noun]:
            dropped = ", ".join(f"{count:,} {why}" for why, count in sorted((+self.tally.dropped).items()))
            state = f"holds no {shape.noun} (lines dropped: {dropped or 0})" if self.tally.lines else "is empty"
            raise EmptyInputError(f"{self.source} {state}; give one row of {', '.join(shape.required)} for each.")

    def summary(self) -> dict[str, Any]:
        """`lines` equals the sum of `kept`, `dropped` and `malformed`."""
        return {
            "source": self.source,
            "format": self.format,
            "files": self.files,
            "lines": self.tally.lines,
            "kept": dict(sorted((+self.tally.kept).items())),
            "dropped": dict(sorted((+self.tally.dropped).items())),
            "malformed": self.malformed,
            "quarantine": str(self.quarantine) if self.malformed else None,
            "ignored_columns": [name for (name,) in self.declared("ignored")],
        }
