"""Turns users' names into ids, and spreads queries over tasks so that an edge type's are asked together."""

import zlib
from collections.abc import Iterable, Iterator, Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kglib.columns import PARTS
from kglib.graph.index import Dictionary
from kglib.graph.stored import GraphView
from kglib.kgipsl.stage import ID_COLUMNS
from kglib.spark.table import Table
from kglib.spark.tasks import task_count

QUERY_FIELDS = [("edge_type", pa.int64()), ("entity", pa.int64())]
SLICE_ROWS = 256  # a relation with more rows is spread over tasks


def with_ids(named: Table, graph: GraphView) -> Table:
    """Adds `head_id`, `relation_id` and `tail_id`. An unknown name gets a negative number of its own; a null stays."""

    def look_up(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        index = graph.open()
        for batch in batches:
            yield with_columns(batch, {f"{part}_id": _ids(index.dictionary(part), batch[part]) for part in PARTS})

    return named.map(look_up, pa.schema([*named.schema, *((name, pa.int64()) for name in ID_COLUMNS)]))


def _ids(dictionary: Dictionary, names: pa.Array) -> pa.Array:
    ids, absent = dictionary.find_all(names), names.is_null().to_numpy(zero_copy_only=False)
    for row in np.flatnonzero((ids == len(dictionary)) & ~absent).tolist():
        text = names[row].as_py().encode()
        ids[row] = -1 - (zlib.crc32(text) << 30 ^ zlib.adler32(text))
    return pa.array(ids, mask=absent)


def is_known(rows: pa.RecordBatch | pa.Table) -> pa.Array:
    """Whether the graph has all the names in each row of `with_ids`."""
    return pc.greater_equal(pc.min_element_wise(*(rows[name] for name in ID_COLUMNS)), 0)


def unknown_part(row: Mapping[str, int | None]) -> str:
    """The first part of a row of `with_ids` whose name the graph lacks."""
    return next(part for part in PARTS if (row[f"{part}_id"] or 0) < 0)


def with_columns(batch: pa.RecordBatch, columns: Mapping[str, object]) -> pa.RecordBatch:
    """The batch with more columns."""
    return pa.RecordBatch.from_pydict({**dict(zip(batch.schema.names, batch.columns, strict=True)), **columns})


def spread(queries: Table, relation_rows: Mapping[str, int], queries_per_row: int = 1) -> Table:
    """Repartition rows with `relation`, `edge_type` and `entity`, keeping those of one query together.

    Preparing an edge type costs many queries, so a small relation stays in one task. A large one is cut into many
    slices, and hashing these evens out the relations' very different costs.
    """
    slices = {name: -(-rows // SLICE_ROWS) for name, rows in relation_rows.items() if rows > SLICE_ROWS}

    def cut(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            counts = [slices.get(name, 1) for name in batch["relation"].to_pylist()]
            yield with_columns(batch, {"slice": batch["entity"].to_numpy() % counts})

    tasks = task_count(queries.spark, queries_per_row * sum(relation_rows.values()))
    return queries.map(cut, queries.schema.append(pa.field("slice", pa.int64()))).repartition(
        tasks, "edge_type", "slice"
    )
