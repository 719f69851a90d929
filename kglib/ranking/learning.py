"""Learns one relation in one direction: which paths to keep, their confidences, and the weights of both regressions."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import optimize, sparse

from kglib.arrays import Flags, Floats, Ints, starts_of
from kglib.graph.adjacency import hiding, unlinking
from kglib.graph.edge_types import is_backward
from kglib.graph.index import Index
from kglib.graph.sampling import hidden_sets, sample_edges
from kglib.hiri.regression import fit_elastic_net
from kglib.hiri.settings import RegressionSettings
from kglib.hiri.trie import Trie, reverse
from kglib.hiri.walks import Walk
from kglib.jit import kernel
from kglib.ranking.exploring import Explorer, Workspace
from kglib.ranking.relations import UNSEEN_PAIRS, RelationModel, fixed_paths, untrained_model
from kglib.ranking.settings import ModelSettings
from kglib.ranking.softmax import sample_by_weight, softmax_loss
from kglib.signals.constant_rules import VOTE_NAMES

UNLINKED_SHARE = 0.75  # a direct link explains a fact away, so most facts lose theirs and teach the longer paths
PATH_PENALTY = 1.0  # the L2 weights of the shortlist's regression
CLUE_PENALTY = 0.3
VOTE_PROMISE = np.full(len(VOTE_NAMES), 3, np.float32)


class PathCounts(NamedTuple):
    hits: Ints  # int32 [paths]
    totals: Ints  # int32 [paths]
    gain: Floats  # float64 [paths]: hidden answers reached, each worth less the more candidates came with it


@dataclass(frozen=True)
class Examples:
    """Hidden answers and sampled wrong candidates, query after query."""

    probabilities: sparse.csr_matrix  # [rows, paths]
    clues: Floats  # [rows, len(CLUE_NAMES)]
    true: Flags
    offsets: Floats  # minus the log of each row's chance to be sampled
    starts: Ints
    counts: PathCounts


@kernel
def _count_paths(walk: Walk, trie: Trie, known: Flags, hidden: Flags, counts: PathCounts, new_entity: bool) -> Floats:
    """Add one query to the counts; returns how strongly the paths reach each place."""
    reach = np.zeros(len(known))
    for path, node in enumerate(trie.path_node):
        known_hits = hidden_hits = 0
        total = walk.node_start[node + 1] - walk.node_start[node]
        for arrival in range(walk.node_start[node], walk.node_start[node + 1]):
            place = walk.arrivals.place[arrival]
            known_hits += known[place]
            hidden_hits += hidden[place]
            reach[place] += np.sqrt(walk.arrivals.mass[arrival])
        counts.gain[path] += hidden_hits / np.sqrt(1.0 + total - known_hits - hidden_hits)
        if new_entity:
            counts.hits[path] += known_hits + hidden_hits
            counts.totals[path] += total
    return reach


@kernel
def path_probabilities(walk: Walk, trie: Trie, places: Ints) -> Floats:
    """float32 [places, paths]: the feature vectors of Eq. 3."""
    row_of = np.full(walk.seen.used[0], -1, np.int32)
    for row, place in enumerate(places):
        row_of[place] = row
    features = np.zeros((len(places), len(trie.path_node)), np.float32)
    for path, node in enumerate(trie.path_node):
        for arrival in range(walk.node_start[node], walk.node_start[node + 1]):
            row = row_of[walk.arrivals.place[arrival]]
            if row >= 0:
                features[row, path] = walk.arrivals.mass[arrival]
    return features


def _promise(explorer: Explorer, reach: Floats) -> Floats:
    """A rough score before any weight is known, so that the sample of wrong candidates has the hard ones."""
    weights = 0.03 + reach + explorer.space.tally.votes[: len(reach)] @ VOTE_PROMISE + 3 * np.sqrt(explorer.local)
    weights[: len(explorer.popular) + 1] *= 3  # the popular answers have the first places
    return weights


@kernel
def _compress(features: Floats) -> tuple[Ints, Ints, Floats]:
    sizes = np.zeros(len(features), np.int32)
    columns, values = np.empty(features.size, np.int32), np.empty(features.size, np.float32)
    used = 0
    for row in range(features.shape[0]):
        start = used
        for column in range(features.shape[1]):
            columns[used], values[used] = column, features[row, column]
            used += features[row, column] > 0
        sizes[row] = used - start
    return sizes, columns[:used].copy(), values[:used].copy()


def gather_examples(
    explorer: Explorer, facts: int, negatives: int, with_clues: bool, random: np.random.Generator
) -> Examples | None:
    """Walk from sampled facts, each hidden from its own features. Negatives follow the local closed world."""
    graph, edge_type, width = explorer.graph, explorer.edge_type, len(explorer.trie.path_node)
    counts = PathCounts(np.zeros(width, np.int32), np.zeros(width, np.int32), np.zeros(width))
    parts, previous = [], -1
    for entity, answers in hidden_sets(graph, edge_type, *sample_edges(graph, edge_type, facts, random)):
        unlinked = with_clues and random.random() < UNLINKED_SHARE
        query = (
            unlinking(graph, entity, edge_type, answers)
            if unlinked
            else hiding(graph, entity, edge_type, answers, explorer.twin)
        )
        explorer.explore(query)
        known, hidden = explorer.known(query), explorer.flag(answers)
        weights = _count_paths(explorer.walk, explorer.trie, known, hidden, counts, entity != previous)
        previous = entity
        if not hidden.any():
            continue
        weights = _promise(explorer, weights) if with_clues else np.sqrt(weights)
        weights[known | hidden] = 0
        answered = np.flatnonzero(hidden)
        wrong, offsets = sample_by_weight(weights, negatives + 2 * min(len(answered), 50), random.random())
        places = np.concatenate([answered, wrong])
        offsets = np.concatenate([np.zeros(len(answered), np.float32), offsets])
        features = _compress(path_probabilities(explorer.walk, explorer.trie, places))
        clues = explorer.clues(query, places) if with_clues else np.zeros((len(places), 0), np.float32)
        parts.append((*features, clues, hidden[places], offsets, [len(places)]))
    if not parts:
        return None
    sizes, columns, values, clues, true, offsets, rows = map(np.concatenate, zip(*parts, strict=True))
    probabilities = sparse.csr_matrix((values, columns, starts_of(sizes)), shape=(len(sizes), width))
    return Examples(probabilities, clues, true, offsets, starts_of(rows), counts)


def fit_shortlist(
    examples: Examples, roots: sparse.csr_matrix, confidences: Floats, start: Floats, iterations: int
) -> tuple[Floats, Floats]:
    """A softmax regression on the paths' fourth roots and the clues; returns the weights of each.

    One shared factor on the confidences gives a rarely seen path a sensible weight, which its own then only corrects.
    """
    shared = np.sqrt(confidences)
    dense = np.column_stack([roots @ shared, examples.clues]).astype(np.float32)
    dense -= dense.mean(axis=0)
    width, transposed = roots.shape[1], roots.T
    prior = np.concatenate([np.zeros(width), [1.0], start])
    penalty = np.concatenate([np.full(width, PATH_PENALTY), np.full(dense.shape[1], CLUE_PENALTY)])
    squares = np.concatenate([np.bincount(roots.indices, roots.data**2, width), (dense**2).sum(axis=0)])
    scale = 1 / np.sqrt(squares * examples.true.mean() + penalty)

    def objective(steps: Floats) -> tuple[float, Floats]:
        change = steps * scale
        weights = (prior + change).astype(np.float32)
        scores = roots @ weights[:width] + dense @ weights[width:] + examples.offsets
        loss, errors, _ = softmax_loss(scores, examples.true, examples.starts)
        slope = np.concatenate([transposed @ errors, errors @ dense]) + penalty * change
        return loss + penalty @ change**2 / 2, slope * scale

    options = {"maxiter": iterations, "maxcor": 6, "ftol": 1e-4}
    weights = (
        prior
        + scale * optimize.minimize(objective, np.zeros(len(prior)), jac=True, method="L-BFGS-B", options=options).x
    )
    return (weights[:width] + weights[width] * shared).astype(np.float32), weights[width + 1 :].astype(np.float32)


def fit_relation(
    examples: Examples | None, paths: Ints, fixed: int, kept: int, settings: RegressionSettings
) -> RelationModel:
    """Keep the first `fixed` paths and the `kept` most useful others, and fit their weights."""
    untrained = untrained_model(paths[:fixed])
    if examples is None:
        return untrained
    hits, totals, gain = examples.counts
    useful = fixed + np.argsort(-gain[fixed:], kind="stable")[:kept]
    chosen = np.concatenate([np.arange(fixed), np.sort(useful[(gain[useful] > 0) | (hits[useful] > 1)])])
    probabilities = examples.probabilities[:, chosen]
    hiri_weights, intercept = fit_elastic_net(probabilities, examples.true, settings)
    path_weights, clue_weights = np.zeros(len(chosen), np.float32), untrained.clue_weights
    if examples.clues.size:
        confidences = (hits / (totals + UNSEEN_PAIRS))[chosen].astype(np.float32)
        roots = probabilities.sqrt().sqrt()
        path_weights, clue_weights = fit_shortlist(examples, roots, confidences, clue_weights, settings.iterations)
    hiri_weights = hiri_weights.astype(np.float32)
    return RelationModel(
        paths[chosen], hits[chosen], totals[chosen], hiri_weights, intercept, path_weights, clue_weights
    )


def learn_edge_type(
    index: Index, edge_type: int, discovered: Ints, facts: int, settings: ModelSettings, space: Workspace
) -> RelationModel:
    """Learn one direction of a relation from the path types that were discovered from its head to its tail."""
    paths = reverse(discovered) if is_backward(edge_type) else discovered
    if not settings.paths.own_relation_first:
        paths = paths[paths[:, 0] != edge_type]
    fixed = fixed_paths(settings)
    # Few facts cannot tell many paths apart: with more than these, validation ranks get worse.
    facts = min(facts, int(index.graph.degrees(edge_type).sum()))
    paths, kept = np.concatenate([fixed, paths[: 150 + facts // 2]]), min(settings.paths.kept, 30 + facts // 3)
    explorer = Explorer(index.graph, edge_type, int(index.twins[edge_type]), paths, settings, space)
    random = index.random(settings.seed, edge_type, "regression")
    examples = gather_examples(explorer, facts, settings.regression.negatives, settings.ranker.enabled, random)
    return fit_relation(examples, paths, len(fixed), kept, settings.regression)
