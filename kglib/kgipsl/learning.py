"""Learns the mined rules' strengths and weights from gap predictions made without the held-out facts."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from kglib.arrays import Flags, Floats, Ints
from kglib.graph.index import Index
from kglib.graph.splits import Fold
from kglib.kgipsl.facts import Facts, asking_edge_types, distinct_rows, edge_ranges
from kglib.kgipsl.grounding import LEAST_GUESS, Grounding, derive_mined, ground
from kglib.kgipsl.inference import TOLERANCE, infer, problem_of, weights_in
from kglib.kgipsl.program import MinedRule, Thresholds
from kglib.kgipsl.thresholds import GAPS, fit_thresholds
from kglib.kgipsl.world import World
from kglib.psl.margin import fit_weights
from kglib.psl.settings import PslSettings

PRIOR_BODIES = 3.0  # a rule's strength starts from what its confidence suggests, with the weight of this many bodies
HELPFUL, HARMFUL = 2.0, -1.0  # in standard errors of a relation's gain
HEAVIEST = 20.0
STEPS_PER_FACT = 2  # of stochastic gradient, which gains nothing from seeing a few facts a thousand times


@dataclass(frozen=True)
class Labels:
    true: Flags  # held out
    usable: Flags  # not in the fold that is kept for comparing models
    closed: Flags  # §4.3: its query has a known answer, so it counts as false unless it is held out


def labels_of(index: Index, atoms: Facts) -> Labels:
    labels = asking_edge_types(index.graph, atoms.relations)
    entities, answers = atoms.ends(labels)
    first, last = edge_ranges(index.graph, entities, labels)
    true, usable, closed = np.zeros(atoms.size, np.bool_), np.ones(atoms.size, np.bool_), last > first
    for label in np.unique(labels).tolist():
        own, (askers, held, folds) = np.flatnonzero(labels == label), index.held_out(label)
        keys, held_keys = entities[own] << 32 | answers[own], askers << 32 | held
        true[own], usable[own] = np.isin(keys, held_keys), ~np.isin(keys, held_keys[folds == Fold.GATE])
        closed[own] |= np.isin(entities[own], askers)
    return Labels(true & usable, usable, closed & usable)


@dataclass(frozen=True)
class Learner:
    new_world: Callable[[], World]  # of the candidates alone, on the graph without its held-out facts
    missing_share: float
    held_share: float  # of the held-out facts that may be learned from
    max_rows: int
    psl: PslSettings
    seed: int

    @property
    def scale(self) -> float:
        """The missing facts that one held-out fact stands for."""
        return self.missing_share / self.held_share

    def learn(self, rules: Sequence[MinedRule]) -> tuple[list[MinedRule], Thresholds]:
        """The rules that are worth keeping, and the thresholds for predictions."""
        rules = self._recalibrate(rules)
        world, grounding, labels = self._ground(rules)
        weights = self._fit_weights(world, grounding, labels)
        subjects = np.array([world.relation(rule.subject.relation) for rule in rules], np.int64)
        constraints = np.array([rule.is_constraint for rule in rules], np.bool_)

        def solved(kept: Flags) -> Floats:
            return infer(world, grounding, self.psl, weights * kept).values

        kept = constraints & (self._gains(world, labels, world.priors, solved(constraints))[subjects] > HARMFUL)
        gains = self._gains(world, labels, solved(kept), solved(kept | ~constraints))
        kept |= ~constraints & (gains[subjects] > HELPFUL)
        values = solved(kept)
        listed = labels.usable & (values >= LEAST_GUESS)
        true, relations = labels.true[listed], world.atoms.relations[listed]
        names = world.index.relations.names.array.to_pylist()
        # A held-out fact stands for missing ones that are accepted rightly, and that were counted among the errors.
        thresholds = fit_thresholds(GAPS, values[listed], true, np.where(true, 2 * self.scale, 1.0), relations, names)
        learned = [rule._replace(weight=round(float(w), 3)) for rule, w in zip(rules, weights * kept, strict=True)]
        return [rule for rule in learned if rule.weight > 0 or rule.kind == "functional"], thresholds

    def _ground(self, rules: Sequence[MinedRule]) -> tuple[World, Grounding, Labels]:
        world, clauses = self.new_world(), [rule.clause() for rule in rules]
        derive_mined(world, clauses, self.max_rows, lambda facts: np.ones(facts.size, np.bool_))
        return world, ground(world, clauses, self.max_rows), labels_of(world.index, world.atoms)

    def _recalibrate(self, rules: Sequence[MinedRule]) -> list[MinedRule]:
        """Drop each exclusion that a held-out fact breaks, and give each implication the strength that it showed.

        A confidence counts stored conclusions too. A strength counts those that the path model underrated.
        """
        world, grounding, labels = self._ground(rules)
        refuted = set(grounding.owners[grounding.constants + grounding.matrix @ labels.true > TOLERANCE].tolist())
        owners, heads, bodies = _acting(world, grounding, np.array([rule.strength for rule in rules]))
        hits = np.bincount(owners, labels.true[heads], len(rules))
        misses = np.bincount(owners, bodies * (labels.usable & ~labels.true)[heads], len(rules))
        kept = []
        for number, rule in enumerate(rules):
            if not rule.is_constraint:
                expected = min(rule.strength, self.missing_share * rule.strength / (1 - rule.strength))
                shown = (self.scale * hits[number] + PRIOR_BODIES * expected) / (misses[number] + PRIOR_BODIES)
                rule = rule._replace(strength=round(min(rule.strength, float(shown)), 3))
            if rule.strength > LEAST_GUESS and not (rule.kind == "exclusion" and number in refuted):
                kept.append(rule)
        return kept

    def _fit_weights(self, world: World, grounding: Grounding, labels: Labels) -> Floats:
        """Eq. 1 and 2, on held-out facts against local closed-world negatives; relative to the prior's weight."""
        written = weights_in(grounding)
        problem = problem_of(world, grounding, written)
        truth = np.where(labels.closed, labels.true, np.nan)[problem.atoms]
        relations = world.atoms.relations[problem.atoms]
        if not len(np.intersect1d(relations[truth == 1], relations[truth == 0])):
            return written
        steps = min(self.psl.learning_steps, STEPS_PER_FACT * int((truth == 1).sum()))
        settings = self.psl.model_copy(update={"learning_steps": steps, "learning_rounds": 1})
        *weights, prior, _ = fit_weights(problem.rows, problem.penalties, truth, relations, settings, self.seed).weights
        return np.minimum(np.array(weights) / max(prior, 1 / HEAVIEST), HEAVIEST)

    def _gains(self, world: World, labels: Labels, before: Floats, after: Floats) -> Floats:
        """For each relation, by how many standard errors the Brier score on the held-out facts improves."""
        old, new = ((values / (values + self.scale) - labels.true) ** 2 for values in (before, after))
        gains, relations, count = (old - new) * labels.usable, world.atoms.relations, len(world.index.relations)
        return np.bincount(relations, gains, count) / np.sqrt(np.bincount(relations, gains**2, count) + 1e-6)


def _acting(world: World, grounding: Grounding, strengths: Floats) -> tuple[Ints, Ints, Floats]:
    """Each implication with each conclusion that it would raise, and the value of its best body for that."""
    terms = grounding.terms.take(grounding.terms.coefficients < 0)
    distances = (grounding.constants + grounding.matrix @ world.priors)[terms.rows]
    owners = grounding.owners[terms.rows]
    bodies = (distances + world.priors[terms.atoms]) / strengths[owners]
    order = np.flatnonzero((distances > 0) & (bodies >= LEAST_GUESS))
    order = order[np.argsort(-bodies[order], kind="stable")]
    best = order[distinct_rows([owners[order], terms.atoms[order]])[0]]
    return owners[best], terms.atoms[best], bodies[best]
