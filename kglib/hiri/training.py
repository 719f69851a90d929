"""Trains HiRi for one edge type: which path types to keep, their records, and the regression's weights."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from kglib.arrays import ALL, Flags, Floats, Ints, starts_of
from kglib.graph.adjacency import Graph, Query, find_edge, is_hidden
from kglib.graph.edge_types import ANY, is_backward
from kglib.graph.hiding import hidden_sets, hide_answers
from kglib.graph.index import Index
from kglib.graph.sampling import sample_by_weight
from kglib.graph.splits import FactSample
from kglib.hiri.model import PathModel, untrained_paths
from kglib.hiri.regression import fit_elastic_net
from kglib.hiri.settings import HiriSettings
from kglib.hiri.trie import Trie, lengths, reverse
from kglib.hiri.walker import Walker, Workspace
from kglib.hiri.walks import Walk
from kglib.jit import int64, kernel

MOST_EXTRA_NEGATIVES = 100  # a query with several hidden answers gets two more negatives for each


class PathCounts(NamedTuple):
    """The record of each path type."""

    hits: Ints  # int32 [paths]
    totals: Ints  # int32 [paths]
    gain: Floats  # float64 [paths]: hidden answers reached, each worth less the more candidates came with it


class Examples(NamedTuple):
    """Hidden answers and sampled wrong candidates, query after query."""

    probabilities: sparse.csr_matrix  # [rows, paths]
    true: Flags  # [rows]
    offsets: Floats  # [rows]: minus the log of each row's chance to be sampled
    starts: Ints  # [queries + 1]


class Gathered(NamedTuple):
    """What the walks from a slice of an edge type's facts found."""

    counts: PathCounts
    examples: Examples
    features: Floats  # float32 [rows, any]: from `PathTrainer.features_of`


def join_gathered(slices: Sequence[Gathered]) -> Gathered:
    """All in one."""
    counts, examples, features = zip(*slices, strict=True)
    probabilities, true, offsets, starts = zip(*examples, strict=True)
    sizes = np.concatenate([np.diff(own) for own in starts])
    joined = Examples(
        sparse.vstack(probabilities, "csr"), np.concatenate(true), np.concatenate(offsets), starts_of(sizes)
    )
    return Gathered(PathCounts._make(map(sum, zip(*counts, strict=True))), joined, np.concatenate(features))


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
def _count_hidden_links(
    graph: Graph, query: Query, answers: Ints, links: Ints, steps: Ints, counts: PathCounts
) -> None:
    """A direct link that was hidden with its answer is right too, although no walk took it."""
    for path in links:
        for answer in answers:
            if is_hidden(query.hidden, find_edge(graph, query.entity, int64(steps[path, 0]), answer)):
                counts.hits[path] += 1
                counts.totals[path] += 1


@kernel
def _compress(features: Floats) -> tuple[Ints, Ints, Floats]:
    """The size of each row, and the column and value of each entry that is not 0. SciPy takes ten times as long."""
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


class PathTrainer:
    """Learns from a sample of an edge type's facts, each hidden from its own features.

    `discovered` has the path types from the relation's head to its tail. The `fixed` ones are kept in any case.
    """

    feature_count = 0

    def __init__(
        self,
        index: Index,
        edge_type: int,
        discovered: Ints,
        fixed: Ints,
        facts: FactSample,
        settings: HiriSettings,
        workspace: Workspace,
    ) -> None:
        self.index, self.edge_type, self.settings, self.fixed = index, edge_type, settings, fixed
        self.random = index.random(settings.seed, edge_type, "regression")
        self.facts = facts.draw(index, edge_type, self.random, settings.seed)
        steps = reverse(discovered) if is_backward(edge_type) else discovered
        if not settings.paths.own_relation_first:
            steps = steps[steps[:, 0] != edge_type]
        # Few facts cannot tell many paths apart: with more than these, validation ranks get worse.
        self.steps = np.concatenate([fixed, steps[: 150 + len(self.facts[0]) // 2]])
        self.most_kept = min(settings.paths.kept, 30 + len(self.facts[0]) // 3)
        firsts = self.steps[:, 0]
        self._links = np.flatnonzero((lengths(self.steps) == 1) & (firsts != ANY) & (firsts != edge_type))
        self.walker = Walker(index.graph, self.steps, settings.walks, workspace)

    def fit(self, gathered: Gathered) -> tuple[PathModel, Examples | None]:
        """The model, and the examples by the path types that it kept; none if no walk reached an answer."""
        counts, examples, _ = gathered
        if len(examples.true) == 0:
            return untrained_paths(self.fixed), None
        best = len(self.fixed) + np.argsort(-counts.gain[len(self.fixed) :], kind="stable")[: self.most_kept]
        useful = best[(counts.gain[best] > 0) | (counts.hits[best] > 1)]
        kept = np.concatenate([np.arange(len(self.fixed)), np.sort(useful)])
        examples = examples._replace(probabilities=examples.probabilities[:, kept])
        weights, intercept = fit_elastic_net(examples.probabilities, examples.true, self.settings.regression)
        model = PathModel(
            self.steps[kept], counts.hits[kept], counts.totals[kept], weights.astype(np.float32), intercept
        )
        return model, examples

    def search(self, entity: int, answers: Ints) -> Query:
        """Hide some answers of an entity, and find its candidates."""
        twin = self.index.twin(self.edge_type)
        together = self.random.random() < twin.together_share
        query = hide_answers(self.index.graph, entity, self.edge_type, answers, twin.edge_type if together else -1)
        self.walker.begin(query)
        self.walker.walk_paths(query)
        return query

    def sampling_weights(self, reach: Floats) -> Floats:
        """How likely each candidate is to be taken as a negative: the strongly reached ones are the hard ones."""
        return np.sqrt(reach)

    def features_of(self, query: Query, places: Ints) -> Floats:
        """float32 [places, `feature_count`]: what is kept of each example beside its walk probabilities."""
        return np.zeros((len(places), self.feature_count), np.float32)

    def gather(self, taken: slice = ALL) -> Gathered:
        """Walk from a slice of the facts."""
        graph, walker, width = self.index.graph, self.walker, len(self.steps)
        counts = PathCounts(np.zeros(width, np.int32), np.zeros(width, np.int32), np.zeros(width))
        no_rows = np.zeros((0, self.feature_count), np.float32)
        parts = [(*_compress(no_rows), np.zeros(0, np.bool_), np.zeros(0, np.float32), no_rows)]
        hidden_answers = list(hidden_sets(graph, self.edge_type, *self.facts))
        for number in range(len(hidden_answers))[taken]:
            entity, answers = hidden_answers[number]
            query = self.search(entity, answers)
            known, hidden = walker.candidates.known(graph, query), walker.candidates.flag(answers)
            is_new_entity = number == 0 or entity != hidden_answers[number - 1][0]
            reach = _count_paths(walker.walk, walker.trie, known, hidden, counts, is_new_entity)
            if is_new_entity:
                _count_hidden_links(graph, query, answers, self._links, self.steps, counts)
            if not hidden.any():
                continue
            right, weights = np.flatnonzero(hidden), self.sampling_weights(reach)
            weights[known | hidden] = 0
            negatives = self.settings.regression.negatives + min(2 * len(right), MOST_EXTRA_NEGATIVES)
            wrong, offsets = sample_by_weight(weights, negatives, self.random.random())
            places = np.concatenate([right, wrong])
            offsets = np.concatenate([np.zeros(len(right), np.float32), offsets])
            compressed = _compress(walker.path_probabilities(places))
            parts.append((*compressed, hidden[places], offsets, self.features_of(query, places)))
        sizes, columns, values, true, offsets, features = map(np.concatenate, zip(*parts, strict=True))
        probabilities = sparse.csr_matrix((values, columns, starts_of(sizes)), shape=(len(sizes), width))
        starts = starts_of([len(part[0]) for part in parts[1:]])
        return Gathered(counts, Examples(probabilities, true, offsets, starts), features)
