"""The shortlist's score, and the re-ranker's features for the candidates on it."""

from typing import NamedTuple

import numpy as np

from kglib.arrays import Flags, Floats, Ints
from kglib.graph.adjacency import Graph, Query, fetch_groups, visible_count, visible_degree
from kglib.graph.edge_types import ANY, inverse
from kglib.graph.slots import Slots, clear, find_place, place_of
from kglib.hiri.trie import lengths
from kglib.hiri.walks import Walk
from kglib.jit import inline_kernel, kernel
from kglib.ranking.exploring import CLUE_NAMES, FIRST_VOTE, LOCAL, Explorer, Memo
from kglib.ranking.relations import WILDCARD_PATHS, RelationModel
from kglib.signals.constant_rules import VOTE_NAMES
from kglib.signals.profiles import PROFILE_NAMES, Role, profiles_of, write_profile

PATH_NAMES = (
    *("self", "near_1", "near_2", "near_3", "near_4"),
    *("path_score", "hiri_global", "confidence_best", "confidence_second", "confidence_any", "confidence_flow"),
    *("confidence_1", "confidence_2", "confidence_long", "paths_2", "paths_long", "weight_best", "weight_worst"),
)
WILDCARDS = len(WILDCARD_PATHS)
PATH_SCORE, HIRI_GLOBAL, BEST, SECOND, NOISY_OR, FLOW, BY_LENGTH = range(WILDCARDS, WILDCARDS + 7)
COUNT_2, COUNT_LONG, WEIGHT_BEST, WEIGHT_WORST = range(BY_LENGTH + 3, BY_LENGTH + 7)

# A clue's logarithm less a degree's: what it says beyond popularity. Trees are poor at ratios.
LIFT_NAMES = (
    *(("local", "degree", 8), ("local", "degree", 4), ("forward_best", "degree", 2), ("neighbour_vote", "degree", 4)),
    *(("near_2", "all_degree", 4), ("near_3", "all_degree", 4), ("near_4", "all_degree", 4)),
)
OWN_NAMES = (
    *PATH_NAMES,
    *CLUE_NAMES,
    *(f"{clue}_lift_{power}" for clue, _, power in LIFT_NAMES),
    "score",
    "log_share",
    "place",
    "same_side_degree",
    "groups",
    "degree_ratio",
)
SCORE, LOG_SHARE, PLACE, SAME_SIDE, GROUPS, DEGREE_RATIO = range(len(OWN_NAMES) - 6, len(OWN_NAMES))
LIFTS = tuple((OWN_NAMES.index(clue), OWN_NAMES.index(degree), power) for clue, degree, power in LIFT_NAMES)
FIRST_LIFT = SCORE - len(LIFTS)
COMPARED_NAMES = (
    *("local_lift_8", "near_2_lift_4", "near_3_lift_4", "mirror_best"),
    *("score", "path_score", "hiri_global", "confidence_best", "confidence_any", "near_2", "near_3", "degree"),
    *("forward_best", "forward_squares", "mirror_squares", "neighbour_vote", "local", "need", "all_degree"),
)
COMPARED = tuple(OWN_NAMES.index(name) for name in COMPARED_NAMES)
QUERY_NAMES = (
    *(f"asker_{name}" for name in PROFILE_NAMES),
    *("relation_facts", "relation_answers", "relation_askers", "relation_top_answer", "relation_best_rule"),
    *("relation_single", "stored"),
)
FEATURE_NAMES = (
    *OWN_NAMES,
    *(f"{name}_behind" for name in COMPARED_NAMES),
    "second_behind",
    "asker_back",
    *QUERY_NAMES,
)
FIRST_CLUE, FIRST_BEHIND, WIDTH = len(PATH_NAMES), len(OWN_NAMES), len(FEATURE_NAMES)
FIRST_QUERY = WIDTH - len(QUERY_NAMES)
ALL_DEGREE = OWN_NAMES.index("all_degree")
STORED = FEATURE_NAMES.index("stored")
MOST_GROUPS = 128


class PathTable(NamedTuple):
    """One entry for each path type of a model."""

    node: Ints
    length: Ints
    weight: Floats
    hiri_weight: Floats
    confidence: Floats


class Shortlist(NamedTuple):
    places: Ints  # the best first
    scores: Floats  # float32 [all places]
    clues: Floats  # float32 [listed places, len(CLUE_NAMES)]


def path_table(model: RelationModel, nodes: Ints) -> PathTable:
    return PathTable(nodes, lengths(model.steps), model.path_weights, model.hiri_weights, model.confidences)


@inline_kernel
def _profile_score(graph: Graph, role: Role, hidden: Ints, entity: int, weights: Floats, profile: Floats) -> float:
    write_profile(graph, role, hidden, entity, profile)
    score = 0.0
    for column in range(FIRST_VOTE):
        score += profile[column] * weights[column]
    return score


@kernel
def _profile_scores(graph: Graph, role: Role, memo: Memo, seen: Slots, hidden: Ints, weights: Floats) -> Floats:
    scores, profile = np.empty(seen.used[0], np.float32), np.empty(FIRST_VOTE, np.float32)
    touched = np.zeros(len(scores) + 1, np.bool_)
    for edge in hidden:
        touched[find_place(seen, graph.neighbour[edge])] = True
    if memo.entities.used[0] + len(scores) > len(memo.entities.keys):
        clear(memo.entities)
    for place in range(len(scores)):
        fetch_groups(graph, seen.keys[place])
    for place in range(len(scores)):
        known = memo.entities.used[0]
        row = -1 if touched[place] else place_of(memo.entities, seen.keys[place])
        if 0 <= row < known:
            scores[place] = memo.scores[row]
            continue
        scores[place] = _profile_score(graph, role, hidden, seen.keys[place], weights, profile)
        if row >= 0:
            memo.scores[row] = scores[place]
    return scores


@kernel
def _add_scores(scores: Floats, walk: Walk, paths: PathTable, votes: Floats, local: Floats, weights: Floats) -> None:
    for place in range(len(scores)):
        for column in range(len(VOTE_NAMES)):
            scores[place] += weights[FIRST_VOTE + column] * np.sqrt(votes[place, column])
        scores[place] += weights[LOCAL] * np.sqrt(np.sqrt(local[place]))
    for path, node in enumerate(paths.node):
        weight = paths.weight[path]
        for arrival in range(np.uint64(walk.node_start[node]), np.uint64(walk.node_start[node + 1])):
            scores[np.uint32(walk.arrivals.place[arrival])] += weight * np.sqrt(np.sqrt(walk.arrivals.mass[arrival]))


def shortlist_scores(explorer: Explorer, query: Query, paths: PathTable, clue_weights: Floats) -> Floats:
    """float32 [places]: the regression on the clues and on the fourth roots of the walk probabilities."""
    space = explorer.space
    scores = _profile_scores(
        explorer.graph, explorer.answer_role, space.memo, space.walk.seen, query.hidden, clue_weights
    )
    _add_scores(scores, space.walk, paths, space.tally.votes, space.local, clue_weights)
    return scores


def best_places(scores: Floats, entities: Ints, allowed: Flags, count: int) -> Ints:
    """The allowed places with the highest scores, the best first; equals in the order of their names."""
    places = np.flatnonzero(allowed)
    if len(places) > count:
        kept = scores[places]
        places = places[kept >= np.partition(kept, -count)[-count]]
    return places[np.lexsort((entities[places], -scores[places]))[:count]]


@inline_kernel
def _add_paths(walk: Walk, paths: PathTable, row_of: Ints, features: Floats) -> None:
    for path, node in enumerate(paths.node):
        confidence, length = paths.confidence[path], min(paths.length[path], 3)
        surprise = -np.log1p(-confidence)
        for arrival in range(np.uint64(walk.node_start[node]), np.uint64(walk.node_start[node + 1])):
            row = row_of[np.uint32(walk.arrivals.place[arrival])]
            if row < 0:
                continue
            own, mass = features[row], walk.arrivals.mass[arrival]
            root = np.sqrt(np.sqrt(mass))
            own[PATH_SCORE] += paths.weight[path] * root
            own[HIRI_GLOBAL] += paths.hiri_weight[path] * mass
            if path < WILDCARDS:
                own[path] = root
                if path > 0:
                    continue
            own[SECOND] = max(own[SECOND], min(own[BEST], confidence))
            own[BEST] = max(own[BEST], confidence)
            own[NOISY_OR] += surprise
            own[FLOW] += confidence * root * root
            own[BY_LENGTH + max(length, 1) - 1] = max(own[BY_LENGTH + max(length, 1) - 1], confidence)
            own[COUNT_2] += length == 2
            own[COUNT_LONG] += length > 2
            own[WEIGHT_BEST] = max(own[WEIGHT_BEST], paths.weight[path] * root)
            own[WEIGHT_WORST] = min(own[WEIGHT_WORST], paths.weight[path] * root)


@kernel
def _features(graph: Graph, walk: Walk, query: Query, paths: PathTable, shortlist: Shortlist, asked: Floats) -> Floats:
    places, scores = shortlist.places, shortlist.scores
    features = np.zeros((len(places), WIDTH), np.float32)
    row_of = np.full(len(scores), -1, np.int32)
    top, mass = scores[places[0]], 0.0
    for row, place in enumerate(places):
        row_of[place] = row
        mass += np.exp(scores[place] - top)
    _add_paths(walk, paths, row_of, features)
    asker_degree = np.log(1.0 + visible_degree(graph, query.hidden, query.entity, ANY))
    asker_back = visible_degree(graph, query.hidden, query.entity, inverse(query.edge_type))
    for row, place in enumerate(places):
        own, entity = features[row], walk.seen.keys[place]
        for column in range(len(CLUE_NAMES)):
            own[FIRST_CLUE + column] = shortlist.clues[row, column]
        for number, (clue, degree, power) in enumerate(LIFTS):
            own[FIRST_LIFT + number] = power * np.log(own[clue]) - own[degree] if own[clue] > 0 else -99
        own[SCORE], own[LOG_SHARE], own[PLACE] = scores[place], scores[place] - top - np.log(mass), row
        own[SAME_SIDE] = visible_degree(graph, query.hidden, entity, query.edge_type)
        for group in range(
            graph.entity_start[entity], min(graph.entity_start[entity + 1], graph.entity_start[entity] + MOST_GROUPS)
        ):
            own[GROUPS] += visible_count(query.hidden, graph.group_start[group], graph.group_start[group + 1]) > 0
        own[DEGREE_RATIO] = own[ALL_DEGREE] - asker_degree
        own[FIRST_QUERY - 2], own[FIRST_QUERY - 1] = top - scores[places[min(1, len(places) - 1)]], asker_back
        for column in range(len(QUERY_NAMES)):
            own[FIRST_QUERY + column] = asked[column]
    for number, column in enumerate(COMPARED):
        best = features[0, column]
        for row in range(len(places)):
            best = max(best, features[row, column])
        for row in range(len(places)):
            features[row, FIRST_BEHIND + number] = best - features[row, column]
    return features


class Describer:
    """Makes the re-ranker's features for the queries of one edge type."""

    def __init__(self, explorer: Explorer, model: RelationModel) -> None:
        self._explorer = explorer
        self.paths = path_table(model, explorer.trie.path_node)
        asking, answering = (explorer.graph.degrees(explorer.edge_type ^ side) for side in (0, 1))
        facts = max(int(asking.sum()), 1)
        self._asked = np.zeros(len(QUERY_NAMES), np.float32)
        self._asked[len(PROFILE_NAMES) : -1] = (
            *np.log([facts, facts / max(len(asking), 1), facts / max(len(answering), 1)]),
            answering.max(initial=0) / facts,
            self.paths.confidence.max(),
            (answering == 1).sum() / facts,
        )

    def features(self, query: Query, shortlist: Shortlist) -> Floats:
        """float32 [shortlist, len(FEATURE_NAMES)]"""
        explorer = self._explorer
        self._asked[: len(PROFILE_NAMES)] = profiles_of(
            explorer.graph, explorer.role, query.hidden, explorer.entities[:1]
        )
        self._asked[-1] = 0
        return _features(explorer.graph, explorer.walk, query, self.paths, shortlist, self._asked)
