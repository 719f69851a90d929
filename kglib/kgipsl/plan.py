"""What one job asks of the joint stage, in a form that travels to tasks."""

from dataclasses import dataclass
from enum import Enum
from functools import cached_property

import numpy as np

from kglib.arrays import Flags
from kglib.graph.adjacency import edge_positions
from kglib.graph.edge_types import forward
from kglib.kgipsl.clauses import Clause
from kglib.kgipsl.facts import Facts
from kglib.kgipsl.program import Program
from kglib.kgipsl.rule_set import Relations, RuleSet
from kglib.kgipsl.settings import StageSettings
from kglib.ranking.stored import ModelView
from kglib.schema.stored import SchemaView


class Purpose(Enum):
    """What the candidates are."""

    GAPS = "gaps"  # predictions for the whole graph
    QUERIES = "queries"  # the best answers to given queries
    SCORE = "score"  # given triples
    AUDIT = "audit"  # stored facts


@dataclass(frozen=True)
class Plan:
    """The model and the rules in force."""

    model: ModelView
    settings: StageSettings
    relations: Relations
    program: Program
    own: list[Clause]  # the user's, and the schema's
    schema: SchemaView | None
    purpose: Purpose
    asserted: bool = False  # whether someone asserts the candidates: the graph, or named sources

    @cached_property
    def mined(self) -> list[Clause]:
        """The belief in an assertion has counted all that mined rules know, so they only limit what is accepted."""
        rules = self.program.rules
        if self.asserted:
            kinds = ("functional",) if self.purpose is Purpose.AUDIT else ("functional", "exclusion")
            rules = [rule._replace(weight=0.0) for rule in rules if rule.kind in kinds]
        return [rule.clause() for rule in rules]

    @cached_property
    def rules(self) -> RuleSet:
        """The user's and the mined ones."""
        return RuleSet(self.model.graph.open, [*self.own, *self.mined], self.relations, self.settings, self.refused)

    @property
    def context_rules(self) -> list[Clause]:
        """The rules by which predictions that are not among the candidates could move one."""
        if self.asserted or self.purpose is Purpose.GAPS:
            return []
        return [clause for clause in (*self.own, *self.mined) if clause.weight > 0]

    def refused(self, facts: Facts) -> Flags:
        """The facts that are known to be false: rejected ones, those beyond a closed relation, and violations."""
        refused = self.beyond_closed(facts) | self.model.rejected.contains(*facts)
        if self.schema is not None and facts.size:
            refused |= self.schema.open(self.model.graph.open()).refused(*facts)
        return refused

    def beyond_closed(self, facts: Facts) -> Flags:
        """The facts that a relation of `joint.closed` lacks."""
        flags = np.isin(facts.relations, self.relations.closed)
        heads, relations, tails = facts.take(flags)
        flags[flags] = edge_positions(self.model.graph.open().graph, heads, forward(relations), tails) < 0
        return flags
