"""The inverted index of words, which each machine builds from the stored lists and maps.

A word lists a bounded number of the entities that have it, so no look-up grows with the graph. Ids are in the order of
the names' hashes, so the first entities of a common word are a steady, random sample of them.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from kglib.arrays import Ints, starts_of
from kglib.attributes.word_lists import UNSHARED, Vocabulary, read_word
from kglib.graph.building import append_array, map_array
from kglib.graph.index import unpack_once
from kglib.graph.names import Packed, append_texts
from kglib.jit import inline_kernel, int64, kernel
from kglib.store.files import parquet_batches, read_parquet_files

VOCABULARY_SCHEMA = pa.schema({"key": pa.int64(), "entities": pa.int64()})  # the commonest first, from number 1 on
WORD_LIST_SCHEMA = pa.schema({"words": pa.binary()})  # by entity
MOST_LISTED = 128  # entities for one word in titles, and as many for it in texts
IN_TITLES, IN_TEXTS = range(2)
SHORT_TITLES = 2  # titles of up to this many words are listed first: the word is most of what they are called
RARITY_STEP, NORM_STEP = 0.1, 0.4  # the units of what is kept in one byte


class WordIndex(NamedTuple):
    """One last entity without words stands for any unknown name."""

    list_start: Ints  # int64 [entities + 2]
    lists: Ints  # uint8: see `word_lists`
    title_rarity: Ints  # uint8 [entities + 1]: the sum over the title's words, in `NORM_STEP`
    norm: Ints  # uint8 [entities + 1]: the root of the sum of the squared rarities of all words, in `NORM_STEP`
    rarity: Ints  # uint8 [words]: the inverse document frequency, in `RARITY_STEP`
    posting_start: Ints  # int64 [words + 1]
    posting_count: Ints  # uint8 [words, 2]: of the entities that are listed for titles, then for texts
    posting: Ints  # int32


ARRAYS = {
    **{"lists.ends": np.int64, "lists": np.uint8, "title_rarity": np.uint8, "norm": np.uint8, "rarity": np.uint8},
    **{"posting_start": np.int64, "posting_count": np.uint8, "posting": np.int32},
}


@inline_kernel
def rarity_of(index: WordIndex, word: int) -> float:
    """The logarithm of the entities for each one that has the word."""
    return np.float32(RARITY_STEP) * index.rarity[np.uint64(word)]


@inline_kernel
def list_of(index: WordIndex, entity: int) -> tuple[int, int, int]:
    """Where an entity's words start and end in `lists`, and how many of them are its title's."""
    first = index.list_start[np.uint64(entity)]
    return first + 1, index.list_start[np.uint64(entity + 1)], int64(index.lists[np.uint64(first)])


@inline_kernel
def postings_of(index: WordIndex, word: int, field: int) -> tuple[int, int]:
    """Where the entities that have a word `IN_TITLES` or `IN_TEXTS` start and end in `posting`."""
    first = index.posting_start[word] + (index.posting_count[word, IN_TITLES] if field == IN_TEXTS else 0)
    return first, first + index.posting_count[word, field]


@kernel
def _measure(lists: Packed, rarity: Ints) -> tuple[Ints, Ints, Ints]:
    """The index's `title_rarity`, `norm` and `posting_count`."""
    entities, counts = len(lists.ends) - 1, np.zeros((len(rarity), 2), np.uint8)
    title_rarity, norm = np.empty(entities, np.uint8), np.empty(entities, np.uint8)
    for entity in range(entities):
        offset, position, in_title, squares = lists.ends[entity] + 1, 0, 0.0, 0.0
        while offset < lists.ends[entity + 1]:
            word, offset = read_word(lists.content, offset)
            field, own = (
                IN_TITLES if position < lists.content[lists.ends[entity]] else IN_TEXTS,
                rarity[word] * RARITY_STEP,
            )
            counts[word, field] += word != UNSHARED and counts[word, field] < MOST_LISTED
            in_title += own if field == IN_TITLES else 0.0
            squares, position = squares + own * own, position + 1
        title_rarity[entity] = min(round(in_title / NORM_STEP), 255)
        norm[entity] = min(round(np.sqrt(squares) / NORM_STEP), 255)
    return title_rarity, norm, counts


@kernel
def _invert(lists: Packed, posting_start: Ints, counts: Ints) -> Ints:
    posting, filled = np.empty(posting_start[-1], np.int32), np.zeros_like(counts)
    for turn in range(SHORT_TITLES + 1):
        for entity in range(len(lists.ends) - 1):
            offset, position, title_words = lists.ends[entity] + 1, 0, int64(lists.content[lists.ends[entity]])
            titles_turn = turn == min(title_words - 1, SHORT_TITLES)
            while offset < lists.ends[entity + 1] and (turn == 0 or (titles_turn and position < title_words)):
                word, offset = read_word(lists.content, offset)
                field, position = IN_TITLES if position < title_words else IN_TEXTS, position + 1
                if (titles_turn or field == IN_TEXTS) and filled[word, field] < counts[word, field]:
                    first = posting_start[word] + (counts[word, IN_TITLES] if field == IN_TEXTS else 0)
                    posting[first + filled[word, field]] = entity
                    filled[word, field] += 1
    return posting


def map_word_index(vocabulary: Sequence[str], word_lists: Sequence[str], folder: Path) -> WordIndex:
    """The index of the stored tables of `VOCABULARY_SCHEMA` and `WORD_LIST_SCHEMA`."""

    def unpack(target: Path) -> None:
        for batch in parquet_batches(word_lists, WORD_LIST_SCHEMA.names):
            append_texts(target / "lists", batch["words"].view(pa.string()))
        append_texts(target / "lists", pa.array(["\0"]))
        lists = Packed(map_array(target / "lists.ends", np.int64), map_array(target / "lists", np.uint8))
        having = np.append(1, read_parquet_files(vocabulary, ["entities"])["entities"].to_numpy())
        rarity = np.rint(np.log((len(lists.ends) - 1) / having) / RARITY_STEP).astype(np.uint8)
        title_rarity, norm, counts = _measure(lists, rarity)
        starts = starts_of(counts.sum(axis=1))
        arrays = title_rarity, norm, rarity, starts, counts, _invert(lists, starts, counts)
        for name, values in zip(list(ARRAYS)[2:], arrays, strict=True):
            append_array(target / name, values.ravel(), ARRAYS[name])

    unpack_once(folder, unpack)
    index = WordIndex._make(map_array(folder / name, dtype) for name, dtype in ARRAYS.items())
    return index._replace(posting_count=index.posting_count.reshape(-1, 2))


def map_vocabulary(files: Sequence[str], folder: Path) -> Vocabulary:
    """What turns keys into numbers while the lists are written."""

    def unpack(target: Path) -> None:
        keys = read_parquet_files(files, ["key"])["key"].to_numpy()
        order = np.argsort(keys)
        append_array(target / "key", keys[order], np.int64)
        append_array(target / "number", order + 1, np.int32)

    unpack_once(folder, unpack)
    return Vocabulary(map_array(folder / "key", np.int64), map_array(folder / "number", np.int32))
