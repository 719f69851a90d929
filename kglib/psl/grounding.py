"""Grounding: rules and data in, partitioned arrays of ground rules out."""

import logging
import math
from collections.abc import Generator, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import numpy as np
from pyspark.sql import DataFrame

from kglib.errors import LimitError, RuleError
from kglib.psl import chunks
from kglib.psl.atoms import Atoms, Predicate, index_atoms, layouts_of, materialise
from kglib.psl.ground_rules import Penalties
from kglib.psl.joins import Join
from kglib.psl.parser import parse_rules
from kglib.psl.queries import Planner, Query
from kglib.psl.rules import Rule, Variable, check_rules, format_atom
from kglib.psl.settings import PslSettings
from kglib.spark.shipping import ship_code

log = logging.getLogger("kglib")
HEAVY_ROWS = 1_000_000  # a query of this many rows is worth a shuffle that spreads it over the cores
PARTITION_ROWS = 10_000_000


@dataclass(frozen=True)
class Grounding:
    """A grounded model. It can be solved many times, with any weights."""

    rules: list[Rule]
    settings: PslSettings
    atoms: Atoms
    queries: list[Query]
    chunks: DataFrame
    counts: list[int]
    """How many ground rules each rule has, without those that no values can break."""
    broken_by_data: list[int]
    """How many ground rules of each hard rule the observations alone break; inference leaves them out."""


def ground(
    rules: str | Iterable[Rule], predicates: Iterable[Predicate], settings: PslSettings | None = None
) -> Grounding:
    """Join each rule's body over the data, on the session of the predicates' tables."""
    rules = parse_rules(rules) if isinstance(rules, str) else list(rules)
    predicates, settings = list(predicates), settings or PslSettings()
    if not rules:
        raise RuleError("The model has no rules; give at least one.")
    layouts = layouts_of(predicates)
    arities = {name: len(layout.columns) for name, layout in layouts.items()}
    check_rules(rules, arities, [name for name, layout in layouts.items() if layout.open])
    atoms = index_atoms(predicates)
    ship_code(atoms.table.sparkSession)
    queries = Planner(atoms.layouts, settings).queries(rules)
    _refuse_explosions([join for query in queries for join in query.sums], rules, atoms, settings)
    _refuse_explosions([query.join for query in queries], rules, atoms, settings)
    slot_coefficients = np.zeros((len(rules), max(1, *(len(query.slots) for query in queries))))
    for query in queries:
        slot_coefficients[query.rules, : len(query.slots)] = [coefficient for _, coefficient in query.slots]
    rows = _rows(queries, slot_coefficients.shape[1], atoms)
    pack = partial(chunks.pack, slot_coefficients=slot_coefficients, penalties=Penalties.of(rules))
    packed = materialise(rows.mapInArrow(pack, f"{chunks.SCHEMA}, size long, tally binary"))
    tally = np.zeros((len(rules), 3), np.int64)
    for row in packed.select("tally").collect():
        tally += np.frombuffer(row.tally, np.int64).reshape(tally.shape)
    for number in np.flatnonzero(tally[:, chunks.LACKING]):
        raise RuleError(_lacking(rules, int(number), int(tally[number, chunks.LACKING]), queries, atoms))
    for number in np.flatnonzero(tally[:, chunks.BROKEN]):
        count = tally[number, chunks.BROKEN]
        log.warning("The observations alone break the hard rule %s %d time(s).", rules[number].description, count)
    kept = packed.where("size > 0").select(*chunks.COLUMNS)
    counts, broken = tally[:, chunks.KEPT].tolist(), tally[:, chunks.BROKEN].tolist()
    return Grounding(rules, settings, atoms, queries, kept, counts, broken)


def run_union(queries: Iterable[str], atoms: Atoms) -> DataFrame:
    return atoms.table.sparkSession.sql(f"({') UNION ALL ('.join(queries)})", atoms=atoms.table)


def _rows(queries: list[Query], width: int, atoms: Atoms) -> DataFrame:
    """All ground rules. Light queries share tasks, because each Python task has a fixed cost."""
    cores = atoms.table.sparkSession.sparkContext.defaultParallelism

    def partitions(rows: float) -> int:
        return cores * min(math.ceil(max(rows, 1) / PARTITION_ROWS / cores), 100)

    parts = [q.ground_rules(width, partitions(q.join.peak)) for q in queries if q.join.peak >= HEAVY_ROWS]
    if light := [query for query in queries if query.join.peak < HEAVY_ROWS]:
        union = ") UNION ALL (".join(query.ground_rules(width, None) for query in light)
        rows = sum(query.join.peak for query in light)
        parts.append(f"SELECT /*+ COALESCE({partitions(rows) if rows > HEAVY_ROWS / 4 else 1}) */ * FROM (({union}))")
    return run_union(parts, atoms)


def _refuse_explosions(joins: list[Join], rules: Sequence[Rule], atoms: Atoms, settings: PslSettings) -> None:
    """Count the doubtful steps of all joins together, one depth to a job."""
    waiting: list[tuple[Generator[str, float, None], str]] = []
    for counter in (join.counts(settings.max_ground_rules) for join in joins):
        with suppress(StopIteration):
            waiting.append((counter, next(counter)))
    while waiting:
        labelled = (f"SELECT {number} AS counter, * FROM ({query})" for number, (_, query) in enumerate(waiting))
        sizes = run_union(labelled, atoms).collect()
        for row in sorted(sizes, key=lambda row: -row.size):
            if row.size > settings.max_ground_rules:
                size = float(f"{row.size:.2g}")
                raise LimitError(
                    f"The rule {rules[row.rule].description} would join about {size:,.0f} rows or more, over "
                    f"{settings.max_ground_rules:,}; narrow its body with a blocking predicate, or allow it with "
                    "the setting psl.max_ground_rules."
                )
        counted, waiting = waiting, []
        for number, (counter, _) in enumerate(counted):
            with suppress(StopIteration):
                waiting.append((counter, counter.send(sum(row.size for row in sizes if row.counter == number))))


def _lacking(rules: Sequence[Rule], number: int, count: int, queries: list[Query], atoms: Atoms) -> str:
    rule, query = rules[number], next(query for query in queries if number in query.rules)
    condition = f"rule = {number} AND array_contains(ids, {chunks.MISSING})"
    row = run_union([query.readable()], atoms).where(condition).head(1)[0]
    form = rule.forms[0]
    atom = [s.atom for s in form.summands if atoms.layouts[s.atom.predicate].open][row.ids.index(chunks.MISSING)]
    bindings = dict(zip(form.variables, row.bindings, strict=True))
    arguments = (bindings[term.name] if isinstance(term, Variable) else term.text for term in atom.arguments)
    return (
        f"The rule {rule.description} needs {format_atom(atoms.layouts[atom.predicate].name, arguments)}, "
        "which is neither "
        f"observed nor a target ({count:,} ground rule(s) lack an atom); list it, or set psl.missing_targets to skip "
        "or false."
    )
