"""Lets callers that still pass DataFrames use the stage. It goes once they pass tables."""

import inspect
from typing import Any

import pyarrow as pa

from kglib.columns import PARTS
from kglib.kgipsl import claims
from kglib.ranking.answers import FACT_SCHEMA
from kglib.spark.table import SparkTable


def weigh_assertions(model: Any, index: Any, rows: Any, facts: Any, program: Any, own: Any, trust: Any) -> Any:
    weigh: Any = claims.weigh_assertions
    if "model" in inspect.signature(weigh).parameters:
        return weigh(model, index, rows, facts, program, own, trust)
    found = weigh(index, rows, facts, program, [], trust or 0.95)
    texts = zip(found.reasons, rows["evidence"].to_pylist(), strict=True)
    return found._replace(columns={**found.columns, "evidence": ["; ".join([*first, rest]) for first, rest in texts]})


def judge_frame(stage: Any, frame: Any, purpose: Any, most: int) -> Any:
    table, view = SparkTable(frame), stage.view
    more = [field for field in FACT_SCHEMA if field.name not in frame.columns]
    if purpose.value == "audit":
        more += [pa.field("alternative", pa.string()), pa.field("replaces", pa.string())]

    def complete(batches: Any) -> Any:
        for batch in batches:
            columns = {name: batch[name] for name in batch.schema.names}
            columns |= {field.name: pa.nulls(len(batch), field.type) for field in more}
            columns |= {f"{part}_id": view.graph.open().dictionary(part).find_all(batch[part]) for part in PARTS}
            yield pa.table(columns)

    result = stage(table.map(complete, pa.schema([*table.schema, *more])), purpose, most).frame.where(
        "head IS NOT NULL"
    )
    ids = [f"{part}_id" for part in PARTS]
    return result.drop(
        *ids, "implied", "evidence_items", "strength", "rival", "rival_probability", "broken", "plausible"
    )
