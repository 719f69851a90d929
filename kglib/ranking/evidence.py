"""Chooses, among the signals' reasons for a candidate, the few that a person should read, and puts them into words."""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any

import pyarrow as pa

from kglib.arrays import Ints
from kglib.columns import PARTS
from kglib.graph.adjacency import Query, degrees_of, edge_positions
from kglib.graph.edge_types import inverse, is_backward, relation_of
from kglib.graph.index import Index
from kglib.graph.wording import BriefWording, Edge, Wording
from kglib.ranking.scoring import EdgeTypeScorer
from kglib.signals.signal import SHORTER_IS_BETTER, STRONG, Reason

EVIDENCE_ITEM = pa.struct(
    {"signal": pa.string(), "text": pa.string(), "steps": pa.list_(pa.struct(dict.fromkeys(PARTS, pa.string())))}
)
Item = dict[str, Any]
SEPARATOR = "; "
LEAST_LIFT = 2.0  # of its odds over those of the candidate's popularity; a weaker reason is popularity in disguise
FILLER = 0.5  # a reason with less than this share of the best one's merit is left out
IDLE = 0.4  # the factor on the merit of a reason that did not raise the score
POPULAR = 0.05  # the share of askers from which an answer counts as popular


def _merit(reason: Reason) -> float:
    moved = IDLE + (1 - IDLE) * min(max(reason.effect, 0.0), 1.0)
    return reason.confidence * moved * SHORTER_IS_BETTER**reason.length


def _odds(share: float) -> float:
    return share / max(1 - share, 1e-6)


def _weak(reason: Reason, wording: Wording) -> str:
    return f"only weak evidence, at best {reason.describe(wording)}"


def _popularity(fact: Edge, having: int, askers: int, wording: Wording) -> str:
    others = f"{having:,} of {askers:,} others have {wording.step(fact)}"
    return f"only popularity: {others}, and no path or rule says much more of {wording.entity(fact.source)}"


def _nothing(fact: Edge, wording: Wording) -> str:
    return f"no path or rule of note leads from {wording.entity(fact.source)} to {wording.entity(fact.target)}"


@lru_cache(2)
def _wording_of(index: Index) -> BriefWording:
    return BriefWording(index)


def evidence_item(index: Index, signal: str, describe: Callable[[Wording], str], edges: Sequence[Edge] = ()) -> Item:
    """An `EVIDENCE_ITEM` that cites these stored facts, in a sentence that is kept short."""
    entities, relations = index.entities.names, index.relations.names
    steps = [
        {"head": entities[head], "relation": relations[relation_of(edge_type)], "tail": entities[tail]}
        for head, edge_type, tail in map(Edge.forward, edges)
    ]
    return {"signal": signal, "text": _wording_of(index)(describe), "steps": steps}


class Explainer:
    """Gives the evidence for candidates of the query that a scorer has just answered."""

    def __init__(self, scorer: EdgeTypeScorer, most: int) -> None:
        self._scorer, self._index, self._most = scorer, scorer.index, most
        self._askers = len(scorer.index.graph.members(scorer.edge_type))

    def explain(self, query: Query, places: Ints) -> list[list[Item]]:
        """The items of `EVIDENCE_ITEM` for each of some distinct places, the strongest first."""
        if self._most == 0 or len(places) == 0:
            return [[] for _ in places]
        search, graph, entities = self._scorer.search, self._index.graph, self._scorer.candidates.entities[places]
        found = {
            signal.name: signal.explain(query, places, weights)
            for signal, weights in zip(search.signals, search.weights, strict=True)
        }
        stored = edge_positions(graph, query.entity, query.edge_type, entities) >= 0
        having = degrees_of(graph, entities, inverse(query.edge_type)) - stored
        others = self._askers - (len(graph.neighbours(query.entity, query.edge_type)) > 0)
        evidence = []
        for row, entity in enumerate(entities.tolist()):
            reasons = [(signal, reason) for signal, by_row in found.items() for reason in by_row[row]]
            chosen = self._choose(Edge(query.entity, query.edge_type, entity), reasons, int(having[row]), others)
            order = -1 if is_backward(query.edge_type) else 1  # steps lead from the fact's head to its tail
            evidence.append(
                [evidence_item(self._index, name, reason.describe, reason.edges[::order]) for name, reason in chosen]
            )
        return evidence

    def _choose(
        self, fact: Edge, reasons: list[tuple[str, Reason]], having: int, others: int
    ) -> list[tuple[str, Reason]]:
        popularity = having / max(others, 1)
        telling = [pair for pair in reasons if _odds(pair[1].confidence) >= LEAST_LIFT * _odds(popularity)]
        telling.sort(key=lambda pair: -_merit(pair[1]))
        chosen: list[tuple[str, Reason]] = []
        cited: set[Edge] = set()
        for signal, reason in telling:
            if reason.confidence < STRONG or (chosen and _merit(reason) < FILLER * _merit(chosen[0][1])):
                continue
            facts = {edge.forward() for edge in reason.edges}
            if len(chosen) < self._most and not (facts and facts <= cited):
                chosen.append((signal, reason))
                cited |= facts
        if chosen:
            return chosen
        if telling and popularity < POPULAR:
            signal, best = telling[0]
            return [(signal, best._replace(describe=partial(_weak, best)))]
        describe = partial(_popularity, fact, having, others) if having > 1 else partial(_nothing, fact)
        return [("profiles", Reason(popularity, describe))]
