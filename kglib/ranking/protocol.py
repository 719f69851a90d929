"""Ranks true answers. They and the filter reach a query only after it has been scored."""

from typing import NamedTuple

import numpy as np

from kglib.arrays import Flags, Floats, Ints, run_slices
from kglib.graph.adjacency import (
    NO_EDGES,
    Graph,
    Query,
    edge_range,
    find_edges,
    find_sorted,
    lower_bound,
    visible_degree,
)
from kglib.graph.edge_types import inverse
from kglib.graph.slots import Slots, find_place
from kglib.hiri.fusion import sigmoid
from kglib.jit import int64, kernel
from kglib.ranking.ranks import filtered_ranks
from kglib.ranking.scoring import TWIN_BONUS, Answers, EdgeTypeScorer


class Contest(NamedTuple):
    """The arguments of `filtered_ranks` other than the scores."""

    rivals: Flags
    places: Ints
    floor: float
    unreached: int


def _distinct(*parts: Ints) -> Ints:
    """Quicker than NumPy on the few answers of one query."""
    return np.array(list({entity for part in parts for entity in part.tolist()}), np.int64)


@kernel
def _contest(
    graph: Graph, seen: Slots, query: Query, open_: Flags, targets: Ints, true: Ints
) -> tuple[Flags, Ints, int]:
    entities, rivals, places = len(graph.entity_start) - 2, open_.copy(), np.empty(len(targets), np.int64)
    first, last = edge_range(graph, query.entity, query.edge_type)
    unreached = entities - (last - first)
    for entity in true:
        if entity < entities:
            unreached -= find_sorted(graph.neighbour, first, last, entity) < 0
            place = find_place(seen, entity)
            if place >= 0:
                rivals[place] = False
    for index, target in enumerate(targets):
        places[index] = find_place(seen, target) if target < entities else -1
    for rival in rivals:
        unreached -= rival
    return rivals, places, unreached


def contest_of(scorer: EdgeTypeScorer, query: Query, answers: Answers, targets: Ints, also_true: Ints) -> Contest:
    """`targets` (int64) include any hidden answer. One that the graph lacks ties with the unreached entities."""
    true, seen = _distinct(targets, also_true), scorer.explorer.walk.seen
    rivals, places, unreached = _contest(scorer.index.graph, seen, query, answers.open, targets, true)
    return Contest(rivals, places, answers.floor, unreached)


def ranks_by_alpha(scorer: EdgeTypeScorer, answers: Answers, contest: Contest, alphas: Floats) -> Floats:
    """float64 [targets, alphas]: the ranks under Eq. 12, for the query just answered."""
    base, local = (
        sigmoid(scorer.global_scores()) + TWIN_BONUS * answers.twinned,
        scorer.explorer.local.astype(np.float64),
    )
    # A rival that is below every target at both ends of the range is below them throughout.
    low, high = base + alphas.min() * local, base + alphas.max() * local
    lowest = [np.where(contest.places >= 0, end[contest.places], contest.floor).min() for end in (low, high)]
    kept = np.flatnonzero(contest.rivals & ((low >= lowest[0]) | (high >= lowest[1])))
    rows = np.concatenate([contest.places, kept])
    places = np.where(contest.places >= 0, np.arange(len(contest.places)), -1)
    narrowed = Contest(np.arange(len(rows)) >= len(places), places, contest.floor, contest.unreached)
    return np.column_stack([filtered_ranks(scores, *narrowed) for scores in base[rows] + alphas[:, None] * local[rows]])


@kernel
def _popularity_ranks(graph: Graph, query: Query, ordered: Ints, targets: Ints, true: Ints) -> Floats:
    """`ordered` has the numbers of facts of all entities that have any, sorted."""
    entities, own, ranks = len(graph.entity_start) - 2, np.empty(len(targets), np.int64), np.empty(len(targets))
    first, last = edge_range(graph, query.entity, query.edge_type)
    for index, target in enumerate(targets):
        stored = find_sorted(graph.neighbour, first, last, target) >= 0
        own[index] = visible_degree(graph, query.hidden, target, inverse(query.edge_type)) - stored
        below = lower_bound(ordered, 0, len(ordered), own[index])
        through = lower_bound(ordered, 0, len(ordered), own[index] + 1)
        level = through - below + (entities - len(ordered)) * (own[index] == 0)
        ranks[index] = 1 + len(ordered) - through + level / 2
    for position in range(first, last + len(true)):
        answer = int64(graph.neighbour[position]) if position < last else true[position - last]
        if position < last or (answer < entities and find_sorted(graph.neighbour, first, last, answer) < 0):
            facts = visible_degree(graph, query.hidden, answer, inverse(query.edge_type))
            for index in range(len(targets)):
                ranks[index] -= (facts > own[index]) + (facts == own[index]) / 2
    return ranks


class Popularity:
    """The baseline that orders entities by their facts under the relation. A stored target does not count itself."""

    def __init__(self, graph: Graph, edge_type: int) -> None:
        self._graph, self._edge_type = graph, int(edge_type)
        self._sorted = np.sort(graph.degrees(inverse(edge_type)))

    def ranks(self, entity: int, targets: Ints, also_true: Ints) -> Floats:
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
        stored = find_edges(self._graph, entity, scorer.edge_type, targets)[0] >= 0
        ranks, repeated = np.empty(len(targets)), stored.nonzero()[0]
        # A test fact that is stored too is hidden, alone, so that no test fact changes another's score.
        rounds = [(~stored, NO_EDGES)] * (len(repeated) < len(targets))
        for chosen, hidden in [*rounds, *((one, targets[one]) for one in repeated[:, None])]:
            query = scorer.query(entity, hidden)
            answers = scorer.answer(query)
            contest = contest_of(scorer, query, answers, targets[chosen], also_true)
            ranks[chosen] = filtered_ranks(answers.scores, *contest)
        return ranks, self._popularity.ranks(entity, targets, also_true), stored
