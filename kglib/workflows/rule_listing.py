"""Lists the path rules that a model has learned."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from itertools import groupby
from operator import itemgetter
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.compute as pc

from kglib.ranking.evidence import EVIDENCE_ITEM
from kglib.ranking.path_rules import PATH_SCHEMA, PathRule, path_rules
from kglib.ranking.stored import StoredModel
from kglib.spark.progress import stage
from kglib.spark.table import SortKey, Table
from kglib.spark.tasks import task_count
from kglib.workflows.job import Job, Output

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

RULE_SCHEMA = pa.schema(
    {"relation": pa.string(), "rule": pa.string(), "hits": pa.int64(), "total": pa.int64(), "confidence": pa.float64()}
)
LABELLED_SCHEMA = RULE_SCHEMA.append(pa.field("relation_label", pa.string()))
ORDER: list[SortKey] = [("relation", "ascending"), ("confidence", "descending"), ("rule", "ascending")]
QUERIES_PER_RELATION = 10  # what listing a relation's rules costs


def list_rules(job: Job, output: Output) -> Table:
    """One row for each path type of each relation."""
    vocabulary = job.run.model.vocabulary
    queries = QUERIES_PER_RELATION * len(vocabulary)
    spark, relations = job.spark_for(queries), job.run.graph.relations
    labels = dict(zip(relations["name"].to_pylist(), relations["label"].to_pylist(), strict=True))

    def spell(paths: pa.Table) -> Iterator[pa.RecordBatch]:
        for relation, rules in _rules_by_relation(paths):
            shared = {"relation": relation, "relation_label": labels.get(relation)}
            rows = [{**shared, "rule": rule.text(vocabulary), **rule._asdict()} for rule in rules]
            yield pa.RecordBatch.from_pylist(rows, LABELLED_SCHEMA)

    with job.scratch(output) as scratch, stage(spark, "list rules"):
        paths = _paths(spark, job.run.model).repartition(task_count(spark, queries), "relation")
        return output.deliver(paths.map_partitions(spell, LABELLED_SCHEMA).save(scratch / "unsorted"), ORDER)


def best_rules(job: Job, relations: Collection[str], each: int) -> pa.Table:
    """The first rules of some relations, in `ORDER`, with their `steps`."""
    vocabulary = job.run.model.vocabulary
    schema = RULE_SCHEMA.append(EVIDENCE_ITEM.field("steps"))

    def spell(paths: pa.Table) -> Iterator[pa.RecordBatch]:
        for relation, rules in _rules_by_relation(paths):
            rows = [
                {"relation": relation, "rule": rule.text(vocabulary), "steps": rule.steps(vocabulary), **rule._asdict()}
                for rule in rules[:each]
            ]
            yield pa.RecordBatch.from_pylist(rows, schema)

    wanted = pa.array(relations, pa.string())
    paths = _paths(job.spark_for(len(vocabulary)), job.run.model).map(
        lambda batches: (batch.filter(pc.is_in(batch["relation"], wanted)) for batch in batches), PATH_SCHEMA
    )
    return paths.repartition(1).map_partitions(spell, schema).collect().sort_by(ORDER)


def _paths(spark: SparkSession | None, model: StoredModel) -> Table:
    return model.table(spark, "relations", PATH_SCHEMA)


def _rules_by_relation(paths: pa.Table) -> Iterator[tuple[str, list[PathRule]]]:
    rows = (row for batch in paths.sort_by("relation").to_batches(16) for row in batch.to_pylist())
    for relation, own_rows in groupby(rows, itemgetter("relation")):
        yield relation, path_rules(list(own_rows))
