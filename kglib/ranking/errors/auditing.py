"""Audits stored facts of one relation: the path model's verdict, the detector's, and what is against the doubted."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa

from kglib.arrays import Floats
from kglib.graph.edge_types import is_backward
from kglib.graph.hiding import hide_links
from kglib.graph.wording import Edge, Wording
from kglib.ranking.answers import VERDICT_SCHEMA, Ends, verdict_batch
from kglib.ranking.errors.detector import Detector
from kglib.ranking.errors.features import as_matrix, features_of
from kglib.ranking.errors.lookups import Cases
from kglib.ranking.errors.objections import Objector, end_name, evidence_item
from kglib.ranking.errors.survey import Survey, name_similarity, survey_of
from kglib.ranking.evidence import EVIDENCE_ITEM, Item
from kglib.ranking.scoring import Scorer
from kglib.ranking.verdicts import Judge, Verdict

DOUBT_SCHEMA = pa.schema(
    {
        **dict.fromkeys(["error_kind", "alternative", "replaces"], pa.string()),
        "objections": pa.list_(EVIDENCE_ITEM),
    }
)
AUDIT_SCHEMA = pa.schema(
    [*VERDICT_SCHEMA, ("error_log_ratio", pa.float64()), ("error_share", pa.float64()), *DOUBT_SCHEMA]
)
LEAST_LOG_RATIO = 0.7  # features that are less than twice as likely for an error as for a true fact raise no doubt
BELIEVABLE = 0.5  # the least probability of an alternative
BELIEVABLE_NAMESAKE = 0.1  # the same, for one whose name is easily mistaken for the stored one's
NAMESAKE = 75  # a name similarity


def audit_facts(
    scorer: Scorer,
    detector: Detector | None,
    relation: int,
    cases: Cases,
    by_score: Callable[[pa.RecordBatch], Floats],
) -> pa.Table:
    """Rows of `AUDIT_SCHEMA`, in order. No fact's row depends on which others are audited with it.

    Without a detector, `by_score` gives the log likelihood ratio of an error from rows of `VERDICT_SCHEMA`.
    """
    survey = survey_of(scorer.index, relation, scorer.settings.seed)
    plain, unlinked = judge_stored(scorer, survey, cases)
    verdicts, kinds = verdict_batch(scorer, relation, plain), [None] * len(cases.heads)
    if detector:
        statistics = detector.statistics.get(scorer.index.relations.names[relation], survey.statistics)
        log_ratios, kinds = detector.detect(as_matrix(features_of(scorer, survey, statistics, cases, unlinked)))
    else:
        log_ratios = by_score(verdicts)
    doubter = Doubter(scorer, survey)
    doubts: list[dict[str, Any]] = [{}] * len(kinds)
    for row in np.flatnonzero(log_ratios >= LEAST_LOG_RATIO).tolist():
        doubts[row] = doubter.doubt(unlinked[0][row], unlinked[1][row], kinds[row])
    shares = pa.array([detector.error_share if detector else None] * len(kinds), pa.float64())
    columns = [*verdicts.columns, log_ratios, shares, *pa.Table.from_pylist(doubts, DOUBT_SCHEMA).columns]
    return pa.table(columns, schema=AUDIT_SCHEMA)


def judge_stored(scorer: Scorer, survey: Survey, cases: Cases) -> tuple[Ends, Ends]:
    """The verdicts of `answers.judge_facts` and of `features.judge_unlinked`. Most facts need one walk for both."""
    plain: Ends = [], []
    unlinked: Ends = [], []
    for side, seen in enumerate((cases, cases.turned())):
        own = scorer.of(survey.edge_types[side])
        judge, silent_judge = Judge(own), Judge(own, reasons=0)
        for entity, answer in zip(seen.heads.tolist(), seen.tails[:, None], strict=True):
            query, wider = own.query(entity, answer), hide_links(scorer.index.graph, entity, own.edge_type, answer)
            verdicts = judge.judge_query(query, answer)
            plain[side].extend(verdicts)
            has_more_links = len(wider.hidden) > len(query.hidden)
            unlinked[side].extend(silent_judge.judge_query(wider, answer) if has_more_links else verdicts)
    return plain, unlinked


class Doubter:
    """Fills the columns of `DOUBT_SCHEMA` for facts of one relation."""

    def __init__(self, scorer: Scorer, survey: Survey) -> None:
        self._scorer, self._index, self._survey = scorer, scorer.index, survey
        self._objector = Objector(scorer.index, survey)
        self._asking = scorer.asking_edge_type(survey.relation)

    def doubt(self, from_head: Verdict, from_tail: Verdict, kind: str | None) -> dict[str, Any]:
        """From the fact's verdicts with all its links hidden."""
        fact = Edge(from_head.entity, self._survey.edge_types[0], from_head.answer)
        asked, verdict = (fact.reversed(), from_tail) if is_backward(self._asking) else (fact, from_head)
        objections = self._objector.objections(fact)
        items = [evidence_item(self._index, found.signal, found.describe, found.edges) for found in objections]
        doubt: dict[str, Any] = {"error_kind": kind}
        if kind not in ("reversed", "wrong_relation") and (rival := self._rival(asked, verdict)):
            doubt |= {"alternative": self._index.entities.names[rival.answer], "replaces": end_name(asked.edge_type)}
            items = [*items[:1], self._rival_item(asked, rival), *rival.evidence[:1], *items[1:]]
        items = items or [self._unsupported_item(asked, verdict)]
        return {**doubt, "objections": items[: self._scorer.settings.predict.evidence]}

    def _rival(self, asked: Edge, verdict: Verdict) -> Verdict | None:
        """The path model's own answer, if it is believable and is not merely another missing fact."""
        if verdict.rival_score <= verdict.score:
            return None
        rival = np.array([verdict.rival])
        namesake = name_similarity(self._index, np.array([asked.target]), rival)[0] >= NAMESAKE
        mostly_single = self._survey.single[self._survey.edge_types.index(asked.edge_type)] >= 0.5
        if not namesake and (not mostly_single or len(self._objector.other_answers(asked))):
            return None
        query = hide_links(self._index.graph, asked.source, asked.edge_type, np.array([asked.target]))
        [found] = Judge(self._scorer.of(asked.edge_type)).judge_query(query, rival)
        return found if found.probability >= (BELIEVABLE_NAMESAKE if namesake else BELIEVABLE) else None

    def _rival_item(self, asked: Edge, rival: Verdict) -> Item:
        def describe(words: Wording) -> str:
            likelier = f"a likelier {end_name(asked.edge_type)} is {words.entity(rival.answer)}"
            return f"{likelier} ({rival.probability:.0%}), for {words.chain([asked.forward()])}"

        return evidence_item(self._index, "rival", describe, [])

    def _unsupported_item(self, asked: Edge, verdict: Verdict) -> Item:
        def describe(words: Wording) -> str:
            place = f"the path model ranks {words.entity(asked.target)} at {verdict.rank:,}"
            ends = f"{end_name(asked.edge_type)}s for {words.entity(asked.source)}"
            return f"nothing stored contradicts it, but little supports it: {place} among the {ends}"

        return evidence_item(self._index, "paths", describe, [])
