"""The facts that rules are grounded on: the stored ones, read in place from the graph's index, and the targets.

A target is a fact whose value is inferred: a candidate, or a fact that a rule derived.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kglib.arrays import Floats, Ints, starts_of
from kglib.graph.adjacency import edge_positions, edge_ranges
from kglib.graph.edge_types import backward, forward
from kglib.graph.index import Index
from kglib.kgipsl.facts import Facts
from kglib.kgipsl.weights import weights_of
from kglib.psl.atom_index import OBSERVED, Arguments, AtomTable, Matches

LEAST_SAMPLED = 0.5  # two targets below this make a false conjunction, so a sampled body has one such at most


class FactStore:
    """A target that is stored as well, as in an audit, hides the stored fact."""

    def __init__(self, index: Index, candidates: Facts, priors: Floats, sample: Ints | None = None) -> None:
        """The candidates are distinct. `sample` has the sampled edges, sorted and both ways; None keeps all."""
        self.index, self.sample = index, sample
        self.candidates = candidates.size  # the targets after these were derived by rules
        self.targets, self.priors = candidates, priors.copy()
        self.estimates = priors.copy()  # about the value that each will get, by which its consequences are weighed
        self.relation_names: list[str] = index.relations.names.array.to_pylist()
        self._relation_ids = {name: number for number, name in enumerate(self.relation_names)}
        self._targets: dict[str, AtomTable] = {}
        self._facts: dict[tuple[str, bool, bool], RelationIndex] = {}

    def add(self, facts: Facts, estimates: Floats) -> None:
        """More targets, with the prior 0."""
        self.targets = Facts.join([self.targets, facts])
        self.priors, self.estimates = np.append(self.priors, np.zeros(facts.size)), np.append(self.estimates, estimates)
        self._targets, self._facts = {}, {}

    def relation_id(self, name: str) -> int:
        """A relation that the graph lacks gets a new id."""
        if name not in self._relation_ids:
            self._relation_ids[name] = len(self.relation_names)
            self.relation_names.append(name)
        return self._relation_ids[name]

    def targets_of(self, relation: str) -> AtomTable:
        """The targets of one relation."""
        if relation not in self._targets:
            own = np.flatnonzero(self.targets.relations == self.relation_id(relation))
            ends = np.array([self.targets.heads[own], self.targets.tails[own]])
            self._targets[relation] = AtomTable(ends, own, np.zeros(len(own)))
        return self._targets[relation]

    def facts_of(self, relation: str, sampled: bool = False, certain: bool = False) -> "RelationIndex":
        """The targets and stored facts of one relation; if `sampled`, the likely targets and the sampled facts."""
        if (key := (relation, sampled, certain)) not in self._facts:
            number, targets = self.relation_id(relation), self.targets_of(relation)
            sample, (heads, tails) = self.sample if sampled else None, targets.arguments
            listed = edge_positions(self.index.graph, heads, forward(number), tails) < 0
            if sample is not None:
                listed &= self.estimates[targets.targets] >= LEAST_SAMPLED
            self._facts[key] = RelationIndex(self.index, number, targets, targets.where(listed), sample, certain)
        return self._facts[key]


@dataclass(frozen=True)
class RelationIndex:
    """One relation as the grounder's `AtomIndex`."""

    index: Index
    relation: int
    targets: AtomTable
    unstored: AtomTable  # the targets that `match` lists beside the stored facts
    sample: Ints | None  # the only edges that `match` lists
    certain: bool  # whether a stored fact has the value 1, whatever its confidence

    def match(self, arguments: Arguments, rows: int) -> Matches:
        """Each row's matches among the targets, and then among the stored facts."""
        targets, stored = self.unstored.match(arguments, rows), self._match_stored(arguments, rows)

        def pick(owners: Ints, offsets: Ints) -> Ints:
            beyond, ends = offsets - targets.counts[owners], np.empty((2, len(owners)), np.int64)
            ends[:, beyond < 0] = targets.pick(owners[beyond < 0], offsets[beyond < 0])
            ends[:, beyond >= 0] = stored.pick(owners[beyond >= 0], beyond[beyond >= 0])
            return ends

        return Matches(targets.counts + stored.counts, pick)

    def look_up(self, arguments: Sequence[Ints]) -> tuple[Ints, Floats]:
        """See `AtomIndex`."""
        targets, values = self.targets.look_up(arguments)
        edges = edge_positions(self.index.graph, arguments[0], forward(self.relation), arguments[1])
        stored = (targets < 0) & (edges >= 0)
        targets[stored] = OBSERVED
        values[stored] = 1.0 if self.certain else weights_of(self.index).confidences(edges[stored])
        return targets, values

    def _match_stored(self, arguments: Arguments, rows: int) -> Matches:
        graph, (heads, tails) = self.index.graph, arguments
        if heads is None and tails is None:
            return self._match_everywhere(rows)
        entities, edge_type = (tails, backward(self.relation)) if heads is None else (heads, forward(self.relation))
        assert entities is not None
        if heads is None or tails is None:
            first, last = edge_ranges(graph, entities, edge_type)
        else:
            first = edge_positions(graph, heads, edge_type, tails)
            last = first + (first >= 0)
        if self.sample is not None:
            first, last = np.searchsorted(self.sample, [first, last])

        def pick(owners: Ints, offsets: Ints) -> Ints:
            places = first[owners] + offsets
            ends = [entities[owners], graph.neighbour[places if self.sample is None else self.sample[places]]]
            return np.array(ends[::-1] if heads is None else ends, np.int64)

        return Matches(last - first, pick)

    def _match_everywhere(self, rows: int) -> Matches:
        in_graph = self.relation < len(self.index.relations)
        heads = np.array(self.index.graph.members(forward(self.relation)) if in_graph else [], np.int64)
        by_head = self._match_stored([heads, None], len(heads))
        starts = starts_of(by_head.counts)

        def pick(_: Ints, offsets: Ints) -> Ints:
            owners = np.searchsorted(starts, offsets, side="right") - 1
            return by_head.pick(owners, offsets - starts[owners])

        return Matches(np.full(rows, starts[-1]), pick)
