"""Compares two nights' predictions. It goes by names, since ids differ from graph to graph."""

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from kglib.columns import PARTS
from kglib.graph.adjacency import edge_positions
from kglib.graph.edge_types import forward
from kglib.graph.stored import GraphView

KINDS = ("confirmed", "new", "changed", "dropped", "rejected")
COMPARED = (*PARTS, "probability", "evidence")  # the columns that every release's predictions have


def compare(
    before: DataFrame, after: DataFrame, rejected: DataFrame | None, graph: GraphView, least_change: float
) -> DataFrame:
    """One row for each prediction that differs, with its kind in `change`. `graph` is the one behind `after`."""
    old = look_up(before.select(*COMPARED), graph).withColumnsRenamed(
        {"probability": "previous_probability", "evidence": "previous_evidence"}
    )
    both = old.join(after.select(*COMPARED), list(PARTS), how="full")
    if rejected is None:
        both = both.withColumn("rejected", F.lit(False))
    else:
        both = both.join(rejected.withColumn("rejected", F.lit(True)), list(PARTS), how="left")
    was, now = F.col("previous_probability"), F.col("probability")
    change = (
        F.when(was.isNull(), "new")
        .when(F.col("stored"), "confirmed")
        .when(F.col("rejected"), "rejected")
        .when(now.isNull(), "dropped")
        .when(F.abs(now - was) >= least_change, "changed")
    )
    evidence = F.coalesce("evidence", "previous_evidence").alias("evidence")
    changes = both.select(change.alias("change"), *PARTS, now, was, evidence)
    return changes.where(F.col("change").isNotNull())


def look_up(facts: DataFrame, graph: GraphView) -> DataFrame:
    """Adds `known`, whether the graph has all three names, and `stored`, whether it has the fact."""

    def mark(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        index = graph.open()
        for batch in batches:
            heads, relations, tails = (index.dictionary(part).find_all(batch[part]) for part in PARTS)
            known = (np.maximum(heads, tails) < len(index.entities)) & (relations < len(index.relations))
            stored = np.zeros(len(batch), np.bool_)
            stored[known] = edge_positions(index.graph, heads[known], forward(relations[known]), tails[known]) >= 0
            yield pa.record_batch([*batch.columns, known, stored], names=[*batch.schema.names, "known", "stored"])

    columns = [f"{name} {kind}" for name, kind in facts.dtypes]
    return facts.mapInArrow(mark, ", ".join([*columns, "known boolean", "stored boolean"]))
