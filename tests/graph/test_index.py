import random

import numpy as np
import pyarrow as pa
import pytest

from kglib.errors import InputError
from kglib.graph import building
from kglib.graph.lookup import resolve
from kglib.graph.sampling import sample_edges
from kglib.graph.splits import FactSample, hold_out
from kglib.graph.statistics import Twin, category, find_twin
from tests.graphs import index_of, key_of, matrices_of, random_triples


@pytest.mark.parametrize("shard_edges", [1 << 24, 16])
@pytest.mark.parametrize("seed", range(3))
def test_the_index_holds_exactly_the_facts_that_are_not_held_out(tmp_path, monkeypatch, seed, shard_edges):
    monkeypatch.setattr(building, "SHARD_EDGES", shard_edges)
    if seed == 0:  # the types of a graph of billions of facts
        monkeypatch.setattr(building, "MOST_NARROW_EDGES", 0)
        monkeypatch.setattr(building, "MOST_NARROW_EDGE_TYPES", 0)
    triples = random_triples(seed)
    index = index_of(triples, tmp_path, [(*fact, 0) for fact in triples[::5]])
    matrices = matrices_of(index, set(triples) - set(triples[::5]))
    for edge_type, matrix in enumerate(matrices):
        assert index.graph.members(edge_type).tolist() == np.flatnonzero(matrix.any(axis=1)).tolist()
        assert index.graph.degrees(edge_type).tolist() == [count for count in matrix.sum(axis=1) if count]
        assert index.graph.edge_counts[edge_type] == matrix.sum()
        assert index.graph.single_count(edge_type) == (matrix.sum(axis=1) == 1).sum()
        for entity, row in enumerate(matrix):
            assert index.graph.neighbours(entity, edge_type).tolist() == np.flatnonzero(row).tolist()
        assert len(index.graph.neighbours(index.graph.entities, edge_type)) == 0
        sample = sample_edges(index.graph, edge_type, 1000, np.random.default_rng(0))
        assert sorted(zip(*sample, strict=True)) == sorted(zip(*np.nonzero(matrix), strict=True))


def test_categories_follow_equations_1_and_2():
    sizes = [(10, 10, 10), (14, 10, 10), (15, 10, 15), (15, 15, 10), (20, 5, 5)]
    assert [category(*size) for size in sizes] == ["1:1", "1:1", "1:M", "M:1", "M:M"]


def held_names(index, relation):
    names = index.entities.names
    blocks = hold_out(index, relation, 0.3, 1)
    return {(names[head], names[tail]) for block in blocks for head, tail in zip(*block, strict=True)}


def parents(unmirrored):
    """`child` and `parent`, which lacks the mirrors of the first few pairs."""
    pairs = sorted({(head, tail) for head, _, tail in random_triples(0, 100, 1, 1000)})
    return [(head, "child", tail) for head, tail in pairs] + [
        (tail, "parent", head) for head, tail in pairs[unmirrored:]
    ]


def with_twins(triples, folder):
    graph = index_of(triples, folder / "plain").graph
    twins = {relation: find_twin(graph, 2 * relation, np.random.default_rng(0)) for relation in (0, 1)}
    return index_of(triples, folder / "twins", twins=twins)


def test_facts_go_missing_with_their_mirrors_the_more_the_more_have_one(tmp_path):
    together = []
    for unmirrored in (0, 10, 20, 40):
        index = with_twins(parents(unmirrored), tmp_path / str(unmirrored))
        held, mirrors = held_names(index, 0), {pair[::-1] for pair in held_names(index, 1)}
        assert 250 < len(held) < 330
        together.append(len(held & mirrors) / len(held))
    assert together == pytest.approx([0.93, 0.72, 0.5, 0.3], abs=0.08)


def test_a_twin_does_not_depend_on_the_sample(tmp_path):
    graph = index_of(parents(25), tmp_path).graph
    twins = {find_twin(graph, 0, np.random.default_rng(seed)) for seed in range(20)}
    assert twins == {Twin(3, 1 - 25 / graph.degrees(0).sum())}


def test_a_fact_is_held_out_whatever_else_the_graph_holds(tmp_path):
    larger = index_of([*parents(100), ("a", "aunt", "b")], tmp_path / "larger")
    assert held_names(index_of(parents(100), tmp_path / "one"), 0) == held_names(larger, 1)


def test_reserved_facts_and_the_others_split_a_relation_from_both_ends(tmp_path):
    index, sample = index_of(parents(0), tmp_path), FactSample(10_000, 0.25)

    def drawn(edge_type, reserved):
        return set(zip(*sample.draw(index, edge_type, np.random.default_rng(0), 0, reserved), strict=True))

    assert len(drawn(0, True)) == pytest.approx(0.25 * index.graph.degrees(0).sum(), rel=0.15)
    assert (
        len(drawn(0, True) | drawn(0, False))
        == len(drawn(0, True)) + len(drawn(0, False))
        == index.graph.degrees(0).sum()
    )
    assert drawn(0, True) == {pair[::-1] for pair in drawn(1, True)}


def test_names_are_found_and_misspelt_ones_get_suggestions(tmp_path):
    index = index_of([("Zoë", "r", "zebra"), ("007", "r", "Tom Alder"), ("😀", "r", "nan")], tmp_path)
    for name in ("Zoë", "zebra", "007", "😀", "nan"):
        assert index.entities.names[resolve(index.entities, name, "entity")] == name
    with pytest.raises(InputError, match=r"no entity 'tom adler'\. Did you mean 'Tom Alder'"):
        resolve(index.entities, "tom adler", "entity")


@pytest.mark.parametrize("seed", range(3))
def test_many_names_are_found_as_a_dictionary_finds_them(tmp_path, seed):
    draw = random.Random(seed)
    words = ["".join(draw.choices("ab-é😀", k=draw.randrange(1, 7))) for _ in range(3000)]
    entities = index_of([(word, "r", word) for word in words[:1500]], tmp_path).entities
    ids = {name: number for number, name in enumerate(sorted(set(words[:1500]), key=key_of))}
    wanted = [*words, "", None]
    assert entities.find_all(pa.array(wanted)[5:]).tolist() == [ids.get(word, len(ids)) for word in wanted[5:]]
    assert entities.find_all(pa.array([], pa.string())).tolist() == []
    assert entities.find_all(pa.array([None], pa.string())).tolist() == [len(ids)]


def test_a_name_is_found_however_its_accents_and_spaces_are_spelt(tmp_path):
    decomposed, composed = "Zoe\u0308\u00a0A", "Zo\u00eb A"
    for number, stored in enumerate((decomposed, composed)):
        entities = index_of([(stored, "r", "b")], tmp_path / str(number)).entities
        assert entities.find_all(pa.array([composed, "nobody"])).tolist() == [entities.find(stored), len(entities)]
        assert entities.names[resolve(entities, decomposed, "entity")] == stored
