import numpy as np
import pyarrow as pa

from kglib.graph.edge_types import backward
from kglib.report import selection

ORDER = [("probability", "descending")]


def random_predictions(count):
    random = np.random.default_rng(0)
    flags = {name: random.random(count) < 0.4 for name in ("implied", "accepted")}
    return pa.table({"relation": random.choice(list("abcd"), count), "probability": random.random(count), **flags})


def test_leaders_of_partitions_are_those_that_pandas_finds_in_the_whole():
    rows = random_predictions(200)
    parts = [part for half in (rows[:70], rows[70:]) for part in selection.leading_predictions(half, ORDER, 3)]
    new, implied = selection.leading_predictions(pa.concat_tables(parts), ORDER, 3)
    frame = rows.to_pandas().sort_values("probability", ascending=False)
    frame["place"] = frame.groupby(["implied", "relation"]).cumcount()
    expected = frame.query("place < 3").sort_values(["implied", "place"], kind="stable")
    assert [*new["probability"].to_pylist(), *implied["probability"].to_pylist()] == expected.probability.tolist()
    assert len(new) == 12 and not any(new["implied"].to_pylist())


def test_tallies_add_up_over_partitions():
    rows = random_predictions(200)
    tallies = selection.tallies(pa.concat_tables(map(selection.count_predictions, (rows[:70], rows[70:]))))
    frame, kinds = rows.to_pandas(), ("not implied", "not implied and accepted", "implied", "implied and accepted")
    assert selection.total(tallies) == tuple(len(frame.query(kind)) for kind in kinds)
    assert tallies["b"] == tuple(len(frame.query(f"relation == 'b' and {kind}")) for kind in kinds)


def test_a_fact_and_its_mirror_are_one_item():
    relations = pa.table({"name": ["child", "knows", "parent"], "twin": [backward(2), backward(1), backward(0)]})
    facts = [("a", "knows", "b"), ("a", "parent", "b"), ("b", "knows", "a"), ("b", "child", "a"), ("a", "child", "b")]
    rows = [dict(zip(("head", "relation", "tail"), fact, strict=True)) for fact in facts]
    merged = [rows[0] | {"mirror": rows[2]}, rows[1] | {"mirror": rows[3]}, rows[4] | {"mirror": None}]
    assert selection.merge_mirrors(rows + rows, selection.twins_of(relations)) == merged
