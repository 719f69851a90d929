"""How well an entity suits a relation, judged by its other relations: the graph's implicit types."""

from typing import Any, NamedTuple

import numpy as np

from kglib.arrays import Floats, Ints
from kglib.graph.adjacency import Graph, edge_range, fetch_groups, spaced, visible_count
from kglib.jit import inline_kernel, kernel

SAMPLED_MEMBERS = 4096
COUNTED_DEGREES = 12
SMOOTHING = 2.0
LARGE_COUNT = 12

# The columns of a profile.
DEGREE, UNUSED, FIT_BEST, FIT_MEAN, FIT_WORST, NEED, ALL_DEGREE = range(7)
PROFILE_NAMES = ("degree", "unused", "fit_best", "fit_mean", "fit_worst", "need", "all_degree")


class Role(NamedTuple):
    """What the entities that have one edge type are like."""

    edge_type: int
    twin: int
    having: Floats  # float32 [edge types]: how many of them have each other edge type
    having_once: Floats  # float32 [edge types]: the same, among those with exactly one edge under this edge type
    need: Floats  # float32 [COUNTED_DEGREES + 1]: by degree, the edges to expect from a second graph of this size
    says: Floats  # float32 [3, edge types, 3]: see `_weigh_edge_types`


@kernel
def _count_company(graph: Graph, edge_type: int) -> Floats:
    counts = np.zeros((2, len(graph.member_start) - 1), np.float32)
    first, last = graph.member_start[edge_type], graph.member_start[edge_type + 1]
    taken = min(last - first, SAMPLED_MEMBERS)
    for index in range(taken):
        fetch_groups(graph, graph.member[spaced(first, last, taken, index)])
    for index in range(taken):
        member = spaced(first, last, taken, index)
        entity = graph.member[member]
        for group in range(graph.entity_start[entity], graph.entity_start[entity + 1]):
            counts[0, graph.group_edge_type[group]] += (last - first) / taken
            counts[1, graph.group_edge_type[group]] += (last - first) / taken * (graph.member_degree[member] == 1)
    return counts


@inline_kernel
def _others(count: float, counted: bool) -> float:
    """Takes an entity out of a small count. In a large one, trees would spot a hidden answer by the exact value."""
    return max(count - (counted and count < LARGE_COUNT), 0.0)


@kernel
def _weigh_edge_types(graph: Graph, having: Floats, having_once: Floats) -> Floats:
    """What each other edge type says of an entity that stores no, one or more edges under the role's.

    That is the share of its other members that have the role, the same with one more, and their odds of lacking it.
    """
    says = np.empty((3, len(having), 3), np.float32)
    for stored in range(3):
        for other in range(len(having)):
            peers = graph.member_start[other + 1] - graph.member_start[other] - 1
            fitting = min(_others(having[other], stored > 0), peers)
            says[stored, other, 0] = fitting / (peers + SMOOTHING)
            says[stored, other, 1] = (fitting + 1) / (peers + SMOOTHING)
            says[stored, other, 2] = _others(having_once[other], stored == 1) / (peers - fitting + 2 * SMOOTHING)
    return says


def role_of(graph: Graph, edge_type: int, twin: int) -> Role:
    having, having_once = _count_company(graph, edge_type)
    entities = np.bincount(np.minimum(graph.degrees(edge_type), COUNTED_DEGREES + 2), minlength=COUNTED_DEGREES + 3)
    degrees = np.arange(COUNTED_DEGREES + 1)
    # Good-Turing: an entity seen d times is next seen (d + 1) N(d + 1) / N(d) times; d itself where counts are few.
    need = ((degrees + 1) * entities[1:-1] + SMOOTHING * degrees) / (entities[:-2] + SMOOTHING)
    return Role(
        edge_type, twin, having, having_once, need.astype(np.float32), _weigh_edge_types(graph, having, having_once)
    )


@inline_kernel
def _log(value: Any) -> float:
    return np.log(np.float32(value))


@inline_kernel
def write_profile(graph: Graph, role: Role, hidden: Ints, entity: int, profile: Floats) -> None:
    """Fill one row with the logarithms of an entity's degrees, fit and need. It never vouches for itself."""
    first_group, last_group = graph.entity_start[entity], graph.entity_start[entity + 1]
    all_degree = visible_count(hidden, graph.group_start[first_group], graph.group_start[last_group])
    all_visible = all_degree == graph.group_start[last_group] - graph.group_start[first_group]
    first, last = edge_range(graph, entity, role.edge_type)
    stored, degree = np.uint64(min(last - first, 2)), visible_count(hidden, first, last)
    best, total, worst, lacking, count = np.float32(0), np.float32(0), np.float32(1), np.float32(0), 0
    for group in range(first_group, last_group):
        other = graph.group_edge_type[np.uint64(group)]
        visible = all_visible or visible_count(hidden, graph.group_start[group], graph.group_start[group + 1]) > 0
        if visible and other != role.edge_type and other != role.twin:
            fit, hope = role.says[stored, np.uint32(other), 0], role.says[stored, np.uint32(other), 1]
            best, worst = fit if fit > best else best, hope if hope < worst else worst
            total, lacking, count = total + fit, lacking + role.says[stored, np.uint32(other), 2], count + 1
    need = role.need[degree] if degree <= COUNTED_DEGREES else degree
    profile[DEGREE], profile[UNUSED] = _log(1.0 + degree), degree == 0
    profile[FIT_BEST] = _log(1e-3 + best)
    profile[FIT_MEAN] = _log(1e-3 + total / max(count, 1))
    profile[FIT_WORST] = _log(1e-3 + worst)
    profile[NEED] = _log(1e-3 + (need if degree else lacking / max(count, 1)))
    profile[ALL_DEGREE] = _log(1.0 + all_degree)


@kernel
def profiles_of(graph: Graph, role: Role, hidden: Ints, entities: Ints) -> Floats:
    """float32 [entities, len(PROFILE_NAMES)]"""
    profiles = np.empty((len(entities), len(PROFILE_NAMES)), np.float32)
    for index, entity in enumerate(entities):
        write_profile(graph, role, hidden, entity, profiles[index])
    return profiles
