"""Trains the joint stage in two steps: tasks mine and ask relation by relation, and one task learns from that."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from kglib.arrays import Floats, Ints
from kglib.graph.sampling import allot
from kglib.graph.splits import Fold
from kglib.graph.stored import StoredGraph
from kglib.kgipsl.examples import Verdicts, gap_predictions, probabilities_of, verdict_examples
from kglib.kgipsl.fact_store import FactStore
from kglib.kgipsl.facts import Facts
from kglib.kgipsl.metropolis import both_ways, sample_around
from kglib.kgipsl.mining import mine_rules
from kglib.kgipsl.program import PROGRAM, PROGRAM_TEXT, MinedRule, Program
from kglib.kgipsl.settings import StageSettings
from kglib.kgipsl.weights import weights_of
from kglib.ranking.stored import ModelView, StoredModel
from kglib.spark.engine import Session, spark_for
from kglib.spark.progress import log, stage
from kglib.spark.tasks import gather, pack, task_count

if TYPE_CHECKING:
    pass

NEGATIVES = "negatives.json"  # in the graph's folder
MOST_NEGATIVES = 20_000
FACTS_PER_GAP = 3  # a small graph has few gaps worth asking
RELATION_OVERHEAD = 10  # mining a relation costs about as much as this many queries


class Quota(NamedTuple):
    """One relation's part of the work."""

    queries: int  # gaps to fill
    facts: int  # held-out facts to judge
    negatives: list[tuple[str, str]] | None  # the user's false pairs; None if the user gave none for any relation


class Findings(NamedTuple):
    """What one relation brings to training."""

    rules: list[MinedRule]
    predictions: Facts
    probabilities: Floats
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
        [program] = gather(spark, [[0]], lambda _: _learn_program(view, settings, found, held_share))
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
    predictions = gap_predictions(view.scorer, relation, quota.queries)
    return Findings(rules, *predictions, verdict_examples(view.scorer, relation, quota.facts, quota.negatives))


def _learn_program(view: ModelView, settings: StageSettings, found: list[Findings], held_share: float) -> Program:
    # Only one task needs the solver and SciPy.
    from kglib.kgipsl.learning import RuleLearner
    from kglib.kgipsl.thresholds import fit_thresholds

    index, missing_share, sample = view.graph.open(), view.shared.calibration.missing_share, None
    candidates = Facts.join(part.predictions for part in found)
    if settings.joint.sampling.enabled:
        seeds = np.append(candidates.heads, candidates.tails)
        sample = both_ways(index.graph, sample_around(weights_of(index), seeds, settings.joint.sampling, settings.seed))
    store = FactStore(index, candidates, np.concatenate([part.probabilities for part in found]), sample)
    learner = RuleLearner(store, missing_share, held_share, settings)
    rules = learner.learn([rule for part in found for rule in part.rules], partial(probabilities_of, view.scorer))
    columns = zip(*(part.verdicts for part in found), strict=True)
    relations, true, weights, probabilities = map(np.concatenate, columns)
    # Right and wrong facts weigh the same in all.
    weights = weights * true.sum() / np.maximum(np.where(true, weights[true].sum(), weights[~true].sum()), 1)
    return Program(rules, fit_thresholds(probabilities, true, weights, relations, store.relation_names), missing_share)
