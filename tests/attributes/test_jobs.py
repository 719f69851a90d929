"""Attributes through the jobs, on Spark."""

import shutil

import pandas as pd
import pytest

from kglib import Completer, Model
from kglib.errors import GateError, InputError, SetupError
from kglib.nightly.job import nightly
from tests.attributes.worlds import made_up_words, write_encoder
from tests.nightly.nights import QUICK, live

WORDS = made_up_words(80)
FACTS = [(f"Q{number}", "in", WORDS[number % 80]) for number in range(400)]
TOWNS = [(f"Q{number}", "description", f"a town in {WORDS[number % 80]}") for number in range(410)]
SETTINGS = {"paths.max_length": 2, "joint.enabled": False, "detector.facts": 0, "calibration.queries": 300}


def frame(rows, columns=("entity", "attribute", "value")):
    return pd.DataFrame(rows, columns=list(columns))


TRIPLES = frame(FACTS, ["head", "relation", "tail"])


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("encoder")
    write_encoder(folder, WORDS)
    return str(folder)


def test_all_kinds_are_stored_and_an_entity_without_facts_gets_answers(cli, tmp_path):
    rows = [*TOWNS, *((f"Q{number}", "founded", f"{1 + number % 28}/03/{1500 + number}") for number in range(400))]
    rows += [("Q1", "founded", "long ago"), ("Q2", "founded", "n/a"), ("nobody", "founded", "01/01/1900")]
    rows += [(word, "rdf:type", "state") for word in WORDS]
    frame(rows).to_csv(tmp_path / "attributes.csv", index=False)
    TRIPLES.to_csv(tmp_path / "facts.csv", index=False)
    inputs = "--triples", tmp_path / "facts.csv", "--out", tmp_path / "run"
    options = [f"--set={key}={value}" for key, value in SETTINGS.items()]
    code, printed = cli("train", *inputs, "--attributes", tmp_path / "attributes.csv", *options)
    assert code == 0, printed
    assert "490 entities" in printed
    assert "Attributes: 410 texts, 400 dates, 80 types" in printed
    assert all(f"dropped, {cause}: 1\n" in printed for cause in ("empty", "unreadable", "unknown entity"))
    assert "1 of the 403 values of 'founded', such as 'long ago', are left out" in printed
    model = Model.open(tmp_path / "run")
    for number in range(400, 410):
        best, state = model.ask(f"Q{number}", "in", "?")[0], WORDS[number % 80]
        assert best.tail == state
        assert f'its description says "a town in {state}"' in best.evidence
    code, printed = cli("ingest", *inputs)
    assert (code, "texts and values and types, which the new graph lacks" in printed) == (4, True)


def test_attributes_of_other_entities_are_refused(spark, tmp_path):
    with pytest.raises(InputError, match="such as 'Waco', is one of the triples'"):
        Completer(spark).fit(TRIPLES, path=tmp_path, attributes=frame([("Waco", "description", "a city")]))


@pytest.mark.parametrize(
    ("damage", "message"),
    [("tokenizer.json", "has no tokenizer.json"), ("onnx/model.onnx", "does not work as a text encoder")],
)
def test_a_bad_encoder_is_named_before_any_input_is_read(spark, encoder, tmp_path, damage, message):
    folder = shutil.copytree(encoder, tmp_path / "encoder")
    (folder / damage).unlink()
    if "model" in damage:
        (folder / damage).write_text("<html>")
    with pytest.raises(SetupError, match=message):
        Completer(spark, settings={"attributes.encoder": str(folder)}).fit(
            tmp_path / "absent.tsv", path=tmp_path / "run"
        )


def test_a_mistyped_encoder_folder_is_named(spark, tmp_path):
    with pytest.raises(SetupError, match="is no folder on the driver"):
        Completer(spark, settings={"attributes.encoder": str(tmp_path / "absent")}).fit(TRIPLES, path=tmp_path / "run")


@pytest.mark.slow
def test_a_night_encodes_only_new_texts_and_keeps_its_attributes(spark, encoder, tmp_path):
    settings = QUICK | SETTINGS | {"ranker.enabled": True, "attributes.encoder": encoder, "attributes.words": False}

    def night(attributes):
        nightly(spark, TRIPLES, tmp_path, attributes=attributes, settings=settings)
        return Model.open(live(tmp_path))

    first = night(frame(TOWNS))
    assert (first.run.graph.summary["attributes"]["encoded"], first.run.model.attribute_tables) == (160, {"neighbours"})
    second = night(frame([*TOWNS, ("Q999", "description", f"a village near {WORDS[7]}")]))
    assert [second.run.graph.summary["attributes"][name] for name in ("encoded", "reused")] == [1, 160]
    assert second.ask("Q999", "in", "?")[0].tail == WORDS[7]
    with pytest.raises(GateError, match="the texts of its attributes are gone"):
        night(None)


@pytest.mark.slow
def test_the_literals_of_rdf_are_attributes(spark, tmp_path):
    lines = [f"<urn:{head}> <urn:in> <http://a.org/{tail}> ." for head, _, tail in FACTS]
    lines += [f'<urn:{entity}> <http://schema.org/description> "{text}"@en .' for entity, _, text in TOWNS]
    lines += ['<urn:in> <http://schema.org/description> "lies in" .']
    lines += ['<urn:Q1> <urn:founded> "0800"^^<http://www.w3.org/2001/XMLSchema#gYear> .']
    (tmp_path / "a.nt").write_text("\n".join(lines) + "\n")
    model = Completer(spark, settings=SETTINGS).fit(tmp_path / "a.nt", path=tmp_path / "run")
    summary = model.run.graph.summary
    assert (summary["entities"], summary["attributes"]["texts"], summary["attributes"]["dates"]) == (490, 410, 1)
    assert model.ask("urn:Q405", "urn:in", "?")[0].tail == f"http://a.org/{WORDS[5]}"
