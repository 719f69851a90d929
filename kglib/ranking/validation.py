"""Ranks an edge type's held-out facts."""

from typing import Any, NamedTuple

import numpy as np

from kglib.arrays import Floats, Ints
from kglib.graph.splits import Fold
from kglib.graph.statistics import CATEGORIES
from kglib.graph.stored import StoredGraph
from kglib.hiri.fusion import ALPHAS
from kglib.ranking.examples import Quota, fold_cases
from kglib.ranking.protocol import Filtered, Popularity, filter_answers
from kglib.ranking.rankers import HiriRanker
from kglib.ranking.ranks import HITS_AT, filtered_ranks, metrics_of, rank_sums
from kglib.ranking.scoring import EdgeTypeScorer

SUMS = 2 + len(HITS_AT)
UNTUNED_ALPHA = 0.5


class Validation(NamedTuple):
    """The `rank_sums` of the model and of the popularity baseline."""

    rank_sums: Floats
    popularity_sums: Floats


def validate(fold: Fold, scorer: EdgeTypeScorer, quota: Quota, taken: slice) -> Validation:
    """Rank a slice of the facts of one fold."""
    sums, popularity_sums, popularity = np.zeros(SUMS), np.zeros(SUMS), Popularity(scorer.index.graph, scorer.edge_type)
    for case in fold_cases(scorer, fold, quota, taken):
        answers = scorer.answer(case.query)
        filtered = filter_answers(scorer, answers, case.answers, case.others)
        sums += case.weight * rank_sums(filtered_ranks(answers.scores, *filtered))
        popularity_sums += case.weight * rank_sums(popularity.ranks(case.query.entity, case.answers, case.others))
    return Validation(sums, popularity_sums)


def sums_by_alpha(scorer: EdgeTypeScorer, quota: Quota, taken: slice) -> Floats:
    """float64 [SUMS, len(ALPHAS)]: the `rank_sums` of HiRi under each α."""
    assert isinstance(scorer.ranker, HiriRanker)
    sums = np.zeros((SUMS, len(ALPHAS)))
    for case in fold_cases(scorer, Fold.RANKER, quota, taken):
        filtered = filter_answers(scorer, scorer.answer(case.query), case.answers, case.others)
        sums += case.weight * rank_sums(_ranks_by_alpha(scorer.ranker, filtered))
    return sums


def _ranks_by_alpha(ranker: HiriRanker, filtered: Filtered) -> Floats:
    """float64 [answers, len(ALPHAS)]"""
    wrong, places, floor, unreached = filtered
    # A wrong candidate that is below every answer at both ends of the range is below them throughout.
    ends = ranker.fused(ALPHAS[[0, -1], None])
    lowest = np.where(places >= 0, ends[:, places], floor).min(axis=1, keepdims=True)
    kept = np.concatenate([places, np.flatnonzero(wrong & (ends >= lowest).any(axis=0))])
    rows = np.arange(len(kept))
    narrowed = Filtered(rows >= len(places), np.where(places >= 0, rows[: len(places)], -1), floor, unreached)
    return np.column_stack([filtered_ranks(scores, *narrowed) for scores in ranker.fused(ALPHAS[:, None], kept)])


def best_alpha(graph: StoredGraph, sums: Floats) -> tuple[float, dict[str, Any]]:
    """The α of the highest MRR, and the metrics under each α, from each edge type's `sums_by_alpha`."""

    def curves(chosen: Floats) -> dict[str, list[float]]:
        points = [metrics_of(column) for column in chosen.sum(axis=0).T]
        return {name: [point[name] for point in points] for name in points[0]}

    categories = np.repeat(graph.relations["category"].to_pylist(), 2)
    by_category = {name: curves(sums[categories == name]) for name in CATEGORIES}
    alpha = float(ALPHAS[np.argmax(sums.sum(axis=0)[1])]) if sums.any() else UNTUNED_ALPHA
    return alpha, {"all": curves(sums), **by_category}


def valid_metrics(graph: StoredGraph, by_edge_type: list[Validation], held: Ints) -> dict[str, Any]:
    """The metrics in all, by category and by relation. `held` counts each relation's facts in the fold."""
    sums = np.reshape(by_edge_type, (len(held), 2, 2, SUMS)).sum(axis=1)
    names, categories = graph.relations["name"].to_pylist(), np.array(graph.relations["category"].to_pylist())

    def metrics(chosen: Any) -> dict[str, Any]:
        model, popularity = sums[chosen].sum(axis=0)
        return {**metrics_of(model), "triples": int(held[chosen].sum()), "popularity": metrics_of(popularity)}

    return {
        **metrics(slice(None)),
        "by_category": {name: metrics(categories == name) for name in CATEGORIES},
        "by_relation": {name: metrics([relation]) for relation, name in enumerate(names) if sums[relation].any()},
    }
