"""Cutting texts into words, and the inverted index against plain sets."""

import random

import numpy as np
import pyarrow as pa
import pytest

from kglib.attributes.mapped import attributes_of
from kglib.attributes.quoting import mention, opening
from kglib.attributes.word_index import IN_TEXTS, MOST_LISTED, list_of, postings_of, rarity_of
from kglib.attributes.word_lists import read_word
from kglib.attributes.words import words_of
from kglib.signals.word_search import by_falling
from tests.attributes.worlds import index_with, made_up_words


def keys(text):
    return words_of(pa.array([text])).key.tolist()


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("A city, in Texas (USA).", ["A", "city", "in", "Texas", "USA"]),
        ("libfoo2-dev", ["libfoo", "2", "dev"]),
        ("Го́род в России", ["Го́род", "в", "России"]),
        ("भारत का शहर", ["भारत", "का", "शहर"]),
        ("東京都の市 Tokyo 市", ["東京", "京都", "都の", "の市", "Tokyo", "市"]),
        ("𠮷野家 😀 !", ["𠮷野", "野家"]),
        ("", []),
    ],
)
def test_words_of_any_script(text, words):
    spans = words_of(pa.array(["before", text, "after"])[1:2]).span
    assert [text.encode()[first:last].decode() for first, last in spans] == words


def test_case_accents_width_and_plurals_make_no_difference():
    assert keys("Cities boxes Zoë ΑΘΉΝΑ ＡＢＣ ٢٠ مَدِينَة") == keys("city box zoe αθηνα abc 20 مدينة")
    assert len(set(keys("bus boss bo 12 21 東京 京東"))) == 7


def test_titles_are_names_unless_those_are_codes(tmp_path):
    names = ["python3-foo", "http://a.org/b/New_York", "Q42", "/m/0136jw", "00260881"]
    texts = {"python3-foo": "a tool, for foo", "Q42": "Douglas Adams, a writer", "00260881": "town in Texas, USA"}
    index = index_with([(name, "r", names[0]) for name in names], tmp_path, texts)
    titles = attributes_of(index).titles_and_texts(0, len(names))[0].to_pylist()
    assert [titles[index.entities.find(name)] for name in names] == ["python3-foo", "New_York", "Douglas Adams", "", ""]


def test_the_index_equals_plain_sets_and_lists_a_bounded_number(tmp_path):
    draw, words = random.Random(0), made_up_words(400)
    texts = {f"Q{number}": f", {words[0]} {' '.join(draw.sample(words[1:], 6))}" for number in range(1200)}
    index = index_with([(name, "r", "Q0") for name in texts], tmp_path, texts)
    inverted, lists = attributes_of(index).words, {}
    for entity in range(len(texts)):
        offset, last, _ = list_of(inverted, entity)
        for word in texts[index.entities.names[entity]].split()[1:]:
            number, offset = read_word(inverted.lists, offset)
            lists.setdefault((word, int(number)), []).append(entity)
        assert offset == last
    assert len(lists) == len(words)
    for (_, number), entities in lists.items():
        assert inverted.posting[slice(*postings_of(inverted, number, IN_TEXTS))].tolist() == entities[:MOST_LISTED]
        assert rarity_of(inverted, number) == pytest.approx(np.log(len(texts) / len(entities)), abs=0.06)


def test_a_mention_is_quoted_as_it_was_written(tmp_path):
    texts = {
        "Waco": "New, small and very hot: a City in New Téxas, on the Brazos river",
        "New Texas": "New Texas: a state around Waco",
    }
    index = index_with([("Waco", "in", "New Texas")], tmp_path, texts)
    found = mention(attributes_of(index), *map(index.entities.find, texts))
    assert found == ("description", '"…a City in New Téxas, on…"', True)
    assert opening(attributes_of(index), index.entities.find("New Texas")) == '"a state around Waco"'


@pytest.mark.parametrize("seed", range(20))
def test_the_partial_sort_equals_a_whole_one(seed):
    draw = np.random.default_rng(seed)
    keys = np.maximum(draw.integers(-300, 1000, draw.integers(300)) / 1000, 0).astype(np.float32) ** 4
    for count in (0, 1, 24, 500):
        assert (
            by_falling(keys, count).tolist()
            == np.argsort(-keys, kind="stable")[: min(count, (keys > 0).sum())].tolist()
        )
