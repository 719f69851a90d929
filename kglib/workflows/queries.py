"""Turns users' names into ids and ids into labels, and spreads queries over tasks by their edge types."""

import zlib
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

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
LABEL_COLUMNS = tuple(f"{part}_label" for part in PARTS)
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


def with_labels(rows: Table, graph: GraphView) -> Table:
    """Adds `head_label`, `relation_label` and `tail_label` to rows with ids. What has no label gets null."""

    def look_up(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        index = graph.open()
        for batch in batches:
            labels = {f"{part}_label": _labels(index.dictionary(part), batch[f"{part}_id"]) for part in PARTS}
            yield with_columns(batch, labels)

    return rows.map(look_up, pa.schema([*rows.schema, *((name, pa.string()) for name in LABEL_COLUMNS)]))


def _labels(dictionary: Dictionary, ids: pa.Array) -> pa.Array:
    numbers = ids.fill_null(-1).to_numpy()
    unknown = (numbers < 0) | (numbers >= len(dictionary))
    labels = dictionary.labels.take(pa.array(numbers, mask=unknown))
    return pc.if_else(pc.equal(labels, ""), None, labels)


def is_known(rows: pa.RecordBatch | pa.Table) -> pa.Array:
    """Whether the graph has all the names in each row of `with_ids`."""
    return pc.greater_equal(pc.min_element_wise(*(rows[name] for name in ID_COLUMNS)), 0)


def unknown_part(row: Mapping[str, int | None]) -> str:
    """The first part of a row of `with_ids` whose name the graph lacks."""
    return next(part for part in PARTS if (row[f"{part}_id"] or 0) < 0)


def with_columns(batch: pa.RecordBatch, columns: Mapping[str, object]) -> pa.RecordBatch:
    """The batch with more columns."""
    return pa.RecordBatch.from_pydict({**dict(zip(batch.schema.names, batch.columns, strict=True)), **columns})


def with_slices(rows: Table, group: str, counts: Mapping[Any, int], slice_rows: int, *by: str) -> Table:
    """Adds `slice`, by the sum of some columns. `counts` has the rows with each value of the column `group`.

    Preparing an edge type costs many queries, so a small relation is one slice, and stays in one task. A large one is
    cut into many, and hashing these to tasks evens out the relations' very different costs.
    """
    large = {value: -(-count // slice_rows) for value, count in counts.items() if count > slice_rows}
    values, slices = pa.array(large, rows.schema.field(group).type), np.array([*large.values(), 1])

    def cut(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            places = pc.index_in(batch[group], values).fill_null(len(values)).to_numpy()
            sums = sum(batch[column].to_numpy().astype(np.int64) for column in by)
            yield with_columns(batch, {"slice": sums % slices[places]})

    return rows.map(cut, rows.schema.append(pa.field("slice", pa.int64())))


def spread(queries: Table, relation_rows: Mapping[str, int], queries_per_row: int = 1) -> Table:
    """Repartition rows with `relation`, `edge_type` and `entity`, keeping those of one query together."""
    tasks = task_count(queries.spark, queries_per_row * sum(relation_rows.values()))
    sliced = with_slices(queries, "relation", relation_rows, SLICE_ROWS, "entity")
    return sliced.repartition(tasks, "edge_type", "slice")
