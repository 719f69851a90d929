"""Lists an entity's most important facts in this process, with no JVM."""

from typing import NamedTuple

from kglib.graph.lookup import resolve
from kglib.kgipsl.weights import important_facts, weights_of
from kglib.ranking.evidence import chain_text
from kglib.workflows.asking import Asker


class RankedFact(NamedTuple):
    head: str
    relation: str
    tail: str
    importance: float  # P(r, eₜ | eₛ) of KGIPSL's Eq. 3: over all of the entity's facts, it sums to 1
    text: str  # the fact in readable labels


class Informant(Asker):
    def about(self, entity: str, top: int | None = None) -> list[RankedFact]:
        entities, relations = self.index.entities, self.index.relations
        facts, shares = important_facts(weights_of(self.index), resolve(entities, entity, "entity"), top or self.top)
        return [
            RankedFact(
                *(entities.names[head], relations.names[relation], entities.names[tail], share),
                chain_text([entities.readable(head), entities.readable(tail)], [relations.readable(relation)], [0]),
            )
            for head, relation, tail, share in zip(*facts, shares.tolist(), strict=True)
        ]
