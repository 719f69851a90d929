from dataclasses import replace

import lightgbm
import numpy as np
import pytest
from scipy import optimize, special

from kglib.graph.adjacency import Query
from kglib.hiri.trie import pad
from kglib.ranking import calibration
from kglib.ranking.exploring import Explorer, new_workspace
from kglib.ranking.forest import DEPTH, evaluate, forest_of
from kglib.ranking.gaps import sample_entities
from kglib.ranking.model import KNOTS, Calibration, SharedModel
from kglib.ranking.protocol import Popularity
from kglib.ranking.relations import WILDCARD_PATHS, untrained_model
from kglib.ranking.scoring import EdgeTypeScorer
from kglib.ranking.settings import ModelSettings
from kglib.ranking.softmax import sample_by_weight, softmax_loss
from kglib.signals.constant_rules import BEST, MIRROR, UNSEEN
from kglib.signals.profiles import role_of
from tests.graphs import index_of, matrices_of, random_triples


def test_the_forest_predicts_as_lightgbm_does():
    random = np.random.default_rng(0)
    features = random.normal(size=(2000, 6)).astype(np.float32).round(1)
    parameters = {"max_depth": DEPTH, "verbosity": -1, "use_missing": False}
    booster = lightgbm.train(parameters, lightgbm.Dataset(features, features[:, 0] * features[:, 1]), 20)
    forest = forest_of([tree["tree_structure"] for tree in booster.dump_model()["tree_info"]])
    np.testing.assert_allclose(evaluate(forest, features), booster.predict(features), atol=1e-5)


def test_the_softmax_loss_and_its_slope_equal_the_obvious_ones():
    scores, starts = np.random.default_rng(0).normal(size=9), np.array([0, 4, 9])
    true = np.array([1, 0, 0, 0, 1, 1, 0, 0, 0], bool)

    def obvious(values):
        groups = [(0, [0, 1, 2, 3]), (4, [4, 6, 7, 8]), (5, [5, 6, 7, 8])]
        return sum(special.logsumexp(values[rows]) - values[answer] for answer, rows in groups)

    loss, slope, _ = softmax_loss(scores.astype(np.float32), true, starts)
    assert loss == pytest.approx(obvious(scores), rel=1e-5)
    np.testing.assert_allclose(slope, optimize.approx_fprime(scores, obvious), atol=1e-4)


def test_a_sample_with_its_offsets_estimates_any_sum():
    weights, values = np.random.default_rng(0).random((2, 50)) ** 3
    samples = [sample_by_weight(weights, 10, start) for start in np.linspace(0, 1, 20_000, endpoint=False)]
    assert np.mean([values[chosen] @ np.exp(offsets) for chosen, offsets in samples]) == pytest.approx(
        values.sum(), rel=0.1
    )


@pytest.mark.parametrize("seed", range(3))
def test_rules_with_constants_equal_plain_counting(tmp_path, seed):
    triples = random_triples(seed)
    index = index_of(triples, tmp_path)
    matrices, explorer = (
        matrices_of(index, triples),
        Explorer(index.graph, 0, -1, pad(()), ModelSettings(), new_workspace()),
    )
    everyone = np.arange(len(index.entities))
    for entity in everyone.tolist():
        explorer.explore(Query(entity, 0))
        votes = np.zeros((len(everyone), 2))
        votes[explorer.entities] = explorer.space.tally.votes[: len(explorer.entities), [BEST, MIRROR + BEST]]
        for candidate in everyone[~matrices[0, entity] & (everyone != entity)]:
            forward = mirror = 0
            for edge_type, constant in zip(*np.nonzero(matrices[:, entity]), strict=True):
                peers = matrices[edge_type, :, constant] & (everyone != entity)
                forward = max(forward, matrices[0, peers, candidate].sum() / (peers.sum() + UNSEEN))
            for edge_type, constant in zip(*np.nonzero(matrices[:, candidate]), strict=True):
                peers = matrices[edge_type, :, constant] & (everyone != candidate)
                mirror = max(mirror, matrices[0, entity, peers].sum() / (peers.sum() + UNSEEN))
            assert votes[candidate] == pytest.approx([forward, mirror])


def test_popularity_ranks_equal_a_sort(tmp_path):
    triples = random_triples(0)
    index = index_of(triples, tmp_path)
    matrix, popularity = matrices_of(index, triples)[0], Popularity(index.graph, 0)
    for entity, target in zip(*np.nonzero(~matrix), strict=True):
        rivals = matrix.sum(axis=0)[~matrix[entity] & (np.arange(len(matrix)) != target)]
        own = matrix[:, target].sum()
        expected = 1 + (rivals > own).sum() + (rivals == own).sum() / 2
        assert popularity.ranks(int(entity), np.array([target]), np.array([target])) == [expected]


def test_sampled_entities_stand_for_all_entities(tmp_path):
    index = index_of(random_triples(0, 200, 4, 300), tmp_path)
    role = role_of(index.graph, 0, -1)
    totals = [sample_entities(index, role, 100, np.random.default_rng(seed))[1].sum() for seed in range(200)]
    assert np.mean(totals) == pytest.approx(len(index.entities), rel=0.05)


def test_calibration_recovers_the_share_of_absent_facts_that_are_true():
    candidates, true_share = 1e6 * np.exp(-calibration.CENTRES / 2), special.expit(1.3 * calibration.CENTRES + 2)
    held_out = 0.2 * true_share * candidates  # a fifth of the unstored facts is held out; four fifths are missing
    counts = np.array([held_out, candidates - held_out])
    fitted = calibration.fit_calibration(counts, held_out_share=0.02, missing_share=0.08)
    chosen = (calibration.CENTRES > -6) & (calibration.CENTRES < 0)
    expected = 4 * held_out / (candidates - held_out)
    np.testing.assert_allclose(fitted.probability(calibration.CENTRES)[chosen], expected[chosen], rtol=0.05)


def test_alignment_finds_how_far_some_queries_are_underrated():
    pooled = Calibration(KNOTS + 1.0, 0.1)
    absent = 1e5 * np.exp(-calibration.CENTRES)
    held_out = absent * 0.02 * np.exp(np.interp(calibration.CENTRES + 0.6, KNOTS, pooled.log_odds))
    moved, shift = calibration.align(np.array([held_out, absent]), pooled, 0.02)
    assert shift == pytest.approx(0.6)
    assert moved.sum() == pytest.approx(held_out.sum() + absent.sum())


def test_a_stored_target_does_not_count_towards_its_own_popularity(tmp_path):
    triples = random_triples(1)
    index = index_of(triples, tmp_path)
    matrix, popularity = matrices_of(index, triples)[0], Popularity(index.graph, 0)
    for entity, target in zip(*np.nonzero(matrix), strict=True):
        rivals, own = matrix.sum(axis=0)[~matrix[entity]], matrix[:, target].sum() - 1
        expected = 1 + (rivals > own).sum() + (rivals == own).sum() / 2
        assert popularity.ranks(int(entity), np.array([target]), np.array([target])) == [expected]


@pytest.mark.parametrize(("hits", "listed"), [(90, True), (10, False)])
def test_a_trusted_link_puts_a_candidate_on_the_shortlist(tmp_path, hits, listed):
    index = index_of([("ann", "met", "zoe"), *((f"fan{n}", "likes", f"star{n % 5}") for n in range(20))], tmp_path)
    ann, zoe, met = index.entities.find("ann"), index.entities.find("zoe"), 2
    model = untrained_model(np.concatenate([WILDCARD_PATHS, pad((met,))]))
    last = np.arange(len(model.steps)) == len(model.steps) - 1
    model = replace(model, hits=hits * last, totals=100 * last, path_weights=np.float32(-50) * last)
    settings = ModelSettings(ranker={"shortlist": 2})
    scorer = EdgeTypeScorer(index, 0, model, SharedModel([]), settings, new_workspace())
    answers = scorer.answer(scorer.query(ann))
    assert (zoe in answers.entities[scorer.shortlist(scorer.query(ann), answers.open).places]) == listed
