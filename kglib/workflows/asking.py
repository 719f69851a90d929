"""Answers one question at a time in this process, with no JVM."""

import os
import shutil
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import numpy as np

from kglib.cache import cache_folder
from kglib.errors import InputError
from kglib.graph.adjacency import Graph
from kglib.graph.edge_types import is_backward, relation_of
from kglib.graph.lookup import resolve
from kglib.io.locations import LocalLocation
from kglib.ranking.verdicts import Judge, Verdict
from kglib.settings import Settings
from kglib.workflows.run import Run

UNKNOWN = "?"
KEPT_INDEXES = 3
TRIED_RELATIONS = 40
PEERS = 8


class Answer(NamedTuple):
    head: str
    relation: str
    tail: str
    score: float
    probability: float
    evidence: str
    stored: bool
    text: str  # the fact in readable labels


class Asker:
    def __init__(self, run: Run, settings: Settings) -> None:
        if not isinstance(run.folder, LocalLocation):
            raise InputError(f"`ask` reads a run on this machine; copy {run.folder} here, or use `predict`.")
        model = run.model.view(None, run.graph.view(None), settings)
        self._scorer = model.open(index_cache(model.graph.name))
        self.index, self.top = self._scorer.index, settings.predict.top

    def ask(self, head: str, relation: str, tail: str, top: int | None = None) -> list[Answer]:
        """The stored answers and then the best others, if one part is `?`; else the verdict on the triple."""
        if [head, relation, tail].count(UNKNOWN) > 1:
            raise InputError("A question can have one `?` at most.")
        index, top = self.index, top or self.top
        ends = [resolve(index.entities, name, "entity") for name in (head, tail) if name != UNKNOWN]
        if relation == UNKNOWN:
            answers = [self._verdict(ends[0], number, ends[1]) for number in _likely_relations(index.graph, *ends)]
            return sorted(answers, key=lambda answer: (not answer.stored, -answer.probability))[:top]
        number = resolve(index.relations, relation, "relation")
        if len(ends) == 2:
            return [self._verdict(ends[0], number, ends[1])]
        edge_type = 2 * number + (head == UNKNOWN)
        judge = Judge(self._scorer.of(edge_type))
        stored = index.graph.neighbours(ends[0], edge_type)[:top].astype(np.int64)
        return [
            self._answer(edge_type, verdict) for verdict in (*judge.judge(ends[0], stored), *judge.best(ends[0], top))
        ]

    def _verdict(self, head: int, relation: int, tail: int) -> Answer:
        forward, backward = (
            next(Judge(self._scorer.of(2 * relation + side)).judge(entity, np.array([answer])))
            for side, (entity, answer) in enumerate([(head, tail), (tail, head)])
        )
        both = forward._replace(
            score=(forward.score + backward.score) / 2,
            probability=(forward.probability + backward.probability) / 2,
            evidence=max((forward.score, forward.evidence), (backward.score, backward.evidence))[1],
        )
        return self._answer(2 * relation, both)

    def _answer(self, edge_type: int, verdict: Verdict) -> Answer:
        entities, relations = self.index.entities, self.index.relations
        head, tail = (verdict.answer, verdict.entity) if is_backward(edge_type) else (verdict.entity, verdict.answer)
        names = entities.names[head], relations.names[relation_of(edge_type)], entities.names[tail]
        text = f"{entities.readable(head)} —{relations.readable(edge_type >> 1)}→ {entities.readable(tail)}"
        return Answer(*names, verdict.score, verdict.probability, verdict.evidence, verdict.stored, text)


def _likely_relations(graph: Graph, head: int, tail: int) -> list[int]:
    """Those that join the two already, then those that they, or entities like them, have at the right end."""
    heads, tails = _edge_types_around(graph, head), _edge_types_around(graph, tail)
    joining = {edge_type for edge_type in _edge_types_of(graph, head) if tail in graph.neighbours(head, edge_type)}
    edge_types = range(0, graph.edge_types, 2)
    order = sorted(
        edge_types,
        key=lambda edge_type: (edge_type not in joining, -(heads[edge_type] + 0.01) * (tails[edge_type + 1] + 0.01)),
    )
    return [relation_of(edge_type) for edge_type in order[:TRIED_RELATIONS]]


def _edge_types_of(graph: Graph, entity: int) -> list[int]:
    return graph.group_edge_type[graph.entity_start[entity] : graph.entity_start[entity + 1]].tolist()


def _edge_types_around(graph: Graph, entity: int) -> Counter[int]:
    own = _edge_types_of(graph, entity)
    counts = Counter(dict.fromkeys(own, PEERS * len(own)))
    for edge_type in own:
        members = graph.members(edge_type)
        for peer in members[:: max(1, len(members) // PEERS)].tolist():
            counts.update(_edge_types_of(graph, peer))
    return counts


def index_cache(name: str) -> Path:
    """The folder of unpacked graphs, of which the last few used are kept."""
    root = cache_folder() / "indexes"
    (root / name).mkdir(parents=True, exist_ok=True)
    os.utime(root / name)
    for stale in sorted(root.iterdir(), key=lambda folder: folder.stat().st_mtime)[:-KEPT_INDEXES]:
        shutil.rmtree(stale, ignore_errors=True)
    return root
