"""What jobs ask of a model, as Arrow batches: the best answers of queries, and verdicts on given facts.

A fact has one probability and one evidence, whoever asks: those from the direction in which its gaps are asked.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from kglib.arrays import Ints, run_slices
from kglib.columns import PARTS
from kglib.graph.edge_types import backward, forward, is_backward, relation_of
from kglib.ranking.evidence import EVIDENCE_ITEM, SEPARATOR
from kglib.ranking.gaps import plausible_entities
from kglib.ranking.scoring import Scorer
from kglib.ranking.verdicts import Judge, Verdict

FACT_SCHEMA = pa.schema(
    {
        **dict.fromkeys(PARTS, pa.string()),
        "score": pa.float64(),
        "probability": pa.float64(),
        "evidence": pa.string(),
        "implied": pa.bool_(),
        "evidence_items": pa.list_(EVIDENCE_ITEM),
        **{f"{part}_id": pa.int64() for part in PARTS},
    }
)
ANSWER_SCHEMA = pa.schema([*FACT_SCHEMA, ("missing", pa.string()), ("rank", pa.int32())])
VERDICT_SCHEMA = pa.schema([*FACT_SCHEMA, ("stored", pa.bool_())])
Ends = tuple[list[Verdict], list[Verdict]]  # on the same facts: asked from their heads, and from their tails


def gap_queries(scorer: Scorer, relation: int, count: int) -> tuple[int, Ints]:
    """The edge type in which a relation's gaps are asked, and up to `count` entities that likely lack an answer."""
    edge_type = scorer.asking_edge_type(relation)
    return edge_type, plausible_entities(scorer.index, edge_type, scorer.model(edge_type), count)


def best_answers(scorer: Scorer, edge_type: int, entities: Ints, top: int, least_probability: float) -> pa.RecordBatch:
    """Rows of `ANSWER_SCHEMA`: the best answers that are not stored, for each of some distinct entities."""
    judge, asking = Judge(scorer.of(edge_type)), scorer.asking_edge_type(relation_of(edge_type))
    ranked = [verdict for entity in entities.tolist() for verdict in judge.best(entity, top, least_probability)]
    judged = ranked
    if edge_type != asking:
        askers, answers = _ends(ranked)
        judged = _judge_pairs(scorer, asking, answers, askers)
    columns = _columns(scorer, asking, judged)
    columns["score"] = [verdict.score for verdict in ranked]
    columns["rank"] = [verdict.rank for verdict in ranked]
    columns["missing"] = ["head" if is_backward(edge_type) else "tail"] * len(ranked)
    batch = pa.RecordBatch.from_pydict(columns, ANSWER_SCHEMA)
    return batch.filter(batch["probability"].to_numpy() >= least_probability)


def judge_facts(scorer: Scorer, relation: int, heads: Ints, tails: Ints) -> pa.RecordBatch:
    """Rows of `VERDICT_SCHEMA`, one for each of some distinct facts, in order. A stored one is judged as if absent."""
    ends = _judge_pairs(scorer, forward(relation), heads, tails), _judge_pairs(scorer, backward(relation), tails, heads)
    return verdict_batch(scorer, relation, ends)


def verdict_batch(scorer: Scorer, relation: int, ends: Ends) -> pa.RecordBatch:
    """Rows of `VERDICT_SCHEMA`. A fact's score is the mean of those from its two ends."""
    asking = scorer.asking_edge_type(relation)
    judged = ends[1] if is_backward(asking) else ends[0]
    columns = _columns(scorer, asking, judged)
    columns["score"] = [(one.score + other.score) / 2 for one, other in zip(*ends, strict=True)]
    columns["stored"] = [verdict.stored for verdict in judged]
    return pa.RecordBatch.from_pydict(columns, VERDICT_SCHEMA)


def _judge_pairs(scorer: Scorer, edge_type: int, entities: Ints, answers: Ints) -> list[Verdict]:
    """A verdict on each distinct pair, in order."""
    judge, order, found = Judge(scorer.of(edge_type)), np.argsort(entities, kind="stable"), {}
    for entity, rows in run_slices(entities[order]).items():
        for verdict in judge.judge(entity, answers[order[rows]]):
            found[entity, verdict.answer] = verdict
    return [found[pair] for pair in zip(entities.tolist(), answers.tolist(), strict=True)]


def _ends(verdicts: Sequence[Verdict]) -> tuple[Ints, Ints]:
    entities = np.array([verdict.entity for verdict in verdicts], np.int64)
    return entities, np.array([verdict.answer for verdict in verdicts], np.int64)


def _columns(scorer: Scorer, edge_type: int, verdicts: Sequence[Verdict]) -> dict[str, Any]:
    """Those of `FACT_SCHEMA`, but for the score."""
    entities, answers = _ends(verdicts)
    heads, tails = (answers, entities) if is_backward(edge_type) else (entities, answers)
    ids = {"head": heads, "relation": np.full(len(verdicts), relation_of(edge_type)), "tail": tails}
    return {
        **{part: scorer.index.dictionary(part).names.take(ids[part]) for part in PARTS},
        **{f"{part}_id": ids[part] for part in PARTS},
        "probability": [verdict.probability for verdict in verdicts],
        "implied": [verdict.implied for verdict in verdicts],
        "evidence": [SEPARATOR.join(item["text"] for item in verdict.evidence) for verdict in verdicts],
        "evidence_items": [verdict.evidence for verdict in verdicts],
    }
