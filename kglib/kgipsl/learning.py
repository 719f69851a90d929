"""Learns rules' strengths and weights from gap predictions made without the held-out facts."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from kglib.arrays import Flags, Floats, Ints
from kglib.graph.adjacency import degrees_of
from kglib.graph.index import Index
from kglib.graph.splits import Fold
from kglib.graph.statistics import asking_edge_type
from kglib.kgipsl.accepting import TOLERANCE
from kglib.kgipsl.blocks import Block, Blocks
from kglib.kgipsl.clauses import Clause
from kglib.kgipsl.deriving import LEAST_DERIVED, derive
from kglib.kgipsl.fact_store import FactStore
from kglib.kgipsl.facts import Facts, distinct_rows
from kglib.kgipsl.grounding import Grounding, ground
from kglib.kgipsl.inference import Inference
from kglib.kgipsl.program import MinedRule
from kglib.kgipsl.rule_set import RuleSet
from kglib.kgipsl.targets import Role, Targets
from kglib.psl.margin import fit_weights

PRIOR_BODIES = 3.0  # a rule's strength starts from what its confidence suggests, with the weight of this many bodies
CLEAR_GAIN = 3.0  # in standard errors; at 2, a few of some hundred relations would pass by chance
HEAVIEST = 20.0
LOWERINGS = (1 / 4, 1 / 16, 1 / 64, 0.0)
STEPS_PER_FACT = 2  # of stochastic gradient, which gains nothing from seeing a few facts a thousand times


class GroundTruth(NamedTuple):
    """What the held-out facts say of each target."""

    true: Flags  # held out
    usable: Flags  # not in the fold that is kept for comparing models
    closed: Flags  # KGIPSL's §4.3: its query has a known answer, so it counts as false unless it is held out


def ground_truth(index: Index, targets: Targets) -> GroundTruth:
    """On the view of a graph without its held-out facts."""
    (true, usable, closed), facts = np.zeros((3, targets.size), np.bool_), targets.facts
    judged = ~targets.have(Role.OBSERVED) & (facts.relations < len(index.relations))
    for relation in np.unique(facts.relations[judged]).tolist():
        own, edge_type = np.flatnonzero(judged & (facts.relations == relation)), asking_edge_type(index.graph, relation)
        entities, answers = facts.take(own).ends(np.array(edge_type))
        held_entities, held_answers, folds = index.held_out(edge_type)
        keys, held_keys = entities << 32 | answers, held_entities << 32 | held_answers
        true[own], usable[own] = np.isin(keys, held_keys), ~np.isin(keys, held_keys[folds == Fold.GATE])
        closed[own] = (degrees_of(index.graph, entities, edge_type) > 0) | np.isin(entities, held_entities)
    return GroundTruth(true & usable, usable, closed & usable)


class RuleLearner:
    """Tries rules on some predictions, in one task."""

    def __init__(
        self,
        rules: RuleSet,
        predictions: Targets,
        sample: Ints | None,
        probabilities_of: Callable[[Facts], Floats],
        most_derived: int,
    ) -> None:
        """The path model is asked about what the rules derive, but only about the likeliest `most_derived` facts."""
        self._rules, self._sample = rules, sample
        targets = Blocks(None, 1, [[predictions.merged(Block())]])
        targets = derive(rules, targets, None if sample is None else Blocks(None, 1, [[sample]]), True)
        [[found]] = targets.items
        derived = np.flatnonzero(found.derived & (found.relations < len(rules.graph_relations.names)))
        derived = derived[np.argsort(-found.values[derived], kind="stable")]
        found.priors[derived[:most_derived]] = probabilities_of(found.facts.take(derived[:most_derived]))
        self._targets: Targets = found.take(np.setdiff1d(np.arange(found.size), derived[most_derived:]))

    def learn_mined(self, mined: Sequence[MinedRule], missing_share: float, held_share: float) -> list[MinedRule]:
        """The rules of one relation. One keeps a weight only if that clearly gains; a constraint stays without one.

        `held_share` is that of the held-out facts that it may learn from.
        """
        scale = missing_share / held_share  # the missing facts that one held-out fact stands for
        mined = self._recalibrated(mined, missing_share, scale)
        clauses, weights = [rule.clause() for rule in mined], np.zeros(len(mined))
        grounding, truth = self._ground(clauses)
        breached = grounding.matrix(np.flatnonzero(grounding.distances(grounding.facts.priors) > TOLERANCE))
        if len(np.unique(breached.indices)) > CLEAR_GAIN**2:  # n facts cannot gain by more than √n standard errors
            fitted, inference = self._fit_weights(clauses, grounding, truth), self._inference(clauses)
            constraints = np.array([rule.is_constraint for rule in mined], np.bool_)
            values = grounding.facts.priors
            for tried in (constraints, ~constraints):
                trial = np.where(tried, fitted, weights)
                after = inference.with_weights(trial).infer(grounding).grounding.facts.values
                if _gain(truth, values, after, scale) > CLEAR_GAIN:
                    weights, values = trial, after
        learned = [rule._replace(weight=round(weight, 3)) for rule, weight in zip(mined, weights.tolist(), strict=True)]
        return [rule for rule in learned if rule.weight > 0 or rule.is_constraint]

    def learn_own(self, missing_share: float, held_share: float) -> dict[str, float]:
        """The weight of each of the user's weighted rules, by its title. Without examples it stays as written.

        The margin loss only orders facts, so each weight is then lowered while that clearly improves probabilities.
        """
        clauses, inference = self._rules.clauses, self._inference(self._rules.clauses)
        grounding, truth = self._ground(clauses)
        titles, hard = np.array([own.title for own in clauses]), np.array([own.hard for own in clauses])
        weights = np.where(hard, np.inf, self._fit_weights(clauses, grounding, truth))
        values, learned = inference.with_weights(weights).infer(grounding).grounding.facts.values, {}
        for title in dict.fromkeys(titles[~hard].tolist()):
            fitted = weights[titles == title].mean()  # an equality has two clauses
            for factor in LOWERINGS:
                trial = np.where(titles == title, factor * fitted, weights)
                after = inference.with_weights(trial).infer(grounding).grounding.facts.values
                if _gain(truth, values, after, missing_share / held_share) > CLEAR_GAIN:
                    weights, values = trial, after
            learned[title] = round(float(weights[titles == title].mean()), 3)
        return learned

    def _inference(self, clauses: Sequence[Clause]) -> Inference:
        return Inference.of(clauses, self._rules.settings.psl)

    def _ground(self, clauses: Sequence[Clause]) -> tuple[Grounding, GroundTruth]:
        store = FactStore(replace(self._rules, clauses=clauses), self._targets, self._sample)
        grounding = ground(store, screened=False)[0]
        return grounding, ground_truth(store.index, grounding.facts)

    def _recalibrated(self, mined: Sequence[MinedRule], missing_share: float, scale: float) -> list[MinedRule]:
        """Drop each exclusion that a held-out fact breaks, and give each implication the strength that it showed.

        A confidence counts stored conclusions too. A strength counts those that the path model underrated.
        """
        (grounding, truth), kept = self._ground([rule.clause() for rule in mined]), []
        refuted = set(grounding.rows.rules[grounding.distances(truth.true) > TOLERANCE].tolist())
        owners, heads, bodies = _raising(grounding, np.array([rule.strength for rule in mined]))
        hits = np.bincount(owners, truth.true[heads], len(mined))
        misses = np.bincount(owners, bodies * (truth.usable & ~truth.true)[heads], len(mined))
        for number, rule in enumerate(mined):
            if not rule.is_constraint:
                expected = min(rule.strength, missing_share * rule.strength / (1 - rule.strength))
                shown = (scale * hits[number] + PRIOR_BODIES * expected) / (misses[number] + PRIOR_BODIES)
                rule = rule._replace(strength=round(min(rule.strength, float(shown)), 3))
            if rule.strength > LEAST_DERIVED and not (rule.kind == "exclusion" and number in refuted):
                kept.append(rule)
        return kept

    def _fit_weights(self, clauses: Sequence[Clause], grounding: Grounding, truth: GroundTruth) -> Floats:
        """By the margin loss, on held-out facts against closed-world negatives; relative to the prior's weight."""
        inference, settings = self._inference(clauses), self._rules.settings
        problem = inference.problem_of(grounding)
        known = np.where(truth.closed, truth.true, np.nan)[problem.targets]
        relations = grounding.facts.relations[problem.targets]
        if not len(np.intersect1d(relations[known == 1], relations[known == 0])):
            return inference.penalties.weights[:-1]
        steps = min(settings.psl.learning_steps, STEPS_PER_FACT * int((known == 1).sum()))
        psl = settings.psl.model_copy(update={"learning_steps": steps, "learning_rounds": 1})
        *weights, prior = fit_weights(problem.rows, inference.penalties, known, relations, psl, settings.seed).weights
        return np.minimum(np.array(weights) / max(prior, 1 / HEAVIEST), HEAVIEST)


def _gain(truth: GroundTruth, before: Floats, after: Floats, scale: float) -> float:
    """By how many standard errors the Brier score on the held-out facts improves."""
    old, new = ((values / (values + scale) - truth.true) ** 2 for values in (before, after))
    gains = (old - new) * truth.usable
    return float(gains.sum() / np.sqrt((gains**2).sum() + 1e-6))


def _raising(grounding: Grounding, strengths: Floats) -> tuple[Ints, Ints, Floats]:
    """Each implication with each conclusion that it would raise, and the value of its best body for that."""
    priors, terms = grounding.facts.priors, sparse.coo_array(grounding.matrix(np.arange(grounding.size)))
    rows, targets = terms.row[terms.data < 0], terms.col[terms.data < 0]
    distances, owners = grounding.distances(priors)[rows], grounding.rows.rules[rows]
    bodies = (distances + priors[targets]) / strengths[owners]
    order = np.flatnonzero((distances > 0) & (bodies >= LEAST_DERIVED))
    order = order[np.argsort(-bodies[order], kind="stable")]
    best = order[distinct_rows([owners[order], targets[order]])[0]]
    return owners[best], targets[best], bodies[best]
