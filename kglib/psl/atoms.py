"""The data of a model: every atom once, checked, in shards, with an integer id for each target."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kglib.arrays import Floats, Ints, run_slices
from kglib.errors import InputError, RuleError, did_you_mean
from kglib.psl.atom_index import OBSERVED
from kglib.psl.parts import Parts
from kglib.psl.predicates import ROLES, Predicate, Signature, arguments_of, atom_keys, standard_rows, text_hashes
from kglib.psl.rules import format_atom
from kglib.spark.table import SparkTable, Table, as_table, on_engine

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

SHARD_ROWS = 2_000_000
SHARD_BITS = 32  # a target's id is its shard's number, followed by this many bits


class AtomError(InputError):
    """A fault in the data, with what is needed to find its line."""

    def __init__(self, message: str, predicate: str = "", arguments: Sequence[str | None] = ()) -> None:
        super().__init__(message)
        self.predicate, self.arguments = predicate, list(arguments)


class Fault(NamedTuple):
    """The first faulty atom of a predicate in a shard."""

    predicate: str
    arguments: list[str | None]
    problem: str


class Shard(NamedTuple):
    """The atoms of one predicate whose arguments hash to one number."""

    number: int
    predicate: str  # in upper case
    rows: pa.Table  # a0, a1, ..., id, value (0 for a target), start and truth (NaN where there is none)

    @property
    def targets(self) -> pa.Table:
        """The rows of targets, sorted by id."""
        return self.rows.filter(self.rows["id"].to_numpy() >= 0)


class Values(NamedTuple):
    """A value for each of some targets, or ground rules."""

    ids: Ints
    values: Floats

    def write_into(self, ids: Ints, values: Floats) -> None:
        """Set the values of those that are among the sorted `ids`."""
        known = np.isin(self.ids, ids)
        values[np.searchsorted(ids, self.ids[known])] = self.values[known]

    def grouped(self, bits: int) -> Iterator[tuple[int, Values]]:
        """Sorted by id, and cut by the number above the ids' lowest `bits` bits."""
        order = np.argsort(self.ids, kind="stable")
        for number, own in run_slices(self.ids[order] >> bits).items():
            yield number, Values(self.ids[order[own]], self.values[order[own]])


@dataclass(frozen=True)
class Atoms:
    """All atoms of a model."""

    shards: Parts
    shard_count: int
    signatures: dict[str, Signature]  # by name in upper case
    counts: dict[str, Counter[str]]  # for each predicate: `atoms`, `targets`, and those `true` and `false`
    caller: SparkSession | None  # whose DataFrames the caller expects; None for Arrow tables

    def signature(self, name: str) -> Signature:
        """That of a predicate, in any letter case."""
        if name.upper() not in self.signatures:
            raise RuleError(f"There is no predicate {name}.{did_you_mean(name.upper(), self.signatures)}")
        return self.signatures[name.upper()]

    def total(self, count: str) -> int:
        """One of `counts`, over all predicates."""
        return sum(counts[count] for counts in self.counts.values())

    def describe(self, target: int) -> str:
        """The target with this id, in the rule language."""

        def find(shard: Shard) -> list[tuple[str, list[str | None]]]:
            found = shard.rows.filter(shard.rows["id"].to_numpy() == target)
            return [(shard.predicate, _arguments_at(found, 0))] if len(found) else []

        [(name, arguments)] = self.shards.flat_map(find).collect()
        return format_atom(self.signatures[name].name, arguments)

    def beside(self, name: str, others: Parts, work: Any) -> Parts:
        """What `work(targets, values)` returns for each shard of a predicate; `others` are (shard, value) pairs."""

        def run(_: int, items: list[Any]) -> Iterator[Any]:
            values = [item for item in items if not isinstance(item, Shard)]
            return (work(item.targets, values) for item in items if isinstance(item, Shard))

        own = self.shards.flat_map(lambda shard: [(shard.number, shard)] if shard.predicate == name.upper() else [])
        return own.union(others).shuffle(self.shard_count).map_tasks(run)

    def values_in(self, name: str, given: Any) -> Parts:
        """The `Values` of those rows of a table that are targets of the predicate; NaN where a row gives none."""
        table = on_engine(self.shards.spark, as_table(given))
        self.signature(name).integers_in(table)  # refuses another arity

        def match(targets: pa.Table, parts: list[pa.Table]) -> Values:
            rows = pa.concat_tables(parts) if parts else targets.slice(0, 0)
            places = pc.index_in(atom_keys(rows), atom_keys(targets).combine_chunks())
            values = rows["value"].filter(pc.is_valid(places)).to_numpy()
            return Values(targets["id"].take(places.drop_null()).to_numpy(), values)

        rows = Parts.of_table(table, partial(standard_rows, role="targets"))
        return self.beside(name, rows.flat_map(partial(_dealt, count=self.shard_count)), match)

    def for_caller(self, table: Table) -> Any:
        """A result as a DataFrame or an Arrow table, whichever the caller works with."""
        table = on_engine(self.caller, table)
        return table.frame if isinstance(table, SparkTable) else table.collect()


def index_atoms(
    predicates: Iterable[Predicate], signatures: dict[str, Signature], caller: SparkSession | None
) -> Atoms:
    """Check the data and number the targets, with one shuffle. It runs on Spark if any table lies there."""
    tables = [(own.name.upper(), role, table) for own in predicates for role, table in own.tables.items()]
    spark = next((table.spark for _, _, table in tables if table.spark), None)
    parts = [Parts.of_table(on_engine(spark, table), partial(_named_rows, name, role)) for name, role, table in tables]
    rows = reduce(Parts.union, parts).keep()
    count = 1 if spark is None else max(1, math.ceil(sum(rows.map(lambda item: len(item[1])).collect()) / SHARD_ROWS))
    dealt = rows.flat_map(lambda item: ((shard, (item[0], own)) for shard, own in _dealt(item[1], count)))
    shards = dealt.shuffle(count).map_tasks(_index_shard).keep()
    counts: dict[str, Counter[str]] = {name: Counter() for name in signatures}
    for found in shards.map(_census).collect():
        if isinstance(found, Fault):
            atom = signatures[found.predicate].name, found.arguments
            raise AtomError(f"The atom {format_atom(*atom)} {found.problem}.", *atom)
        counts[found[0]].update(found[1])
    return Atoms(shards, count, signatures, counts, caller or spark)


def _named_rows(name: str, role: str, batch: pa.RecordBatch) -> tuple[str, pa.Table]:
    return name, standard_rows(batch, role)


def _dealt(rows: pa.Table, count: int) -> list[tuple[int, pa.Table]]:
    """The rows of each shard."""
    if count == 1:
        return [(0, rows)]
    shards = text_hashes(atom_keys(rows)) % count
    return [(shard, rows.filter(shards == shard)) for shard in np.unique(shards).tolist()]


def _index_shard(number: int, items: list[tuple[str, pa.Table]]) -> Iterator[Shard | Fault]:
    """Ids follow the atoms' order, so a task that runs again gives the same ones."""
    by_predicate, next_id = defaultdict(list), number << SHARD_BITS
    for name, rows in items:
        by_predicate[name].append(rows)
    for name in sorted(by_predicate):
        if len(rows := pa.concat_tables(by_predicate[name])):
            yield _merge_rows(number, name, rows, next_id)
            next_id += len(rows)


def _merge_rows(number: int, name: str, rows: pa.Table, first_id: int) -> Shard | Fault:
    """One row for each atom, or else the first fault."""
    rows = rows.take(pc.sort_indices(atom_keys(rows)))
    keys, roles, values = atom_keys(rows), rows["role"].to_numpy(), rows["value"].to_numpy()
    first = np.flatnonzero(np.append(True, pc.not_equal(keys[1:], keys[:-1]).fill_null(True).to_numpy()))
    by_role = [np.where(roles == code, values, np.nan) for code in range(len(ROLES))]
    observed, start, truth = (np.fmax.reduceat(own, first) for own in by_role)
    is_target = np.logical_or.reduceat(roles == ROLES.index("targets"), first)
    differing = (np.fmin.reduceat(by_role[0], first) < observed) | (np.fmin.reduceat(by_role[2], first) < truth)
    outside = pc.is_valid(rows["value"]).to_numpy() & ~((values >= 0) & (values <= 1))
    faults = {
        "does not fit its predicate's arity and types; mend or remove the row": np.flatnonzero(pc.is_null(keys)),
        "has a value that is not a number in [0, 1]; rescale or remove it": np.flatnonzero(outside),
        "is listed twice with different values; keep one": first[differing],
        "is both observed and a target; remove it from one of the two": first[is_target & ~np.isnan(observed)],
    }
    for problem, places in faults.items():
        if len(places):
            return Fault(name, _arguments_at(rows, places[0]), problem)
    atoms = rows.take(first).drop_columns(["value", "role"])
    ids = np.where(is_target, first_id + np.arange(len(first)), OBSERVED)
    for column, cells in {"id": ids, "value": np.nan_to_num(observed), "start": start, "truth": truth}.items():
        atoms = atoms.append_column(column, pa.array(cells))
    return Shard(number, name, atoms.filter(is_target | ~np.isnan(observed)))


def _arguments_at(rows: pa.Table, row: int) -> list[str | None]:
    return [column[row].as_py() for column in arguments_of(rows)]


def _census(shard: Shard | Fault) -> Fault | tuple[str, dict[str, int]]:
    if isinstance(shard, Fault):
        return shard
    truth = shard.targets["truth"].to_numpy()
    counts = {"true": int((truth >= 0.5).sum()), "false": int((truth < 0.5).sum())}
    return shard.predicate, {"atoms": len(shard.rows), "targets": len(truth), **counts}
