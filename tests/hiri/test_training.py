"""A relation that is walked in slices teaches what it does in one piece."""

import numpy as np
import pytest

from kglib.graph.splits import FactSample
from kglib.hiri.settings import HiriSettings
from kglib.hiri.training import PathTrainer, join_gathered
from kglib.hiri.trie import pad
from kglib.hiri.walker import Workspace
from kglib.ranking.rankers import ranker_of
from kglib.ranking.settings import ModelSettings
from kglib.ranking.shortlist_training import trainer_of
from kglib.spark import tasks
from tests.graphs import all_paths, index_of, random_triples


def test_slices_gather_the_counts_and_the_model_of_the_whole(tmp_path):
    index, paths = index_of(random_triples(0, 40, 2, 400), tmp_path), pad(*all_paths(4, 2))
    settings = HiriSettings(regression={"negatives": 1000, "iterations": 500, "l2": 1})  # so that nothing is sampled

    def trainer():
        return PathTrainer(index, 0, paths, pad(()), FactSample(150), settings, Workspace())

    whole, sliced = trainer().gather(), join_gathered([trainer().gather(slice(first, None, 3)) for first in range(3)])
    np.testing.assert_allclose(sliced.counts, whole.counts)
    assert sorted(np.diff(sliced.examples.starts)) == sorted(np.diff(whole.examples.starts))
    expected = trainer().fit(whole)[0].hiri_weights
    assert expected.any()
    assert trainer().fit(sliced)[0].hiri_weights == pytest.approx(expected, abs=0.02)


def test_the_record_of_a_direct_link_counts_the_hidden_ones(tmp_path):
    born = [(f"p{number}", "born_in", f"c{number % 7}") for number in range(100)]
    lived = [(f"p{number}", "lived_in", f"c{(number + (number >= 60)) % 7}") for number in range(100)]
    index, settings = index_of(born + lived, tmp_path), ModelSettings()
    signals = ranker_of(settings).signals(settings)
    trainer = trainer_of(index, 0, pad((2,)), FactSample(100), signals, settings, Workspace())
    counts = trainer.gather().counts
    assert (counts.hits[-1], counts.totals[-1]) == (60, 100)


def test_reserved_facts_are_the_same_when_drawn_by_blocks(tmp_path, monkeypatch):
    index = index_of(random_triples(0, 40, 2, 400), tmp_path)

    def drawn():
        return sorted(zip(*FactSample(400, 0.2).draw(index, 0, np.random.default_rng(0), 0, True), strict=True))

    whole = drawn()
    for module in ("splits", "sampling"):
        monkeypatch.setattr(f"kglib.graph.{module}.EDGES_AT_ONCE", 30)
    assert drawn() == whole != []


def test_slices_take_each_example_once_and_come_back_in_order(monkeypatch):
    monkeypatch.setattr(tasks, "SLICE_QUERIES", 100)
    costs = {0: 250, 2: 0, 5: 10_000}
    found = tasks.gather_slices(None, costs, 3, lambda item, taken: list(range(costs[item]))[taken])
    assert list(map(len, found)) == [3, 1, tasks.MOST_SLICES]
    for slices, cost in zip(found, costs.values(), strict=True):
        assert sorted(number for own in slices for number in own) == list(range(cost))
    assert [own[0] for own in found[0]] == [0, 1, 2]
