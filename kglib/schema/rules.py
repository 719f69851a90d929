"""A schema in the graph's own names, whatever language it was written in."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple, TypeVar

Node = TypeVar("Node")
RuleKind = Literal["type", "class", "node_kind", "irreflexive", "max_count", "exclusion", "acyclic", "disjoint"]


class Step(NamedTuple):
    """A relation in one direction. It leads from a fact's source to its target: backwards, from tail to head."""

    relation: str
    backward: bool = False

    def reversed(self) -> "Step":
        """The same relation in the other direction."""
        return Step(self.relation, not self.backward)


@dataclass(frozen=True)
class Rule:
    """A constraint on the facts of some steps: a property's own, and those that entail them.

    | kind | holds if |
    | --- | --- |
    | type | the target has no type that conflicts with `allowed`, as under RDFS and OWL |
    | class | the target has one of the classes `allowed`, as under SHACL |
    | node_kind | the target is one of `allowed`: IRI, BlankNode or Literal |
    | irreflexive | the target is not the source |
    | max_count | a source has at most `limit` targets |
    | exclusion | no step of `others` leads from the source to the same target |
    | acyclic | no chain of the steps leads back to its start |
    | disjoint | no entity has two of the classes `allowed` |
    """

    kind: RuleKind
    title: str = field(compare=False)  # the axiom, briefly
    steps: tuple[Step, ...]
    allowed: tuple[str, ...] = ()
    limit: int = 1
    others: tuple[Step, ...] = ()
    focus: tuple[str, ...] = ()  # if any, only sources of one of these classes are constrained


class Implication(NamedTuple):
    """A chain of steps entails a fact of `relation` between its ends."""

    title: str
    chain: tuple[Step, ...]
    relation: str


@dataclass(frozen=True)
class Schema:
    """All that is checked, as it is stored with a graph."""

    rules: list[Rule]
    implications: list[Implication] = field(default_factory=list)
    parents: dict[str, list[str]] = field(default_factory=dict)  # the direct superclasses of each class
    type_relation: str | None = None
    listed_types: list[str] = field(default_factory=list)  # the types that entities have other than by facts

    def superclasses(self, classes: Iterable[str]) -> set[str]:
        """The classes and all above them."""
        return reachable(classes, self.parents)

    def subclasses(self, classes: Iterable[str]) -> set[str]:
        """The classes and all below them."""
        return reachable(classes, self._children)

    @cached_property
    def _children(self) -> dict[str, list[str]]:
        children = defaultdict(list)
        for child, parents in self.parents.items():
            for parent in parents:
                children[parent].append(child)
        return children


def reachable(starts: Iterable[Node], links: Mapping[Node, Iterable[Node]]) -> set[Node]:
    """The starts, and all that chains of links lead to."""
    found = set(starts)
    waiting = list(found)
    while waiting:
        fresh = set(links.get(waiting.pop(), ())) - found
        found |= fresh
        waiting += fresh
    return found
