import numpy as np
import pytest

from kglib.kgipsl.accepting import level_of
from kglib.kgipsl.blocks import Block, Blocks
from kglib.kgipsl.causes import Causes
from kglib.kgipsl.fact_store import FactStore
from kglib.kgipsl.facts import Facts, places_among
from kglib.kgipsl.judgement import Judgement
from kglib.kgipsl.own_rules import own_clauses
from kglib.kgipsl.plan import Purpose
from kglib.kgipsl.reasons import rule_items
from kglib.kgipsl.rule_set import Relations, RuleSet
from kglib.kgipsl.targets import Role, Targets
from kglib.settings import load_settings
from tests.graphs import index_of


class Case:
    """Stored triples, and candidates with their priors, judged without a model."""

    def __init__(self, folder, stored, priors, held_out=()):
        self.index, self.priors = index_of(stored, folder, held_out), priors
        self.relations = self.index.relations.names.array.to_pylist()
        self.candidates = Targets.of(self.facts(priors), Role.LISTED | Role.FRESH, list(priors.values()))

    def facts(self, triples):
        entity, relation = self.index.entities.find, self.index.relations.find
        return Facts(*np.array([(entity(h), relation(r), entity(t)) for h, r, t in triples], int).reshape(-1, 3).T)

    def named(self, facts, relations=None):
        names, relations = self.index.entities.names, relations or self.relations
        return [(names[h], relations[r], names[t]) for h, r, t in zip(*facts, strict=True)]

    def rules(self, text="", mined=(), closed=(), refused=(), by_tail=(), **changes):
        clauses = [*own_clauses(text, self.relations, closed), *(rule.clause() for rule in mined)]
        changes = {"predict.precision": 0.5} | {name.replace("__", "."): value for name, value in changes.items()}
        relations, false = Relations(self.relations, frozenset(by_tail)), self.facts(refused)
        settings = load_settings(None, changes)
        return RuleSet(lambda: self.index, clauses, relations, settings, lambda facts: places_among(facts, false) >= 0)

    def store(self, rules, sample=None):
        return FactStore(rules, self.candidates.merged(Block()), sample)

    def judge(self, text="", blocks=1, **options):
        rules = self.rules(text, **options)
        candidates = self.candidates.marked(Role.REFUSED, rules.refused(self.candidates.facts))
        candidates = candidates._replace(priors=np.where(candidates.have(Role.REFUSED), 0, candidates.priors))
        judgement = Judgement(rules, Purpose.GAPS, lambda facts: np.zeros(facts.size))
        rules, outcomes, threshold = judgement.judge(Blocks(None, blocks, [[candidates], *[[]] * (blocks - 1)]))
        messages = outcomes.collect(lambda _, items: items)
        found = Targets.join(item for item in messages if isinstance(item, Targets))
        facts = self.named(found.facts, rules.relations)
        self.values = dict(zip([*self.priors, *facts], [*candidates.priors, *found.values], strict=True))
        accepted = {fact: level_of(value) >= threshold for fact, value in self.values.items()}
        accepted |= dict(zip(facts, found.have(Role.ACCEPTED), strict=True))
        self.accepted = {fact for fact, flag in accepted.items() if flag}
        self.implied = {fact for fact, flag in zip(facts, found.have(Role.IMPLIED), strict=True) if flag}
        items = rule_items(rules, Causes.join(item for item in messages if isinstance(item, Causes)), found.facts)
        self.items = dict(zip(facts, items.to_pylist(), strict=True))
        self.reasons = {fact: "; ".join(item["text"] for item in items) for fact, items in self.items.items()}
        self.broken = sum(item for item in messages if isinstance(item, int))
        return self


@pytest.fixture
def case(tmp_path_factory):
    return lambda *arguments: Case(tmp_path_factory.mktemp("case"), *arguments)
