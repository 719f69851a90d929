"""Looks a query's words up in the inverted index, within a budget, and finds the entities that share the most."""

from typing import NamedTuple

import numpy as np

from kglib.arrays import Floats, Ints
from kglib.attributes.word_index import (
    IN_TEXTS,
    IN_TITLES,
    NORM_STEP,
    WordIndex,
    list_of,
    postings_of,
    rarity_of,
)
from kglib.attributes.word_lists import UNSHARED, read_word
from kglib.graph.adjacency import Graph, Query, edge_range, is_hidden
from kglib.graph.edge_types import ANY
from kglib.graph.slots import Slots, clear, new_slots, place_of
from kglib.jit import inline_kernel, int64, kernel, prefetch
from kglib.signals.votes import Alike, spread_edge

OWN_POSTINGS, ANSWER_POSTINGS = 1200, 600  # read for one query, those of the rarest words first
MOST_MET, MOST_BAG_WORDS = 4096, 2048
DESCRIBED = 6  # so many of a query's known answers, and of its entity's neighbours, lend it their words
MOST_ALIKE, MOST_NAMED, MOST_PROPOSED = 96, 24, 24
LEVELS = 64

# Where a word of the bag comes from. The first two hold one more than its position there; the others, a share.
OWN_TITLE, OWN_TEXT, ANSWERS, NEIGHBOURS, NEIGHBOUR_TITLES, VOTED = range(6)
# What an entity that was met shares with the query's, from 0 to about 1.
SIMILAR, NAMED, NAMING, LIKE_ANSWERS = range(4)


class Bag(NamedTuple):
    """The words of the query's entity, and those of the entities around it."""

    words: Slots
    sources: Floats  # float32 [places, 6]


class Met(NamedTuple):
    """The entities that the bag's words led to."""

    entities: Slots
    shared: Floats  # float32 [places, 4]


def new_bag() -> Bag:
    """Working memory."""
    return Bag(new_slots(MOST_BAG_WORDS), np.zeros((MOST_BAG_WORDS, VOTED + 1), np.float32))


def new_met() -> Met:
    """Working memory."""
    return Met(new_slots(MOST_MET), np.zeros((MOST_MET, LIKE_ANSWERS + 1), np.float32))


@kernel
def take_own_words(index: WordIndex, bag: Bag, entity: int) -> None:
    """Empty the bag, and put an entity's words into it."""
    bag.sources[: bag.words.used[0]] = 0
    clear(bag.words)
    offset, last, title_words = list_of(index, entity)
    position = 0
    while offset < last:
        word, offset = read_word(index.lists, offset)
        position += 1
        if word != UNSHARED and position <= title_words:
            bag.sources[place_of(bag.words, word), OWN_TITLE] = position
        elif word != UNSHARED:
            bag.sources[place_of(bag.words, word), OWN_TEXT] = position - title_words


@inline_kernel
def lend_words(index: WordIndex, bag: Bag, entity: int, source: int, share: float) -> None:
    """Add another entity's words to the bag."""
    offset, last, title_words = list_of(index, entity)
    while offset < last:
        word, offset = read_word(index.lists, offset)
        place = place_of(bag.words, word) if word != UNSHARED else -1
        if place >= 0:
            bag.sources[place, source] += share
            if source == NEIGHBOURS and title_words > 0:
                bag.sources[place, NEIGHBOUR_TITLES] = 1
        title_words -= 1


@inline_kernel
def _lend_neighbours(graph: Graph, index: WordIndex, bag: Bag, query: Query, edge_type: int, source: int) -> None:
    first, last = edge_range(graph, query.entity, edge_type)
    visible = 0
    for number in range(min(DESCRIBED, last - first)):
        edge = spread_edge(first, last, DESCRIBED, number)
        if not is_hidden(query.hidden, edge):
            lend_words(index, bag, int64(graph.neighbour[edge]), source, 1.0)
            visible += 1
    for place in range(bag.words.used[0] if visible > 1 else 0):
        bag.sources[place, source] /= visible


@kernel
def _read_postings(index: WordIndex, bag: Bag, met: Met, places: Ints, budget: int, own: bool) -> None:
    """Credit the entities that have some of the bag's words."""
    for place in places:
        word, sources = bag.words.keys[place], bag.sources[place]
        rarity = rarity_of(index, word)
        for field in (IN_TITLES, IN_TEXTS):
            first, last = postings_of(index, word, field)
            column, credit = LIKE_ANSWERS, rarity * rarity * sources[ANSWERS]
            if own:
                column, credit = SIMILAR, rarity * rarity
            named = rarity if own and field == IN_TITLES else np.float32(0)
            naming = rarity if own and sources[OWN_TITLE] > 0 else np.float32(0)
            for posting in range(first, min(last, first + budget)):
                row = place_of(met.entities, int64(index.posting[posting]))
                if row >= 0:
                    met.shared[row, column] += credit
                    met.shared[row, NAMED] += named
                    met.shared[row, NAMING] += naming
            budget -= last - first
        if budget <= 0:
            break


@kernel
def _by_falling(keys: Floats, count: int) -> Ints:
    """The positions of the `count` highest keys above 0, the highest first. Most keys are never sorted."""
    top, sizes = np.float32(1e-9), np.zeros(LEVELS + 1, np.int64)
    for key in keys:
        top = max(top, key)
    scale = LEVELS / top
    for key in keys:
        sizes[int(key * scale)] += 1
    level, above = LEVELS, sizes[LEVELS]
    while level > 0 and above < count:
        level -= 1
        above += sizes[level]
    best, used = np.empty(count + 1, np.int64), 0
    for position, key in enumerate(keys):
        if key > 0 and int(key * scale) >= level:
            row = used
            while row > 0 and keys[best[row - 1]] < key:
                best[row], row = best[row - 1], row - 1
            best[row], used = position, min(used + 1, count)
    return best[:used]


@kernel
def _most(met: Met, column: int, count: int) -> Alike:
    keys = met.shared[: met.entities.used[0], column].copy()
    rows = _by_falling(keys, count)
    return Alike(met.entities.keys[rows], keys[rows])


@kernel
def look_up(graph: Graph, index: WordIndex, bag: Bag, met: Met, candidates: Slots, query: Query) -> tuple[Alike, Alike]:
    """Fill the bag and `met`. Returns the entities with the most similar words, and those that the words name.

    It proposes those whose words name the query's entity, and those that are like its known answers.
    """
    take_own_words(index, bag, query.entity)
    own_words = bag.words.used[0]
    _lend_neighbours(graph, index, bag, query, query.edge_type, ANSWERS)
    own, of_answers = np.empty(own_words, np.float32), np.empty(bag.words.used[0], np.float32)
    for place in range(len(of_answers)):
        prefetch(index.posting_start, bag.words.keys[place])
        rarity = rarity_of(index, bag.words.keys[place])
        of_answers[place] = rarity * bag.sources[place, ANSWERS]
        if place < own_words:
            own[place] = rarity + 3 * (bag.sources[place, OWN_TITLE] > 0)
    _lend_neighbours(graph, index, bag, query, ANY, NEIGHBOURS)
    met.shared[: met.entities.used[0]] = 0
    clear(met.entities)
    place_of(met.entities, query.entity)
    _read_postings(index, bag, met, _by_falling(own, own_words), OWN_POSTINGS, True)
    _read_postings(index, bag, met, _by_falling(of_answers, MOST_PROPOSED), ANSWER_POSTINGS, False)
    own_norm = NORM_STEP * max(index.norm[query.entity], 1)
    own_title = NORM_STEP * max(index.title_rarity[query.entity], 1)
    answers_norm = np.sqrt((of_answers**2).sum()) + 1e-6
    for row in range(met.entities.used[0]):
        prefetch(index.norm, met.entities.keys[row])
    for row in range(met.entities.used[0]):
        entity, shared = met.entities.keys[row], met.shared[row]
        norm = NORM_STEP * max(index.norm[entity], 1)
        shared[SIMILAR] = min(shared[SIMILAR] / (norm * own_norm), 1)
        shared[LIKE_ANSWERS] = min(shared[LIKE_ANSWERS] / (norm * answers_norm), 1)
        shared[NAMING] = min(shared[NAMING] / own_title, 1) ** 2
        if shared[NAMED] > 0:
            shared[NAMED] = min(shared[NAMED] / (NORM_STEP * max(index.title_rarity[entity], 1)), 1) ** 2
        # Among the many that share a whole title, those that share more come first.
        shared[NAMED] *= 0.8 + 0.2 * np.sqrt(shared[SIMILAR])
        shared[NAMING] *= 0.8 + 0.2 * np.sqrt(shared[SIMILAR])
    met.shared[0] = 0
    for column, count in ((NAMING, 2 * MOST_PROPOSED), (LIKE_ANSWERS, MOST_PROPOSED), (NAMED, 2 * MOST_NAMED)):
        for entity in _most(met, column, count).entities:
            place_of(candidates, entity)
    return _most(met, SIMILAR, MOST_ALIKE), _most(met, NAMED, MOST_NAMED)
