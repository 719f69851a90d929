"""Says what speaks against a stored fact, with counts, and what may be right in its place."""

from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from kglib.arrays import Ints
from kglib.graph.adjacency import degrees_of, edge_positions, linking_groups
from kglib.graph.edge_types import inverse, is_backward, relation_of
from kglib.graph.index import Index
from kglib.graph.wording import BriefWording, Edge, Wording
from kglib.ranking.errors.survey import Survey
from kglib.ranking.evidence import Item

RARE = 0.05  # an objection cites only what at most this share of like cases have
RARE_SECOND_VALUE = 0.15
MOST_FIT = 0.25  # an entity with an edge type whose members often stand at an end is not of the wrong kind for it
LEAST_CASES = 10


class Objection(NamedTuple):
    """One thing that is against a fact."""

    signal: str
    describe: Callable[[Wording], str]
    edges: list[Edge]  # the stored facts that it cites
    exceptions: float = 0  # how many like cases are as the fact is
    cases: float = 0

    @property
    def share(self) -> float:
        """The smoothed share of exceptions: the lower, the stronger."""
        return (self.exceptions + 1) / (self.cases + 2)


@lru_cache(2)
def _wording_of(index: Index) -> BriefWording:
    return BriefWording(index)


def evidence_item(index: Index, signal: str, describe: Callable[[Wording], str], edges: list[Edge]) -> Item:
    """An `EVIDENCE_ITEM` that cites some stored edges."""
    entities, relations = index.entities.names, index.relations.names
    steps = [
        {"head": entities[head], "relation": relations[relation_of(edge_type)], "tail": entities[tail]}
        for head, edge_type, tail in map(Edge.forward, edges)
    ]
    return {"signal": signal, "text": _wording_of(index)(describe), "steps": steps}


def end_name(edge_type: int) -> str:
    """The end of a fact that an edge of this type leads to."""
    return "head" if is_backward(edge_type) else "tail"


def _record(exceptions: float, cases: float) -> str:
    return f"only {exceptions:,.0f} of {cases:,.0f}" if round(exceptions) else f"none of {cases:,.0f}"


class Objector:
    """Compares stored facts of one relation with the rest of the graph."""

    def __init__(self, index: Index, survey: Survey) -> None:
        self._graph, self._survey = index.graph, survey
        self._facts = int(survey.sizes[survey.edge_types[0]])

    def objections(self, fact: Edge) -> list[Objection]:
        """The strongest first. The fact leads from its head to its tail."""
        found = [*self._loop(fact), *self._links(fact), *self._missing_mirror(fact), *self._reversed(fact)]
        for side, edge in enumerate((fact, fact.reversed())):
            found += [*self._second_value(edge, side), *self._wrong_kind(edge, side)]
        strong = (objection for objection in found if objection.cases >= LEAST_CASES)
        return sorted(strong, key=lambda objection: objection.share)

    def _loop(self, fact: Edge) -> Iterator[Objection]:
        others = max(self._survey.statistics["loop_share"] * self._facts - 1, 0)
        if fact.source == fact.target and others <= RARE * self._facts:
            text = f"links an entity to itself, as {_record(others, self._facts - 1)} other such facts do"
            yield Objection("loop", lambda words: f"{words.chain([fact])} {text}", [], others, self._facts - 1)

    def _links(self, fact: Edge) -> Iterator[Objection]:
        """The opposite direction, or another relation, where it seldom goes with this one."""
        groups = linking_groups(self._graph, np.array([fact.source]), np.array([fact.target]))[:, 0]
        for edge_type in self._graph.group_edge_type[groups].tolist() if fact.source != fact.target else ():
            own = 2 if edge_type == inverse(fact.edge_type) else 1
            together, cases = max(self._survey.linked[edge_type] - own, 0), int(self._survey.sizes[edge_type]) - own
            if edge_type != fact.edge_type and together <= RARE * min(cases, self._facts):
                yield self._link(fact, fact._replace(edge_type=edge_type).forward(), together, cases)

    def _link(self, fact: Edge, link: Edge, together: float, cases: int) -> Objection:
        opposite, record = link.edge_type == fact.edge_type, _record(together, cases)

        def describe(words: Wording) -> str:
            if opposite:
                return f"the opposite is stored, {words.chain([link])}, and {record} other such facts hold both ways"
            relation = words.relation(relation_of(fact.edge_type))
            return f"{words.chain([link])} is stored, and {record} other such pairs also have {relation}"

        return Objection("opposite" if opposite else "other_relation", describe, [link], together, cases)

    def _missing_mirror(self, fact: Edge) -> Iterator[Objection]:
        if self._survey.mirror < 0:
            return
        mirror, others = fact._replace(edge_type=self._survey.mirror).forward(), self._facts - 1
        lacking = max(others - self._survey.linked[self._survey.mirror], 0)
        if lacking <= RARE_SECOND_VALUE * others and edge_positions(self._graph, [mirror.source], *mirror[1:])[0] < 0:
            text = f"is not stored, and {_record(lacking, others)} other facts lack that counterpart"
            yield Objection("mirror", lambda words: f"{words.chain([mirror])} {text}", [], lacking, others)

    def _reversed(self, fact: Edge) -> Iterator[Objection]:
        """Each end has the relation on the other side only."""
        ends, edge_types = [fact.source, fact.target], list(self._survey.edge_types)
        here = degrees_of(self._graph, ends, edge_types) - 1
        opposite = edge_positions(self._graph, [fact.target], fact.edge_type, fact.source)[0] >= 0
        as_tail, as_head = (degrees_of(self._graph, ends, edge_types[::-1]) - opposite).tolist()

        def describe(words: Wording) -> str:
            counts = f"{words.entity(fact.source)} is the tail of {as_tail:,} and {words.entity(fact.target)} the head"
            relation = words.relation(relation_of(fact.edge_type))
            return f"it looks reversed: of the other {relation} facts, {counts} of {as_head:,}, and never the other way"

        if fact.source != fact.target and not here.any():
            yield Objection("reversed", describe, [], 0, as_tail + as_head)

    def _second_value(self, edge: Edge, side: int) -> Iterator[Objection]:
        answers, others = self.other_answers(edge), len(self._graph.members(edge.edge_type)) - 1
        several = max(others - self._survey.single[side] * (others + 1), 0)
        if len(answers) and several <= RARE_SECOND_VALUE * others:
            rival = edge._replace(target=int(answers[0])).forward()
            text = f"{_record(several, others)} others have more than one {end_name(edge.edge_type)}"

            def describe(words: Wording) -> str:
                return f"{words.chain([rival])} is stored beside {words.entity(edge.target)}, and {text}"

            yield Objection("second_value", describe, [rival], several, others)

    def other_answers(self, edge: Edge) -> Ints:
        """Up to two other stored answers of an edge's query."""
        answers = self._graph.neighbours(edge.source, edge.edge_type)[:3]
        return answers[answers != edge.target][:2]

    def _wrong_kind(self, edge: Edge, side: int) -> Iterator[Objection]:
        """The entity has no other such fact, and nor have those that are like it."""
        graph = self._graph
        groups = np.arange(graph.entity_start[edge.source], graph.entity_start[edge.source + 1])
        groups = groups[graph.group_edge_type[groups] != edge.edge_type]
        edge_types, sizes = graph.group_edge_type[groups], graph.group_start[groups + 1] - graph.group_start[groups]
        peers = graph.member_start[edge_types + 1] - graph.member_start[edge_types] - 1
        fitting = np.maximum(self._survey.sharing[side, edge_types] - 1, 0)
        telling = (peers >= LEAST_CASES) & (fitting <= RARE * peers)
        typical = np.sqrt(sizes) @ (fitting / np.maximum(peers, 1)) <= MOST_FIT * np.sqrt(sizes).sum()
        if len(self.other_answers(edge)) or not telling.any() or not typical:
            return
        best = np.argmax(np.where(telling, np.sqrt(sizes) * np.log((peers + 2) / (fitting + 1)), -1))
        trait = Edge(edge.source, int(edge_types[best]), int(graph.neighbour[graph.group_start[groups[best]]]))
        end, record = end_name(inverse(edge.edge_type)), _record(fitting[best], peers[best])

        def describe(words: Wording) -> str:
            odd = f"{words.entity(edge.source)} is an odd {end} for {words.entity(edge.target)}"
            relation = words.relation(relation_of(edge.edge_type))
            return f"{odd}: it has {words.step(trait)}, and {record} others with such a fact are {end}s of {relation}"

        yield Objection("wrong_kind", describe, [trait], fitting[best], peers[best])
