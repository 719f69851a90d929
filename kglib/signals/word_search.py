"""Looks a query's words up in the inverted index, within a budget, and finds the entities that share the most."""

from typing import NamedTuple

import numpy as np

from kglib.arrays import Flags, Floats, Ints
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
from kglib.jit import inline_kernel, inner_kernel, int64, kernel, prefetch
from kglib.signals.votes import Alike, spread_edge

OWN_POSTINGS, ANSWER_POSTINGS = 900, 300  # read for one query, those of the rarest words first
MOST_MET, MOST_BAG_WORDS = 2048, 2048
DESCRIBED = 6  # so many of a query's known answers, and of its entity's neighbours, lend it their words
MOST_ALIKE, MOST_NAMED, MOST_PROPOSED = 96, 24, 24
MARKS = 4096
LEVELS = 256  # of a counting sort
RAREST = np.float32(25)
TITLE_FIRST = 3  # added to the rarity of a title's word, when the order of look-ups is chosen

# Where a word of the bag comes from. The first two hold one more than its position there; the others, a share.
OWN_TITLE, OWN_TEXT, ANSWERS, NEIGHBOURS, NEIGHBOUR_TITLES, VOTED = range(6)
# What an entity that was met shares with the query's, from 0 to about 1.
SIMILAR, NAMED, NAMING, LIKE_ANSWERS = range(4)


class Bag(NamedTuple):
    """The words of the query's entity, and those of the entities around it."""

    words: Slots
    sources: Floats  # float32 [places, 6]
    own_marks: Flags  # [MARKS]: by the remainder of its number, whether a word may be one of the entity's own


class Met(NamedTuple):
    """The entities that the bag's words led to."""

    entities: Slots
    shared: Floats  # float32 [places, 4]


def new_bag() -> Bag:
    """Working memory."""
    sources = np.zeros((MOST_BAG_WORDS, VOTED + 1), np.float32)
    return Bag(new_slots(MOST_BAG_WORDS), sources, np.zeros(MARKS, np.bool_))


def new_met() -> Met:
    """Working memory."""
    return Met(new_slots(MOST_MET), np.zeros((MOST_MET, LIKE_ANSWERS + 1), np.float32))


@kernel
def take_own_words(index: WordIndex, bag: Bag, entity: int) -> None:
    """Empty the bag, and put an entity's words into it."""
    bag.sources[: bag.words.used[0]] = 0
    bag.own_marks[:] = False
    clear(bag.words)
    offset, last, title_words = list_of(index, entity)
    position = 0
    while offset < last:
        word, offset = read_word(index.lists, offset)
        position += 1
        bag.own_marks[word % MARKS] |= word != UNSHARED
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


@inner_kernel
def _read_postings(index: WordIndex, bag: Bag, met: Met, places: Ints, budget: int, own: bool) -> None:
    """Credit the entities that have some of the bag's words."""
    for place in places:
        prefetch(index.posting, index.posting_start[bag.words.keys[place]])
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


@inline_kernel
def _level_of(key: float) -> int:
    return int64(LEVELS * (1 - min(key, 1)))


@kernel
def by_falling(keys: Floats, count: int) -> Ints:
    """The positions of the `count` highest keys, which are above 0 and up to 1; the highest first. Few are sorted."""
    positions, levels = np.empty(len(keys) + 1, np.int64), np.zeros(LEVELS + 2, np.int64)
    found = 0
    for position, key in enumerate(keys):
        positions[found] = position
        found += key > 0
    for position in positions[:found]:
        levels[_level_of(keys[position]) + 1] += 1
    starts, best = np.cumsum(levels), np.empty(found, np.int64)
    filled = starts.copy()
    for position in positions[:found]:
        level = _level_of(keys[position])
        if starts[level] < count:
            row = min(filled[level], count)
            while row > starts[level] and keys[best[row - 1]] < keys[position]:
                best[row], row = best[row - 1], row - 1
            best[row] = position
            filled[level] += 1
    return best[:count]


@kernel
def _most(met: Met, column: int, count: int) -> Alike:
    keys = met.shared[: met.entities.used[0], column].copy()
    rows = by_falling(keys, count)
    return Alike(met.entities.keys[rows], keys[rows])


@inner_kernel
def _normalise(index: WordIndex, met: Met, answers_norm: float) -> None:
    """Turn sums into shares. The first that was met is the query's own entity."""
    entities = met.entities.keys[: met.entities.used[0]]
    own_norm, own_title = max(index.norm[entities[0]], 1), NORM_STEP * max(index.title_rarity[entities[0]], 1)
    for entity in entities:
        prefetch(index.norm, entity)
        prefetch(index.title_rarity, entity)
    for row, entity in enumerate(entities):
        shared, scale = met.shared[row], 1 / (NORM_STEP * max(index.norm[entity], 1))
        shared[SIMILAR] = min(shared[SIMILAR] * scale / (NORM_STEP * own_norm), 1)
        shared[LIKE_ANSWERS] = min(shared[LIKE_ANSWERS] * scale / answers_norm, 1)
        # Among the many that share a whole title, those that share more come first.
        order = 0.8 + 0.2 * np.sqrt(shared[SIMILAR])
        shared[NAMING] = order * min(shared[NAMING] / own_title, 1) ** 2
        if shared[NAMED] > 0:
            shared[NAMED] = order * min(shared[NAMED] / (NORM_STEP * max(index.title_rarity[entity], 1)), 1) ** 2
    met.shared[0, :] = 0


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
            own[place] = rarity + TITLE_FIRST * (bag.sources[place, OWN_TITLE] > 0)
    _lend_neighbours(graph, index, bag, query, ANY, NEIGHBOURS)
    met.shared[: met.entities.used[0]] = 0
    clear(met.entities)
    place_of(met.entities, query.entity)
    _read_postings(index, bag, met, by_falling(own / RAREST, own_words), OWN_POSTINGS, True)
    _read_postings(index, bag, met, by_falling(of_answers / RAREST, MOST_PROPOSED), ANSWER_POSTINGS, False)
    _normalise(index, met, np.sqrt((of_answers**2).sum()) + 1e-6)
    named = _most(met, NAMED, 2 * MOST_NAMED)
    for proposed in (named, _most(met, NAMING, 2 * MOST_PROPOSED), _most(met, LIKE_ANSWERS, MOST_PROPOSED)):
        for entity in proposed.entities:
            place_of(candidates, entity)
    return _most(met, SIMILAR, MOST_ALIKE), Alike(named.entities[:MOST_NAMED], named.similarity[:MOST_NAMED])
