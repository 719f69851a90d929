"""Answers queries with a trained model. Executors, `ask` and the tests all come through here."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from kglib.arrays import Flags, Floats, Ints
from kglib.decisions.in_force import NOTHING_DECIDED, Decided
from kglib.graph.adjacency import NO_EDGES, Query
from kglib.graph.edge_types import backward, forward, relation_of
from kglib.graph.hiding import hide_answers
from kglib.graph.index import Index
from kglib.hiri.model import untrained_paths
from kglib.hiri.walker import Walker, Workspace
from kglib.ranking.calibration import LEAST_PROBABLE, MOST_PROBABLE
from kglib.ranking.features import layout_of
from kglib.ranking.forest import evaluate, evaluate_softly
from kglib.ranking.model import STRENGTH_FEATURES, SharedModel
from kglib.ranking.rankers import ranker_of
from kglib.ranking.relations import RelationModel, RelationModels, relation_model
from kglib.ranking.search import Search, best_places
from kglib.ranking.settings import ModelSettings
from kglib.signals import SignalContext
from kglib.signals.signal import STRONG

RANKER_COLUMNS = 3  # the first of STRENGTH_FEATURES
OWN_SHARE, ASKER_DEGREE, BEST_PATH = map(
    list(STRENGTH_FEATURES).index, ["own_share", "asker_degree", "confidence_best"]
)
ROOTS_OF_BEST_RULES = [list(STRENGTH_FEATURES).index(name) for name in ("asker_rule_best", "answer_rule_best")]
FAR_BELOW = 0.1  # sharp splits are several times as fast as soft ones, and move a probability by less than this factor


@dataclass(frozen=True)
class Answers:
    """The candidates of one query, by place. Valid until the scorer's next query."""

    query: Query
    entities: Ints
    scores: Floats
    log_total: float  # the strength of the query as a whole
    open: Flags  # neither a visible answer already, nor rejected
    proposed: int  # the places that signals proposed; any after these were only asked about
    floor: float  # the score of every entity that is no candidate
    wanted: Ints  # the places of the entities that the caller asked about, -1 for one that found no room

    def best(self, count: int) -> Ints:
        """The open places with the highest scores, the best first."""
        return best_places(self.scores, self.entities, self.open, count)


class Assessment(NamedTuple):
    """Some candidates of one query, as calibration sees them."""

    features: Floats  # float32 [candidates, len(STRENGTH_FEATURES)]
    implied: Flags  # it only restates stored facts
    premise_confidence: Floats  # how sure the facts of its best path are
    signal_features: Floats  # [candidates, len(feature_names)]
    rejected: Flags


class EdgeTypeScorer:
    """Scores the queries of one relation in one direction."""

    def __init__(
        self,
        index: Index,
        edge_type: int,
        model: RelationModel,
        shared: SharedModel,
        settings: ModelSettings,
        workspace: Workspace,
        decided: Decided = NOTHING_DECIDED,
    ) -> None:
        self.index, self.edge_type, self.model, self.shared, self.settings = index, edge_type, model, shared, settings
        walker = Walker(index.graph, model.steps, settings.walks, workspace)
        context = SignalContext(index, edge_type, walker, model, model.path_weights, model.shape)
        self.search, self.candidates = Search(shared.signals, context, model.feature_weights), workspace.candidates
        self.ranker = ranker_of(settings)(self.search, model, shared, settings)
        self._relation = index.relations.names[relation_of(edge_type)]
        self._is_thinly_sampled = self._relation in shared.calibration.thinly_sampled
        self._usual_degree = index.graph.edge_counts[edge_type] / max(len(index.graph.members(edge_type)), 1)
        self.feature_names = [name for signal in shared.signals for name in signal.features]
        self._rejected = decided.rejected.along(edge_type)
        self._adjustment = decided.predictions and decided.predictions.of_relation(self._relation, self.feature_names)
        wanted = list(STRENGTH_FEATURES)[RANKER_COLUMNS:]
        present = [name for name in wanted if name in self.feature_names]
        self._strength_columns = np.array([RANKER_COLUMNS + wanted.index(name) for name in present])
        self._signal_columns = np.array([self.feature_names.index(name) for name in present])

    def query(self, entity: int, hidden: Ints = NO_EDGES) -> Query:
        """The query for an entity, asked as if the given answers were not stored, nor their mirrors under a twin."""
        if len(hidden) == 0:
            return Query(int(entity), self.edge_type)
        twin = self.index.twin(self.edge_type).edge_type
        return hide_answers(self.index.graph, int(entity), self.edge_type, hidden, twin)

    def answer(self, query: Query, wanted: Ints = NO_EDGES) -> Answers:
        """Score every candidate. `wanted` entities get a score too, and change no other."""
        graph, candidates = self.index.graph, self.candidates
        self.search.run(query)
        proposed = len(candidates)
        wanted_places = candidates.add(wanted) if len(wanted) else NO_EDGES
        unknown = ~candidates.known(graph, query)
        unknown[0] &= query.entity < graph.entities
        scores, log_total = self.ranker.score(query, unknown[:proposed])
        if len(rejected := self._rejected.of(query.entity)):
            unknown &= ~candidates.flag(rejected)
        return Answers(
            query, candidates.entities, scores, log_total, unknown, proposed, self.ranker.floor, wanted_places
        )

    def strengths(self, scores: Floats) -> Floats:
        """Scores on a logarithmic scale."""
        return self.ranker.strengths(scores)

    def assess(self, answers: Answers, places: Ints) -> Assessment:
        """Some distinct candidates of the query just answered."""
        columns, strengths = self.search.features(answers.query, places), self.strengths(answers.scores[places])
        features = np.zeros((len(places), len(STRENGTH_FEATURES)), np.float32)
        features[:, 0], features[:, 1], features[:, 2] = strengths, answers.log_total, strengths - answers.log_total
        features[:, self._strength_columns] = columns[:, self._signal_columns]
        implied, premises = (columns[:, self.feature_names.index(name)] for name in ("implied", "premise_confidence"))
        rejected = self._rejected.of(answers.query.entity)
        is_rejected = self.candidates.flag(rejected)[places] if len(rejected) else np.zeros(len(places), np.bool_)
        return Assessment(features, implied > 0, premises, columns, is_rejected)

    def probabilities(self, assessment: Assessment, least: float = 0.0) -> Floats:
        """The chance that each candidate is true, given that the graph lacks it. It needs its premises to be true.

        They are only rough if all of them are far below `least`.
        """
        if least > 0:
            rough = self._probabilities(assessment, evaluate(self.shared.corrections, assessment.features))
            if rough.max(initial=0) < FAR_BELOW * least:
                return rough
        return self._probabilities(assessment, evaluate_softly(self.shared.corrections, assessment.features))

    def _probabilities(self, assessment: Assessment, corrections: Floats) -> Floats:
        strengths = assessment.features[:, 0] + corrections.astype(np.float64)
        probabilities = self.shared.calibration.probabilities(strengths, self._relation)
        probabilities = np.minimum(probabilities, self._upper_limits(assessment))
        probabilities *= assessment.premise_confidence
        if self._adjustment:
            adjusted = self._adjustment.probabilities(probabilities, assessment.signal_features, assessment.implied)
            probabilities = np.minimum(adjusted, MOST_PROBABLE)
        probabilities[assessment.rejected] = LEAST_PROBABLE
        return probabilities

    def _upper_limits(self, assessment: Assessment) -> Floats:
        """In a relation that is more complete than it is taken to be, all answers of its few gaps would seem sure."""
        features = assessment.features.astype(np.float64)
        missing_share = self.shared.calibration.share_of(self._relation)
        shares, degrees = np.exp(features[:, OWN_SHARE]), np.expm1(features[:, ASKER_DEGREE])
        limits = shares * (1 + missing_share * np.maximum(degrees + self._usual_degree - 1, 0))
        support = features[:, BEST_PATH]
        if not self._is_thinly_sampled:  # the sample vouches for whatever a path or a rule of note supports
            support = np.maximum(support, features[:, ROOTS_OF_BEST_RULES].max(axis=1) ** 2) / STRONG
        return np.where(assessment.implied, 1.0, np.maximum(limits, support).clip(LEAST_PROBABLE))


class Scorer:
    """A model applied to a graph. It keeps one edge type ready at a time, so ask an edge type's queries together."""

    def __init__(
        self,
        index: Index,
        models: RelationModels,
        shared: SharedModel,
        settings: ModelSettings,
        decided: Decided = NOTHING_DECIDED,
    ) -> None:
        self.decided = decided
        self.index, self.models, self.shared, self.settings = index, models, shared, settings
        self.workspace = Workspace()
        self._ready: EdgeTypeScorer | None = None

    def of(self, edge_type: int) -> EdgeTypeScorer:
        """The scorer of one edge type. It is valid until another is asked for."""
        if self._ready is None or self._ready.edge_type != edge_type:
            model = self.model(int(edge_type))
            self._ready = EdgeTypeScorer(
                self.index, int(edge_type), model, self.shared, self.settings, self.workspace, self.decided
            )
        return self._ready

    def asking_edge_type(self, relation: int) -> int:
        """The direction in which a relation's gaps are asked. It gives every fact of the relation its probability."""
        return forward(relation) if self.model(forward(relation)).asks_gaps else backward(relation)

    def model(self, edge_type: int) -> RelationModel:
        """The stored model of an edge type, or an untrained one if training never saw its relation."""
        if model := self.models.get(edge_type):
            return model
        paths = untrained_paths(ranker_of(self.settings).fixed_paths)
        return relation_model(self.index.graph, edge_type, paths, layout_of(self.shared.signals).shortlist_names)
