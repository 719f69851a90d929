"""Audits stored facts of one relation: the path model's verdict, the detector's, and what is against the doubted."""

from collections.abc import Callable, Sequence

import pyarrow as pa

from kglib.arrays import Floats
from kglib.decisions.adjustment import RelationAdjustment
from kglib.graph.hiding import hide_links
from kglib.ranking.answers import VERDICT_SCHEMA, Ends, verdict_batch
from kglib.ranking.errors.detector import Detector
from kglib.ranking.errors.doubts import DOUBT_SCHEMA, Doubter
from kglib.ranking.errors.features import FEATURE_NAMES, as_matrix, features_of
from kglib.ranking.errors.lookups import Cases
from kglib.ranking.errors.survey import Survey, survey_of
from kglib.ranking.scoring import Scorer
from kglib.ranking.verdicts import Judge

AUDIT_SCHEMA = pa.schema([*VERDICT_SCHEMA, ("error_share", pa.float64()), *DOUBT_SCHEMA])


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
    verdicts = verdict_batch(scorer, relation, plain)
    kinds: Sequence[str | None] = [None] * len(verdicts)
    if detector:
        statistics = detector.statistics.get(scorer.index.relations.names[relation], survey.statistics)
        features = as_matrix(features_of(scorer, survey, statistics, cases, unlinked))
        log_ratios, kinds = detector.detect(features)
    else:
        log_ratios = by_score(verdicts)
    doubter = Doubter(scorer, survey)
    doubts = pa.Table.from_pylist(list(map(doubter.doubt, *unlinked, log_ratios.tolist(), kinds)), DOUBT_SCHEMA)
    if detector and scorer.decided.suspects:
        adjustment = scorer.decided.suspects.of_relation(scorer.index.relations.names[relation], FEATURE_NAMES)
        doubts = _adjusted(doubts, detector, adjustment, features)
    shares = pa.array([detector.error_share if detector else None] * len(kinds), pa.float64())
    return pa.table([*verdicts.columns, shares, *doubts.columns], schema=AUDIT_SCHEMA)


def _adjusted(doubts: pa.Table, detector: Detector, adjustment: RelationAdjustment, features: Floats) -> pa.Table:
    """With what decisions have taught. They were all on doubted facts, and say nothing of the others."""
    log_ratios = doubts["error_log_ratio"].to_numpy()
    shifts = adjustment.shifts(detector.error_log_odds(log_ratios), features)
    return doubts.set_column(0, "error_log_ratio", [log_ratios + shifts * doubts["objections"].is_valid().to_numpy()])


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
