"""Mines one relation's rules. Whether they help is for validation to say."""

from collections.abc import Iterator

import numpy as np

from kglib.arrays import Ints
from kglib.graph.adjacency import Graph, degrees_of, edge_positions, edge_ranges, linking_groups
from kglib.graph.edge_types import backward, forward, inverse, is_backward, relation_of
from kglib.graph.index import Index
from kglib.graph.sampling import sample_edges
from kglib.hiri.model import UNSEEN_PAIRS
from kglib.hiri.trie import END, lengths
from kglib.jit import kernel
from kglib.kgipsl.program import MinedRule
from kglib.ranking.relations import MISSING, RelationModel
from kglib.ranking.scoring import Scorer
from kglib.schema.rules import Step

SAMPLED_FACTS = 1000
LEAST_HITS = 5
LEAST_CONFIDENCE = 0.25
LONGEST_BODY = 3
FUNCTIONAL_SHARE, FUNCTIONAL_ENTITIES = 0.97, 20
EXCLUSION_PAIRS = 200
MOST_LINKS = 3  # inverse, symmetric and one-step rules of one relation, and again its exclusions
CONSTRAINT_WEIGHT = 4.0


def mine_rules(scorer: Scorer, relation: int, path_count: int) -> list[MinedRule]:
    """All the rules that are worth trying for a relation."""
    index, edge_type = scorer.index, scorer.asking_edge_type(relation)
    seed = scorer.settings.seed
    rules = [
        *functional_rules(index, relation),
        *link_rules(index, relation, seed),
        *order_rules(index, relation, seed),
    ]
    if model := scorer.models.get(edge_type):
        rules += path_rules(index, edge_type, model, path_count)
    return rules


def _step(index: Index, edge_type: int) -> Step:
    return Step(index.relations.names[relation_of(edge_type)], is_backward(edge_type))


def functional_rules(index: Index, relation: int) -> Iterator[MinedRule]:
    """For each direction in which nearly every entity has one answer."""
    for edge_type in (forward(relation), backward(relation)):
        single, members = index.graph.single_count(edge_type), len(index.graph.members(edge_type))
        if members >= FUNCTIONAL_ENTITIES and single >= FUNCTIONAL_SHARE * members:
            yield MinedRule("functional", _step(index, edge_type), (), single, members, weight=CONSTRAINT_WEIGHT)


def link_rules(index: Index, relation: int, seed: int) -> Iterator[MinedRule]:
    """The other links that the relation's pairs often have, and those that they could have and never do."""
    graph, edge_type = index.graph, forward(relation)
    heads, tails = sample_edges(graph, edge_type, SAMPLED_FACTS, index.random(seed, edge_type, "links"))
    heads, tails = heads[heads != tails], tails[heads != tails]
    links = np.bincount(graph.group_edge_type[linking_groups(graph, heads, tails)[:, 0]], minlength=graph.edge_types)
    body = (_step(index, edge_type),)
    confidences = links / (len(heads) + UNSEEN_PAIRS) * (np.arange(graph.edge_types) != edge_type)
    for other in np.argsort(-confidences, kind="stable")[:MOST_LINKS].tolist():
        if confidences[other] >= LEAST_CONFIDENCE and links[other] >= LEAST_HITS:
            counts = int(links[other]), len(heads), float(confidences[other])
            rule = MinedRule("path", _step(index, other), body, *counts)
            if is_backward(other):
                rule = rule._replace(kind="symmetric" if other == inverse(edge_type) else "inverse")
            yield rule
    possible = _possible_pairs(graph, heads, tails) * (links == 0)
    for other in np.argsort(-possible, kind="stable")[:MOST_LINKS].tolist():
        if (count := int(possible[other])) >= EXCLUSION_PAIRS and other > edge_type:
            yield MinedRule("exclusion", _step(index, other), body, count, count, weight=CONSTRAINT_WEIGHT)


def order_rules(index: Index, relation: int, seed: int) -> Iterator[MinedRule]:
    """That a relation has no cycle of three facts, if many of its chains of two could close one and none does."""
    graph, edge_type = index.graph, forward(relation)
    random = index.random(seed, edge_type, "cycles")
    starts, middles = sample_edges(graph, edge_type, SAMPLED_FACTS, random)
    first, last = edge_ranges(graph, middles, edge_type)
    starts, first, last = starts[last > first], first[last > first], last[last > first]
    ends = graph.neighbour[random.integers(first, last)]
    could_close = (degrees_of(graph, ends, edge_type) > 0) & (degrees_of(graph, starts, inverse(edge_type)) > 0)
    is_cyclic = (ends == starts) | (edge_positions(graph, ends, edge_type, starts) >= 0)
    if (count := int(could_close.sum())) >= EXCLUSION_PAIRS and not is_cyclic.any():
        body = (_step(index, edge_type),) * 2
        yield MinedRule("exclusion", _step(index, inverse(edge_type)), body, count, count, weight=CONSTRAINT_WEIGHT)


@kernel
def _possible_pairs(graph: Graph, heads: Ints, tails: Ints) -> Ints:
    """For each edge type, the pairs whose head has it and whose tail has its opposite."""
    possible, last_pair = np.zeros(len(graph.member_start) - 1, np.int64), np.full(len(graph.member_start) - 1, -1)
    for pair in range(len(heads)):
        for group in range(graph.entity_start[tails[pair]], graph.entity_start[tails[pair] + 1]):
            last_pair[inverse(graph.group_edge_type[group])] = pair
        for group in range(graph.entity_start[heads[pair]], graph.entity_start[heads[pair] + 1]):
            possible[graph.group_edge_type[group]] += last_pair[graph.group_edge_type[group]] == pair
    return possible


def path_rules(index: Index, edge_type: int, model: RelationModel, count: int) -> Iterator[MinedRule]:
    """The most confident of the path model's types of two or three steps."""
    sizes, confidences = lengths(model.steps), model.confidences
    named = (model.steps[:, 0] >= 0) & (model.steps < MISSING).all(axis=1) & (sizes > 1) & (sizes <= LONGEST_BODY)
    usable = np.flatnonzero(named & (model.hits >= LEAST_HITS) & (confidences >= LEAST_CONFIDENCE))
    # A longer body needs more of its facts to be sampled, so it has to be clearly better.
    for path in usable[np.argsort(-confidences[usable] * 0.8 ** sizes[usable], kind="stable")][:count]:
        body = tuple(_step(index, step) for step in model.steps[path].tolist() if step != END)
        counts = int(model.hits[path]), int(model.totals[path]), float(confidences[path])
        yield MinedRule("path", _step(index, edge_type), body, *counts)
