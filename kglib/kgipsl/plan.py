"""What one job asks of the joint stage, in a form that travels to tasks."""

from dataclasses import dataclass
from enum import Enum
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from kglib.arrays import Ints
from kglib.kgipsl.clauses import Clause, Kind
from kglib.kgipsl.facts import Facts, asking_edge_types
from kglib.kgipsl.program import Program
from kglib.kgipsl.settings import StageSettings
from kglib.ranking.stored import ModelView


class Purpose(Enum):
    """What the candidates are."""

    GAPS = "gaps"  # predictions for the whole graph
    QUERIES = "queries"  # the best answers to given queries
    SCORE = "score"  # given triples
    AUDIT = "audit"  # stored facts


class Block(NamedTuple):
    """What is judged together."""

    number: int
    rows: pa.Table  # the candidates
    context: pa.Table  # predictions that rules tie to them, which are not listed
    sample: Ints | None  # the sampled edges, or None for all


@dataclass(frozen=True)
class Plan:
    """The rules in force, and how the candidates are split into blocks that are judged apart."""

    model: ModelView
    settings: StageSettings
    program: Program
    own: list[Clause]
    purpose: Purpose
    asserted: bool = False  # whether someone asserts the candidates: the graph, or named sources
    blocks: int = 1

    @cached_property
    def mined(self) -> list[Clause]:
        """The belief in an assertion has counted all that mined rules know, so they only limit what is accepted."""
        rules = self.program.rules
        if self.asserted:
            kinds = ("functional",) if self.purpose is Purpose.AUDIT else ("functional", "exclusion")
            rules = [rule._replace(weight=0.0) for rule in rules if rule.kind in kinds]
        return [rule.clause() for rule in rules]

    @property
    def has_implications(self) -> bool:
        """Whether a mined rule concludes facts."""
        return any(clause.kind is Kind.IMPLICATION for clause in self.mined)

    @property
    def samples(self) -> bool:
        """Whether some rule is grounded on a sample of the stored facts."""
        return self.settings.joint.sampling.enabled and self.has_implications

    @property
    def context_rules(self) -> list[Clause]:
        """The rules by which predictions that are not among the candidates could move one."""
        if self.asserted or self.purpose is Purpose.GAPS:
            return []
        return [clause for clause in (*self.own, *self.mined) if clause.weight > 0]

    def sampled_among(self, facts: Facts) -> Facts:
        """Those around which stored facts are sampled: the facts of relations that some implication speaks of."""
        names = {name for clause in self.mined if clause.kind is Kind.IMPLICATION for name in clause.relations}
        relations = self.model.graph.open().relations.find_all(pa.array(sorted(names), pa.string()))
        return facts.take(np.isin(facts.relations, relations))

    def blocks_of(self, facts: Facts, edge_types: Ints | None = None) -> Ints:
        """A query's answers share a block, and so do all candidates that the user's rules could tie together."""
        if self.blocks == 1:
            return np.zeros(facts.size, np.int64)
        index = self.model.graph.open()
        edge_types = asking_edge_types(self.model.scorer, facts.relations) if edge_types is None else edge_types
        entities, _ = facts.ends(edge_types)
        ruled = [index.relations.find(name) for clause in self.own for name in clause.relations]
        together = np.isin(facts.relations, ruled) & (self.purpose is not Purpose.AUDIT)
        return np.where(together, 0, index.entities.keys[entities] % self.blocks)
