"""A relation that is walked in slices teaches what it does in one piece."""

import numpy as np
import pytest

from kglib.graph.splits import FactSample
from kglib.hiri.settings import HiriSettings
from kglib.hiri.training import PathTrainer, join_gathered
from kglib.hiri.trie import pad
from kglib.hiri.walker import Workspace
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


def test_slices_take_each_example_once_and_come_back_in_order(monkeypatch):
    monkeypatch.setattr(tasks, "SLICE_QUERIES", 100)
    costs = {0: 250, 2: 0, 5: 10_000}
    found = tasks.gather_slices(None, costs, 3, lambda item, taken: list(range(costs[item]))[taken])
    assert list(map(len, found)) == [3, 1, tasks.MOST_SLICES]
    for slices, cost in zip(found, costs.values(), strict=True):
        assert sorted(number for own in slices for number in own) == list(range(cost))
    assert [own[0] for own in found[0]] == [0, 1, 2]
