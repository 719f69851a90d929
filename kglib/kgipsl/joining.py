"""Joins a clause's atoms with the PSL engine's grounder. Joins start from targets, so the cost follows their number."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from kglib.arrays import Flags, Floats, Ints
from kglib.errors import LimitError
from kglib.graph.adjacency import edge_positions
from kglib.graph.edge_types import forward
from kglib.kgipsl.clauses import Clause, Kind
from kglib.kgipsl.fact_store import FactStore
from kglib.kgipsl.facts import Facts, distinct_rows
from kglib.kgipsl.join_order import AnchoredJoin
from kglib.psl import instances as engine
from kglib.psl.atom_index import OBSERVED, AtomTable
from kglib.psl.join import Bindings, Goal, Join
from kglib.psl.rules import Atom, Variable

MAX_FAN = 8  # a mined rule is not followed through a hub: of so many conclusions, none is likely


class Terms(NamedTuple):
    """The facts of some ground rules."""

    rows: Ints  # the ground rule of each
    heads: Ints
    relations: Ints
    tails: Ints
    coefficients: Floats
    targets: Ints  # the target's place in the store, OBSERVED or UNLISTED
    values: Floats  # 0 unless it is stored

    def take(self, chosen: Ints | Flags) -> "Terms":
        """Some of the terms."""
        return Terms._make(column[chosen] for column in self)

    @property
    def facts(self) -> Facts:
        """The fact of each term."""
        return Facts(self.heads, self.relations, self.tails)


class ClauseGrounder:
    """Joins one clause in one block. A rule of the user's is refused if that takes too many rows."""

    def __init__(self, store: FactStore, clause: Clause) -> None:
        self._store, self._clause, entities = store, clause, store.index.entities
        self._join = Join(entities.names.array, clause.conditions)
        if clause.kind is Kind.OWN:
            self._join.max_rows = store.rules.settings.joint.max_rows
        self._start = Bindings.of({constant: entities.find(constant.text) for constant in clause.form.constants})

    def on_stored_facts(self) -> Iterator[Bindings]:
        """This block's part of the places where the premises hold, in a store without targets."""
        first = next((atom for atom in self._clause.premises if not atom.summed), None)
        if first is not None:
            own = self._store.facts_of(first.predicate).stored_in(self._store.block)
            yield from self._distinct(self._from(first, own))
        elif self._store.block.number == 0:
            yield from self._distinct(self._join.extend(self._start, self._premises_beside(None)))
        self._check()

    def around(self, join: AnchoredJoin) -> Iterator[Bindings]:
        """Where the anchor is one of this block's targets, and the premises are stored facts or targets."""
        anchors = self._store.anchors(join)
        if self._clause.kind is Kind.IMPLICATION:
            goals = [self._among_facts(atom) for atom, _ in join.links if atom in self._clause.premises]
            yield from self._in_order(self._join.extend(self._start, [Goal(join.anchor.terms, anchors)]), goals)
        else:
            yield from self._distinct(self._from(join.anchor, anchors))
        self._check()

    def is_target(self, atom: Atom, bindings: Bindings) -> Flags:
        """Where the atom is a target or, if it is a sum, holds one."""
        return Goal(atom.terms, self._store.targets_of(atom.predicate)).match(bindings).counts > 0

    def instantiate(self, bindings: Bindings) -> tuple[engine.Instances, Terms]:
        """A ground rule for each row, and the facts of them all."""
        store, clause = self._store, self._clause
        indexes = {name: store.facts_of(name, certain=clause.strict) for name in clause.relations}
        instances, parts = engine.instantiate(clause.form, bindings, indexes, self._join), []
        for atom, own in zip(clause.atoms, instances.terms, strict=True):
            relations, (heads, tails) = np.full(len(own.rows), store.rules.relation_ids[atom.predicate]), own.arguments
            if atom in clause.observed:
                hidden = (own.targets >= 0) & (edge_positions(store.index.graph, heads, forward(relations), tails) >= 0)
                own.targets[:], own.values[hidden] = OBSERVED, 1
                instances.constants[:] += np.bincount(own.rows, own.coefficients * hidden, bindings.size)
            parts.append(Terms(own.rows, heads, relations, tails, own.coefficients, own.targets, own.values))
        return instances, Terms._make(map(np.concatenate, zip(*parts, strict=True)))

    def _from(self, anchor: Atom, anchors: AtomTable) -> Iterator[Bindings]:
        goals = self._premises_beside(anchor)
        for bindings in self._join.extend(self._start, [Goal(anchor.terms, anchors)]):
            yield from self._join.extend(bindings, goals)

    def _in_order(self, chunks: Iterable[Bindings], goals: Sequence[Goal]) -> Iterator[Bindings]:
        """Which hubs a join meets depends on its order, so that must not be chosen by each block's counts."""
        for bindings in chunks:
            if goals:
                yield from self._in_order(self._join.extend(bindings, goals[:1], MAX_FAN), goals[1:])
            else:
                yield bindings

    def _distinct(self, chunks: Iterator[Bindings]) -> Iterator[Bindings]:
        """Each binding of the variables that are not summed over, once."""
        if not any(atom.summed for atom in self._clause.atoms):
            yield from chunks
        elif parts := list(chunks):
            terms = [*self._start.columns, *map(Variable, self._clause.form.variables)]
            columns = {term: np.concatenate([part.columns[term] for part in parts]) for term in terms}
            first = distinct_rows(list(columns.values()))[0]
            yield Bindings(first, {term: column[first] for term, column in columns.items()})

    def _among_facts(self, atom: Atom) -> Goal:
        return Goal(atom.terms, self._store.facts_of(atom.predicate, sampled=self._clause.kind is Kind.IMPLICATION))

    def _premises_beside(self, anchor: Atom | None) -> list[Goal]:
        """A sum may be empty, so it is joined only to bind a variable that nothing else does."""
        clause = self._clause
        others = [atom for atom in clause.premises if atom is not anchor]
        bound = {name for atom in clause.premises if atom is anchor or not atom.summed for name in atom.variables}
        return [self._among_facts(atom) for atom in others if not atom.summed or not bound.issuperset(atom.variables)]

    def _check(self) -> None:
        if self._join.cut_short:
            raise LimitError(
                f"Grounding {self._clause.title} would join over {self._join.max_rows:,} rows in one task; narrow its "
                "body, make more tasks with a lower joint.block, or allow it with joint.max_rows."
            )
