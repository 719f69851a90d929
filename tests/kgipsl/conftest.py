import numpy as np
import pytest

from kglib.kgipsl.accepting import accept
from kglib.kgipsl.deriving import derive_own
from kglib.kgipsl.fact_store import FactStore
from kglib.kgipsl.facts import Facts
from kglib.kgipsl.grounding import ground
from kglib.kgipsl.inference import Priors, clause_weights, infer
from kglib.kgipsl.own_rules import own_clauses
from kglib.kgipsl.reasons import RuleExplainer, restated
from kglib.psl.settings import PslSettings
from tests.graphs import index_of

MAX_ROWS = 10**6


class Case:
    """Stored triples, and candidates with their priors, judged without a model."""

    def __init__(self, folder, stored, priors, sample=None):
        self.index = index_of(stored, folder)
        entity, relation = self.index.entities.find, self.index.relations.find
        ids = np.array([(entity(h), relation(r), entity(t)) for h, r, t in priors], np.int64).reshape(-1, 3)
        self.store = FactStore(self.index, Facts(*ids.T), np.array(list(priors.values()), float), sample)

    def clauses(self, text):
        return own_clauses(text, self.index.relations.names.array.to_pylist())

    def named(self, facts):
        names = self.index.entities.names
        return [(names[h], self.store.relation_names[r], names[t]) for h, r, t in zip(*facts, strict=True)]

    def judge(self, text="", mined=(), precision=None, derive=True):
        store, clauses = self.store, [*self.clauses(text), *(rule.clause() for rule in mined)]
        if derive:
            derive_own(store, clauses, MAX_ROWS, everywhere=True)
        grounding, everything = ground(store, clauses, MAX_ROWS), np.ones(store.targets.size, bool)
        inferred = infer(grounding, clause_weights(grounding), Priors.of(store.priors), PslSettings())
        accepted = accept(grounding, inferred.values, store.priors, everything, precision)
        reasons, facts = (
            RuleExplainer(store, grounding, inferred).reasons(accepted, everything),
            self.named(store.targets),
        )
        self.values = dict(zip(facts, inferred.values, strict=True))
        self.accepted = {facts[target] for target in np.flatnonzero(accepted.flags)}
        self.implied = {facts[target] for target in np.flatnonzero(restated(grounding))}
        self.items = {facts[target]: items for target, items in reasons.items()}
        self.reasons = {fact: "; ".join(item["text"] for item in items) for fact, items in self.items.items()}
        self.broken = grounding.broken + accepted.broken
        return self


@pytest.fixture
def case(tmp_path_factory):
    return lambda *arguments: Case(tmp_path_factory.mktemp("case"), *arguments)
