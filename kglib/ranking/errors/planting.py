"""Makes realistic errors of one relation. They are never written into the graph: each says which edges it replaces."""

from bisect import bisect_left
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from kglib.arrays import Flags, Ints
from kglib.graph.adjacency import edge_origins, edge_positions, edge_ranges
from kglib.graph.edge_types import ANY, inverse, is_backward, relation_of
from kglib.graph.index import Index
from kglib.graph.sampling import sample_edges
from kglib.graph.wording import Edge
from kglib.ranking.errors.lookups import Cases
from kglib.ranking.errors.survey import MOST_REVERSE_SHARE, Survey, name_similarity

# How often each kind is tried. A kind that ends in `_copy` leaves the true fact in the graph.
KINDS = {
    "similar_entity": 3.0,
    "similar_name": 2.0,
    "random_entity": 1.0,
    "random_value": 1.5,
    "reversed": 1.0,
    "reversed_copy": 0.5,
    "wrong_relation": 1.5,
    "wrong_relation_copy": 0.5,
    "second_value": 2.5,
}
REPLACING = 0.65  # the share of swapped ends that take the true fact's place; the others are stored beside it
MIRRORED = 0.25  # the share of errors that are stored with their mirror, where true facts are
LEAST_SINGLE_SHARE = 0.7  # in a relation where fewer entities have one value, a second is no error
NAME_POOL = 100_000
NAME_NEIGHBOURS = 3
ANSWER_POOL = 1000
TRIES = 4  # for each error that is wanted


class Change(NamedTuple):
    """A wrong edge, and the stored one whose place it takes."""

    wrong: Edge
    replaced: Edge | None = None


class Planted(NamedTuple):
    """Errors of one relation."""

    cases: Cases
    kinds: list[str]
    wrong_heads: Flags  # the head was changed, and not the tail


@lru_cache(1)
def _sorted_names(index: Index) -> tuple[list[str], Ints]:
    """The labels, or else names, of a bounded sample of the entities, in order, and those entities."""
    entities = range(0, len(index.entities), 1 + len(index.entities) // NAME_POOL)
    pairs = sorted((index.entities.readable(entity), entity) for entity in entities)
    return [text for text, _ in pairs], np.array([entity for _, entity in pairs])


class Planter:
    """Each method named in `KINDS` changes a true edge, or gives None where such a change would be no error."""

    def __init__(self, index: Index, survey: Survey, random: np.random.Generator) -> None:
        self._index, self._graph, self._survey, self._random = index, index.graph, survey, random
        self._answers = {end: sample_edges(index.graph, end, ANSWER_POOL, random)[1] for end in survey.edge_types}

    def plant(self, count: int) -> Planted:
        """Up to `count` distinct errors, none of them stored."""
        random, survey, chances = self._random, self._survey, np.array(list(KINDS.values()))
        heads, tails = sample_edges(self._graph, survey.edge_types[0], TRIES * count, random)
        pairs: dict[tuple[int, int], None] = {}  # an ordered set
        replaced, mirrored, kinds, wrong_heads = [], [], [], []
        for attempt, kind in enumerate(random.choice(list(KINDS), TRIES * count, p=chances / chances.sum()).tolist()):
            true = Edge(int(heads[attempt % len(heads)]), survey.edge_types[0], int(tails[attempt % len(heads)]))
            make: Callable[[Edge], Change | None] = getattr(self, kind)
            change = make(true.reversed() if random.integers(2) else true)
            if change is None:
                continue
            head, _, tail = fact = change.wrong.forward()
            if head == tail or (head, tail) in pairs or self._positions(fact)[0] >= 0:
                continue
            pairs[head, tail] = None
            kinds.append(kind)
            wrong_heads.append(is_backward(change.wrong.edge_type))
            mirrored.append(survey.mirror >= 0 and random.random() < MIRRORED * survey.statistics["mirror_share"])
            edges = self._positions(change.replaced) if change.replaced else [-1, -1]
            with_mirror = mirrored[-1] and change.replaced in (true, true.reversed())
            edges += self._positions(true._replace(edge_type=survey.mirror)) if with_mirror else [-1, -1]
            distinct = sorted(set(edges) - {-1})  # a loop is its own mirror
            replaced.append([-1] * (len(edges) - len(distinct)) + distinct)
            if len(pairs) == count:
                break
        ends = np.array(list(pairs), np.int64).reshape(-1, 2).T.copy()
        cases = Cases(ends[0], ends[1], np.array(replaced, np.int64).reshape(-1, 4), np.array(mirrored, np.bool_))
        return Planted(cases, kinds, np.array(wrong_heads, np.bool_))

    def similar_entity(self, true: Edge) -> Change:
        """The answer becomes an entity with which it shares a neighbour, under the same edge type."""
        step = self._any_edge(true.target)
        return self._swap(true, self._graph.neighbours(step.target, inverse(step.edge_type)))

    def similar_name(self, true: Edge) -> Change | None:
        """The answer becomes the entity whose name is most like its own, among those next to it in name order."""
        texts, entities = _sorted_names(self._index)
        place = bisect_left(texts, self._index.entities.readable(true.target))
        near = entities[max(place - NAME_NEIGHBOURS, 0) : place + NAME_NEIGHBOURS + 1]
        near = near[near != true.target]
        if len(near) == 0:
            return None
        similarities = name_similarity(self._index, near, np.full(len(near), true.target))
        return self._swap(true, near[similarities == similarities.max()])

    def random_entity(self, true: Edge) -> Change:
        """The answer becomes any entity of the graph."""
        return self._swap(true, self._random.integers(self._graph.entities, size=1))

    def random_value(self, true: Edge) -> Change:
        """The answer becomes another of the relation's, drawn evenly or as often as it occurs."""
        evenly = self._random.integers(2)
        return self._swap(
            true, self._graph.members(inverse(true.edge_type)) if evenly else self._answers[true.edge_type]
        )

    def reversed(self, true: Edge) -> Change | None:
        """The ends change places."""
        if self._survey.statistics["reverse_share"] > MOST_REVERSE_SHARE:
            return None
        return Change(Edge(true.target, true.edge_type, true.source), true)

    def reversed_copy(self, true: Edge) -> Change | None:
        """The fact is stored both ways."""
        change = self.reversed(true)
        return Change(change.wrong) if change else None

    def wrong_relation(self, true: Edge) -> Change | None:
        """Another fact of the same entity, on the same side, is filed under this relation."""
        for _ in range(TRIES):
            other = self._any_edge(true.source)
            same_side = is_backward(other.edge_type) == is_backward(true.edge_type)
            if same_side and relation_of(other.edge_type) != self._survey.relation:
                return Change(true._replace(target=other.target), other)
        return None

    def wrong_relation_copy(self, true: Edge) -> Change | None:
        """Such a fact is filed under this relation as well as its own."""
        change = self.wrong_relation(true)
        return Change(change.wrong) if change else None

    def second_value(self, true: Edge) -> Change | None:
        """Where entities have one answer as a rule, another is added, drawn as often as it occurs."""
        for edge in (true, true.reversed()):
            if self._survey.single[self._survey.edge_types.index(edge.edge_type)] >= LEAST_SINGLE_SHARE:
                return Change(self._swap(edge, self._answers[edge.edge_type]).wrong)
        return None

    def _swap(self, true: Edge, answers: Ints) -> Change:
        wrong = true._replace(target=int(answers[self._random.integers(len(answers))]))
        return Change(wrong, true if self._random.random() < REPLACING else None)

    def _positions(self, edge: Edge) -> list[int]:
        """Those of an edge and of the edge back, or -1."""
        return edge_positions(self._graph, *np.array([edge, edge.reversed()]).T).tolist()

    def _any_edge(self, entity: int) -> Edge:
        first, last = edge_ranges(self._graph, [entity], ANY)[:, 0]
        position = self._random.integers(first, last, size=1)
        return Edge(entity, edge_origins(self._graph, position)[1].item(), self._graph.neighbour[position].item())
