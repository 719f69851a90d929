import random

import numpy as np
import pyarrow as pa
import pytest

from kglib.errors import InputError
from kglib.graph import building
from kglib.graph.lookup import resolve
from kglib.graph.sampling import sample_edges
from kglib.graph.splits import hold_out
from kglib.graph.statistics import category, find_twin
from tests.graphs import index_of, matrices_of, random_triples


@pytest.mark.parametrize("shard_edges", [1 << 24, 16])
@pytest.mark.parametrize("seed", range(3))
def test_the_index_holds_exactly_the_facts_that_are_not_held_out(tmp_path, monkeypatch, seed, shard_edges):
    monkeypatch.setattr(building, "SHARD_EDGES", shard_edges)
    triples = random_triples(seed)
    index = index_of(triples, tmp_path, [(*fact, 0) for fact in triples[::5]])
    matrices = matrices_of(index, set(triples) - set(triples[::5]))
    for edge_type, matrix in enumerate(matrices):
        assert index.graph.members(edge_type).tolist() == np.flatnonzero(matrix.any(axis=1)).tolist()
        assert index.graph.degrees(edge_type).tolist() == [count for count in matrix.sum(axis=1) if count]
        for entity, row in enumerate(matrix):
            assert index.graph.neighbours(entity, edge_type).tolist() == np.flatnonzero(row).tolist()
        assert len(index.graph.neighbours(index.graph.entities, edge_type)) == 0
        sample = sample_edges(index.graph, edge_type, 1000, np.random.default_rng(0))
        assert sorted(zip(*sample, strict=True)) == sorted(zip(*np.nonzero(matrix), strict=True))


def test_categories_follow_equations_1_and_2():
    sizes = [(10, 10, 10), (14, 10, 10), (15, 10, 15), (15, 15, 10), (20, 5, 5)]
    assert [category(*size) for size in sizes] == ["1:1", "1:1", "1:M", "M:1", "M:M"]


def held_names(index, relation, twin):
    names = index.entities.names
    return {
        (names[head], names[tail])
        for block in hold_out(index, relation, twin, 0.3, 1)
        for head, tail in zip(*block, strict=True)
    }


def test_a_fact_is_held_out_with_its_twin_and_whatever_else_the_graph_holds(tmp_path):
    pairs = {(head, tail) for head, _, tail in random_triples(0, 40, 1, 300)}
    triples = [fact for head, tail in pairs for fact in ((head, "child", tail), (tail, "parent", head))]
    index = index_of(triples, tmp_path / "one")
    twins = [find_twin(index.graph, edge_type, np.random.default_rng(0)) for edge_type in (0, 2)]
    assert twins == [3, 1]
    held = held_names(index, 0, 3)
    assert 0.2 < len(held) / len(pairs) < 0.4
    assert held == {pair[::-1] for pair in held_names(index, 1, 1)}
    assert held == held_names(index_of([*triples, ("a", "aunt", "b")], tmp_path / "two"), 1, 5)


def test_names_are_found_in_byte_order_and_misspelt_ones_get_suggestions(tmp_path):
    index = index_of([("Zoë", "r", "zebra"), ("007", "r", "Tom Alder"), ("😀", "r", "nan")], tmp_path)
    for name in ("Zoë", "zebra", "007", "😀", "nan"):
        assert index.entities.names[resolve(index.entities, name, "entity")] == name
    with pytest.raises(InputError, match=r"no entity 'tom adler'\. Did you mean 'Tom Alder'"):
        resolve(index.entities, "tom adler", "entity")


@pytest.mark.parametrize("seed", range(3))
def test_many_names_are_found_as_a_dictionary_finds_them(tmp_path, seed):
    draw = random.Random(seed)
    words = ["".join(draw.choices("ab é😀", k=draw.randrange(1, 7))) for _ in range(3000)]
    entities = index_of([(word, "r", word) for word in words[:1500]], tmp_path).entities
    ids = {name: number for number, name in enumerate(sorted(set(words[:1500])))}
    wanted = [*words, "", None]
    assert entities.find_all(pa.array(wanted)[5:]).tolist() == [ids.get(word, len(ids)) for word in wanted[5:]]
    assert entities.find_all(pa.array([], pa.string())).tolist() == []
    assert entities.find_all(pa.array([None], pa.string())).tolist() == [len(ids)]
