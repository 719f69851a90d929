"""Writes facts for a triple store: as N-Triples, or as a SPARQL Update."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Literal

import pyarrow as pa

from kglib.columns import PARTS
from kglib.io.iris import Iris
from kglib.io.locations import Location
from kglib.io.outputs import replacing
from kglib.io.tables import LINE_SCHEMA, write_lines
from kglib.spark.table import BATCH_ROWS, Table

StatementFormat = Literal["nt", "sparql"]
FILES = {"nt": "table.nt", "sparql": "update.ru"}
STATED_SCHEMA = pa.schema({"statements": pa.string(), "stated": pa.bool_()})


def stated(facts: Table, iris: Iris) -> Table:
    """For each fact, the lines of its `statements`, and whether it could be `stated` at all."""

    def spell(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            rows = zip(*(batch[part].to_pylist() for part in PARTS), strict=True)
            texts = ["\n".join(iris.statements(*fact)) for fact in rows]
            yield pa.record_batch({"statements": texts, "stated": list(map(bool, texts))})

    return facts.map(spell, STATED_SCHEMA)


def write_statements(
    inserted: Table, deleted: Sequence[str], notes: Sequence[str], folder: Location, format: StatementFormat
) -> None:
    """Replace the folder's earlier result. `inserted` comes from `stated`; N-Triples have no deletions or notes."""

    def lines(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            texts = batch.filter(batch["stated"])["statements"].to_pylist()
            yield pa.record_batch([texts if format == "nt" else _operations("INSERT", texts)], schema=LINE_SCHEMA)

    opening = [*(f"# {note}" for note in notes), *_operations("DELETE", deleted)] if format == "sparql" else []
    with replacing(folder) as staging:
        write_lines(inserted.map(lines, LINE_SCHEMA), staging, FILES[format], opening)


def _operations(verb: str, statements: Sequence[str]) -> list[str]:
    """In pieces that a store can parse one at a time. The grammar allows a semicolon after the last."""
    pieces = (statements[first : first + BATCH_ROWS] for first in range(0, len(statements), BATCH_ROWS))
    return ["\n".join([f"{verb} DATA {{", *piece, "} ;"]) for piece in pieces]
