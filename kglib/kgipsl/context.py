"""Asks the path model about the facts that rules bring into play, so that a fact meets the same ones in every job."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np
import pyarrow as pa

from kglib.arrays import Ints
from kglib.graph.edge_types import inverse, is_backward
from kglib.kgipsl.clauses import Clause, Kind
from kglib.kgipsl.fact_store import FactStore
from kglib.kgipsl.facts import Facts, asked_edge_types
from kglib.kgipsl.joining import MAX_FAN
from kglib.kgipsl.rule_set import RuleSet
from kglib.kgipsl.targets import Role, Targets
from kglib.psl.join import Bindings, Goal, Join
from kglib.psl.rules import Atom
from kglib.ranking.answers import best_answers
from kglib.ranking.scoring import Scorer

TOP, LEAST_LISTED = 10, 0.1  # as gap filling lists by default
NEGLIGIBLE = 0.02  # a rule can lower a fact of this probability by no more than that


def neighbouring_predictions(
    scorer: Scorer, rules: RuleSet, clauses: Sequence[Clause], rows: pa.Table
) -> Iterator[pa.Table]:
    """The predictions that the clauses would tie to the rows' facts if gaps were being filled."""
    asked: dict[int, Ints] = defaultdict(lambda: np.zeros(0, np.int64))
    for followed in (clauses, [clause for clause in clauses if clause.kind is Kind.OWN]):  # the user's, two steps out
        queries, found = defaultdict(list), []
        for edge_type, entities in _neighbouring_queries(scorer, rules, followed, rows) if followed else ():
            queries[edge_type].append(entities)
        for edge_type, parts in queries.items():
            if len(fresh := np.setdiff1d(np.concatenate(parts), asked[edge_type])):
                asked[edge_type] = np.append(asked[edge_type], fresh)
                found.append(best_answers(scorer, edge_type, fresh, TOP, LEAST_LISTED))
        if not found:
            return
        rows = pa.Table.from_batches(found)
        yield rows


def _neighbouring_queries(
    scorer: Scorer, rules: RuleSet, clauses: Sequence[Clause], rows: pa.Table
) -> Iterator[tuple[int, Ints]]:
    """For each atom of a clause that is among the facts, the queries that could answer each other atom.

    An improbable fact matters only where a rule could raise it. Most answers to a query are improbable, so for those a
    mined rule is followed only at the query's own entity. What a mined rule concludes is derived later, and not asked.
    """
    store = FactStore(rules, Targets.of(Facts.in_rows(rows), Role.LISTED, rows["probability"].to_numpy()))
    probable = store.targets.priors >= NEGLIGIBLE
    are_answers = "missing" in rows.column_names
    asked_entities = store.targets.facts.ends(asked_edge_types(rows))[0] if are_answers else None
    for clause in clauses:
        is_own = clause.kind is Kind.OWN
        for (coefficient, anchor), other in product(clause.parts, clause.atoms if is_own else clause.premises):
            facts, relation = store.targets_of(anchor.predicate), rules.relation_ids[other.predicate]
            if not facts.size or relation >= len(scorer.index.relations) or (other is anchor and not anchor.summed):
                continue
            if other in clause.observed:
                continue
            asking = scorer.asking_edge_type(relation)
            links = [atom for atom in clause.premises if atom is not anchor and atom is not other]
            if coefficient < 0 and not is_own and asked_entities is not None:
                for edge_type, entities in _queries_for(other, asking, Goal(anchor.arguments, facts), [], store):
                    yield edge_type, entities[(entities == asked_entities[facts.targets]) & (edge_type == asking)]
            if coefficient > 0 or (not is_own and are_answers):
                facts = facts.where(probable[facts.targets])
            for edge_type, entities in _queries_for(other, asking, Goal(anchor.arguments, facts), links, store):
                # From the other end, every answer must be judged again, which a mined implication is not worth.
                if edge_type == asking or clause.kind is not Kind.IMPLICATION:
                    yield edge_type, entities


def _queries_for(
    atom: Atom, asking: int, anchor: Goal, links: list[Atom], store: FactStore
) -> Iterator[tuple[int, Ints]]:
    """In the direction of gap filling if the anchor binds that end, or one link does; else from the other end."""
    bindings = anchor.expand(Bindings.of({}))
    asker, answer = atom.arguments[::-1] if is_backward(asking) else atom.arguments
    links = [link for link in links if asker in link.arguments and not bindings.columns.keys().isdisjoint(link.terms)]
    if asker in bindings.columns and asker in atom.terms:
        yield asking, bindings.columns[asker]
    elif links:
        goal = Goal(links[0].terms, store.facts_of(links[0].predicate))
        for linked in Join(store.index.entities.names.array).extend(bindings, [goal], MAX_FAN):
            yield asking, linked.columns[asker]
    elif answer in bindings.columns:
        yield inverse(asking), bindings.columns[answer]
