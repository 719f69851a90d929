"""The clauses in force, with all that a task needs to ground them."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress

import numpy as np
import pyarrow as pa

from kglib.arrays import Flags, Ints
from kglib.graph.index import Index
from kglib.graph.statistics import MORE_TAILS
from kglib.kgipsl.clauses import Clause, Kind, connected_to
from kglib.kgipsl.facts import Facts
from kglib.kgipsl.join_order import AnchoredJoin, joins_of
from kglib.kgipsl.settings import StageSettings
from kglib.ranking.gap_budgets import matching_relations


@dataclass(frozen=True)
class Relations:
    """What rules need to know of a graph's relations."""

    names: list[str]  # by id
    asked_by_tail: frozenset[str] = frozenset()  # those with fewer heads to a tail than tails to a head
    closed: tuple[int, ...] = ()  # the ids of those that `joint.closed` names

    @classmethod
    def of(cls, table: pa.Table, settings: StageSettings) -> "Relations":
        """From `StoredGraph.relations`."""
        names, by_tail = table["name"].to_pylist(), table["tails"].to_numpy() > MORE_TAILS * table["heads"].to_numpy()
        closed = np.flatnonzero(matching_relations(names, settings.joint.closed))
        return cls(names, frozenset(compress(names, by_tail)), tuple(closed.tolist()))

    @cached_property
    def ids(self) -> dict[str, int]:
        """The id of each name. Training makes a `RuleSet` for each relation, and they all share it."""
        return {name: number for number, name in enumerate(self.names)}

    @cached_property
    def is_asked_by_tail(self) -> Flags:
        """By id."""
        return np.array([name in self.asked_by_tail for name in self.names], np.bool_)


def nothing_refused(facts: Facts) -> Flags:
    """For a `RuleSet` in which any fact may be true."""
    return np.zeros(facts.size, np.bool_)


@dataclass(frozen=True)
class RuleSet:
    """It travels to tasks, and opens the graph there."""

    open_index: Callable[[], Index]
    clauses: Sequence[Clause]
    graph_relations: Relations
    settings: StageSettings
    refused: Callable[[Facts], Flags] = nothing_refused  # the facts that no rule may conclude

    @cached_property
    def relations(self) -> list[str]:
        """The names by id. Those that only rules conclude follow the graph's."""
        return self.graph_relations.names + self._new_relations if self._new_relations else self.graph_relations.names

    @cached_property
    def _new_relations(self) -> list[str]:
        named = {name for clause in self.clauses for name in clause.relations}
        return sorted(name for name in named if name not in self.graph_relations.ids)

    @cached_property
    def relation_ids(self) -> dict[str, int]:
        """The id of each name."""
        ids = self.graph_relations.ids
        new_ids = {name: number for number, name in enumerate(self._new_relations, len(ids))}
        return ids | new_ids if new_ids else ids

    @cached_property
    def joins(self) -> list[AnchoredJoin]:
        """Those of all clauses, in order."""
        asked_by_tail = self.graph_relations.asked_by_tail
        return [join for at, clause in enumerate(self.clauses) for join in joins_of(at, clause, asked_by_tail)]

    @cached_property
    def implications(self) -> list[Clause]:
        """The mined rules that conclude facts."""
        return [clause for clause in self.clauses if clause.kind is Kind.IMPLICATION]

    @property
    def samples(self) -> bool:
        """Whether some rule is grounded on a sample of the stored facts."""
        return self.settings.joint.sampling.enabled and bool(self.implications)

    def flags(self, names: Collection[str]) -> Flags:
        """By relation id, whether it is among these."""
        flags = np.zeros(len(self.relations), np.bool_)
        flags[[self.relation_ids[name] for name in names if name in self.relation_ids]] = True
        return flags

    def relations_in(self, clauses: Sequence[Clause]) -> Flags:
        """By relation id, whether one of the clauses speaks of it."""
        return self.flags({name for clause in clauses for name in clause.relations})

    def pushed(self, direction: int) -> Flags:
        """By relation id, whether some rule can raise its facts (1), or lower them (-1)."""
        weighted = (clause for clause in self.clauses if clause.weight > 0)
        parts = (part for clause in weighted for part in clause.parts if part[1] not in clause.observed)
        return self.flags({atom.predicate for coefficient, atom in parts if coefficient * direction < 0})

    def askers(self, facts: Facts) -> Ints:
        """The end of each fact that has fewer such facts as a rule. That entity's block is the fact's home."""
        return np.where(self._asked_by_tail[facts.relations], facts.tails, facts.heads)

    @cached_property
    def _asked_by_tail(self) -> Flags:
        return np.pad(self.graph_relations.is_asked_by_tail, (0, len(self._new_relations)))

    def around(self, relations: set[str]) -> "RuleSet":
        """Without the clauses that cannot affect facts of these relations."""
        return replace(self, clauses=connected_to(relations, self.clauses))
