import numpy as np
import pytest

from kglib.kgipsl.facts import Facts
from kglib.kgipsl.grounding import derive_own, ground
from kglib.kgipsl.inference import accept, infer
from kglib.kgipsl.own_rules import own_clauses
from kglib.kgipsl.reasons import Narrator
from kglib.kgipsl.world import World
from kglib.psl.settings import PslSettings
from tests.graphs import index_of

MAX_ROWS = 10**6


class Case:
    """Stored triples, and candidates with their priors, judged without Spark."""

    def __init__(self, folder, stored, priors, sample=None):
        self.index = index_of(stored, folder)
        entity, relation = self.index.entities.find, self.index.relations.find
        ids = np.array([(entity(h), relation(r), entity(t)) for h, r, t in priors], np.int64).reshape(-1, 3)
        self.world = World(self.index, Facts(*ids.T), np.array(list(priors.values()), float), sample)

    def clauses(self, text):
        return own_clauses(text, self.index.relations.names.array.to_pylist())

    def named(self, facts):
        names = self.index.entities.names
        return [(names[h], self.world.relation_name(r), names[t]) for h, r, t in zip(*facts, strict=True)]

    def judge(self, text="", mined=(), threshold=0.5, derive=True):
        world, clauses = self.world, [*self.clauses(text), *(rule.clause() for rule in mined)]
        if derive:
            derive_own(world, clauses, MAX_ROWS, everywhere=True)
        self.grounding = ground(world, clauses, MAX_ROWS)
        inferred = infer(world, self.grounding, PslSettings())
        accepted = accept(self.grounding, inferred.values, inferred.values >= threshold, world.priors)
        reasons = Narrator(world).reasons(self.grounding, inferred, accepted, np.arange(world.atoms.size))
        atoms = self.named(world.atoms)
        self.values = dict(zip(atoms, inferred.values, strict=True))
        self.accepted = {atom for atom, flag in zip(atoms, accepted.flags, strict=True) if flag}
        self.reasons = {atoms[atom]: "; ".join(texts) for atom, texts in reasons.items()}
        self.broken = self.grounding.broken + accepted.broken
        return self


@pytest.fixture
def case(tmp_path_factory):
    return lambda *arguments: Case(tmp_path_factory.mktemp("case"), *arguments)
