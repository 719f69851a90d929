"""Finds what a user means by a name, or says what they may have meant."""

import re
from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

from kglib.errors import InputError
from kglib.graph.index import Dictionary
from kglib.io.readers.names import clean_name

SUGGESTIONS, LISTED_MATCHES = 3, 8
SEPARATORS = "/#:"  # what stands before the last part of an IRI or a path
SPARQL_TERM = re.compile(r"<(.+)>|wdt?:([PQ]\d+)")


def unknown_name(dictionary: Dictionary, name: str, kind: str) -> str:
    """`The graph has no entity 'Tim'. Did you mean 'Tom'?`"""
    numbers = _matches(dictionary, name)[:SUGGESTIONS].to_pylist() or _closest(dictionary, name)
    hint = f" Did you mean {_choices(dictionary, numbers)}?" if numbers else ""
    return f"The graph has no {kind} {name!r}.{hint}"


def resolve(dictionary: Dictionary, text: str, kind: str) -> int:
    """The id of a name, or of the one name that the text ends or labels: `Q937`, `nationality`, `place of birth`."""
    typed = clean_name(text)
    if term := SPARQL_TERM.fullmatch(typed):
        typed = term[1] or term[2]
    for spelling in (text, clean_name(text), typed):
        if (number := dictionary.find(spelling)) < len(dictionary):
            return number
    numbers = _matches(dictionary, typed)
    if len(numbers) == 0:
        raise InputError(unknown_name(dictionary, text, kind))
    if len(numbers) > 1:
        listed = sorted(numbers[:LISTED_MATCHES].to_pylist(), key=dictionary.names.__getitem__)
        which = "one, such as" if len(numbers) > LISTED_MATCHES else "one of them:"
        raise InputError(f"{text!r} matches {len(numbers):,} names; ask with {which} {_choices(dictionary, listed)}.")
    return numbers[0].as_py()


def _matches(dictionary: Dictionary, text: str) -> pa.Array:
    """The ids that fit the text in the strictest way in which any does."""
    found = map(pc.indices_nonzero, _fits(dictionary.names.array, dictionary.labels.array, text))
    return next(filter(len, found), pa.array([], pa.int64()))


def _fits(names: pa.Array, labels: pa.Array, text: str) -> Iterator[pa.Array]:
    """Masks of the names that the text may mean, from the strictest reading to the loosest."""
    words = re.findall(r"[^\s_]+", text)
    if not words:
        return
    exact = pc.equal(labels, text)
    for separator in SEPARATORS:
        exact = pc.or_(exact, pc.ends_with(names, separator + text))
    yield exact

    # In any case, and with `place of birth` for `place_of_birth` or `placeOfBirth`.
    loose = "[ _]?".join(map(re.escape, words))
    yield pc.or_(_has(names, f"(^|[{SEPARATORS}]){loose}$"), _has(labels, f"^{loose}$"))
    yield _has(labels, f" {loose}$")


def _has(texts: pa.Array, pattern: str) -> pa.Array:
    return pc.match_substring_regex(texts, pattern, ignore_case=True)


def _closest(dictionary: Dictionary, name: str) -> list[int]:
    matches = [match for texts in (dictionary.names, dictionary.labels) for match in texts.closest(name, SUGGESTIONS)]
    return list(dict.fromkeys(number for _, number in sorted(matches, key=lambda match: -match[0])))[:SUGGESTIONS]


def _choices(dictionary: Dictionary, numbers: list[int]) -> str:
    pairs = ((dictionary.names[number], dictionary.labels[number]) for number in numbers)
    return " or ".join(f"{name!r} ({label})" if label else repr(name) for name, label in pairs)
