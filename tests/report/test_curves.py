import numpy as np
import pytest
from sklearn.metrics import precision_recall_curve

from kglib.report.curves import calibration, cut_at, precision_recall


def bins_of(probabilities, held_out, absent):
    rows = zip(probabilities, held_out, absent, strict=True)
    return [{"probability": chance, "held_out": held, "absent": others} for chance, held, others in rows]


@pytest.mark.parametrize("seed", range(5))
def test_precision_and_recall_agree_with_scikit_learn(seed):
    random = np.random.default_rng(seed)
    probabilities, absent = np.sort(random.random(30).round(1)), random.integers(10, 500, 30)
    true = absent * random.uniform(0.01, 0.99, 30)
    cuts = precision_recall(bins_of(probabilities, true / 4, absent), 4)[::-1]
    precision, recall, thresholds = precision_recall_curve(
        np.repeat([1, 0], 30), np.tile(probabilities, 2), sample_weight=np.append(true, absent - true)
    )
    np.testing.assert_allclose(cuts, np.column_stack([thresholds, recall[:-1], precision[:-1]]))


def test_a_threshold_takes_all_candidates_at_or_above_it():
    cuts = precision_recall(bins_of([0.1, 0.6, 0.7], [2, 1, 1], [90, 6, 4]), 2)
    assert cut_at(cuts, 0.5) == (0.5, 0.5, 0.4) and cut_at(cuts, 0.8) is None


def test_true_probabilities_lie_on_the_diagonal_and_every_candidate_counts_once():
    probabilities, absent = np.linspace(0.001, 0.99, 200), np.geomspace(1000, 0.1, 200)
    points = calibration(bins_of(probabilities, probabilities * absent / 4, absent), 4)
    predicted, observed, candidates = np.array(points).T
    np.testing.assert_allclose(predicted, observed)
    assert 5 < len(points) < 10 and candidates.min() >= 20
    assert candidates.sum() == pytest.approx((absent * (1 + probabilities / 4)).sum())


def test_counts_without_held_out_or_absent_facts_divide_by_nothing():
    assert precision_recall(bins_of([0.5], [0], [3]), 1) == calibration([], 1) == []
    assert calibration(bins_of([0.5], [3], [0]), 1) == [(0.5, 1.0, 3)]
