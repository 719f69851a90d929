"""Evaluation by KGIPSL's protocol: test facts and false triples are judged together, and told apart."""

from __future__ import annotations

import time
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from kglib.columns import PARTS
from kglib.errors import InputError
from kglib.graph.edge_types import forward
from kglib.ranking.classification import classification_metrics
from kglib.spark.progress import stage
from kglib.spark.table import LocalTable, from_arrow, groups_of, on_engine
from kglib.workflows.inputs import read_facts
from kglib.workflows.job import Job
from kglib.workflows.judging import QUERIES_PER_FACT, judge_triples
from kglib.workflows.queries import is_known, with_ids

if TYPE_CHECKING:
    from kglib.io.readers.sources import Source

TRIPLE_SCHEMA = pa.schema(dict.fromkeys(PARTS, pa.string()))


def classify(job: Job, test: Source, negatives: Source | int) -> dict[str, Any]:
    """`negatives` are false triples, or how many to draw for each test fact. One that is a test fact counts as true."""
    training, settings = job.run.graph.summary["given_valid"], job.settings.input
    with job.run.scratch() as scratch:
        true = read_facts(job.session, test, settings, scratch).select(*PARTS).collect()
        if isinstance(negatives, int):
            false = _draw_negatives(job, true, negatives)
        else:
            given = read_facts(job.session, negatives, settings.without_layout(), scratch, keep_false=True)
            false = given.select(*PARTS).collect()
        positives = set(_triples(true))
        if positives.issuperset(_triples(false)):
            raise InputError("No negative is left once the test facts are taken out; give some triples that are false.")
        spark = job.spark_for(QUERIES_PER_FACT * (len(true) + len(false)))
        with stage(spark, "classify test facts"):
            started = time.perf_counter()
            joint, triples = job.joint(spark, training), LocalTable(pa.concat_tables([true, false]))
            verdicts = judge_triples(joint, on_engine(spark, triples), triples.count_by("relation"))
            judged = joint.checked(verdicts.save(scratch / "verdicts")).select(*PARTS, "probability", "plausible")
            rows = judged.collect()
    is_true = np.array([triple in positives for triple in _triples(rows)])
    metrics = classification_metrics(rows["probability"].to_numpy(), rows["plausible"].to_numpy(), is_true)
    return {**metrics, "seconds": round(time.perf_counter() - started, 2)}


def _triples(rows: pa.Table) -> Iterator[tuple[str, ...]]:
    return zip(rows["head"].to_pylist(), rows["relation"].to_pylist(), rows["tail"].to_pylist(), strict=True)


def _draw_negatives(job: Job, positives: pa.Table, each: int) -> pa.Table:
    """About `each` false triples of the right type for each positive. None is a positive, stored or held out."""
    from kglib.kgipsl.belief import corrupt

    spark, seed = job.spark_for(0), job.settings.seed
    graph = job.run.graph.view(spark)

    def draw(facts: pa.Table) -> Iterator[pa.RecordBatch]:
        index = graph.open()
        names = index.entities.names
        for relation, rows in groups_of(facts.filter(is_known(facts)), "relation_id"):
            heads, tails = np.unique([rows["head_id"].to_numpy(), rows["tail_id"].to_numpy()], axis=1).repeat(
                each, axis=1
            )
            random = index.random(seed, forward(relation), "protocol")
            wrong = corrupt(index.graph, forward(relation), heads, tails, random)
            name = pa.repeat(index.relations.names[relation], wrong.size)
            yield pa.record_batch([names.take(wrong.heads), name, names.take(wrong.tails)], names=list(PARTS))

    return with_ids(from_arrow(spark, positives), graph).map_partitions(draw, TRIPLE_SCHEMA).collect()
