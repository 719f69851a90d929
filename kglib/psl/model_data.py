"""The data of a JSON model as tables: rows given inline, delimited text files and Parquet."""

import csv
import io
import logging
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import reduce
from itertools import islice
from typing import Any, NamedTuple

from pyspark.sql import DataFrame, SparkSession

from kglib.errors import InputError
from kglib.io.locations import Location
from kglib.io.readers.files import InputFile, are_parquet, find_roots, list_files, reading
from kglib.psl.atoms import PARTS, AtomError, Predicate, backticked, text_rows
from kglib.psl.model_file import INTEGER_TYPES, Declaration, Entries, Model, Phase

log = logging.getLogger("kglib")
SAMPLED_LINES = 200
NOT_UTF8 = "\ufffd"


class Dialect(NamedTuple):
    separator: str
    quoted: bool

    def fields(self, line: str) -> list[str]:
        """As Spark's reader splits the line."""
        quoting: Any = csv.QUOTE_MINIMAL if self.quoted else csv.QUOTE_NONE
        rows = csv.reader([line.rstrip(f"{self.separator} \r\n")], delimiter=self.separator, quoting=quoting)
        return [field.strip() for field in next(rows)]


def read_predicates(spark: SparkSession, model: Model, phase: Phase) -> list[Predicate]:
    """The tables of one phase. Nothing is read yet but the first lines of each file."""
    predicates = []
    for declaration in model.predicates:
        entries: dict[str, Entries] = {part: getattr(declaration, part).entries(phase) for part in PARTS}
        needed = {"observations": not entries["targets"], "targets": declaration.force_open, "truth": False}
        tables = {part: _table(spark, model, declaration, own) for part, own in entries.items() if own or needed[part]}
        predicates.append(Predicate(declaration.name, **tables))
    return predicates


def read_table(spark: SparkSession, declaration: Declaration, location: Location) -> DataFrame:
    """A file, folder or glob as the columns a0, a1, ... and `value`, which is null where a row gives none."""
    files = _files(spark, location)
    if not are_parquet(files):
        by_dialect: dict[Dialect, list[str]] = {}
        for file in files:
            by_dialect.setdefault(_dialect(file, declaration.arity), []).append(file.location.pattern)
        parts = [_delimited(spark, declaration, dialect, paths) for dialect, paths in by_dialect.items()]
        return reduce(DataFrame.union, parts) if parts else _inline(spark, declaration, [])
    table = spark.read.parquet(*(root.pattern for root in find_roots(spark, location)))
    names = sorted(table.columns, key=lambda name: name.lower() == "value")
    has_value = len(names) == declaration.arity + 1
    if not has_value and (len(names) != declaration.arity or names[-1].lower() == "value"):
        raise InputError(
            f"{location} has the columns {table.columns}, but the arity of {declaration.name} is {declaration.arity}; "
            "give one column for each argument, and optionally `value`."
        )
    texts = [f"string({backticked(name)})" for name in names]
    return _typed(table, declaration, texts[: declaration.arity], f"nvl({texts[-1]}, 'NaN')" if has_value else "NULL")


def _files(spark: SparkSession, location: Location) -> list[InputFile]:
    return [file for root in find_roots(spark, location) for file in list_files(spark, root)]


def _table(spark: SparkSession, model: Model, declaration: Declaration, entries: Entries) -> DataFrame:
    parts = [read_table(spark, declaration, model.locate(path, spark)) for path in entries if isinstance(path, str)]
    rows = [row for row in entries if isinstance(row, list)]
    return reduce(DataFrame.union, parts + ([_inline(spark, declaration, rows)] if rows or not parts else []))


def _inline(spark: SparkSession, declaration: Declaration, rows: list[list[str]]) -> DataFrame:
    arity = declaration.arity
    for row in (row for row in rows if len(row) - arity not in (0, 1)):
        raise InputError(f"The row {row} does not fit {declaration.name}, whose arity is {arity}; mend or remove it.")
    fields = [f"get(fields, {place})" for place in range(arity + 1)]
    return _typed(text_rows(spark, rows), declaration, fields[:-1], fields[-1])


def _typed(table: DataFrame, declaration: Declaration, arguments: Sequence[str], value: str) -> DataFrame:
    kinds = ["BIGINT" if kind in INTEGER_TYPES else "STRING" for kind in declaration.types]
    columns = [f"try_cast({text} AS {kinds[place]}) AS a{place}" for place, text in enumerate(arguments)]
    return table.selectExpr(*columns, f"string({value}) AS value")


def _delimited(spark: SparkSession, declaration: Declaration, dialect: Dialect, paths: list[str]) -> DataFrame:
    """A row with a field too many, or with bytes that are not UTF-8, loses an argument, for which it is refused."""
    fields = [f"c{place}" for place in range(declaration.arity + 2)]
    table = spark.read.csv(
        paths,
        schema=", ".join(f"{field} string" for field in fields),
        sep=dialect.separator,
        quote='"' if dialect.quoted else "",
        escape='"',
        ignoreLeadingWhiteSpace=True,
        ignoreTrailingWhiteSpace=True,
    ).where(f"coalesce({', '.join(fields)}) IS NOT NULL")
    *arguments, value, extra = fields
    arguments = [f"IF({extra} IS NULL AND instr({field}, '{NOT_UTF8}') = 0, {field}, NULL)" for field in arguments]
    return _typed(table, declaration, arguments, value)


def _lines(file: InputFile) -> Iterator[str]:
    with reading(file) as stream:
        yield from io.TextIOWrapper(stream, "utf-8-sig", errors="replace")


def _dialect(file: InputFile, arity: int) -> Dialect:
    """Tabs, as in reference PSL, unless the first lines have none and another separator fits them all."""
    lines = [line[:10_000] for line in islice(_lines(file), SAMPLED_LINES) if line.strip()]
    if any("\0" in line for line in lines):
        raise InputError(f"{file} is not UTF-8 text; save it as such, with tabs between the fields.")
    if not lines:
        log.warning("%s has no rows.", file)
    # The reference takes a quote as part of a constant, so it stays one unless every line starts with it.
    tabs = Dialect("\t", quoted=all(re.match(r'"[^\t]*"(\t|$)', line) for line in lines))
    if any("\t" in line for line in lines):
        return tabs
    for dialect in (Dialect(separator, quoted=True) for separator in ",; "):
        rows = [row for line in lines if (row := dialect.fields(line))]
        # In a list of single names, a space or a comma may be part of a name: `Room 1`.
        number = r"[01]?\.\d+" if dialect.separator == " " else r"[01]|[01]?\.\d+"
        has_values = {bool(re.fullmatch(number, row[1])) for row in rows if len(row) > 1} == {True}
        if (arity > 1 or has_values) and all(len(row) - arity in (0, 1) for row in rows):
            return dialect
    return Dialect(",", quoted=True) if file.extension == "csv" else tabs


@contextmanager
def naming_lines(spark: SparkSession, model: Model, phase: Phase) -> Iterator[None]:
    """Add to a fault in the data the first line of each text file that holds its atom."""
    try:
        yield
    except AtomError as error:
        declaration = next(given for given in model.predicates if given.name == error.predicate)
        entries = [entry for part in PARTS for entry in getattr(declaration, part).entries(phase)]
        folders = [_files(spark, model.locate(path, spark)) for path in entries if isinstance(path, str)]
        files = [file for files in folders if not are_parquet(files) for file in files]
        places = [place for file in files for place in islice(_places(file, declaration, error.arguments), 1)]
        raise InputError(f"{error} See {' and '.join(places[:3])}." if places else str(error)) from None


def _places(file: InputFile, declaration: Declaration, arguments: list[str | None]) -> Iterator[str]:
    dialect = _dialect(file, declaration.arity)
    patterns = [r"[-+]?\d{1,18}" if kind in INTEGER_TYPES else f"[^{NOT_UTF8}]+" for kind in declaration.types]
    for number, line in enumerate(_lines(file), start=1):
        fields = dialect.fields(line[:10_000])
        fits = len(fields) - declaration.arity in (0, 1) and all(map(re.fullmatch, patterns, fields))
        if fields and (not fits if None in arguments else fields[: declaration.arity] == arguments):
            hint = ", which is not UTF-8" if NOT_UTF8 in line else ""
            yield f"{file}, line {number} ({line.rstrip()[:80]!r}{hint})"
