"""What a row of each kind of input holds, and the checks that turn its text cells into values."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kglib.columns import PARTS
from kglib.io.readers.names import clean_labels, clean_names, text_bytes

UNKNOWN = "?"
MAX_MENTIONS = 10**15
NUMBER_TYPES = {"confidence": pa.float64(), "mentions": pa.int64()}
NUMBER = r"^[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?$"

MARKS = ("truth", "negated", "qualifier")  # the roles of columns that can mark a row false
YES = ["1", "true", "t", "yes", "y"]
NO = ["0", "-1", "false", "f", "no", "n"]
TRUE_WORDS = [*YES, "accept", "accepted", "correct", "positive", "pos"]
FALSE_WORDS = [*NO, "reject", "rejected", "incorrect", "wrong", "negative", "neg", "not"]
NEGATING_WORDS = [*YES, "not", "negated"]

OTHER_ROLE = "if the column holds something else, rename it in a header, or give its role in input.columns"
Fault = tuple[str, np.ndarray]  # a cause with its cure, and a mask of the rows that have it


class Malformed(ValueError):
    """A row that cannot be read, with the cause and the cure."""


@dataclass(frozen=True)
class RowType:
    """The columns of one kind of input, by their roles."""

    noun: str
    required: tuple[str, ...]
    optional: tuple[str, ...] = ()
    content: str | None = None
    """The required role that may be empty, which leaves the row unused."""

    @property
    def roles(self) -> tuple[str, ...]:
        """In the order that a file without a header has them."""
        return self.required + self.optional

    @property
    def schema(self) -> pa.Schema:
        """Of checked rows. A row that is marked false, in whatever way, has the confidence 0."""
        return pa.schema([(role, NUMBER_TYPES.get(role, pa.string())) for role in self.roles])

    @property
    def stored_schema(self) -> pa.Schema:
        """Of the rows of a whole input. Queries keep their `place`, for messages about names that the graph lacks."""
        return self.schema.append(pa.field("place", pa.string())) if self == QUERIES else self.schema


TRIPLES = RowType("facts", PARTS, ("confidence", "mentions", "source"))
QUERIES = RowType("queries", PARTS)
SCHEMA = RowType("schema", PARTS)
LABELS = RowType("labels", ("name", "label"), content="label")
ATTRIBUTES = RowType("attributes", ("entity", "value"), ("attribute", "datatype", "language"), content="value")
DECISIONS = RowType(
    "decisions", (*PARTS, "decision"), ("list", "probability", "sampled", "decided"), content="decision"
)


def check_rows(cells: Mapping[str, pa.Array], row_type: RowType) -> tuple[pa.Table, dict[int, str]]:
    """The values of all rows, from their text by role, and the cause for each row, by index, that is malformed."""
    count = len(cells[row_type.required[0]])
    if row_type == QUERIES:
        cells = {role: column.fill_null(UNKNOWN) for role, column in cells.items()}
    texts = {role: clean_names(column.fill_null("")) for role, column in cells.items()}
    values = {role: texts[role] for role in row_type.required}
    faults = [fault for role in values if role != row_type.content for fault in _name_faults(role, values[role])]
    if row_type == LABELS:
        values["label"] = clean_labels(values["label"])
    elif row_type == ATTRIBUTES:
        values["value"] = clean_labels(values["value"])
        for role in row_type.optional:
            values[role] = null_if(texts[role], "") if role in texts else pa.nulls(count, pa.string())
        if "attribute" in texts:
            faults += _name_faults("attribute", texts["attribute"])
    elif row_type == DECISIONS:
        values["decision"] = _decisions(mark_words(values["decision"]), faults)
        values |= _review_columns({role: texts.get(role, pa.repeat("", count)) for role in row_type.optional}, faults)
    elif row_type == QUERIES:
        head, relation, tail = (np.asarray(pc.equal(values[part], UNKNOWN)) for part in PARTS)
        cause = "a query needs ? as either its head or its tail; write it like Tom, studied_at, ?"
        faults.append((cause, (head == tail) | relation))
    else:
        confidence = _confidences(texts["confidence"], faults) if "confidence" in texts else np.ones(count)
        for role in texts.keys() & MARKS:
            confidence[_marked_false(role, mark_words(texts[role]), faults)] = 0
        values["confidence"] = confidence
        values["mentions"] = _mentions(texts["mentions"], faults) if "mentions" in texts else np.ones(count, np.int64)
        values["source"] = null_if(texts["source"], "") if "source" in texts else pa.nulls(count, pa.string())
    causes = {index: cause for cause, rows in reversed(faults) for index in np.flatnonzero(rows).tolist()}
    return pa.table(values, schema=row_type.schema), causes


def mark_words(texts: pa.Array) -> pa.Array:
    """Cells as the lists of words spell them: in lower case, and `1` for `+1.0` or `1e+00`."""
    return pc.replace_substring_regex(pc.ascii_lower(texts), r"^\+?(-?[01])([.,]0*)?(e[-+]?0+)?$", r"\1")


def is_mark(texts: Sequence[str]) -> np.ndarray:
    """Which of some cells say true or false."""
    return np.asarray(pc.is_in(mark_words(pa.array(texts, pa.string())), pa.array(TRUE_WORDS + FALSE_WORDS)))


def null_if(texts: pa.Array, text: str) -> pa.Array:
    """The strings, with null in place of the given one."""
    return pc.if_else(pc.equal(texts, text), None, texts)


def _name_faults(role: str, names: pa.Array) -> Iterator[Fault]:
    yield f"the {role} is empty; fill it in or remove the row", np.asarray(pc.binary_length(names)) == 0
    if text_bytes(names).min(initial=127) < ord(" "):
        yield f"the {role} holds a line break; replace it with a space", _match(names, r"[\r\n]")
        yield f"the {role} holds a NUL byte; remove it, or save the file as UTF-8 text", _match(names, r"\x00")


def _match(texts: pa.Array, pattern: str) -> np.ndarray:
    return np.asarray(pc.match_substring_regex(texts, pattern))


def _numbers(texts: pa.Array) -> np.ndarray:
    """1 for an empty cell, and NaN for one that is no number."""
    numbers = pc.if_else(pc.match_substring_regex(texts, NUMBER), pc.ascii_ltrim(texts, "+"), "nan").cast(pa.float64())
    return np.where(np.asarray(pc.equal(texts, "")), 1.0, np.asarray(numbers))


def _confidences(texts: pa.Array, faults: list[Fault]) -> np.ndarray:
    # A comma in a number up to 1 can only be a decimal comma.
    numbers = _numbers(pc.replace_substring(texts, ",", "."))
    cause = f"the confidence is not a number from 0 to 1; correct it or leave it empty, or, {OTHER_ROLE}"
    faults.append((cause, ~((numbers >= 0) & (numbers <= 1))))
    return numbers


def _mentions(texts: pa.Array, faults: list[Fault]) -> np.ndarray:
    numbers = _numbers(texts)
    could_be_thousands = np.asarray(pc.ends_with(texts, ".000"))
    whole = (numbers >= 1) & (numbers <= MAX_MENTIONS) & (numbers == np.floor(numbers)) & ~could_be_thousands
    faults.append((f"the mentions are not a whole number from 1 up; write plain digits, or, {OTHER_ROLE}", ~whole))
    return np.where(whole, numbers, 1).astype(np.int64)


def _decisions(words: pa.Array, faults: list[Fault]) -> pa.Array:
    accepted, rejected, empty = (
        np.asarray(pc.is_in(words, pa.array(known))) for known in (TRUE_WORDS, FALSE_WORDS, [""])
    )
    cause = "the decision is neither accept nor reject; correct it, or leave it empty if there is none yet"
    faults.append((cause, ~(accepted | rejected | empty)))
    return pa.array(np.select([accepted, rejected], ["accept", "reject"], ""), pa.string())


def _review_columns(texts: Mapping[str, pa.Array], faults: list[Fault]) -> dict[str, pa.Array]:
    """What the review page tells of a decision, as text that Arrow can cast. An empty cell is null."""
    cure = "correct it or leave it empty or, if the column holds something else, rename it"
    lists, marks = pc.ascii_lower(texts["list"]), mark_words(texts["sampled"])
    numbers = pc.replace_substring(texts["probability"], ",", ".")
    probabilities = _numbers(numbers)
    times = pa.array(map(_utc_time, texts["decided"].to_pylist()), pa.string(), size=len(lists))
    faults += [
        (f"the list is neither predictions nor suspects; {cure}", ~_match(lists, "^(predictions|suspects|)$")),
        (f"the probability is not a number from 0 to 1; {cure}", ~((probabilities >= 0) & (probabilities <= 1))),
        (f"sampled is neither true nor false; {cure}", ~np.asarray(pc.is_in(marks, pa.array([*YES, *NO, ""])))),
        (f"decided is not a time like 2030-01-31T09:30:00Z; {cure}", np.asarray(times.is_null())),
    ]
    return {
        "list": null_if(lists, ""),
        "probability": null_if(pc.ascii_ltrim(numbers, "+"), ""),
        "sampled": pc.is_in(marks, pa.array(YES)).cast(pa.string()),
        "decided": null_if(times, ""),
    }


def _utc_time(text: str) -> str | None:
    """None if the text is neither empty nor an ISO 8601 time. One without a zone is in UTC."""
    try:
        time = datetime.fromisoformat(text)
    except ValueError:
        return None if text else ""
    return time.replace(tzinfo=time.tzinfo or UTC).isoformat()


def _marked_false(role: str, words: pa.Array, faults: list[Fault]) -> np.ndarray:
    if role == "qualifier":
        return _match(words, r"(^|\|)not(\||$)")
    false_words, true_words = (FALSE_WORDS, TRUE_WORDS) if role == "truth" else (NEGATING_WORDS, NO)
    false, true = (np.asarray(pc.is_in(words, pa.array(known))) for known in (false_words, [*true_words, ""]))
    cause = f"its {role} mark is neither true (or 1) nor false (or 0); correct it or leave it empty, or, {OTHER_ROLE}"
    faults.append((cause, ~(false | true)))
    return false
