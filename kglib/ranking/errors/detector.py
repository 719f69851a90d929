"""The trained error detector, and its stored form."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from kglib.arrays import Floats
from kglib.errors import RunError
from kglib.ranking.errors.features import FEATURE_NAMES
from kglib.ranking.forest import Forest, evaluate

FORMAT = 1
WRONG_END = ("similar_entity", "similar_name", "random_entity", "random_value")  # shown as wrong_head or wrong_tail


class Kind(NamedTuple):
    """One of `planting.KINDS`."""

    name: str
    forest: Forest  # the softmax of all kinds' forests is the chance that a planted error is of this one
    planted_share: float  # of the errors in training
    graph_share: float  # of the stored facts, as estimated


def kind_ratios(kinds: list[Kind], features: Floats) -> Floats:
    """[rows, kinds]: how much likelier the features are under each kind than under the planted errors together."""
    scores = np.column_stack([evaluate(kind.forest, features) for kind in kinds]).astype(np.float64)
    chances = np.exp(scores - scores.max(axis=1, keepdims=True))
    return chances / chances.sum(axis=1, keepdims=True) / [kind.planted_share for kind in kinds]


@dataclass(frozen=True)
class Detector:
    """Says how much a fact's features speak for an error, and of which kind."""

    error: Forest  # with `offset`, the log likelihood ratio of the planted errors to true facts
    offset: float
    kinds: list[Kind]
    wrong_head: Forest  # the log odds that, of a swapped end, it is the head
    statistics: dict[str, dict[str, float]]  # of each relation at training, by its name

    @property
    def error_share(self) -> float:
        """The estimated share of the stored facts that are errors."""
        return sum(kind.graph_share for kind in self.kinds)

    def error_log_odds(self, log_ratios: Floats) -> Floats:
        """The log-odds that a stored fact is an error, from its log likelihood ratio."""
        return log_ratios + np.log(self.error_share / (1 - self.error_share))

    def detect(self, features: Floats) -> tuple[Floats, list[str]]:
        """For each row, the log likelihood ratio of the graph's own errors to true facts, and the likeliest kind."""
        by_kind = kind_ratios(self.kinds, features) * [kind.graph_share / self.error_share for kind in self.kinds]
        log_ratios = evaluate(self.error, features) + self.offset + np.log(by_kind.sum(axis=1))
        shown = ["wrong_end" if kind.name in WRONG_END else kind.name.removesuffix("_copy") for kind in self.kinds]
        names = sorted(set(shown))
        likeliest = (by_kind @ (np.array(shown)[:, None] == names)).argmax(axis=1)
        ends = np.where(evaluate(self.wrong_head, features) > 0, "wrong_head", "wrong_tail")
        kinds = np.array(names)[likeliest]
        return log_ratios, np.where(kinds == "wrong_end", ends, kinds).tolist()

    def to_json(self) -> dict[str, Any]:
        """With features and relations by name."""
        return {
            "format": FORMAT,
            "error": self.error.to_json(FEATURE_NAMES),
            "offset": self.offset,
            "kinds": [{**kind._asdict(), "forest": kind.forest.to_json(FEATURE_NAMES)} for kind in self.kinds],
            "wrong_head": self.wrong_head.to_json(FEATURE_NAMES),
            "statistics": self.statistics,
        }

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Detector":
        """A detector of a later format, or with a feature that this kglib lacks, is refused."""
        if stored["format"] != FORMAT:
            raise RunError(f"The error detector has format {stored['format']}, from a later kglib; upgrade kglib.")
        kinds = [
            Kind(**{**kind, "forest": Forest.from_json(kind["forest"], FEATURE_NAMES)}) for kind in stored["kinds"]
        ]
        error, wrong_head = (Forest.from_json(stored[name], FEATURE_NAMES) for name in ("error", "wrong_head"))
        return cls(error, stored["offset"], kinds, wrong_head, stored["statistics"])
