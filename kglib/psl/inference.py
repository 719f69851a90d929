"""MAP inference over a grounding's chunks."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
import pyarrow as pa

from kglib.errors import InputError, RuleError
from kglib.psl.atoms import SHARD_BITS, Shard, Values
from kglib.psl.chunks import memory_capacity
from kglib.psl.ground_rules import Penalties
from kglib.psl.grounding import Grounding
from kglib.psl.parts import Parts
from kglib.psl.placement import place
from kglib.psl.predicates import arguments_of
from kglib.psl.rules import Rule
from kglib.psl.solver import Report
from kglib.psl.solving import Solver
from kglib.spark.cores import planned_cores
from kglib.spark.engine import is_local
from kglib.spark.machine import usable_cores
from kglib.spark.progress import log
from kglib.spark.table import Table, as_table

TASK_RULES = 10_000_000


@dataclass(frozen=True)
class Solution:
    """The inferred values of a grounding's targets."""

    grounding: Grounding
    rules: list[Rule]
    """With the weights that were used."""
    report: Report
    results: Parts
    """A `Result` for each task."""
    starts: Parts

    def values(self, predicate: str) -> Any:
        """Each target of the predicate, under its table's column names, with its `value`: a DataFrame or Arrow table.

        A target that no ground rule touches keeps its start value, or 0.
        """
        return self.grounding.atoms.for_caller(self.table(predicate))

    def table(self, predicate: str) -> Table:
        """The same rows, wherever they were solved."""
        atoms = self.grounding.atoms
        schema = atoms.signature(predicate).schema.append(pa.field("value", pa.float64()))

        def by_shard(values: Values, turn: int) -> Iterator[tuple[int, tuple[int, Values]]]:
            return ((shard, (turn, own)) for shard, own in values.grouped(SHARD_BITS))

        def fill(targets: pa.Table, parts: list[tuple[int, Values]]) -> pa.Table:
            values = np.zeros(len(targets))
            for _, own in sorted(parts, key=lambda part: part[0]):
                own.write_into(targets["id"].to_numpy(), values)
            return pa.table([*arguments_of(targets), values], names=schema.names)

        # The solved values are written last, over those of a warm start, and those over the targets' own.
        starts = self.starts.flat_map(lambda values: by_shard(values, 0))
        given = atoms.shards.flat_map(_given_starts).flat_map(lambda values: by_shard(values, -1))
        solved = self.results.flat_map(lambda result: by_shard(result.solved, 1))
        return atoms.beside(predicate, given.union(starts).union(solved), fill).to_table(schema)


Start = Solution | Mapping[str, Any] | None


def infer(grounding: Grounding, rules: Sequence[Rule] | None = None, start: Start = None) -> Solution:
    """Find the most probable values of the targets.

    `rules` are the grounding's rules with other weights. `start` warm-starts the solver from an earlier solution, of
    any grounding, or from a table of arguments and `value` for each predicate.
    """
    return solve_grounding(grounding, rules, start, with_support=False)


def solve_grounding(grounding: Grounding, rules: Sequence[Rule] | None, start: Start, with_support: bool) -> Solution:
    """Like `infer`; the results may also carry what weight learning needs."""
    rules = grounding.rules if rules is None else list(rules)
    if [rule.with_weight(1) for rule in rules] != [rule.with_weight(1) for rule in grounding.rules]:
        raise RuleError("These are not the rules that were grounded; only their weights may differ.")
    solver = Solver(Penalties.of(rules).typed(), grounding.settings, with_support)
    starts, size, spark = _starts(grounding, start), sum(grounding.counts), grounding.chunks.spark
    capacity = grounding.settings.task_rules or _capacity(size, is_local(spark))
    if size <= capacity:
        whole, blocks = grounding.chunks.union(starts).map(lambda item: (0, item)).in_one_task(), None
    else:
        fill = min(capacity, 2 * size // (planned_cores(spark) if spark else 1) + 2)
        whole, blocks = place(grounding.chunks, starts, capacity, fill)
    results = whole.map_tasks(solver.solve_whole).keep()
    report = Report.total(results.map(lambda result: result.report).collect())
    if blocks is not None and not report.contradictory_rules:
        by_block, split_report = solver.solve_split(blocks)
        split_results = by_block.map(lambda item: item[1]).keep()
        results, report = results.union(split_results), Report.total([report, split_report])
    _check(report, grounding, rules)
    return Solution(grounding, rules, report, results, starts)


def _capacity(size: int, on_one_machine: bool) -> int:
    """Splitting is slow, so one machine solves in one task whatever fits in its memory."""
    if not on_one_machine:
        return TASK_RULES
    room = memory_capacity()
    return room if size <= room else min(TASK_RULES, room // usable_cores())


def _starts(grounding: Grounding, start: Start) -> Parts:
    """The `Values` of the targets that have a start value."""
    atoms = grounding.atoms
    if isinstance(start, Solution):
        if start.grounding is grounding:
            return start.results.map(lambda result: result.solved)
        earlier = start.grounding.atoms.signatures
        start = {name: start.table(name) for name in earlier if earlier[name].open and name in atoms.signatures}
    if not start:
        return atoms.shards.flat_map(_given_starts)
    for name, table in start.items():
        if "value" not in map(str.lower, as_table(table).schema.names):
            raise InputError(f"The start values of {name} have no column `value`; add it.")
    return reduce(Parts.union, (atoms.values_in(name, table) for name, table in start.items())).flat_map(_valid).keep()


def _given_starts(shard: Shard) -> list[Values]:
    return _valid(Values(shard.targets["id"].to_numpy(), shard.targets["start"].to_numpy()))


def _valid(given: Values) -> list[Values]:
    valid = (given.values >= 0) & (given.values <= 1)
    return [Values(given.ids[valid], given.values[valid])] if valid.any() else []


def _check(report: Report, grounding: Grounding, rules: list[Rule]) -> None:
    if report.contradictory_rules:
        names = " and ".join(rules[number].description for number in report.contradictory_rules)
        around = (
            f" around {grounding.atoms.describe(report.contradictory_atom)}" if report.contradictory_atom >= 0 else ""
        )
        raise RuleError(
            f"The hard rules are contradictory: no values in [0, 1] satisfy {names}{around}, given the observations; "
            "give one a weight, or correct the data."
        )
    if not report.converged:
        log.warning(
            "Inference stopped before it converged: the objective may be %.3g above the optimum, and %d hard ground "
            "rule(s) are broken, by up to %.3g; raise psl.max_iterations or psl.max_rounds.",
            report.gap,
            report.violated_constraints,
            report.violation,
        )
