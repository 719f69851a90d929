"""Describes decided facts as the re-ranker and the error detector see them, so that both can learn from decisions.

The graph has gained the accepted facts and lost the rejected ones, each with its mirror. That must not show in their
features, or the outcome would predict itself.
"""

from collections.abc import Sequence

import numpy as np

from kglib.arrays import Flags, Floats, Ints, run_slices
from kglib.decisions.adjustment import log_odds_of
from kglib.graph.adjacency import Query
from kglib.graph.edge_types import backward, forward, is_backward
from kglib.graph.hiding import hide_answers
from kglib.graph.wording import Edge
from kglib.ranking.errors.detector import Detector
from kglib.ranking.errors.doubts import corroborated
from kglib.ranking.errors.features import FEATURE_NAMES, as_matrix, features_of, judge_unlinked
from kglib.ranking.errors.lookups import Cases
from kglib.ranking.errors.objections import Objector
from kglib.ranking.errors.survey import survey_of
from kglib.ranking.scoring import Scorer

Described = tuple[Floats, Floats, Flags]  # for each fact: the model's log-odds, its features, and whether it is implied


def describe_predictions(scorer: Scorer, relation: int, heads: Ints, tails: Ints, mirrors: Sequence[int]) -> Described:
    """A query's facts are hidden together, with their mirrors. One that finds no place has the log-odds NaN."""
    own, graph = scorer.of(scorer.asking_edge_type(relation)), scorer.index.graph
    entities, answers = (tails, heads) if is_backward(own.edge_type) else (heads, tails)
    hidden_types = [own.edge_type, *map(forward if is_backward(own.edge_type) else backward, mirrors)]
    log_odds, implied = np.full(len(heads), np.nan), np.zeros(len(heads), np.bool_)
    features, order = np.zeros((len(heads), len(own.feature_names)), np.float32), np.argsort(entities, kind="stable")
    for entity, part in run_slices(entities[order]).items():
        rows = order[part]
        hidden = [hide_answers(graph, entity, edge_type, answers[rows]).hidden for edge_type in hidden_types]
        found = own.answer(Query(entity, own.edge_type, np.unique(np.concatenate(hidden))), answers[rows])
        rows, assessment = rows[found.wanted >= 0], own.assess(found, found.wanted[found.wanted >= 0])
        log_odds[rows], implied[rows] = log_odds_of(own.probabilities(assessment)), assessment.implied
        features[rows] = assessment.signal_features
    return log_odds, features, implied


def describe_suspects(scorer: Scorer, detector: Detector, relation: int, heads: Ints, tails: Ints) -> Described:
    """The log-odds are those of an error. Where the relation has a mirror, each is taken to be stored with it."""
    index, not_implied = scorer.index, np.zeros(len(heads), np.bool_)
    if index.graph.edge_counts[forward(relation)] == 0:  # decisions left no fact to compare with
        return np.full(len(heads), np.nan), np.zeros((len(heads), len(FEATURE_NAMES)), np.float32), not_implied
    survey = survey_of(index, relation, scorer.settings.seed)
    cases = Cases.stored(heads, tails)._replace(mirrored=np.full(len(heads), survey.mirror >= 0))
    statistics = detector.statistics.get(index.relations.names[relation], survey.statistics)
    features = as_matrix(features_of(scorer, survey, statistics, cases, judge_unlinked(scorer, survey, cases)))
    objector, log_ratios = Objector(index, survey), detector.detect(features)[0].astype(np.float64)
    for row, (head, tail) in enumerate(zip(heads.tolist(), tails.tolist(), strict=True)):
        objections = objector.objections(Edge(head, survey.edge_types[0], tail))
        log_ratios[row] = corroborated(log_ratios[row], [found for found in objections if found.signal != "mirror"])
    return detector.error_log_odds(log_ratios), features, not_implied
