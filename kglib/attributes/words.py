"""Cuts texts of any script into words, each known by a hash of its stem.

Case and accents are ignored. Scripts that put no spaces between words are cut into overlapping pairs of characters.
"""

import unicodedata
from functools import cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from kglib.arrays import Ints
from kglib.graph.names import Packed, packed
from kglib.jit import inline_kernel, int64, kernel

BREAK, IGNORED, LETTER, DIGIT, UNSPACED = range(5)  # the kinds of character
TABLED = 0x20000  # the letters beyond are all ideographs
UNSPACED_SCRIPTS = ("CJK", "HIRAGANA", "KATAKANA", "HANGUL", "THAI", "LAO", "KHMER", "MYANMAR", "IDEOGRAPHIC")
STEM_LETTERS = 8  # longer words that begin alike count as one
SHORTEST_STEM = 3
LETTER_E, LETTER_I, LETTER_S, LETTER_Y = b"eisy"


class Alphabet(NamedTuple):
    """By code point."""

    kind: Ints  # uint8
    plain: Ints  # int32: in lower case and without an accent


class Words(NamedTuple):
    """The words of some texts, in order."""

    start: Ints  # int64 [texts + 1]: each text's first word
    key: Ints  # int64 [words]
    span: Ints  # int32 [words, 2]: where the word starts and ends in its text, in bytes


def _kind_and_plain(character: str) -> tuple[int, int]:
    category = unicodedata.category(character)
    if unicodedata.combining(character) or category == "Cf":
        return IGNORED, 0
    if category == "Nd":
        return DIGIT, ord(str(unicodedata.digit(character)))
    if category[0] not in "LM":
        return BREAK, 0
    usual = unicodedata.normalize("NFKC", character)[0]
    if unicodedata.name(usual, "").startswith(UNSPACED_SCRIPTS):
        return UNSPACED, ord(usual)
    return LETTER, ord(unicodedata.normalize("NFD", usual.casefold())[0])


@cache
def _alphabet(size: int) -> Alphabet:
    table = np.array([_kind_and_plain(chr(point)) for point in range(size)], np.int32)
    return Alphabet(table[:, 0].astype(np.uint8), table[:, 1].copy())


@inline_kernel
def _read_character(content: Ints, offset: int, alphabet: Alphabet) -> tuple[int, int, int]:
    """The kind and the plain form of the UTF-8 character at an offset, and the offset of the next."""
    point, size = int64(content[offset]), 1
    if point >= 0x80:
        size = 2 + (point >= 0xE0) + (point >= 0xF0)
        point &= 0xFF >> (size + 1)
        for following in range(offset + 1, offset + size):
            point = point << 6 | (content[following] & 0x3F)
    if point >= len(alphabet.kind):
        return UNSPACED if point < 2 * TABLED else IGNORED, point, offset + size
    return int64(alphabet.kind[point]), int64(alphabet.plain[point]), offset + size


@inline_kernel
def _stem_length(letters: Ints, length: int) -> int:
    """Drops the ending of a plural, so that city and cities, or box and boxes, agree."""
    if length > SHORTEST_STEM and letters[length - 1] == LETTER_S and letters[length - 2] != LETTER_S:
        length -= 1
    if length > SHORTEST_STEM and letters[length - 1] == LETTER_E:
        length -= 1
    if letters[length - 1] == LETTER_Y:
        letters[length - 1] = LETTER_I
    return min(length, STEM_LETTERS)


@inline_kernel
def _key_of(letters: Ints, first: int, last: int) -> int:
    """FNV-1a over code points."""
    hashed = np.uint64(0xCBF29CE484222325)
    for position in range(first, last):
        hashed = (hashed ^ np.uint64(letters[position])) * np.uint64(0x100000001B3)
    return int64(hashed)


@kernel
def _cut(texts: Packed, alphabet: Alphabet) -> Words:
    size, longest = texts.ends[-1] - texts.ends[0], 0
    for text in range(len(texts.ends) - 1):
        longest = max(longest, texts.ends[text + 1] - texts.ends[text])
    start, key, span = np.zeros(len(texts.ends), np.int64), np.empty(size, np.int64), np.empty((size, 2), np.int32)
    letters, offsets, count = np.empty(longest, np.int64), np.empty(longest + 1, np.int64), 0
    for text in range(len(texts.ends) - 1):
        first, last = texts.ends[text], texts.ends[text + 1]
        offset, length, run_kind = first, 0, int64(BREAK)
        while offset <= last:
            kind, plain, following = int64(BREAK), int64(0), offset + 1
            if offset < last:
                kind, plain, following = _read_character(texts.content, offset, alphabet)
            if kind not in (run_kind, int64(IGNORED)) and length:
                offsets[length] = offset - first
                width = min(length, 2) if run_kind == UNSPACED else length
                kept = _stem_length(letters, length) if run_kind == LETTER else width
                for begin in range(length - width + 1):
                    key[count] = _key_of(letters, begin, begin + kept)
                    span[count, 0], span[count, 1] = offsets[begin], offsets[begin + width]
                    count += 1
                length = 0
            if kind >= LETTER:
                letters[length], offsets[length], run_kind = plain, offset - first, kind
                length += 1
            offset = following
        start[text + 1] = count
    return Words(start, key[:count], span[:count])


def words_of(texts: pa.Array) -> Words:
    """The words of each of some strings."""
    content = packed(texts)
    # Most texts have no character of three bytes or more, and the whole table takes a moment to make.
    highest = content.content[content.ends[0] : content.ends[-1]].max(initial=0)
    return _cut(content, _alphabet(0x800 if highest < 0xE0 else TABLED))
