"""The data of a model file as tables: rows given inline, delimited text files and Parquet."""

from __future__ import annotations

import io
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial, reduce
from itertools import islice
from typing import TYPE_CHECKING

import pyarrow as pa

from kglib.errors import InputError
from kglib.io.locations import Location
from kglib.io.readers.dialects import Dialect, sniff_dialect
from kglib.io.readers.files import InputFile, are_parquet, find_files, find_roots, reading
from kglib.io.readers.rows import Malformed
from kglib.io.readers.tables import read_parquet
from kglib.psl.atoms import AtomError
from kglib.psl.model_file import INTEGER_TYPES, Declaration, Model, Phase
from kglib.psl.predicates import ROLES, Predicate
from kglib.spark.progress import log
from kglib.spark.table import LocalTable, SparkTable, Table, from_arrow

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

SAMPLED_LINES = 200
NOT_UTF8 = "\ufffd"
INTEGER = re.compile(r"[-+]?\d{1,18}", re.ASCII)
SPARK_UNPACKS = ("", "gz", "bz2")
Row = Sequence[str | None]  # the arguments and, optionally, a value


def files_of(model: Model, declaration: Declaration, phase: Phase) -> list[InputFile]:
    """All the files of a predicate."""
    entries = [entry for role in ROLES for entry in getattr(declaration, role).entries(phase)]
    return [file for path in entries if isinstance(path, str) for file in find_files(model.spark, model.locate(path))]


@dataclass(frozen=True)
class DataReader:
    """Reads on Spark or, if `spark` is None, in this process.

    A table has the columns a0, a1, ... and `value`. A row that does not fit has a null argument, and is refused later.
    """

    model: Model
    spark: SparkSession | None

    def predicates(self, phase: Phase) -> list[Predicate]:
        """The tables of one phase."""
        predicates = []
        for declaration in self.model.predicates:
            entries = {role: getattr(declaration, role).entries(phase) for role in ROLES}
            needed = {"observations": not entries["targets"], "targets": declaration.force_open, "truth": False}
            tables = {role: self._table(declaration, own) for role, own in entries.items() if own or needed[role]}
            predicates.append(Predicate(declaration.name, **tables))
        return predicates

    def read(self, declaration: Declaration, location: Location) -> Table:
        """A file, folder or glob."""
        files = find_files(self.model.spark, location)
        if are_parquet(files):
            return self._parquet(declaration, location)
        by_dialect = defaultdict(list)
        for file in files:
            by_dialect[_dialect(file, declaration.arity)].append(file)
        parts = [self._text(declaration, dialect, own) for dialect, own in by_dialect.items()]
        return _union(parts or [self._inline(declaration, [])])

    def _table(self, declaration: Declaration, entries: Sequence[str | list[str]]) -> Table:
        parts = [self.read(declaration, self.model.locate(path)) for path in entries if isinstance(path, str)]
        rows = [row for row in entries if isinstance(row, list)]
        return _union([*parts, self._inline(declaration, rows)] if rows or not parts else parts)

    def _inline(self, declaration: Declaration, rows: list[list[str]]) -> Table:
        name, arity = declaration.name, declaration.arity
        if misfit := [row for row in rows if len(row) - arity not in (0, 1)]:
            raise InputError(f"The row {misfit[0]} does not fit {name}, whose arity is {arity}; mend or remove it.")
        return from_arrow(self.spark, _typed(declaration, rows))

    def _text(self, declaration: Declaration, dialect: Dialect, files: list[InputFile]) -> Table:
        parse = partial(_parsed, declaration, dialect)
        if self.spark is None or any(file.compression not in SPARK_UNPACKS for file in files):
            return from_arrow(self.spark, parse(line for file in files for line in _lines(file)))

        def decode(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.Table]:
            return (parse(line.decode(errors="replace") for line in batch[0].to_pylist()) for batch in batches)

        lines = self.spark.read.text([file.location.pattern for file in files]).selectExpr("binary(value) AS line")
        return SparkTable(lines).map(decode, parse([]).schema)

    def _parquet(self, declaration: Declaration, location: Location) -> Table:
        roots = find_roots(self.model.spark, location)  # folders such as value=1 below them are columns
        if self.spark is None:
            parts = [read_parquet(file, str(root)) for root in roots for file in find_files(None, root)]
            table: Table = LocalTable(pa.concat_tables(parts, promote_options="permissive"))
        else:
            table = SparkTable(self.spark.read.parquet(*(root.pattern for root in roots)))
        names, arity = sorted(table.schema.names, key=lambda name: name.lower() == "value"), declaration.arity
        if len(names) != arity + 1 and (len(names) != arity or names[-1].lower() == "value"):
            raise InputError(
                f"{location} has the columns {table.schema.names}, but the arity of {declaration.name} is {arity}; "
                "give one column for each argument, and optionally `value`."
            )

        def convert(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.Table]:
            for batch in batches:
                texts = [batch[name].cast(pa.string()) for name in names]
                texts[arity:] = [values.fill_null("NaN") for values in texts[arity:]]
                yield _typed(declaration, list(zip(*(column.to_pylist() for column in texts), strict=True)))

        return table.map(convert, _typed(declaration, []).schema)


def _union(parts: list[Table]) -> Table:
    return reduce(lambda first, second: first.union(second), parts)


def _typed(declaration: Declaration, rows: Sequence[Row]) -> pa.Table:
    columns = {}
    for place, kind in enumerate(declaration.types):
        texts = [row[place] for row in rows]
        if kind in INTEGER_TYPES:
            columns[f"a{place}"] = pa.array(map(_canonical, texts), pa.string()).cast(pa.int64())
        else:
            columns[f"a{place}"] = pa.array(texts, pa.string())
    values = [row[-1] if len(row) > declaration.arity else None for row in rows]
    return pa.table({**columns, "value": pa.array(values, pa.string())})


def _parsed(declaration: Declaration, dialect: Dialect, lines: Iterable[str]) -> pa.Table:
    return _typed(declaration, [row for line in lines if (row := _fields(line, dialect, declaration.arity))])


def _fields(line: str, dialect: Dialect, arity: int) -> Row:
    """None for each argument of a line that does not fit, and nothing for a blank one."""
    try:
        fields = dialect.split(line.rstrip("\r\n"))
    except Malformed:
        return [None] * arity
    while fields and not fields[-1]:
        fields.pop()
    fits = len(fields) - arity in (0, 1) and all(fields) and NOT_UTF8 not in line
    return fields if fits or not fields else [None] * arity


def _lines(file: InputFile) -> Iterator[str]:
    with reading(file) as stream:
        yield from io.TextIOWrapper(stream, "utf-8-sig", errors="replace")


def _dialect(file: InputFile, arity: int) -> Dialect:
    """In a list of single names, a space or a comma separates only if it is always followed by a value."""
    lines = [line[:10_000].strip() for line in islice(_lines(file), SAMPLED_LINES) if line.strip()]
    if any("\0" in line for line in lines):
        raise InputError(f"{file} is not UTF-8 text; save it as such, with tabs between the fields.")
    if not lines:
        log.warning("%s has no rows.", file)
        return Dialect("\t", None)
    if arity == 1 and not any("\t" in line for line in lines):
        # A bare 0 or 1 after a space is more likely part of a name: `Room 1`.
        for separator, value in {",": r"[01]|[01]?\.\d+", ";": r"[01]|[01]?\.\d+", " ": r"[01]?\.\d+"}.items():
            rests = [line.partition(separator)[2].strip() for line in lines if separator in line]
            if rests and all(re.fullmatch(value, rest) for rest in rests):
                return Dialect(separator, True)
    if all(re.match(r'"[^\t]*"(\t|$)', line) for line in lines) and (arity == 1 or "\t" in lines[0]):
        return Dialect("\t", True)
    dialect = sniff_dialect(file, arity)
    if dialect.separator == "\t" and dialect.quoted is None:  # as in the reference, such quotes are part of a constant
        dialect = Dialect("\t", False)
    # The sniffer expects rows of one width, whereas here some may lack their value.
    return dialect if arity == 1 or dialect.separator in "".join(lines) else Dialect(" ", True)


@contextmanager
def naming_lines(model: Model, phase: Phase) -> Iterator[None]:
    """Add to a fault in the data the first line of each text file that holds its atom."""
    try:
        yield
    except AtomError as error:
        declaration = next(given for given in model.predicates if given.name == error.predicate)
        files = [file for file in files_of(model, declaration, phase) if not are_parquet([file])]
        places = [place for file in files for place in islice(_places(file, declaration, error.arguments), 1)]
        raise InputError(f"{error} See {' and '.join(places[:3])}." if places else str(error)) from None


def _places(file: InputFile, declaration: Declaration, arguments: list[str | None]) -> Iterator[str]:
    dialect, integers = _dialect(file, declaration.arity), [kind in INTEGER_TYPES for kind in declaration.types]
    for number, line in enumerate(_lines(file), start=1):
        fields = zip(_fields(line, dialect, declaration.arity), integers, strict=False)
        if [_canonical(text) if integer else text for text, integer in fields] == arguments:
            hint = ", which is not UTF-8" if NOT_UTF8 in line else ""
            yield f"{file}, line {number} ({line.rstrip()[:80]!r}{hint})"


def _canonical(text: str | None) -> str | None:
    """An integer without a plus sign or leading zeros; None for any other text."""
    return str(int(text)) if text and INTEGER.fullmatch(text) else None
