"""Ground rules as arrays, and what can be read off them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from kglib.arrays import Flags, Floats, Ints, owners_of, starts_of
from kglib.jit import inline_kernel, kernel
from kglib.psl.rules import Rule


class GroundRules(NamedTuple):
    """A sparse matrix. The distance of row i is `constants[i]` plus its coefficients times its atoms' values."""

    starts: Ints  # int64 (rows + 1): where each row's terms start
    atoms: Ints  # int32 (terms)
    coefficients: Floats  # float32 (terms)
    constants: Floats  # float64 (rows)
    rules: Ints  # int32 (rows): the rule that each row grounds

    def typed(self) -> "GroundRules":
        """In the types that the kernels are compiled for."""
        return GroundRules._make(np.require(array, kind, ["C", "W"]) for array, kind in zip(self, TYPES, strict=True))


TYPES = (np.int64, np.int32, np.float32, np.float64, np.int32)


class Penalties(NamedTuple):
    """What each rule charges for a distance d: weight × max(0, d), with |d| for an equality, squared or not."""

    weights: Floats  # float64 (rules): infinite for a hard rule
    squared: Flags  # (rules)
    equality: Flags  # (rules)

    @classmethod
    def of(cls, rules: Sequence[Rule]) -> "Penalties":
        """Those of parsed rules."""
        return cls(
            np.array([np.inf if rule.weight is None else rule.weight for rule in rules], np.float64),
            np.array([rule.squared for rule in rules], np.bool_),
            np.array([rule.forms[0].equality for rule in rules], np.bool_),
        )

    def typed(self) -> "Penalties":
        """In the types that the kernels are compiled for."""
        weights = np.array(self.weights, np.float64)
        return Penalties(
            weights, np.array(self.squared, np.bool_) & (weights < np.inf), np.array(self.equality, np.bool_)
        )


def sums_by(places: Ints, parts: Floats, count: int) -> Floats:
    """The sum of the parts at each of `count` places."""
    return np.bincount(places, parts, count).astype(np.float64, copy=False)


def concatenate(parts: Sequence[GroundRules]) -> GroundRules:
    """The parts' rows, one after another."""
    starts = starts_of(np.concatenate([np.diff(part.starts) for part in parts]))
    _, *fields = zip(*parts, strict=True)
    return GroundRules(starts, *map(np.concatenate, fields))


@kernel
def take(rows: GroundRules, chosen: Ints) -> GroundRules:
    """The chosen rows (int64)."""
    starts = np.zeros(len(chosen) + 1, np.int64)
    constants, rules = np.empty(len(chosen), np.float64), np.empty(len(chosen), np.int32)
    for place, row in enumerate(chosen):
        starts[place + 1] = starts[place] + rows.starts[row + 1] - rows.starts[row]
        constants[place], rules[place] = rows.constants[row], rows.rules[row]
    atoms, coefficients = np.empty(starts[-1], np.int32), np.empty(starts[-1], np.float32)
    size = 0
    for row in chosen:
        for term in range(rows.starts[row], rows.starts[row + 1]):
            atoms[size], coefficients[size] = rows.atoms[term], rows.coefficients[term]
            size += 1
    return GroundRules(starts, atoms, coefficients, constants, rules)


@inline_kernel
def distance_of(rows: GroundRules, row: int, values: Floats) -> float:
    """A ground rule's distance from satisfaction; negative if it holds with room to spare."""
    distance = rows.constants[row]
    for term in range(rows.starts[row], rows.starts[row + 1]):
        distance += rows.coefficients[term] * values[rows.atoms[term]]
    return distance


@inline_kernel
def breach_of(penalties: Penalties, rule: int, distance: float) -> float:
    """A ground rule's penalty at weight 1."""
    breach = abs(distance) if penalties.equality[rule] else max(distance, 0.0)
    return breach * breach if penalties.squared[rule] else breach


@kernel
def breaches(rows: GroundRules, penalties: Penalties, values: Floats) -> Floats:
    """Each ground rule's penalty at weight 1."""
    result = np.empty(len(rows.rules))
    for row, rule in enumerate(rows.rules):
        result[row] = breach_of(penalties, rule, distance_of(rows, row, values))
    return result


@inline_kernel
def _root(parents: Ints, atom: int) -> int:
    while parents[atom] != atom:
        parents[atom] = parents[parents[atom]]
        atom = parents[atom]
    return atom


@kernel
def components(starts: Ints, atoms: Ints, atom_count: int) -> Ints:
    """Number the groups of atoms that rows connect, from 0, by union-find."""
    parents = np.arange(atom_count)
    for row in range(len(starts) - 1):
        for term in range(starts[row] + 1, starts[row + 1]):
            left, right = _root(parents, atoms[term - 1]), _root(parents, atoms[term])
            parents[max(left, right)] = min(left, right)
    component, count = np.empty(atom_count, np.int32), 0
    for atom in range(atom_count):
        if parents[atom] == atom:
            component[atom] = count
            count += 1
        else:
            component[atom] = component[parents[atom]]
    return component


def pushes(rows: GroundRules, duals: Floats) -> tuple[Ints, Ints, Floats]:
    """The atom, row and push of each term that acts at an optimum. A positive push raises the atom."""
    owners = owners_of(rows.starts)
    push = -duals[owners] * rows.coefficients
    acting = np.flatnonzero(push)
    return rows.atoms[acting], owners[acting], push[acting]
