"""Stops at files that could be read in two ways: a first row that may be a header, and columns in another order."""

import re
from collections import Counter
from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from kglib.columns import PARTS
from kglib.errors import InputError
from kglib.io.readers.headers import RELATION, is_sparql_header, plain_word

HEADER_WORDS = re.compile(
    r"(head|tail|source|target|from|entity|item|node|value|type|label|verb|prop|property|attribute)(id|name)?"
    r"|su[bj]?je[ck]?t?o?|obje[ck]?to?|pr[eéä]di[ck]a[td][oe]?|[头尾]?实体\d?|关系|属性|[主谓宾]语"
)
NUMBERED_COLUMNS = r"(\D*)0 \1[1] \1[2]|(\D*)1 \2[2] \2[3]"  # as pandas, R and Spark write columns without names
CHARACTER_CLASSES = [re.compile(pattern) for pattern in (r"\d", "[A-Za-z]", "_", "[/:]")]


def has_header_words(first: Sequence[str], others: Sequence[Sequence[str]]) -> bool:
    """Whether a first row, which is no known header, has the words of one, or only numbers the columns."""
    if any(row[1] == first[1] for row in others):
        return False
    words = [plain_word(cell) for cell in first]
    if any(re.fullmatch(RELATION, word) for word in words) or sum(map(bool, map(HEADER_WORDS.fullmatch, words))) > 1:
        return True
    if is_sparql_header(first):
        return True
    numbered = re.fullmatch(NUMBERED_COLUMNS, " ".join(first[:3]), re.IGNORECASE)
    return bool(numbered and others) and not any(row[1][-1:].isdigit() for row in others)


def is_unlike_others(first: Sequence[str], others: Sequence[Sequence[str]]) -> bool:
    """Whether no other row has the first one's words, though the others share their names or are spelt otherwise."""
    counts = Counter(cell for row in [first, *others] for cell in row[:3])
    if not all(counts[cell] == 1 and re.fullmatch(r"[^\W\d][\w ]{0,30}", cell) for cell in first[:3]):
        return False
    unlike = sum(_is_spelt_otherwise(first[index], [row[index] for row in others]) for index in range(3))
    unshared = sum(all(counts[cell] == 1 for cell in row[:3]) for row in others)
    if unshared > len(others) // 500:
        return unlike == 3 and len(others) >= 2
    return len(others) >= 100 or (unlike >= 2 and len(others) >= 4) or (unlike == 3 and len(others) >= 2)


def _is_spelt_otherwise(cell: str, column: Sequence[str]) -> bool:
    return any(not kind.search(cell) and all(map(kind.search, column)) for kind in CHARACTER_CLASSES)


def check_column_order(facts: pa.Table, source: str) -> None:
    """Refuse facts whose relations look like entities, since many graphs are published as head, tail, relation."""
    heads, relations, tails = (pc.unique(facts[part]) for part in PARTS)
    # Where entities and relations are numbered alike, a name in two columns means nothing.
    numbered = pc.all(pc.ascii_is_decimal(relations)).as_py()
    ends_alike = 2 * _shared(heads, tails) >= max(len(heads), len(tails))
    # A few heads with many relations are a common sight; a few tails are not.
    for order, end, other, ratio in (("head,tail,relation", heads, tails, 2), ("relation,head,tail", tails, heads, 8)):
        far_fewer = ratio * len(other) <= len(relations) and len(relations) >= 5 and 1 < len(other) <= len(end) / 2
        shared = 0 if numbered else _shared(relations, end)
        overlap = shared >= max(2, 4 * (_shared(other, relations) + _shared(other, end)))
        if (far_fewer and not ends_alike) or (overlap and (len(other) <= len(relations) or 2 * shared >= len(end))):
            raise InputError(
                f"{source} has no header, and its second column looks like entities rather than relations (its "
                f"columns hold {len(heads):,}, {len(relations):,} and {len(tails):,} names), so their order may be "
                f"{order}; add a header, or set input.columns to {order} or, if that is wrong, to head,relation,tail."
            )


def _shared(names: pa.Array, others: pa.Array) -> int:
    return pc.is_in(names, others).true_count
