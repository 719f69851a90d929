"""Checks facts against all the rules that speak of their relations."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache, cached_property

import numpy as np

from kglib.arrays import Flags, Ints, run_slices
from kglib.graph.edge_types import backward, forward, is_backward, relation_of
from kglib.graph.index import Index
from kglib.graph.wording import Edge
from kglib.schema.checks import CHECKS, Breach, Check, ClosedTypesCheck, Context, DisjointCheck
from kglib.schema.entity_types import EntityTypes
from kglib.schema.known_facts import KnownFacts
from kglib.schema.rules import Rule, Schema, Step, reachable

CLOSED_TYPES = "types are closed"


class Checker:
    """A schema on one machine's index. A rule is prepared when a fact first meets it."""

    def __init__(self, index: Index, schema: Schema, listed_types: Sequence[str] = ()) -> None:
        self.index, self.schema = index, schema
        self.context = Context(index, schema, EntityTypes(index, schema, listed_types))
        self._rules: dict[Step, list[Rule]] = defaultdict(list)
        for rule in schema.rules:
            for step in rule.steps:
                self._rules[step].append(rule)
        self._check = cache(lambda rule: CHECKS[rule.kind](rule, self.context))
        self.checks_of = cache(self._checks_of)

    def _checks_of(self, step: Step) -> list[Check]:
        rules = self._rules.get(step, [])
        checks = [self._check(rule) for rule in rules if rule.kind != "disjoint"]
        if disjoint := [rule for rule in rules if rule.kind == "disjoint"]:
            checks.append(DisjointCheck(disjoint, self.context))
        if step == (self.schema.type_relation, False):
            checks.append(ClosedTypesCheck(Rule("class", CLOSED_TYPES, (step,)), self.context))
        return checks

    def _checks_on(self, edge_type: int) -> list[Check]:
        """None for a relation that the graph lacks, which a user's rule may conclude."""
        if edge_type >= self.index.graph.edge_types:
            return []
        return self.checks_of(Step(self.index.relations.names[relation_of(edge_type)], is_backward(edge_type)))

    def violations(self, heads: Ints, relations: Ints, tails: Ints) -> Iterator[tuple[Check, Ints]]:
        """Each check with the places of the facts that break it, given the other stored facts."""
        order = np.argsort(relations, kind="stable")
        for relation, part in run_slices(relations[order]).items():
            rows = order[part]
            own_heads, own_tails = heads[rows].astype(np.int64), tails[rows].astype(np.int64)
            for sources, edge_type, targets in (
                (own_heads, forward(relation), own_tails),
                (own_tails, backward(relation), own_heads),
            ):
                for check in self._checks_on(edge_type):
                    yield check, rows[check.broken(sources, edge_type, targets) & check.in_focus(sources)]

    def refused(self, heads: Ints, relations: Ints, tails: Ints) -> Flags:
        """Which facts break any rule, given the other stored facts. Of two that conflict, both do."""
        flags = np.zeros(len(heads), np.bool_)
        for _, rows in self.violations(heads, relations, tails):
            flags[rows] = True
        return flags

    def breaches(self, fact: Edge, known: KnownFacts, between_facts_only: bool = False) -> list[Breach]:
        """How one fact breaks each rule that it does. Those that it breaks alone come first."""
        found: dict[str, Breach] = {}
        for edge in (fact, fact.reversed()):
            for check in self._checks_on(edge.edge_type):
                wanted = check.between_facts or not between_facts_only
                if wanted and check.in_focus(np.array([edge.source]))[0] and (breach := check.breach(edge, known)):
                    found.setdefault(breach.title, breach)
        return sorted(found.values(), key=lambda breach: bool(breach.rivals))

    @cached_property
    def groups(self) -> Ints:
        """By relation, and last for any other: a number that those share whose facts can conflict, else -1."""
        linked: dict[str, set[str]] = defaultdict(set)
        for rule in self.schema.rules:
            if CHECKS.get(rule.kind, DisjointCheck).between_facts:
                names = {step.relation for step in (*rule.steps, *rule.others)}
                for name in names:
                    linked[name] |= names
        relations = self.index.relations
        groups = np.full(len(relations) + 1, -1)
        for relation in range(len(relations)):
            if groups[relation] < 0 and relations.names[relation] in linked:
                groups[list(map(relations.find, reachable([relations.names[relation]], linked)))] = relation
        groups[-1] = -1  # `find` gives this place for an attribute
        return groups
