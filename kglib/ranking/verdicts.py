"""The two things that are asked of an edge type's scorer: a query's best answers, and a verdict on given answers."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from kglib.arrays import Ints
from kglib.graph.adjacency import Query, edge_positions
from kglib.ranking.calibration import LEAST_PROBABLE, LOWEST_SCORE
from kglib.ranking.evidence import Explainer, Item
from kglib.ranking.scoring import Answers, EdgeTypeScorer

WANTED_AT_ONCE = 4096
LIKELY = 0.5


class Verdict(NamedTuple):
    """One answer of one query."""

    entity: int
    answer: int
    rank: int  # among the query's answers that are not stored, nor asked about with it
    score: float
    probability: float = LEAST_PROBABLE  # with `implied` and `evidence`, only in the direction that asks gaps
    implied: bool = False
    evidence: Sequence[Item] = ()
    stored: bool = False
    rival: int = -1  # the best answer that is neither stored nor asked about
    rival_score: float = -np.inf


class Judge:
    """Gives verdicts, each with up to `reasons` items of evidence: by default, as many as the settings ask."""

    def __init__(self, scorer: EdgeTypeScorer, reasons: int | None = None) -> None:
        self.scorer = scorer
        self._explainer = Explainer(scorer, scorer.settings.predict.evidence if reasons is None else reasons)

    def best(self, entity: int, top: int, least_probability: float = 0.0) -> list[Verdict]:
        """The best answers that are not stored. With no least probability there are `top`, if the graph has so many.

        With one, likely answers are listed beyond `top`, up to `predict.likely`.
        """
        scorer = self.scorer
        answers = scorer.answer(scorer.query(entity))
        if least_probability == 0 and answers.open.sum() < top:
            fillers = np.arange(min(scorer.index.graph.entities, top + len(answers.open)))
            answers = scorer.answer(answers.query, fillers)
        places = answers.best(top)
        verdicts = self._verdicts(answers, places, np.arange(1, len(places) + 1), least_probability)
        most = scorer.settings.predict.likely
        if (
            least_probability > 0
            and top < most
            and sum(verdict.probability >= LIKELY for verdict in verdicts) > top / 2
        ):
            more = answers.best(most)[top:]
            verdicts += self._verdicts(answers, more, top + np.arange(1, len(more) + 1), max(least_probability, LIKELY))
        return verdicts

    def judge(self, entity: int, given: Ints) -> Iterator[Verdict]:
        """A verdict on each of some distinct answers. A stored one is judged as if it alone were absent."""
        scorer = self.scorer
        stored = edge_positions(scorer.index.graph, entity, scorer.edge_type, given) >= 0
        absent = given[~stored]
        for first in range(0, len(absent), WANTED_AT_ONCE):
            yield from self.judge_query(scorer.query(entity), absent[first : first + WANTED_AT_ONCE])
        for answer in given[stored, None]:
            yield from self.judge_query(scorer.query(entity, answer), answer)

    def judge_query(self, query: Query, given: Ints) -> list[Verdict]:
        """A verdict on each of some distinct answers, in order. They count as stored if the query hides any edge."""
        answers = self.scorer.answer(query, given)
        places, rivals = answers.wanted[answers.wanted >= 0], np.where(answers.open, answers.scores, -np.inf)
        rivals[places] = -np.inf
        ranks = 1 + np.array([(rivals > score).sum() for score in answers.scores[places]], np.int64)
        found = {verdict.answer: verdict for verdict in self._verdicts(answers, places, ranks, 0.0)}
        rival = int(np.argmax(rivals))
        shared = {"stored": len(query.hidden) > 0}
        if rivals[rival] > -np.inf:
            shared |= {"rival": int(answers.entities[rival]), "rival_score": float(rivals[rival])}  # type: ignore[dict-item]
        unplaced = Verdict(query.entity, -1, len(rivals), max(answers.floor, LOWEST_SCORE))
        return [found.get(answer, unplaced)._replace(answer=answer, **shared) for answer in given.tolist()]  # type: ignore[arg-type]

    def _verdicts(self, answers: Answers, places: Ints, ranks: Ints, least_probability: float) -> list[Verdict]:
        columns = [answers.entities[places], ranks, answers.scores[places]]
        if not self.scorer.model.asks_gaps:
            return [Verdict(answers.query.entity, *row) for row in zip(*(c.tolist() for c in columns), strict=True)]
        assessment = self.scorer.assess(answers, places)
        probabilities = self.scorer.probabilities(assessment, least_probability)
        kept = probabilities >= least_probability
        if not kept.any():
            return []
        values = [column[kept].tolist() for column in (*columns, probabilities, assessment.implied)]
        evidence = self._explainer.explain(answers.query, places[kept])
        return [Verdict(answers.query.entity, *row) for row in zip(*values, evidence, strict=True)]
