"""Chooses the entities to ask about a relation: those that likely lack an answer."""

import sys
from collections.abc import Iterator

import numpy as np

from kglib.arrays import Flags, Floats, Ints, distinct
from kglib.graph.adjacency import NO_EDGES, Graph, edge_positions, lower_bound
from kglib.graph.index import Index
from kglib.graph.roles import (
    ALL_DEGREE,
    COUNTED_DEGREES,
    EXPECTED_MISSING,
    SMOOTHING,
    Role,
    expected_missing,
    profiles_of,
    role_of,
)
from kglib.graph.sampling import all_edges, sample_edges
from kglib.hiri.model import PathModel
from kglib.hiri.trie import lengths
from kglib.jit import kernel
from kglib.signals.paths import restating_paths

POOL_FACTOR = 6  # entities looked at for each one that is asked
LEAST_MISSING = 0.01
WELL_KNOWN = 0.5  # the power of its degree by which an entity is preferred: more edges, more evidence
MOST_IMPLIED = 2 / 3  # of the queries, so that restating stored facts does not crowd out finding new ones
MOST_LINKS = 3
ENTITIES_AT_ONCE = 1 << 18
# A sample draws any entity; a member; a fact's entity; a member of a related edge type; or one that would be asked.
MIXTURE = np.array([0.03, 0.08, 0.09, 0.15, 0.65])
ASKED_PER_DRAW = 4


def _missing_odds(graph: Graph, role: Role) -> Floats:
    """For each edge type, how likely it is that a member without the role's edge type is missing it."""
    odds = role.having_once / (np.maximum(np.diff(graph.member_start) - role.having, 0) + 2 * SMOOTHING)
    odds[role.edge_type] = 0
    return odds


def _lowest(values: Ints, order: Floats | Ints, count: int) -> Ints:
    return values if len(values) <= count else values[np.argpartition(order, count)[:count]]


@kernel
def _without(entities: Ints, excluded: Ints) -> Ints:
    """Both are sorted. NumPy's set functions would sort again, or fill a table of all entities."""
    kept, count, position = np.empty_like(entities), 0, 0
    for entity in entities:
        # The steps double, so that a few entities cost little however many are excluded.
        step = 1
        while position + step < len(excluded) and excluded[position + step] < entity:
            step *= 2
        position = lower_bound(excluded, position, min(position + step, len(excluded)), entity)
        kept[count] = entity
        count += position == len(excluded) or excluded[position] != entity
    return kept[:count]


def _lacking_implied(graph: Graph, edge_type: int, paths: PathModel) -> Ints:
    """The entities that lack an answer which a mirror or an inverse of it restates."""
    links = np.flatnonzero(restating_paths(paths, edge_type) & (lengths(paths.steps) == 1))
    links = links[paths.steps[links, 0] < graph.edge_types]
    # A link's record counts only entities that have the relation, so it says little of a far larger relation's.
    links = links[LEAST_MISSING * graph.edge_counts[paths.steps[links, 0]] <= graph.edge_counts[edge_type]]
    found: list[Ints] = [NO_EDGES]
    for link in paths.steps[links[np.argsort(-paths.confidences[links], kind="stable")][:MOST_LINKS], 0].tolist():
        for entities, others in all_edges(graph, link):
            found.append(distinct([entities[edge_positions(graph, entities, edge_type, others) < 0]]))
    return distinct(found)


def _pool(graph: Graph, role: Role, room: int) -> Ints:
    """The members that Good-Turing expects to lack most, and the outsiders that are most like members."""
    members, degrees = graph.members(role.edge_type), graph.degrees(role.edge_type)
    expected = np.array([expected_missing(role, degree, degree) for degree in range(COUNTED_DEGREES + 1)])
    missing = np.where(degrees < len(expected), expected[np.minimum(degrees, len(expected) - 1)], degrees)
    pool, odds = [_lowest(members, graph.key[members] / 2.0**80 - missing, room)], _missing_odds(graph, role)
    held = len(pool[0])
    for other in np.argsort(-odds, kind="stable")[: int((odds >= LEAST_MISSING).sum())]:
        outsiders = _without(graph.members(other), members)
        pool.append(outsiders if len(outsiders) <= room else _lowest(outsiders, graph.key[outsiders], room))
        room, held = room - len(pool[-1]), held + len(pool[-1])
        if room <= 0:
            break
        if held > 2 * graph.entities:
            pool = [distinct(pool)]
            held = len(pool[0])
    return distinct(pool).astype(np.int64)


def _is_plausible(profiles: Floats) -> Flags:
    return profiles[:, EXPECTED_MISSING] >= np.log(LEAST_MISSING)


def all_plausible_entities(index: Index, edge_type: int, paths: PathModel) -> Iterator[Ints]:
    """Those of `plausible_entities` without a limit, in no order, a bounded block at a time."""
    graph, role = index.graph, role_of(index.graph, edge_type)
    implied = _lacking_implied(graph, edge_type, paths)
    yield implied
    entities = _without(_pool(graph, role, sys.maxsize), implied)
    for first in range(0, len(entities), ENTITIES_AT_ONCE):
        block = entities[first : first + ENTITIES_AT_ONCE]
        yield block[_is_plausible(profiles_of(graph, role, NO_EDGES, block))]


def plausible_entities(index: Index, edge_type: int, paths: PathModel, count: int) -> Ints:
    """Up to `count` entities that are the likeliest to lack an answer, in that order; equals by their hashes."""
    graph, role = index.graph, role_of(index.graph, edge_type)
    implied = _lacking_implied(graph, edge_type, paths)
    implied = _lowest(implied, graph.key[implied], int(MOST_IMPLIED * count))
    entities = _without(_pool(graph, role, POOL_FACTOR * count), np.sort(implied))
    profiles = profiles_of(graph, role, NO_EDGES, entities)
    order = np.lexsort((graph.key[entities], -profiles[:, EXPECTED_MISSING] - WELL_KNOWN * profiles[:, ALL_DEGREE]))
    likely = entities[order[_is_plausible(profiles)[order]]]
    return np.concatenate([implied, likely[: count - len(implied)]])


@kernel
def _expected_draws(graph: Graph, entities: Ints, edge_type: int, per_member: Floats, per_fact: float) -> Floats:
    draws = np.zeros(len(entities))
    for row, entity in enumerate(entities):
        for group in range(graph.entity_start[entity], graph.entity_start[entity + 1]):
            draws[row] += per_member[graph.group_edge_type[group]]
            if graph.group_edge_type[group] == edge_type:
                draws[row] += per_fact * (graph.group_start[group + 1] - graph.group_start[group])
    return draws


def sample_entities(
    index: Index, edge_type: int, paths: PathModel, count: int, random: np.random.Generator
) -> tuple[Ints, Floats]:
    """An importance sample of all entities, plausible ones most often; each with the number that it stands for."""
    graph = index.graph
    if count >= graph.entities:
        return np.arange(graph.entities), np.ones(graph.entities)
    role, asked = role_of(graph, edge_type), plausible_entities(index, edge_type, paths, ASKED_PER_DRAW * count)
    sizes, facts = np.diff(graph.member_start), int(graph.edge_counts[edge_type])
    related = np.sqrt(_missing_odds(graph, role)) * np.minimum(sizes, 8 * role.having)
    shares = MIXTURE * [1, facts > 0, facts > 0, related.any(), len(asked) > 0]
    of_any, of_members, of_facts, of_related, of_asked = count * shares / shares.sum()
    by_edge_type = of_related * related / max(related.sum(), 1e-30)
    by_edge_type[edge_type] = of_members
    per_fact = min(of_facts / max(facts, 1), 0.5)
    falling = 1 / np.sqrt(np.arange(len(asked)) + of_asked / 2 + 1)  # the most probable answers are among the first
    per_asked = np.minimum(falling * of_asked / max(falling.sum(), 1e-30), 1)
    edge_types = np.repeat(np.arange(len(sizes)), random.poisson(by_edge_type))
    drawn = [
        random.integers(graph.entities, size=random.poisson(of_any)),
        sample_edges(graph, edge_type, random.binomial(facts, per_fact), random)[0],
        asked[random.random(len(asked)) < per_asked],
        graph.member[graph.member_start[edge_types] + random.integers(sizes[edge_types])],
    ]
    entities = distinct(drawn)
    per_member = by_edge_type / np.maximum(sizes, 1)
    draws = of_any / graph.entities + _expected_draws(graph, entities, edge_type, per_member, -np.log1p(-per_fact))
    never_drawn = np.exp(-draws)
    _, rows, places = np.intersect1d(entities, asked, return_indices=True)
    never_drawn[rows] *= 1 - per_asked[places]
    return entities, 1 / (1 - never_drawn)
