"""Adds the facts that rules conclude to the targets, since PSL infers only what is listed."""

from collections.abc import Callable, Sequence

import numpy as np

from kglib.arrays import Flags, Floats
from kglib.kgipsl.clauses import Clause, Kind
from kglib.kgipsl.fact_store import FactStore
from kglib.kgipsl.facts import Facts
from kglib.kgipsl.grounding import LEAST_CANDIDATES, ClauseGrounder, allowances
from kglib.psl.atom_index import UNLISTED
from kglib.psl.instances import SLACK
from kglib.psl.join import Bindings

LEAST_DERIVED = 0.1  # a weighted rule derives no fact less likely than this
MAX_FAN = 8  # a mined rule derives nothing through a hub: of so many conclusions, none is likely
Conclusions = tuple[Facts, Floats]  # with the value that each needs to meet its rule


def derive_mined(
    store: FactStore,
    clauses: Sequence[Clause],
    max_rows: int,
    most: int | None = None,
    allowed: Callable[[Facts], Flags] | None = None,
) -> None:
    """Add the likeliest facts that mined rules conclude in one step from candidates; by default, as many as those."""
    implications, found = [clause for clause in clauses if clause.kind is Kind.IMPLICATION], []
    for clause, allowance in zip(implications, allowances(store, implications, max_rows), strict=True):
        grounder = ClauseGrounder(store, clause, allowance)
        for chunk in grounder.around(clause.premises, max_fan=MAX_FAN):
            facts, needed = _conclusions(store, clause, grounder, chunk)
            kept = allowed(facts) if allowed else np.ones(facts.size, np.bool_)
            found.append((facts.take(kept), needed[kept]))
    _add_likeliest(store, found, most or max(store.candidates, LEAST_CANDIDATES))


def derive_own(store: FactStore, clauses: Sequence[Clause], max_rows: int, everywhere: bool) -> None:
    """Add all that follows by the user's rules from the targets and, if `everywhere`, from stored facts alone."""
    clauses = [clause for clause in clauses if clause.kind is Kind.OWN and clause.conclusions and clause.weight > 0]
    while clauses:
        found: list[Conclusions] = []
        earlier = store.estimates.copy()
        for clause in clauses:
            grounder = ClauseGrounder(store, clause, max_rows)
            chunks = grounder.everywhere() if everywhere else grounder.around(clause.premises)
            found += [_conclusions(store, clause, grounder, chunk) for chunk in chunks]
        risen = (store.estimates - earlier > LEAST_DERIVED).any()
        if not _add_likeliest(store, found) and not risen:
            return
        everywhere = False


def _conclusions(store: FactStore, clause: Clause, grounder: ClauseGrounder, chunk: Bindings) -> Conclusions:
    """The unlisted facts that the clause asks for. A rule of the user's also raises the estimates of listed ones."""
    bindings = grounder.distinct([chunk])
    instances, terms = grounder.instantiate(bindings)
    targets = terms.take(terms.targets >= 0)
    estimates = store.estimates[targets.targets]
    distances = instances.constants + np.bincount(targets.rows, targets.coefficients * estimates, bindings.size)
    if clause.kind is Kind.OWN:
        raised = targets.coefficients < 0
        wanted = estimates[raised] - distances[targets.rows[raised]] / targets.coefficients[raised]
        np.maximum.at(store.estimates, targets.targets[raised], np.minimum(wanted, 1))
    unlisted = terms.take((terms.targets == UNLISTED) & (terms.coefficients < 0))
    needed = np.clip(distances[unlisted.rows] / -unlisted.coefficients, 0, 1)
    if clause.hard:  # whatever its premises' values, the accepted facts may need it
        worst = instances.constants + np.bincount(targets.rows, np.maximum(targets.coefficients, 0), bindings.size)
        kept = worst[unlisted.rows] > SLACK
    else:
        kept = needed >= LEAST_DERIVED
    return unlisted.facts.take(kept), needed[kept]


def _add_likeliest(store: FactStore, found: list[Conclusions], most: int | None = None) -> int:
    facts, places = Facts.join(facts for facts, _ in found).distinct()
    estimates = np.zeros(facts.size)
    np.maximum.at(estimates, places, np.concatenate([np.zeros(0), *(needed for _, needed in found)]))
    chosen = np.sort(np.argsort(-estimates, kind="stable")[:most])
    store.add(facts.take(chosen), estimates[chosen])
    return len(chosen)
