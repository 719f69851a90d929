"""Puts stored facts into words, briefly."""

import re
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import NamedTuple

from kglib.graph.edge_types import inverse, is_backward, relation_of
from kglib.graph.index import Index

LONGEST_TEXT = 200
NAME_LIMITS = (60, 36, 24, 16, 10)  # a text that is too long is written again with ever shorter names


class Edge(NamedTuple):
    """A fact, as it is walked."""

    source: int
    edge_type: int
    target: int

    def reversed(self) -> "Edge":
        """The same fact, walked the other way."""
        return Edge(self.target, inverse(self.edge_type), self.source)

    def forward(self) -> "Edge":
        """The same fact, from its head to its tail."""
        return self.reversed() if is_backward(self.edge_type) else self


def chain_text(stops: Sequence[str], relations: Sequence[str], edge_types: Sequence[int]) -> str:
    """`Tom —classmate→ Mike ←taught— Ann`: each arrow points from a stored fact's head to its tail."""
    text = stops[0]
    for name, edge_type, stop in zip(relations, edge_types, stops[1:], strict=True):
        text += f" ←{name}— {stop}" if is_backward(edge_type) else f" —{name}→ {stop}"
    return text


def shorten(name: str, limit: int | None) -> str:
    """The last part of a path or an IRI, which is what tells such names apart; of other text, the beginning."""
    if limit is None or len(name) <= limit:
        return name
    if "/" in name and " " not in name:
        name = re.split(r"[/#]", name.rstrip("/"))[-1]
    return name if len(name) <= limit else f"{name[: limit - 1]}…"


class Wording:
    """Names things by their labels where they have any, in at most `limit` characters."""

    def __init__(self, index: Index, limit: int | None = None) -> None:
        self.entity = lru_cache(4096)(lambda number: shorten(index.entities.readable(number), limit))
        self.relation = lru_cache(None)(lambda number: shorten(index.relations.readable(number), limit))

    def chain(self, edges: Sequence[Edge]) -> str:
        """Consecutive edges as `chain_text`."""
        stops = [self.entity(edges[0].source), *(self.entity(edge.target) for edge in edges)]
        edge_types = [edge.edge_type for edge in edges]
        return chain_text(stops, [self.relation(relation_of(edge_type)) for edge_type in edge_types], edge_types)

    def step(self, edge: Edge) -> str:
        """An edge without its source, as in `—born_in→ Rome`."""
        return self.chain([edge]).removeprefix(f"{self.entity(edge.source)} ")


class BriefWording:
    """Keeps a sentence within `LONGEST_TEXT`, by shortening its names no more than it must."""

    def __init__(self, index: Index) -> None:
        self._wordings = [Wording(index, limit) for limit in (None, *NAME_LIMITS)]

    def __call__(self, describe: Callable[[Wording], str]) -> str:
        for wording in self._wordings:
            text = describe(wording)
            if len(text) <= LONGEST_TEXT:
                break
        return text
