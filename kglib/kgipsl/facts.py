"""Many facts as arrays."""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kglib.arrays import Ints, owners_of, run_starts
from kglib.columns import PARTS
from kglib.graph.adjacency import int_columns
from kglib.graph.edge_types import backward, forward, is_backward, relation_of
from kglib.ranking.scoring import Scorer

ID_COLUMNS = [f"{part}_id" for part in PARTS]


class Facts(NamedTuple):
    """Facts by the ids of their parts."""

    heads: Ints  # int64
    relations: Ints  # int64
    tails: Ints  # int64

    @classmethod
    def of(cls, entities: Any, edge_types: Any, answers: Any) -> "Facts":
        """From queries and their answers; a number stands for a whole column."""
        entities, edge_types, answers = int_columns(entities, edge_types, answers)
        return cls(
            np.where(is_backward(edge_types), answers, entities),
            relation_of(edge_types),
            np.where(is_backward(edge_types), entities, answers),
        )

    @classmethod
    def in_rows(cls, rows: pa.Table | pa.RecordBatch) -> "Facts":
        """From the id columns of a table."""
        return cls(*(rows[name].to_numpy() for name in ID_COLUMNS))

    @classmethod
    def join(cls, parts: Iterable["Facts"]) -> "Facts":
        """The parts, one after another."""
        return cls(*map(np.concatenate, zip(cls.of([], [], []), *parts, strict=True)))

    @property
    def size(self) -> int:
        """The number of facts."""
        return len(self.heads)

    def take(self, chosen: Any) -> "Facts":
        """Some of the facts."""
        return Facts(*(column[chosen] for column in self))

    def distinct(self) -> tuple["Facts", Ints]:
        """Each fact once, and the place among those of each of these."""
        first, places = distinct_rows([self.relations, self.heads, self.tails])
        return self.take(first), places

    def ends(self, edge_types: Ints) -> tuple[Ints, Ints]:
        """The entity and the answer of each fact, seen under the edge type beside it."""
        swapped = is_backward(edge_types)
        return np.where(swapped, self.tails, self.heads), np.where(swapped, self.heads, self.tails)


def distinct_rows(columns: list[Ints]) -> tuple[Ints, Ints]:
    """The first of each set of equal rows, in sorted order, and the number of each row's set."""
    columns = _packed(columns)
    order = np.lexsort(columns[::-1])
    fresh = np.arange(len(order)) == 0
    for column in columns:
        fresh[1:] |= np.diff(column[order]) != 0
    places = np.empty(len(order), np.int64)
    places[order] = np.cumsum(fresh) - 1
    return order[fresh], places


def _packed(columns: list[Ints]) -> list[Ints]:
    """One column in the same order, if the numbers are small enough. It is sorted several times as fast."""
    spans = [int(column.max(initial=0)) + 1 for column in columns]
    if math.prod(spans) >= 2**63 or any(column.min(initial=0) < 0 for column in columns):
        return columns
    return [np.ravel_multi_index(columns, spans)]


def places_among(facts: Facts, others: Facts) -> Ints:
    """The place of each fact among the distinct others, or -1."""
    first, numbers = distinct_rows(list(Facts.join([others, facts])))
    places = first[numbers[others.size :]]
    return np.where(places < others.size, places, -1)


def places_in_groups(groups: Ints, *keys: Any) -> Ints:
    """Each element's place, from 0, among those of its group in the order of the keys."""
    order = np.lexsort((*keys[::-1], groups))
    starts, places = run_starts(groups[order]), np.empty(len(groups), np.int64)
    places[order] = np.arange(len(groups)) - starts[owners_of(starts)]
    return places


def asking_edge_types(scorer: Scorer, relations: Ints) -> Ints:
    """For each relation, the direction in which gaps are asked; forward for one that the graph lacks."""
    numbers, places = np.unique(relations, return_inverse=True)
    edge_types, in_graph = forward(numbers), numbers < len(scorer.index.relations)
    edge_types[in_graph] = [scorer.asking_edge_type(number) for number in numbers[in_graph].tolist()]
    return edge_types[places]


def asked_edge_types(answers: pa.Table) -> Ints:
    """That of the query which each row answers."""
    relations = answers["relation_id"].to_numpy()
    return np.where(pc.equal(answers["missing"], "head").to_numpy(), backward(relations), forward(relations))
