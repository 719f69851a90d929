"""Boosted trees as plain arrays: stored without pickles, and evaluated without LightGBM, several times as fast."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from kglib.arrays import Floats, Ints
from kglib.errors import RunError
from kglib.jit import kernel

DEPTH = 7
LEAVES = 1 << DEPTH
SOFT_SHARE = 0.1


class Forest(NamedTuple):
    """Complete binary trees. Node `n`, from 1, has children `2n` and `2n + 1`; a short branch repeats its leaf."""

    feature: Ints  # uint32 [trees, LEAVES]
    threshold: Floats  # float32 [trees, LEAVES]: a greater value goes right
    value: Floats  # float32 [trees, LEAVES]
    width: Floats  # float32 [trees, LEAVES]: `evaluate_softly` goes both ways within this distance of the threshold

    def to_json(self, names: Sequence[str]) -> dict[str, Any]:
        """With the features that it uses by name, so that it outlives any order of the columns."""
        used, feature = np.unique(self.feature, return_inverse=True)
        parts = self._replace(feature=feature)._asdict()
        return {"features": [names[column] for column in used]} | {key: parts[key].ravel().tolist() for key in parts}

    @classmethod
    def from_json(cls, stored: dict[str, Any], names: Sequence[str]) -> "Forest":
        """For input whose columns have these names."""
        feature = columns_of(stored["features"], names).astype(np.uint32)[np.array(stored["feature"], np.int64)]
        parts = [feature, *(np.array(stored[key], np.float32) for key in cls._fields[1:])]
        return cls._make(part.reshape(-1, LEAVES) for part in parts)


def columns_of(wanted: Sequence[str], names: Sequence[str]) -> Ints:
    """Where each of a stored model's features is among the names. A model with an unknown one is refused."""
    for name in wanted:
        if name not in names:
            raise RunError(
                f"The model uses the feature {name!r}, which this kglib lacks; upgrade kglib, or train again."
            )
    return np.array([names.index(name) for name in wanted], np.int64)


def join_forests(forests: Sequence[Forest], factor: float = 1.0) -> Forest:
    """The forest whose value is the sum of theirs, times the factor."""
    joined = Forest._make(np.concatenate(parts) for parts in zip(*forests, strict=True))
    return joined._replace(value=joined.value * np.float32(factor))


def soften(forest: Forest, features: Floats, columns: Sequence[int]) -> Forest:
    """Give each split on one of the columns a width that takes in `SOFT_SHARE` of these rows on either side."""
    width = np.zeros_like(forest.width)
    for column in columns if len(features) else ():
        values, nodes = np.sort(features[:, column]), forest.feature == column
        thresholds, reach = forest.threshold[nodes], int(SOFT_SHARE * len(values))
        above = np.searchsorted(values, thresholds, side="right")
        low, high = values[np.maximum(above - 1 - reach, 0)], values[np.minimum(above + reach, len(values) - 1)]
        width[nodes] = np.maximum(np.minimum(thresholds - low, high - thresholds), 0)
    return forest._replace(width=width)


def forest_of(trees: list[dict[str, Any]]) -> Forest:
    """From nested splits and leaves, as in LightGBM's `dump_model`."""
    shape = len(trees), LEAVES
    forest = Forest._make(np.zeros(shape, kind) for kind in (np.uint32, np.float32, np.float32, np.float32))

    def fill(tree: int, node: int, depth: int, branch: dict[str, Any]) -> None:
        if "leaf_value" in branch:
            below = DEPTH - depth
            forest.value[tree, (node << below) - LEAVES : ((node + 1) << below) - LEAVES] = branch["leaf_value"]
            return
        exact = np.float64(branch["threshold"])
        rounded = np.float32(exact)
        forest.feature[tree, node] = branch["split_feature"]
        forest.threshold[tree, node] = rounded if rounded <= exact else np.nextafter(rounded, np.float32(-np.inf))
        fill(tree, 2 * node, depth + 1, branch["left_child"])
        fill(tree, 2 * node + 1, depth + 1, branch["right_child"])

    for number, tree in enumerate(trees):
        fill(number, 1, 0, tree)
    return forest


@kernel
def evaluate(forest: Forest, features: Floats) -> Floats:
    """The sum of the trees' values for each row of `features` (float32, contiguous)."""
    rows, width = features.shape
    flat = features.ravel()
    sums = np.zeros(rows, np.float32)
    nodes = np.empty(rows, np.uint32)
    for tree in range(len(forest.value)):
        feature, threshold, value = forest.feature[tree], forest.threshold[tree], forest.value[tree]
        for row in range(rows):
            nodes[row] = 2 + (flat[np.uint64(row * width) + feature[1]] > threshold[1])
        for _ in range(DEPTH - 1):
            for row in range(rows):
                node = nodes[row]
                nodes[row] = node + node + np.uint32(flat[np.uint64(row * width) + feature[node]] > threshold[node])
        for row in range(rows):
            sums[row] += value[np.uint32(nodes[row] - LEAVES)]
    return sums


@kernel
def evaluate_softly(forest: Forest, features: Floats) -> Floats:
    """Like `evaluate`, but a value near a threshold goes both ways, in proportion. It takes several times as long.

    A few new facts move many features a little, and each would otherwise tip some of the thousands of splits.
    """
    sums, nodes, shares = np.zeros(len(features), np.float32), np.empty(DEPTH + 1, np.int64), np.empty(DEPTH + 1)
    for tree in range(len(forest.value)):
        for row in range(len(features)):
            nodes[0], shares[0], waiting = 1, 1.0, 1
            while waiting:
                waiting -= 1
                node, share = nodes[waiting], shares[waiting]
                while node < LEAVES:
                    beyond = features[row, forest.feature[tree, node]] - forest.threshold[tree, node]
                    if abs(beyond) < forest.width[tree, node]:
                        right = (1 + beyond / forest.width[tree, node]) / 2
                        nodes[waiting], shares[waiting] = 2 * node + 1, share * right
                        node, share, waiting = 2 * node, share * (1 - right), waiting + 1
                    else:
                        node = 2 * node + (beyond > 0)
                sums[row] += share * forest.value[tree, node - LEAVES]
    return sums
