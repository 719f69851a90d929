"""The order of the steps that judge facts together: derive, ground, partition, infer, accept.

Each step runs in all blocks at once. No result depends on the number of blocks, beyond the solver's tolerance.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from kglib.arrays import Flags, Floats, Ints
from kglib.kgipsl.accepting import Chooser, Policy, choose_threshold, level_counts, level_of
from kglib.kgipsl.blocks import Block, Blocks, Message
from kglib.kgipsl.causes import Causes, moving_causes, overruling_causes, restated
from kglib.kgipsl.clauses import Kind
from kglib.kgipsl.deriving import derive, merged, sent_home
from kglib.kgipsl.exchange import Stores, at_both_ends, sampled_edges
from kglib.kgipsl.fact_store import FactStore
from kglib.kgipsl.facts import Facts, places_in_groups
from kglib.kgipsl.grounding import Grounding, ground
from kglib.kgipsl.inference import Inference, Inferred
from kglib.kgipsl.partitioning import partition
from kglib.kgipsl.plan import Purpose
from kglib.kgipsl.rule_set import RuleSet
from kglib.kgipsl.targets import Role, Targets, to_both_ends
from kglib.psl.chunks import memory_capacity
from kglib.ranking.acceptance import LEAST_PROBABILITY
from kglib.ranking.gap_budgets import chosen_relations
from kglib.spark.engine import is_local
from kglib.spark.progress import log

TASK_RULES = 4_000_000  # on a cluster; with their facts they take about 2 GB
BYTES_BEYOND_SOLVER = 3  # a ground rule with its facts takes this many times the solver's memory
THRESHOLDS_PER_JOB = 4
MOST_AT_ONE_END = 1000  # each costs a query


class Judged(NamedTuple):
    """The result. A candidate that no outcome names keeps its prior, and is accepted if that reaches the threshold."""

    rules: RuleSet  # by which causes number their clauses, and outcomes their relations
    outcomes: Blocks  # in the blocks of both ends: `Targets`, `Causes`, and counts of broken ground hard rules
    threshold: int


@dataclass(frozen=True)
class Judgement:
    """How one job's candidates are judged."""

    rules: RuleSet
    purpose: Purpose
    probabilities_of: Callable[[Facts], Floats]  # the path model's, for derived facts
    asserted: bool = False

    def judge(self, candidates: Blocks) -> Judged:
        """`candidates` has fresh `Targets`, in any block and any number of times."""
        rules = self.rules
        targets = candidates.send(lambda block, parts: sent_home(rules, block, Targets.join(parts))).map(merged).keep()
        present, counts = zip(*targets.collect(_survey), strict=True)
        names = {rules.relations[number] for number in np.unique(np.concatenate(present)).tolist()}
        if self.purpose is Purpose.GAPS:  # which lists what stored facts alone conclude, too
            names = names.union(*(own.relations for own in rules.clauses if own.kind is Kind.OWN and own.derives))
        narrowed = Judgement(rules.around(names), self.purpose, self.probabilities_of, self.asserted)
        return narrowed._judge(targets, np.sum(counts, axis=0))

    @property
    def _policy(self) -> Policy:
        settings = self.rules.settings.predict
        precision = None if self.purpose is Purpose.AUDIT else settings.precision
        derived = chosen_relations(self.rules.relations, settings) & (self.purpose is Purpose.GAPS)
        return Policy(precision, derived, raised=self.purpose is Purpose.QUERIES)

    def _judge(self, targets: Blocks, counts: Ints) -> Judged:
        rules, policy = self.rules, self._policy
        if not rules.clauses:
            return Judged(rules, targets.map(lambda *_: []), _threshold(rules, policy, counts, []))
        grounded = self._ground(targets)
        groundings = grounded.map(lambda _, pairs: [pairs[0][0]])
        whole, split = partition(groundings, _capacity(rules, targets))
        inference = Inference.of(rules.clauses, rules.settings.psl, self.asserted)
        inferred = [whole.map(lambda _, parts: [inference.infer(Grounding.join(parts))]).keep()]
        chosen_in = [inferred[0].map(lambda _, parts: [parts[0].grounding])]
        if split is not None:
            inferred.append(inference.infer_split(split.map(lambda _, parts: [Grounding.join(parts)]).keep()).keep())
            strict = inferred[1].send(partial(_to_choose_from, rules), count=1)
            chosen_in.append(strict.map(lambda _, parts: [Grounding.join(parts)]).keep())
        threshold = _threshold(rules, policy, counts, chosen_in)
        messages = grounded.parts(lambda _, pairs: [(0, pairs[0][1])])
        everywhere = Block(total=targets.count)
        for blocks in chosen_in:
            messages = messages.union(blocks.parts(partial(_outcomes, rules, policy, threshold, everywhere)))
        for blocks in inferred if rules.settings.predict.evidence else []:
            messages = messages.union(blocks.parts(lambda _, parts: _sent(everywhere, moving_causes(parts[0]))))
        return Judged(rules, Blocks.of_messages(messages, targets.count), threshold)

    def _ground(self, targets: Blocks) -> Blocks:
        """Each block's `Grounding`, and its count of broken ground hard rules."""
        rules, ruled = self.rules, self.rules.relations_in(self.rules.clauses)
        targets = targets.map(lambda _, parts: [parts[0].take(ruled[parts[0].relations])])
        sample = sampled_edges(rules, targets) if rules.samples else None
        if any(clause.derives for clause in rules.clauses):
            targets = derive(rules, targets, sample, from_stored_facts=self.purpose is not Purpose.AUDIT)
            if self.purpose is not Purpose.AUDIT:
                targets = at_both_ends(targets).send(self._with_priors).map(merged).keep()
        grounded = Stores.for_joins(rules, rules.joins, targets, sample, only_fresh=False).map(_grounded).keep()
        if targets.count > 1:
            size = sum(grounded.collect(lambda _, pairs: [pairs[0][0].size]))
            log.info("Joint inference has %s ground rules in %d blocks.", f"{size:,}", targets.count)
        return grounded

    def _with_priors(self, block: Block, parts: list[Targets]) -> Iterator[Message]:
        """Ask the path model about the derived facts that may be listed, or that share an end with a candidate."""
        held = Targets.join(parts)
        facts, priors = held.facts, held.priors.copy()
        wanted = at_home = block.owns(self.rules.askers(facts))
        if self.purpose is not Purpose.GAPS:
            listed = facts.take(held.have(Role.LISTED))
            ends = np.append(listed.heads, listed.tails)
            ends = ends[block.owns(ends)]
            wanted = _strongest_at(held, ends)
        wanted = wanted & held.derived & (facts.relations < len(self.rules.graph_relations.names))
        priors[wanted] = self.probabilities_of(facts.take(wanted))
        return sent_home(self.rules, block, held._replace(priors=priors).take(at_home | wanted))


def _strongest_at(held: Targets, ends: Ints) -> Flags:
    """The derived facts that have one of these ends, but only so many of a hub's."""
    facts, chosen = held.facts, np.zeros(held.size, np.bool_)
    for end, other in ((facts.heads, facts.tails), (facts.tails, facts.heads)):
        near = np.flatnonzero(np.isin(end, ends) & held.derived)
        places = places_in_groups(end[near], -held.values[near], other[near], facts.relations[near])
        chosen[near] |= places < MOST_AT_ONE_END
    return chosen


def _survey(_: Block, parts: list[Targets]) -> Iterator[tuple[Ints, Ints]]:
    [targets] = parts
    yield np.unique(targets.relations), level_counts(targets.priors[targets.have(Role.LISTED)])


def _grounded(store: FactStore) -> list[tuple[Grounding, int]]:
    return [ground(store)]


def _capacity(rules: RuleSet, targets: Blocks) -> int:
    """Consensus is slow, so one machine solves in one task whatever fits in its memory."""
    by_default = memory_capacity() // BYTES_BEYOND_SOLVER if is_local(targets.spark) else TASK_RULES
    return rules.settings.psl.task_rules or by_default


def _to_choose_from(rules: RuleSet, _: Block, parts: list[Inferred]) -> Iterator[Message]:
    """Saying yes or no takes a few passes over the strict rules, so one task does it for all split components."""
    grounding = parts[0].grounding
    rows = grounding.rows_of([clause.strict or clause.restates for clause in rules.clauses])
    yield 0, grounding.subset(rows, also=np.flatnonzero(~grounding.facts.have(Role.OBSERVED | Role.COPY)))


def _threshold(rules: RuleSet, policy: Policy, counts: Ints, chosen_in: list[Blocks]) -> int:
    if policy.precision is None:
        return int(level_of(LEAST_PROBABILITY))

    def summed(measure: Callable[[Chooser], Ints], start: Ints) -> Ints:
        for blocks in chosen_in:
            start = start + np.sum(blocks.collect(lambda _, parts: [measure(Chooser(rules, policy, parts[0]))]), axis=0)
        return start

    def surplus_changes(thresholds: list[int], precision: int) -> list[int]:
        def measure(chooser: Chooser) -> Ints:
            return np.array([chooser.surplus_change(threshold, precision) for threshold in thresholds])

        return summed(measure, np.zeros(len(thresholds), np.int64)).tolist()

    at_once = THRESHOLDS_PER_JOB if any(blocks.spark for blocks in chosen_in) else 1
    return choose_threshold(summed(Chooser.count_change, counts), policy.precision, surplus_changes, at_once)


def _outcomes(
    rules: RuleSet, policy: Policy, threshold: int, receivers: Block, _: Block, parts: list[Grounding]
) -> Iterator[Message]:
    """The targets that are new, or for which the rules changed anything."""
    [grounding] = parts
    facts, accepted = grounding.facts, Chooser(rules, policy, grounding).choose(threshold)
    implied = restated(rules.clauses, grounding)
    changed = facts.derived | implied | (facts.values != facts.priors)
    changed |= accepted.flags != policy.passing(facts, threshold)
    outcomes = facts.marked(Role.ACCEPTED, accepted.flags).marked(Role.IMPLIED, implied).take(changed)
    yield from _sent(receivers, outcomes)
    yield 0, accepted.broken
    if rules.settings.predict.evidence:
        yield from _sent(receivers, overruling_causes(grounding, accepted))


def _sent(receivers: Block, rows: Targets | Causes) -> Iterator[Message]:
    heads, _, tails = rows.facts
    return ((number, rows.take(places)) for number, places in to_both_ends(receivers, heads, tails))
