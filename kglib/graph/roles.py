"""How well an entity suits an edge type, judged by its other edge types: the graph's implicit types."""

from typing import Any, NamedTuple

import numpy as np

from kglib.arrays import Floats, Ints
from kglib.graph.adjacency import Graph, edge_range, prefetch_groups, visible_count
from kglib.graph.steady import spaced
from kglib.jit import inline_kernel, int64, kernel

SAMPLED_MEMBERS = 4096
COUNTED_DEGREES = 12
SMOOTHING = 2.0
LARGE_COUNT = 12
LARGE_DEGREE_COUNT = 50

PROFILE_NAMES = ("degree", "has_none", "fit_best", "fit_mean", "fit_worst", "expected_missing", "all_degree")
DEGREE, HAS_NONE, FIT_BEST, FIT_MEAN, FIT_WORST, EXPECTED_MISSING, ALL_DEGREE = range(len(PROFILE_NAMES))
FIT, FIT_IF_ADDED, MISSING_ODDS = range(3)


class Role(NamedTuple):
    """What the members of one edge type are like."""

    edge_type: int
    having: Floats  # float32 [edge types]: how many of them have each other edge type
    having_once: Floats  # float32 [edge types]: the same, among those with exactly one edge of this type
    by_degree: Floats  # float32 [COUNTED_DEGREES + 3]: how many have each degree; the last counts all higher ones
    co_occurrence: Floats  # float32 [3, edge types, 3]: see `_co_occurrence`


@kernel
def _count_other_types(graph: Graph, edge_type: int) -> Floats:
    counts = np.zeros((2, len(graph.member_start) - 1), np.float32)
    first, last = graph.member_start[edge_type], graph.member_start[edge_type + 1]
    taken = min(last - first, SAMPLED_MEMBERS)
    end = first + taken if graph.in_hash_order else last  # the lowest hashes are a steady sample
    for number in range(taken):
        prefetch_groups(graph, graph.member[spaced(first, end, taken, number)])
    for number in range(taken):
        entity = int64(graph.member[spaced(first, end, taken, number)])
        first_edge, last_edge = edge_range(graph, entity, edge_type)
        for group in range(graph.entity_start[entity], graph.entity_start[entity + 1]):
            counts[0, graph.group_edge_type[group]] += 1
            counts[1, graph.group_edge_type[group]] += last_edge - first_edge == 1
    return counts * np.float32((last - first) / max(taken, 1))


@inline_kernel
def _others(count: float, counted: bool) -> float:
    """Takes an entity out of a small count. In a large one, trees would spot a hidden answer by the exact value."""
    return max(count - (counted and count < LARGE_COUNT), 0.0)


@kernel
def _co_occurrence(graph: Graph, having: Floats, having_once: Floats) -> Floats:
    """What each other edge type tells of an entity that stores no, one or more edges of the role's.

    `FIT` is the share of its other members that have the role, `FIT_IF_ADDED` the same with one more, and
    `MISSING_ODDS` those with one such edge for each that has none.
    """
    table = np.empty((3, len(having), 3), np.float32)
    for stored in range(3):
        for other in range(len(having)):
            peers = graph.member_start[other + 1] - graph.member_start[other] - 1
            fitting = min(_others(having[other], stored > 0), peers)
            lacking = peers - fitting + 2 * SMOOTHING
            table[stored, other, FIT] = fitting / (peers + SMOOTHING)
            table[stored, other, FIT_IF_ADDED] = (fitting + 1) / (peers + SMOOTHING)
            table[stored, other, MISSING_ODDS] = _others(having_once[other], stored == 1) / lacking
    return table


def role_of(graph: Graph, edge_type: int) -> Role:
    """Survey a sample of an edge type's members."""
    having, having_once = _count_other_types(graph, edge_type)
    _, degrees = graph.with_several(edge_type)
    entities = np.bincount(np.minimum(degrees, COUNTED_DEGREES + 2), minlength=COUNTED_DEGREES + 3)
    entities[1] = graph.single_count(edge_type)
    return Role(edge_type, having, having_once, entities.astype(np.float32), _co_occurrence(graph, having, having_once))


@inline_kernel
def expected_missing(role: Role, degree: int, stored_degree: int) -> float:
    """The edges that a member would have in a second graph of this size, if all but `degree` of its own were absent.

    By Good-Turing, one seen d times is next seen (d + 1) N(d + 1) / N(d) times; d times where the counts are few.
    """
    if degree > COUNTED_DEGREES:
        return degree
    same, one_more = role.by_degree[degree], role.by_degree[degree + 1]
    if stored_degree > degree and same + one_more < LARGE_DEGREE_COUNT:
        same, one_more = same + 1, one_more - (stored_degree == degree + 1)
    smoothing = SMOOTHING * max(degree, 1)  # at a high degree, few entities would move the estimate far
    return ((degree + 1) * one_more + smoothing * degree) / (same + smoothing)


@inline_kernel
def _log(value: Any) -> float:
    return np.log(np.float32(value))


@inline_kernel
def write_profile(graph: Graph, role: Role, hidden: Ints, entity: int, profile: Floats) -> None:
    """Fill one row by `PROFILE_NAMES`, with logarithms. An entity never vouches for itself."""
    first_group, last_group = graph.entity_start[entity], graph.entity_start[entity + 1]
    all_degree = visible_count(hidden, graph.group_start[first_group], graph.group_start[last_group])
    all_visible = all_degree == graph.group_start[last_group] - graph.group_start[first_group]
    first, last = edge_range(graph, entity, role.edge_type)
    stored, degree = np.uint64(min(last - first, 2)), visible_count(hidden, first, last)
    best, total, worst, odds, count = np.float32(0), np.float32(0), np.float32(1), np.float32(0), 0
    for group in range(first_group, last_group):
        other = np.uint32(graph.group_edge_type[np.uint64(group)])
        visible = all_visible or visible_count(hidden, graph.group_start[group], graph.group_start[group + 1]) > 0
        if visible and other != role.edge_type:
            fit, if_added = role.co_occurrence[stored, other, FIT], role.co_occurrence[stored, other, FIT_IF_ADDED]
            best = fit if fit > best else best
            worst = if_added if if_added < worst else worst
            total, odds, count = total + fit, odds + role.co_occurrence[stored, other, MISSING_ODDS], count + 1
    missing = expected_missing(role, degree, last - first)
    profile[DEGREE], profile[HAS_NONE] = _log(1.0 + degree), degree == 0
    profile[FIT_BEST] = _log(1e-3 + best)
    profile[FIT_MEAN] = _log(1e-3 + total / max(count, 1))
    profile[FIT_WORST] = _log(1e-3 + worst)
    profile[EXPECTED_MISSING] = _log(1e-3 + (missing if degree else odds / max(count, 1)))
    profile[ALL_DEGREE] = _log(1.0 + all_degree)


@kernel
def profiles_of(graph: Graph, role: Role, hidden: Ints, entities: Ints) -> Floats:
    """float32 [entities, len(PROFILE_NAMES)]"""
    profiles = np.empty((len(entities), len(PROFILE_NAMES)), np.float32)
    for row, entity in enumerate(entities):
        write_profile(graph, role, hidden, entity, profiles[row])
    return profiles
