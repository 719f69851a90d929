"""Gives people's decisions the last word in every result."""

from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from kglib.decisions.fact_set import ids_of
from kglib.decisions.history import REJECT, fact_keys
from kglib.decisions.in_force import Decided
from kglib.kgipsl.stage import JointStage
from kglib.ranking.calibration import LEAST_PROBABLE
from kglib.spark.table import Table

UNDOUBTED = dict.fromkeys(["error_kind", "alternative", "replaces", "violation"])


def _verdict(true: bool, text: str) -> dict[str, Any]:
    return {
        "probability": 1.0 if true else LEAST_PROBABLE,
        **dict.fromkeys(["accepted", "plausible", "stored"], true),
        "evidence": text,
        "evidence_items": [{"signal": "decision", "text": text, "steps": []}],
        **UNDOUBTED,
    }


ACCEPTED = _verdict(True, "accepted by a decision on it or on its mirror")
REJECTED = _verdict(False, "rejected by a decision on it or on its mirror")


def obey(rows: Table, decided: Decided) -> Table:
    """The rows have ids. A verdict on a decided fact gives way to the decision, and no rejected answer is listed."""
    accepted, rejected, schema = decided.accepted, decided.rejected, rows.schema
    if not accepted and not rejected:
        return rows

    def overrule(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            is_accepted, is_rejected = (facts.contains(*ids_of(batch)) for facts in (accepted, rejected))
            yield batch.filter(~is_accepted & ~is_rejected)
            yield _with_values(batch.filter(is_accepted), ACCEPTED)
            if "rank" not in schema.names:
                yield _with_values(batch.filter(is_rejected), REJECTED)

    return rows.map(overrule, schema)


def without_rejected_names(rows: Table, decisions: pa.Table) -> Table:
    """For the facts of a relation that only rules conclude: the graph has no id for it, so they go by their names."""
    unmatched = decisions.filter(pc.and_not(pc.equal(decisions["decision"], REJECT), decisions["matched"]))
    return without_facts(rows, unmatched)


def without_facts(rows: Table, facts: pa.Table) -> Table:
    """The rows that name none of these facts."""
    keys = fact_keys(facts).combine_chunks()

    def keep(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        return (batch.filter(pc.invert(pc.is_in(fact_keys(batch), keys))) for batch in batches)

    return rows.map(keep, rows.schema) if len(keys) else rows


def _with_values(batch: pa.RecordBatch, values: dict[str, Any]) -> pa.RecordBatch:
    columns = [
        pa.array([values[field.name]] * len(batch), field.type) if field.name in values else batch[field.name]
        for field in batch.schema
    ]
    return pa.RecordBatch.from_arrays(columns, schema=batch.schema)


class ObeyingStage(JointStage):
    """The joint stage, whose rules may conclude anything, with decisions laid over its results."""

    def checked(self, result: Table) -> Table:
        return obey(super().checked(result), self.view.decided)
