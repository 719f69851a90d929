"""Each entity's distinct words, as they are counted and stored.

Words are numbered from the commonest on. An entity's list is one byte that counts the words of its title, then the
numbers of those and of the words of its texts, in seven bits a byte: the common ones take one byte or two.
"""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from kglib.arrays import Ints
from kglib.attributes.words import Words, words_of
from kglib.graph.adjacency import find_sorted
from kglib.jit import inline_kernel, int64, kernel

MOST_TITLE_WORDS = 16
MOST_WORDS = 80  # of a title and the texts together
UNSHARED = 0  # the number of every word that only one entity has
MORE = 0x80  # marks each byte of a number but its last


class EntityWords(NamedTuple):
    """The words of a range of entities: each one's title, then its texts."""

    start: Ints  # int64 [entities + 1]
    title_words: Ints  # int64 [entities]
    key: Ints  # int64 [words]


class Vocabulary(NamedTuple):
    """The words that two entities or more have, in the order of their keys."""

    key: Ints  # int64
    number: Ints  # int32


@inline_kernel
def _append_distinct(keys: Ints, first: int, used: int, limit: int, words: Ints) -> int:
    """Add to `keys[first:used]` the words that it lacks, up to `limit`. Returns the new end."""
    for word in words:
        position = first
        while position < used and keys[position] != word:
            position += 1
        if position == used < limit:
            keys[used] = word
            used += 1
    return used


@kernel
def _select(titles: Words, texts: Words, first_text: Ints) -> EntityWords:
    start, title_words = np.zeros(len(titles.start), np.int64), np.zeros(len(titles.start) - 1, np.int64)
    keys = np.empty(len(titles.key) + len(texts.key), np.int64)
    for entity in range(len(title_words)):
        title, first = titles.key[titles.start[entity] : titles.start[entity + 1]], start[entity]
        text = texts.key[texts.start[first_text[entity]] : texts.start[first_text[entity + 1]]]
        repeated = 0  # many descriptions open with the title, which says nothing new
        while repeated < min(len(title), len(text)) and title[repeated] == text[repeated]:
            repeated += 1
        middle = _append_distinct(keys, first, first, first + MOST_TITLE_WORDS, title)
        rest = text[repeated:] if repeated == len(title) else text
        start[entity + 1] = _append_distinct(keys, middle, middle, first + MOST_WORDS, rest)
        title_words[entity] = middle - first
    return EntityWords(start, title_words, keys[: start[-1]])


def entity_words(titles: pa.Array, texts: pa.Table, first: int) -> EntityWords:
    """The words of the entities from `first` on, given their titles and their rows of `TEXT_SCHEMA`."""
    first_text = np.searchsorted(texts["entity"].to_numpy(), first + np.arange(len(titles) + 1))
    return _select(words_of(titles), words_of(texts["text"].combine_chunks()), first_text)


@kernel
def _once_an_entity(words: EntityWords) -> Ints:
    keys, used = np.empty(len(words.key), np.int64), 0
    for entity in range(len(words.title_words)):
        used = _append_distinct(keys, used, used, len(keys), words.key[words.start[entity] : words.start[entity + 1]])
    return keys[:used]


def count_words(words: EntityWords) -> pa.RecordBatch:
    """Each `key`, with the number of `entities` that have it."""
    counts = pa.array(_once_an_entity(words)).value_counts()
    return pa.record_batch({"key": counts.field("values"), "entities": counts.field("counts")})


@kernel
def _encode(words: EntityWords, numbers: Ints) -> tuple[Ints, Ints]:
    ends = np.zeros(len(words.start), np.int32)
    content, used = np.empty(len(words.title_words) + 5 * len(numbers), np.uint8), 0
    for entity, title_words in enumerate(words.title_words):
        content[used] = title_words
        used += 1
        for position in range(words.start[entity], words.start[entity + 1]):
            number = numbers[position]
            # An unshared word matters only in a title, where it keeps the rest from passing for the whole.
            if number != UNSHARED or position - words.start[entity] < title_words:
                while number >= MORE:
                    content[used] = number % MORE + MORE
                    number, used = number // MORE, used + 1
                content[used] = number
                used += 1
        ends[entity + 1] = used
    return ends, content[:used]


@kernel
def _numbers_of(vocabulary: Vocabulary, keys: Ints) -> Ints:
    numbers = np.empty(len(keys), np.int64)
    for row, key in enumerate(keys):
        position = find_sorted(vocabulary.key, 0, len(vocabulary.key), key)
        numbers[row] = vocabulary.number[position] if position >= 0 else UNSHARED
    return numbers


def encode_words(words: EntityWords, vocabulary: Vocabulary) -> pa.Array:
    """binary: each entity's list."""
    distinct = pa.array(words.key).dictionary_encode()
    numbers = _numbers_of(vocabulary, distinct.dictionary.to_numpy())[distinct.indices.to_numpy()]
    ends, content = _encode(words, numbers)
    return pa.Array.from_buffers(pa.binary(), len(ends) - 1, [None, pa.py_buffer(ends), pa.py_buffer(content)])


@inline_kernel
def read_word(content: Ints, offset: int) -> tuple[int, int]:
    """The number of the word at an offset of a list, and the offset of the next."""
    byte, number, shift = int64(content[np.uint64(offset)]), 0, 0
    while byte >= MORE:
        number, shift, offset = number | (byte - MORE) << shift, shift + 7, offset + 1
        byte = int64(content[np.uint64(offset)])
    return number | byte << shift, offset + 1
