"""Judges given triples, or the stored facts: each alone, and then all together."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kglib.arrays import Ints
from kglib.columns import PARTS
from kglib.graph.edge_types import is_backward
from kglib.kgipsl.claims import CLAIMS
from kglib.kgipsl.stage import ID_COLUMNS, JointStage, Purpose
from kglib.ranking.answers import VERDICT_SCHEMA, judge_facts
from kglib.ranking.calibration import LEAST_PROBABLE, LOWEST_SCORE
from kglib.spark.progress import log, stage
from kglib.spark.table import SortKey, Table, groups_of, on_engine
from kglib.workflows import audit
from kglib.workflows.checkpoints import temporary_checkpoints
from kglib.workflows.inputs import read_facts
from kglib.workflows.job import Job, Output
from kglib.workflows.queries import QUERY_FIELDS, is_known, spread, unknown_part, with_columns, with_ids, with_labels
from kglib.workflows.schema_checking import obeying_schema

if TYPE_CHECKING:
    from kglib.io.readers.sources import Source

ORDER: list[SortKey] = [("probability", "descending")]
ORDER += [(part, "ascending") for part in PARTS]
QUERIES_PER_FACT = 2  # one from each end


def score_triples(job: Job, source: Source, output: Output) -> Table:
    """A verdict on each distinct triple, the most probable first."""
    with job.scratch(output) as scratch:
        triples = read_facts(job.session, source, job.settings.input, scratch, keep_false=True)
        counts = triples.count_by("relation")
        spark = job.spark_for(QUERIES_PER_FACT * sum(counts.values()))
        with stage(spark, "score"):
            joint = job.joint(spark)
            verdicts = with_labels(judge_triples(joint, on_engine(spark, triples), counts), joint.view.graph)
            return output.deliver(joint.checked(verdicts.save(scratch / "unsorted")), ORDER)


def audit_graph(job: Job, budget: int | None, output: Output) -> Table:
    """A verdict on each stored fact, or on about `budget` of them, the most doubtful first."""
    spark = job.spark_for(audit.audit_cost(job.run.graph, budget))
    with job.scratch(output) as scratch, stage(spark, "audit"):
        joint = job.joint(spark)
        verdicts = with_labels(audit.audit(joint, temporary_checkpoints(spark, scratch), budget), joint.view.graph)
        return output.deliver(joint.checked(verdicts.save(scratch / "unsorted")), audit.ORDER)


def judge_triples(joint: JointStage, triples: Table, relation_rows: Mapping[str, int]) -> Table:
    """One row for each distinct triple. One that names something the graph lacks gets the lowest score, and says so."""
    model = joint.view

    def known_facts(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            known = batch.filter(is_known(batch))
            relations, places = np.unique(known["relation_id"].to_numpy(), return_inverse=True)
            edge_types = np.array(list(map(model.scorer.asking_edge_type, relations.tolist())), np.int64)[places]
            entities = np.where(is_backward(edge_types), known["tail_id"], known["head_id"])
            yield with_columns(known, {"edge_type": edge_types, "entity": entities})

    facts = with_ids(triples, model.graph)
    known = spread(facts.map(known_facts, pa.schema([*facts.schema, *QUERY_FIELDS])), relation_rows, QUERIES_PER_FACT)
    verdicts = verdicts_on(joint, known, sum(relation_rows.values()))
    unknown = facts.map(_unknown_facts, facts.schema)
    if not (count := unknown.count()):
        return verdicts
    log.warning("%d triples name something that the graph lacks; their evidence says what.", count)
    schema, partitions = verdicts.schema, 1 + count // 1_000_000
    return verdicts.union(
        unknown.repartition(partitions, *PARTS).map_partitions(lambda rows: _unjudged(rows, schema), schema)
    )


def verdicts_on(joint: JointStage, facts: Table, count: int) -> Table:
    """Verdicts on about `count` rows of ids, judged together. Rows of the same fact must share a partition."""
    model, has_sources = joint.view, "source" in facts.schema.names

    def judge(partition: pa.Table) -> Iterator[pa.RecordBatch]:
        for relation, rows in groups_of(partition, "relation_id"):
            pairs = np.column_stack([rows["head_id"].to_numpy(), rows["tail_id"].to_numpy()])
            distinct, fact_of_row = np.unique(pairs, axis=0, return_inverse=True)
            verdicts = judge_facts(model.scorer, relation, distinct[:, 0].copy(), distinct[:, 1].copy())
            yield with_columns(verdicts, {"claims": _claims(rows, fact_of_row.ravel())}) if has_sources else verdicts

    schema = VERDICT_SCHEMA.append(CLAIMS) if has_sources else VERDICT_SCHEMA
    return obeying_schema(joint, joint(facts.map_partitions(judge, schema), Purpose.SCORE, count), count)


def _claims(rows: pa.Table, fact_of_row: Ints) -> pa.Array:
    """For each fact, the distinct sources and confidences of its rows."""
    confidences = rows["confidence"].to_pylist() if "confidence" in rows.column_names else [1.0] * len(rows)
    claims: list[set[tuple[str | None, float]]] = [set() for _ in range(fact_of_row.max() + 1)]
    for fact, source, confidence in zip(fact_of_row, rows["source"].to_pylist(), confidences, strict=True):
        claims[fact].add((source, confidence))
    return pa.array([sorted(own, key=str) for own in claims], CLAIMS.type)


def _unknown_facts(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    return (batch.filter(pc.invert(is_known(batch))) for batch in batches)


def _unjudged(facts: pa.Table, schema: pa.Schema) -> Iterator[pa.Table]:
    lowest: dict[str, object] = {field.name: False for field in schema if field.type == pa.bool_()}
    lowest |= {"score": LOWEST_SCORE, "probability": LEAST_PROBABLE, "probability_before": LEAST_PROBABLE}
    rows = []
    for fact in facts.group_by([*PARTS, *ID_COLUMNS]).aggregate([]).to_pylist():
        text = f"the graph has no '{fact[unknown_part(fact)]}'"
        rows.append(
            fact | lowest | {"evidence": text, "evidence_items": [{"signal": "names", "text": text, "steps": []}]}
        )
    yield pa.Table.from_pylist(rows, schema)
