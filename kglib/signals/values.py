"""Numbers and dates: whether a candidate's lie where those of the relation's answers do, given the asker's."""

import math
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from kglib.arrays import Floats, Ints
from kglib.attributes.mapped import Attribute, attributes_of
from kglib.attributes.naming import attribute_name
from kglib.graph.adjacency import Graph, Query, visible_degree
from kglib.graph.edge_types import inverse, is_backward
from kglib.graph.index import Index
from kglib.graph.slots import Slots, place_of
from kglib.graph.wording import Edge, Wording
from kglib.jit import kernel
from kglib.signals import value_ranges as ranges
from kglib.signals.signal import Reason, Signal, SignalContext
from kglib.signals.value_ranges import RANGE, AskerTables, Comparisons, compare_values, tables_for, value_features

POOL, PROPOSED = 8192, 32
RIVALS = 20  # a reason's confidence is its chance of marking the right answer among so many wrong ones
LEAST_FIT = 1.0


class Compared(NamedTuple):
    """One comparison of one pair."""

    attributes: list[int]  # the asker's, or `RANGE`, and the answer's
    origin: float
    difference: float
    fit: float
    others: Floats  # the differences of the sampled facts in which the asker has no part


def compared(index: Index, comparisons: Comparisons, tables: AskerTables, fact: Edge) -> Iterator[Compared]:
    """Each comparison for which both ends have their value. `tables` are the source's."""
    values, (askers, answers) = attributes_of(index).values, comparisons.pairs
    for number, attributes in enumerate(comparisons.attributes.tolist()):
        origin = float(tables.origin[number])
        difference = ranges.value_of(values, fact.target, attributes[1]) - origin
        if not math.isnan(difference):
            others = comparisons.differences[number, (askers != fact.source) & (answers != fact.source)]
            fit = float(tables.fit[number, ranges.bin_of(difference, comparisons.scale[number])])
            yield Compared(attributes, origin, difference, fit, others[~np.isnan(others)])


def _amount(value: float, attribute: Attribute) -> str:
    if attribute.is_date:
        year = math.floor(value + 1e-9)
        return str(year) if year > 0 else f"{1 - year} BC"
    return f"{f'{value:,.0f}' if abs(value) >= 1000 else f'{value:.4g}'} {attribute.unit}".rstrip()


def _distance(difference: float, attribute: Attribute) -> str:
    if difference == 0:
        return "the same as"
    if not attribute.is_date:
        return f"{_amount(abs(difference), attribute)} {'above' if difference > 0 else 'below'}"
    count, unit = (round(abs(difference)), "year") if abs(difference) >= 1 else (round(abs(difference) * 365), "day")
    return f"{count:,} {unit if count == 1 else f'{unit}s'} {'after' if difference > 0 else 'before'}"


def comparison_text(index: Index, fact: Edge, found: Compared, wording: Wording) -> str:
    """`the date of birth of Ann (1950) is 31 years after the date of death of Bo (1919)`"""
    first, second = (attributes_of(index).columns[number] for number in found.attributes)
    own = f"the {attribute_name(second.readable)} of {wording.entity(fact.target)}"
    own += f" ({_amount(found.origin + found.difference, second)}) is {_distance(found.difference, second)}"
    if found.attributes[0] == RANGE:
        end = "head" if is_backward(fact.edge_type) else "tail"
        return f"{own} the usual {_amount(found.origin, second)} of such {end}s"
    other = "that" if first is second else f"the {attribute_name(first.readable)}"
    return f"{own} {other} of {wording.entity(fact.source)} ({_amount(found.origin, first)})"


@kernel
def _propose(graph: Graph, candidates: Slots, query: Query, pool: Ints, ordered: Floats, wanted: float) -> None:
    middle = np.searchsorted(ordered, wanted)
    for entity in pool[max(middle - PROPOSED // 2, 0) : middle + PROPOSED // 2]:
        # A hidden answer must not be listed on the strength of its own hidden edge.
        if visible_degree(graph, query.hidden, entity, inverse(query.edge_type)):
            place_of(candidates, entity)


class Values(Signal):
    """It proposes the relation's answers whose values lie at the usual distance from the asker's."""

    name = "values"
    features = tuple(f"values_{name}" for name in ranges.NAMES)
    shortlist_width = 2
    table = "values"

    def __init__(self, context: SignalContext) -> None:
        super().__init__(context)
        self._values, self._comparisons = (
            attributes_of(context.index).values,
            compare_values(context.index, context.edge_type),
        )
        differences = np.flatnonzero(self._comparisons.attributes[:, 0] != RANGE)
        self._proposing = int(differences[0]) if len(differences) else None
        if self._proposing is not None:
            pool = self.graph.members(inverse(context.edge_type))[:POOL].astype(np.int64)
            own = ranges.values_of(self._values, pool, self._comparisons.attributes[self._proposing, 1])
            order = np.argsort(own, kind="stable")[: np.isfinite(own).sum()]
            self._pool, self._usual = (
                (pool[order], own[order]),
                np.nanmedian(self._comparisons.differences[self._proposing]),
            )

    def propose(self, query: Query) -> None:
        self._tables = tables_for(self._values, self._comparisons, query.entity)
        if self._proposing is not None and not math.isnan(origin := self._tables.origin[self._proposing]):
            _propose(self.graph, self.candidates.slots, query, *self._pool, origin + self._usual)

    def fill(self, query: Query, places: Ints) -> Floats:
        return value_features(self._values, self._comparisons, self._tables, self.candidates.entities[places])

    def explain(self, query: Query, places: Ints, weights: Floats) -> list[list[Reason]]:
        entities, telling = (
            self.candidates.entities[places].tolist(),
            self.fill(query, places)[:, ranges.FIT_BEST] >= LEAST_FIT,
        )
        facts = [Edge(query.entity, query.edge_type, entity) for entity in entities]
        return [self._reasons(fact, weights) if tells else [] for fact, tells in zip(facts, telling, strict=True)]

    def _reasons(self, fact: Edge, weights: Floats) -> list[Reason]:
        found = compared(self.context.index, self._comparisons, self._tables, fact)
        best = max((own for own in found if own.attributes[0] != RANGE), key=lambda own: own.fit, default=None)
        if best is None or best.fit < LEAST_FIT:
            return []
        confidence = 1 / (1 + RIVALS * math.exp(-best.fit))
        return [Reason(confidence, partial(self._describe, fact, best), (), weights[ranges.DIFFERENCE_FIT] * best.fit)]

    def _describe(self, fact: Edge, found: Compared, wording: Wording) -> str:
        alike = np.abs(found.others - found.difference) <= abs(found.difference) / 2
        record = f"{'so' if found.difference == 0 else 'about so'} in {alike.sum():,} of {len(alike):,} such facts"
        return f"{comparison_text(self.context.index, fact, found, wording)}: {record}"
