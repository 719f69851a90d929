"""Fits the detector with LightGBM.

The stored examples hold the graph's own errors, so trees that took them all for true would learn to excuse just the
kinds of error that the graph has most of. Expectation maximisation therefore alternates two steps: fit trees, with each
stored example weighted by its chance of being true; and estimate from them the graph's share of each kind of error.
"""

from typing import Any

import lightgbm
import numpy as np

from kglib.arrays import Floats
from kglib.ranking.boosting import COMMON
from kglib.ranking.errors.detector import WRONG_END, Detector, Kind, kind_ratios
from kglib.ranking.errors.examples import STORED, Examples
from kglib.ranking.errors.features import FEATURE_NAMES, direction_of
from kglib.ranking.forest import Forest, evaluate, forest_of

LEAST_ERRORS = 100  # with fewer to learn from, there is no detector
FULL_SIZE_ERRORS = 6000  # with fewer, a leaf needs fewer examples
REGULARISATION = 5.0
FIRST_ERROR_SHARE = 0.1  # too high on purpose: the rounds lower a share far more readily than they raise it
MOST_FIRST_SHARE = 0.05  # of one kind
LEAST_WEIGHT = 0.1
ROUNDS = ((50, 4, 0.25), (60, 12, 0.2), (60, 12, 0.2), (130, 12, 0.1))  # trees, leaves and learning rate
SHARE_STEPS = 20
PRIOR_ERRORS = 15.0  # of all kinds together: a small sample cannot show that a graph is clean


def _boost(parameters: dict[str, Any], dataset: lightgbm.Dataset, trees: int) -> list[dict[str, Any]]:
    booster = lightgbm.train({**COMMON, "max_bin": 63, "lambda_l2": REGULARISATION, **parameters}, dataset, trees)
    return [tree["tree_structure"] for tree in booster.dump_model()["tree_info"]]


def _fit_kinds(features: Floats, kinds: np.ndarray, seed: int) -> list[Kind]:
    names, classes, counts = np.unique(kinds, return_inverse=True, return_counts=True)
    parameters = {"objective": "multiclass", "num_class": len(names), "num_leaves": 8, "learning_rate": 0.2}
    trees = _boost({**parameters, "seed": seed}, lightgbm.Dataset(features, classes), 30)
    return [
        Kind(name, forest_of(trees[number :: len(names)]), share, FIRST_ERROR_SHARE * share)
        for number, (name, share) in enumerate(zip(names.tolist(), (counts / counts.sum()).tolist(), strict=True))
    ]


def _fit_wrong_head(examples: Examples, seed: int) -> Forest:
    swapped = np.isin(examples.kinds, WRONG_END)
    if not swapped.any():
        return forest_of([])
    dataset = lightgbm.Dataset(examples.features[swapped], examples.wrong_heads[swapped])
    parameters = {"objective": "binary", "num_leaves": 8, "learning_rate": 0.2, "seed": seed}
    return forest_of(_boost(parameters, dataset, 40))


def kind_chances(ratios: Floats, shares: Floats) -> Floats:
    """[facts, kinds]: the chance of each kind of error, from its likelihood ratio to a true fact and its share."""
    weighted = ratios * shares
    return weighted / (weighted.sum(axis=1, keepdims=True) + 1 - shares.sum())


def estimate_shares(ratios: Floats, shares: Floats, prior: Floats) -> Floats:
    """Each kind's share of the facts, by expectation maximisation from the given shares. `prior` counts errors."""
    for _ in range(SHARE_STEPS):
        shares = (kind_chances(ratios, shares).sum(axis=0) + prior) / (len(ratios) + 2 * prior.sum())
    return shares


def _highest_shares(error: Forest, offset: float, kinds: list[Kind], examples: Examples) -> Floats:
    """If errors of a kind are a share s of the stored facts, none is over 1 / s times as likely planted as stored."""
    ratios = np.exp(evaluate(error, examples.features) + offset)[:, None] * kind_ratios(kinds, examples.features)
    highest = [np.quantile(ratios[examples.kinds == kind.name, number], 0.75) for number, kind in enumerate(kinds)]
    return np.minimum(1 / np.array(highest), MOST_FIRST_SHARE)


def fit_detector(examples: Examples, seed: int) -> Detector | None:
    """None if the errors are too few to learn from."""
    features, planted = examples.features, examples.kinds != STORED
    if planted.sum() < LEAST_ERRORS or len(set(examples.kinds[planted])) < 2:
        return None
    size, stored = min(1.0, planted.sum() / FULL_SIZE_ERRORS), features[~planted]
    kinds = _fit_kinds(features[planted], examples.kinds[planted], seed)
    by_kind, shares = kind_ratios(kinds, stored), np.array([kind.graph_share for kind in kinds])
    prior, weights = PRIOR_ERRORS * shares / shares.sum(), np.ones(len(planted))
    dataset = lightgbm.Dataset(features, planted, free_raw_data=False)
    parameters = {
        "objective": "binary",
        "seed": seed,
        "feature_fraction": 0.3,
        "min_sum_hessian_in_leaf": REGULARISATION * size,
        "monotone_constraints": [direction_of(name) for name in FEATURE_NAMES],
    }
    for number, (trees, leaves, rate) in enumerate(ROUNDS):
        dataset.set_weight(weights)
        error = forest_of(_boost({**parameters, "num_leaves": leaves, "learning_rate": rate}, dataset, trees))
        offset = float(np.log(weights[~planted].sum() / planted.sum()))
        ratios = np.exp(evaluate(error, stored) + offset)[:, None] * by_kind
        if number == 0:  # these ratios are to the stored facts, errors and all, and not yet to the true ones
            shares = np.maximum(shares, _highest_shares(error, offset, kinds, examples))
            weights[~planted] = np.maximum(1 - ratios @ shares, LEAST_WEIGHT)
        else:
            shares = estimate_shares(ratios, shares, prior)
            weights[~planted] = 1 - kind_chances(ratios, shares).sum(axis=1)
    kinds = [kind._replace(graph_share=share) for kind, share in zip(kinds, shares.tolist(), strict=True)]
    return Detector(error, offset, kinds, _fit_wrong_head(examples, seed), examples.statistics)
