"""The two things that users ask of an edge type's scorer: a query's best answers, and a verdict on given answers."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from kglib.arrays import Ints
from kglib.graph.adjacency import find_edges
from kglib.graph.sampling import hidden_sets
from kglib.ranking.evidence import NO_EVIDENCE, Explainer
from kglib.ranking.model import KNOTS
from kglib.ranking.scoring import Answers, EdgeTypeScorer

WANTED_AT_ONCE = 4096


class Verdict(NamedTuple):
    entity: int
    answer: int
    rank: int  # among the query's answers that are not stored
    score: float
    probability: float
    evidence: str
    stored: bool = False
    rival: int = -1  # for a stored answer, the best that is not stored, if it scores higher
    rival_probability: float = 0.0


class Judge:
    def __init__(self, scorer: EdgeTypeScorer, reasons: int | None = None) -> None:
        self.scorer = scorer
        self._explainer = Explainer(scorer)
        self._reasons = scorer.settings.predict.evidence if reasons is None else reasons

    def best(self, entity: int, top: int, least_probability: float = 0.0) -> list[Verdict]:
        """The best answers that are not stored. With no least probability there are `top`, if the graph has so many."""
        scorer = self.scorer
        query = scorer.query(entity)
        answers = scorer.answer(query)
        if least_probability == 0 and answers.open.sum() < top:
            answers = scorer.answer(query, np.arange(min(scorer.index.graph.entities, top + len(answers.open))))
        places = answers.best(top)
        probabilities = scorer.probabilities(answers.scores[places], answers.twinned[places])
        places = places[: int((probabilities >= least_probability).sum())]
        if len(places) == 0:
            return []
        evidence = self._explainer.explain(query, answers, places, self._reasons)
        rows = zip(
            answers.entities[places].tolist(),
            answers.scores[places].tolist(),
            probabilities.tolist(),
            evidence,
            strict=False,
        )
        return [
            Verdict(entity, answer, rank, score, chance, why)
            for rank, (answer, score, chance, why) in enumerate(rows, 1)
        ]

    def judge(self, entity: int, given: Ints) -> Iterator[Verdict]:
        """A verdict on each of some distinct answers (int64). A stored one is judged as if it were absent."""
        graph, edge_type = self.scorer.index.graph, self.scorer.edge_type
        stored = find_edges(graph, entity, edge_type, given)[0] >= 0
        groups = [(given[~stored], False)]
        groups += [
            (hidden, True) for _, hidden in hidden_sets(graph, edge_type, np.full(stored.sum(), entity), given[stored])
        ]
        for group, hide in groups:
            for first in range(0, len(group), WANTED_AT_ONCE):
                yield from self._judge_together(entity, group[first : first + WANTED_AT_ONCE], hide)

    def _judge_together(self, entity: int, given: Ints, hide: bool) -> Iterator[Verdict]:
        scorer = self.scorer
        query = scorer.query(entity, given) if hide else scorer.query(entity)
        answers = scorer.answer(query, given)
        placed = answers.wanted >= 0
        scores = np.where(placed, answers.scores[answers.wanted], max(answers.floor, KNOTS[0]))
        probabilities = scorer.probabilities(scores, answers.twinned[answers.wanted] & placed)
        evidence = iter(self._explainer.explain(query, answers, answers.wanted[placed], self._reasons))
        rivals = answers.scores[answers.open]
        lead, rival, chance = self._rival(answers) if hide else (-np.inf, -1, 0.0)
        for answer, score, probability, found in zip(
            given.tolist(), scores.tolist(), probabilities.tolist(), placed, strict=True
        ):
            rank = 1 + int((rivals > score).sum())
            verdict = Verdict(entity, answer, rank, score, probability, next(evidence) if found else NO_EVIDENCE, hide)
            yield verdict._replace(rival=rival, rival_probability=chance) if lead > score else verdict

    def _rival(self, answers: Answers) -> tuple[float, int, float]:
        """The score, entity and probability of the best answer that is neither visible nor asked about."""
        scores = np.where(answers.open, answers.scores, -np.inf)
        scores[answers.wanted[answers.wanted >= 0]] = -np.inf
        best = np.argmax(scores, keepdims=True)
        chance = self.scorer.probabilities(answers.scores[best], answers.twinned[best])
        return scores[best].item(), answers.entities[best].item(), chance.item()
