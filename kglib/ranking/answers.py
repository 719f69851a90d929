"""What jobs ask of a model, as Arrow batches: the best answers of queries, and verdicts on given facts."""

import numpy as np
import pyarrow as pa

from kglib.arrays import Ints
from kglib.columns import PARTS
from kglib.graph.edge_types import backward, forward, is_backward, relation_of
from kglib.ranking.gaps import asking_edge_type, plausible_entities
from kglib.ranking.scoring import Scorer
from kglib.ranking.verdicts import Judge, Verdict

EVIDENCE_ITEM = pa.struct(
    {
        "signal": pa.string(),
        "text": pa.string(),
        "steps": pa.list_(pa.struct(dict.fromkeys(PARTS, pa.string()))),
    }
)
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


def gap_queries(scorer: Scorer, relation: int, count: int) -> tuple[int, Ints]:
    """The edge type in which a relation's gaps are asked, and up to `count` entities that likely lack an answer."""
    edge_type = asking_edge_type(scorer.index.graph, relation)
    return edge_type, plausible_entities(scorer.index, scorer.of(edge_type).explorer.role, count)


def best_answers(scorer: Scorer, edge_type: int, entities: Ints, top: int, least_probability: float) -> pa.RecordBatch:
    """Rows of `ANSWER_SCHEMA`: the best answers that are not stored, for each of some distinct entities."""
    judge = Judge(scorer.of(edge_type))
    verdicts = [verdict for entity in entities.tolist() for verdict in judge.best(entity, top, least_probability)]
    columns = _columns(scorer, edge_type, verdicts)
    columns["missing"] = ["head" if is_backward(edge_type) else "tail"] * len(verdicts)
    columns["rank"] = [verdict.rank for verdict in verdicts]
    return pa.RecordBatch.from_pydict(columns, ANSWER_SCHEMA)


def judge_facts(scorer: Scorer, relation: int, heads: Ints, tails: Ints) -> pa.RecordBatch:
    """Rows of `VERDICT_SCHEMA`, one for each of some distinct facts, in order. A stored one is judged as if absent."""
    asking = asking_edge_type(scorer.index.graph, relation)
    verdicts = {}
    for edge_type, entities, answers in ((forward(relation), heads, tails), (backward(relation), tails, heads)):
        judge = Judge(scorer.of(edge_type))
        found = {
            (verdict.entity, verdict.answer): verdict
            for entity in np.unique(entities).tolist()
            for verdict in judge.judge(entity, answers[entities == entity].astype(np.int64))
        }
        verdicts[edge_type] = [found[pair] for pair in zip(entities.tolist(), answers.tolist(), strict=True)]
    columns = _columns(scorer, asking, verdicts[asking])
    columns["score"] = np.mean([[verdict.score for verdict in side] for side in verdicts.values()], axis=0)
    columns["stored"] = [verdict.stored for verdict in verdicts[asking]]
    return pa.RecordBatch.from_pydict(columns, VERDICT_SCHEMA)


def _columns(scorer: Scorer, edge_type: int, verdicts: list[Verdict]) -> dict:
    index = scorer.index
    entities = np.array([verdict.entity for verdict in verdicts], np.int64)
    answers = np.array([verdict.answer for verdict in verdicts], np.int64)
    heads, tails = (answers, entities) if is_backward(edge_type) else (entities, answers)
    relations = np.full(len(verdicts), relation_of(edge_type))
    return {
        "head": index.entities.names.take(heads),
        "relation": index.relations.names.take(relations),
        "tail": index.entities.names.take(tails),
        "score": [verdict.score for verdict in verdicts],
        "probability": [verdict.probability for verdict in verdicts],
        "evidence": [verdict.evidence for verdict in verdicts],
        "implied": [False] * len(verdicts),
        "evidence_items": [[] for _ in verdicts],
        "head_id": heads,
        "relation_id": relations,
        "tail_id": tails,
    }
