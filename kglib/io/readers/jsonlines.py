"""JSON Lines: one object a line, whose keys are matched like a header.

Reading one line on its own defines what it means. A block of sound, like lines is read by Arrow, to the same effect.
"""

import json
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from kglib.errors import InputError
from kglib.io.readers.blocks import Block, Tally
from kglib.io.readers.shapes import (
    LABELS,
    MAX_MENTIONS,
    NUMBER_TYPES,
    QUERIES,
    UNKNOWN,
    Malformed,
    Shape,
    columns_by_name,
)

NOT_AN_OBJECT = "it is not one whole JSON object; write each row as {...} on its own line"
# Numbers stay as they were written, so that a numeric id is the same name as in a TSV file.
DECODER = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=lambda word: None if word == "NaN" else word)

FLAT_TYPES = {str: pa.string(), int: pa.int64(), float: pa.float64(), bool: pa.bool_(), type(None): pa.string()}
ONE_OBJECT = r"^\{.*\}$"
# Arrow reads these as numbers that no longer show how they were written.
LOSSY_NUMBER = r":\s*(-0|-?Inf|-?NaN)"


@lru_cache(maxsize=256)
def _keys_by_role(keys: tuple[str, ...], shape: Shape, wanted: tuple[str, ...]) -> dict[str, str]:
    try:
        return {role: keys[index] for role, index in columns_by_name(keys, shape, wanted, "it").items()}
    except InputError as error:
        raise Malformed(str(error).replace(" in a header", "").removesuffix(".")) from None


def _require(condition: bool) -> None:
    if not condition:
        raise ValueError("the block has to be read line by line")


def _sound_column(role: str, values: pa.ChunkedArray, required: bool) -> pa.ChunkedArray:
    if role in NUMBER_TYPES:
        least, most = (0, 1) if role == "confidence" else (1, MAX_MENTIONS)
        _require(not pc.any(pc.or_(pc.less(values, least), pc.greater(values, most))).as_py())
        return values
    _require(values.type in (pa.string(), pa.int64()) and not (required and values.null_count))
    values = values.cast(pa.string())
    _require(not pc.any(pc.match_substring_regex(values, r"^[ \t]*$|[\r\n]")).as_py())
    return values


@dataclass(frozen=True)
class JsonLinesParser:
    shape: Shape
    wanted_columns: tuple[str, ...] = ()
    format = "jsonl"
    separator = "\n"
    preamble = 0

    @property
    def schema(self) -> pa.Schema:
        return self.shape.schema

    def parse(self, block: Block, wanted: np.ndarray, tally: Tally) -> pa.Table:
        try:
            keys, table = self._read_like_lines(block, np.flatnonzero(wanted))
            layouts = {keys}
        except (ValueError, RecursionError):
            layouts, table = self._read_lines(block, wanted, tally)
        for keys in layouts:
            used = _keys_by_role(keys, self.shape, self.wanted_columns)
            tally.declared |= {("column", role) for role in used}
            tally.declared |= {("ignored", key) for key in keys if key not in used.values()}
        tally.kept[self.shape.noun] += len(table)
        return table

    def _read_like_lines(self, block: Block, lines: np.ndarray) -> tuple[tuple[str, ...], pa.Table]:
        """The rows of a block whose lines are all sound and have the first one's keys and types; else `ValueError`."""
        _require(self.shape != QUERIES and len(lines) == len(block))
        texts = block.lines(lines)
        _require(pc.all(pc.match_substring_regex(texts, ONE_OBJECT)).as_py())
        _require(not pc.any(pc.match_substring_regex(texts, LOSSY_NUMBER)).as_py())
        first = json.loads(block.line(0))
        _require(all(type(value) in FLAT_TYPES for value in first.values()))
        keys = _keys_by_role(tuple(first), self.shape, self.wanted_columns)
        types = {key: FLAT_TYPES[type(value)] for key, value in first.items()}
        types |= {keys[role]: kind for role, kind in NUMBER_TYPES.items() if role in keys}
        table = pyarrow.json.read_json(
            pa.BufferReader(block.content),
            pyarrow.json.ReadOptions(use_threads=False, block_size=len(block.content)),
            pyarrow.json.ParseOptions(explicit_schema=pa.schema(types), unexpected_field_behavior="error"),
        )
        table.validate(full=True)
        _require(len(table) == len(block))
        columns = [
            _sound_column(role, table[keys[role]], role in self.shape.required)
            if role in keys
            else pa.nulls(len(table), self.schema.field(role).type)
            for role in self.shape.roles
        ]
        return tuple(first), pa.table(columns, schema=self.schema)

    def _read_lines(self, block: Block, wanted: np.ndarray, tally: Tally) -> tuple[set[tuple[str, ...]], pa.Table]:
        rows = []
        layouts: set[tuple[str, ...]] = set()
        lines = block.content.split(b"\n")
        for index in np.flatnonzero(wanted).tolist():
            if not lines[index].strip():
                tally.dropped["blank"] += 1
                continue
            try:
                keys, row = self._read_line(lines[index].decode())
            except Malformed as problem:
                tally.reject(index + 1, str(problem), lines[index])
                continue
            layouts.add(keys)
            if self.shape == LABELS and not row["label"]:
                tally.dropped["no label"] += 1
            else:
                rows.append({**row, "line": index + 1})
        return layouts, pa.Table.from_pylist(rows, self.schema)

    def _read_line(self, line: str) -> tuple[tuple[str, ...], dict[str, str | float | None]]:
        try:
            record = DECODER.decode(line)
            if "\\ud" in line.lower():
                json.dumps(record, ensure_ascii=False).encode()  # half of a surrogate pair is no text
        except (ValueError, RecursionError):
            raise Malformed(NOT_AN_OBJECT) from None
        if not isinstance(record, dict):
            raise Malformed(NOT_AN_OBJECT)
        keys, cells = tuple(record), {}
        for role, key in _keys_by_role(keys, self.shape, self.wanted_columns).items():
            value = record[key]
            if isinstance(value, list | dict):
                raise Malformed(f"the {role} is a list or an object; give one name on each row")
            absent = UNKNOWN if self.shape == QUERIES else ""
            cells[role] = absent if value is None else value if isinstance(value, str) else json.dumps(value)
        return keys, self.shape.check(cells)
