"""The facts that rules are grounded on: the stored ones, read in place from the graph's index, and the targets."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kglib.arrays import Floats, Ints, range_positions, starts_of
from kglib.graph.adjacency import NO_EDGES, edge_positions, edge_ranges
from kglib.graph.edge_types import backward, forward
from kglib.graph.index import Index
from kglib.kgipsl.blocks import Block, by_block
from kglib.kgipsl.join_order import AnchoredJoin
from kglib.kgipsl.rule_set import RuleSet
from kglib.kgipsl.targets import Role, Targets
from kglib.kgipsl.weights import weights_of
from kglib.psl.atom_index import OBSERVED, UNLISTED, Arguments, AtomTable, Matches

LEAST_SAMPLED = 0.5  # two targets below this make a false conjunction, so a sampled body has one such at most
ONLY_BLOCK = Block()


class FactStore:
    """What one block sees. A target that is stored as well, as in an audit, hides the stored fact."""

    def __init__(
        self,
        rules: RuleSet,
        targets: Targets,
        sample: Ints | None = None,
        block: Block = ONLY_BLOCK,
        only_fresh: bool = False,
    ) -> None:
        """The targets are distinct. `sample` has the sampled edges, sorted; None keeps all."""
        self.rules, self.index, self.block = rules, rules.open_index(), block
        self.targets, self.sample = targets, sample
        self._refused = targets.have(Role.REFUSED)
        self._starts_joins = ~self._refused & (targets.have(Role.FRESH) if only_fresh else True)
        self._by_relation = dict(by_block(targets.relations))
        self._tables: dict[str, AtomTable] = {}
        self._facts: dict[tuple[str, bool, bool], RelationIndex] = {}

    def anchors(self, join: AnchoredJoin) -> AtomTable:
        """The targets from which this block starts the join."""
        table = self.targets_of(join.anchor.predicate)
        return table.where(self._starts_joins[table.targets] & self.block.owns(table.arguments[join.side]))

    def targets_of(self, relation: str) -> AtomTable:
        """The targets of one relation, but for the refused ones."""
        return self._table(relation).possible

    def facts_of(self, relation: str, sampled: bool = False, certain: bool = False) -> "RelationIndex":
        """The targets and stored facts of one relation; if `sampled`, the likely targets and the sampled facts."""
        if (key := (relation, sampled, certain)) not in self._facts:
            number, targets = self.rules.relation_ids[relation], self.targets_of(relation)
            sample, (heads, tails) = self.sample if sampled else None, targets.arguments
            listed = edge_positions(self.index.graph, heads, forward(number), tails) < 0
            if sample is not None:
                listed &= self.targets.values[targets.targets] >= LEAST_SAMPLED
            unstored = targets.where(listed)
            self._facts[key] = RelationIndex(self.index, number, self._table(relation), unstored, sample, certain)
        return self._facts[key]

    def _table(self, relation: str) -> AtomTable:
        """A refused target is observed to be false."""
        if relation not in self._tables:
            own = self._by_relation.get(self.rules.relation_ids[relation], NO_EDGES)
            ends = np.array([self.targets.heads[own], self.targets.tails[own]], np.int64)
            self._tables[relation] = AtomTable(ends, np.where(self._refused[own], OBSERVED, own), np.zeros(len(own)))
        return self._tables[relation]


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
        stored = (targets == UNLISTED) & (edges >= 0)
        targets[stored] = OBSERVED
        values[stored] = 1.0 if self.certain else weights_of(self.index).confidences(edges[stored])
        return targets, values

    def stored_in(self, block: Block) -> AtomTable:
        """The stored facts whose heads belong to the block."""
        heads = self._heads()
        heads = heads[block.owns(heads)]
        matches = self._match_stored([heads, None], len(heads))
        return AtomTable(matches.pick(*range_positions(np.zeros_like(matches.counts), matches.counts)))

    def _heads(self) -> Ints:
        in_graph = self.relation < len(self.index.relations)
        return np.array(self.index.graph.members(forward(self.relation)) if in_graph else [], np.int64)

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
        heads = self._heads()
        by_head = self._match_stored([heads, None], len(heads))
        starts = starts_of(by_head.counts)

        def pick(_: Ints, offsets: Ints) -> Ints:
            owners = np.searchsorted(starts, offsets, side="right") - 1
            return by_head.pick(owners, offsets - starts[owners])

        return Matches(np.full(rows, starts[-1]), pick)
