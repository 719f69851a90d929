"""The predicates of a model, as the user gives them, and the one form that their rows are brought into."""

import zlib
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kglib.arrays import Ints
from kglib.errors import InputError
from kglib.spark.table import Table, as_table

ROLES = ("observations", "targets", "truth")


@dataclass(frozen=True)
class Predicate:
    """A predicate's tables: Spark DataFrames, or Arrow tables, which need no Spark.

    Each has the arguments as columns, in order, and may have a column named `value`. An observation or truth without a
    value is 1. A target's value is where the solver starts.
    """

    name: str
    observations: Any = None
    targets: Any = None
    truth: Any = None

    @property
    def tables(self) -> dict[str, Table]:
        """Those that are given, by role."""
        return {role: as_table(getattr(self, role)) for role in ROLES if getattr(self, role) is not None}


@dataclass(frozen=True)
class Signature:
    """A predicate's shape."""

    name: str
    columns: tuple[str, ...]  # the user's names of the arguments
    integers: tuple[bool, ...]  # whether each argument is an integer in every table
    open: bool  # whether it has targets; if not, its unlisted atoms are false

    @classmethod
    def of(cls, predicate: Predicate) -> "Signature":
        """From the schemas of its tables."""
        tables = predicate.tables
        if not tables:
            raise InputError(f"Give the predicate {predicate.name} at least one table, if an empty one.")
        columns = tuple(_argument_names(tables.get("targets", next(iter(tables.values()))).schema))
        untyped = cls(predicate.name, columns, (), open="targets" in tables)
        integers = np.all([untyped.integers_in(table) for table in tables.values()], axis=0)
        return replace(untyped, integers=tuple(integers.tolist()))

    @property
    def schema(self) -> pa.Schema:
        """The arguments' columns in a result."""
        kinds = [pa.int64() if integer else pa.string() for integer in self.integers]
        return pa.schema(zip(self.columns, kinds, strict=True))

    def integers_in(self, table: Table) -> list[bool]:
        """Whether each argument of one of its tables is an integer. A table of another arity is refused."""
        names = _argument_names(table.schema)
        if len(names) != len(self.columns) or not names:
            raise InputError(
                f"A table of {self.name} has the arguments {names}, against {list(self.columns)}; give every table "
                "the same number, one or more, and name the column of truth values `value`."
            )
        return [pa.types.is_integer(table.schema.field(name).type) for name in names]


def _argument_names(schema: pa.Schema) -> list[str]:
    return [name for name in schema.names if name.lower() != "value"]


def standard_rows(batch: pa.RecordBatch, role: str) -> pa.Table:
    """The columns a0, a1, ... as text, `role`, and `value`: NaN if it is no number, null for a target without one."""
    columns = {f"a{place}": batch[name].cast(pa.string()) for place, name in enumerate(_argument_names(batch.schema))}
    given = next((batch[name] for name in batch.schema.names if name.lower() == "value"), None)
    if given is None or pa.types.is_string(given.type) or pa.types.is_large_string(given.type):
        texts = [None] * len(batch) if given is None else given.to_pylist()
        values, absent = pa.array(map(_number, texts), pa.float64()), 1.0
    else:
        values, absent = given.cast(pa.float64()), np.nan
    columns["value"] = values if role == "targets" else values.fill_null(absent)
    return pa.table({**columns, "role": np.full(len(batch), ROLES.index(role), np.int8)})


def _number(text: str | None) -> float | None:
    try:
        return None if text is None else float(text)
    except ValueError:
        return np.nan


def arguments_of(rows: pa.Table) -> list[pa.ChunkedArray]:
    """The columns a0, a1, ..."""
    return [rows[name] for name in rows.column_names if name[1:].isdigit()]


def atom_keys(rows: pa.Table) -> pa.ChunkedArray:
    """One text for each row's arguments; null if one of them is."""
    return pc.binary_join_element_wise(*arguments_of(rows), "\0")


def text_hashes(texts: pa.Array | pa.ChunkedArray, seed: int = 0) -> Ints:
    """32 bits for each text, the same on every machine."""
    return np.array([zlib.crc32(text or b"", seed) for text in texts.cast(pa.binary()).to_pylist()], np.int64)
