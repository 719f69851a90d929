"""The detector's parts, on graphs that are indexed without Spark."""

import numpy as np
import pytest

from kglib.example import world
from kglib.graph.adjacency import edge_origins, edge_positions
from kglib.graph.edge_types import forward, is_backward, relation_of
from kglib.graph.wording import Edge, Wording
from kglib.ranking.errors.doubts import corroborated
from kglib.ranking.errors.examples import STORED, Examples, example_counts
from kglib.ranking.errors.features import FEATURE_NAMES
from kglib.ranking.errors.fitting import estimate_shares, fit_detector
from kglib.ranking.errors.lookups import Cases, end_features, link_features
from kglib.ranking.errors.objections import Objection, Objector
from kglib.ranking.errors.planting import KINDS, Planter
from kglib.ranking.errors.survey import survey_of
from tests.graphs import index_of, random_triples

FACTS = sorted({fact for part in world() for fact in part})
STUDIED = {head: tail for head, relation, tail in FACTS if relation == "studied_at"}
WRONG = {
    ("Paris Press", "works_for", "Tom Alder"): "reversed",
    ("Tom Oak", "born_in", "Tom Oak"): "loop",
    ("France", "located_in", "Lyon"): "opposite",
    ("Ada Elm", "nationality", "Lyon University"): "wrong_kind",
    ("Lille", "located_in", "Japan"): "second_value",
    ("Ben Fir", "married_to", "Uma Yew"): "mirror",
    ("Dev Teak", "works_for", STUDIED["Dev Teak"]): "other_relation",
}


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    return index_of([*FACTS, *WRONG], tmp_path_factory.mktemp("world"))


def look_ups(index, fact):
    head, relation, tail = index.entities.find(fact[0]), index.relations.find(fact[1]), index.entities.find(fact[2])
    cases, survey = Cases.stored(np.array([head]), np.array([tail])), survey_of(index, relation, 0)._replace(mirror=-1)
    features = end_features(index.graph, survey, cases) | link_features(index.graph, survey, cases)
    return {name: values.item() for name, values in features.items()}


@pytest.mark.parametrize("seed", range(3))
def test_a_stored_fact_has_the_features_that_it_would_have_if_absent(tmp_path, seed):
    triples = random_triples(seed, entities=11, relations=4, facts=70)
    whole = index_of(triples, tmp_path / "whole")
    for number, fact in enumerate(triples[::7]):
        stored = look_ups(whole, fact)
        absent = look_ups(index_of(sorted(set(triples) - {fact}), tmp_path / str(number)), fact)
        for name, value in stored.items():
            # The other end is one of the few peers that a fit is counted on, and stays among them.
            assert value == pytest.approx(absent[name], abs=0.15 if "fit" in name else 1e-6), name


@pytest.mark.parametrize("relation", ["born_in", "classmate"])
def test_planted_errors_are_absent_and_replace_the_fact_that_they_came_from(index, relation):
    graph, number = index.graph, index.relations.find(relation)
    cases, kinds, _ = Planter(index, survey_of(index, number, 0), np.random.default_rng(0)).plant(300)
    assert len(set(zip(cases.heads, cases.tails, strict=True))) == 300
    assert (edge_positions(graph, cases.heads, forward(number), cases.tails) < 0).all()
    no_errors = {"reversed", "reversed_copy", "second_value"} if relation == "classmate" else set()
    assert set(kinds) == set(KINDS) - no_errors
    assert cases.mirrored.any() == (relation == "classmate")
    for head, tail, edges, kind in zip(cases.heads, cases.tails, cases.replaced, kinds, strict=True):
        sources, edge_types = edge_origins(graph, edges[edges >= 0])
        ahead = ~is_backward(edge_types)
        replaced = set(zip(sources[ahead], graph.neighbour[edges[edges >= 0]][ahead], strict=True))
        assert (relation_of(edge_types) == number).all() == (kind != "wrong_relation")
        if kind in ("reversed", "wrong_relation"):
            assert replaced == {(tail, head) if kind == "reversed" else (head, tail)}
        elif kind.endswith("_copy") or kind == "second_value":
            assert not replaced
        else:
            assert all({head, tail} & set(pair) for pair in replaced)


def objections_to(index, fact):
    relation, find = index.relations.find(fact[1]), index.entities.find
    edge = Edge(find(fact[0]), forward(relation), find(fact[2]))
    return Objector(index, survey_of(index, relation, 0)).objections(edge)


@pytest.mark.parametrize("fact", WRONG)
def test_each_objection_is_found_and_names_both_ends(index, fact):
    found = {objection.signal: objection.describe(Wording(index)) for objection in objections_to(index, fact)}
    assert fact[0] in found[WRONG[fact]]
    assert fact[2] in found[WRONG[fact]]


def test_an_objection_gives_the_true_counts(index):
    [objection] = objections_to(index, ("Ben Fir", "married_to", "Uma Yew"))[:1]
    couples = sum(relation == "married_to" for _, relation, _ in FACTS)
    expected = f"Uma Yew —married_to→ Ben Fir is not stored, and none of {couples} other facts lack that counterpart"
    assert objection.describe(Wording(index)) == expected


def test_hardly_any_true_fact_meets_an_objection(index):
    assert np.mean([bool(objections_to(index, fact)) for fact in FACTS[::20]]) < 0.03


def test_a_rare_fact_ranks_below_a_contradicted_one():
    strong = Objection("opposite", str, [], 0.001)
    assert corroborated(6.0, []) < corroborated(4.0, [strong]) < corroborated(4.0, [strong, strong])
    assert corroborated(0.5, [strong]) == 0.5


def test_shares_of_errors_are_recovered_from_their_likelihood_ratios():
    random, means = np.random.default_rng(0), np.array([3.0, -4.0])
    values = random.normal(random.choice([0, *means], 20_000, p=[0.94, 0.05, 0.01]))
    ratios = np.exp(values[:, None] * means - means**2 / 2)
    assert estimate_shares(ratios, np.full(2, 0.1), np.zeros(2)) == pytest.approx([0.05, 0.01], rel=0.15)


def test_the_kind_of_error_that_the_stored_facts_hold_is_not_excused():
    """A twentieth of the stored examples look like a kind that is a tenth of the planted ones."""
    random, column = np.random.default_rng(0), FEATURE_NAMES.index
    kinds = np.repeat([STORED, "reversed", "second_value"], [2000, 200, 1800])
    features, looks_reversed = np.zeros((4000, len(FEATURE_NAMES)), np.float32), kinds == "reversed"
    looks_reversed[:100] = True
    features[:, column("reversed_fit")] = random.normal(6 * looks_reversed)
    features[:, column("second_value")] = random.normal(3 * (kinds == "second_value"))
    detector = fit_detector(Examples(features, kinds, np.zeros(4000, bool), {}), seed=0)
    log_ratios, named = detector.detect(features[:2000])
    assert 0.02 < detector.error_share < 0.06  # it errs low
    # Only the true facts that happen to lie far out on a feature may rank among the errors.
    ordinary = log_ratios[100:][features[100:2000].max(axis=1) < 2]
    assert (log_ratios[:100] > ordinary.max()).mean() > 0.95
    assert np.median(log_ratios[:100]) > np.log(10)
    assert named[:100].count("reversed") > 95
    assert fit_detector(Examples(features[1950:2050], kinds[1950:2050], np.zeros(100, bool), {}), seed=0) is None


def test_training_is_bounded_whatever_the_graph():
    assert sum(example_counts(np.random.default_rng(0).integers(1, 10**7, 14_000), 6000)) == 6000
    assert example_counts(np.array([3, 1]), 6000) == [3, 1]
    assert example_counts(np.array([500, 500]), 0) == [0, 0]
