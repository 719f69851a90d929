"""Ranks a test set, in both directions, among all entities."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from kglib.columns import PARTS
from kglib.graph.edge_types import backward, forward
from kglib.ranking.evaluation import RANK_SCHEMA, SUM_SCHEMA, rank_answers, ranking_metrics, sum_ranks
from kglib.spark.progress import log, stage
from kglib.spark.table import groups_of, on_engine
from kglib.spark.tasks import task_count
from kglib.store.run_folder import METRICS
from kglib.workflows.classification import classify
from kglib.workflows.inputs import read_facts
from kglib.workflows.job import Job
from kglib.workflows.judging import QUERIES_PER_FACT
from kglib.workflows.queries import QUERY_FIELDS, spread, with_ids

if TYPE_CHECKING:
    from kglib.io.readers.sources import Source

TEST_QUERY_SCHEMA = pa.schema([("relation", pa.string()), *QUERY_FIELDS, ("answer", pa.int64())])
SUMMED_PER_QUERY = 1000  # ranks that are summed in the time of one query


def evaluate(job: Job, test: Source, negatives: Source | int | None = None) -> dict[str, Any]:
    """The metrics of the test facts and of validation, which are also written to the run's `metrics.json`."""
    job.run.check_free(METRICS)
    classification = {} if negatives is None else {"classification": classify(job, test, negatives)}
    metrics = {"test": _rank(job, test) | classification, "valid": job.run.model.summary["valid"]}
    job.run.write_json(METRICS, metrics)
    return metrics


def _rank(job: Job, test: Source) -> dict[str, Any]:
    """The model sees the facts that were given as triples. Validation facts only filter."""
    graph = job.run.graph
    with job.run.scratch() as scratch:
        facts = read_facts(job.session, test, job.settings.input, scratch).select(*PARTS)
        counts = facts.count_by("relation")
        total = QUERIES_PER_FACT * sum(counts.values())
        spark = job.spark_for(total)
        model = job.run.model.view(spark, graph.view(spark, training=graph.summary["given_valid"]), job.settings)

        def rank(partition: pa.Table) -> Iterator[pa.RecordBatch]:
            for edge_type, rows in groups_of(partition, "edge_type"):
                yield rank_answers(model.scorer, edge_type, rows["entity"].to_numpy(), rows["answer"].to_numpy())

        with stage(spark, "rank test facts"):
            queries = with_ids(on_engine(spark, facts), model.graph).map(_from_both_ends, TEST_QUERY_SCHEMA)
            ranks = spread(queries, counts, QUERIES_PER_FACT).map_partitions(rank, RANK_SCHEMA)
            by_relation = ranks.repartition(task_count(spark, total / SUMMED_PER_QUERY), "relation_id")
            metrics = ranking_metrics(by_relation.map_partitions(sum_ranks, SUM_SCHEMA).collect(), graph.relations)
    if metrics["stored"]:
        log.warning("%d test facts are in the graph too; each was hidden while it was ranked.", metrics["stored"])
    return metrics


def _from_both_ends(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        names, relations = batch["relation"], batch["relation_id"].to_numpy()
        yield pa.record_batch([names, forward(relations), batch["head_id"], batch["tail_id"]], TEST_QUERY_SCHEMA.names)
        yield pa.record_batch([names, backward(relations), batch["tail_id"], batch["head_id"]], TEST_QUERY_SCHEMA.names)
