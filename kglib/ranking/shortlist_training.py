"""Trains the shortlist of one edge type: a softmax regression, on the examples that HiRi's training gathers."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import optimize

from kglib.arrays import Floats, Ints
from kglib.graph.adjacency import Query
from kglib.graph.hiding import hide_answers, hide_links
from kglib.graph.index import Index
from kglib.graph.splits import FactSample
from kglib.graph.statistics import shape_of
from kglib.hiri.model import untrained_paths
from kglib.hiri.training import Examples, Gathered, PathTrainer
from kglib.hiri.walker import Workspace
from kglib.ranking.features import layout_of
from kglib.ranking.rankers import HiriRanker, ranker_of
from kglib.ranking.relations import RelationModel, relation_model, untrained_weights
from kglib.ranking.search import Search
from kglib.ranking.settings import ModelSettings
from kglib.ranking.softmax import softmax_loss
from kglib.signals import Signal, SignalContext

UNLINKED_SHARE = 0.75  # a direct link explains a fact away, so most facts lose theirs and teach the longer paths
PATH_PENALTY = 1.0  # L2 weights
FEATURE_PENALTY = 0.3
LEAST_SAMPLING_WEIGHT = 0.03


def fit_shortlist(
    examples: Examples, features: Floats, confidences: Floats, start: Floats, iterations: int
) -> tuple[Floats, Floats]:
    """The weights of the fourth roots of the walk probabilities, and those of the other features.

    One shared factor on the confidences gives a rarely seen path a sensible weight, which its own then only corrects.
    """
    roots, shared = examples.probabilities.sqrt().sqrt(), np.sqrt(confidences)
    dense = np.column_stack([roots @ shared, features]).astype(np.float32)
    dense -= dense.mean(axis=0)
    width, transposed = roots.shape[1], roots.T
    prior = np.concatenate([np.zeros(width), [1.0], start])
    penalty = np.concatenate([np.full(width, PATH_PENALTY), np.full(dense.shape[1], FEATURE_PENALTY)])
    squares = np.concatenate([np.bincount(roots.indices, roots.data**2, width), (dense**2).sum(axis=0)])
    scale = 1 / np.sqrt(squares * examples.true.mean() + penalty)

    def objective(steps: Floats) -> tuple[float, Floats]:
        change = steps * scale
        weights = (prior + change).astype(np.float32)
        scores = roots @ weights[:width] + dense @ weights[width:] + examples.offsets
        loss, errors, _ = softmax_loss(scores, examples.true, examples.starts)
        slope = np.concatenate([transposed @ errors, errors @ dense]) + penalty * change
        return loss + penalty @ change**2 / 2, slope * scale

    options = {"maxiter": iterations, "maxcor": 6, "ftol": 1e-4}
    fitted = optimize.minimize(objective, np.zeros(len(prior)), jac=True, method="L-BFGS-B", options=options)
    weights = (prior + scale * fitted.x).astype(np.float32)
    return weights[:width] + weights[width] * shared, weights[width + 1 :]


class ShortlistTrainer(PathTrainer):
    """HiRi's trainer, on the candidates of all signals."""

    def __init__(self, *arguments: Any, signals: tuple[type[Signal], ...]) -> None:
        super().__init__(*arguments)
        paths, shape = untrained_paths(self.steps), shape_of(self.index.graph, self.edge_type)
        context = SignalContext(self.index, self.edge_type, self.walker, paths, paths.hiri_weights, shape)
        self._search = Search(signals, context, untrained_weights(layout_of(signals).shortlist_names))
        self.feature_count = len(layout_of(signals).shortlist_names)

    def search(self, entity: int, answers: Ints) -> Query:
        hide = hide_links if self.random.random() < UNLINKED_SHARE else hide_answers
        query = hide(self.index.graph, entity, self.edge_type, answers)
        self._search.run(query)
        return query

    def sampling_weights(self, reach: Floats) -> Floats:
        return LEAST_SAMPLING_WEIGHT + reach + sum(signal.sampling_weights() for signal in self._search.signals)

    def features_of(self, query: Query, places: Ints) -> Floats:
        weighed = [signal for signal in self._search.signals if signal.shortlist_width]
        return np.hstack([signal.fill(query, places)[:, : signal.shortlist_width] for signal in weighed])


def trainer_of(
    index: Index,
    edge_type: int,
    discovered: Ints,
    facts: FactSample,
    signals: tuple[type[Signal], ...],
    settings: ModelSettings,
    workspace: Workspace,
) -> PathTrainer:
    """What gathers the examples of one direction of a relation, from a sample of its facts."""
    ranker = ranker_of(settings)
    arguments = index, edge_type, discovered, ranker.fixed_paths, facts, settings, workspace
    return PathTrainer(*arguments) if ranker is HiriRanker else ShortlistTrainer(*arguments, signals=signals)


def fit_edge_type(trainer: PathTrainer, gathered: Gathered, signals: tuple[type[Signal], ...]) -> RelationModel:
    """HiRi's weights, and the shortlist's."""
    paths, examples = trainer.fit(gathered)
    model = relation_model(trainer.index.graph, trainer.edge_type, paths, layout_of(signals).shortlist_names)
    if examples is None or not isinstance(trainer, ShortlistTrainer):
        return model
    path_weights, feature_weights = fit_shortlist(
        examples, gathered.features, paths.confidences, model.feature_weights, trainer.settings.regression.iterations
    )
    return replace(model, path_weights=path_weights, feature_weights=feature_weights)
