"""Asks the path model about the facts that rules bring into play, so that a fact meets the same ones in every job."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np
import pyarrow as pa

from kglib.arrays import Flags, Ints
from kglib.graph.edge_types import backward, forward
from kglib.graph.index import Index
from kglib.kgipsl.clauses import Clause
from kglib.kgipsl.fact_store import FactStore
from kglib.kgipsl.facts import ID_COLUMNS, Facts
from kglib.psl.rules import Variable
from kglib.ranking.answers import best_answers, judge_facts
from kglib.ranking.calibration import LEAST_PROBABLE
from kglib.ranking.scoring import Scorer

ROUNDS = 2  # the predictions that share a ground rule with a fact, and those that share one with these
TOP, LEAST_LISTED = 10, 0.1  # as gap filling lists by default
MOST_JUDGED = 5000  # of the derived facts of one block, since one task asks about them all


def neighbouring_predictions(scorer: Scorer, clauses: Sequence[Clause], facts: Facts) -> Iterator[pa.RecordBatch]:
    """The predictions that the clauses would tie to the facts if gaps were being filled."""
    asked: dict[int, Ints] = defaultdict(lambda: np.zeros(0, np.int64))
    for _ in range(ROUNDS):
        found = []
        for edge_type, entities in _neighbouring_queries(scorer.index, clauses, facts).items():
            fresh = np.setdiff1d(np.concatenate(entities), asked[edge_type])
            if len(fresh):
                asked[edge_type] = np.append(asked[edge_type], fresh)
                found.append(best_answers(scorer, edge_type, fresh, TOP, LEAST_LISTED))
        yield from found
        facts = Facts.join(map(Facts.in_rows, found))


def _neighbouring_queries(index: Index, clauses: Sequence[Clause], facts: Facts) -> dict[int, list[Ints]]:
    """By edge type, the entities at which another atom of a clause starts, if one atom is among the facts."""
    queries, ids = defaultdict(list), {name: index.relations.find(name) for c in clauses for name in c.relations}
    for clause in clauses:
        for anchor, other in product(clause.atoms, repeat=2):
            relation = ids[other.predicate]
            if relation == len(index.relations) or (other is anchor and not anchor.summed):
                continue
            own = facts.take(facts.relations == ids[anchor.predicate])
            ends = dict(zip(anchor.arguments, (own.heads, own.tails), strict=True))
            for term, edge_type in zip(other.arguments, (forward(relation), backward(relation)), strict=True):
                if term in ends and isinstance(term, Variable) and not term.summed:
                    queries[edge_type].append(ends[term])
    return queries


def derived_rows(scorer: Scorer, store: FactStore, wanted: Flags) -> pa.Table:
    """A row for each derived target, in order. The likeliest wanted ones have the path model's verdict."""
    index, facts = store.index, store.targets.take(slice(store.candidates, None))
    judgeable = np.flatnonzero(wanted & (facts.relations < len(index.relations)))
    judged = judgeable[np.argsort(-store.estimates[store.candidates + judgeable], kind="stable")[:MOST_JUDGED]]
    others = np.setdiff1d(np.arange(facts.size), judged)
    heads, relations, tails = unjudged = facts.take(others)
    blank = {
        "head": index.entities.names.take(heads),
        "relation": pa.array(store.relation_names, pa.string()).take(relations),
        "tail": index.entities.names.take(tails),
        "probability": np.full(len(others), LEAST_PROBABLE),
        **dict(zip(ID_COLUMNS, unjudged, strict=True)),
    }
    parts, places = [pa.table(blank)], [others]
    for relation in np.unique(facts.relations[judged]).tolist():
        own = judged[facts.relations[judged] == relation]
        parts.append(pa.table(judge_facts(scorer, relation, facts.heads[own], facts.tails[own])))
        places.append(own)
    return pa.concat_tables(parts, promote_options="default").take(np.argsort(np.concatenate(places)))
