"""What the screen of gaps looks up: the asker's profile, and what its surest paths and a few of its rules reach."""

from typing import NamedTuple

import numpy as np

from kglib.arrays import Flags, Floats, Ints
from kglib.graph.adjacency import NO_EDGES, Graph, Query, edge_range, find_sorted
from kglib.graph.edge_types import ANY
from kglib.graph.roles import profiles_of, role_of
from kglib.hiri.settings import WalkSettings
from kglib.hiri.trie import Trie, build_trie
from kglib.hiri.walker import Workspace
from kglib.hiri.walks import Walk, begin, walk_paths
from kglib.jit import inline_kernel, kernel
from kglib.ranking.scoring import Scorer
from kglib.signals.paths import restating_paths
from kglib.signals.rule_counting import AMONG_ANSWERED, BEST, SQUARES, RuleBudget, Tally, asker_rules, new_tally

PATHS = 24
WALKS = WalkSettings(edges=48, frontier=12)
FRONTIER = WALKS.frontier
RULE_BUDGET = RuleBudget(own_edges=24, peer_lookups=192, least_peers=6, peer_answers=16)
SUPPORT_WIDTH = 10
IMPLIED, PATH_BEST, PATH_SUM, PATH_WEIGHT, PATH_KNOWN, RULE_BEST, RULE_SQUARES, RULE_ANSWERED, BOTH, REACHED = range(10)


class SurePaths(NamedTuple):
    """A few of a model's path types."""

    trie: Trie
    confidence: Floats
    weight: Floats  # in the shortlist
    restates: Flags


class GapFeatures(NamedTuple):
    """Of some queries of one edge type."""

    features: Floats  # float32 [queries, features]
    implied: Flags  # stored facts restate an answer that it lacks


@inline_kernel
def _add_paths(walk: Walk, paths: SurePaths, known: Flags, sums: Floats, row: Floats) -> None:
    for path, node in enumerate(paths.trie.path_node):
        for arrival in range(walk.node_start[node], walk.node_start[node + 1]):
            place = walk.arrivals.place[arrival]
            if known[place]:
                row[PATH_KNOWN] = max(row[PATH_KNOWN], paths.confidence[path])
                continue
            sums[place, 0] += paths.confidence[path]
            sums[place, 1] += paths.weight[path] * np.sqrt(np.sqrt(walk.arrivals.mass[arrival]))
            row[PATH_BEST] = max(row[PATH_BEST], paths.confidence[path])
            row[IMPLIED] = max(row[IMPLIED], 1.0 if paths.restates[path] else 0.0)


@kernel
def _support(graph: Graph, walk: Walk, tally: Tally, paths: SurePaths, entities: Ints, edge_type: int) -> Floats:
    features, hidden = np.zeros((len(entities), SUPPORT_WIDTH), np.float32), np.zeros(0, np.int64)
    known, sums = np.zeros(len(walk.candidates.keys), np.bool_), np.zeros((len(walk.candidates.keys), 2), np.float32)
    for number, entity in enumerate(entities):
        row, query = features[number], Query(entity, edge_type, hidden)
        begin(graph, walk, entity)
        walk_paths(graph, walk, query, paths.trie, FRONTIER)
        asker_rules(graph, walk.candidates, tally, query, RULE_BUDGET)
        first, last = edge_range(graph, entity, edge_type)
        for place in range(walk.candidates.used[0]):
            known[place] = find_sorted(graph.neighbour, first, last, walk.candidates.keys[place]) >= 0
            sums[place, 0], sums[place, 1] = 0, 0
        _add_paths(walk, paths, known, sums, row)
        for place in range(walk.candidates.used[0]):
            if not known[place]:
                row[PATH_SUM] = max(row[PATH_SUM], sums[place, 0])
                row[PATH_WEIGHT] = max(row[PATH_WEIGHT], sums[place, 1])
                row[RULE_BEST] = max(row[RULE_BEST], tally.votes[place, BEST])
                row[RULE_SQUARES] = max(row[RULE_SQUARES], tally.votes[place, SQUARES])
                row[RULE_ANSWERED] = max(row[RULE_ANSWERED], tally.votes[place, AMONG_ANSWERED])
                row[BOTH] = max(row[BOTH], sums[place, 0] + np.sqrt(tally.votes[place, SQUARES]))
                row[REACHED] += 1
    return features


def gap_features(scorer: Scorer, edge_type: int, entities: Ints) -> GapFeatures:
    """For some entities (int64)."""
    graph, model = scorer.index.graph, scorer.model(edge_type)
    workspace = scorer.workspace.memory(Workspace)  # the signals count on finding theirs as they left it
    restates, named = restating_paths(model, edge_type), np.flatnonzero((model.steps != ANY).all(axis=1))
    best = named[np.argsort(-(model.confidences + restates)[named], kind="stable")[:PATHS]]
    trie = build_trie(model.steps[best], WALKS)
    paths = SurePaths(trie, model.confidences[best], model.path_weights[best], restates[best])
    support = _support(graph, workspace.walk, workspace.memory(new_tally), paths, entities, edge_type)
    profiles = profiles_of(graph, role_of(graph, edge_type), NO_EDGES, entities)
    features = np.column_stack([support, profiles, np.tile(model.shape, (len(entities), 1))])
    return GapFeatures(np.ascontiguousarray(features, np.float32), support[:, IMPLIED] > 0)
