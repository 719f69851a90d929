"""Ranks true answers. They and the filter reach a query only after it has been scored."""

from typing import NamedTuple

import numpy as np

from kglib.arrays import Flags, Floats, Ints, run_slices
from kglib.graph.adjacency import Graph, Query, edge_positions, edge_range, find_sorted, lower_bound, visible_degree
from kglib.graph.edge_types import inverse
from kglib.graph.slots import Slots, find_place
from kglib.jit import int64, kernel
from kglib.ranking.ranks import filtered_ranks
from kglib.ranking.scoring import Answers, EdgeTypeScorer


class Filtered(NamedTuple):
    """A query's candidates once its true answers are filtered out: the arguments of `filtered_ranks`."""

    wrong: Flags  # by place
    places: Ints  # of the answers to be ranked, or -1
    floor: float
    unreached: int  # wrong entities that are no candidate


def _distinct(*parts: Ints) -> Ints:
    """Quicker than NumPy on the few answers of one query."""
    return np.array(list({entity for part in parts for entity in part.tolist()}), np.int64)


@kernel
def _filter(
    graph: Graph, slots: Slots, query: Query, open_: Flags, targets: Ints, true: Ints
) -> tuple[Flags, Ints, int]:
    entities, wrong, places = len(graph.entity_start) - 2, open_.copy(), np.empty(len(targets), np.int64)
    first, last = edge_range(graph, query.entity, query.edge_type)
    unreached = entities - (last - first)
    for entity in true:
        if entity < entities:
            unreached -= find_sorted(graph.neighbour, first, last, entity) < 0
            place = find_place(slots, entity)
            if place >= 0:
                wrong[place] = False
    for row, target in enumerate(targets):
        places[row] = find_place(slots, target) if target < entities else -1
    for is_wrong in wrong:
        unreached -= is_wrong
    return wrong, places, unreached


def filter_answers(scorer: EdgeTypeScorer, answers: Answers, targets: Ints, also_true: Ints) -> Filtered:
    """`targets` (int64) include any hidden answer. One that the graph lacks ties with the unreached entities."""
    true, slots = _distinct(targets, also_true), scorer.candidates.slots
    wrong, places, unreached = _filter(scorer.index.graph, slots, answers.query, answers.open, targets, true)
    return Filtered(wrong, places, answers.floor, unreached)


@kernel
def _popularity_ranks(graph: Graph, query: Query, ordered: Ints, targets: Ints, true: Ints) -> Floats:
    """`ordered` has the numbers of facts of all entities that have any, sorted."""
    entities, own, ranks = len(graph.entity_start) - 2, np.empty(len(targets), np.int64), np.empty(len(targets))
    first, last = edge_range(graph, query.entity, query.edge_type)
    for row, target in enumerate(targets):
        stored = find_sorted(graph.neighbour, first, last, target) >= 0
        own[row] = visible_degree(graph, query.hidden, target, inverse(query.edge_type)) - stored
        below = lower_bound(ordered, 0, len(ordered), own[row])
        through = lower_bound(ordered, 0, len(ordered), own[row] + 1)
        level = through - below + (entities - len(ordered)) * (own[row] == 0)
        ranks[row] = 1 + len(ordered) - through + level / 2
    for position in range(first, last + len(true)):
        answer = int64(graph.neighbour[position]) if position < last else true[position - last]
        if position < last or (answer < entities and find_sorted(graph.neighbour, first, last, answer) < 0):
            facts = visible_degree(graph, query.hidden, answer, inverse(query.edge_type))
            for row in range(len(targets)):
                ranks[row] -= (facts > own[row]) + (facts == own[row]) / 2
    return ranks


class Popularity:
    """The baseline that orders entities by their facts under the relation. A stored target does not count itself."""

    def __init__(self, graph: Graph, edge_type: int) -> None:
        self._graph, self._edge_type = graph, int(edge_type)
        self._sorted = np.sort(graph.degrees(inverse(edge_type)))

    def ranks(self, entity: int, targets: Ints, also_true: Ints) -> Floats:
        """The filtered rank of each target."""
        query = Query(int(entity), self._edge_type)
        return _popularity_ranks(self._graph, query, self._sorted, targets, _distinct(targets, also_true))


class Ranking:
    """Ranks the test answers of one edge type's queries, by the model and by popularity."""

    def __init__(self, scorer: EdgeTypeScorer) -> None:
        self._scorer, self._graph = scorer, scorer.index.graph
        self._popularity = Popularity(self._graph, scorer.edge_type)
        held_entities, self._held_answers, _ = scorer.index.held_out(scorer.edge_type)
        self._held = run_slices(held_entities)

    def ranks(self, entity: int, targets: Ints) -> tuple[Floats, Floats, Flags]:
        """The two ranks of each target, and whether it is a stored fact. A negative id is an unseen entity."""
        scorer, unseen = self._scorer, self._graph.entities
        entity, targets = entity if entity >= 0 else unseen, np.where(targets >= 0, targets, unseen)
        also_true = np.concatenate([self._held_answers[self._held.get(entity, slice(0))], targets])
        stored, ranks = edge_positions(self._graph, entity, scorer.edge_type, targets) >= 0, np.empty(len(targets))

        def rank(query: Query, chosen: Ints) -> Floats:
            answers = scorer.answer(query)
            return filtered_ranks(answers.scores, *filter_answers(scorer, answers, chosen, also_true))

        if not stored.all():
            ranks[~stored] = rank(scorer.query(entity), targets[~stored])
        # A test fact that is stored too is hidden, alone, so that no test fact changes another's score.
        for row in np.flatnonzero(stored):
            ranks[[row]] = rank(scorer.query(entity, targets[[row]]), targets[[row]])
        return ranks, self._popularity.ranks(entity, targets, also_true), stored
