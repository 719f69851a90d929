"""Learns the mined rules' strengths and weights from gap predictions made without the held-out facts."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from kglib.arrays import Flags, Floats, Ints
from kglib.graph.adjacency import degrees_of
from kglib.graph.index import Index
from kglib.graph.splits import Fold
from kglib.graph.statistics import asking_edge_type
from kglib.kgipsl.accepting import TOLERANCE
from kglib.kgipsl.deriving import LEAST_DERIVED, derive_mined
from kglib.kgipsl.fact_store import FactStore
from kglib.kgipsl.facts import Facts, distinct_rows
from kglib.kgipsl.grounding import Grounding, ground
from kglib.kgipsl.inference import Priors, clause_weights, infer, problem_of
from kglib.kgipsl.program import MinedRule
from kglib.kgipsl.settings import StageSettings
from kglib.psl.margin import fit_weights

MOST_DERIVED = 1000  # one task asks the path model about each
PRIOR_BODIES = 3.0  # a rule's strength starts from what its confidence suggests, with the weight of this many bodies
CLEAR_GAIN = 3.0  # in standard errors; at 2, a few of some hundred relations would pass by chance
HEAVIEST = 20.0
STEPS_PER_FACT = 2  # of stochastic gradient, which gains nothing from seeing a few facts a thousand times


class GroundTruth(NamedTuple):
    """What the held-out facts say of each target."""

    true: Flags  # held out
    usable: Flags  # not in the fold that is kept for comparing models
    closed: Flags  # KGIPSL's §4.3: its query has a known answer, so it counts as false unless it is held out


def ground_truth(index: Index, facts: Facts) -> GroundTruth:
    """On the view of a graph without its held-out facts."""
    true, usable, closed = np.zeros((3, facts.size), np.bool_)
    for relation in np.unique(facts.relations).tolist():
        own, edge_type = np.flatnonzero(facts.relations == relation), asking_edge_type(index.graph, relation)
        entities, answers = facts.take(own).ends(np.array(edge_type))
        held_entities, held_answers, folds = index.held_out(edge_type)
        keys, held_keys = entities << 32 | answers, held_entities << 32 | held_answers
        true[own], usable[own] = np.isin(keys, held_keys), ~np.isin(keys, held_keys[folds == Fold.GATE])
        closed[own] = (degrees_of(index.graph, entities, edge_type) > 0) | np.isin(entities, held_entities)
    return GroundTruth(true & usable, usable, closed & usable)


class RuleLearner:
    """Tries mined rules on the predictions in a store. `held_share` is that of the held-out facts it may learn from."""

    def __init__(self, store: FactStore, missing_share: float, held_share: float, settings: StageSettings) -> None:
        self._store, self._missing_share, self._settings = store, missing_share, settings
        self._scale = missing_share / held_share  # the missing facts that one held-out fact stands for

    def learn(self, rules: Sequence[MinedRule], probabilities_of: Callable[[Facts], Floats]) -> list[MinedRule]:
        """A rule keeps a weight only if its relation clearly gains. A constraint stays even without one."""
        store = self._store
        derive_mined(store, [rule.clause() for rule in rules], self._settings.joint.max_rows, MOST_DERIVED)
        store.priors[store.candidates :] = probabilities_of(store.targets.take(slice(store.candidates, None)))
        truth = ground_truth(store.index, store.targets)
        rules = self._recalibrated(rules, truth)
        grounding, priors = self._ground(rules), Priors.of(store.priors)
        weights = self._fit_weights(grounding, truth)
        subjects = np.array([store.relation_id(rule.subject.relation) for rule in rules], np.int64)
        constraints = np.array([rule.is_constraint for rule in rules], np.bool_)

        def solved(chosen: Flags) -> Floats:
            return infer(grounding, weights * chosen, priors, self._settings.psl).values

        weighted = np.zeros(len(rules), np.bool_)
        for tried in (constraints, ~constraints):
            weighted |= tried & (self._gains(truth, solved(weighted), solved(weighted | tried))[subjects] > CLEAR_GAIN)
        learned = [rule._replace(weight=round(float(w), 3)) for rule, w in zip(rules, weights * weighted, strict=True)]
        return [rule for rule in learned if rule.weight > 0 or rule.is_constraint]

    def _ground(self, rules: Sequence[MinedRule]) -> Grounding:
        return ground(self._store, [rule.clause() for rule in rules], self._settings.joint.max_rows)

    def _recalibrated(self, rules: Sequence[MinedRule], truth: GroundTruth) -> list[MinedRule]:
        """Drop each exclusion that a held-out fact breaks, and give each implication the strength that it showed.

        A confidence counts stored conclusions too. A strength counts those that the path model underrated.
        """
        grounding, kept = self._ground(rules), []
        refuted = set(grounding.owners[grounding.constants + grounding.matrix @ truth.true > TOLERANCE].tolist())
        owners, heads, bodies = _raising(grounding, self._store.priors, np.array([rule.strength for rule in rules]))
        hits = np.bincount(owners, truth.true[heads], len(rules))
        misses = np.bincount(owners, bodies * (truth.usable & ~truth.true)[heads], len(rules))
        for number, rule in enumerate(rules):
            if not rule.is_constraint:
                expected = min(rule.strength, self._missing_share * rule.strength / (1 - rule.strength))
                shown = (self._scale * hits[number] + PRIOR_BODIES * expected) / (misses[number] + PRIOR_BODIES)
                rule = rule._replace(strength=round(min(rule.strength, float(shown)), 3))
            if rule.strength > LEAST_DERIVED and not (rule.kind == "exclusion" and number in refuted):
                kept.append(rule)
        return kept

    def _fit_weights(self, grounding: Grounding, truth: GroundTruth) -> Floats:
        """By the margin loss, on held-out facts against closed-world negatives; relative to the prior's weight."""
        written = clause_weights(grounding)
        problem = problem_of(grounding, written, Priors.of(self._store.priors))
        known = np.where(truth.closed, truth.true, np.nan)[problem.targets]
        relations = self._store.targets.relations[problem.targets]
        if not len(np.intersect1d(relations[known == 1], relations[known == 0])):
            return written
        steps = min(self._settings.psl.learning_steps, STEPS_PER_FACT * int((known == 1).sum()))
        psl = self._settings.psl.model_copy(update={"learning_steps": steps, "learning_rounds": 1})
        fitted = fit_weights(problem.rows, problem.penalties, known, relations, psl, self._settings.seed)
        *weights, prior = fitted.weights
        return np.minimum(np.array(weights) / max(prior, 1 / HEAVIEST), HEAVIEST)

    def _gains(self, truth: GroundTruth, before: Floats, after: Floats) -> Floats:
        """For each relation, by how many standard errors the Brier score on the held-out facts improves."""
        old, new = ((values / (values + self._scale) - truth.true) ** 2 for values in (before, after))
        gains, relations = (old - new) * truth.usable, self._store.targets.relations
        count = len(self._store.relation_names)
        return np.bincount(relations, gains, count) / np.sqrt(np.bincount(relations, gains**2, count) + 1e-6)


def _raising(grounding: Grounding, priors: Floats, strengths: Floats) -> tuple[Ints, Ints, Floats]:
    """Each implication with each conclusion that it would raise, and the value of its best body for that."""
    terms = grounding.terms.take(grounding.terms.coefficients < 0)
    distances = (grounding.constants + grounding.matrix @ priors)[terms.rows]
    owners = grounding.owners[terms.rows]
    bodies = (distances + priors[terms.targets]) / strengths[owners]
    order = np.flatnonzero((distances > 0) & (bodies >= LEAST_DERIVED))
    order = order[np.argsort(-bodies[order], kind="stable")]
    best = order[distinct_rows([owners[order], terms.targets[order]])[0]]
    return owners[best], terms.targets[best], bodies[best]
