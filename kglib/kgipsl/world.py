"""All that rules can speak of: the stored facts, and the atoms, which are the facts whose values are inferred."""

from enum import Enum
from itertools import pairwise

import numpy as np

from kglib.arrays import Flags, Floats, Ints, run_starts
from kglib.graph.adjacency import NO_EDGES
from kglib.graph.index import Index
from kglib.kgipsl.facts import Facts, edge_positions, edge_ranges, spread
from kglib.kgipsl.weights import weights_of

LOW_BITS = 2**32 - 1
SAMPLED_GUESS = 0.5  # two atoms below this make a false conjunction, so a sampled body has one such at most


class Scope(Enum):
    ATOMS = "atoms"
    SAMPLE = "likely atoms and sampled facts"
    ALL = "atoms and stored facts"


class World:
    """An atom that is stored as well, as in an audit, hides the stored fact."""

    def __init__(self, index: Index, candidates: Facts, priors: Floats, sample: Ints | None = None) -> None:
        """The candidates are distinct. `sample` has the sampled edges, sorted and both ways; None keeps all."""
        self.index, self.graph, self.weights, self.sample = index, index.graph, weights_of(index), sample
        self.candidates = candidates.size  # the atoms after these were derived by rules
        self.atoms, self.priors, self.guesses = Facts.join([]), np.zeros(0), np.zeros(0)
        self.new_relations: list[str] = []
        self._numbers: dict[str, int] = {}
        self._by_edge_type: dict[int, tuple[Ints, Ints]] = {}
        self.add(candidates, priors, priors)

    def add(self, facts: Facts, priors: Floats, guesses: Floats) -> None:
        """More atoms. A guess is about the value that one will get, by which its own consequences are weighed."""
        first, self.atoms = self.atoms.size, Facts.join([self.atoms, facts])
        self.priors, self.guesses = np.append(self.priors, priors), np.append(self.guesses, guesses)
        order = np.argsort(facts.relations, kind="stable")
        for start, end in pairwise(run_starts(facts.relations[order])):
            own = order[start:end]
            for backward, (entities, others) in enumerate([(facts.heads, facts.tails), (facts.tails, facts.heads)]):
                edge_type = 2 * int(facts.relations[own[0]]) + backward
                keys, atoms = self._atoms_of(edge_type)
                keys, atoms = np.append(keys, entities[own] << 32 | others[own]), np.append(atoms, first + own)
                by_key = np.argsort(keys)
                self._by_edge_type[edge_type] = keys[by_key], atoms[by_key]

    def relation(self, name: str) -> int:
        """The id of a relation. One that the graph lacks gets a new id."""
        if name not in self._numbers:
            number = self.index.relations.find(name)
            if number == len(self.index.relations):
                number += len(self.new_relations)
                self.new_relations.append(name)
            self._numbers[name] = number
        return self._numbers[name]

    def relation_name(self, number: int, readable: bool = False) -> str:
        relations = self.index.relations
        if number >= len(relations):
            return self.new_relations[number - len(relations)]
        return relations.readable(number) if readable else relations.names[number]

    def _atoms_of(self, edge_type: int) -> tuple[Ints, Ints]:
        return self._by_edge_type.get(edge_type, (NO_EDGES, NO_EDGES))

    def find(self, entities: Ints, edge_type: int, others: Ints) -> Ints:
        """The atom of each pair, or -1."""
        keys, atoms = self._atoms_of(edge_type)
        return _values_at(keys, atoms, entities << 32 | others)

    def holds(self, entities: Ints, edge_type: int, others: Ints, scope: Scope) -> Flags:
        atoms = self.find(entities, edge_type, others)
        found = atoms >= 0
        if scope is Scope.ATOMS:
            return found
        edges = edge_positions(self.graph, entities, edge_type, others)
        if scope is Scope.SAMPLE and self.sample is not None:
            edges = _values_at(self.sample, self.sample, edges)
            found[found] = self.guesses[atoms[found]] >= SAMPLED_GUESS
        return found | (edges >= 0)

    def members(self, edge_type: int, scope: Scope) -> Ints:
        """The entities that may have an answer under an edge type."""
        stored = (
            NO_EDGES if scope is Scope.ATOMS or edge_type >= self.graph.edge_types else self.graph.members(edge_type)
        )
        return np.union1d(self._atoms_of(edge_type)[0] >> 32, stored)

    def ranges(self, entities: Ints, edge_type: int, scope: Scope) -> Ints:
        """int64 [2, 2, entities]: the start and end of each one's answers among the atoms, and among stored facts."""
        among_atoms = np.searchsorted(self._atoms_of(edge_type)[0], [entities << 32, (entities + 1) << 32])
        stored = 0 * among_atoms if scope is Scope.ATOMS else edge_ranges(self.graph, entities, edge_type)
        if scope is Scope.SAMPLE and self.sample is not None:
            stored = np.searchsorted(self.sample, stored)
        return np.array([among_atoms, stored])

    def answers(self, entities: Ints, edge_type: int, scope: Scope) -> tuple[Ints, Ints]:
        """Each answer of the entities, after the place of its entity."""
        (owners, places), (holders, edges) = (spread(*ends) for ends in self.ranges(entities, edge_type, scope))
        sampled = scope is Scope.SAMPLE and self.sample is not None
        stored = self.graph.neighbour[self.sample[edges] if sampled else edges].astype(np.int64)  # type: ignore[index]
        if sampled:
            likely = self.guesses[self._atoms_of(edge_type)[1][places]] >= SAMPLED_GUESS
            owners, places = owners[likely], places[likely]
        shown = self.find(entities[holders], edge_type, stored) < 0
        return np.append(owners, holders[shown]), np.append(
            self._atoms_of(edge_type)[0][places] & LOW_BITS, stored[shown]
        )


def _values_at(keys: Ints, values: Ints, wanted: Ints) -> Ints:
    if len(keys) == 0:
        return np.full(len(wanted), -1)
    places = np.minimum(np.searchsorted(keys, wanted), len(keys) - 1)
    return np.where(keys[places] == wanted, values[places], -1)
