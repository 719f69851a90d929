"""Shortlists, ties, gaps and evidence, on small graphs and without training."""

from dataclasses import replace

import numpy as np
import pytest

from kglib.graph.wording import LONGEST_TEXT
from kglib.hiri.model import untrained_paths
from kglib.hiri.trie import pad
from kglib.hiri.walker import Workspace
from kglib.ranking import gaps
from kglib.ranking.calibration import Calibration
from kglib.ranking.gaps import all_plausible_entities, plausible_entities, sample_entities
from kglib.ranking.protocol import Popularity
from kglib.ranking.scoring import EdgeTypeScorer
from kglib.ranking.search import best_places
from kglib.ranking.settings import ModelSettings
from kglib.ranking.verdicts import Judge
from kglib.signals.paths import WILDCARD_PATHS
from kglib.workflows.run import Run
from tests.graphs import index_of, matrices_of, random_triples, scorer_of


def with_path(index, edge_type, path, hits, total, weight, settings=None):
    """A scorer that knows one path type."""
    steps = np.concatenate([WILDCARD_PATHS, pad(path)])
    last = (np.arange(len(steps)) == len(steps) - 1).astype(np.int32)
    fields = {"hits": hits * last, "totals": total * last, "path_weights": np.float32(weight * last), "asks_gaps": True}
    return scorer_of(index, edge_type, steps, settings, **fields)


@pytest.mark.parametrize("stored", [False, True])
def test_popularity_ranks_equal_a_sort_in_which_no_target_counts_itself(tmp_path, stored):
    triples = random_triples(0)
    index = index_of(triples, tmp_path)
    matrix, popularity = matrices_of(index, triples)[0], Popularity(index.graph, 0)
    for entity, target in zip(*np.nonzero(matrix == stored), strict=True):
        others = matrix.sum(axis=0)[~matrix[entity] & (np.arange(len(matrix)) != target)]
        own = matrix[:, target].sum() - stored
        expected = 1 + (others > own).sum() + (others == own).sum() / 2
        assert popularity.ranks(int(entity), np.array([target]), np.array([target])) == [expected]


def test_sampled_entities_stand_for_all_entities(tmp_path):
    index, paths = index_of(random_triples(0, 200, 4, 300), tmp_path), untrained_paths(WILDCARD_PATHS)
    totals = [sample_entities(index, 0, paths, 100, np.random.default_rng(seed))[1].sum() for seed in range(200)]
    assert np.mean(totals) == pytest.approx(len(index.entities), rel=0.05)


def test_an_entity_that_lacks_a_mirror_is_asked_first(tmp_path):
    triples = random_triples(0, 100, 1, 400)
    index = index_of(sorted({*triples, *(fact[::-1] for fact in triples), ("e001", "r0", "last")}), tmp_path)
    asked = plausible_entities(index, 0, with_path(index, 0, (1,), 99, 100, 1).model, 3)
    assert index.entities.find("last") in asked


@pytest.mark.parametrize(("hits", "listed"), [(90, True), (10, False)])
def test_a_trusted_link_puts_a_candidate_on_the_shortlist(tmp_path, hits, listed):
    index = index_of([("ann", "met", "zoe"), *((f"fan{n}", "likes", f"star{n % 5}") for n in range(20))], tmp_path)
    scorer = with_path(index, 0, (2,), hits, 100, -50, ModelSettings(ranker={"shortlist": 2}))
    answers = scorer.answer(scorer.query(index.entities.find("ann")))
    shortlist = scorer.ranker.shortlist(answers.query, answers.open)
    assert (index.entities.find("zoe") in answers.entities[shortlist.places]) == listed


@pytest.mark.parametrize("equals", [39, 150])
def test_equal_candidates_get_equal_scores_also_beyond_the_shortlist(tmp_path, example_run, equals):
    run = Run.open(example_run)
    trained = run.model.view(None, run.graph.view(None), run.settings()).shared
    index = index_of([(f"x{number}", "tag", f"y{number}") for number in range(equals + 1)], tmp_path)
    scorer = scorer_of(index, 0)
    scorer.ranker.shared = replace(scorer.shared, ranker=trained.ranker, rate=trained.rate)
    answers = scorer.answer(scorer.query(index.entities.find("x0")))
    tags = np.isin(answers.entities, index.graph.members(1)) & answers.open
    assert tags.sum() == equals
    assert len(set(answers.scores[tags])) == 1


def best_for_p0(tmp_path, born_in="born_in", confidence=1.0):
    """Nationality follows from birthplace, and only p0 lacks it."""
    triples = [(f"p{n}", born_in, f"city{n % 4}") for n in range(12)]
    triples += [(f"city{n}", "in", f"land{n}") for n in range(4)]
    triples += [(f"p{n}", "of", f"land{n % 4}") for n in range(1, 12)]
    index = index_of(triples, tmp_path, confidences={triples[0]: confidence})
    birthplace, country, nationality = (2 * index.relations.find(name) for name in (born_in, "in", "of"))
    return Judge(with_path(index, nationality, (birthplace, country), 95, 100, 5)).best(index.entities.find("p0"), 4)


def test_evidence_gives_the_strong_path_alone_and_owns_up_to_popularity(tmp_path):
    best, *others = best_for_p0(tmp_path)
    assert [item["text"] for item in best.evidence] == ["p0 —born_in→ city0 —in→ land0 (right 95 times in 100)"]
    steps = [tuple(step.values()) for step in best.evidence[0]["steps"]]
    assert steps == [("p0", "born_in", "city0"), ("city0", "in", "land0")]
    for verdict in others:
        [item] = verdict.evidence
        assert item["text"].startswith("only popularity: 3 of 11 others have —of→ land")
        assert item["text"].endswith("of p0")


@pytest.mark.parametrize(("hits", "thin", "is_shared"), [(20, [], False), (20, ["of"], True), (0, [], True)])
def test_answers_share_one_probability_if_thinly_sampled_or_unsupported(tmp_path, hits, thin, is_shared):
    triples = [(f"p{n}", "of", f"land{n % 4}") for n in range(1, 12)] + [("p0", "knows", f"p{n}") for n in range(1, 5)]
    index = index_of(triples, tmp_path)
    of, knows = (2 * index.relations.find(name) for name in ("of", "knows"))
    own = with_path(index, of, (knows, of), hits, 100, 0.0)
    shared = replace(own.shared, calibration=Calibration(log_ratios=(9.0, 9.0), thinly_sampled=thin))
    scorer = EdgeTypeScorer(index, of, own.model, shared, own.settings, Workspace())
    total = sum(verdict.probability for verdict in Judge(scorer).best(index.entities.find("p0"), 4))
    assert 0.2 < total <= 1 if is_shared else total > 3.9


def test_long_names_are_shortened_to_what_tells_them_apart(tmp_path):
    [item] = best_for_p0(tmp_path, born_in="/people/person" * 20 + "/place_of_birth")[0].evidence
    assert item["text"].startswith("p0 —place_of_birth→ city0")
    assert len(item["text"]) <= LONGEST_TEXT


def test_a_low_confidence_weakens_what_follows_from_it(tmp_path):
    sure, unsure = (best_for_p0(tmp_path / str(value), confidence=value)[0] for value in (1.0, 0.1))
    assert unsure.probability < 0.11 * sure.probability


@pytest.mark.parametrize("count", [1, 10, 500])
def test_the_best_places_are_the_first_of_a_whole_sort(count):
    random = np.random.default_rng(count)
    scores, entities, allowed = random.integers(20, size=300) / 4, random.permutation(300), random.random(300) < 0.8
    scores[::7] = -np.inf
    order = np.lexsort((entities, -scores))
    assert best_places(scores, entities, allowed, count).tolist() == order[allowed[order]][:count].tolist()


def test_features_that_are_looked_up_equal_those_that_are_computed(tmp_path):
    scorer = scorer_of(index_of(random_triples(0, 200, 3, 900), tmp_path), 0)
    for entity in range(5):
        answers = scorer.answer(scorer.query(entity))
        for places in (answers.best(5)[::-1], scorer.candidates.places):
            computed = np.hstack([signal.fill(answers.query, places) for signal in scorer.search.signals])
            np.testing.assert_array_equal(scorer.search.features(answers.query, places), computed)


def test_all_plausible_entities_are_those_of_a_limit_that_is_never_reached(tmp_path, monkeypatch):
    monkeypatch.setattr(gaps, "ENTITIES_AT_ONCE", 50)
    index = index_of(random_triples(0, 300, 12, 1500), tmp_path)
    paths = with_path(index, 0, (1,), 99, 100, 1).model
    found = np.concatenate(list(all_plausible_entities(index, 0, paths)))
    assert len(found) > 200
    assert sorted(found) == sorted(plausible_entities(index, 0, paths, 10**6))
