"""One check for each kind of rule. A fact breaks a rule given all other known facts, whether it is stored or not.

`broken` answers for many edges at once, given the stored facts. `breach` answers for one, given any, and says why.
"""

from abc import ABC, abstractmethod
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import product
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from kglib.arrays import Flags, Ints
from kglib.graph.adjacency import degrees_of, edge_positions
from kglib.graph.edge_types import backward, forward, inverse, is_backward
from kglib.graph.index import Index
from kglib.graph.wording import Edge, Wording, shorten
from kglib.schema.axioms import is_blank, local_name
from kglib.schema.cycles import StrongComponents, leads_to
from kglib.schema.entity_types import EntityTypes
from kglib.schema.known_facts import KnownFacts
from kglib.schema.rules import Rule, Schema, Step

CITED = 3  # the most facts or types that a sentence names
LONGEST_CLASS_NAME = 40


class Breach(NamedTuple):
    """How a fact breaks a rule."""

    title: str
    describe: Callable[[Wording], str]
    error_kind: str
    rivals: Sequence[Edge] = ()  # known facts without any one of which it would not; none if the fact alone breaks it
    cited: Sequence[Edge] = ()  # other stored facts that show it


@dataclass(frozen=True)
class Context:
    """What checks look things up in."""

    index: Index
    schema: Schema
    types: EntityTypes

    def edge_types(self, steps: Iterable[Step]) -> list[int]:
        """Of those steps that are relations, and not only attributes."""
        relations = self.index.relations
        found = [(relations.find(step.relation), step.backward) for step in steps]
        return [backward(n) if is_back else forward(n) for n, is_back in found if n < len(relations)]

    def members(self, classes: Iterable[str]) -> Ints:
        """The types that make an entity a member of one of the classes."""
        return self.types.and_below(self.types.ids(self.schema.subclasses(classes)))

    def class_text(self, name: str) -> str:
        """A class's label, if it is an entity with one, or else its short name."""
        entities = self.index.entities
        label = entities.labels[number] if (number := entities.find(name)) < len(entities) else ""
        return shorten(label or local_name(name), LONGEST_CLASS_NAME)


class Check(ABC):
    """Checks the edges of a rule's steps."""

    between_facts = False  # whether facts can break it together that do not alone

    def __init__(self, rule: Rule, context: Context) -> None:
        self.rule, self._context, self._graph, self._types = rule, context, context.index.graph, context.types
        self.edge_types = context.edge_types(rule.steps)

    def in_focus(self, sources: Ints) -> Flags:
        """Which sources the rule speaks of."""
        return self._types.have(sources, self._focus) if self.rule.focus else np.ones(len(sources), np.bool_)

    @cached_property
    def _focus(self) -> Ints:
        return self._context.members(self.rule.focus)

    @abstractmethod
    def broken(self, sources: Ints, edge_type: int, targets: Ints) -> Flags:
        """Which edges break the rule, if they are in focus."""

    @abstractmethod
    def breach(self, edge: Edge, known: KnownFacts) -> Breach | None:
        """How one edge does, if it is in focus."""


class TargetCheck(Check):
    """A rule about the target alone."""

    @abstractmethod
    def wrong(self, targets: Ints) -> Flags:
        """Which entities may not be targets."""

    @abstractmethod
    def fault(self, target: int) -> str:
        """What is wrong with one, as the rest of a sentence that begins with its name."""

    def broken(self, sources: Ints, edge_type: int, targets: Ints) -> Flags:
        return self.wrong(targets)

    def breach(self, edge: Edge, known: KnownFacts) -> Breach | None:
        if not self.wrong(np.array([edge.target]))[0]:
            return None
        fault, cited = (
            self.fault(edge.target),
            self._types.facts(edge.target)[:CITED] if self.rule.kind in TYPED else [],
        )
        return Breach(
            self.rule.title, lambda words: f"{words.entity(edge.target)} {fault}", _wrong_end(edge), (), cited
        )


class ClassCheck(TargetCheck):
    """SHACL's class: the target has the class, or one below it."""

    @cached_property
    def _members(self) -> Ints:
        return self._context.members(self.rule.allowed)

    def wrong(self, targets: Ints) -> Flags:
        return ~self._types.have(targets, self._members)

    def fault(self, target: int) -> str:
        own = sorted({self._types.name(number) for number in self._types.of(np.array([target]))[1].tolist()})
        wanted = " or ".join(map(self._context.class_text, self.rule.allowed[:CITED]))
        if not own:
            return f"has no type, and needs {wanted}"
        more = f" and {len(own) - CITED} more" if len(own) > CITED else ""
        return f"is of type {', '.join(map(self._context.class_text, own[:CITED]))}{more}, not {wanted}"


class TypeCheck(ClassCheck):
    """A domain or range. A target that has no type, or only types above the class, may still be a member."""

    @cached_property
    def _above(self) -> Ints:
        return self._types.and_above(self._types.ids(self._context.schema.superclasses(self.rule.allowed)))

    def wrong(self, targets: Ints) -> Flags:
        rows, own = self._types.of(targets)
        has_other = np.bincount(rows[~np.isin(own, self._above)], minlength=len(targets)) > 0
        return has_other & super().wrong(targets)


class NodeKindCheck(TargetCheck):
    """SHACL's node kind. Any name that is no blank node counts as an IRI."""

    def wrong(self, targets: Ints) -> Flags:
        blank = np.asarray(pc.starts_with(self._context.index.entities.names.take(targets), "_:"))
        return np.where(blank, "BlankNode" not in self.rule.allowed, "IRI" not in self.rule.allowed)

    def fault(self, target: int) -> str:
        return "is a blank node" if is_blank(self._context.index.entities.names[target]) else "is a named entity"


class LoopCheck(Check):
    """An irreflexive property."""

    def broken(self, sources: Ints, edge_type: int, targets: Ints) -> Flags:
        return sources == targets

    def breach(self, edge: Edge, known: KnownFacts) -> Breach | None:
        return _loop(self.rule, edge) if edge.source == edge.target else None


class CountCheck(Check):
    """A functional property, or SHACL's maximum count."""

    between_facts = True

    def broken(self, sources: Ints, edge_type: int, targets: Ints) -> Flags:
        others = np.zeros(len(sources), np.int64)
        for own in self.edge_types:
            others += degrees_of(self._graph, sources, own) - (edge_positions(self._graph, sources, own, targets) >= 0)
        # Two edge types may lead to one target, but only a limit of 1 comes with several.
        return others >= self.rule.limit

    def breach(self, edge: Edge, known: KnownFacts) -> Breach | None:
        limit, others = self.rule.limit, {}
        for other in known.edges(edge.source, self.edge_types):
            if other.target != edge.target:
                others[other.target] = other
            if len(others) >= limit:
                break
        if len(others) < limit:
            return None
        rivals = list(others.values())[:limit]
        if limit == 1:
            return _conflict(self.rule.title, edge, rivals[0], "second_value")

        def describe(words: Wording) -> str:
            return f"{words.chain([edge.forward()])} is beyond the {limit} that {words.entity(edge.source)} may have"

        return Breach(self.rule.title, describe, "second_value", rivals)


class ExclusionCheck(Check):
    """An asymmetric property, or two disjoint ones."""

    between_facts = True

    @cached_property
    def other_types(self) -> list[int]:
        """The edge types that may not join the same pair."""
        return self._context.edge_types(self.rule.others)

    def broken(self, sources: Ints, edge_type: int, targets: Ints) -> Flags:
        broken = ((sources == targets) & (inverse(edge_type) in self.other_types)) | (edge_type in self.other_types)
        for other in self.other_types:
            broken |= edge_positions(self._graph, sources, other, targets) >= 0
        return broken

    def breach(self, edge: Edge, known: KnownFacts) -> Breach | None:
        if edge.source == edge.target and inverse(edge.edge_type) in self.other_types:
            return _loop(self.rule, edge)
        if edge.edge_type in self.other_types:
            return Breach(self.rule.title, lambda _: "with its other axioms, no such fact can hold", "wrong_relation")
        for other in self.other_types:
            if (rival := edge._replace(edge_type=other)) in known:
                kind = "reversed" if other == inverse(edge.edge_type) else "wrong_relation"
                return _conflict(self.rule.title, edge, rival, kind)
        return None


class CycleCheck(Check):
    """A transitive property that is irreflexive or asymmetric."""

    between_facts = True

    @cached_property
    def _components(self) -> StrongComponents:
        return StrongComponents(self._context.index, self.edge_types)

    @cached_property
    def _searches_backwards(self) -> bool:
        """A hierarchy has far fewer entities above one than below it."""
        sources = sum(len(self._graph.members(own)) for own in self.edge_types)
        return sources < sum(len(self._graph.members(inverse(own))) for own in self.edge_types)

    def _search(self, source: Ints | int, target: Ints | int) -> tuple:
        """The edge types, start and goal of a search for the rest of a cycle."""
        if self._searches_backwards:
            return [inverse(own) for own in self.edge_types], source, target
        return self.edge_types, target, source

    def broken(self, sources: Ints, edge_type: int, targets: Ints) -> Flags:
        broken = self._components.shared(sources, targets)
        absent = np.flatnonzero(~broken & (edge_positions(self._graph, sources, edge_type, targets) < 0))
        if len(absent):
            edge_types, starts, goals = self._search(sources[absent], targets[absent])
            broken[absent] = leads_to(self._graph, np.array(edge_types), starts, goals)
        return broken

    def breach(self, edge: Edge, known: KnownFacts) -> Breach | None:
        if edge.source == edge.target:
            return _loop(self.rule, edge)
        edge_types, start, goal = self._search(edge.source, edge.target)
        reached_by, waiting = {start: edge}, deque([start])
        while waiting and goal not in reached_by:
            for step in known.edges(waiting.popleft(), edge_types):
                if step.target not in reached_by:
                    reached_by[step.target] = step
                    waiting.append(step.target)
        if goal not in reached_by:
            return None
        chain = [reached_by[goal]]
        while chain[-1].source != start:
            chain.append(reached_by[chain[-1].source])
        cycle = [edge, *([step.reversed() for step in chain] if self._searches_backwards else chain[::-1])]

        def describe(words: Wording) -> str:
            rest = " …" if len(cycle) > CITED else ""
            return f"it closes a cycle of {len(cycle)} facts, {words.chain(cycle[:CITED])}{rest}"

        return Breach(self.rule.title, describe, "reversed", cycle[1:])


class DisjointCheck(Check):
    """All disjoint classes at once, on the facts that give types."""

    between_facts = True

    def __init__(self, rules: Sequence[Rule], context: Context) -> None:
        super().__init__(rules[0], context)
        rules_of: dict[str, set[int]] = defaultdict(set)
        for number, rule in enumerate(rules):
            for name in rule.allowed:
                rules_of[name].add(number)

        @cache
        def classes_of(number: int) -> list[str]:
            names = map(context.types.name, context.types.and_above(np.array([number])).tolist())
            return sorted(context.schema.superclasses(names) & rules_of.keys())

        @cache
        def clash(one: int, other: int) -> str | None:
            pairs = product(classes_of(one), classes_of(other))
            shared = [rules_of[first] & rules_of[second] for first, second in pairs if first != second]
            return rules[min(set().union(*shared))].title if any(shared) else None

        self._clash = clash

    def broken(self, sources: Ints, edge_type: int, targets: Ints) -> Flags:
        rows, others = self._types.of(sources)
        rows, others = np.append(rows, np.arange(len(sources))), np.append(others, targets)
        pairs, places = np.unique(targets[rows] << 32 | others, return_inverse=True)
        clashing = np.array([self._clash(pair >> 32, pair & 0xFFFFFFFF) is not None for pair in pairs.tolist()], bool)
        return np.bincount(rows[clashing[places]], minlength=len(sources)) > 0

    def breach(self, edge: Edge, known: KnownFacts) -> Breach | None:
        for other in [edge.target, *self._types.listed(np.array([edge.source]))[1].tolist()]:
            if title := self._clash(edge.target, other):
                text = f"is of type {self._context.class_text(self._types.name(other))}"
                return Breach(title, lambda words: f"{words.entity(edge.source)} {text}", "wrong_tail")  # noqa: B023
        for rival in known.edges(edge.source, self.edge_types):
            if title := self._clash(edge.target, rival.target):
                return _conflict(title, edge, rival, "wrong_tail")
        return None


class ClosedTypesCheck(Check):
    """An entity has its stored types and those above them, and no others."""

    def broken(self, sources: Ints, edge_type: int, targets: Ints) -> Flags:
        broken = edge_positions(self._graph, sources, edge_type, targets) < 0
        for target in np.unique(targets[broken]).tolist():
            rows = np.flatnonzero(broken & (targets == target))
            broken[rows] = ~self._types.have(sources[rows], self._context.members([self._types.name(target)]))
        return broken

    def breach(self, edge: Edge, known: KnownFacts) -> Breach | None:
        def describe(words: Wording) -> str:
            return f"{words.entity(edge.source)} is not stored as of type {words.entity(edge.target)}"

        broken = self.broken(np.array([edge.source]), edge.edge_type, np.array([edge.target]))[0]
        return Breach(self.rule.title, describe, "wrong_tail") if broken else None


TYPED = ("type", "class")
CHECKS: dict[str, type[Check]] = {
    "type": TypeCheck,
    "class": ClassCheck,
    "node_kind": NodeKindCheck,
    "irreflexive": LoopCheck,
    "max_count": CountCheck,
    "exclusion": ExclusionCheck,
    "acyclic": CycleCheck,
}


def _wrong_end(edge: Edge) -> str:
    return "wrong_head" if is_backward(edge.edge_type) else "wrong_tail"


def _loop(rule: Rule, edge: Edge) -> Breach:
    return Breach(rule.title, lambda words: f"{words.chain([edge.forward()])} links an entity to itself", "wrong_tail")


def _conflict(title: str, edge: Edge, rival: Edge, error_kind: str) -> Breach:
    def describe(words: Wording) -> str:
        return f"{words.chain([edge.forward()])} cannot hold beside {words.chain([rival.forward()])}"

    return Breach(title, describe, error_kind, [rival])
