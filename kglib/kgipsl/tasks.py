"""The joint stage's two task functions: `prepare` works beside the candidates, and `judge` takes whole blocks."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kglib.arrays import Floats
from kglib.kgipsl.accepting import Accepted
from kglib.kgipsl.claims import weigh_assertions
from kglib.kgipsl.context import neighbouring_predictions
from kglib.kgipsl.facts import Facts, asked_edge_types
from kglib.kgipsl.judgement import Judgement, with_columns
from kglib.kgipsl.listing import list_answers, list_gaps
from kglib.kgipsl.metropolis import both_ways, sample_around
from kglib.kgipsl.plan import Block, Plan, Purpose
from kglib.kgipsl.weights import weights_of
from kglib.ranking.acceptance import LEAST_PROBABILITY

# `prepare` adds these. `context` is null in a row that holds no fact: it carries a sample, or only makes a task run.
BLOCK_FIELDS = pa.schema({"block": pa.int64(), "context": pa.bool_(), "sample": pa.binary()})
HIGHEST_THRESHOLD = 0.95


def prepare(plan: Plan, schema: pa.Schema, partition: pa.Table) -> Iterator[pa.Table]:
    """Deal the candidates into blocks, and add their context and the edges sampled around them all."""
    rows = partition.filter(pc.is_valid(partition["head"]))
    if len(rows) < len(partition):
        yield _padded(pa.table({"block": [0]}), schema)
    facts = Facts.in_rows(rows)
    blocks = plan.blocks_of(facts, asked_edge_types(rows) if "missing" in rows.column_names else None)
    yield _padded(with_columns(rows, {"block": blocks, "context": np.zeros(len(rows), np.bool_)}), schema)
    for block in np.unique(blocks).tolist():
        parts = [facts.take(blocks == block)]
        for found in neighbouring_predictions(plan.model.scorer, plan.context_rules, rows.filter(blocks == block)):
            parts.append(Facts.in_rows(found))
            marks = {"block": np.full(len(found), block), "context": np.ones(len(found), np.bool_)}
            yield _padded(with_columns(found, marks), schema)
        if plan.samples:
            heads, _, tails = plan.sampled_among(Facts.join(parts))
            weights, settings = weights_of(plan.model.graph.open()), plan.settings
            sample = sample_around(weights, np.append(heads, tails), settings.joint.sampling, settings.seed)
            yield _padded(pa.table({"block": [block], "sample": [sample.tobytes()]}), schema)


def judge(plan: Plan, schema: pa.Schema, partition: pa.Table) -> Iterator[pa.Table]:
    """The result of each block. A row without a fact counts, in `broken`, the ground hard rules that are not met."""
    for number in pc.unique(partition["block"]).to_pylist():
        own, sample = partition.filter(pc.equal(partition["block"], number)), None
        if plan.samples:
            parts = [np.frombuffer(part, np.int64) for part in own["sample"].drop_null().to_pylist()]
            sample = both_ways(plan.model.graph.open().graph, np.unique(np.concatenate([np.zeros(0, int), *parts])))
        block = Block(number, own.filter(pc.invert(own["context"])), own.filter(own["context"]), sample)
        for rows, accepted in _judge_block(plan, block):
            yield _padded(rows, schema)
            if accepted.broken:
                yield _padded(pa.table({"broken": [accepted.broken]}), schema)


def _judge_block(plan: Plan, block: Block) -> Iterator[tuple[pa.Table, Accepted]]:
    if plan.purpose in (Purpose.GAPS, Purpose.QUERIES):
        judgement = Judgement(plan, block)
        rows, accepted = list_gaps(judgement) if plan.purpose is Purpose.GAPS else list_answers(judgement)
        yield judgement.result(rows, accepted), accepted
        return
    beliefs, stored = None, block.rows["stored"].to_numpy()
    if plan.asserted and len(block.rows):
        index, facts, trust = plan.model.graph.open(), Facts.in_rows(block.rows), plan.settings.joint.trust
        beliefs, columns = weigh_assertions(plan.model, index, block.rows, facts, plan.program, plan.own, trust)
        rows = with_columns(block.rows, columns)
        block = block._replace(rows=rows, context=rows.slice(0, 0))
    # A stored triple is judged as if it were absent. The others must still meet it as stored, so they are judged apart.
    for chosen in (chosen for chosen in (stored, ~stored) if chosen.any()):
        part = block._replace(rows=block.rows.filter(chosen))
        judgement = Judgement(plan, part, None if beliefs is None else beliefs[chosen])
        accepted = judgement.accept(judgement.rows["target"].to_numpy())
        rows = judgement.result(judgement.rows, accepted)
        yield with_columns(rows, {"plausible": rows["probability"].to_numpy() >= _thresholds(plan, rows)}), accepted


def _thresholds(plan: Plan, rows: pa.Table) -> Floats:
    """The least probability at which each given triple is `plausible`."""
    if plan.asserted:
        return np.full(len(rows), LEAST_PROBABILITY)
    # Stating another missing share rescales probabilities, and changes no given triple's merits.
    missing_share, names = plan.model.shared.calibration.missing_share, rows["relation"].to_pylist()
    scale = missing_share / (plan.program.missing_share or missing_share)
    return np.minimum(scale * np.array([plan.program.verdicts.of(name) for name in names]), HIGHEST_THRESHOLD)


def _padded(rows: pa.Table, schema: pa.Schema) -> pa.Table:
    """With nulls in the schema's other columns."""
    return with_columns(rows, {f.name: pa.nulls(len(rows), f.type) for f in schema if f.name not in rows.column_names})
