"""The queries that the re-ranker learns from: held-out facts, hidden stored facts, and queries with no answer."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from kglib.arrays import Flags, Floats, Ints, run_slices
from kglib.graph.adjacency import Query
from kglib.graph.hiding import hidden_sets, hide_answers, hide_links
from kglib.graph.sampling import sample_by_weight
from kglib.graph.splits import FactSample, Fold
from kglib.ranking.features import layout_of
from kglib.ranking.gaps import sample_entities
from kglib.ranking.rankers import Reranker
from kglib.ranking.scoring import EdgeTypeScorer

UNLINKED_SHARE = 0.5  # of the stored facts: held-out ones may lack the direct links that those have
ASKING_SHARE = 0.8  # of the answerless queries: gaps are asked in one direction
TEMPERATURE = 2.0  # of the wrong candidates' sample: the hard ones mostly, but the whole shortlist is covered
LEAST_WEIGHT = 0.02


class Case(NamedTuple):
    """A query whose answers are known."""

    query: Query
    answers: Ints  # to be found
    others: Ints  # true as well, but in another fold: neither right nor wrong
    weight: float  # the queries that this one stands for
    hidden: int = 0  # the feature of that name


class Quota(NamedTuple):
    """How much of one edge type to ask."""

    answered: float  # the share of the queries with held-out answers
    answerless: int = 0
    stored: FactSample = FactSample(0)


def fold_cases(scorer: EdgeTypeScorer, fold: Fold, quota: Quota, taken: slice) -> Iterator[Case]:
    """A weighted sample of all of an edge type's queries, with their answers in one fold."""
    index, edge_type = scorer.index, scorer.edge_type
    random = index.random(scorer.settings.seed, edge_type, fold.name)
    entities, answers, folds = index.held_out(edge_type)
    held, answered = run_slices(entities), set(entities[folds == fold].tolist())
    weights = {entity: 1 / quota.answered for entity in sorted(answered) if random.random() < quota.answered}
    if quota.answerless:
        count = math.ceil(2 * quota.answerless * (ASKING_SHARE if scorer.model.asks_gaps else 1 - ASKING_SHARE))
        sample = zip(*sample_entities(index, edge_type, scorer.model, count, random), strict=True)
        weights |= {int(entity): weight for entity, weight in sample if entity not in answered}
    for entity, weight in list(weights.items())[taken]:
        rows = held.get(entity, slice(0))
        own = folds[rows] == fold
        yield Case(scorer.query(entity), answers[rows][own], answers[rows][~own], weight)


def stored_cases(scorer: EdgeTypeScorer, facts: FactSample, taken: slice) -> Iterator[Case]:
    """Stored facts, hidden. They make up for a small validation set."""
    index, edge_type = scorer.index, scorer.edge_type
    random = index.random(scorer.settings.seed, edge_type, "stored")
    held_entities, held_answers, _ = index.held_out(edge_type)
    drawn = facts.draw(index, edge_type, random, scorer.settings.seed)
    for entity, answers in list(hidden_sets(index.graph, edge_type, *drawn))[taken]:
        first, last = np.searchsorted(held_entities, [entity, entity + 1])
        hide, hidden = (hide_links, -1) if random.random() < UNLINKED_SHARE else (hide_answers, 1)
        yield Case(hide(index.graph, entity, edge_type, answers), answers, held_answers[first:last], 0.0, hidden)


class RankerExamples(NamedTuple):
    """What the re-ranker and the rate are fitted to."""

    features: Floats  # [rows, features]: answers and sampled wrong candidates, query after query
    true: Flags  # [rows]
    base: Floats  # [rows]: the shortlist's score, plus the offset that undoes the sampling
    sizes: Ints  # [queries with an answer]
    leaders: Floats  # [asked, features]: the first row of each shortlist, answerless ones too
    answers: Floats  # [asked]
    weights: Floats  # [asked]


def join_examples(parts: list[RankerExamples]) -> RankerExamples:
    """All in one."""
    return RankerExamples._make(np.concatenate(column) for column in zip(*parts, strict=True))


def ranker_examples(scorer: EdgeTypeScorer, quota: Quota, taken: slice) -> RankerExamples:
    """A slice of the examples of one edge type."""
    assert isinstance(scorer.ranker, Reranker)
    candidates, names = scorer.candidates, layout_of(scorer.shared.signals).names
    random = scorer.index.random(scorer.settings.seed, scorer.edge_type, "negatives")
    table, column = np.zeros((0, len(names)), np.float32), np.zeros(0, np.float32)
    nothing = RankerExamples(table, np.zeros(0, np.bool_), column, np.zeros(0, np.int64), table, column, column)
    parts = [nothing]
    for case in (*fold_cases(scorer, Fold.RANKER, quota, taken), *stored_cases(scorer, quota.stored, taken)):
        scorer.search.run(case.query)
        places, scores, features, _ = scorer.ranker.shortlist(
            case.query, ~candidates.known(scorer.index.graph, case.query)
        )
        features[:, names.index("hidden")] = case.hidden
        scores, true, part = scores[places], candidates.flag(case.answers)[places], nothing
        if case.weight > 0 and len(places):
            answers, weight = np.array([[true.sum()], [case.weight]], np.float32)
            part = part._replace(leaders=features[:1].copy(), answers=answers, weights=weight)
        if true.any():
            right = np.flatnonzero(true)
            weights = np.exp((scores - scores[0]) / TEMPERATURE, dtype=np.float64) + LEAST_WEIGHT
            weights[true | candidates.flag(case.others)[places]] = 0
            wrong, offsets = sample_by_weight(weights, scorer.settings.ranker.negatives + len(right), random.random())
            rows, base = np.concatenate([right, wrong]), np.concatenate([scores[right], scores[wrong] + offsets])
            part = part._replace(features=features[rows], true=true[rows], base=base, sizes=np.array([len(rows)]))
        parts.append(part)
    return join_examples(parts)
