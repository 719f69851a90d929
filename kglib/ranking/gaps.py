"""Chooses the entities to ask about a relation: those like the ones that have it."""

import numpy as np

from kglib.arrays import Floats, Ints
from kglib.graph.adjacency import NO_EDGES, Graph
from kglib.graph.edge_types import forward
from kglib.graph.index import Index
from kglib.graph.sampling import sample_edges
from kglib.jit import kernel
from kglib.signals.profiles import ALL_DEGREE, NEED, SMOOTHING, Role, profiles_of

POOL_FACTOR = 6  # entities looked at for each one that is asked
LEAST_NEED = 0.01
WELL_KNOWN = 0.5  # the power of its degree by which an entity is preferred: more edges, more evidence
# A sample draws any entity; a member; a fact's entity; a member of a related edge type; or one that would be asked.
MIXTURE = np.array([0.04, 0.12, 0.12, 0.2, 0.52])
ASKED_PER_DRAW = 6


def asking_edge_type(graph: Graph, relation: int) -> int:
    """The direction with fewer answers to a query. Asking one way only finds each gap once."""
    return 2 * relation + int(len(graph.members(2 * relation + 1)) > len(graph.members(forward(relation))))


def _lack(graph: Graph, role: Role) -> Floats:
    """For each edge type, how likely it is that a member without the role's edge type is missing it."""
    sizes = np.diff(graph.member_start)
    lack = role.having_once / (np.maximum(sizes - role.having, 0) + 2 * SMOOTHING)
    lack[[role.edge_type, role.twin] if role.twin >= 0 else role.edge_type] = 0
    return lack


def _lowest(values: Ints, order: Floats | Ints, count: int) -> Ints:
    return values if len(values) <= count else values[np.argpartition(order, count)[:count]]


@kernel
def _without(entities: Ints, excluded: Ints) -> Ints:
    """Both are sorted. NumPy's set functions would sort again, or fill a table of all entities."""
    kept, count, position = np.empty_like(entities), 0, 0
    for entity in entities:
        while position < len(excluded) and excluded[position] < entity:
            position += 1
        kept[count] = entity
        count += position == len(excluded) or excluded[position] != entity
    return kept[:count]


def plausible_entities(index: Index, role: Role, count: int) -> Ints:
    """Up to `count` entities that are the likeliest to lack an answer. Equals are chosen by a hash of their names."""
    graph, keys, room = index.graph, index.entities.keys, POOL_FACTOR * count
    members, degrees = graph.members(role.edge_type), graph.degrees(role.edge_type)
    need = np.where(degrees < len(role.need), role.need[np.minimum(degrees, len(role.need) - 1)], degrees)
    pool = [_lowest(members, keys[members] / 2.0**80 - need, room)]
    lack = _lack(graph, role)
    for other in np.argsort(-lack, kind="stable")[: int((lack >= LEAST_NEED).sum())]:
        outsiders = _without(graph.members(other), members)
        pool.append(_lowest(outsiders, keys[outsiders], room))
        room -= len(pool[-1])
        if room <= 0:
            break
    entities = np.unique(np.concatenate(pool)).astype(np.int64)
    profiles = profiles_of(graph, role, NO_EDGES, entities)
    priority = profiles[:, NEED] + WELL_KNOWN * profiles[:, ALL_DEGREE]
    order = np.lexsort((keys[entities], -priority))
    return np.sort(entities[order[profiles[order, NEED] >= np.log(LEAST_NEED)][:count]])


@kernel
def _densities(graph: Graph, entities: Ints, edge_type: int, per_member: Floats, per_fact: float) -> Floats:
    densities = np.zeros(len(entities))
    for index, entity in enumerate(entities):
        for group in range(graph.entity_start[entity], graph.entity_start[entity + 1]):
            densities[index] += per_member[graph.group_edge_type[group]]
            if graph.group_edge_type[group] == edge_type:
                densities[index] += per_fact * (graph.group_start[group + 1] - graph.group_start[group])
    return densities


def sample_entities(index: Index, role: Role, count: int, random: np.random.Generator) -> tuple[Ints, Floats]:
    """An importance sample of all entities, plausible ones most often; each with the number that it stands for."""
    graph, asked = index.graph, plausible_entities(index, role, ASKED_PER_DRAW * count)
    sizes, facts = np.diff(graph.member_start), int(graph.degrees(role.edge_type).sum())
    related = np.sqrt(_lack(graph, role)) * np.minimum(sizes, 8 * role.having)
    shares = MIXTURE * [1, facts > 0, facts > 0, related.any(), len(asked) > 0]
    shares /= shares.sum()
    by_edge_type = shares[3] * related / max(related.sum(), 1e-30)
    by_edge_type[role.edge_type] = shares[1]
    draws = random.multinomial(count, np.concatenate([shares[[0, 2, 4]], by_edge_type]) / (1 + 1e-9))
    edge_types = np.repeat(np.arange(len(sizes)), draws[3:])
    edge_types = edge_types[sizes[edge_types] > 0]
    drawn = [
        random.integers(graph.entities, size=draws[0]),
        sample_edges(graph, role.edge_type, draws[1], random)[0],
        random.choice(asked, min(draws[2], len(asked)), replace=False),
        graph.member[graph.member_start[edge_types] + random.integers(sizes[edge_types])],
    ]
    entities, times = np.unique(np.concatenate(drawn), return_counts=True)
    per_fact, per_asked = (
        min(share, size / max(count, 1)) / max(size, 1) for share, size in ((shares[2], facts), (shares[4], len(asked)))
    )
    density = shares[0] / graph.entities + per_asked * np.isin(entities, asked)
    density += _densities(graph, entities, role.edge_type, by_edge_type / np.maximum(sizes, 1), per_fact)
    return entities, times / (count * density)
