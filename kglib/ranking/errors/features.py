"""The detector's features. A stored fact gets those that it would get if it were absent.

The path model is asked with every link between the two ends hidden, so that an error's own mirror cannot vouch for it.
Those links are features of their own.
"""

from collections.abc import Mapping

import numpy as np

from kglib.arrays import Floats
from kglib.graph.hiding import hide_links
from kglib.graph.index import Index
from kglib.ranking.answers import Ends
from kglib.ranking.calibration import LOWEST_SCORE
from kglib.ranking.errors.attributes import (
    ATTRIBUTE_FEATURES,
    ATTRIBUTES_AGAINST,
    ATTRIBUTES_IN_FAVOUR,
    AttributeChecker,
)
from kglib.ranking.errors.lookups import END_NAMES, LINK_NAMES, Cases, end_features, link_features
from kglib.ranking.errors.survey import ENDS, MOST_REVERSE_SHARE, STATISTICS, Survey, name_similarity
from kglib.ranking.rankers import ranker_of
from kglib.ranking.scoring import Scorer
from kglib.ranking.verdicts import Judge, Verdict

Features = dict[str, Floats]
LEAST_BOTH_ENDS = 0.1  # the share of heads that are tails too, and of tails that are heads
BEST_RANKS = 3
PATH_NAMES = ("score", "rank", "rival_score", "gap", "rival_name", "rival_other_name")
FEATURE_NAMES = (
    *STATISTICS,
    *(f"{end}_{name}" for end in ENDS for name in (*END_NAMES, *PATH_NAMES)),
    *LINK_NAMES,
    *("name_similarity", "score", "rank", "gap", "fit_mean", "fit_best", "reversed_fit", "reversed_degree"),
    *("second_value", "first_use", "rare_reverse", "missing_mirror", "reversed_score", "reversed_gain"),
    *ATTRIBUTE_FEATURES,
)
# More of these can only speak against a fact, or only for it. That keeps the trees from learning the stored errors.
AGAINST = (
    *("rank", "gap", "opposite_fit_best", "opposite_fit_mean", "reversed_fit", "reversed_degree"),
    *("second_value", "first_use", "rare_reverse", "missing_mirror", "reversed_score", "reversed_gain"),
    *ATTRIBUTES_AGAINST,
)
IN_FAVOUR = (
    "score",
    "fit_best",
    "fit_mean",
    "fit_worst",
    "link_best",
    "link_worst",
    "has_mirror",
    *ATTRIBUTES_IN_FAVOUR,
)


def direction_of(feature: str) -> int:
    """1 if more of a feature speaks against a fact, -1 if it speaks for it, and 0 if it may do either."""
    name = feature.removeprefix("head_").removeprefix("tail_")
    return (name in AGAINST) - (name in IN_FAVOUR)


def judge_unlinked(scorer: Scorer, survey: Survey, cases: Cases) -> Ends:
    """The path model's verdict on each case, asked from its head and from its tail."""
    return _judge_tails(scorer, survey.edge_types[0], cases), _judge_tails(scorer, survey.edge_types[1], cases.turned())


def _judge_tails(scorer: Scorer, edge_type: int, cases: Cases) -> list[Verdict]:
    """With all links between a case's ends hidden, and the edges that it replaces."""
    judge, verdicts = Judge(scorer.of(edge_type), reasons=0), []
    for entity, answer, replaced in zip(cases.heads.tolist(), cases.tails[:, None], cases.replaced, strict=True):
        query = hide_links(scorer.index.graph, entity, edge_type, answer)
        verdicts += judge.judge_query(query._replace(hidden=np.union1d(query.hidden, replaced[replaced >= 0])), answer)
    return verdicts


def features_of(scorer: Scorer, survey: Survey, statistics: Mapping[str, float], cases: Cases, ends: Ends) -> Features:
    """By `FEATURE_NAMES`. `statistics` are the relation's at training, so that they do not drift across a split."""
    features = lookup_features(scorer.index, survey, statistics, cases)
    features |= _path_features(scorer, "tail", ends[0], cases) | _path_features(scorer, "head", ends[1], cases.turned())
    features["score"] = (features["head_score"] + features["tail_score"]) / 2
    features |= {name: np.minimum(features[f"head_{name}"], features[f"tail_{name}"]) for name in ("rank", "gap")}
    return features | _reversed_features(scorer, survey, cases, features)


def lookup_features(index: Index, survey: Survey, statistics: Mapping[str, float], cases: Cases) -> Features:
    """Those that need no walk."""
    features: Features = {name: np.full(len(cases.heads), statistics[name]) for name in STATISTICS}
    features |= end_features(index.graph, survey, cases) | link_features(index.graph, survey, cases)
    features["name_similarity"] = name_similarity(index, cases.heads, cases.tails)
    features |= AttributeChecker(index, survey.relation).features(cases.heads, cases.tails)
    return features | _combinations(features)


def as_matrix(features: Features) -> Floats:
    """float32 [cases, len(FEATURE_NAMES)]. The features of attributes that the graph lacks are 0."""
    features = dict.fromkeys(ATTRIBUTE_FEATURES, np.zeros(len(features["score"]))) | features
    return np.column_stack([features[name] for name in FEATURE_NAMES]).astype(np.float32)


def _path_features(scorer: Scorer, end: str, verdicts: list[Verdict], seen: Cases) -> Features:
    """How one end fares when the path model is asked for it, and how like the model's own choice it is named."""
    rivals = np.array([verdict.rival for verdict in verdicts], np.int64)
    scores = np.array([(verdict.score, verdict.rival_score) for verdict in verdicts]).reshape(-1, 2)
    own, rival = np.maximum(ranker_of(scorer.settings).strengths(scores), LOWEST_SCORE).T
    return {
        f"{end}_score": own,
        f"{end}_rank": np.array([verdict.rank for verdict in verdicts], np.float32),
        f"{end}_rival_score": rival,
        f"{end}_gap": rival - own,
        f"{end}_rival_name": name_similarity(scorer.index, seen.tails, rivals),
        f"{end}_rival_other_name": name_similarity(scorer.index, seen.heads, rivals),
    }


def _reversed_features(scorer: Scorer, survey: Survey, cases: Cases, features: Features) -> Features:
    """The path model's score of the opposite fact. It costs a walk, so only where the types cannot tell."""
    same_types = np.minimum(features["head_both_ends_share"], features["tail_both_ends_share"]) >= LEAST_BOTH_ENDS
    doubtful = np.maximum(features["head_rank"], features["tail_rank"]) > BEST_RANKS
    rows = np.flatnonzero(same_types & doubtful & (features["reverse_share"] <= MOST_REVERSE_SHARE))
    scores = np.full(len(cases.heads), LOWEST_SCORE)
    if len(rows):
        opposites = Cases._make(column[rows] for column in cases.turned())
        verdicts = _judge_tails(scorer, survey.edge_types[0], opposites)
        scores[rows] = ranker_of(scorer.settings).strengths(np.array([verdict.score for verdict in verdicts]))
    gains = np.where(scores > LOWEST_SCORE, scores - features["tail_score"], LOWEST_SCORE)
    return {"reversed_score": scores, "reversed_gain": gains}


def _combinations(features: Features) -> Features:
    """Sums, ratios and products, which trees are poor at."""

    def both(name: str) -> Floats:
        return np.array([features[f"{end}_{name}"] for end in ENDS])

    return {
        **{name: both(name).min(axis=0) for name in ("fit_mean", "fit_best")},
        "reversed_fit": np.log((both("opposite_fit_mean") + 0.01) / (both("fit_mean") + 0.01)).sum(axis=0),
        "reversed_degree": np.log((both("opposite_degree") + 0.5) / (both("degree") + 0.5)).sum(axis=0),
        "second_value": np.where(both("degree") > 0, both("new_share"), 0).max(axis=0),
        "first_use": np.where(both("degree") == 0, 1 - both("new_share"), 0).max(axis=0),
        "rare_reverse": features["has_reverse"] * (1 - features["reverse_share"]),
        "missing_mirror": (1 - features["has_mirror"]) * features["mirror_share"],
    }
