"""The history and the decisions in force, against a dictionary that is filled word by word."""

import random
from datetime import UTC, datetime, timedelta

import numpy as np
import pyarrow as pa
import pytest

from kglib.columns import PARTS
from kglib.decisions import history
from kglib.decisions.fact_set import FactSet
from kglib.decisions.history import NO_HISTORY, as_history, enter, fingerprint
from kglib.decisions.in_force import NONE_IN_FORCE, Edits, Mirrors, count_decisions, resolve
from kglib.decisions.mirrors import find_mirrors
from kglib.decisions.stored import read_history, write_history
from kglib.errors import InputError, LimitError, RunError
from kglib.graph.edge_types import backward, forward
from kglib.io.locations import LocalLocation
from kglib.io.readers.local import read_local_decisions
from kglib.io.readers.settings import InputSettings
from tests.graphs import index_of, random_triples

START = datetime(2030, 1, 1, tzinfo=UTC)
A, B = ("a", "r", "b"), ("a", "r", "c")


def day(number):
    return START + timedelta(days=number)


def words(*rows):
    names = [*PARTS, "decision", "decided"][: max(map(len, rows), default=3)]
    if not rows:
        return NO_HISTORY.select(names)
    return pa.Table.from_pylist([dict(zip(names, row, strict=False)) for row in rows]).select(names)


def after(*sources):
    table = NO_HISTORY
    for number, (origin, rows) in enumerate(sources):
        table = enter(table, words(*rows), origin, day(number))
    return table


def by_fact(table, column="decision"):
    return {tuple(row[part] for part in PARTS): row[column] for row in table.to_pylist()}


def test_the_latest_word_wins_and_a_source_given_again_says_nothing_new():
    no, yes = ("decisions", [(*A, "reject")]), ("decisions", [(*A, "accept")])
    assert by_fact(after(no, yes)) == {A: "accept"} and by_fact(after(no, yes, no)) == {A: "reject"}
    assert after(no, no, no).equals(after(no)) and fingerprint(after(no, yes)) != fingerprint(after(no))
    growing = [(*A, "reject"), (*A, "accept"), (*A, "reject")]
    for length in (1, 2, 3):
        table = after(*(("decisions", growing[:count]) for count in range(1, length + 1)))
        assert (len(table), by_fact(table)) == (length, {A: growing[length - 1][3]})


def test_a_stated_time_outranks_the_order_of_arrival_but_not_from_the_future():
    old, newer = (*A, "reject", day(-9)), (*A, "accept", day(-5))
    table = after(("decisions", [newer, old, newer]), ("decisions", []), ("decisions", [old]))
    assert (len(table), by_fact(table)) == (2, {A: "accept"})
    assert by_fact(after(("decisions", [(*A, "accept", day(99))]), ("decisions", [(*A, "reject")]))) == {A: "reject"}


def test_a_list_of_false_facts_replaces_the_last_and_keeps_its_age():
    accepting = "decisions", [(*A, "accept")]
    assert by_fact(after(("rejects", [A]), accepting, ("rejects", [A, B]))) == {A: "accept", B: "reject"}
    assert by_fact(after(accepting, ("rejects", [A]))) == {A: "reject"}
    assert by_fact(after(accepting, ("rejects", [A, B]), ("rejects", []))) == {A: "accept"}
    assert by_fact(after(("rejects", [A]), ("negatives", [B]), ("rejects", []))) == {B: "reject"}


def test_the_history_has_a_limit_and_its_file_is_checked(tmp_path, monkeypatch):
    table, file = after(("rejects", [A, B])), LocalLocation(tmp_path / "history.parquet")
    write_history(table, file)
    assert read_history(file).equals(table)
    file.write_bytes(file.read_bytes()[:-9])
    with pytest.raises(RunError, match="cut off"):
        read_history(file)
    monkeypatch.setattr(history, "MOST_ROWS", 1)
    with pytest.raises(LimitError):
        after(("rejects", [A, B]))


def test_the_review_pages_columns_are_read_and_checked(tmp_path):
    def read(row):
        header = "head;relation;tail;Decision;List;Probability;Sampled;Decided\n"
        (tmp_path / "d.csv").write_text(f"{header}a;r;c;reject\na;r;b;accept;{row}\n")
        return as_history(read_local_decisions(tmp_path / "d.csv", InputSettings()), "decisions", START).to_pylist()

    plain, full = read("suspects;0,25;TRUE;2030-01-02T01:00:00.000+01:00")
    columns = "list", "probability", "sampled", "decided"
    assert [full[name] for name in columns] == ["suspects", 0.25, True, day(1)]
    assert [plain[name] for name in columns] == [None, None, False, None]
    for row, cause in {
        "x;;;": "the list",
        ";7;;": "the probability",
        ";;x;": "sampled",
        ";;;2/1/30": "decided",
    }.items():
        with pytest.raises(InputError, match=f"line 3 .*: {cause} is"):
            read(row)


@pytest.mark.parametrize("seed", range(6))
def test_what_is_in_force_is_what_a_dictionary_ends_with(tmp_path, seed):
    draw, facts = random.Random(seed), random_triples(seed, entities=5, facts=30)
    index, mirrors = index_of(facts, tmp_path), {"r0": ["r0"], "r1": ["r2"], "r2": ["r1"]} if seed else {}
    known = {name for fact in facts for name in fact}
    pool = random_triples(seed + 100, entities=6, facts=60)
    marked, given = draw.sample(pool, 10), [(*draw.choice(pool), draw.choice(["accept", "reject"])) for _ in range(50)]
    expected = {}
    for *fact, decision in [*((*fact, "marked") for fact in marked), *given]:
        head, relation, tail = fact = tuple(fact)
        same = [fact, *((tail, other, head) for other in mirrors.get(relation, []) if known.issuperset(fact))]
        if decision != "marked":
            expected |= dict.fromkeys(same, decision)
        elif fact not in facts:
            expected |= {one: "reject" for one in same if one not in facts}
    table = pa.concat_tables([as_history(words(*marked), "input", day(-1)), after(("decisions", given))])
    in_force = resolve(table, index, Mirrors(mirrors, {}), Edits.of(NONE_IN_FORCE))
    assert len(in_force) == len(expected) and by_fact(in_force) == expected
    assert by_fact(in_force, "in_dump") == {fact: fact in facts for fact in expected}
    assert by_fact(in_force, "matched") == {fact: known.issuperset(fact) for fact in expected}
    said = {word[:3] for word in given if expected[word[:3]] == word[3]}
    assert not any(map(by_fact(in_force, "mirror").get, said))
    counts = count_decisions(in_force)
    assert counts["removed"] == sum(expected.get(fact) == "reject" for fact in facts)
    assert counts["unmatched"] == len({word[:3] for word in given if not known.issuperset(word[:3])})


def test_where_a_relation_is_only_often_mutual_no_decision_adds_or_removes_the_reverse_fact(tmp_path):
    index = index_of([("a", "r", "b"), ("b", "r", "a"), ("c", "r", "d"), ("e", "r", "f")], tmp_path)
    given = [("a", "r", "b", "reject"), ("a", "r", "c", "accept"), ("c", "r", "d", "reject")]
    given += [("f", "r", "e", "accept"), ("e", "r", "f", "reject")]
    in_force = resolve(after(("decisions", given)), index, Mirrors({}, {"r": ["r"]}), Edits.of(NONE_IN_FORCE))
    assert by_fact(in_force) == {word[:3]: word[3] for word in given} | {("d", "r", "c"): "reject"}


def test_mirrors_are_found_in_a_graph_that_lacks_many_and_do_not_flicker(tmp_path):
    pairs = [(f"a{number}", f"b{number}") for number in range(40)]
    facts = [(a, name, b) for a, b in pairs for name in ("child", "cites", "married")]
    facts += [(b, "parent", a) for a, b in pairs[:28]] + [(b, "married", a) for a, b in pairs[:12]]
    facts += [(b, "cites", a) for a, b in pairs[:3]]
    kind = {"child": "kin", "parent": "kin", "cites": "paper", "married": "spouse"}
    index = index_of([(kind[name] + a, name, kind[name] + b) for a, name, b in facts], tmp_path)

    def mirrors(name, *arguments):
        return find_mirrors(index, index.relations.find(name), *arguments)

    assert [mirrors(name, 0.5) for name in ("child", "parent", "cites")] == [["parent"], ["child"], []]
    assert mirrors("married", 0.45) == mirrors("married", 0.5, ["married"]) == ["married"]  # 24 of 52
    assert mirrors("married", 0.5) == mirrors("married", 0.9, ["married"]) == []


def test_a_fact_set_is_a_set():
    facts, asked = np.random.default_rng(0).integers([[0], [-1]], 6, (3, 2, 90)).transpose(1, 0, 2)
    found, expected = FactSet.of(*facts), set(zip(*facts.tolist(), strict=True))
    assert found.contains(*asked).tolist() == [fact in expected for fact in zip(*asked.tolist(), strict=True)]
    assert set(found.along(forward(2)).of(3).tolist()) == {tail for *rest, tail in expected if rest == [3, 2]}
    assert set(found.along(backward(2)).of(3).tolist()) == {head for head, *rest in expected if rest == [2, 3]}
