"""Boosted trees as plain arrays: stored without pickles, and evaluated without LightGBM, several times as fast."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from kglib.arrays import Floats, Ints
from kglib.errors import RunError
from kglib.jit import kernel

DEPTH = 7
LEAVES = 1 << DEPTH


class Forest(NamedTuple):
    """Complete binary trees. Node `n`, from 1, has children `2n` and `2n + 1`; a short branch repeats its leaf."""

    feature: Ints  # uint32 [trees, LEAVES]
    threshold: Floats  # float32 [trees, LEAVES]: a greater value goes right
    value: Floats  # float32 [trees, LEAVES]

    def to_json(self, names: Sequence[str]) -> dict[str, Any]:
        """With the features that it uses by name, so that it outlives any order of the columns."""
        used, feature = np.unique(self.feature, return_inverse=True)
        parts = {"feature": feature, "threshold": self.threshold, "value": self.value}
        return {
            "features": [names[column] for column in used],
            **{key: part.ravel().tolist() for key, part in parts.items()},
        }

    @classmethod
    def from_json(cls, stored: dict[str, Any], names: Sequence[str]) -> "Forest":
        """For input whose columns have these names."""
        columns = columns_of(stored["features"], names).astype(np.uint32)
        feature = columns[np.array(stored["feature"], np.int64)]
        parts = feature, np.array(stored["threshold"], np.float32), np.array(stored["value"], np.float32)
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
    feature, threshold, value = (np.concatenate(parts) for parts in zip(*forests, strict=True))
    return Forest(feature, threshold, value * np.float32(factor))


def forest_of(trees: list[dict[str, Any]]) -> Forest:
    """From nested splits and leaves, as in LightGBM's `dump_model`."""
    shape = len(trees), LEAVES
    forest = Forest(np.zeros(shape, np.uint32), np.zeros(shape, np.float32), np.zeros(shape, np.float32))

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
