"""Says what speaks against a stored fact, with counts, and what may be right in its place."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from kglib.arrays import Ints
from kglib.graph.adjacency import degrees_of, edge_positions, linking_groups
from kglib.graph.edge_types import inverse, is_backward, relation_of
from kglib.graph.index import Index
from kglib.graph.roles import SAMPLED_MEMBERS
from kglib.graph.wording import Edge, Wording
from kglib.ranking.errors.survey import ENDS, SAMPLED_FACTS, Survey

RARE = 0.15  # an objection cites only what at most this share of like cases have
LEAST_CASES = 10


class Objection(NamedTuple):
    """One thing that is against a fact."""

    signal: str
    describe: Callable[[Wording], str]
    edges: list[Edge]  # the stored facts that it cites
    share: float  # of like cases that are as this fact is: the lower, the stronger


def end_name(edge_type: int) -> str:
    """The end of a fact that an edge of this type leads to."""
    return "head" if is_backward(edge_type) else "tail"


def _share(exceptions: Any, cases: Any) -> Any:
    return (exceptions + 0.5) / (cases + 1)


def _record(exceptions: float, cases: float) -> str:
    return f"only {exceptions:,.0f} of {cases:,.0f}" if round(exceptions) else f"none of {cases:,.0f}"


class Objector:
    """Compares stored facts of one relation with the rest of the graph."""

    def __init__(self, index: Index, survey: Survey) -> None:
        self._graph, self._survey = index.graph, survey
        self._facts = int(survey.sizes[survey.edge_types[0]])

    def objections(self, fact: Edge) -> list[Objection]:
        """The strongest first. The fact leads from its head to its tail."""
        found = [*self._loop(fact), *self._opposite(fact), *self._reversed(fact)]
        found += [*self._other_relation(fact), *self._missing_mirror(fact)]
        for side, edge in enumerate((fact, fact.reversed())):
            found += [*self._second_value(edge, side), *self._wrong_kind(edge, side)]
        strong = (objection for objection in found if objection.share <= RARE)
        return sorted(strong, key=lambda objection: objection.share)

    def _is_stored(self, edge: Edge) -> bool:
        return bool(edge_positions(self._graph, [edge.source], edge.edge_type, edge.target)[0] >= 0)

    def _loop(self, fact: Edge) -> Iterator[Objection]:
        others = max(self._survey.statistics["loop_share"] * self._facts - 1, 0)
        if fact.source == fact.target:
            text = f"links an entity to itself, as {_record(others, self._facts - 1)} other such facts do"
            yield Objection("loop", lambda words: f"{words.chain([fact])} {text}", [], _share(others, self._facts - 1))

    def _opposite(self, fact: Edge) -> Iterator[Objection]:
        opposite = Edge(fact.target, fact.edge_type, fact.source)
        if fact.source != fact.target and self._is_stored(opposite):
            mutual, others = max(self._survey.linked[inverse(fact.edge_type)] - 2, 0), max(self._facts - 2, 0)
            text = f"is stored too, and {_record(mutual, others)} other such facts hold both ways"
            yield Objection(
                "opposite", lambda words: f"{words.chain([opposite])} {text}", [opposite], _share(mutual, others)
            )

    def _other_relation(self, fact: Edge) -> Iterator[Objection]:
        """Even the pair's most compatible other link seldom goes with this relation."""
        survey = self._survey
        groups = linking_groups(self._graph, np.array([fact.source]), np.array([fact.target]))[:, 0]
        edge_types = np.setdiff1d(self._graph.group_edge_type[groups], [*survey.edge_types, survey.mirror])
        if len(edge_types) == 0 or fact.source == fact.target:
            return
        together, others = np.maximum(survey.linked[edge_types] - 1, 0), survey.sizes[edge_types] - 1
        seen = min(1.0, SAMPLED_FACTS / self._facts)  # the survey's sample may miss all pairs of a small relation
        shares = _share(seen * together, seen * np.minimum(others, self._facts))
        best = np.argmax(shares)
        link, record = fact._replace(edge_type=int(edge_types[best])).forward(), _record(together[best], others[best])

        def describe(words: Wording) -> str:
            relation = words.relation(survey.relation)
            return f"{words.chain([link])} is stored, and {record} other such pairs also have {relation}"

        yield Objection("other_relation", describe, [link], shares[best])

    def _missing_mirror(self, fact: Edge) -> Iterator[Objection]:
        if self._survey.mirror < 0:
            return
        mirror, others = fact._replace(edge_type=self._survey.mirror).forward(), self._facts - 1
        lacking = max(others - self._survey.linked[self._survey.mirror], 0)
        if not self._is_stored(mirror):
            text = f"is not stored, and {_record(lacking, others)} other facts lack that counterpart"
            yield Objection("mirror", lambda words: f"{words.chain([mirror])} {text}", [], _share(lacking, others))

    def _reversed(self, fact: Edge) -> Iterator[Objection]:
        """Each end has the relation on the other side only."""
        ends, edge_types = [fact.source, fact.target], list(self._survey.edge_types)
        here = degrees_of(self._graph, ends, edge_types) - self._is_stored(fact)
        opposite = self._is_stored(Edge(fact.target, fact.edge_type, fact.source))
        as_tail, as_head = (degrees_of(self._graph, ends, edge_types[::-1]) - opposite).tolist()

        def describe(words: Wording) -> str:
            counts = f"{words.entity(fact.source)} is the tail of {as_tail:,} and {words.entity(fact.target)} the head"
            relation = words.relation(relation_of(fact.edge_type))
            return f"it looks reversed: of the other {relation} facts, {counts} of {as_head:,}, and never the other way"

        if fact.source != fact.target and not here.any():
            yield Objection("reversed", describe, [], _share(0, as_tail + as_head))

    def _second_value(self, edge: Edge, side: int) -> Iterator[Objection]:
        answers, others = self.other_answers(edge), len(self._graph.members(edge.edge_type)) - 1
        several = max(others - self._survey.single[side] * (others + 1), 0)
        if len(answers):
            rival = edge._replace(target=int(answers[0])).forward()
            text = f"{_record(several, others)} others have more than one {end_name(edge.edge_type)}"

            def describe(words: Wording) -> str:
                return f"{words.chain([rival])} is stored beside {words.entity(edge.target)}, and {text}"

            yield Objection("second_value", describe, [rival], _share(several, others))

    def other_answers(self, edge: Edge) -> Ints:
        """Up to two other stored answers of an edge's query."""
        answers = self._graph.neighbours(edge.source, edge.edge_type)[:3]
        return answers[answers != edge.target][:2]

    def _wrong_kind(self, edge: Edge, side: int) -> Iterator[Objection]:
        """The entity has no other such fact, and nor have the entities that share its other edge types."""
        graph, end = self._graph, ENDS[side]
        groups = np.arange(graph.entity_start[edge.source], graph.entity_start[edge.source + 1])
        edge_types = graph.group_edge_type[groups]
        peers = graph.member_start[edge_types + 1] - graph.member_start[edge_types] - 1
        counted = (edge_types != edge.edge_type) & (peers >= LEAST_CASES)
        if len(self.other_answers(edge)) or not counted.any():
            return
        groups, edge_types, peers = groups[counted], edge_types[counted], peers[counted]
        fitting = np.maximum(self._survey.sharing[side, edge_types] - 1, 0)
        # That few peers stand at this end says little if few entities of any kind do.
        chances = len(graph.members(edge.edge_type)) / self._survey.statistics[f"{end}_new_share"]
        seen = min(1.0, SAMPLED_MEMBERS / len(graph.members(edge.edge_type)))
        log_shares = np.log(_share(seen * fitting, seen * np.minimum(peers, chances)))
        weights = np.sqrt(graph.group_start[groups + 1] - graph.group_start[groups])
        best = np.argmin(weights * (log_shares - np.log(RARE)))
        trait = Edge(edge.source, int(edge_types[best]), int(graph.neighbour[graph.group_start[groups[best]]]))
        record = _record(fitting[best], peers[best])

        def describe(words: Wording) -> str:
            odd = f"{words.entity(edge.source)} is an odd {end} for {words.entity(edge.target)}"
            relation = words.relation(relation_of(edge.edge_type))
            return f"{odd}: it has {words.step(trait)}, and {record} others with such a fact are {end}s of {relation}"

        yield Objection("wrong_kind", describe, [trait], np.exp(np.average(log_shares, weights=weights)))
