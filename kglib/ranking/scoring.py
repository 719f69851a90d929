"""Answers queries with a trained model. Executors, `ask` and the tests all come through here."""

from dataclasses import dataclass

import numpy as np

from kglib.arrays import Flags, Floats, Ints
from kglib.graph.adjacency import NO_EDGES, Query, hiding
from kglib.graph.edge_types import relation_of
from kglib.graph.index import Index
from kglib.graph.statistics import TWIN_SHARE
from kglib.hiri.fusion import fuse, global_scores, sigmoid
from kglib.hiri.walks import Walk
from kglib.jit import kernel
from kglib.ranking.exploring import Explorer, Workspace, add_candidates, new_workspace
from kglib.ranking.features import Describer, Shortlist, best_places, shortlist_scores
from kglib.ranking.forest import evaluate
from kglib.ranking.gaps import asking_edge_type
from kglib.ranking.model import SharedModel
from kglib.ranking.relations import RelationModel, RelationModels, fixed_paths, untrained_model
from kglib.ranking.settings import ModelSettings

LONGEST_SHORTLIST = 1000
TRUSTED_LINK = 0.5  # a direct link of this confidence puts a candidate on the shortlist
MOST_ADDED = 4  # where more such are left over, the shortlist has taken the better ones already
TWIN_BONUS = 100.0  # training hides twins, so no weight knows that a stored twin all but proves a fact


@dataclass(frozen=True)
class Answers:
    """The candidates of one query, by place. Valid until the scorer's next query."""

    entities: Ints
    scores: Floats
    open: Flags  # not a visible answer already
    twinned: Flags  # stored under the relation's twin
    floor: float  # the score of every entity that is no candidate
    wanted: Ints  # the places of the entities that the caller asked about, -1 for one that found no room

    def best(self, count: int) -> Ints:
        return best_places(self.scores, self.entities, self.open, count)


@kernel
def _reached_by(walk: Walk, nodes: Ints) -> Flags:
    reached = np.zeros(walk.seen.used[0], np.bool_)
    for node in nodes:
        for arrival in range(walk.node_start[node], walk.node_start[node + 1]):
            reached[walk.arrivals.place[arrival]] = True
    return reached


class EdgeTypeScorer:
    """Scores the queries of one relation in one direction."""

    def __init__(
        self,
        index: Index,
        edge_type: int,
        model: RelationModel,
        shared: SharedModel,
        settings: ModelSettings,
        space: Workspace,
    ) -> None:
        self.index, self.edge_type, self.model, self.shared, self.settings = index, edge_type, model, shared, settings
        self.explorer = Explorer(index.graph, edge_type, int(index.twins[edge_type]), model.steps, settings, space)
        self.describer = Describer(self.explorer, model)
        self.side = int(edge_type != asking_edge_type(index.graph, relation_of(edge_type)))
        paths = self.describer.paths
        self._trusted_links = paths.node[(paths.length == 1) & (paths.confidence >= TRUSTED_LINK)]
        self._floor = -np.inf if settings.ranker.enabled else sigmoid(np.array([model.hiri_intercept])).item()

    def query(self, entity: int, hidden: Ints = NO_EDGES) -> Query:
        """The query for an entity, asked as if the given answers were not stored."""
        if len(hidden) == 0:
            return Query(int(entity), self.edge_type)
        return hiding(self.index.graph, int(entity), self.edge_type, hidden, self.explorer.twin)

    def shortlist(self, query: Query, allowed: Flags) -> Shortlist:
        """Of a query just explored. One with many answers is likely to lack many, so its shortlist is longer."""
        explorer, least = self.explorer, self.settings.ranker.shortlist
        scores = shortlist_scores(explorer, query, self.describer.paths, self.model.clue_weights)
        length = max(least, min(least + int(len(allowed) - allowed.sum()) // 2, LONGEST_SHORTLIST))
        places = best_places(scores, explorer.entities, allowed, length)
        if len(self._trusted_links):
            # The regression seldom sees direct links, and so underrates them.
            linked = _reached_by(explorer.walk, self._trusted_links)[: len(allowed)] & allowed
            linked[places] = False
            if 0 < linked.sum() <= MOST_ADDED:
                places = np.concatenate([places, best_places(scores, explorer.entities, linked, length)])
        return Shortlist(places, scores, explorer.clues(query, places))

    def global_scores(self) -> Floats:
        """Eq. 3, for the query just explored."""
        explorer = self.explorer
        return global_scores(explorer.walk, explorer.trie, self.model.hiri_weights, self.model.hiri_intercept)

    def answer(self, query: Query, wanted: Ints = NO_EDGES) -> Answers:
        """Score every candidate. `wanted` entities (int64) get a score too, and change no other."""
        explorer = self.explorer
        explorer.explore(query)
        twins = self.index.graph.neighbours(query.entity, explorer.twin) if explorer.twin >= 0 else NO_EDGES
        lone_twins = explorer.unanswered(query, twins)
        reached = len(explorer.entities)
        twin_places = add_candidates(explorer.walk, lone_twins) if len(lone_twins) else NO_EDGES
        wanted_places = add_candidates(explorer.walk, wanted) if len(wanted) else NO_EDGES
        unknown = ~explorer.known(query)
        unknown[0] &= query.entity < self.index.graph.entities
        if self.settings.ranker.enabled:
            scores = self._rerank(query, unknown, reached)
        else:
            scores = fuse(self.global_scores(), explorer.local, self.shared.alpha)
        twinned = np.zeros(len(scores), np.bool_)
        if len(twin_places):
            twinned[twin_places[twin_places >= 0]] = True
            scores[twinned] += TWIN_BONUS
        return Answers(explorer.entities, scores, unknown, twinned, self._floor, wanted_places)

    def _rerank(self, query: Query, unknown: Flags, reached: int) -> Floats:
        """Each candidate's log of the held-out facts expected there: the query's rate times the candidate's softmax."""
        shortlist = self.shortlist(query, unknown[:reached])
        places, scores = shortlist.places, shortlist.scores.astype(np.float64)
        if len(places) == 0:
            return scores - scores.max() - TWIN_BONUS / 4
        features = self.describer.features(query, shortlist)
        corrections = evaluate(self.shared.ranker, features)
        listed = scores[places] + corrections
        # Below the shortlist its order is kept, at the level of its last quarter.
        tail = np.sort(corrections[3 * len(places) // 4 :])
        scores += tail[len(tail) // 2]
        scores[places] = listed
        top = listed.max()
        rate = evaluate(self.shared.rate, features[:1])[0] + self.shared.shifts[self.side]
        return scores + (rate - top - np.log(np.exp(listed - top).sum()))

    def strengths(self, scores: Floats) -> Floats:
        """Scores on the logarithmic scale that calibration reads."""
        return scores if self.settings.ranker.enabled else np.log(np.maximum(scores, 1e-30))

    def probabilities(self, scores: Floats, twinned: Flags) -> Floats:
        return np.where(twinned, TWIN_SHARE, self.shared.calibration.probability(self.strengths(scores)))


class Scorer:
    """A model applied to a graph. It keeps one edge type ready at a time, so ask an edge type's queries together."""

    def __init__(self, index: Index, models: RelationModels, shared: SharedModel, settings: ModelSettings) -> None:
        self.index, self.models, self.shared, self.settings = index, models, shared, settings
        self._space = new_workspace()
        self._ready: EdgeTypeScorer | None = None

    def of(self, edge_type: int) -> EdgeTypeScorer:
        if self._ready is None or self._ready.edge_type != edge_type:
            model = self.models.get(edge_type) or untrained_model(fixed_paths(self.settings))
            self._ready = EdgeTypeScorer(self.index, int(edge_type), model, self.shared, self.settings, self._space)
        return self._ready
