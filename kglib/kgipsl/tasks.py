"""The joint stage on rows: they are dealt into blocks, their facts are judged, and each block lists its rows."""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kglib.arrays import Floats
from kglib.kgipsl.blocks import Block, Blocks, Message, by_block
from kglib.kgipsl.claims import weigh_assertions
from kglib.kgipsl.context import neighbouring_predictions
from kglib.kgipsl.examples import probabilities_of
from kglib.kgipsl.facts import Facts, asked_edge_types, asking_edge_types
from kglib.kgipsl.judgement import Judgement
from kglib.kgipsl.listing import Listing, with_columns
from kglib.kgipsl.plan import Plan, Purpose
from kglib.kgipsl.reasons import with_reasons
from kglib.kgipsl.rule_set import RuleSet
from kglib.kgipsl.targets import Role, Targets
from kglib.psl.parts import Parts
from kglib.ranking.acceptance import LEAST_PROBABILITY
from kglib.ranking.calibration import LEAST_PROBABLE
from kglib.ranking.evidence import EVIDENCE_ITEM
from kglib.spark.packed_rows import PackedRows

CONTEXT = pa.field("context", pa.bool_())  # `add_context` adds it; true in a row that is not to be listed
CLOSED = {"signal": "rule", "text": "ruled out, since joint.closed says that the relation is complete", "steps": []}
HIGHEST_THRESHOLD = 0.95


def add_context(plan: Plan, schema: pa.Schema, rows: pa.Table) -> Iterator[pa.Table]:
    """The rows, and the predictions that rules tie to them."""
    yield with_columns(rows, {CONTEXT.name: np.zeros(len(rows), np.bool_)})
    for found in neighbouring_predictions(plan.model.scorer, plan.rules, plan.context_rules, rows):
        yield _padded(with_columns(found, {CONTEXT.name: np.ones(len(found), np.bool_)}), schema)


def judge_in_one_task(plan: Plan, schema: pa.Schema, rows: pa.Table) -> Iterable[pa.Table]:
    """The result for all rows. One without a fact only makes the task run."""
    rows = rows.filter(pc.is_valid(rows["head"])) if rows["head"].null_count else rows
    return judge_in_blocks(plan, schema, rows.schema, Blocks(None, 1, [[PackedRows(rows)]])).collect()


def deal_rows(plan: Plan, count: int, batches: Iterable[PackedRows]) -> Iterator[Message]:
    """A query's answers share a block, where they are ranked and, if they are asserted, compete."""
    if parts := [batch.table for batch in batches]:
        rows = pa.concat_tables(parts).combine_chunks()
        facts, are_answers = Facts.in_rows(rows), "missing" in rows.column_names
        edge_types = asked_edge_types(rows) if are_answers else asking_edge_types(plan.model.scorer, facts.relations)
        for number, own in by_block(Block(total=count).of(facts.ends(edge_types)[0])):
            yield number, PackedRows(rows.take(own))


def judge_in_blocks(plan: Plan, schema: pa.Schema, given: pa.Schema, rows: Blocks) -> Parts:
    """Tables of `schema` for rows of `given`. A row without a fact counts, in `broken`, unmet ground hard rules."""
    rows = rows.map(partial(_with_priors, plan, given))
    if plan.asserted:
        rows.keep()
    judgement = Judgement(plan.rules, plan.purpose, partial(_probabilities, plan), plan.asserted)
    # A stored triple is judged as if it were absent. The others must still meet it as stored, so they are judged apart.
    results = []
    for stored in (True, False) if plan.purpose is Purpose.SCORE else (None,):
        rules, outcomes, threshold = judgement.judge(rows.map(partial(_targets, stored)))
        results.append(rows.parts(partial(_results, plan, schema, rules, threshold, stored), outcomes))
    return results[0].union(results[1]) if results[1:] else results[0]


def _probabilities(plan: Plan, facts: Facts) -> Floats:
    return probabilities_of(plan.model.scorer, facts)


def _with_priors(plan: Plan, schema: pa.Schema, _: Block, parts: list[PackedRows]) -> Iterator[PackedRows]:
    rows = pa.concat_tables([part.table for part in parts]) if parts else schema.empty_table()
    facts, priors = Facts.in_rows(rows), rows["probability"].to_numpy()
    if plan.asserted and len(rows):
        index, trust = plan.model.graph.open(), plan.settings.joint.trust
        priors, columns = weigh_assertions(plan.model, index, rows, facts, plan.program, plan.own, trust)
        rows = with_columns(rows, columns)
    if (beyond := plan.beyond_closed(facts)).any():
        reasons = pa.array([[], [CLOSED]], pa.list_(EVIDENCE_ITEM)).take(beyond.astype(np.int8))
        rows = with_columns(rows, with_reasons(rows, reasons))
    refused, priors = plan.refused(facts), np.where(plan.model.decided.accepted.contains(*facts), 1.0, priors)
    columns = {"prior": np.where(refused, LEAST_PROBABLE, priors), "refused": refused}
    if CONTEXT.name not in rows.column_names:
        columns[CONTEXT.name] = np.zeros(len(rows), np.bool_)
    yield PackedRows(with_columns(rows, columns))


def _of_kind(rows: pa.Table, stored: bool | None, with_context: bool) -> pa.Table:
    """The listed rows that are stored, or those that are not, or all."""
    is_context = rows[CONTEXT.name].to_numpy()
    chosen = np.ones(len(rows), np.bool_) if stored is None else rows["stored"].fill_null(False).to_numpy() == stored
    chosen = np.where(is_context, with_context, chosen)
    return rows if chosen.all() else rows.filter(chosen)


def _targets(stored: bool | None, _: Block, parts: list[PackedRows]) -> Iterator[Targets]:
    rows = _of_kind(parts[0].table, stored, with_context=True)
    roles = np.where(rows[CONTEXT.name].to_numpy(), Role.CONTEXT, Role.LISTED) | Role.FRESH
    scores = rows["score"].fill_null(-np.inf).to_numpy()
    targets = Targets.of(Facts.in_rows(rows), roles, rows["prior"].to_numpy(), scores=scores)
    yield targets.marked(Role.REFUSED, rows["refused"].to_numpy())


def _results(
    plan: Plan,
    schema: pa.Schema,
    rules: RuleSet,
    threshold: int,
    stored: bool | None,
    block: Block,
    parts: list[PackedRows],
    outcomes: list[Any],
) -> Iterator[pa.Table]:
    listing = Listing(plan, rules, block, outcomes, threshold)
    rows = listing.result(_of_kind(parts[0].table, stored, with_context=False))
    if plan.purpose is Purpose.SCORE:
        rows = with_columns(rows, {"plausible": rows["probability"].to_numpy() >= _thresholds(plan, rows)})
    yield _padded(rows, schema)
    if listing.broken and "broken" in schema.names:
        yield _padded(pa.table({"broken": [listing.broken]}), schema)


def _thresholds(plan: Plan, rows: pa.Table) -> Floats:
    """The least probability at which each given triple is `plausible`."""
    if plan.asserted:
        return np.full(len(rows), LEAST_PROBABILITY)
    # Stating another missing share rescales probabilities, and changes no given triple's merits.
    missing_share, names = plan.model.shared.calibration.missing_share, rows["relation"].to_pylist()
    scale = missing_share / (plan.program.missing_share or missing_share)
    return np.minimum(scale * np.array([plan.program.verdicts.of(name) for name in names]), HIGHEST_THRESHOLD)


def _padded(rows: pa.Table, schema: pa.Schema) -> pa.Table:
    """The schema's columns, with nulls in those that the rows lack."""
    columns = (rows[f.name] if f.name in rows.column_names else pa.nulls(len(rows), f.type) for f in schema)
    return pa.table(list(columns), schema.names)
