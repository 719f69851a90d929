"""Kernels that classify the lines of a Freebase dump in one pass over their bytes.

Every line ends in a line feed, at which each scan stops. Indices are cast to unsigned to spare the check for negatives.
"""

from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from kglib.io.readers.statements import OWL, RDF_TYPE, RDFS
from kglib.jit import inline_kernel, inner_kernel

NAMESPACE = "<http://rdf.freebase.com/ns/"
TAB, SPACE, QUOTE, DOT, SLASH, OPEN, CLOSE, AT, BACKSLASH, CARET, HYPHEN = b'\t "./<>@\\^-'
ENTITY_LETTERS = tuple(b"mg")
LOWER_CASE = 0x20
AXIOM_PREDICATES = [
    *(f"{NAMESPACE}type.property.{name}>" for name in ("unique", "expected_type", "schema")),
    *(f"<{RDFS}{name}>" for name in ("domain", "range", "subClassOf", "subPropertyOf")),
    f"<{OWL}",
]
TEXT_PROPERTIES = ["common.topic.description>", "common.topic.alias>"]
WITHIN_NUMBER = np.array([chr(byte) in "0123456789.+-eE" for byte in range(256)])
# Lenient, so that an ill-formed web address on a line that is dropped anyway does not count as malformed.
WITHIN_IRI = np.array([byte > SPACE and byte not in (OPEN, CLOSE) for byte in range(256)])


class LineKind(IntEnum):
    """What a line says."""

    IRREGULAR = 0  # not in the dump's own spelling, or a name with escapes: for the N-Triples parser
    FACT = 1
    LABEL = 2
    NAMED = 3
    TYPED = 4
    REVERSE = 5
    MEDIATOR = 6
    ID = 7
    LITERAL = 8
    NOT_ENTITIES = 9
    BOOKKEEPING = 10
    VALUE = 11
    AXIOM = 12


class Words(NamedTuple):
    """What the kernels look for, each as uint8 that ends in a zero."""

    namespace: np.ndarray
    name: np.ndarray
    type: np.ndarray
    reverse: np.ndarray
    inverse: np.ndarray
    mediator: np.ndarray
    id: np.ndarray
    rdf_type: np.ndarray
    owl: np.ndarray
    language: np.ndarray
    axioms: np.ndarray
    """One predicate, or the start of some, a row."""
    texts: np.ndarray
    """One property a row: those of bookkeeping domains that describe a topic."""
    bookkeeping: np.ndarray
    """One domain a row."""


class Lines(NamedTuple):
    """For each line, five offsets and its `LineKind`, as int64. `classify_lines` fills in the last four."""

    subject: np.ndarray
    end: np.ndarray
    predicate: np.ndarray
    value: np.ndarray
    closing: np.ndarray
    """Of the quote that ends a `VALUE`."""
    kind: np.ndarray


def words_for(language: str, bookkeeping: Sequence[str]) -> Words:
    """What to look for, given the labels' language and the domains to drop."""
    single = [
        NAMESPACE,
        "type.object.name>",
        "type.object.type>",
        "type.property.reverse_property>",
        f"<{OWL}inverseOf>",
        "freebase.type_hints.mediator>",
        "type.object.id>",
        f"<{RDF_TYPE}>",
        f"<{OWL}",
        language.lower(),
    ]
    groups = [single, AXIOM_PREDICATES, TEXT_PROPERTIES, bookkeeping]
    words = [word.encode() + b"\0" for group in groups for word in group]
    table = np.array(words).view(np.uint8).reshape(len(words), -1)
    first, *others = np.split(table, np.cumsum([len(group) for group in groups[:-1]]))
    return Words._make([*first, *others])


@inline_kernel
def _past(content: np.ndarray, start: int, word: np.ndarray) -> int:
    """The offset after the word if it stands at `start`, else `start`."""
    index = 0
    while word[np.uint64(index)]:
        if content[np.uint64(start + index)] != word[np.uint64(index)]:
            return start
        index += 1
    return start + index


@inline_kernel
def _term_end(content: np.ndarray, start: int, path: int) -> int:
    """`path` is the offset after the namespace, or `start` for a term outside it."""
    offset = max(path, start + 1)
    while WITHIN_IRI[content[np.uint64(offset)]]:
        offset += 1
    return offset + (content[offset] == CLOSE)


@inline_kernel
def _is_iri(content: np.ndarray, start: int, end: int) -> bool:
    return content[start] == OPEN and content[end - 1] == CLOSE and content[end] == TAB


@inline_kernel
def _is_entity(content: np.ndarray, start: int, path: int) -> bool:
    return path > start and content[path] in ENTITY_LETTERS and content[path + 1] == DOT


@inner_kernel
def _in_kept_domain(content: np.ndarray, start: int, path: int, bookkeeping: np.ndarray) -> bool:
    for row in range(len(bookkeeping)):
        after = _past(content, path, bookkeeping[row])
        if after > path and content[after] in (DOT, CLOSE):
            return False
    return path > start


@inner_kernel
def _is_literal(content: np.ndarray, start: int, end: int, escapes_allowed: bool) -> bool:
    """Whether the quotes close, and only a language or a datatype follows."""
    offset = start + 1
    while offset < end and content[np.uint64(offset)] != QUOTE:
        if content[np.uint64(offset)] == BACKSLASH:
            if not escapes_allowed:
                return False
            offset += 1
        offset += 1
    if offset + 2 >= end:
        return offset + 1 == end
    if content[offset + 1] == AT:
        for index in range(offset + 2, end):
            if not (97 <= content[index] | LOWER_CASE <= 122 or 48 <= content[index] <= 57 or content[index] == HYPHEN):
                return False
        return True
    typed = content[offset + 1] == CARET and content[offset + 2] == CARET and _is_iri(content, offset + 3, end)
    return typed and _term_end(content, offset + 3, offset + 3) == end


@inner_kernel
def _in_language(content: np.ndarray, start: int, end: int, language: np.ndarray) -> bool:
    length = 0
    while language[length]:
        length += 1
    tag = end - length
    if tag - 2 <= start or content[tag - 2] != QUOTE or content[tag - 1] != AT:
        return False
    same = 0
    while same < length and content[tag + same] | LOWER_CASE == language[same]:
        same += 1
    return same == length


@inner_kernel
def _is_one_of(content: np.ndarray, start: int, words: np.ndarray) -> bool:
    for row in range(len(words)):  # noqa: SIM110 (Numba has no generators)
        if _past(content, start, words[row]) > start:
            return True
    return False


@inner_kernel
def _end_of_useful_value(content: np.ndarray, start: int, end: int, language: np.ndarray) -> int:
    """The closing quote of a date, a number or a text in the language, else 0. Other literals are keys and flags."""
    closing = end - 1
    while content[np.uint64(closing)] != QUOTE:
        closing -= 1
    if closing < end - 1:
        return closing if content[closing + 1] == CARET or _in_language(content, start, end, language) else 0
    offset = start + 1
    while WITHIN_NUMBER[content[np.uint64(offset)]]:
        offset += 1
    return closing if offset == closing > start + 1 else 0


@inner_kernel
def classify_lines(content: np.ndarray, lines: Lines, words: Words, respelt: bool) -> None:
    """Give each line its kind. A `respelt` line has passed the N-Triples parser, and its literal is unescaped."""
    for line in range(len(lines.kind)):
        lines.kind[line] = LineKind.IRREGULAR
        subject, end = lines.subject[line], lines.end[line] - len("\t.")
        if subject >= end:
            continue
        subject_path = _past(content, subject, words.namespace)
        predicate = _term_end(content, subject, subject_path) + 1
        if predicate >= end:
            continue
        path = _past(content, predicate, words.namespace)
        value = _term_end(content, predicate, path) + 1
        if value >= end:
            continue
        value_path = _past(content, value, words.namespace)
        literal, ours = content[value] == QUOTE, path > predicate
        is_name = ours and _past(content, path, words.name) > path
        if not respelt and not (
            _is_iri(content, subject, predicate - 1)
            and _is_iri(content, predicate, value - 1)
            and content[end] == TAB
            and content[end + 1] == DOT
            and (
                _is_literal(content, value, end, not is_name)
                if literal
                else _is_iri(content, value, end) and _term_end(content, value, value_path) == end
            )
        ):
            continue

        of_entity, kind = _is_entity(content, subject, subject_path), LineKind.BOOKKEEPING
        if is_name:
            if of_entity and literal:
                kind = LineKind.LABEL if _in_language(content, value, end, words.language) else LineKind.NAMED
        elif ours and _past(content, path, words.type) > path:
            if of_entity and _in_kept_domain(content, value, value_path, words.bookkeeping):
                kind = LineKind.TYPED
        elif _past(content, path, words.reverse if ours else words.inverse) > path:
            kept = _in_kept_domain(content, subject, subject_path, words.bookkeeping)
            if kept and _in_kept_domain(content, value, value_path, words.bookkeeping):
                kind = LineKind.REVERSE
        elif ours and _past(content, path, words.mediator) > path:
            kind = LineKind.MEDIATOR
        elif ours and _past(content, path, words.id) > path:
            if of_entity and literal:
                kind = LineKind.ID
        elif _in_kept_domain(content, predicate, path, words.bookkeeping):
            between_entities = of_entity and _is_entity(content, value, value_path)
            kind = LineKind.FACT if between_entities else LineKind.LITERAL if literal else LineKind.NOT_ENTITIES
        elif of_entity and literal and _is_one_of(content, path, words.texts):
            kind = LineKind.LITERAL
        elif _is_one_of(content, predicate, words.axioms) or (
            _past(content, value, words.owl) > value and _past(content, predicate, words.rdf_type) > predicate
        ):
            kind = LineKind.AXIOM
        if kind == LineKind.LITERAL and of_entity:
            lines.closing[line] = _end_of_useful_value(content, value, end, words.language)
            if lines.closing[line]:
                kind = LineKind.VALUE
        lines.predicate[line], lines.value[line], lines.kind[line] = predicate, value, kind


@inner_kernel
def copy_with_slashes(content: np.ndarray, starts: np.ndarray, offsets: np.ndarray, target: np.ndarray) -> None:
    """Fill each range of `target` between two offsets from its start in `content`, with a slash for each dot."""
    for row in range(len(starts)):
        shift = starts[row] - offsets[row]
        for index in range(offsets[row], offsets[row + 1]):
            character = content[np.uint64(index + shift)]
            target[np.uint64(index)] = SLASH if character == DOT else character
