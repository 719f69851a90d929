"""Audits the stored facts: each alone, by the path model and the error detector, and then all together."""

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from kglib.arrays import Flags, Floats, Ints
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
from kglib.ranking.screening.facts import fact_features
from kglib.ranking.screening.screen import Screen
from kglib.schema.stored import schema_view
from kglib.spark.table import SortKey, Table, groups_of
from kglib.spark.tasks import task_count
from kglib.workflows.detector_training import read_detector
from kglib.workflows.schema_checking import violating_facts, with_violations

ORDER: list[SortKey] = [(column, "ascending") for column in ("violation", "probability", "score", *PARTS)]
AUDIT_SALT = 2**32  # above every salt of a hold-out, so that the two samples are independent
FEW_ANSWERS = 5  # a sample takes a query's answers all or none if it has this few as a rule: they may be rivals
SLICE_FACTS = 2000  # a relation with more is spread over tasks
QUERIES_PER_FACT = 3
SCANNED_PER_QUERY = 500  # stored facts that are looked through for a sample in the time of one query


def audit_cost(graph: StoredGraph, budget: int | None) -> float:
    """About as many queries as take the same time."""
    facts = graph.summary["facts"]
    return QUERIES_PER_FACT * min(facts, (budget or facts) + violating_facts(graph)) + facts / SCANNED_PER_QUERY


def audit(joint: JointStage, budget: int | None = None, screen: Screen | None = None) -> Table:
    """One row for each stored fact, judged as if it were absent; or for about `budget` of them, drawn by name.

    A `screen` leaves out those that it finds sound, unless a hard rule of the user's names their relation. Every fact
    that takes part in a violation of the schema has its row.
    """
    view, sizes, detector, belief = joint.view, joint.graph.sizes, read_detector(joint.model), joint.program.belief
    share = 1.0 if budget is None else min(1.0, budget / sizes.sum())
    violating = violating_facts(joint.graph)
    schema = schema_view(joint.spark, joint.graph) if violating else None
    drawn_sizes = np.minimum(sizes, share * sizes + violating)
    with joint.graph.files("facts")[0].open() as stream:
        claims = [CLAIMS] if CLAIMS.name in pq.read_schema(stream).names else []
    stored_schema = pa.schema([*((part, pa.int32()) for part in PARTS), *claims])

    ruled = {name for clause in joint.own if clause.hard for name in clause.relations}
    unscreened = np.array([name in ruled for name in joint.graph.relations["name"].to_pylist()])

    def with_violating(rows: pa.Table, chosen: Flags) -> pa.Table:
        if schema is not None:
            chosen |= schema.open(view.graph.open()).refused(*(rows[part].to_numpy() for part in PARTS))
        return rows.filter(chosen)

    def draw(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.Table]:
        for batch in batches:
            for relation, rows in groups_of(pa.table(batch), "relation"):
                heads, tails = rows["head"].to_numpy(), rows["tail"].to_numpy()
                slices = (heads.astype(np.int64) + tails) % (1 + int(drawn_sizes[relation] / SLICE_FACTS))
                rows = rows.append_column("slice", [slices])
                yield rows if share == 1 else with_violating(rows, _drawn(view.scorer, relation, heads, tails, share))

    def by_score(verdicts: pa.RecordBatch) -> Floats:
        return -log_ratios_by_score(view.scorer, pa.table(verdicts), belief)

    def judge(partition: pa.Table) -> Iterator[pa.Table]:
        for relation, rows in groups_of(partition, "relation"):
            if screen and not unscreened[relation]:
                rows = with_violating(rows, screen.passes(fact_features(view.scorer, relation, _cases(rows))))
            if len(rows):
                audited = audit_facts(view.scorer, detector, relation, _cases(rows), by_score)
                yield audited.append_column(CLAIMS, rows[CLAIMS.name]) if claims else audited

    shares = np.where(unscreened, 1, screen.passed_share) if screen else share
    count = int(min(np.ceil((shares * sizes).sum()) + violating, sizes.sum()))
    stored = joint.graph.table(joint.spark, "facts", stored_schema)
    drawn = stored.map(draw, stored_schema.append(pa.field("slice", pa.int64())))
    spread = drawn.repartition(task_count(joint.spark, QUERIES_PER_FACT * count), "relation", "slice")
    audited = joint(spread.map_partitions(judge, pa.schema([*AUDIT_SCHEMA, *claims])), Purpose.AUDIT, count)
    return with_violations(joint, audited, count)


def _cases(rows: pa.Table) -> Cases:
    return Cases.stored(*(rows[end].to_numpy().astype(np.int64) for end in ("head", "tail")))


def _drawn(scorer: Scorer, relation: int, heads: Ints, tails: Ints, share: float) -> Flags:
    edge_type = scorer.asking_edge_type(relation)
    if scorer.index.graph.degrees(edge_type).mean() < FEW_ANSWERS:
        heads = tails = tails if is_backward(edge_type) else heads
    return hash_fractions(scorer.index, relation, heads, tails, AUDIT_SALT + scorer.settings.seed) < share
