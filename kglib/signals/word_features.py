"""Compares a candidate's words with those in the query's bag. Each shared word counts by its rarity.

A title is named by a text that has its words. The asker's text may name the candidate, and the candidate's may be
naming the asker.
"""

from typing import NamedTuple

import numpy as np

from kglib.arrays import Floats, Ints
from kglib.attributes.word_index import NORM_STEP, WordIndex, list_of, rarity_of
from kglib.attributes.word_lists import MOST_WORDS, read_word
from kglib.graph.adjacency import Graph, Query, edge_range, is_hidden
from kglib.graph.edge_types import ANY, inverse
from kglib.graph.names import Packed
from kglib.graph.slots import find_place
from kglib.jit import inline_kernel, inner_kernel, int64, kernel, prefetch
from kglib.signals import word_search as search
from kglib.signals.votes import VOTE_NAMES, Ballot, spread_edge
from kglib.signals.word_search import Bag, Met, lend_words, take_own_words

SHORTLIST_NAMES = (
    *("named", "named_early", "title_shared", "naming", "similar", "like_answers"),
    *(f"similar_{name}" for name in VOTE_NAMES),
    *(f"named_{name}" for name in VOTE_NAMES),
)
NAMES = (
    *SHORTLIST_NAMES,
    *("named_rarity", "named_position", "named_gaps", "last_named", "last_in_title", "title_in_title"),
    *("title_in_neighbours", "holds_title", "text_names", "text_names_position", "texts_shared", "cosine", "rarest"),
    *("common_shared", "same_opening", "in_answers", "in_neighbours", "names_neighbours", "in_voted"),
    *("letters_of_asker", "letters_of_title", "title_words", "text_words", "asker_title_words", "asker_text_words"),
    *("neighbour_similar", "neighbour_named", "neighbour_naming", "askers_similar", "askers_similar_mean"),
)
(
    NAMED, NAMED_EARLY, TITLE_SHARED, NAMING, SIMILAR, LIKE_ANSWERS, SIMILAR_VOTES, _, _, NAMED_VOTES, _, _,
    NAMED_RARITY, NAMED_POSITION, NAMED_GAPS, LAST_NAMED, LAST_IN_TITLE, TITLE_IN_TITLE,
    TITLE_IN_NEIGHBOURS, HOLDS_TITLE, TEXT_NAMES, TEXT_NAMES_POSITION, TEXTS_SHARED, COSINE, RAREST,
    COMMON_SHARED, SAME_OPENING, IN_ANSWERS, IN_NEIGHBOURS, NAMES_NEIGHBOURS, IN_VOTED,
    LETTERS_OF_ASKER, LETTERS_OF_TITLE, TITLE_WORDS, TEXT_WORDS, ASKER_TITLE_WORDS, ASKER_TEXT_WORDS,
    NEIGHBOUR_SIMILAR, NEIGHBOUR_NAMED, NEIGHBOUR_NAMING, ASKERS_SIMILAR, ASKERS_SIMILAR_MEAN,
) = range(len(NAMES))  # fmt: skip
SHORTLIST_WIDTH = len(SHORTLIST_NAMES)
COMMON = 4.0  # the rarity below which a word tells of the kind of entity, rather than of its subject
MOST_NEIGHBOURS = 8
LENDING_ANSWERS = 5
TRIGRAMS, MOST_LETTERS = 4096, 64
AHEAD = 12  # candidates whose waits for memory overlap


class Found(NamedTuple):
    """What the look-up of one query left in working memory."""

    bag: Bag
    met: Met
    of_similar: Ballot
    of_named: Ballot


class Spelling(NamedTuple):
    """What is needed to compare entities letter by letter."""

    labels: Packed
    names: Packed
    marks: Ints  # uint8 [TRIGRAMS]: working memory


@inner_kernel
def lend_voted(index: WordIndex, found: Found, candidates: Ints, places: Ints) -> None:
    """Add the words of the answers with the most votes: they tell what kind of entity is asked for."""
    for place in places:
        lend_words(index, found.bag, candidates[place], search.VOTED, 1 / LENDING_ANSWERS)


@inline_kernel
def _compare_title(index: WordIndex, bag: Bag, entity: int, own_title: float, own: Floats) -> int:
    """Returns where the words of the candidate's text start."""
    offset, _, title_words = list_of(index, entity)
    total = in_text = in_title = in_neighbours = 0.0
    earliest, latest, matched = float(MOST_WORDS), 0.0, 0
    for position in range(title_words):
        word, offset = read_word(index.lists, offset)
        rarity, place = rarity_of(index, word), find_place(bag.words, word)
        total += rarity
        if place < 0:
            continue
        there = bag.sources[place, search.OWN_TEXT]
        if there > 0:
            in_text, matched = in_text + rarity, matched + 1
            earliest, latest = min(earliest, there), max(latest, there)
        in_title += rarity if bag.sources[place, search.OWN_TITLE] > 0 else 0.0
        in_neighbours += rarity if bag.sources[place, search.NEIGHBOURS] > 0 else 0.0
        if position == title_words - 1:
            own[LAST_NAMED], own[LAST_IN_TITLE] = there, bag.sources[place, search.OWN_TITLE]
    own[NAMED_POSITION], own[TITLE_WORDS] = earliest, title_words
    own[NAMED_GAPS] = latest - earliest + 1 - matched if matched else MOST_WORDS
    if in_text + in_title + in_neighbours > 0:
        own[NAMED], own[TITLE_SHARED] = (in_text / total) ** 2, in_title / np.sqrt(total * own_title)
        own[NAMED_EARLY], own[NAMED_RARITY] = own[NAMED] ** 2 * 3 / (2 + earliest), in_text
        own[TITLE_IN_TITLE], own[HOLDS_TITLE] = in_title / total, in_title / own_title
        own[TITLE_IN_NEIGHBOURS] = in_neighbours / total
    return offset


@inline_kernel
def _compare_words(index: WordIndex, bag: Bag, entity: int, text_start: int, own_title: float, own: Floats) -> None:
    """The features that read all of a candidate's words. `COSINE` is left to be divided by the asker's norm."""
    offset, last, _ = list_of(index, entity)
    position, norm = 0, NORM_STEP * max(index.norm[entity], 1)
    own[TEXT_NAMES_POSITION] = MOST_WORDS
    while offset < last:
        position += offset >= text_start
        word, offset = read_word(index.lists, offset)
        place = find_place(bag.words, word)
        if place < 0:
            continue
        rarity, in_title = rarity_of(index, word), bag.sources[place, search.OWN_TITLE] > 0
        there, weight = bag.sources[place, search.OWN_TEXT], rarity * rarity / norm
        if in_title or there > 0:
            own[COSINE] += weight
            own[RAREST] = max(own[RAREST], rarity)
        if position and in_title:
            own[TEXT_NAMES] += rarity / own_title
            own[TEXT_NAMES_POSITION] = min(own[TEXT_NAMES_POSITION], position)
        if position and there > 0:
            own[COMMON_SHARED if rarity < COMMON else TEXTS_SHARED] += rarity
            own[SAME_OPENING] += rarity / position if there == position else 0.0
        own[NAMES_NEIGHBOURS] += rarity * bag.sources[place, search.NEIGHBOUR_TITLES] if position else 0.0
        own[IN_ANSWERS] += weight * bag.sources[place, search.ANSWERS]
        own[IN_NEIGHBOURS] += weight * bag.sources[place, search.NEIGHBOURS]
        own[IN_VOTED] += rarity * bag.sources[place, search.VOTED] ** 2
    own[TEXT_WORDS] = position


@inline_kernel
def _compare_neighbours(graph: Graph, met: Met, query: Query, entity: int, own: Floats) -> None:
    """What the candidate's neighbours share with the asker, and what those do that have it as their answer."""
    for edge_type in (ANY, inverse(query.edge_type)):
        first, last = edge_range(graph, entity, edge_type)
        visible = 0
        for number in range(min(MOST_NEIGHBOURS, last - first)):
            edge = spread_edge(first, last, MOST_NEIGHBOURS, number)
            if is_hidden(query.hidden, edge):
                continue
            row, visible = find_place(met.entities, int64(graph.neighbour[edge])), visible + 1
            if row >= 0 and edge_type == ANY:
                own[NEIGHBOUR_SIMILAR] = max(own[NEIGHBOUR_SIMILAR], met.shared[row, search.SIMILAR])
                own[NEIGHBOUR_NAMED] = max(own[NEIGHBOUR_NAMED], met.shared[row, search.NAMED])
                own[NEIGHBOUR_NAMING] = max(own[NEIGHBOUR_NAMING], met.shared[row, search.NAMING])
            elif row >= 0:
                own[ASKERS_SIMILAR] = max(own[ASKERS_SIMILAR], met.shared[row, search.SIMILAR])
                own[ASKERS_SIMILAR_MEAN] += met.shared[row, search.SIMILAR]
        own[ASKERS_SIMILAR_MEAN] /= max(visible, 1)


@inline_kernel
def _trigrams(spelling: Spelling, entity: int, mark: bool) -> tuple[int, int]:
    """Marks the runs of three bytes in a label, or else a name; or counts the marked. Also returns how many it has."""
    labels, names, marks = spelling
    if entity >= len(names.ends) - 1:
        return 0, 1
    texts = labels if labels.ends[entity + 1] > labels.ends[entity] else names
    last, run, marked = texts.ends[entity + 1], 0, 0
    first = max(texts.ends[entity], last - MOST_LETTERS)
    for offset in range(first, last):
        run = (run << 8 | texts.content[offset] | 0x20) & 0xFFFFFF
        slot = (run * 0x9E3779B1 >> 20) % TRIGRAMS
        if offset > first:
            marked += marks[slot]
            marks[slot] |= mark
    return marked, max(last - first - 1, 1)


@inline_kernel
def _write_found_features(found: Found, entity: int, place: int, own: Floats) -> None:
    """Those that the look-up left. With those of the candidate's title, they are the shortlist's."""
    met_row, shared = find_place(found.met.entities, entity), found.met.shared
    if met_row >= 0:
        own[NAMING], own[SIMILAR] = shared[met_row, search.NAMING], np.sqrt(shared[met_row, search.SIMILAR])
        own[LIKE_ANSWERS] = np.sqrt(shared[met_row, search.LIKE_ANSWERS])
    for column in range(len(VOTE_NAMES)):
        own[SIMILAR_VOTES + column] = found.of_similar.shares[place, column]
        own[NAMED_VOTES + column] = found.of_named.shares[place, column]


@inline_kernel
def _may_share_title(index: WordIndex, bag: Bag, entity: int) -> bool:
    """False for most candidates, at a fraction of the cost of comparing."""
    offset, _, title_words = list_of(index, entity)
    found = False
    for _ in range(title_words):
        word, offset = read_word(index.lists, offset)
        found |= bag.own_marks[np.uint64(word % search.MARKS)]
    return found


@inner_kernel
def add_word_scores(
    index: WordIndex, found: Found, entities: Ints, weights: Floats, own: Floats, scores: Floats
) -> None:
    """Weigh the shortlist's features of all candidates but the first, which is the asker. `own` is room for one row."""
    own_title = NORM_STEP * max(index.title_rarity[entities[0]], 1)
    for place in range(1, len(entities)):
        prefetch(index.list_start, entities[min(place + 2 * AHEAD, len(entities) - 1)])
        prefetch(index.lists, index.list_start[entities[min(place + AHEAD, len(entities) - 1)]])
        for column in range(SHORTLIST_WIDTH):
            own[column] = 0
        _write_found_features(found, entities[place], place, own)
        if _may_share_title(index, found.bag, entities[place]):
            _compare_title(index, found.bag, entities[place], own_title, own)
        score = np.float32(0)
        for column in range(SHORTLIST_WIDTH):
            score += weights[column] * own[column]
        scores[place] += score


@inner_kernel
def write_word_features(
    graph: Graph,
    index: WordIndex,
    spelling: Spelling,
    found: Found,
    query: Query,
    entities: Ints,
    places: Ints,
    features: Floats,
) -> None:
    """Fill a row of zeros for each of some places among the candidates `entities`."""
    own_title = NORM_STEP * max(index.title_rarity[query.entity], 1)
    own_norm, text_words = NORM_STEP * max(index.norm[query.entity], 1), 0
    spelling.marks[:] = 0
    own_trigrams = _trigrams(spelling, query.entity, True)[1]
    for place in range(found.bag.words.used[0]):
        text_words += found.bag.sources[place, search.OWN_TEXT] > 0
    for place in places:
        prefetch(spelling.labels.ends, entities[place])
        prefetch(index.norm, entities[place])
    for place in places:
        prefetch(spelling.labels.content, spelling.labels.ends[entities[place]])
        prefetch(index.lists, index.list_start[entities[place] + 1] - 1)
        prefetch(graph.neighbour, graph.group_start[graph.entity_start[entities[place]]])
    for row, place in enumerate(places):
        entity, own = entities[place], features[row]
        own[ASKER_TITLE_WORDS], own[ASKER_TEXT_WORDS] = list_of(index, query.entity)[2], text_words
        if entity == query.entity:
            continue
        _write_found_features(found, entity, place, own)
        text_start = _compare_title(index, found.bag, entity, own_title, own)
        _compare_words(index, found.bag, entity, text_start, own_title, own)
        _compare_neighbours(graph, found.met, query, entity, own)
        shared, trigrams = _trigrams(spelling, entity, False)
        own[COSINE] /= own_norm
        own[LETTERS_OF_ASKER], own[LETTERS_OF_TITLE] = min(shared / own_trigrams, 1), shared / trigrams


@kernel
def pair_columns(index: WordIndex, bag: Bag, entities: Ints, others: Ints) -> Floats:
    """float32 [pairs, len(NAMES)]: for each entity and the other beside it, the features that need no look-up."""
    features = np.zeros((len(entities), len(NAMES)), np.float32)
    for row, entity in enumerate(entities):
        if row == 0 or entity != entities[row - 1]:
            take_own_words(index, bag, entity)
        own_title, own = NORM_STEP * max(index.title_rarity[entity], 1), features[row]
        text_start = _compare_title(index, bag, others[row], own_title, own)
        _compare_words(index, bag, others[row], text_start, own_title, own)
        own[COSINE] /= NORM_STEP * max(index.norm[entity], 1)
    return features
