"""Lists the best answers to given queries, or to the queries that the graph's gaps suggest."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kglib.columns import PARTS
from kglib.errors import InputError
from kglib.graph.edge_types import backward, forward
from kglib.graph.lookup import unknown_name
from kglib.kgipsl.stage import JointStage, Purpose
from kglib.ranking.answers import ANSWER_SCHEMA, best_answers
from kglib.ranking.gap_budgets import gap_budgets, matching_relations
from kglib.ranking.stored import ModelView
from kglib.spark.progress import log, stage
from kglib.spark.table import SortKey, Table, groups_of, on_engine
from kglib.workflows.carrying import ListSteps
from kglib.workflows.checkpoints import temporary_checkpoints
from kglib.workflows.gap_listing import list_gaps
from kglib.workflows.inputs import read_queries
from kglib.workflows.job import Job, Output
from kglib.workflows.obeying import without_rejected_names
from kglib.workflows.queries import QUERY_FIELDS, is_known, spread, unknown_part, with_columns, with_ids, with_labels
from kglib.workflows.schema_checking import closed_by_schema, obeying_schema
from kglib.workflows.screening import gap_keys

if TYPE_CHECKING:
    from kglib.io.readers.sources import Source

GAP_ORDER: list[SortKey] = [("probability", "descending"), ("score", "descending")]
GAP_ORDER += [(part, "ascending") for part in PARTS]
ANSWER_ORDER: list[SortKey] = [(name, "ascending") for name in ("asked", "relation", "missing", "rank")]
QUERY_SCHEMA = pa.schema([("relation", pa.string()), *QUERY_FIELDS])
BATCH_QUERIES = 2048
USUAL_ANSWERS = 10  # a gap query seldom has more that are probable enough to list


def predict(job: Job, queries: Source | None, output: Output) -> Table:
    """Answer the queries, or with none fill the graph's gaps."""
    return fill_gaps(job, output) if queries is None else answer_queries(job, queries, output)


def fill_gaps(job: Job, output: Output, steps: ListSteps | None = None) -> Table:
    """The likeliest missing facts, the most probable first. What was asked goes into the job's `coverage`."""
    graph, settings = job.run.graph, job.settings.predict
    budgets = gap_budgets(graph.relations, settings)
    budgets[closed_by_schema(graph)] = 0
    budgets[matching_relations(graph.relations["name"].to_pylist(), job.settings.joint.closed)] = 0
    spark = job.spark_for(budgets.sum())
    joint = job.joint(spark)
    model = joint.view
    with job.scratch(output) as scratch, stage(spark, "fill gaps"):
        steps = steps or ListSteps(temporary_checkpoints(spark, scratch))
        gaps = list_gaps(joint, job.settings, budgets, steps)
        job.coverage.update(gaps.coverage)
        answer = partial(_best_answers, model=model, least_probability=settings.min_probability)
        answers = steps.checkpoints.in_parts("answers", gaps.queries, "edge_type", gaps.total, answer, ANSWER_SCHEMA)
        most = gaps.total * min(settings.top, USUAL_ANSWERS)
        judged = joint(answers, Purpose.GAPS, most)
        judged = with_labels(obeying_schema(joint, judged, most), model.graph)
        judged = without_rejected_names(joint.checked(judged.save(scratch / "unsorted")), job.decisions)
        if gaps.is_screened:
            steps.keep_open(judged, partial(gap_keys, model.graph))
        return output.deliver(judged, GAP_ORDER)


def answer_queries(job: Job, source: Source, output: Output) -> Table:
    """The best answers to each distinct query, however improbable, by query and rank."""
    with job.scratch(output) as scratch:
        named = read_queries(job.session, source, job.settings.input, scratch)
        counts = named.count_by("relation")
        total = sum(counts.values())
        spark = job.spark_for(total)
        with stage(spark, "answer queries"):
            joint = job.joint(spark)
            asked = with_ids(on_engine(spark, named), joint.view.graph)
            _check_names(asked, joint.view)
            answers = answers_to(joint, spread(asked.map(_known_queries, QUERY_SCHEMA), counts), total)
            answers = answers.map(_with_asked, answers.schema.append(pa.field("asked", pa.string())))
            answers = with_labels(answers, joint.view.graph)
            return output.deliver(joint.checked(answers.save(scratch / "unsorted")), ANSWER_ORDER)


def answers_to(joint: JointStage, queries: Table, count: int) -> Table:
    """The best answers to about `count` rows of `edge_type` and `entity`, judged together."""
    most = count * joint.settings.predict.top
    return obeying_schema(joint, joint(_best_answers(queries, joint.view, 0.0), Purpose.QUERIES, most), most)


def _best_answers(queries: Table, model: ModelView, least_probability: float) -> Table:
    def answer(partition: pa.Table) -> Iterator[pa.RecordBatch]:
        for edge_type, rows in groups_of(partition, "edge_type"):
            entities = np.unique(rows["entity"].to_numpy())
            for first in range(0, len(entities), BATCH_QUERIES):
                some = entities[first : first + BATCH_QUERIES]
                yield best_answers(model.scorer, edge_type, some, model.settings.predict.top, least_probability)

    return queries.map_partitions(answer, ANSWER_SCHEMA)


def _known_queries(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        known = batch.filter(is_known(batch))
        relations, asks_head = known["relation_id"].to_numpy(), known["head"].is_null().to_numpy(zero_copy_only=False)
        edge_types = np.where(asks_head, backward(relations), forward(relations))
        yield with_columns(known, {"edge_type": edge_types, "entity": pc.coalesce(known["head_id"], known["tail_id"])})


def _with_asked(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        yield with_columns(
            batch, {"asked": pc.if_else(pc.equal(batch["missing"], "tail"), batch["head"], batch["tail"])}
        )


def _check_names(asked: Table, model: ModelView) -> None:
    """Stop at the first query that names something the graph lacks, or warn if such are to be skipped."""

    def first_unknown(partition: pa.Table) -> Iterator[pa.RecordBatch]:
        if unknown := partition.filter(pc.invert(is_known(partition))).to_pylist():
            row = min(unknown, key=_line_order)
            part = unknown_part(row)
            kind = "relation" if part == "relation" else "entity"
            cause = unknown_name(model.graph.open().dictionary(part), row[part], kind)
            yield pa.record_batch({"place": [row["place"]], "cause": [cause], "count": [len(unknown)]})

    schema = pa.schema({"place": pa.string(), "cause": pa.string(), "count": pa.int64()})
    if found := asked.map_partitions(first_unknown, schema).collect().to_pylist():
        first, count = min(found, key=_line_order), sum(row["count"] for row in found)
        message = f"{first['place']}: {first['cause']}"
        if not model.settings.predict.skip_unknown:
            raise InputError(f"{message} Mend it, or leave out all {count} such with --set predict.skip_unknown=true.")
        log.warning("Left out %d queries with unknown names. The first is at %s", count, message)


def _line_order(row: dict[str, str]) -> tuple[int, str]:
    """So that line 9 comes before line 10."""
    return len(row["place"]), row["place"]
