from collections import Counter

import numpy as np
import pyarrow as pa
import pytest

from kglib.report.naming import retitle, titles_of
from kglib.report.review_order import VARIETY, mixed
from kglib.report.settings import ReviewSettings
from kglib.spark.table import LocalTable, from_arrow
from kglib.workflows.reviewing import choose_rows


def items_of(table, list_name="predictions", seed=0, **settings):
    return mixed(*choose_rows(table, list_name, ReviewSettings(**settings), seed), {"a": "a"})


def listed(count):
    random = np.random.default_rng(0)
    names = {"head": [f"h{number}" for number in range(count)], "tail": ["t"] * count}
    relations = random.choice(list("abcd"), count, p=[0.7, 0.1, 0.1, 0.1])
    numbers = {"probability": random.random(count), "implied": random.random(count) < 0.2}
    return pa.table({**names, "relation": relations, **numbers})


def test_the_leading_items_are_those_that_pandas_finds_in_the_whole():
    rows = listed(6000)
    items = items_of(LocalTable(rows[:999], rows[999:]), predictions=100, sample=0)
    frame = rows.to_pandas().query("not implied").sort_values("probability", ascending=False)
    merit = frame.probability * (1.0 + frame.groupby("relation").cumcount()) ** -VARIETY
    assert [item["head"] for item in items] == frame["head"][merit.nlargest(100).index].tolist()
    assert sum(item["relation"] == "a" for item in items) < 50 < (frame.relation[:100] == "a").sum()


def test_spark_chooses_the_same_items(spark):
    rows, settings = listed(3000), {"suspects": 50, "sample": 3}
    items = items_of(from_arrow(spark, rows).repartition(3), "suspects", **settings)
    assert items == items_of(LocalTable(rows), "suspects", **settings)
    assert items[0]["probability"] == min(rows["probability"].to_pylist()) and 75 <= len(items) <= 80


def test_every_fourth_item_is_drawn_and_the_bands_take_turns():
    items = items_of(LocalTable(listed(6000)))
    assert [item["sampled"] for item in items[:400]] == [False, False, False, True] * 100
    assert Counter(int(10 * item["probability"]) for item in items[3:104:4]) == dict(enumerate([2] * 7 + [4] * 3))
    assert sum(item["sampled"] for item in items) == 390 and len({item["head"] for item in items}) == len(items)


def test_within_a_band_the_draw_ignores_merit():
    rows = LocalTable(listed(1500))
    nights = [items_of(rows, seed=seed, predictions=200) for seed in range(12)]
    drawn = [item for items in nights for item in items[:300] if item["sampled"]]
    assert np.mean([10 * item["probability"] % 1 for item in drawn]) == pytest.approx(0.5, abs=0.04)
    assert np.mean([item["implied"] for item in drawn]) == pytest.approx(0.2, abs=0.05)
    assert len({item["head"] for item in drawn}) > 3 * len(drawn) / len(nights)


def test_only_a_mirror_shares_an_item():
    facts = {"head": list("xyxy"), "relation": list("aabb"), "tail": list("yxyx")}
    rows = pa.table({**facts, "probability": [0.9] * 4, "implied": [False] * 4})
    items = items_of(LocalTable(rows))
    assert sorted((item["relation"], bool(item["mirror"])) for item in items) == [("a", True), *[("b", False)] * 2]


def test_names_are_shortened_while_they_stay_distinct():
    born, folded = "/people/person/place_of_birth", "/film/film/starring./film/performance/actor"
    entities = ["/m/06rf7", "http://a.org/Z%C3%BCrich", "http://a.org/x", "http://b.org/x", "http://a.org/Q1", "AC/DC"]
    titles = titles_of(entities, [born, folded, "/film/film/genre", "/music/artist/genre"], {entities[4]: "one"})
    assert titles == {
        entities[1]: "Zürich",
        entities[4]: "one",
        born: "place of birth",
        folded: "starring › actor",
        "/film/film/genre": "film: genre",
        "/music/artist/genre": "artist: genre",
    }
    assert retitle(f"3 others have —{born}→ AC/DC", titles) == "3 others have —place of birth→ AC/DC"
