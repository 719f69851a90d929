"""The two ways to turn a query's candidates into scores: HiRi's fusion, and the shortlist with its re-ranker."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar, NamedTuple

import numpy as np

from kglib.arrays import ALL, Flags, Floats, Ints
from kglib.graph.adjacency import Query
from kglib.hiri.fusion import fuse, global_scores
from kglib.jit import kernel
from kglib.ranking.features import layout_of, shortlist_features
from kglib.ranking.forest import evaluate, evaluate_softly
from kglib.ranking.model import SharedModel
from kglib.ranking.relations import RelationModel
from kglib.ranking.search import Search, best_places
from kglib.ranking.settings import ModelSettings
from kglib.signals import SIGNALS, ConstantRules, LocalWalks, Paths, Signal
from kglib.signals.paths import WILDCARD_PATHS

LONGEST_SHORTLIST = 1000
MOST_FAVOURITES = 4  # where a signal has more that the shortlist passed over, the shortlist took the better ones
NO_CANDIDATE_RATE = -25.0
LIKELY_STRENGTH = -1.0  # a score this far from the held-out share stands for a few percent


class Scores(NamedTuple):
    """What a ranker makes of one query."""

    values: Floats  # float64, by place
    log_total: float  # the strength of the query as a whole


class Ranker(ABC):
    """Scores the candidates of one edge type's queries."""

    fixed_paths: ClassVar[Ints]
    """The path types that every relation's model starts with."""
    floor: float
    """The score of every entity that is no candidate."""

    def __init__(self, search: Search, model: RelationModel, shared: SharedModel, settings: ModelSettings) -> None:
        self.search, self.model, self.shared, self.settings = search, model, shared, settings

    @staticmethod
    @abstractmethod
    def signals(settings: ModelSettings, tables: Sequence[str] = ()) -> tuple[type[Signal], ...]:
        """Those of a newly trained model, on a graph with these tables of attributes."""

    @abstractmethod
    def score(self, query: Query, proposed: Flags) -> Scores:
        """Score all candidates of the query just searched. Only the `proposed` ones bear on the others' scores."""

    @staticmethod
    def strengths(scores: Floats) -> Floats:
        """Scores on a logarithmic scale."""
        return scores

    @staticmethod
    def scores_of(strengths: Floats) -> Floats:
        """The inverse of `strengths`."""
        return strengths


class HiriRanker(Ranker):
    """The paper's model."""

    fixed_paths = WILDCARD_PATHS[:1]

    def __init__(self, search: Search, model: RelationModel, shared: SharedModel, settings: ModelSettings) -> None:
        super().__init__(search, model, shared, settings)
        self.floor = fuse(np.array([model.hiri_intercept]), np.zeros(1), 0).item()

    @staticmethod
    def signals(settings: ModelSettings, tables: Sequence[str] = ()) -> tuple[type[Signal], ...]:
        return Paths, LocalWalks

    def fused(self, alpha: float | Floats, places: Ints | slice = ALL) -> Floats:
        """The scores under one α, or a row of them for each of a column of αs."""
        walker, model = self.search.walker, self.model
        scores = global_scores(walker.walk, walker.trie, model.hiri_weights, model.hiri_intercept)
        return fuse(scores[places], walker.local_scores[places], alpha)

    def score(self, query: Query, proposed: Flags) -> Scores:
        scores = self.fused(self.shared.alpha)
        return Scores(scores, np.log(scores[: len(proposed)][proposed].sum() + 1e-30))

    @staticmethod
    def strengths(scores: Floats) -> Floats:
        return np.log(np.maximum(scores, 1e-30))

    @staticmethod
    def scores_of(strengths: Floats) -> Floats:
        return np.exp(strengths)


class Shortlist(NamedTuple):
    """The candidates that are re-ranked."""

    places: Ints  # the best first
    scores: Floats  # float32 [all places]
    features: Floats  # float32 [listed places, features]
    last: int  # the row of the last that its score put there; any after it are the signals' favourites


class Reranker(Ranker):
    """A regression shortlists the candidates, and trees correct its scores.

    A softmax alone would invent a winner for a query with no answer, so other trees predict the rate: how many
    held-out answers the query has. A score is the logarithm of the rate times the candidate's softmax.
    """

    fixed_paths = WILDCARD_PATHS
    floor = -np.inf

    def __init__(self, search: Search, model: RelationModel, shared: SharedModel, settings: ModelSettings) -> None:
        super().__init__(search, model, shared, settings)
        self._layout = layout_of(shared.signals)
        self._expected_missing = self._layout.names.index("asker_expected_missing")

    @staticmethod
    def signals(settings: ModelSettings, tables: Sequence[str] = ()) -> tuple[type[Signal], ...]:
        served = (signal for signal in SIGNALS if signal.table is None or signal.table in tables)
        return tuple(signal for signal in served if settings.ranker.constants or signal is not ConstantRules)

    def shortlist(self, query: Query, proposed: Flags) -> Shortlist:
        """A query with many known answers is likely to lack many, so its shortlist is longer."""
        search, least = self.search, self.settings.ranker.shortlist
        scores, entities = search.shortlist_scores(query), search.candidates.entities
        length = max(least, min(least + int(len(proposed) - np.count_nonzero(proposed)) // 2, LONGEST_SHORTLIST))
        places = best_places(scores, entities, proposed, length)
        last = len(places) - 1
        for signal in search.signals:
            if len(favourites := signal.favourites()):
                passed_over = np.zeros(len(proposed), np.bool_)
                passed_over[favourites] = proposed[favourites]
                passed_over[places] = False
                if 0 < np.count_nonzero(passed_over) <= MOST_FAVOURITES:
                    places = np.concatenate([places, best_places(scores, entities, passed_over, MOST_FAVOURITES)])
        if len(places) == 0:
            return Shortlist(places, scores, np.zeros((0, len(self._layout.names)), np.float32), last)
        features = shortlist_features(self._layout, search.features(query, places), scores[places])
        return Shortlist(places, scores, features, last)

    def score(self, query: Query, proposed: Flags) -> Scores:
        places, first_scores, features, last = self.shortlist(query, proposed)
        if len(places) == 0:
            return Scores(first_scores.astype(np.float64) - first_scores.max() + NO_CANDIDATE_RATE, NO_CANDIDATE_RATE)
        rate = float(evaluate_softly(self.shared.rate, features[:1])[0])
        rate += self.shared.rate_prior * float(features[0, self._expected_missing])
        corrections = evaluate(self.shared.ranker, features)
        uncorrected = first_scores[places].astype(np.float64)
        listed = uncorrected + corrections
        # Only a likely answer's probability needs to be steady, and the other direction gives no probabilities.
        likely = listed - _log_sum_exp(listed) + rate > self.shared.log_held_share + LIKELY_STRENGTH
        if self.model.asks_gaps and likely.any():
            listed[likely] = uncorrected[likely] + evaluate_softly(self.shared.ranker, features[likely])
        # Below the shortlist its order is kept, at the level of its last quarter.
        last_quarter = np.sort(corrections[3 * len(places) // 4 :])
        below = float(last_quarter[len(last_quarter) // 2])
        return Scores(_all_scores(first_scores, below, places, listed, last, rate), rate)


@kernel
def _log_sum_exp(values: Floats) -> float:
    top = values.max()
    return top + np.log(np.exp(values - top).sum())


@kernel
def _all_scores(first_scores: Floats, below: float, places: Ints, listed: Floats, last: int, rate: float) -> Floats:
    """The `listed` scores at their `places`, and the first scores plus `below` elsewhere; all scaled to the rate."""
    scores, shift, last_score = np.empty(len(first_scores)), rate - _log_sum_exp(listed), first_scores[places[last]]
    for place, score in enumerate(first_scores):
        # The shortlist may end among equals. Those that it left out are worth as much as the last that it took.
        scores[place] = (listed[last] if score == last_score else score + below) + shift
    for row, place in enumerate(places):
        scores[place] = listed[row] + shift
    return scores


def ranker_of(settings: ModelSettings) -> type[Ranker]:
    """The kind of ranker that the settings choose."""
    return Reranker if settings.ranker.enabled else HiriRanker
