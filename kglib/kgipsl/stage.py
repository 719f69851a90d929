"""The joint stage: judges candidates together, in one task or, if they are many, in blocks that exchange facts."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.compute as pc

from kglib.errors import RuleError, did_you_mean
from kglib.graph.stored import StoredGraph
from kglib.kgipsl.blocks import Blocks
from kglib.kgipsl.clauses import Clause
from kglib.kgipsl.facts import ID_COLUMNS
from kglib.kgipsl.plan import Plan, Purpose
from kglib.kgipsl.program import PROGRAM_TEXT, read_program
from kglib.kgipsl.rule_set import Relations
from kglib.kgipsl.settings import StageSettings
from kglib.psl.parts import Parts
from kglib.ranking.stored import ModelView, StoredModel
from kglib.schema.entity_types import type_relation
from kglib.schema.stored import SchemaView, schema_view
from kglib.spark.cores import planned_cores
from kglib.spark.packed_rows import PackedRows
from kglib.spark.progress import log
from kglib.spark.table import Table, from_arrow
from kglib.spark.tasks import gather, task_count

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

__all__ = ["ID_COLUMNS", "PROGRAM_TEXT", "JointStage", "Purpose", "checked_rules", "read_program"]

CANDIDATES_PER_QUERY = 20  # preparing this many costs about as much as one query
CANDIDATES_PER_PREMISE = 5  # what follows from one stored fact costs about as much as this many
MOST_SPREAD = 10  # blocks are made up to this many times smaller than they may be, to use all cores
ASSERTION_COLUMNS = ("claims", "error_log_ratio", "error_share", "objections")  # only `weigh_assertions` reads them


def checked_rules(
    spark: SparkSession | None, graph: StoredGraph, settings: StageSettings, warn: bool = False
) -> list[Clause]:
    """The user's rules, whose relations and entities must be the graph's."""
    if not settings.joint.rules.strip() or not settings.joint.enabled:
        return []
    from kglib.kgipsl.own_rules import new_relations, own_clauses  # the parser is slow to load

    relations = graph.relations["name"].to_pylist()
    clauses = own_clauses(settings.joint.rules, relations, _observed_relations(graph, settings))
    for name in new_relations(clauses, relations):
        if warn:
            log.warning(
                "Your rules conclude %r, a relation that the graph lacks.%s", name, did_you_mean(name, relations)
            )
    if named := {constant.text: clause for clause in clauses for constant in clause.form.constants}:
        view = graph.view(spark)

        def first_unknown(_: int) -> str | None:
            entities = view.open().entities
            return min((name for name in named if entities.find(name) == len(entities)), default=None)

        if (unknown := gather(spark, [[0]], first_unknown)[0]) is not None:
            raise RuleError(f"The graph has no entity {unknown!r}, which {named[unknown].title} names; mend the rule.")
    return clauses


def _observed_relations(graph: StoredGraph, settings: StageSettings) -> set[str]:
    """Those that no rule may add to: the closed ones, and that of the types."""
    relations = Relations.of(graph.relations, settings)
    types = type_relation(relations.names, settings.input)
    return {relations.names[number] for number in relations.closed} | ({types} if types else set())


class JointStage:
    """Judges tables of candidates together, on Spark or, if `spark` is None, in this process."""

    def __init__(
        self,
        spark: SparkSession | None,
        graph: StoredGraph,
        model: StoredModel,
        view: ModelView,
        settings: StageSettings,
    ) -> None:
        self.spark, self.graph, self.model, self.view, self.settings = spark, graph, model, view, settings
        program = read_program(model)
        self.program = program if settings.joint.enabled else replace(program, rules=[])
        self.relations = Relations.of(graph.relations, settings)
        learned = program.own_weights if settings.joint.learning.own_weights else {}
        self.own = [
            clause if clause.hard else replace(clause, weight=learned.get(clause.title, clause.weight))
            for clause in checked_rules(spark, graph, settings)
        ]

    def __call__(self, candidates: Table, purpose: Purpose, most: int) -> Table:
        """Rows of `kglib.ranking.answers`, with `probability_before`, `accepted` and, for SCORE, `plausible`.

        There are about `most` candidates, or fewer. If that is over one block, Spark computes them at once. Pass the
        result through `checked`.
        """
        from kglib.kgipsl import tasks  # the solver and SciPy are slow to load

        asserted = purpose is Purpose.AUDIT or "claims" in candidates.schema.names
        own, constraints = self.own, None
        if purpose is not Purpose.AUDIT:  # which finds the schema's violations by itself, whatever its budget
            own, constraints = [*own, *self._schema_clauses], self._schema
        plan = Plan(self.view, self.settings, self.relations, self.program, own, constraints, purpose, asserted)
        schema = self._result_schema(candidates.schema, purpose)
        if plan.context_rules:
            with_context = candidates.schema.append(tasks.CONTEXT)
            candidates = candidates.repartition(task_count(self.spark, most / CANDIDATES_PER_QUERY), "head")
            candidates = candidates.map_partitions(partial(tasks.add_context, plan, with_context), with_context)
        if self._block_count(plan, most) > 1:
            batches = Parts.of_table(candidates, PackedRows).keep()
            count = self._block_count(plan, sum(batches.map(lambda batch: batch.size).collect()))
            if count > 1:
                rows = Blocks.of_messages(batches.map_partitions(partial(tasks.deal_rows, plan, count)), count)
                return tasks.judge_in_blocks(plan, schema, candidates.schema, rows).to_table(schema)
            candidates = batches.map(lambda batch: batch.table).to_table(candidates.schema)
        if plan.own and purpose is Purpose.GAPS:
            # Rules conclude facts from stored ones even if no query found a candidate, so the task must run.
            candidates = candidates.union(from_arrow(self.spark, pa.table({"head": pa.nulls(1, pa.string())})))
        return candidates.repartition(1).map_partitions(partial(tasks.judge_in_one_task, plan, schema), schema)

    @cached_property
    def _schema(self) -> SchemaView | None:
        return schema_view(self.spark, self.graph)

    @cached_property
    def _schema_clauses(self) -> list[Clause]:
        if self._schema is None or not self.settings.joint.enabled:
            return []
        from kglib.kgipsl.own_rules import schema_clauses  # the parser is slow to load

        rules = self._schema.hard_rules(self.graph)
        return schema_clauses(rules, _observed_relations(self.graph, self.settings)) if rules else []

    def _block_count(self, plan: Plan, candidates: int) -> int:
        """What rules conclude from stored facts counts too. For a few look-ups in this process it counts less."""
        size = candidates
        if plan.purpose is not Purpose.AUDIT:
            is_look_up = self.spark is None and plan.purpose is not Purpose.GAPS
            premises = {atom.predicate for clause in plan.own if clause.derives for atom in clause.premises}
            stored = self.graph.sizes[[name in premises for name in self.relations.names]]
            size += (1 if is_look_up else CANDIDATES_PER_PREMISE) * int(stored.sum())
        count = -(-size // self.settings.joint.block)
        if count <= 1 or self.spark is None:
            return count
        return max(count, min(planned_cores(self.spark), MOST_SPREAD * count))

    def checked(self, result: Table) -> Table:
        """The stage's result, once it is computed, with a warning if hard rules could not be met."""
        if "broken" not in result.schema.names:
            return result
        counts = result.select("broken")
        counts = counts.map(lambda batches: (batch.drop_null() for batch in batches), counts.schema)
        if broken := pc.sum(counts.collect()["broken"]).as_py():
            log.warning("The stored facts break your hard rules in %d place(s) here; `audit` finds them.", broken)
        schema = result.schema.remove(result.schema.get_field_index("broken"))
        return result.map(lambda batches: (batch.filter(pc.is_null(batch["broken"])) for batch in batches), schema)

    def _result_schema(self, given: pa.Schema, purpose: Purpose) -> pa.Schema:
        added = {"accepted": pa.bool_(), "probability_before": pa.float64()}
        if purpose is Purpose.SCORE:
            added["plausible"] = pa.bool_()
        if any(clause.hard for clause in self.own):
            added["broken"] = pa.int64()
        return pa.schema([*(field for field in given if field.name not in ASSERTION_COLUMNS), *added.items()])
