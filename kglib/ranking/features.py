"""The re-ranker's features: those of the signals, and those that compare the candidates of one shortlist."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from kglib.arrays import Floats, Ints
from kglib.errors import SettingsError
from kglib.graph.statistics import SHAPE_NAMES
from kglib.jit import kernel
from kglib.signals import Signal

# `hidden` is 0 except in training: 1 where a stored answer is hidden, -1 where all its links to the asker are too.
SHORTLIST_FEATURES = ("score", "log_share", "better", "second_behind", "hidden")
SCORE, LOG_SHARE, BETTER, SECOND_BEHIND = range(4)

# A power of a feature over a degree, in logarithms: what it says beyond popularity. Trees are poor at ratios.
LIFTS = (
    *(("local", "degree", 8), ("local", "degree", 4)),
    *(("asker_rule_best", "degree", 2), ("neighbour_vote", "degree", 4)),
    *(("near_2", "all_degree", 4), ("near_3", "all_degree", 4), ("near_4", "all_degree", 4)),
)
NO_LIFT = -99.0
PER_RELATION = (*SHAPE_NAMES, "best_rule")  # trees use these to tell relations apart, so their splits must stay sharp

# Each of these also gives a feature that says how far a candidate is behind the shortlist's best.
COMPARED = (
    *("local_lift_8", "near_2_lift_4", "near_3_lift_4", "answer_rule_best", "score", "path_score", "hiri_global"),
    *("confidence_best", "confidence_any", "near_2", "near_3", "degree", "asker_rule_best", "asker_rule_squares"),
    *("answer_rule_squares", "neighbour_vote", "local", "expected_missing", "all_degree"),
    *("words_named_early", "words_cosine", "words_naming", "words_similar_votes", "vectors_asker", "vectors_expected"),
)


class FeatureLayout(NamedTuple):
    """The columns of the re-ranker's input, for one list of signals."""

    names: tuple[str, ...]
    shortlist_names: tuple[str, ...]  # those that the shortlist weighs
    lifts: Ints  # int64 [lifts, 3]: the feature's column, the degree's, and the power
    compared: Ints  # int64: columns


@cache
def layout_of(signals: tuple[type[Signal], ...]) -> FeatureLayout:
    """The signals' features in order, then `SHORTLIST_FEATURES`, the lifts, and the distances behind the best."""
    names = [*(name for signal in signals for name in signal.features), *SHORTLIST_FEATURES]
    if repeated := sorted({name for name in names if names.count(name) > 1}):
        raise SettingsError(f"Two signals have a feature named {repeated[0]!r}; rename one.")
    lifts = [(name, degree, power) for name, degree, power in LIFTS if name in names and degree in names]
    names += [f"{name}_lift_{power}" for name, _, power in lifts]
    compared = [name for name in COMPARED if name in names]
    lift_columns = [(names.index(name), names.index(degree), power) for name, degree, power in lifts]
    return FeatureLayout(
        names=(*names, *(f"{name}_behind" for name in compared)),
        shortlist_names=tuple(name for signal in signals for name in signal.features[: signal.shortlist_width]),
        lifts=np.array(lift_columns, np.int64).reshape(-1, 3),
        compared=np.array([names.index(name) for name in compared], np.int64),
    )


def varying_columns(names: Sequence[str]) -> list[int]:
    """Those of the features that change when the graph does."""
    return [column for column, name in enumerate(names) if name not in PER_RELATION]


@kernel
def _add_comparisons(features: Floats, scores: Floats, lifts: Ints, compared: Ints) -> None:
    first_behind = features.shape[1] - len(compared)
    first_lift = first_behind - len(lifts)
    first, mass, better = first_lift - len(SHORTLIST_FEATURES), 0.0, 0
    for score in scores:
        mass += np.exp(score - scores[0])
    for row, score in enumerate(scores):
        if score < scores[better]:  # equals get the same count
            better = row
        own = features[row]
        own[first + SCORE], own[first + LOG_SHARE] = score, score - scores[0] - np.log(mass)
        own[first + BETTER], own[first + SECOND_BEHIND] = better, scores[0] - scores[min(1, len(scores) - 1)]
        for number in range(len(lifts)):
            value, degree, power = own[lifts[number, 0]], own[lifts[number, 1]], lifts[number, 2]
            own[first_lift + number] = power * np.log(value) - degree if value > 0 else NO_LIFT
    for number, column in enumerate(compared):
        best = features[0, column]
        for row in range(len(scores)):
            best = max(best, features[row, column])
        for row in range(len(scores)):
            features[row, first_behind + number] = best - features[row, column]


def shortlist_features(layout: FeatureLayout, of_signals: Floats, scores: Floats) -> Floats:
    """float32 [shortlist, len(layout.names)], from the signals' features and the shortlist's scores, the best first."""
    features = np.zeros((len(scores), len(layout.names)), np.float32)
    features[:, : of_signals.shape[1]] = of_signals
    _add_comparisons(features, scores, layout.lifts, layout.compared)
    return features
