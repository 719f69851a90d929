"""What one relation brings to training: its rules, its gap predictions, and verdicts on right and wrong facts."""

from typing import NamedTuple

import numpy as np

from kglib.arrays import Flags, Floats, Ints
from kglib.graph.edge_types import forward
from kglib.graph.splits import Fold
from kglib.kgipsl.belief import corrupt, features_of
from kglib.kgipsl.facts import Facts, edge_positions
from kglib.kgipsl.grounding import LEAST_GUESS
from kglib.kgipsl.weights import weights_of
from kglib.ranking.gaps import asking_edge_type, plausible_entities
from kglib.ranking.scoring import EdgeTypeScorer, Scorer
from kglib.ranking.verdicts import Judge

TOP = 10
TRUE, DRAWN, GIVEN = range(3)


class Verdicts(NamedTuple):
    relations: Ints
    kinds: Ints  # TRUE, or a negative: DRAWN or GIVEN
    weights: Floats  # the examples that each stands for
    probabilities: Floats
    features: Floats  # for `fit_belief`


class Share(NamedTuple):
    """One relation's part of the work."""

    queries: int
    facts: int
    negatives: list[tuple[str, str]]


def gap_candidates(scorer: EdgeTypeScorer, queries: int) -> tuple[Facts, Floats]:
    """The predictions that filling the edge type's gaps would list."""
    index, edge_type, judge = scorer.index, scorer.edge_type, Judge(scorer, reasons=0)
    entities = plausible_entities(index, scorer.explorer.role, queries).tolist() if queries else []
    rows = [(v.entity, v.answer, v.probability) for entity in entities for v in judge.best(entity, TOP, LEAST_GUESS)]
    askers, answers, probabilities = np.reshape(rows, (-1, 3)).T
    return Facts.of(askers, edge_type, answers), probabilities


def _cases(scorer: Scorer, relation: int, share: Share) -> tuple[Facts, Ints, Floats]:
    index, edge_type = scorer.index, forward(relation)
    random, (heads, tails, folds) = index.random(scorer.settings.seed, edge_type, "verdicts"), index.held_out(edge_type)
    usable = np.flatnonzero(folds != Fold.GATE)
    chosen = random.choice(usable, min(share.facts, len(usable)), replace=False)
    given = np.reshape([[index.entities.find(name) for name in pair] for pair in share.negatives], (-1, 2))
    given = given[(given < len(index.entities)).all(axis=1)]

    def absent(facts: Facts) -> Flags:
        held = np.isin(facts.heads << 32 | facts.tails, heads << 32 | tails)
        return ~held & (edge_positions(index.graph, facts.heads, edge_type, facts.tails) < 0)

    wrong = (
        corrupt(index.graph, edge_type, heads[chosen], tails[chosen], random),
        Facts.of(given[:, 0], edge_type, given[:, 1]),
    )
    parts = [Facts.of(heads[chosen], edge_type, tails[chosen]), *(facts.take(absent(facts)) for facts in wrong)]
    kinds = np.repeat([TRUE, DRAWN, GIVEN], [part.size for part in parts])
    return Facts.join(parts), kinds, np.where(kinds == GIVEN, 1.0, len(usable) / max(len(chosen), 1))


def relation_examples(scorer: Scorer, relation: int, share: Share) -> tuple[Facts, Floats, Verdicts]:
    """On the graph without its held-out facts. A verdict is the mean of those from the fact's two ends."""
    facts, kinds, weights = _cases(scorer, relation, share)
    sums = np.zeros((2, facts.size))
    for edge_type in (forward(relation), 2 * relation + 1):
        own = scorer.of(edge_type)
        if edge_type == asking_edge_type(scorer.index.graph, relation):
            gaps = gap_candidates(own, share.queries)
        judge, (entities, answers) = Judge(own, reasons=0), facts.ends(np.array(edge_type))
        for entity in np.unique(entities).tolist():
            rows = np.flatnonzero(entities == entity)
            distinct, places = np.unique(answers[rows], return_inverse=True)
            scores, probabilities = np.array([(v.score, v.probability) for v in judge.judge(entity, distinct)]).T
            sums[:, rows] += own.strengths(scores)[places], probabilities[places]
    features = features_of(weights_of(scorer.index), facts, sums[0] / 2)
    return *gaps, Verdicts(facts.relations, kinds, weights, sums[1] / 2, features)
