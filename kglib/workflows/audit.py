"""Audits the stored facts: each alone, by the path model and the error detector, and then all together."""

import math
from collections.abc import Iterable, Iterator
from functools import cache, partial

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from kglib.arrays import Floats
from kglib.columns import PARTS
from kglib.graph.edge_types import is_backward
from kglib.graph.splits import hash_fractions
from kglib.graph.stored import StoredGraph
from kglib.kgipsl.belief import log_ratios_by_score
from kglib.kgipsl.claims import CLAIMS
from kglib.kgipsl.stage import JointStage, Purpose
from kglib.ranking.errors.auditing import AUDIT_SCHEMA, audit_facts
from kglib.ranking.errors.lookups import Cases
from kglib.ranking.scoring import Scorer
from kglib.spark.table import SortKey, Table, groups_of
from kglib.workflows.checkpoints import Checkpoints
from kglib.workflows.detector_training import read_detector
from kglib.workflows.queries import with_slices
from kglib.workflows.schema_checking import violating_facts, violation_test, with_violations

ORDER: list[SortKey] = [(column, "ascending") for column in ("violation", "probability", "score", *PARTS)]
AUDIT_SALT = 2**32  # above every salt of a hold-out, so that the two samples are independent
FEW_ANSWERS = 5  # a sample takes a query's answers all or none if it has this few as a rule: they may be rivals
HEAD, TAIL, BOTH_ENDS = range(3)
SLICE_FACTS = 400  # a relation with more is spread over tasks
QUERIES_PER_FACT = 3
SCANNED_PER_QUERY = 500  # stored facts that are looked through for a sample in the time of one query


def audit_cost(graph: StoredGraph, budget: int | None) -> float:
    """About as many queries as take the same time."""
    facts = graph.summary["facts"]
    return QUERIES_PER_FACT * min(facts, (budget or facts) + violating_facts(graph)) + facts / SCANNED_PER_QUERY


def audit(joint: JointStage, checkpoints: Checkpoints, budget: int | None = None) -> Table:
    """One row for each stored fact, judged as if it were absent; or for about `budget` of them, drawn by name.

    Every fact that takes part in a violation of the schema has its row.
    """
    stored = int(joint.graph.sizes.sum())
    share = 1.0 if budget is None else min(1.0, budget / stored)
    count = min(math.ceil(share * stored) + violating_facts(joint.graph), stored)
    return audit_rows(joint, checkpoints, drawn_facts(joint, share), count)


def stored_schema(graph: StoredGraph) -> pa.Schema:
    """The ids of a fact, and `CLAIMS` if the input names its sources."""
    with graph.files("facts")[0].open() as stream:
        claims = [CLAIMS] if CLAIMS.name in pq.read_schema(stream).names else []
    return pa.schema([*((part, pa.int32()) for part in PARTS), *claims])


def drawn_facts(joint: JointStage, share: float, slice_facts: int = SLICE_FACTS) -> Table:
    """A share of the stored facts and all that violate the schema, in slices."""
    view, sizes, violating = joint.view, joint.graph.sizes, violation_test(joint)

    def draw(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        scorer = view.scorer
        deciding_end = cache(partial(_deciding_end, scorer))  # a batch may hold a few facts each of many relations
        for batch in batches:
            heads, relations, tails = (batch[part].to_numpy() for part in PARTS)
            distinct, places = np.unique(relations, return_inverse=True)
            ends = np.array([deciding_end(relation) for relation in distinct.tolist()])[places]
            first, second = np.where(ends == TAIL, tails, heads), np.where(ends == HEAD, heads, tails)
            drawn = hash_fractions(scorer.index, relations, first, second, AUDIT_SALT + scorer.settings.seed) < share
            yield batch.filter(drawn | violating(pa.table(batch)))

    facts = joint.graph.table(joint.spark, "facts", stored_schema(joint.graph))
    counts = np.ceil(np.minimum(sizes, share * sizes + violating_facts(joint.graph))).astype(int).tolist()
    drawn = facts if share == 1 else facts.map(draw, facts.schema)
    return with_slices(drawn, "relation", dict(enumerate(counts)), slice_facts, "head", "tail")


def audit_rows(joint: JointStage, checkpoints: Checkpoints, sliced: Table, count: int) -> Table:
    """Audits about `count` rows of `stored_schema`, in slices."""
    view, detector, belief = joint.view, read_detector(joint.model), joint.program.belief
    claims = [CLAIMS] if CLAIMS.name in sliced.schema.names else []
    schema = pa.schema([*AUDIT_SCHEMA, *claims])

    def by_score(verdicts: pa.RecordBatch) -> Floats:
        return -log_ratios_by_score(view.scorer, pa.table(verdicts), belief)

    def judge(partition: pa.Table) -> Iterator[pa.Table]:
        for relation, rows in groups_of(partition, "relation"):
            audited = audit_facts(view.scorer, detector, relation, cases_of(rows), by_score)
            yield audited.append_column(CLAIMS, rows[CLAIMS.name]) if claims else audited

    def judge_part(facts: Table) -> Table:
        return facts.map_partitions(judge, schema)

    alone = checkpoints.in_parts("verdicts", sliced, "relation", QUERIES_PER_FACT * count, judge_part, schema)
    return with_violations(joint, joint(alone, Purpose.AUDIT, count), count)


def cases_of(rows: pa.Table) -> Cases:
    """Of rows with the ids of stored facts."""
    return Cases.stored(*(rows[end].to_numpy().astype(np.int64) for end in ("head", "tail")))


def _deciding_end(scorer: Scorer, relation: int) -> int:
    """The end by whose name a fact of the relation is drawn."""
    edge_type, graph = scorer.asking_edge_type(relation), scorer.index.graph
    if graph.edge_counts[edge_type] >= FEW_ANSWERS * len(graph.members(edge_type)):
        return BOTH_ENDS
    return TAIL if is_backward(edge_type) else HEAD
