"""The examples that the stage learns from, on the graph without its held-out facts: predictions, and verdicts."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from kglib.arrays import Flags, Floats, Ints, run_slices
from kglib.graph.adjacency import edge_positions
from kglib.graph.edge_types import forward
from kglib.graph.splits import Fold
from kglib.kgipsl.belief import corrupt
from kglib.kgipsl.context import LEAST_LISTED, TOP
from kglib.kgipsl.facts import Facts, asking_edge_types
from kglib.ranking.answers import gap_queries
from kglib.ranking.scoring import Scorer
from kglib.ranking.verdicts import Judge


class Verdicts(NamedTuple):
    """The path model's probabilities for held-out facts and for wrong ones."""

    relations: Ints
    true: Flags
    weights: Floats  # the examples that each stands for
    probabilities: Floats


def gap_predictions(scorer: Scorer, relation: int, queries: int) -> tuple[Facts, Floats]:
    """The predictions that filling the relation's gaps would list, and their probabilities."""
    if not queries:
        return Facts.join([]), np.zeros(0)
    edge_type, entities = gap_queries(scorer, relation, queries)
    judge = Judge(scorer.of(edge_type), reasons=0)
    found = [verdict for entity in entities.tolist() for verdict in judge.best(entity, TOP, LEAST_LISTED)]
    facts = Facts.of([verdict.entity for verdict in found], edge_type, [verdict.answer for verdict in found])
    return facts, np.array([verdict.probability for verdict in found])


def probabilities_of(scorer: Scorer, facts: Facts) -> Floats:
    """Those of distinct facts, as gap filling gives them. Unlike `judge_facts`, it asks from one end only."""
    edge_types = asking_edge_types(scorer, facts.relations)
    (entities, answers), probabilities = facts.ends(edge_types), np.zeros(facts.size)
    for edge_type in np.unique(edge_types).tolist():
        judge, own = Judge(scorer.of(edge_type), reasons=0), np.flatnonzero(edge_types == edge_type)
        own = own[np.argsort(entities[own], kind="stable")]
        for entity, part in run_slices(entities[own]).items():
            rows = own[part]
            by_answer = {verdict.answer: verdict.probability for verdict in judge.judge(entity, answers[rows])}
            probabilities[rows] = [by_answer[answer] for answer in answers[rows].tolist()]
    return probabilities


def verdict_examples(scorer: Scorer, relation: int, count: int, negatives: Sequence[Sequence[str]] | None) -> Verdicts:
    """On `count` held-out facts, and on the user's false (head, tail) pairs; without those, on drawn ones."""
    index, edge_type = scorer.index, forward(relation)
    random, (heads, tails, folds) = index.random(scorer.settings.seed, edge_type, "verdicts"), index.held_out(edge_type)
    usable = np.flatnonzero(folds != Fold.GATE)
    chosen = random.choice(usable, min(count, len(usable)), replace=False)
    if negatives is None:
        wrong = corrupt(index.graph, edge_type, heads[chosen], tails[chosen], random)
    else:
        pairs = np.reshape([[index.entities.find(name) for name in pair] for pair in negatives], (-1, 2))
        known = pairs[(pairs < len(index.entities)).all(axis=1)]
        wrong = Facts.of(known[:, 0], edge_type, known[:, 1])
    held_out = np.isin(wrong.heads << 32 | wrong.tails, heads << 32 | tails)
    wrong = wrong.take(~held_out & (edge_positions(index.graph, wrong.heads, edge_type, wrong.tails) < 0))
    facts = Facts.join([Facts.of(heads[chosen], edge_type, tails[chosen]), wrong])
    true = np.arange(facts.size) < len(chosen)
    weights = np.where(true | (negatives is None), len(usable) / max(len(chosen), 1), 1.0)
    return Verdicts(facts.relations, true, weights, probabilities_of(scorer, facts))
