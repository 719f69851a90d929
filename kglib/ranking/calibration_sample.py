"""Samples, on the whole graph, what calibration compares: stored facts, each hidden in turn, and absent candidates."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from kglib.arrays import Flags, Floats, Ints
from kglib.graph.adjacency import Graph, Query, edge_ranges
from kglib.graph.edge_types import ANY, backward, forward
from kglib.graph.hiding import hide_answers
from kglib.graph.index import Index
from kglib.graph.sampling import sample_by_weight
from kglib.graph.splits import FactSample, Fold, missing_with_mirror
from kglib.ranking.gaps import sample_entities
from kglib.ranking.missing_share import Bound, answer_bound
from kglib.ranking.model import STRENGTH_FEATURES
from kglib.ranking.scoring import Answers, EdgeTypeScorer, Scorer

CANDIDATES_PER_QUERY = 8
TEMPERATURE = 1.5  # of their sample: the likely ones mostly, but all strengths are covered
CROSS_FOLDS = 3


class SampleQuota(NamedTuple):
    """How much of one relation to sample."""

    queries: int
    facts: FactSample  # its reserved facts
    stored_weight: float  # how many facts those stand for together
    held_share: float  # of its held-out facts in the calibration fold
    held_weight: float  # how many facts each of those stands for; 0 if they are just like the reserved ones


class CalibrationRows(NamedTuple):
    """One row for each sampled candidate."""

    features: Floats  # float32 [rows, len(STRENGTH_FEATURES)]
    implied: Flags
    stored: Flags
    weights: Floats  # the candidates that each stands for
    folds: Ints  # for cross-fitting, by the query's entity


class CalibrationSample(NamedTuple):
    """All that calibration needs of one relation."""

    rows: CalibrationRows
    answer_bound: Bound | None
    has_twin: bool


def join_rows(parts: list[CalibrationRows]) -> CalibrationRows:
    """All in one."""
    flags, features = np.zeros(0, np.bool_), np.zeros((0, len(STRENGTH_FEATURES)), np.float32)
    nothing = CalibrationRows(features, flags, flags, np.zeros(0), np.zeros(0, np.int64))
    return CalibrationRows._make(np.concatenate(column) for column in zip(nothing, *parts, strict=True))


def join_slices(slices: list[CalibrationSample]) -> CalibrationSample:
    """The whole sample of a relation."""
    return slices[0]._replace(rows=join_rows([own.rows for own in slices]))


def sample_relation(
    scorer: Scorer, training: Index, relation: int, quota: SampleQuota, taken: slice
) -> CalibrationSample:
    """A slice of its rows. `scorer` is on the whole graph; `training` tells which facts were held out, and for what."""
    index, own = scorer.index, scorer.of(scorer.asking_edge_type(relation))
    random = index.random(scorer.settings.seed, own.edge_type, "calibration")
    askers, targets, fact_weights = _stored_facts(own, training, quota, random)
    stored = _stored_rows(own, askers[taken], targets[taken], fact_weights[taken])
    entities, weights = sample_entities(index, own.edge_type, own.model, quota.queries, random)
    rows = join_rows([*stored, *_absent_rows(own, entities[taken], weights[taken], random)])
    bounded = () if taken.start else (forward(relation), backward(relation))  # only the first slice's bound is used
    bounds = [answer_bound(index.graph, edge_type, random) for edge_type in bounded]
    tightest = min(filter(None, bounds), key=lambda bound: bound.upper(), default=None)
    return CalibrationSample(rows, tightest, index.twin(own.edge_type).edge_type >= 0)


def _rows(scorer: EdgeTypeScorer, answers: Answers, places: Ints, weights: Floats) -> CalibrationRows:
    features, implied, *_ = scorer.assess(answers, places)
    stored, fold = len(answers.query.hidden) > 0, scorer.index.graph.key[answers.query.entity] % CROSS_FOLDS
    return CalibrationRows(features, implied, np.full(len(places), stored), weights, np.full(len(places), fold))


def _stored_facts(
    scorer: EdgeTypeScorer, training: Index, quota: SampleQuota, random: np.random.Generator
) -> tuple[Ints, Ints, Floats]:
    """The entity, answer and weight of each. The re-ranker has learned its own fold too well to be judged by it."""
    held_entities, held_answers, folds = training.held_out(scorer.edge_type)
    entities, answers = quota.facts.draw(scorer.index, scorer.edge_type, random, scorer.settings.seed, reserved=True)
    reserved = ~np.isin(entities << 32 | answers, held_entities << 32 | held_answers)
    held = (folds == Fold.CALIBRATION) & (random.random(len(folds)) < quota.held_share)
    each = quota.stored_weight / max(reserved.sum() + (0 if quota.held_weight else held.sum()), 1)
    return (
        np.concatenate([entities[reserved], held_entities[held]]),
        np.concatenate([answers[reserved], held_answers[held]]),
        np.repeat([each, quota.held_weight or each], [reserved.sum(), held.sum()]),
    )


def _loses_an_entity(graph: Graph, query: Query, answer: int) -> bool:
    """Whether the hidden edges are all that one end has. Were that fact missing, the graph would lack the name."""
    ranges = edge_ranges(graph, [query.entity, answer], ANY)
    hidden = np.searchsorted(query.hidden, ranges)
    return bool((hidden[1] - hidden[0] == ranges[1] - ranges[0]).any())


def _stored_rows(scorer: EdgeTypeScorer, entities: Ints, targets: Ints, weights: Floats) -> Iterator[CalibrationRows]:
    index, edge_type = scorer.index, scorer.edge_type
    together = missing_with_mirror(index, edge_type, entities, targets, scorer.settings.seed)
    for row, entity in enumerate(entities.tolist()):
        twin = index.twin(edge_type).edge_type if together[row] else -1
        query = hide_answers(index.graph, entity, edge_type, targets[[row]], twin)
        if _loses_an_entity(index.graph, query, int(targets[row])):
            continue
        answers = scorer.answer(query, targets[[row]])
        # One that no signal proposes is never predicted, and neither are the absent ones like it counted.
        if 0 <= answers.wanted[0] < answers.proposed:
            yield _rows(scorer, answers, answers.wanted, weights[[row]])


def _absent_rows(
    scorer: EdgeTypeScorer, entities: Ints, weights: Floats, random: np.random.Generator
) -> Iterator[CalibrationRows]:
    for entity, weight in zip(entities.tolist(), weights.tolist(), strict=True):
        answers = scorer.answer(scorer.query(entity))
        if answers.open.any():
            shares = np.exp((scorer.strengths(answers.scores) - answers.log_total) / TEMPERATURE) * answers.open
            places, offsets = sample_by_weight(shares, CANDIDATES_PER_QUERY, random.random())
            yield _rows(scorer, answers, places, weight * np.exp(offsets))
