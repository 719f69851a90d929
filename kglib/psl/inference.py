"""MAP inference over a grounding's partitioned ground rules."""

import json
import logging
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial, reduce
from pathlib import Path

import numpy as np
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from kglib.errors import InputError, RuleError
from kglib.psl import chunks, consensus, placement, tasks
from kglib.psl.atoms import backticked, materialise
from kglib.psl.ground_rules import Penalties, sums_by
from kglib.psl.grounding import Grounding
from kglib.psl.rules import Rule, format_atom
from kglib.psl.settings import MAX_TASK_RULES
from kglib.psl.solver import Report

log = logging.getLogger("kglib")
TASK_RULES, BYTES_PER_RULE = 10_000_000, 150


@dataclass(frozen=True)
class Solution:
    grounding: Grounding
    rules: list[Rule]
    """With the weights that were used."""
    report: Report
    results: DataFrame
    """A row of lists for each task."""
    solved: DataFrame
    """The `id` and `value` of each target that has a ground rule."""
    starts: DataFrame | None

    def values(self, predicate: str) -> DataFrame:
        """Each target of the predicate, under its table's column names, with its `value`.

        A target that no ground rule touches keeps its start value, or 0.
        """
        atoms = self.grounding.atoms
        layout = atoms.layout(predicate)
        targets = atoms.table.where(f"predicate = {layout.number} AND id >= 0").drop("value", "start")
        solved = self.solved
        if sum(other.targets for other in atoms.layouts.values()) <= self.grounding.settings.broadcast_atoms:
            solved = solved.hint("broadcast")
        targets, start = targets.join(solved, "id", how="left"), "0D"
        if self.starts is not None:
            targets, start = targets.join(self.starts, "id", how="left"), "start, 0D"
        columns = [
            f"CAST(a{place} AS {'BIGINT' if integer else 'STRING'}) AS {backticked(name)}"
            for place, (name, integer) in enumerate(zip(layout.columns, layout.integers, strict=True))
        ]
        return targets.selectExpr(*columns, f"coalesce(value, {start}) AS value")


Start = Solution | Mapping[str, DataFrame] | None


def infer(grounding: Grounding, rules: Sequence[Rule] | None = None, start: Start = None) -> Solution:
    """Find the most probable values of the targets.

    `rules` are the grounding's rules with other weights. `start` warm-starts the solver from an earlier solution, of
    any grounding, or from a table of arguments and `value` for each predicate.
    """
    return solve_grounding(grounding, rules, start, with_support=False)


def solve_grounding(grounding: Grounding, rules: Sequence[Rule] | None, start: Start, with_support: bool) -> Solution:
    rules = grounding.rules if rules is None else list(rules)
    if [rule.with_weight(1) for rule in rules] != [rule.with_weight(1) for rule in grounding.rules]:
        raise RuleError("These are not the rules that were grounded; only their weights may differ.")
    solver = tasks.Solver(Penalties.of(rules), grounding.settings, with_support)
    starts, packed = _starts(grounding, start), grounding.chunks
    if starts is not None:
        packed = packed.union(starts.mapInArrow(chunks.pack_starts, chunks.SCHEMA))
    size = sum(grounding.counts)
    capacity = grounding.settings.task_rules or _capacity(size, str(packed.sparkSession.sparkContext.master))
    if size <= capacity:
        whole, blocks = packed.selectExpr("0 AS task", "*").coalesce(1), None
    else:
        whole, blocks = _place(packed, size, capacity)
    results = materialise(whole.mapInArrow(solver.solve, tasks.RESULT))
    report = Report.total([Report(**json.loads(row.report)) for row in results.select("report").collect()])
    solved = results.selectExpr("inline(arrays_zip(ids, values))").toDF("id", "value")
    if blocks is not None and not report.contradictory_rules:
        agreed, split_report = _agree(blocks, solver)
        results, report = results.union(agreed), Report.total([report, split_report])
        solved = solved.union(agreed.selectExpr("inline(arrays_zip(ids, values))").distinct())
    _check(report, grounding, rules)
    return Solution(grounding, rules, report, results, solved, starts)


def _capacity(size: int, master: str) -> int:
    """Splitting is slow, so local Spark solves in one task whatever fits in half of the machine's memory."""
    if master.split("[")[0] != "local":
        return TASK_RULES
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    with suppress(OSError, ValueError):  # outside a container the limit is missing, or is the word max
        memory = min(memory, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    room = memory // 2 // BYTES_PER_RULE
    return size if size <= min(room, MAX_TASK_RULES) else min(TASK_RULES, room // (os.cpu_count() or 1))


def _starts(grounding: Grounding, start: Start) -> DataFrame | None:
    """The `id` and `start` of the targets that have a start value."""
    atoms = grounding.atoms
    if isinstance(start, Solution):
        if start.grounding is grounding:
            return start.solved.toDF("id", "start")
        earlier = start.grounding.atoms.layouts
        start = {name: start.values(name) for name in earlier.keys() & atoms.layouts.keys() if earlier[name].open}
    if start:
        for name in (name for name, table in start.items() if "value" not in map(str.lower, table.columns)):
            raise InputError(f"The start values of {name} have no column `value`; add it.")
        given = reduce(DataFrame.union, (atoms.ids_of(name, table) for name, table in start.items()))
        return materialise(given.where("value BETWEEN 0 AND 1").groupBy("id").agg(F.max("value").alias("start")))
    if any(layout.starts for layout in atoms.layouts.values()):
        return atoms.table.where("start IS NOT NULL").select("id", "start")
    return None


def _place(packed: DataFrame, size: int, capacity: int) -> tuple[DataFrame, DataFrame | None]:
    """The chunks of whole components and those of split ones, each sorted by task."""
    cores = packed.sparkSession.sparkContext.defaultParallelism
    numbered = materialise(packed.selectExpr("monotonically_increasing_id() AS chunk", "*"))
    deal = partial(placement.plan, capacity=capacity, fill=min(capacity, 2 * size // cores + 2))
    outlines = numbered.mapInArrow(placement.outline, placement.OUTLINE)
    plans = materialise(outlines.repartition(1).mapInArrow(deal, placement.PLAN))
    first, last = plans.selectExpr("min(first)", "max(last)").head(1)[0]
    # Few rows hold much work, so partition counts are explicit: adaptive execution would merge them.
    spread = max(cores, 4 * size // capacity if size > 1_000_000 else 0)
    paired = numbered.repartition(spread, "chunk").join(plans.hint("shuffle_hash"), "chunk", how="inner")
    routed = materialise(paired.mapInArrow(placement.route, placement.ROUTED))

    def by_task(condition: str, count: int) -> DataFrame:
        return routed.where(condition).repartitionByRange(max(count, 1), "task").sortWithinPartitions("task")

    return by_task("task >= 0", last + 1), materialise(by_task("task < 0", -first)) if first < 0 else None


def _agree(blocks: DataFrame, solver: tasks.Solver) -> tuple[DataFrame, Report]:
    """Solve the split components. The driver holds their atoms' values, and none of their ground rules."""
    context = blocks.sparkSession.sparkContext
    surveys = blocks.mapInArrow(solver.survey, tasks.SURVEY).collect()

    def gathered(name: str, kind: type) -> list[np.ndarray]:
        return [np.frombuffer(row[name], kind) for row in surveys]

    ids = np.unique(np.concatenate(gathered("ids", np.int64)))
    start_ids, start_values = gathered("start_ids", np.int64), gathered("start_values", np.float64)
    start = chunks.start_of(ids, np.concatenate(start_ids), np.concatenate(start_values))
    surveys = [row for row in surveys if row.ids]
    block_atoms = [np.searchsorted(ids, own) for own in gathered("ids", np.int64)]
    held = sums_by(np.concatenate(block_atoms), np.concatenate(gathered("held", np.float64)), len(ids))

    @contextmanager
    def settled(orders: list[consensus.Order], last: bool) -> Iterator[DataFrame]:
        sent = {row.task: context.broadcast(order) for row, order in zip(surveys, orders, strict=True)}
        yield blocks.mapInArrow(partial(solver.settle, orders=sent, last=last), tasks.RESULT if last else tasks.REPLY)
        for broadcast in sent.values() if not last else ():
            broadcast.destroy()

    def run_round(orders: list[consensus.Order]) -> list[consensus.Reply]:
        with settled(orders, last=False) as table:
            replies = {row.task: tasks.read_reply(row) for row in table.collect()}
        return [replies[row.task] for row in surveys]

    _, orders, report = consensus.agree(block_atoms, held, start, run_round, solver.settings)
    with settled(orders, last=True) as table:
        return materialise(table), replace(report, components=1)


def _check(report: Report, grounding: Grounding, rules: list[Rule]) -> None:
    if report.contradictory_rules:
        names = " and ".join(rules[number].description for number in report.contradictory_rules)
        atom = report.contradictory_atom
        place = f" around {format_atom(*grounding.atoms.example(f'id = {atom}'))}" if atom >= 0 else ""
        raise RuleError(
            f"The hard rules are contradictory: no values in [0, 1] satisfy {names}{place}, given the observations; "
            "give one a weight, or correct the data."
        )
    if not report.converged:
        log.warning(
            "Inference stopped before it converged: the objective may be %.3g above the optimum, and %d hard ground "
            "rule(s) are broken, by up to %.3g; raise psl.max_iterations or psl.max_rounds.",
            *(report.gap, report.violated_constraints, report.violation),
        )
