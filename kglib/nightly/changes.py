"""Compares two nights' lists. It goes by names, since ids differ from graph to graph."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kglib.columns import PARTS
from kglib.decisions.history import fact_keys
from kglib.decisions.in_force import Decided, Edits, ids_in
from kglib.graph.stored import GraphView
from kglib.nightly.causes import CAUSE_SCHEMA, Causes
from kglib.ranking.evidence import EVIDENCE_ITEM
from kglib.spark.table import BATCH_ROWS, Table
from kglib.store.run_folder import PREDICTIONS, SUSPECTS
from kglib.workflows.queries import with_columns

SETTLED_BY_DUMP = {PREDICTIONS: "confirmed", SUSPECTS: "removed"}
KINDS = {name: (own, "new", "changed", "dropped", "accepted", "rejected") for name, own in SETTLED_BY_DUMP.items()}
COMPARED = pa.schema(
    {
        **dict.fromkeys(PARTS, pa.string()),
        "probability": pa.float64(),
        "evidence": pa.string(),
        "evidence_items": pa.list_(EVIDENCE_ITEM),
    }
)
PAIRED = pa.schema([*COMPARED, *(field.with_name(f"previous_{field.name}") for field in list(COMPARED)[len(PARTS) :])])
CHANGE_SCHEMA = pa.schema(
    [
        ("change", pa.string()),
        *map(PAIRED.field, [*PARTS, "probability", "previous_probability", "evidence"]),
        *CAUSE_SCHEMA,
        *((f"{part}_label", pa.string()) for part in PARTS),
    ]
)
PARTITION_ROWS = 200_000


@dataclass(frozen=True)
class Outcomes:
    """Tells what has become of facts that were once listed, by tonight's dump and decisions."""

    graph: GraphView
    decided: Decided
    edits: Edits

    def of(self, facts: pa.RecordBatch, list_name: str) -> dict[str, np.ndarray]:
        """Which were rejected, accepted, and confirmed or removed by the dump. The last may go with another."""
        index = self.graph.open()
        ids = ids_in(index, facts)
        return {
            "rejected": self.decided.rejected.contains(*ids),
            "accepted": self.decided.accepted.contains(*ids),
            SETTLED_BY_DUMP[list_name]: self.edits.in_dump(index, *ids) == (list_name == PREDICTIONS),
        }


def compare(
    before: Table, after: Table, rows: int, list_name: str, outcomes: Outcomes, causes: Causes, least_change: float
) -> Table:
    """A row of `CHANGE_SCHEMA` for each fact whose entry differs. The lists have about `rows` rows of `COMPARED`."""

    def as_previous(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        return (batch.rename_columns(previous.names) for batch in batches)

    def describe(partition: pa.Table) -> Iterator[pa.RecordBatch]:
        for batch in _differing(partition, least_change).combine_chunks().to_batches(BATCH_ROWS):
            is_new, is_gone = (np.asarray(batch[name].is_null()) for name in ("previous_probability", "probability"))
            outcome, by_dump = outcomes.of(batch, list_name), SETTLED_BY_DUMP[list_name]
            kinds = {"new": is_new, "rejected": outcome["rejected"], by_dump: outcome[by_dump] & is_gone}
            kinds |= {"accepted": outcome["accepted"], "dropped": is_gone}
            batch = with_columns(batch, {"change": np.select(list(kinds.values()), list(kinds), "changed")})
            evidence = pc.coalesce(batch["evidence"], batch["previous_evidence"])
            yield with_columns(batch, {"evidence": evidence, **causes.columns(batch)})

    previous = pa.schema(field for field in PAIRED if field.name in PARTS or field.name not in COMPARED.names)
    both = after.union(before.map(as_previous, previous))
    return both.repartition(1 + rows // PARTITION_ROWS, *PARTS).map_partitions(describe, CHANGE_SCHEMA)


def _differing(rows: pa.Table, least_change: float) -> pa.Table:
    """A full outer join of tonight's rows with the previous ones, less the facts that stayed as they were."""
    is_tonight = pc.is_valid(rows["probability"])
    tonight, previous = rows.filter(is_tonight), rows.filter(pc.invert(is_tonight))
    tonight_keys, previous_keys = fact_keys(tonight), fact_keys(previous)
    partners = previous.take(pc.index_in(tonight_keys, previous_keys))
    columns = [(tonight if name in COMPARED.names else partners)[name] for name in PAIRED.names]
    paired = pa.table(columns, schema=PAIRED)
    moved = pc.greater_equal(pc.abs(pc.subtract(paired["probability"], paired["previous_probability"])), least_change)
    gone = previous.filter(pc.invert(pc.is_in(previous_keys, tonight_keys))).select(PAIRED.names)
    return pa.concat_tables([paired.filter(moved.fill_null(True)), gone])
