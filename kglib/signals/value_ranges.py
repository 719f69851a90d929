"""What a relation's facts say of numbers and dates: how far its two ends' values lie apart, and its answers' range.

A comparison subtracts one of the asker's values from one of the answer's: the same attribute, or any two dates. For a
range it subtracts the answers' median. Differences fall into bins that widen with the distance from 0.
"""

from typing import NamedTuple

import numpy as np

from kglib.arrays import Floats, Ints
from kglib.attributes.mapped import Values, attributes_of
from kglib.graph.adjacency import find_sorted
from kglib.graph.fact_samples import Pairs, mismatched, sample_pairs
from kglib.graph.index import Index
from kglib.jit import inline_kernel, int64, kernel

NAMES = ("difference_fit", "range_fit", "difference_extreme", "range_extreme", "fit_best", "fit_worst")
DIFFERENCE_FIT, RANGE_FIT, DIFFERENCE_EXTREME, RANGE_EXTREME, FIT_BEST, FIT_WORST = range(len(NAMES))
SAMPLED_FACTS, SAMPLED_ENTITIES, MISMATCHES = 1024, 4096, 4
MOST_ATTRIBUTES, MOST_COMPARISONS, LEAST_FACTS = 8, 8, 12
SIDE_BINS, FINE_BINS = 22, 15  # each is √2 times as wide as the last; so many lie below the usual distance
ZERO, BINS = SIDE_BINS, 2 * SIDE_BINS + 1
PRIOR_FACTS = 4.0
LEAST_GAIN = 8.0  # of `_gain`: chance seldom gives so much
RANGE = -1  # in place of the asker's attribute


class Comparisons(NamedTuple):
    """Those of one edge type that tell its facts from other pairs, the most telling first."""

    pairs: Pairs  # the sampled facts
    attributes: Ints  # int64 [comparisons, 2]: the asker's, or `RANGE`, and the answer's
    origin: Floats  # [comparisons]: what a range subtracts
    scale: Floats  # [comparisons]: the usual distance
    differences: Floats  # [comparisons, pairs]: NaN where a value is missing
    counts: Floats  # [comparisons, BINS]: of the differences
    background: Floats  # [comparisons, BINS]: the shares of other pairs


class AskerTables(NamedTuple):
    """The comparisons without one asker's own facts."""

    origin: Floats  # [comparisons]: what is subtracted, or NaN
    fit: Floats  # [comparisons, BINS]: the log of how much likelier a fact is to be in the bin than another pair
    extreme: Floats  # [comparisons, BINS]: minus the log of the share of facts in the bin or beyond it


@inline_kernel
def value_of(values: Values, entity: int, attribute: int) -> float:
    """NaN if the entity has none."""
    position = find_sorted(values.attribute, values.start[entity], values.start[entity + 1], attribute)
    return values.value[position] if position >= 0 else np.nan


@kernel
def values_of(values: Values, entities: Ints, attribute: int) -> Floats:
    """float64: each entity's, or NaN."""
    found = np.empty(len(entities))
    for row, entity in enumerate(entities):
        found[row] = value_of(values, entity, attribute)
    return found


@inline_kernel
def bin_of(difference: float, scale: float) -> int:
    """From 0 to `BINS`."""
    if difference == 0:
        return ZERO
    step = int64(min(max(FINE_BINS + 2 * np.log2(abs(difference) / scale), 1), SIDE_BINS))
    return ZERO + step if difference > 0 else ZERO - step


@kernel
def _count(differences: Floats, scale: float) -> Floats:
    counts = np.zeros(BINS)
    for difference in differences:
        if not np.isnan(difference):
            counts[bin_of(difference, scale)] += 1
    return counts


@kernel
def _smoothed(counts: Floats) -> Floats:
    """A bin lends to those beside it. Equal values are a case of their own."""
    spread = counts.copy()
    for low in range(BINS - 1):
        if low != ZERO and low + 1 != ZERO:
            moved = (counts[low + 1] - counts[low]) / 4
            spread[low], spread[low + 1] = spread[low] + moved, spread[low + 1] - moved
    return spread


@kernel
def _fits(counts: Floats, background: Floats) -> Floats:
    return np.log((_smoothed(counts) / background + PRIOR_FACTS) / (counts.sum() + PRIOR_FACTS))


@kernel
def _gain(askers: Ints, answers: Ints, differences: Floats, scale: float, background: Floats) -> float:
    """The log likelihood ratio of the facts, each left out of its own estimate. An entity counts about once."""
    counts = _count(differences, scale)
    spread, total, gain = _smoothed(counts), counts.sum(), 0.0
    known = ~np.isnan(differences)
    for difference in differences[known]:
        own = bin_of(difference, scale)
        others = max(spread[own] - (1.0 if own == ZERO else 0.75), 0)
        gain += np.log((others / background[own] + PRIOR_FACTS) / (total - 1 + PRIOR_FACTS))
    return gain * min(len(np.unique(askers[known])), len(np.unique(answers[known]))) / total


def _common_attributes(values: Values, entities: Ints) -> list[int]:
    counts = np.bincount(_attributes_of(values, entities))
    return [
        number
        for number in np.argsort(-counts, kind="stable")[:MOST_ATTRIBUTES].tolist()
        if counts[number] >= LEAST_FACTS
    ]


@kernel
def _attributes_of(values: Values, entities: Ints) -> Ints:
    found, count = np.empty((values.start[entities + 1] - values.start[entities]).sum(), np.int64), 0
    for entity in entities:
        for position in range(values.start[entity], values.start[entity + 1]):
            found[count], count = values.attribute[position], count + 1
    return found


def compare_values(index: Index, edge_type: int) -> Comparisons:
    """Survey an edge type."""
    values, is_date = attributes_of(index).values, attributes_of(index).is_date
    pairs = sample_pairs(index.graph, edge_type, SAMPLED_FACTS)
    rows = mismatched(Pairs(*[np.arange(len(pairs.askers))] * 2), MISMATCHES)
    of_askers = {number: values_of(values, pairs.askers, number) for number in _common_attributes(values, pairs.askers)}
    found = []
    for second in _common_attributes(values, pairs.answers):
        own = values_of(values, pairs.answers, second)
        median = float(np.nanmedian(own))
        of_any = values_of(values, np.arange(min(SAMPLED_ENTITIES, index.graph.entities)), second)
        tried = [(RANGE, median, own - median, of_any - median)]
        for first, given in of_askers.items():
            if first == second or (is_date[first] and is_date[second]):
                tried.append((first, 0.0, own - given, own[rows.answers] - given[rows.askers]))
        for first, origin, differences, others in tried:
            distances = np.abs(others[np.abs(others) > 0])
            if min(len(distances), np.isfinite(differences).sum()) >= LEAST_FACTS:
                scale = float(np.median(distances))
                counts = _smoothed(_count(others, scale)) + 0.25
                background = counts / counts.sum()
                gain = _gain(*pairs, differences, scale, background)
                found.append(
                    (gain, (first, second), origin, scale, differences, _count(differences, scale), background)
                )
    kept = sorted((row for row in found if row[0] >= LEAST_GAIN), key=lambda row: -row[0])[:MOST_COMPARISONS]
    shapes = [(2,), (), (), (len(pairs.askers),), (BINS,), (BINS,)]
    columns = [
        np.array([row[1 + part] for row in kept]).reshape(len(kept), *shape) for part, shape in enumerate(shapes)
    ]
    return Comparisons(pairs, columns[0].astype(np.int64), *columns[1:])


@kernel
def tables_for(values: Values, comparisons: Comparisons, asker: int) -> AskerTables:
    """An asker's own facts never count, so a hidden one is as good as absent."""
    shape, askers = comparisons.counts.shape, comparisons.pairs.askers
    tables = AskerTables(comparisons.origin.copy(), np.zeros(shape), np.zeros(shape))
    own = np.flatnonzero((askers == asker) | (comparisons.pairs.answers == asker))
    for number, attribute in enumerate(comparisons.attributes[:, 0]):
        if attribute != RANGE:
            tables.origin[number] = value_of(values, asker, attribute)
        counts = comparisons.counts[number] - _count(comparisons.differences[number][own], comparisons.scale[number])
        tables.fit[number] = _fits(counts, comparisons.background[number])
        below, total = np.cumsum(counts), counts.sum()
        tables.extreme[number] = np.log((total + 1) / (np.minimum(below, total - below + counts) + 1))
    return tables


@kernel
def value_features(values: Values, comparisons: Comparisons, tables: AskerTables, entities: Ints) -> Floats:
    """float32 [entities, len(NAMES)], as answers of the tables' asker. All are 0 where nothing can be compared."""
    features = np.zeros((len(entities), len(NAMES)), np.float32)
    for number, origin in enumerate(tables.origin):
        is_range = comparisons.attributes[number, 0] == RANGE
        for row in range(0 if np.isnan(origin) else len(entities)):
            difference, own = value_of(values, entities[row], comparisons.attributes[number, 1]) - origin, features[row]
            if not np.isnan(difference):
                own_bin = bin_of(difference, comparisons.scale[number])
                fit, extreme = tables.fit[number, own_bin], DIFFERENCE_EXTREME + is_range
                own[DIFFERENCE_FIT + is_range] += fit
                own[extreme] = max(own[extreme], tables.extreme[number, own_bin])
                own[FIT_BEST], own[FIT_WORST] = max(own[FIT_BEST], fit), min(own[FIT_WORST], fit)
    return features
