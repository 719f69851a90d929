"""Grounds clauses with the PSL engine's grounder. Joins start from the targets, so the cost follows their number."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from kglib.arrays import Flags, Floats, Ints, starts_of
from kglib.errors import LimitError
from kglib.kgipsl.clauses import Clause, Kind
from kglib.kgipsl.fact_store import FactStore
from kglib.kgipsl.facts import Facts, distinct_rows
from kglib.psl.atom_index import UNLISTED
from kglib.psl.instances import SLACK, Instances, instantiate
from kglib.psl.join import Bindings, Goal, Join
from kglib.psl.rules import Atom, Variable

LEAST_CANDIDATES = 1000  # allowances that follow the number of candidates count at least this many
ROWS_PER_CANDIDATE = 200  # that all mined implications may join together
TERMS_PER_ROW = 4


class Terms(NamedTuple):
    """The facts of some ground rules."""

    rows: Ints  # the ground rule of each
    heads: Ints
    relations: Ints
    tails: Ints
    coefficients: Floats
    targets: Ints  # the target's number, OBSERVED or UNLISTED
    values: Floats  # 0 unless it is stored

    @classmethod
    def join(cls, parts: Iterable["Terms"]) -> "Terms":
        """The parts, one after another."""
        empty = cls(*(np.zeros(0, kind) for kind in (int, int, int, int, float, int, float)))
        return cls(*map(np.concatenate, zip(empty, *parts, strict=True)))

    def take(self, chosen: Ints | Flags) -> "Terms":
        """Some of the terms."""
        return Terms._make(column[chosen] for column in self)

    @property
    def facts(self) -> Facts:
        """The fact of each term."""
        return Facts(self.heads, self.relations, self.tails)


@dataclass(frozen=True)
class Grounding:
    """The distance of each ground rule is its constant plus its row of the matrix times the targets' values."""

    clauses: Sequence[Clause]
    matrix: sparse.csr_array  # [rows, targets]
    constants: Floats  # [rows]
    owners: Ints  # [rows]: the clause of each
    terms: Terms  # sorted by row
    broken: int  # ground hard rules that stored facts break, whatever the targets' values

    def rows_of(self, chosen: Sequence[bool] | Flags) -> Ints:
        """The ground rules of the chosen clauses."""
        return np.flatnonzero(np.array(chosen, np.bool_)[self.owners])


class ClauseGrounder:
    """Grounds one clause. Its joins share an allowance of rows, past which a rule of the user's is refused."""

    def __init__(self, store: FactStore, clause: Clause, max_rows: int) -> None:
        self._store, self._clause, entities = store, clause, store.index.entities
        self._join = Join(entities.names.array, clause.conditions, max_rows=max_rows)
        self._start = Bindings.of({constant: entities.find(constant.text) for constant in clause.form.constants})

    def everywhere(self) -> Iterator[Bindings]:
        """Wherever the premises are stored facts or targets."""
        yield from self._join.extend(self._start, self._premises_beside(None))
        self._check()

    def around(
        self, anchors: list[Atom], targets: Sequence[Atom] = (), max_fan: float = math.inf
    ) -> Iterator[Bindings]:
        """The same, but only where one of the anchors is a target, and so is each atom of `targets`."""
        for anchor in anchors:
            if self._store.targets_of(anchor.predicate).size:
                goals = [*self._premises_beside(anchor), *map(self._among_targets, targets)]
                for bindings in self._join.extend(self._start, [self._among_targets(anchor)]):
                    yield from self._join.extend(bindings, goals, max_fan)
        self._check()

    def instantiate(self, bindings: Bindings) -> tuple[Instances, Terms]:
        """A ground rule for each row, and the facts of them all."""
        store, clause = self._store, self._clause
        indexes = {name: store.facts_of(name, certain=clause.strict) for name in clause.relations}
        instances, parts = instantiate(clause.form, bindings, indexes, self._join), []
        for atom, own in zip(clause.atoms, instances.terms, strict=True):
            relations, (heads, tails) = np.full(len(own.rows), store.relation_id(atom.predicate)), own.arguments
            parts.append(Terms(own.rows, heads, relations, tails, own.coefficients, own.targets, own.values))
        return instances, Terms.join(parts)

    def distinct(self, parts: list[Bindings]) -> Bindings:
        """Each binding of the variables that are not summed over, once."""
        terms = [*self._start.columns, *map(Variable, self._clause.form.variables)]
        columns = {term: np.concatenate([part.columns[term] for part in parts]) for term in terms}
        first = distinct_rows(list(columns.values()))[0]
        return Bindings(first, {term: column[first] for term, column in columns.items()})

    def _among_targets(self, atom: Atom) -> Goal:
        return Goal(atom.terms, self._store.targets_of(atom.predicate))

    def _premises_beside(self, anchor: Atom | None) -> list[Goal]:
        """A sum may be empty, so it is joined only to bind a variable that nothing else does."""
        clause = self._clause
        others = [atom for atom in clause.premises if atom is not anchor]
        bound = {name for atom in clause.premises if atom is anchor or not atom.summed for name in atom.variables}
        needed = [atom for atom in others if not atom.summed or not bound.issuperset(atom.variables)]
        sampled = clause.kind is Kind.IMPLICATION
        return [Goal(atom.terms, self._store.facts_of(atom.predicate, sampled)) for atom in needed]

    def _check(self) -> None:
        if self._join.cut_short and self._clause.kind is not Kind.IMPLICATION:
            raise LimitError(
                f"Grounding {self._clause.title} would join over {self._join.max_rows:,} rows; narrow its body, or "
                "allow it with the setting joint.max_rows."
            )


def allowances(store: FactStore, clauses: Sequence[Clause], max_rows: int) -> list[int]:
    """The rows that each clause may join. Mined implications share one allowance, by their relations' targets."""
    mined = np.array([clause.kind is Kind.IMPLICATION for clause in clauses], np.bool_)
    shares = mined * [sum(store.targets_of(atom.predicate).size for atom in clause.atoms) for clause in clauses]
    total = min(max_rows // TERMS_PER_ROW, ROWS_PER_CANDIDATE * max(store.candidates, LEAST_CANDIDATES))
    return np.where(mined, 1 + total * shares // max(shares.sum(), 1), max_rows).astype(int).tolist()


def ground(store: FactStore, clauses: Sequence[Clause], max_rows: int) -> Grounding:
    """The ground rules that some values of the targets would break."""
    count, sizes, broken = store.targets.size, np.zeros(len(clauses), np.int64), 0
    matrices, parts = [sparse.csr_array((0, count))], []
    constants: list[Floats] = [np.zeros(0)]
    for number, (clause, allowance) in enumerate(zip(clauses, allowances(store, clauses, max_rows), strict=True)):
        grounder = ClauseGrounder(store, clause, allowance)
        if clause.kind is Kind.IMPLICATION:
            chunks = list(grounder.around(clause.premises, targets=clause.conclusions))
        else:
            chunks = list(grounder.around(clause.atoms))
        if not chunks:
            continue
        bindings = grounder.distinct(chunks)
        instances, terms = grounder.instantiate(bindings)
        merged, offsets = instances.merged(count), instances.constants
        if clause.strict:  # where stored facts break it already, the targets must only not make it worse
            unavoidable = np.maximum(offsets + merged.least, 0)
            offsets = offsets - unavoidable
            broken += int((unavoidable > SLACK).sum()) if clause.hard else 0
        kept = (offsets + merged.most > SLACK) & (np.diff(merged.starts) > 0)
        if not clause.hard:  # a weighted rule says nothing where its conclusion was too unlikely to be derived
            kept[terms.rows[terms.targets == UNLISTED]] = False
        terms = terms.take(kept[terms.rows])
        parts.append(terms._replace(rows=sizes.sum() + starts_of(kept)[terms.rows]))
        matrix = sparse.csr_array((merged.coefficients, merged.targets, merged.starts), (bindings.size, count))
        matrices.append(matrix[np.flatnonzero(kept)])
        constants.append(offsets[kept])
        sizes[number] = kept.sum()
    terms, owners = Terms.join(parts), np.arange(len(clauses)).repeat(sizes)
    terms = terms.take(np.argsort(terms.rows, kind="stable"))
    matrix = sparse.csr_array(sparse.vstack(matrices))
    return Grounding(clauses, matrix, np.concatenate(constants), owners, terms, broken)
