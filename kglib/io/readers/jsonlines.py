"""JSON Lines: one object a line, whose keys are matched like a header."""

import json
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from kglib.errors import InputError
from kglib.io.readers.blocks import Block
from kglib.io.readers.rows import QUERIES, RowType
from kglib.io.readers.tables import arrow_columns, text_cells
from kglib.io.readers.tally import Tally

NOT_AN_OBJECT = "it is not one whole JSON object; write each row as {...} on its own line"
# Numbers stay as they were written, so that a numeric id is the same name as in a TSV file.
DECODER = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=lambda word: None if word == "NaN" else word)
ARROW_TYPES = {str: pa.string(), int: pa.int64(), float: pa.float64(), bool: pa.bool_(), type(None): pa.string()}
# Arrow would take two objects on one line, and reads these numbers into values that are spelt otherwise.
NOT_FOR_ARROW = r"^[^{]|[^}]$|^$|:\s*(-0|-?Inf|-?NaN)"


@dataclass(frozen=True)
class JsonLinesParser:
    """Decoding one line on its own defines what it means. Arrow reads a block of like lines, to the same effect."""

    row_type: RowType
    wanted_columns: tuple[str, ...] = ()
    format = "jsonl"
    separator = "\n"
    preamble = 0

    @property
    def schema(self) -> pa.Schema:
        """Of the rows as they are stored."""
        return self.row_type.stored_schema

    def parse(self, block: Block, wanted: np.ndarray, tally: Tally) -> pa.Table:
        """See `LineParser`."""
        lines = np.flatnonzero(wanted)
        uniform = self._read_uniform(block) if len(lines) == len(block) else None
        tables = [self.row_type.schema.append(pa.field("line", pa.int64())).empty_table()]
        for group, table in _decode_lines(block, lines, tally) if uniform is None else [(lines, uniform)]:
            try:
                columns = arrow_columns(table, self.row_type, self.wanted_columns, "it")
            except InputError as error:
                for index in group.tolist():
                    tally.reject(index + 1, str(error).removesuffix("."), block.line(index))
            else:
                tables.append(
                    tally.keep_rows(text_cells(table, columns, "it"), group, self.row_type, columns, block.line)
                )
        rows = pa.concat_tables(tables)
        return rows.sort_by("line") if uniform is None else rows

    def _read_uniform(self, block: Block) -> pa.Table | None:
        """The block's objects, if they are flat and have no keys or types but those of the first."""
        # In a query, a key that is left out must not pass for a null.
        if (
            self.row_type == QUERIES
            or pc.match_substring_regex(block.lines(np.arange(len(block))), NOT_FOR_ARROW).true_count
        ):
            return None
        try:
            types = {key: ARROW_TYPES[type(value)] for key, value in json.loads(block.line(0)).items()}
            if types.get("confidence") == pa.int64():
                types["confidence"] = pa.float64()
            table = pyarrow.json.read_json(
                pa.BufferReader(block.content),
                pyarrow.json.ReadOptions(use_threads=False, block_size=len(block.content)),
                pyarrow.json.ParseOptions(explicit_schema=pa.schema(types), unexpected_field_behavior="error"),
            )
            table.validate(full=True)
            columns = arrow_columns(table, self.row_type, self.wanted_columns, "it")
        except (ValueError, KeyError, RecursionError, InputError):
            return None
        floats = {role for role, index in columns.positions.items() if table[index].type == pa.float64()}
        return table if len(table) == len(block) and floats <= {"confidence"} else None


def _decode_lines(block: Block, lines: np.ndarray, tally: Tally) -> Iterator[tuple[np.ndarray, pa.Table]]:
    """For each set of keys, its lines and their values as text. A nested value is only marked, by its column's type."""
    groups: dict[tuple[tuple[str, bool], ...], dict[int, dict[str, Any]]] = defaultdict(dict)
    for index in lines.tolist():
        line = block.line(index).decode()
        if not line.strip():
            tally.dropped["blank"] += 1
        elif (record := _decode(line)) is None:
            tally.reject(index + 1, NOT_AN_OBJECT, block.line(index))
        else:
            groups[tuple((key, isinstance(value, list | dict)) for key, value in record.items())][index] = record
    for keys, records in groups.items():
        columns = {}
        for key, nested in keys:
            values = [None if nested else record[key] for record in records.values()]
            texts = [json.dumps(value) if isinstance(value, bool) else value for value in values]
            columns[key] = pa.array(texts, pa.list_(pa.string()) if nested else pa.string())
        yield np.array(list(records)), pa.table(columns)


def _decode(line: str) -> dict[str, Any] | None:
    try:
        record = DECODER.decode(line)
        if "\\ud" in line.lower():
            json.dumps(record, ensure_ascii=False).encode()  # half of a surrogate pair is no text
    except (ValueError, RecursionError):
        return None
    return record if isinstance(record, dict) else None
