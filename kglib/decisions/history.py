"""Every entry that was given on a fact, by name, so that it outlives any graph. The rows go from earliest to latest."""

import hashlib
from collections.abc import Sequence
from datetime import UTC, datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kglib.arrays import Ints
from kglib.columns import PARTS
from kglib.errors import LimitError

MOST_ROWS = 5_000_000  # the driver holds them
ACCEPT, REJECT = "accept", "reject"
# The ways in. `--decisions` adds to the history, and a list of false facts replaces the last of its kind.
DECISIONS, REJECTS, NEGATIVES, INPUT = "decisions", "rejects", "negatives", "input"
LONG_AGO = datetime(1970, 1, 1, tzinfo=UTC)

TIME = pa.timestamp("us", "UTC")
HISTORY_SCHEMA = pa.schema(
    {
        **dict.fromkeys([*PARTS, "decision", "origin"], pa.string()),
        "sampled": pa.bool_(),  # drawn at random, and not chosen
        "decided": TIME,  # as its source stated it, or null
        "received": TIME,
        # How the fact was listed when it was decided; null where that is unknown.
        "list": pa.string(),
        "probability": pa.float64(),
        "implied": pa.bool_(),
        "in_last_source": pa.bool_(),  # the last that was given of this origin
    }
)
IDENTITY = (*PARTS, "decision", "origin", "sampled", "decided", "received")
NO_HISTORY = HISTORY_SCHEMA.empty_table()
LINE_BREAK = pa.scalar("\n", pa.large_string())


def fact_keys(rows: pa.Table | pa.RecordBatch) -> pa.Array | pa.ChunkedArray:
    """One text for each row's fact. No name holds a line break."""
    return pc.binary_join_element_wise(*(rows[part] for part in PARTS), "\n")


def check_count(count: int, what: str) -> None:
    """Refuse more rows than the driver should hold."""
    if count > MOST_ROWS:
        raise LimitError(f"{what} has {count:,} rows, and kglib keeps {MOST_ROWS:,} decisions at most; give fewer.")


def as_history(rows: pa.Table, origin: str, now: datetime) -> pa.Table:
    """Rows of `HISTORY_SCHEMA` for entries that are received now. A row without a `decision` is a rejection."""
    constants = {"decision": REJECT, "origin": origin, "sampled": False, "received": now, "in_last_source": True}
    columns = [
        rows[field.name].cast(field.type)
        if field.name in rows.column_names
        else pa.repeat(pa.scalar(constants.get(field.name), field.type), len(rows))
        for field in HISTORY_SCHEMA
    ]
    sampled = HISTORY_SCHEMA.get_field_index("sampled")
    columns[sampled] = columns[sampled].fill_null(False)
    return pa.table(columns, schema=HISTORY_SCHEMA)


def enter(history: pa.Table, rows: pa.Table, origin: str, now: datetime) -> pa.Table:
    """The history after a source was given. Giving the same source again changes nothing.

    A row with a time is an entry once. A row without one counts from now, unless the last source had it too.
    """
    given = as_history(rows, origin, now)
    is_own = pc.equal(history["origin"], origin)
    is_comparable = pc.and_(is_own, pc.or_(history["in_last_source"], pc.is_valid(history["decided"])))
    comparable, others = history.filter(is_comparable), history.filter(pc.invert(is_comparable))
    given_entries, earlier_entries = _entries(given), _entries(comparable)
    is_first = _repeats(given_entries) == 0
    fresh = given.filter(pc.and_not(is_first, pc.is_in(given_entries, earlier_entries)))
    still_given = pc.is_in(earlier_entries, given_entries)
    if origin == DECISIONS:
        position = HISTORY_SCHEMA.get_field_index("in_last_source")
        flags = pc.replace_with_mask(history[position].combine_chunks(), is_comparable.combine_chunks(), still_given)
        kept = history.set_column(position, "in_last_source", flags)
    elif still_given.false_count:
        kept = pa.concat_tables([others, comparable.filter(still_given)])
    else:
        kept = history
    entered = pa.concat_tables([kept, fresh])
    check_count(len(entered), "The history of decisions")
    # A clock that runs ahead must not make an entry outlast those that were received after it.
    times = pc.min_element_wise(*(entered[name].cast(pa.int64()) for name in ("decided", "received")))
    return entered.take(pc.sort_indices(times))


def _entries(rows: pa.Table) -> pa.Array:
    """A source may say the same twice, with the opposite in between, so repeats without a time are numbered."""
    entries = _lines(rows, (*PARTS, "decision", "decided"))
    numbers = _repeats(entries) * rows["decided"].is_null().to_numpy()
    return pc.binary_join_element_wise(entries, pa.array(numbers).cast(pa.large_string()), LINE_BREAK)


def _repeats(texts: pa.Array) -> Ints:
    """How often each text has come before."""
    codes = texts.dictionary_encode().indices.to_numpy()
    order, repeats = np.argsort(codes, kind="stable"), np.empty(len(codes), np.int64)
    repeats[order] = np.arange(len(codes)) - np.searchsorted(codes[order], codes[order])
    return repeats


def _lines(rows: pa.Table, columns: Sequence[str]) -> pa.Array:
    cells = (rows[name].cast(pa.int64()) if rows[name].type == TIME else rows[name] for name in columns)
    texts = (cell.cast(pa.large_string()).fill_null("") for cell in cells)
    return pc.binary_join_element_wise(*texts, LINE_BREAK).combine_chunks()


def fingerprint(history: pa.Table) -> str | None:
    """A hash of the entries and their order; None if there are none."""
    if not len(history):
        return None
    return hashlib.sha256("\n".join(_lines(history, IDENTITY).to_pylist()).encode()).hexdigest()[:32]
