"""Adds the facts that rules conclude to the targets, since PSL infers only what is listed.

In a round, every block concludes from the values of the round before. So the result does not depend on the blocks.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial

import numpy as np

from kglib.kgipsl.blocks import Block, Blocks, Message
from kglib.kgipsl.clauses import Clause, Kind
from kglib.kgipsl.exchange import Stores
from kglib.kgipsl.fact_store import FactStore
from kglib.kgipsl.facts import distinct_rows, places_in_groups
from kglib.kgipsl.join_order import AnchoredJoin
from kglib.kgipsl.joining import ClauseGrounder
from kglib.kgipsl.rule_set import RuleSet
from kglib.kgipsl.targets import Role, Targets
from kglib.psl.atom_index import UNLISTED
from kglib.psl.instances import SLACK
from kglib.psl.join import Bindings

LEAST_DERIVED = 0.1  # a weighted rule derives no fact less likely than this
MOST_ANSWERS = 10  # that mined rules add to one query


def derive(rules: RuleSet, targets: Blocks, sample: Blocks | None, from_stored_facts: bool) -> Blocks:
    """The targets, with all that follows by the user's rules, and what follows in one step by mined ones.

    The user's rules start from the targets and, if `from_stored_facts`, also from stored facts alone.
    """
    joins = [join for join in rules.joins if join.clause.derives and join.anchor in join.clause.premises]
    own = [join for join in joins if join.clause.kind is Kind.OWN]
    on_stored = [clause for clause in rules.clauses if clause.kind is Kind.OWN and clause.derives and from_stored_facts]
    targets = _until_settled(rules, own, targets, on_stored)
    if mined := [join for join in joins if join.clause.kind is Kind.IMPLICATION]:
        found = Stores.for_joins(rules, mined, targets, sample, only_fresh=False).send(partial(_round, mined, []))
        targets = _until_settled(rules, own, found.map(partial(_with_likeliest, rules)).keep(), [])
    return targets


def merged(block: Block, parts: list[Targets]) -> list[Targets]:
    """A step of `Blocks`: the targets that came home, each once."""
    return [Targets.join(parts).merged(block)]


def sent_home(rules: RuleSet, block: Block, targets: Targets) -> Iterator[Message]:
    """Messages that take each target to its home block."""
    return targets.sent_to(block.of(rules.askers(targets.facts)))


def _until_settled(rules: RuleSet, joins: list[AnchoredJoin], targets: Blocks, on_stored: list[Clause]) -> Blocks:
    while on_stored or (joins and any(targets.collect(lambda _, parts: [parts[0].have(Role.FRESH).any()]))):
        stores = Stores.for_joins(rules, joins, targets, None, only_fresh=True)
        targets, on_stored = stores.send(partial(_round, joins, on_stored)).map(merged).keep(), []
    return targets


def _round(joins: Sequence[AnchoredJoin], on_stored: Sequence[Clause], store: FactStore) -> Iterator[Message]:
    """The block's own targets are sent too, so that Spark's lineage does not grow with the rounds."""
    rules, block = store.rules, store.block
    found: list[Targets] = []
    for join in joins:
        if store.anchors(join).size:
            grounder = ClauseGrounder(store, join.clause)
            found += _conclusions(store, join.clause, grounder, grounder.around(join))
    stored = FactStore(rules, Targets.join([]), block=block)
    for clause in on_stored:
        grounder = ClauseGrounder(stored, clause)
        found += _conclusions(stored, clause, grounder, grounder.on_stored_facts())
    concluded = Targets.join(found).merged(block)
    yield from sent_home(rules, block, concluded.take(~rules.refused(concluded.facts)))
    at_home = store.targets.take(block.owns(rules.askers(store.targets.facts)))
    yield block.number, at_home.marked(Role.FRESH, False)


def _conclusions(
    store: FactStore, clause: Clause, grounder: ClauseGrounder, chunks: Iterable[Bindings]
) -> Iterator[Targets]:
    """The facts that the clause asks for, with the values that would meet it. A mined rule asks only for new ones."""
    for bindings in chunks:
        instances, terms = grounder.instantiate(bindings)
        listed, estimates = terms.targets >= 0, np.zeros(len(terms.rows))
        estimates[listed] = store.targets.values[terms.targets[listed]]
        distances = (instances.constants + np.bincount(terms.rows, terms.coefficients * estimates))[terms.rows]
        supported = terms.coefficients < 0
        needed = np.clip(estimates - distances / np.where(supported, terms.coefficients, -1), 0, 1)
        if clause.hard:  # whatever its premises' values, the accepted facts may need it
            worst = instances.constants + np.bincount(terms.rows, np.maximum(terms.coefficients, 0) * listed)
            kept = (terms.targets == UNLISTED) & (worst[terms.rows] > SLACK)
        else:
            kept = (terms.targets == UNLISTED) & (needed >= LEAST_DERIVED)
        if clause.kind is Kind.OWN:
            kept |= listed & (needed > estimates + SLACK)
        kept &= supported
        yield Targets.of(terms.facts.take(kept), Role.FRESH, values=needed[kept]).merged(store.block)


def _with_likeliest(rules: RuleSet, block: Block, parts: list[Targets]) -> list[Targets]:
    """Like `merged`, but each query gets only a few new answers, since the path model is asked about each."""
    targets = Targets.join(parts).merged(block)
    new = np.flatnonzero(targets.have(Role.FRESH))
    facts, keys = targets.facts.take(new), rules.open_index().entities.keys
    queries = distinct_rows([facts.relations, rules.askers(facts)])[1]
    kept = np.ones(targets.size, np.bool_)
    kept[new] = places_in_groups(queries, -targets.values[new], keys[facts.heads], keys[facts.tails]) < MOST_ANSWERS
    return [targets.take(kept)]
