"""The joint stage on Spark: tasks sample the graph around the candidates, and then each block is judged together."""

from dataclasses import replace
from typing import TYPE_CHECKING

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from kglib.errors import RuleError, RunError, did_you_mean
from kglib.graph.stored import StoredGraph
from kglib.kgipsl.clauses import Clause
from kglib.kgipsl.program import FORMAT, Program
from kglib.kgipsl.tasks import ID_COLUMNS, JointTask, Purpose
from kglib.ranking.stored import ModelView, StoredModel
from kglib.settings import Settings
from kglib.spark.progress import log

if TYPE_CHECKING:
    from pyspark import Accumulator

PROGRAM, PROGRAM_TEXT = "joint.json", "program.psl"
CANDIDATES_PER_SAMPLER = 50_000
SPARE_PARTITIONS = 4  # for each block, so that hashing seldom puts two in one task


def read_program(model: StoredModel) -> Program:
    """Empty for a model that was trained with the stage off."""
    if not (model.folder / PROGRAM).exists():
        return Program()
    stored = (model.folder / PROGRAM).read_json()
    if stored["format"] != FORMAT:
        raise RunError(f"{model.folder / PROGRAM} has format {stored['format']}, from a later kglib; upgrade kglib.")
    return Program.from_json(stored)


def checked_rules(spark: SparkSession, graph: StoredGraph, settings: Settings, warn: bool = False) -> list[Clause]:
    """The user's rules, whose relations and entities must be the graph's."""
    if not settings.joint.rules.strip() or not settings.joint.enabled:
        return []
    from kglib.kgipsl.own_rules import new_relations, own_clauses  # the parser is slow to load

    relations = graph.relations["name"].to_pylist()
    clauses = own_clauses(settings.joint.rules, relations)
    for name in new_relations(clauses, relations):
        if warn:
            log.warning(
                "Your rules conclude %r, a relation that the graph lacks.%s", name, did_you_mean(name, relations)
            )
    if named := {end[1:]: clause for clause in clauses for end in clause.constants}:
        entities = spark.read.schema("name string").parquet((graph.folder / "entities").pattern)
        for name in sorted(named.keys() - {row.name for row in entities.where(F.col("name").isin(*named)).collect()}):
            raise RuleError(f"The graph has no entity {name!r}, which {named[name].title} names; mend the rule.")
    return clauses


class JointStage:
    """Judges a table of candidates together."""

    def __init__(
        self, spark: SparkSession, graph: StoredGraph, model: StoredModel, view: ModelView, settings: Settings
    ) -> None:
        self.spark, self.graph, self.view, self.settings = spark, graph, view, settings
        program = read_program(model)
        self.program = program if settings.joint.enabled else replace(program, rules=[])
        self.own = checked_rules(spark, graph, settings)
        self._broken: Accumulator[int] = spark.sparkContext.accumulator(0)

    def __call__(self, candidates: DataFrame, purpose: Purpose, most: int) -> DataFrame:
        """There are about `most` candidates, or fewer. Unlike the number of cores, it may shape the result."""
        blocks = max(1, -(-most // self.settings.joint.block))
        task = JointTask(self.view, self.settings, self.program, self.own, purpose, blocks, self._broken)
        if self.own:
            # Rules conclude facts from stored ones even if no query found a candidate, so one task must run.
            blank = self.spark.range(1).select(F.lit(None).cast("string").alias("head"))
            candidates = candidates.unionByName(blank, allowMissingColumns=True)
        cores = self.spark.sparkContext.defaultParallelism
        samplers = max(blocks, min(cores, most // CANDIDATES_PER_SAMPLER if task.samples else 1))
        if samplers == 1:
            return candidates.repartition(1).mapInArrow(lambda rows: task.judge(task.prepare(rows)), purpose.schema)
        kept = [f"{name} {kind}" for name, kind in candidates.dtypes if name not in ID_COLUMNS]
        added = [*(f"{name} long" for name in ID_COLUMNS), "block long", "sample binary"]
        prepared = candidates.repartition(samplers, "head").mapInArrow(task.prepare, ", ".join(kept + added))
        partitions = 1 if blocks == 1 else SPARE_PARTITIONS * blocks
        return prepared.repartition(partitions, "block").mapInArrow(task.judge, purpose.schema)

    def checked(self, result: DataFrame) -> DataFrame:
        """Passes on a result that has been computed, with a warning if hard rules could not be met."""
        if self._broken.value:
            log.warning(
                "The stored facts break your hard rules in %d place(s) that touch a candidate; `audit` finds them.",
                self._broken.value,
            )
        return result
