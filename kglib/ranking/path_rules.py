"""Reads a model's path types as rules, from a relation's head X to its tail Y."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from kglib.graph.edge_types import is_backward, relation_of
from kglib.graph.wording import chain_text
from kglib.hiri.model import UNSEEN_PAIRS
from kglib.hiri.settings import LONGEST_PATH
from kglib.hiri.trie import END, reverse

# The columns of a model's `relations` table that hold its paths.
PATH_SCHEMA = pa.schema(
    {
        "relation": pa.string(),
        "backward": pa.bool_(),
        **dict.fromkeys(("steps", "hits", "totals"), pa.list_(pa.int32())),
    }
)


class PathRule(NamedTuple):
    """A path type and its record: of `total` pairs that it joined, `hits` had the relation."""

    confidence: float
    hits: int
    total: int
    edge_types: tuple[int, ...]

    @property
    def variables(self) -> list[str]:
        """The names of the entities along the path."""
        return ["X", *"ABCDE"[: len(self.edge_types) - 1], "Y"]

    def text(self, vocabulary: Sequence[str]) -> str:
        """As in `X —born_in→ A —located_in→ Y`."""
        names = [vocabulary[relation_of(edge_type)] for edge_type in self.edge_types]
        return chain_text(self.variables, names, self.edge_types)

    def steps(self, vocabulary: Sequence[str]) -> list[dict[str, str]]:
        """The facts along the path, as an evidence item's steps."""
        steps = []
        for edge_type, start, end in zip(self.edge_types, self.variables, self.variables[1:], strict=False):
            head, tail = (end, start) if is_backward(edge_type) else (start, end)
            steps.append({"head": head, "relation": vocabulary[relation_of(edge_type)], "tail": tail})
        return steps


def path_rules(rows: Sequence[dict[str, Any]]) -> list[PathRule]:
    """From one relation's rows of `PATH_SCHEMA`, the best first. Each is counted from the end where it does better."""
    rules = []
    for row in rows:
        paths = np.reshape(row["steps"], (-1, LONGEST_PATH))
        named = np.flatnonzero((paths[:, 0] >= 0) & (np.array(row["hits"]) > 0))
        from_head = reverse(paths[named]) if row["backward"] else paths[named]
        for number, steps in zip(named.tolist(), from_head.tolist(), strict=True):
            hits, total = row["hits"][number], row["totals"][number]
            edge_types = tuple(edge_type for edge_type in steps if edge_type != END)
            rules.append(PathRule(hits / (total + UNSEEN_PAIRS), hits, total, edge_types))
    best = {rule.edge_types: rule for rule in sorted(rules)}
    return sorted(best.values(), reverse=True)
