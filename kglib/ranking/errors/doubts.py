"""Takes a second look at a suspicious fact: what is against it, which kind of error it is, and what may be right."""

from typing import Any

import numpy as np
import pyarrow as pa

from kglib.graph.edge_types import is_backward
from kglib.graph.hiding import hide_links
from kglib.graph.wording import Edge, Wording
from kglib.ranking.errors.attributes import AttributeChecker
from kglib.ranking.errors.objections import Objection, Objector, end_name
from kglib.ranking.errors.survey import Survey, name_similarity
from kglib.ranking.evidence import EVIDENCE_ITEM, Item, evidence_item
from kglib.ranking.scoring import Scorer
from kglib.ranking.verdicts import Judge, Verdict

DOUBT_SCHEMA = pa.schema(
    {
        "error_log_ratio": pa.float64(),
        **dict.fromkeys(["error_kind", "alternative", "replaces"], pa.string()),
        "objections": pa.list_(EVIDENCE_ITEM),
    }
)
LEAST_LOG_RATIO = 0.7  # features that are less than twice as likely for an error as for a true fact raise no doubt
FULL_LOG_RATIO = 2.0  # from here on, the objections have their full weight
NO_OBJECTION = 1.0  # the log ratio that a fact is moved towards if nothing is against it
SECOND_OBJECTION = 0.3  # the weight of the second, which is seldom independent of the first
LOWERING, RAISING = 0.5, 0.25
BELIEVABLE = 0.5  # the least probability of an alternative
BELIEVABLE_NAMESAKE = 0.1  # the same, for one whose name is easily mistaken for the stored one's
NAMESAKE = 75  # a name similarity
KIND_BY_OBJECTION = {
    "opposite": "reversed",
    "reversed": "reversed",
    "other_relation": "wrong_relation",
    "second_value": "second_value",
}


def corroborated(log_ratio: float, objections: list[Objection]) -> float:
    """Rare is not wrong: a log likelihood ratio, moved towards the rarity that the strongest objections show."""
    rarities = [-np.log(objection.share) for objection in objections[:2]]
    shown = np.dot(rarities, [1, SECOND_OBJECTION][: len(rarities)]) if objections else NO_OBJECTION
    weight = np.interp(log_ratio, [LEAST_LOG_RATIO, FULL_LOG_RATIO], [0, RAISING if shown > log_ratio else LOWERING])
    return float(log_ratio + weight * (shown - log_ratio))


class Doubter:
    """Fills the columns of `DOUBT_SCHEMA` for stored facts of one relation."""

    def __init__(self, scorer: Scorer, survey: Survey) -> None:
        self._scorer, self._index, self._survey = scorer, scorer.index, survey
        self._objector, self._checker = Objector(scorer.index, survey), AttributeChecker(scorer.index, survey.relation)
        self._asking = scorer.asking_edge_type(survey.relation)

    def doubt(self, from_head: Verdict, from_tail: Verdict, log_ratio: float, kind: str | None) -> dict[str, Any]:
        """From the fact's verdicts with all its links hidden, and the detector's opinion."""
        if log_ratio < LEAST_LOG_RATIO:
            return {"error_log_ratio": log_ratio}
        fact = Edge(from_head.entity, self._survey.edge_types[0], from_head.answer)
        asked, verdict = (fact.reversed(), from_tail) if is_backward(self._asking) else (fact, from_head)
        objections = [*self._objector.objections(fact), *self._checker.objections(fact)]
        objections.sort(key=lambda objection: objection.share)
        items = [evidence_item(self._index, found.signal, found.describe, found.edges) for found in objections]
        if objections and kind != "reversed":
            kind = KIND_BY_OBJECTION.get(objections[0].signal, kind)
        doubt: dict[str, Any] = {"error_log_ratio": corroborated(log_ratio, objections), "error_kind": kind}
        if kind != "reversed" and verdict.rival_score > verdict.score:
            namesake = name_similarity(self._index, np.array([asked.target]), np.array([verdict.rival]))[0] >= NAMESAKE
            if rival := self._believable_rival(asked, verdict.rival, namesake):
                end = end_name(asked.edge_type)
                doubt |= {"alternative": self._index.entities.names[rival.answer], "replaces": end}
                doubt["error_kind"] = "similar_name" if namesake else f"wrong_{end}"
                items = [*items[:1], self._rival_item(asked, rival), *rival.evidence[:1], *items[1:]]
        items = items or [self._unsupported_item(asked, verdict)]
        return {**doubt, "objections": items[: self._scorer.settings.predict.evidence]}

    def _believable_rival(self, asked: Edge, rival: int, namesake: bool) -> Verdict | None:
        """The verdict on the path model's own answer, if it is likely and is not merely another missing fact."""
        mostly_single = self._survey.single[self._survey.edge_types.index(asked.edge_type)] >= 0.5
        if not namesake and (not mostly_single or len(self._objector.other_answers(asked))):
            return None
        query = hide_links(self._index.graph, asked.source, asked.edge_type, np.array([asked.target]))
        [found] = Judge(self._scorer.of(asked.edge_type)).judge_query(query, np.array([rival]))
        return found if found.probability >= (BELIEVABLE_NAMESAKE if namesake else BELIEVABLE) else None

    def _rival_item(self, asked: Edge, rival: Verdict) -> Item:
        def describe(words: Wording) -> str:
            likelier = f"a likelier {end_name(asked.edge_type)} is {words.entity(rival.answer)}"
            return f"{likelier} ({rival.probability:.0%}), for {words.chain([asked.forward()])}"

        return evidence_item(self._index, "rival", describe, [])

    def _unsupported_item(self, asked: Edge, verdict: Verdict) -> Item:
        def describe(words: Wording) -> str:
            rank = f"the path model ranks this {end_name(asked.edge_type)} at {verdict.rank:,}"
            return f"nothing stored contradicts {words.chain([asked.forward()])}, but little supports it: {rank}"

        return evidence_item(self._index, "unsupported", describe, [])
