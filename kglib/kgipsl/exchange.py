"""Brings each block the targets and sampled facts that its joins can reach.

Stored facts need no exchange, since every machine maps the whole graph. A block holds the targets that have an end in
it, and asks other blocks for the groups, an entity's facts of one edge type, to which its joins lead from there.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from kglib.arrays import Ints, distinct, range_positions
from kglib.graph.adjacency import NO_EDGES, edge_origins, edge_ranges
from kglib.graph.edge_types import backward, forward
from kglib.kgipsl.blocks import Block, Blocks, Message, by_block
from kglib.kgipsl.clauses import Kind
from kglib.kgipsl.fact_store import FactStore
from kglib.kgipsl.join_order import HEAD, AnchoredJoin
from kglib.kgipsl.metropolis import both_ways, sample_around
from kglib.kgipsl.rule_set import RuleSet
from kglib.kgipsl.targets import Targets, to_both_ends
from kglib.kgipsl.weights import weights_of
from kglib.psl.join import Bindings, Goal
from kglib.psl.rules import Term

EVERY_ENTITY = 2**32 - 1  # in a group's key, which is its edge type above 32 bits and its entity


class Request(NamedTuple):
    """The groups that a block wants."""

    sender: int
    groups: Ints


class Reply(NamedTuple):
    """Their targets and sampled edges."""

    targets: Targets
    sample: Ints


def at_both_ends(targets: Blocks) -> Blocks:
    """Each target in the blocks of its head and of its tail."""

    def send(block: Block, parts: list[Targets]) -> Iterator[Message]:
        own = Targets.join(parts)
        return ((number, own.take(places)) for number, places in to_both_ends(block, own.heads, own.tails))

    return targets if targets.count == 1 else targets.send(send)


def sampled_edges(rules: RuleSet, targets: Blocks) -> Blocks:
    """The Metropolis sample around the targets that mined implications speak of, each edge in its entity's block."""

    def draw(block: Block, parts: list[Targets]) -> Iterator[Message]:
        index, held, settings = rules.open_index(), Targets.join(parts), rules.settings
        heads, _, tails = held.take(rules.relations_in(rules.implications)[held.relations]).facts
        seeds = np.append(heads[block.owns(heads)], tails[block.owns(tails)])
        edges = both_ways(index.graph, sample_around(weights_of(index), seeds, settings.joint.sampling, settings.seed))
        return ((number, edges[own]) for number, own in by_block(block.of(edge_origins(index.graph, edges)[0])))

    return at_both_ends(targets).send(draw)


@dataclass(frozen=True)
class Stores:
    """A `FactStore` for each block. `send` and `map` are those of `Blocks`, but `work` gets just the store."""

    rules: RuleSet
    only_fresh: bool
    inputs: dict[str, Blocks]  # by the name of `_store`'s parameter; `held` comes first

    @classmethod
    def for_joins(
        cls, rules: RuleSet, joins: Sequence[AnchoredJoin], targets: Blocks, sample: Blocks | None, only_fresh: bool
    ) -> "Stores":
        """With all that the joins need. They start from all targets, or only from the fresh ones."""
        held = {"held": at_both_ends(targets)} | ({} if sample is None else {"sample": sample})
        stores = own = cls(rules, only_fresh, held)
        for _ in range(max((join.exchanges for join in joins), default=0) if targets.count > 1 else 0):
            requests = stores.send(partial(_requests, joins))
            stores = cls(rules, only_fresh, held | {"replies": own.send(_replies, requests)})
        return stores

    def send(self, work: Callable[..., Iterable[Message]], *others: Blocks) -> Blocks:
        """See `Blocks.send`."""
        first, *more = self.inputs.values()
        return first.send(self._on_store(work), *more, *others)

    def map(self, work: Callable[..., Iterable[Any]]) -> Blocks:
        """See `Blocks.map`."""
        first, *more = self.inputs.values()
        return first.map(self._on_store(work), *more)

    def _on_store(self, work: Callable[..., Iterable[Any]]) -> Callable[..., Iterable[Any]]:
        rules, only_fresh, names = self.rules, self.only_fresh, list(self.inputs)  # a task cannot be sent an RDD

        def run(block: Block, *lists: list[Any]) -> Iterable[Any]:
            return work(_store(rules, block, only_fresh, **dict(zip(names, lists, strict=False))), *lists[len(names) :])

        return run


def _store(
    rules: RuleSet,
    block: Block,
    only_fresh: bool,
    held: Sequence[Targets],
    sample: Sequence[Ints] | None = None,
    replies: Sequence[Reply] = (),
) -> FactStore:
    targets = Targets.join([*held, *(reply.targets for reply in replies)])
    targets = targets.take(np.unique(targets.ids, return_index=True)[1])
    if sample is None:
        return FactStore(rules, targets, None, block, only_fresh)
    edges = distinct([NO_EDGES, *sample, *(reply.sample for reply in replies)])
    return FactStore(rules, targets, edges, block, only_fresh)


def _requests(joins: Sequence[AnchoredJoin], store: FactStore) -> Iterator[Message]:
    block = store.block
    groups = np.unique(np.concatenate([NO_EDGES, *(keys for join in joins for keys in _groups_reached(store, join))]))
    entities = groups & EVERY_ENTITY
    everywhere = groups[entities == EVERY_ENTITY]
    wanted = {number: groups[own] for number, own in by_block(block.of(entities))}
    for number in range(block.total):
        keys = np.union1d(wanted.get(number, NO_EDGES), everywhere)
        if len(keys) and number != block.number:
            yield number, Request(block.number, keys)


def _groups_reached(store: FactStore, join: AnchoredJoin) -> Iterator[Ints]:
    """The keys of the groups that the join may read, as far as the store's targets show."""
    if not join.exchanges or not (anchors := store.anchors(join)).size:
        return
    entities: dict[Term, Ints] = dict(zip(join.anchor.terms, map(np.unique, anchors.arguments), strict=True))
    entities |= {term: np.array([store.index.entities.find(term.text)]) for term in join.clause.form.constants}
    followed = {atom.terms[side] for atom, side in join.links if side is not None}
    for atom, side in join.links:
        relation = store.rules.relation_ids[atom.predicate]
        if side is None:
            yield np.array([forward(relation) << 32 | EVERY_ENTITY])
            continue
        start, end = atom.terms[side], atom.terms[1 - side]
        yield (forward(relation) if side == HEAD else backward(relation)) << 32 | entities[start]
        if end in followed and end not in entities:
            goal = Goal(atom.terms, store.facts_of(atom.predicate, sampled=join.clause.kind is Kind.IMPLICATION))
            reached = goal.expand(Bindings(np.arange(len(entities[start])), {start: entities[start]}))
            entities[end] = np.unique(reached.columns[end])


def _replies(store: FactStore, requests: list[Request]) -> Iterator[Message]:
    heads, relations, tails = store.targets.facts
    own = np.flatnonzero(store.block.owns(np.append(heads, tails)))
    keys = np.append(forward(relations) << 32 | heads, backward(relations) << 32 | tails)[own]
    order = np.argsort(keys)
    keys, places = keys[order], own[order] % max(len(heads), 1)
    for sender, groups in requests:
        single = groups & EVERY_ENTITY != EVERY_ENTITY
        first = np.searchsorted(keys, np.where(single, groups, groups - EVERY_ENTITY))
        found = places[range_positions(first, np.searchsorted(keys, groups, side="right"))[1]]
        sample: Ints = NO_EDGES
        if store.sample is not None:
            ranges = edge_ranges(store.index.graph, groups[single] & EVERY_ENTITY, groups[single] >> 32)
            sample = store.sample[range_positions(*np.searchsorted(store.sample, ranges))[1]]
        yield sender, Reply(store.targets.take(found), sample)
