"""Answers one question at a time in this process, through the same steps as `predict` and `score`."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from kglib.columns import PARTS
from kglib.errors import InputError
from kglib.graph.edge_types import backward, forward
from kglib.graph.index import Index
from kglib.graph.lookup import resolve
from kglib.graph.wording import chain_text
from kglib.io.locations import LocalLocation
from kglib.kgipsl.stage import ID_COLUMNS, JointStage
from kglib.kgipsl.weights import important_facts, weights_of
from kglib.ranking.likely_relations import likely_relations
from kglib.spark.table import LocalTable
from kglib.workflows.job import Job
from kglib.workflows.judging import verdicts_on
from kglib.workflows.prediction import answers_to

UNKNOWN = "?"
TRIED_RELATIONS = 40


class Answer(NamedTuple):
    """One answer of `ask`, with the columns of a result."""

    head: str
    relation: str
    tail: str
    score: float
    probability: float
    evidence: str
    stored: bool
    text: str  # the fact in readable labels
    implied: bool
    evidence_items: list[dict[str, Any]]
    head_label: str | None
    relation_label: str | None
    tail_label: str | None


class RankedFact(NamedTuple):
    """One stored fact of `about`."""

    head: str
    relation: str
    tail: str
    importance: float  # P(r, eₜ | eₛ) of KGIPSL's Eq. 3: over all of the entity's facts, it sums to 1
    text: str  # the fact in readable labels


def ask(job: Job, head: str, relation: str, tail: str) -> list[Answer]:
    """The stored answers and then the best others, if one part is `?`; else the verdict on the triple."""
    if [head, relation, tail].count(UNKNOWN) > 1:
        raise InputError("A question can have one `?` at most.")
    joint, top = _in_process(job), job.settings.predict.top
    index = joint.view.graph.open()
    ends = [resolve(index.entities, name, "entity") for name in (head, tail) if name != UNKNOWN]
    if relation == UNKNOWN:
        rows = _verdicts(joint, ends[0], likely_relations(index.graph, ends[0], ends[1], TRIED_RELATIONS), ends[1])[
            :top
        ]
    elif len(ends) == 2:
        rows = _verdicts(joint, ends[0], resolve(index.relations, relation, "relation"), ends[1])
    else:
        rows = _query(joint, ends[0], resolve(index.relations, relation, "relation"), asks_head=head == UNKNOWN)
    return [_answer(index, row) for row in rows]


def about(job: Job, entity: str, top: int | None = None) -> list[RankedFact]:
    """An entity's most important stored facts."""
    index = _in_process(job).view.graph.open()
    entities, relations = index.entities, index.relations
    count = top or job.settings.predict.top
    facts, shares = important_facts(weights_of(index), resolve(entities, entity, "entity"), count)
    ranked = []
    for head, relation, tail, share in zip(facts.heads, facts.relations, facts.tails, shares.tolist(), strict=True):
        text = fact_text(entities.readable(head), relations.readable(relation), entities.readable(tail))
        ranked.append(RankedFact(entities.names[head], relations.names[relation], entities.names[tail], share, text))
    return ranked


def fact_text(head: str, relation: str, tail: str) -> str:
    """As in `Tom —speaks→ French`."""
    return chain_text([head, tail], [relation], [forward(0)])


def _in_process(job: Job) -> JointStage:
    if not isinstance(job.run.folder, LocalLocation):
        raise InputError(f"`ask` reads a run on this machine; copy {job.run.folder} here, or use `predict`.")
    return job.joint(None)


def _query(joint: JointStage, entity: int, relation: int, asks_head: bool) -> list[dict[str, Any]]:
    edge_type = backward(relation) if asks_head else forward(relation)
    stored = joint.view.graph.open().graph.neighbours(entity, edge_type)[: joint.settings.predict.top]
    heads, tails = (stored, entity) if asks_head else (entity, stored)
    answers = answers_to(joint, LocalTable(pa.table({"edge_type": [edge_type], "entity": [entity]})), 1)
    best = joint.checked(answers).collect().sort_by("rank").to_pylist()
    return [*_verdicts(joint, heads, relation, tails), *best]


def _verdicts(joint: JointStage, heads: Any, relations: Any, tails: Any) -> list[dict[str, Any]]:
    """Each part is one id or many. Stored facts come first, then the most probable."""
    ids = np.array(np.broadcast_arrays(heads, relations, tails), np.int64).reshape(3, -1)
    if ids.size == 0:
        return []
    verdicts = verdicts_on(joint, LocalTable(pa.table(list(ids), names=ID_COLUMNS)), ids.shape[1])
    return (
        joint.checked(verdicts).collect().sort_by([("stored", "descending"), ("probability", "descending")]).to_pylist()
    )


def _answer(index: Index, row: dict[str, Any]) -> Answer:
    labels = {f"{part}_label": index.dictionary(part).labels[row[f"{part}_id"]] or None for part in PARTS}
    text = fact_text(*(labels[f"{part}_label"] or row[part] for part in PARTS))
    fields = {"stored": False, **row, **labels, "text": text}
    return Answer(**{name: fields[name] for name in Answer._fields})
