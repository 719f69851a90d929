"""A block's ground rules, in the form in which they travel to the task that solves them."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from kglib.arrays import Flags, Floats, Ints, starts_of
from kglib.graph.adjacency import NO_EDGES
from kglib.kgipsl.clauses import Clause, Kind
from kglib.kgipsl.fact_store import FactStore
from kglib.kgipsl.join_order import AnchoredJoin
from kglib.kgipsl.joining import ClauseGrounder, Terms
from kglib.kgipsl.targets import Role, Targets
from kglib.psl.atom_index import UNLISTED
from kglib.psl.ground_rules import GroundRules, concatenate, take
from kglib.psl.instances import SLACK
from kglib.psl.join import Bindings
from kglib.psl.rules import Variable
from kglib.ranking.acceptance import LEAST_PROBABILITY

NO_RULES = GroundRules._make([[0], [], [], [], []]).typed()
KEY_FACTOR = np.uint64(0x9E3779B97F4A7C15)


class Grounding(NamedTuple):
    """Ground rules with their facts. A rule's number is that of its clause."""

    rows: GroundRules  # a term for each fact; an observed one is part of the constant, and has the coefficient 0
    keys: Ints  # uint64 [rows]: a hash of each mined implication, which several blocks can find; else 0
    facts: Targets

    @classmethod
    def join(cls, parts: Sequence["Grounding"]) -> "Grounding":
        """Each ground rule and each target once. A target is a copy only if it is one in every part."""
        facts, offsets = Targets.join(part.facts for part in parts), starts_of([part.facts.size for part in parts])
        ids = np.where(facts.have(Role.OBSERVED), -1 - np.arange(facts.size), facts.ids)
        _, first, places = np.unique(ids, return_index=True, return_inverse=True)
        is_copy = np.bincount(places, ~facts.have(Role.COPY), len(first)) == 0
        moved = [part.rows._replace(atoms=places[offsets[at] + part.rows.atoms]) for at, part in enumerate(parts)]
        rows = concatenate([NO_RULES, *moved]).typed()
        keys = np.concatenate([np.zeros(0, np.uint64), *(part.keys for part in parts)])
        return cls(rows, keys, facts.take(first).marked(Role.COPY, is_copy)).distinct()

    @property
    def size(self) -> int:
        """The number of ground rules."""
        return len(self.keys)

    def distinct(self) -> "Grounding":
        """Each ground rule once."""
        kept, keyed = self.keys == 0, np.flatnonzero(self.keys)
        kept[keyed[np.unique(self.keys[keyed], return_index=True)[1]]] = True
        return self if kept.all() else self._replace(rows=take(self.rows, np.flatnonzero(kept)), keys=self.keys[kept])

    def subset(self, chosen: Ints, also: Ints = NO_EDGES) -> "Grounding":
        """Some of the ground rules with their facts, and the facts at the places `also`."""
        rows = take(self.rows, chosen)
        used, atoms = np.unique(np.append(rows.atoms, also), return_inverse=True)
        rows = rows._replace(atoms=atoms[: len(rows.atoms)].astype(np.int32))
        return Grounding(rows, self.keys[chosen], self.facts.take(used))

    def rows_of(self, chosen: Sequence[bool] | Flags) -> Ints:
        """The ground rules of the chosen clauses."""
        return np.flatnonzero(np.array(chosen, np.bool_)[self.rows.rules])

    def matrix(self, chosen: Ints) -> sparse.csr_array:
        """[chosen, facts]: a ground rule's distance is its constant plus its row times the facts' values."""
        rows = take(self.rows, chosen)
        shape = len(chosen), self.facts.size
        matrix = sparse.csr_array((rows.coefficients.astype(np.float64), rows.atoms, rows.starts), shape)
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
        return matrix

    def distances(self, values: Floats | Flags) -> Floats:
        """That of each ground rule, at these values of the facts."""
        return self.rows.constants + self.matrix(np.arange(self.size)) @ values


class Bounds(NamedTuple):
    """Between these lies each target's inferred value."""

    lowest: Floats
    highest: Floats

    @classmethod
    def of(cls, store: FactStore) -> "Bounds":
        """A target stays at or below its prior unless some rule raises facts of its relation, and vice versa."""
        priors, relations = store.targets.priors, store.targets.relations
        lowered, raised = store.rules.pushed(-1)[relations], store.rules.pushed(1)[relations]
        return cls(np.where(lowered, 0.0, priors), np.where(raised, 1.0, priors))

    def can_break(self, clause: Clause, constants: Floats, terms: Terms) -> Flags:
        """Which ground rules can move a value or, if they are strict, keep a fact from being accepted."""
        terms = terms.take(terms.targets >= 0)
        rising, highest = terms.coefficients > 0, self.highest[terms.targets]

        def breaks_at(values: Floats | Flags) -> Flags:
            return constants + np.bincount(terms.rows, terms.coefficients * values, len(constants)) > SLACK

        can_move = (clause.weight > 0) & breaks_at(np.where(rising, highest, self.lowest[terms.targets]))
        return can_move | (clause.strict & breaks_at(rising & (highest >= LEAST_PROBABILITY)))


def ground(store: FactStore, screened: bool = True) -> tuple[Grounding, int]:
    """The block's ground rules that some values would break: any values or, if `screened`, those within `Bounds`.

    Also counts the user's ground hard rules that stored facts break whatever the targets' values.
    """
    bounds, parts, broken = Bounds.of(store), [NO_RULES], 0
    keys: list[Ints] = [np.zeros(0, np.uint64)]
    facts, fact_count = [store.targets], store.targets.size
    for join, grounder, bindings in _bindings(store):
        clause, (instances, terms) = join.clause, grounder.instantiate(bindings)
        merged, constants = instances.merged(store.targets.size), instances.constants
        if clause.strict:  # where stored facts break it already, the targets must only not make it worse
            unavoidable = np.maximum(constants + merged.least, 0)
            constants = constants - unavoidable
            broken += int((unavoidable > SLACK).sum()) if clause.hard and not clause.from_schema else 0
        kept = (constants + merged.most > SLACK) & (np.diff(merged.starts) > 0)
        if screened:
            kept &= bounds.can_break(clause, constants, terms)
        if not clause.hard:  # a weighted rule says nothing where its conclusion was too unlikely to be derived
            kept[terms.rows[terms.targets == UNLISTED]] = False
        terms = terms.take(kept[terms.rows])
        terms = terms.take(np.argsort(terms.rows, kind="stable"))
        observed = terms.targets < 0
        atoms = np.where(observed, fact_count + np.cumsum(observed) - 1, terms.targets)
        starts = starts_of(np.bincount(terms.rows, minlength=len(kept))[kept])
        numbers = np.full(kept.sum(), join.number)
        parts.append(GroundRules(starts, atoms, terms.coefficients * ~observed, constants[kept], numbers).typed())
        keys.append(_keys(join, bindings.take(kept)))
        facts.append(Targets.of(terms.facts.take(observed), Role.OBSERVED, terms.values[observed]))
        fact_count += facts[-1].size
    grounding = Grounding(concatenate(parts), np.concatenate(keys), Targets.join(facts)).distinct()
    return grounding.subset(np.arange(grounding.size)), broken


def _bindings(store: FactStore) -> Iterator[tuple[AnchoredJoin, ClauseGrounder, Bindings]]:
    """A ground rule with several targets is left to the join from the first, in whichever block that runs.

    A mined implication is not, since a hub or an unlikely premise may stop that join.
    """
    for join in store.rules.joins:
        if not store.anchors(join).size:
            continue
        clause, grounder = join.clause, ClauseGrounder(store, join.clause)
        earlier = clause.anchors[: [atom is join.anchor for atom in clause.anchors].index(True)]
        for bindings in grounder.around(join):
            if clause.kind is Kind.IMPLICATION:
                bindings = bindings.take(grounder.is_target(clause.conclusions[0], bindings))
            else:
                for atom in earlier:
                    bindings = bindings.take(~grounder.is_target(atom, bindings))
            if bindings.size:
                yield join, grounder, bindings


def _keys(join: AnchoredJoin, bindings: Bindings) -> Ints:
    if join.clause.kind is not Kind.IMPLICATION:
        return np.zeros(bindings.size, np.uint64)
    keys = np.full(bindings.size, join.number + 1, np.uint64)
    for name in join.clause.form.variables:
        keys *= KEY_FACTOR
        keys = (keys ^ (keys >> np.uint64(32))) + bindings.columns[Variable(name)].astype(np.uint64)
    return keys
