"""Grounds clauses on a world, and derives the facts that they conclude."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from kglib.arrays import Flags, Floats, Ints, starts_of
from kglib.kgipsl.clauses import SUMMED, Clause, Kind
from kglib.kgipsl.facts import Facts, distinct_rows, edge_positions
from kglib.kgipsl.joining import ROW, Bindings, Join, link_of, select
from kglib.kgipsl.world import Scope, World

LEAST_GUESS = 0.1  # a weighted rule derives no fact less likely than this
LEAST_ROOM = 1000  # mined rules may derive as many facts as there are candidates, or this many
MAX_FAN = 8  # a mined rule derives nothing through a hub: of so many conclusions, none is likely
ROWS_PER_ATOM = 200  # that all mined implications may join together, so that memory follows the candidates
TERMS_PER_ROW = 4
SLACK = 1e-9


class Terms(NamedTuple):
    """The facts of ground rules. One that is neither stored nor an atom has the atom -1 and is not `stored`."""

    rows: Ints
    heads: Ints
    relations: Ints
    tails: Ints
    coefficients: Floats
    atoms: Ints
    stored: Flags
    values: Floats  # of the stored ones

    def take(self, chosen: Ints | Flags) -> "Terms":
        return Terms(*(column[chosen] for column in self))  # type: ignore[arg-type]

    @property
    def facts(self) -> Facts:
        return Facts(self.heads, self.relations, self.tails)


def _join_terms(parts: Sequence[Terms]) -> Terms:
    empty = Terms(*(np.zeros(0, kind) for kind in (int, int, int, int, float, int, bool, float)))
    return Terms(*map(np.concatenate, zip(empty, *parts, strict=True)))


@dataclass(frozen=True)
class Grounding:
    """The distance of each ground rule is its constant plus its row of the matrix times the atoms' values."""

    clauses: Sequence[Clause]
    matrix: sparse.csr_array  # [rows, atoms]
    constants: Floats  # [rows]
    owners: Ints  # [rows]: the clause of each
    terms: Terms  # sorted by row
    broken: int  # ground hard rules that stored facts break, whatever the atoms' values


def _terms(world: World, clause: Clause, rows: Bindings) -> Terms:
    parts = []
    for pattern in clause.patterns:
        link = link_of(world, pattern, Scope.ALL)
        if link.end == SUMMED:
            owners, others = world.answers(rows[link.start], link.edge_type, Scope.ALL)
        else:
            owners, others = np.arange(len(rows[ROW])), rows[link.end]
        entities = rows[link.start][owners]
        atoms, edges = (
            world.find(entities, link.edge_type, others),
            edge_positions(world.graph, entities, link.edge_type, others),
        )
        stored = (atoms < 0) & (edges >= 0)
        values = stored.astype(float)
        if not clause.strict:
            values[stored] = world.weights.confidences(edges[stored])
        coefficients = np.full(len(owners), pattern.coefficient)
        parts.append(Terms(owners, *Facts.of(entities, link.edge_type, others), coefficients, atoms, stored, values))
    return _join_terms(parts)


def _bindings(world: World, clause: Clause, max_rows: int) -> Bindings | None:
    """Each once, of those that touch an atom."""
    join = Join(world, clause, max_rows)
    if clause.kind is Kind.IMPLICATION:
        parts = [rows for anchor in clause.premises for rows in join.around(anchor, clause.conclusions[0])]
    else:
        parts = [rows for anchor in clause.patterns for rows in join.around(anchor)]
    if not parts:
        return None
    rows = {name: np.concatenate([part[name] for part in parts]) for name in sorted(parts[0])}
    return select(rows, distinct_rows(list(rows.values()))[0])


def _allowances(world: World, clauses: Sequence[Clause], max_rows: int) -> list[int]:
    """The rows that each clause may join. Implications share theirs by the atoms of their relations."""
    numbers = [[world.relation(pattern.relation) for pattern in clause.patterns] for clause in clauses]
    atoms = np.bincount(world.atoms.relations, minlength=len(world.index.relations) + len(world.new_relations))
    mined = np.array([clause.kind is Kind.IMPLICATION for clause in clauses], np.bool_)
    shares = mined * [atoms[own].sum() for own in numbers]
    total = min(max_rows // TERMS_PER_ROW, ROWS_PER_ATOM * max(world.candidates, LEAST_ROOM))
    return np.where(mined, 1 + total * shares // max(shares.sum(), 1), max_rows).astype(int).tolist()


def ground(world: World, clauses: Sequence[Clause], max_rows: int) -> Grounding:
    """The ground rules that some values of the atoms would break."""
    parts, sizes = [], np.zeros(len(clauses), np.int64)
    for number, (clause, allowance) in enumerate(zip(clauses, _allowances(world, clauses, max_rows), strict=True)):
        if rows := _bindings(world, clause, allowance):
            terms = _terms(world, clause, rows)
            parts.append(terms._replace(rows=terms.rows + sizes.sum()))
            sizes[number] = len(rows[ROW])
    terms, owners = _join_terms(parts), np.arange(len(clauses)).repeat(sizes)
    constant, strict, hard = np.reshape([(c.constant, c.strict, c.hard) for c in clauses], (-1, 3))[owners].T
    constants = constant + np.bincount(terms.rows, terms.coefficients * terms.values, len(owners))
    open_ = terms.take(terms.atoms >= 0)
    matrix = sparse.csr_array((open_.coefficients, (open_.rows, open_.atoms)), (len(owners), world.atoms.size))
    matrix.eliminate_zeros()
    # Where stored facts break a rule already, the atoms must not make it worse.
    unavoidable = np.maximum(constants + matrix.minimum(0).sum(axis=1), 0) * strict
    constants -= unavoidable
    lacking = np.bincount(terms.rows, (terms.atoms < 0) & ~terms.stored, len(owners)) > 0
    kept = (constants + matrix.maximum(0).sum(axis=1) > SLACK) & (np.diff(matrix.indptr) > 0) & ((hard > 0) | ~lacking)
    terms = terms.take(kept[terms.rows])
    terms = terms._replace(rows=starts_of(kept)[terms.rows]).take(np.argsort(terms.rows, kind="stable"))
    broken = int((unavoidable * hard > SLACK).sum())
    return Grounding(clauses, matrix[np.flatnonzero(kept)], constants[kept], owners[kept], terms, broken)


def _conclusions(world: World, clause: Clause, found: Iterator[Bindings]) -> Iterator[tuple[Facts, Floats]]:
    """The facts that are needed to meet a clause and are unknown so far, each with the value that it would need.

    Where such a fact is an atom already, a rule of the user's raises its guess.
    """
    for rows in found:
        guesses = np.append(world.guesses, 0.0)
        terms, size = _terms(world, clause, rows), len(rows[ROW])
        distances = clause.constant + np.bincount(
            terms.rows, terms.coefficients * (terms.values + guesses[terms.atoms]), size
        )
        worst = terms.coefficients * (terms.values + (terms.atoms >= 0) * (terms.coefficients > 0))
        breakable = clause.constant + np.bincount(terms.rows, worst, size) > SLACK
        if clause.kind is Kind.OWN:
            known = terms.take((terms.atoms >= 0) & (terms.coefficients < 0))
            raised = guesses[known.atoms] - distances[known.rows] / known.coefficients
            np.maximum.at(world.guesses, known.atoms, np.minimum(raised, 1))
        unknown = terms.take((terms.atoms < 0) & ~terms.stored & (terms.coefficients < 0))
        needed = np.clip(distances[unknown.rows] / -unknown.coefficients, 0, 1)
        wanted = breakable[unknown.rows] if clause.hard else needed >= LEAST_GUESS
        yield unknown.facts.take(wanted), needed[wanted]


def _add_likeliest(world: World, found: list[tuple[Facts, Floats]], most: int | None = None) -> int:
    facts, places = Facts.join(facts for facts, _ in found).distinct()
    guesses = np.zeros(facts.size)
    np.maximum.at(guesses, places, np.concatenate([np.zeros(0), *(needed for _, needed in found)]))
    chosen = np.sort(np.argsort(-guesses, kind="stable")[:most])
    world.add(facts.take(chosen), np.zeros(len(chosen)), guesses[chosen])
    return len(chosen)


def derive_mined(world: World, clauses: Sequence[Clause], max_rows: int, allowed: Callable[[Facts], Flags]) -> None:
    """Add the likeliest facts that mined rules conclude, in one step, from candidates."""
    found = []
    for clause, allowance in zip(clauses, _allowances(world, clauses, max_rows), strict=True):
        if clause.kind is not Kind.IMPLICATION:
            continue
        join = Join(world, clause, allowance, MAX_FAN)
        for anchor in clause.premises:
            for facts, needed in _conclusions(world, clause, join.around(anchor)):
                kept = allowed(facts)
                found.append((facts.take(kept), needed[kept]))
    _add_likeliest(world, found, max(world.candidates, LEAST_ROOM))


def derive_own(world: World, clauses: Sequence[Clause], max_rows: int, everywhere: bool) -> None:
    """Add all that follows by the user's rules from the atoms and, if `everywhere`, from stored facts alone."""
    clauses = [clause for clause in clauses if clause.kind is Kind.OWN and clause.conclusions and clause.weight > 0]
    while clauses:
        found: list[tuple[Facts, Floats]] = []
        earlier = world.guesses.copy()
        for clause in clauses:
            join = Join(world, clause, max_rows)
            for rows in [join.everywhere()] if everywhere else map(join.around, clause.premises):
                found += _conclusions(world, clause, rows)
        risen = (world.guesses - earlier > LEAST_GUESS).any()
        if not _add_likeliest(world, found) and not risen:
            return
        everywhere = False
