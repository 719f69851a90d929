"""Asks an edge type's held-out queries once, for all that validation needs: ranks, and the counts for calibration."""

from typing import NamedTuple

import numpy as np

from kglib.arrays import Floats
from kglib.graph.splits import Fold
from kglib.hiri.fusion import ALPHAS
from kglib.ranking.calibration import count_case, new_counts
from kglib.ranking.examples import Quota, fold_cases
from kglib.ranking.protocol import Popularity, contest_of, ranks_by_alpha
from kglib.ranking.ranks import HITS_AT, filtered_ranks, rank_sums
from kglib.ranking.scoring import EdgeTypeScorer

SUMS = 2 + len(HITS_AT)


class Validation(NamedTuple):
    rank_sums: Floats
    counts: Floats  # [2, 2, strengths]: by the edge type's side, as in `SharedModel.shifts`
    popularity_sums: Floats


def validate(scorer: EdgeTypeScorer, fold: Fold, quota: Quota) -> Validation:
    sums, counts, popularity_sums = np.zeros(SUMS), np.stack([new_counts()] * 2), np.zeros(SUMS)
    popularity = Popularity(scorer.index.graph, scorer.edge_type)
    for case in fold_cases(scorer, fold, quota):
        answers = scorer.answer(case.query)
        count_case(counts[scorer.side], scorer, case, answers)
        if len(case.answers):
            contest = contest_of(scorer, case.query, answers, case.answers, case.others)
            sums += case.weight * rank_sums(filtered_ranks(answers.scores, *contest))
            popularity_sums += case.weight * rank_sums(popularity.ranks(case.query.entity, case.answers, case.others))
    return Validation(sums, counts, popularity_sums)


def sums_by_alpha(scorer: EdgeTypeScorer, quota: Quota) -> Floats:
    """float64 [SUMS, len(ALPHAS)]"""
    sums = np.zeros((SUMS, len(ALPHAS)))
    for case in fold_cases(scorer, Fold.RANKER, quota._replace(answerless=0)):
        answers = scorer.answer(case.query)
        contest = contest_of(scorer, case.query, answers, case.answers, case.others)
        sums += case.weight * rank_sums(ranks_by_alpha(scorer, answers, contest, ALPHAS))
    return sums
