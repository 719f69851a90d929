"""The queries that the shared model learns from: held-out facts, hidden stored facts, and queries with no answer."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from kglib.arrays import Flags, Floats, Ints, run_slices
from kglib.graph.adjacency import NO_EDGES, Query, unlinking
from kglib.graph.sampling import hidden_sets, sample_edges
from kglib.graph.splits import Fold
from kglib.ranking.features import STORED, WIDTH
from kglib.ranking.gaps import sample_entities
from kglib.ranking.scoring import EdgeTypeScorer
from kglib.ranking.softmax import sample_by_weight

UNLINKED_SHARE = 0.5  # of the stored facts: held-out ones may lack the direct links that those have
SIDE_SHARES = (0.8, 0.2)  # of the answerless queries: gaps are asked in one direction
TEMPERATURE = 2.0  # of the wrong candidates' sample: the hard ones mostly, but the whole shortlist is covered


class Case(NamedTuple):
    query: Query
    answers: Ints  # to be found
    others: Ints  # true as well, but in another fold: neither right nor wrong
    weight: float  # the queries that this one stands for
    unlinked: bool = False  # the answers' other edges to the query's entity are hidden too


class Quota(NamedTuple):
    """How much of one edge type to ask."""

    answered: float  # the share of the queries with held-out answers
    answerless: int
    stored: int = 0


def fold_cases(scorer: EdgeTypeScorer, fold: Fold, quota: Quota) -> Iterator[Case]:
    """A weighted sample of all of an edge type's queries, with their answers in one fold."""
    index, edge_type = scorer.index, scorer.edge_type
    random = index.random(scorer.settings.seed, edge_type, fold.name)
    entities, answers, folds = index.held_out(edge_type)
    held, answered = run_slices(entities), set(entities[folds == fold].tolist())
    weights = {entity: 1 / quota.answered for entity in sorted(answered) if random.random() < quota.answered}
    if quota.answerless:
        count = math.ceil(2 * quota.answerless * SIDE_SHARES[scorer.side])
        sample = zip(*sample_entities(index, scorer.explorer.role, count, random), strict=True)
        weights |= {int(entity): weight for entity, weight in sample if entity not in answered}
    for entity, weight in weights.items():
        rows = held.get(entity, slice(0))
        own = folds[rows] == fold
        yield Case(scorer.query(entity), answers[rows][own], answers[rows][~own], weight)


def stored_cases(scorer: EdgeTypeScorer, count: int) -> Iterator[Case]:
    """Stored facts, hidden. They are what `audit` asks about, and they make up for a small validation set."""
    index, edge_type = scorer.index, scorer.edge_type
    random = index.random(scorer.settings.seed, edge_type, "stored")
    sample = sample_edges(index.graph, edge_type, count, random)
    held_entities, held_answers, _ = index.held_out(edge_type)
    for entity, answers in hidden_sets(index.graph, edge_type, *sample):
        first, last = np.searchsorted(held_entities, [entity, entity + 1])
        unlinked = random.random() < UNLINKED_SHARE
        query = unlinking(index.graph, entity, edge_type, answers) if unlinked else scorer.query(entity, answers)
        yield Case(query, answers, held_answers[first:last], 0.0, unlinked)


@dataclass(frozen=True)
class RankerExamples:
    features: Floats  # [rows, WIDTH]: answers and sampled wrong candidates, query after query
    true: Flags  # [rows]
    base: Floats  # [rows]: the shortlist's score, plus the offset that undoes the sampling
    sizes: Ints  # [queries]
    leaders: Floats  # [asked, WIDTH]: the first row of each shortlist, answerless ones too
    answers: Floats  # [asked]
    weights: Floats  # [asked]


def join_examples(parts: list[RankerExamples]) -> RankerExamples:
    table, column = np.zeros((0, WIDTH), np.float32), np.zeros(0, np.float32)
    empty = RankerExamples(table, np.zeros(0, np.bool_), column, NO_EDGES, table, column, column)
    return RankerExamples(*map(np.concatenate, zip(*(vars(part).values() for part in [empty, *parts]), strict=True)))


def ranker_examples(scorer: EdgeTypeScorer, quota: Quota) -> RankerExamples:
    explorer, parts = scorer.explorer, []
    random = scorer.index.random(scorer.settings.seed, scorer.edge_type, "negatives")
    for case in (*fold_cases(scorer, Fold.RANKER, quota), *stored_cases(scorer, quota.stored)):
        explorer.explore(case.query)
        shortlist = scorer.shortlist(case.query, ~explorer.known(case.query))
        if len(shortlist.places) == 0:
            continue
        features = scorer.describer.features(case.query, shortlist)
        if len(case.query.hidden):
            features[:, STORED] = -1 if case.unlinked else 1
        scores, true = shortlist.scores[shortlist.places], explorer.flag(case.answers)[shortlist.places]
        rows, offsets = np.flatnonzero(true), np.zeros(true.sum(), np.float32)
        if len(rows):
            weights = np.exp((scores - scores[0]) / TEMPERATURE, dtype=np.float64) + 0.02
            weights[true | explorer.flag(case.others)[shortlist.places]] = 0
            wrong, wrong_offsets = sample_by_weight(
                weights, scorer.settings.ranker.negatives + len(rows), random.random()
            )
            rows, offsets = np.concatenate([rows, wrong]), np.concatenate([offsets, wrong_offsets])
        asked = slice(int(case.weight > 0))
        ranking = features[rows], true[rows], scores[rows] + offsets, np.array([len(rows)])[: len(rows)]
        parts.append(
            RankerExamples(
                *ranking, features[asked].copy(), *np.array([[true.sum()], [case.weight]], np.float32)[:, asked]
            )
        )
    return join_examples(parts)
