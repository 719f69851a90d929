"""The signals of attributes against plain counting."""

import random

import numpy as np
import pytest

from kglib.attributes.encoder import Encoder
from kglib.attributes.mapped import attributes_of
from kglib.attributes.vectors import NEIGHBOURS, SCALE, from_binary
from kglib.graph.adjacency import Query
from kglib.graph.hiding import hide_links
from kglib.graph.wording import Edge, Wording
from kglib.ranking.errors.attributes import AttributeChecker
from kglib.signals import Types, Values, Vectors, Words, vectors
from kglib.signals.value_ranges import compare_values
from tests.attributes.worlds import index_with, made_up_words, nearest_of, write_encoder
from tests.graphs import scorer_of
from tests.signals.test_signals import features_by_name

WORDS = made_up_words(200)


def family_world(seed=0):
    """Each child has one parent, whom its text names, who is about 30 years older, and who is of the type `adult`."""
    draw, normal = random.Random(seed), np.random.default_rng(seed).normal
    parents, children = WORDS[:60], [f"Q{number}" for number in range(180)]
    triples = [(child, "parent", parents[number % 60]) for number, child in enumerate(children)]
    triples += [(name, "is", "thing") for name in [*parents, *children, "rock"]]
    values = {name: {"born": draw.randrange(1500, 1950)} for name in [*parents, "rock"]}
    texts = {name: f"one of {' '.join(draw.sample(WORDS[60:], 3))}" for name in parents}
    meanings = {name: normal(size=24) for name in [*parents, "thing", "rock"]}
    for child, _, parent in triples[: len(children)]:
        values[child] = {"born": values[parent]["born"] + draw.randrange(20, 40)}
        texts[child] = f", a child of {parent} and {' '.join(draw.sample(WORDS[60:], 3))}"
        meanings[child] = meanings[parent] + normal(size=24) / 2
    types = (
        {name: ["adult", "person"] for name in parents} | {name: ["person"] for name in children} | {"rock": ["stone"]}
    )
    return triples, {"texts": texts, "values": values, "types": types, "vectors": meanings}


@pytest.fixture(scope="module")
def family(tmp_path_factory):
    triples, attributes = family_world()
    return triples, attributes, index_with(triples, tmp_path_factory.mktemp("family"), **attributes)


def test_shared_words_equal_plain_counting(family):
    _, attributes, index = family
    names = [index.entities.names[entity] for entity in range(len(index.entities))]
    bags = [set(attributes["texts"].get(name, "").split()) - {","} | {name} & set(WORDS) for name in names]
    having = {word: sum(word in bag for bag in bags) for word in set().union(*bags)}
    rarity = {word: np.log(len(bags) / count) for word, count in having.items() if count > 1}
    table = np.array([[rarity[word] * (word in bag) for word in rarity] for bag in bags])
    table /= np.maximum(np.linalg.norm(table, axis=1, keepdims=True), 1e-9)
    for child in ("Q0", "Q1", "Q77"):
        entity = index.entities.find(child)
        features, others = (
            features_by_name(scorer_of(index, 2), Query(entity, 2), Words),
            np.arange(len(names)) != entity,
        )
        assert features["words_cosine"][others] == pytest.approx((table @ table[entity])[others], abs=0.04)
        assert features["words_similar"][others] ** 2 == pytest.approx(features["words_cosine"][others], abs=0.01)
        assert features["words_named"] == pytest.approx([int(name in bags[entity]) for name in names])


@pytest.mark.parametrize(("signal", "tolerance"), [(Words, 1e-6), (Types, 1e-6), (Values, 0.2), (Vectors, 0.1)])
def test_a_hidden_fact_has_the_features_of_an_absent_one(family, tmp_path, signal, tolerance):
    """Its row still bears a little on the bins of values, and on the covariance of vectors."""
    triples, attributes, whole = family
    head, _, tail = triples[0]
    without = index_with(triples[1:], tmp_path, **attributes)
    entity, answer = whole.entities.find(head), whole.entities.find(tail)
    hidden = features_by_name(scorer_of(whole, 2), hide_links(whole.graph, entity, 2, np.array([answer])), signal)
    absent = features_by_name(scorer_of(without, 2), Query(entity, 2), signal)
    assert sum(column[answer] != 0 for column in absent.values()) >= 3
    for name, column in absent.items():
        assert hidden[name][answer] == pytest.approx(column[answer], abs=tolerance), name


@pytest.mark.parametrize(
    ("signal", "expected"),
    [
        (Words, 'Q0 names {parent}: its description says ", a child of {parent} and…"'),
        (Vectors, "which has —parent→ {parent} (true of 2 of the 30 most alike)"),
        (Values, "years before that of Q0"),
        (Types, "Q0 is of the type person, and 3 of 128 such facts of that type are —parent→"),
    ],
)
def test_each_proposes_scores_and_explains(family, signal, expected):
    index, parent = family[2], WORDS[0]
    scorer, (entity, answer) = scorer_of(index, 2), map(index.entities.find, ("Q0", parent))
    query = hide_links(index.graph, entity, 2, np.array([answer]))
    [own] = [own for own in scorer.search.signals if isinstance(own, signal)]
    scorer.search.walker.begin(query)
    own.propose(query)
    assert answer in scorer.candidates.entities
    places, weights = scorer.candidates.places, np.linspace(1, 2, own.shortlist_width, dtype=np.float32)
    scores = np.zeros(len(places), np.float32)
    own.add_scores(query, weights, scores)
    assert scores == pytest.approx(own.fill(query, places)[:, : len(weights)] @ weights, abs=0.01)
    texts = [reason.describe(Wording(index)) for found in own.explain(query, places, weights) for reason in found]
    assert any(expected.format(parent=parent) in text for text in texts), texts
    unknown = Query(len(index.entities), 2)
    assert np.isfinite(scorer.answer(unknown).scores).all()


def test_shuffled_values_are_not_compared(family, tmp_path):
    triples, attributes, index = family
    values = list(attributes["values"].values())
    random.Random(0).shuffle(values)
    shuffled = index_with(triples, tmp_path, values=dict(zip(attributes["values"], values, strict=True)))
    assert compare_values(index, 2).attributes.tolist() == [[1, 1]]
    assert compare_values(shuffled, 2).attributes.tolist() == []


def test_objections_count_the_other_facts(family):
    triples, attributes, index = family
    born = {name: own["born"] for name, own in attributes["values"].items()}
    youngest = max(WORDS[:60], key=born.get)
    child = min((head for head, _, _ in triples[:180]), key=born.get)

    def objections(head, tail):
        fact = Edge(index.entities.find(head), 2, index.entities.find(tail))
        return {found.signal: found.describe(Wording(index)) for found in AttributeChecker(index, 1).objections(fact)}

    gap = f"({born[youngest]}) is {born[youngest] - born[child]} years after that of {child} ({born[child]})"
    assert objections(child, youngest) == {"values": f"the born of {youngest} {gap}: seen 0 times in 179"}
    assert "is of the type stone, not adult as the tails of 179 of 179" in objections("Q0", "rock")["types"]
    assert sum(bool(objections(head, tail)) for head, _, tail in triples[:180]) <= 9


def test_the_expected_answer_is_a_ridge_regression_without_the_asker(family):
    from sklearn.linear_model import Ridge

    index = family[2]
    fitted, table = vectors.answer_map(index, 2), attributes_of(index).vectors / SCALE
    given, wanted = table[fitted.askers], table[[index.graph.neighbours(asker, 2)[0] for asker in fitted.askers]]
    given, wanted = given - given.mean(axis=0), wanted - wanted.mean(axis=0)
    ridge = Ridge(vectors.RIDGE, fit_intercept=False)
    left_out = np.array(
        [ridge.fit(np.delete(given, row, 0), np.delete(wanted, row, 0)).predict(given[[row]])[0] for row in range(180)]
    )
    covariance = (wanted - left_out).T @ (wanted - left_out) / 180 + vectors.NOISE * np.eye(table.shape[1])
    found = table[fitted.askers] @ fitted.weights + fitted.offset - fitted.residuals
    assert found == pytest.approx(left_out @ np.linalg.inv(covariance), abs=0.02)


def test_neighbours_found_cell_by_cell_are_nearly_the_exact_ones():
    normal = np.random.default_rng(0).normal
    points = np.repeat(normal(size=(150, 16)), 100, axis=0) + normal(size=(15_000, 16))
    points = np.rint(100 * points / np.linalg.norm(points, axis=1, keepdims=True)).astype(np.int8)
    found = nearest_of(np.vstack([points, np.zeros(16, np.int8)]))
    assert found["entity"].to_pylist() == list(range(len(points)))
    products = points[:200].astype(float) @ points.T
    products[range(200), range(200)] = -np.inf
    exact, lists = np.argsort(-products)[:, :NEIGHBOURS], from_binary(found["neighbours"].combine_chunks(), np.int32)
    assert np.mean([np.isin(own, best).mean() for own, best in zip(lists, exact, strict=False)]) > 0.97


def test_a_text_gets_the_mean_of_its_tokens_whatever_it_is_batched_with(tmp_path):
    table = write_encoder(tmp_path, WORDS)
    texts = [WORDS[number : number + 1 + number % 12] for number in range(40)]
    found = Encoder(str(tmp_path / "onnx/model.onnx"), str(tmp_path / "tokenizer.json"), 8).encode(
        list(map(" ".join, texts))
    )
    sums = np.array([np.sum([table[word] for word in text[:8]], axis=0) for text in texts])
    assert found == pytest.approx(sums / np.linalg.norm(sums, axis=1, keepdims=True), abs=1e-5)
