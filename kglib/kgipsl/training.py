"""Trains the joint stage in two steps, both relation by relation: tasks mine and ask, and then they learn weights."""

from __future__ import annotations

from functools import partial
from itertools import chain
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from kglib.arrays import Ints, distinct
from kglib.graph.adjacency import NO_EDGES
from kglib.graph.sampling import allot
from kglib.graph.splits import Fold
from kglib.graph.stored import StoredGraph
from kglib.kgipsl.clauses import Clause
from kglib.kgipsl.examples import Verdicts, gap_predictions, probabilities_of, verdict_examples
from kglib.kgipsl.metropolis import both_ways, sample_around
from kglib.kgipsl.mining import mine_rules
from kglib.kgipsl.program import PROGRAM, PROGRAM_TEXT, MinedRule, Program, Thresholds
from kglib.kgipsl.rule_set import Relations, RuleSet
from kglib.kgipsl.settings import StageSettings
from kglib.kgipsl.stage import checked_rules
from kglib.kgipsl.targets import Role, Targets
from kglib.kgipsl.weights import weights_of
from kglib.ranking.stored import ModelView, StoredModel
from kglib.spark.engine import Session, spark_for
from kglib.spark.progress import log, stage
from kglib.spark.tasks import gather, pack, task_count

if TYPE_CHECKING:
    from kglib.kgipsl.learning import RuleLearner

NEGATIVES = "negatives.json"  # in the graph's folder
MOST_NEGATIVES = 20_000
FACTS_PER_GAP = 3  # a small graph has few gaps worth asking
LEAST_DERIVED, QUERIES_PER_DERIVED = 10, 4  # how many derived facts a relation may ask the path model about
RELATION_OVERHEAD = 10  # mining a relation costs about as much as this many queries


class Quota(NamedTuple):
    """One relation's part of the work."""

    queries: int  # gaps to fill
    facts: int  # held-out facts to judge
    negatives: list[tuple[str, str]] | None  # the user's false pairs; None if the user gave none for any relation


class Findings(NamedTuple):
    """What one relation brings to training."""

    rules: list[MinedRule]
    predictions: Targets
    sample: Ints  # the edges that are sampled around them
    verdicts: Verdicts


def learn_joint(session: Session, graph: StoredGraph, model: StoredModel, held: Ints, settings: StageSettings) -> None:
    """Write the program into the model's folder. `held` counts the held-out facts by fold and relation."""
    if not settings.joint.enabled:
        return
    usable = held[: Fold.GATE].sum(axis=0)
    quotas = _quotas(graph, usable, settings)
    costs = [quota.queries + 1.5 * quota.facts + len(quota.negatives or ()) + RELATION_OVERHEAD for quota in quotas]
    held_share = float(max(usable.sum(), 1) / max(graph.sizes.sum() - held.sum(), 1))
    spark = spark_for(session, sum(costs), graph.folder, model.folder)
    view = model.view(spark, graph.view(spark, training=True), settings)
    with stage(spark, "learn joint rules"):
        groups = pack(range(len(quotas)), costs, task_count(spark, sum(costs)))
        found = gather(spark, groups, lambda relation: _survey(view, settings, relation, quotas[relation]))
        lesson = Lesson(view, settings, Relations.of(graph.relations, settings), found)
        learned = gather(spark, groups, lambda relation: lesson.mined_rules(relation, quotas[relation], held_share))
        own = checked_rules(spark, graph, settings) if settings.joint.learning.own_weights else []
        own_weights = gather(spark, [[0]], lambda _: lesson.own_weights(own, held_share))[0] if own else {}
        verdicts, missing_share = _thresholds(found, lesson.relations.names), view.shared.calibration.missing_share
    program = Program(list(chain.from_iterable(learned)), verdicts, missing_share, own_weights=own_weights)
    if any(quota.negatives for quota in quotas):
        used = sum(int((~part.verdicts.true).sum()) for part in found)
        log.info("The thresholds use %d negatives; any others name something unknown, or are facts.", used)
    (model.folder / PROGRAM).write_json(program.to_json())
    (model.folder / PROGRAM_TEXT).write_bytes(program.text(settings.joint.rules).encode())


def _quotas(graph: StoredGraph, usable: Ints, settings: StageSettings) -> list[Quota]:
    limits, sizes = settings.joint.learning, graph.sizes
    queries = np.rint(allot(sizes, min(limits.queries, sizes.sum() / FACTS_PER_GAP), 0.5)).astype(int).tolist()
    facts = usable if usable.sum() <= limits.facts else np.minimum(usable, np.ceil(allot(usable, limits.facts, 0.5)))
    pairs: dict[str, list[tuple[str, str]]] = {name: [] for name in graph.relations["name"].to_pylist()}
    if (graph.folder / NEGATIVES).exists():
        for head, relation, tail in (graph.folder / NEGATIVES).read_json():
            pairs.get(relation, []).append((head, tail))
    negatives = list(pairs.values()) if any(pairs.values()) else [None] * len(pairs)
    return list(map(Quota, queries, facts.astype(int).tolist(), negatives))


def _survey(view: ModelView, settings: StageSettings, relation: int, quota: Quota) -> Findings:
    rules = mine_rules(view.scorer, relation, settings.joint.learning.path_rules)
    facts, probabilities = gap_predictions(view.scorer, relation, quota.queries)
    seeds = np.append(facts.heads, facts.tails) if settings.joint.sampling.enabled else NO_EDGES
    index = view.graph.open()
    sample = both_ways(index.graph, sample_around(weights_of(index), seeds, settings.joint.sampling, settings.seed))
    verdicts = verdict_examples(view.scorer, relation, quota.facts, quota.negatives)
    return Findings(rules, Targets.of(facts, Role.LISTED | Role.FRESH, probabilities), sample, verdicts)


class Lesson(NamedTuple):
    """All relations' findings, from which each task takes those that its rules speak of."""

    view: ModelView
    settings: StageSettings
    relations: Relations
    found: list[Findings]

    def mined_rules(self, relation: int, quota: Quota, held_share: float) -> list[MinedRule]:
        """Those of one relation that are kept, with their weights."""
        if not (mined := self.found[relation].rules):
            return []
        learner = self._learner([rule.clause() for rule in mined], LEAST_DERIVED + quota.queries // QUERIES_PER_DERIVED)
        return learner.learn_mined(mined, self.view.shared.calibration.missing_share, held_share)

    def own_weights(self, clauses: list[Clause], held_share: float) -> dict[str, float]:
        """Those of the user's weighted rules, by title."""
        learner = self._learner(clauses, self.settings.joint.learning.queries)
        return learner.learn_own(self.view.shared.calibration.missing_share, held_share)

    def _learner(self, clauses: list[Clause], most_derived: int) -> RuleLearner:
        from kglib.kgipsl.learning import RuleLearner  # the solver is slow to load

        rules = RuleSet(self.view.graph.open, clauses, self.relations, self.settings)
        found = [self.found[relation] for relation in np.flatnonzero(rules.relations_in(clauses)[: len(self.found)])]
        sample = distinct([part.sample for part in found]) if rules.samples else None
        predictions = Targets.join(part.predictions for part in found)
        return RuleLearner(rules, predictions, sample, partial(probabilities_of, self.view.scorer), most_derived)


def _thresholds(found: list[Findings], names: list[str]) -> Thresholds:
    from kglib.kgipsl.thresholds import fit_thresholds  # SciPy is slow to load

    relations, true, weights, probabilities = map(np.concatenate, zip(*(part.verdicts for part in found), strict=True))
    # Right and wrong facts weigh the same in all.
    weights = weights * true.sum() / np.maximum(np.where(true, weights[true].sum(), weights[~true].sum()), 1)
    return fit_thresholds(probabilities, true, weights, relations, names)
