import os
import shutil
import subprocess
from html.parser import HTMLParser

import pandas as pd
import pytest

from kglib import Completer
from kglib.example import world
from kglib.graph.wording import chain_text
from kglib.ranking.evidence import SEPARATOR, record_text
from kglib.report.paths import reasons_of
from kglib.workflows.reporting import write_report
from tests.nightly.nights import PARTS, QUICK

SCRIPT, QUOTE = "<script>alert(1)</script>", '"><img src=x onerror=alert(2)>'


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.texts = set(), set(), []
        self.feed(html)
        self.text = " ".join(" ".join(self.texts).split())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes.update(attributes)

    def handle_data(self, text):
        self.texts.append(text)


@pytest.fixture(scope="module")
def reported(spark, tmp_path_factory):
    """A report on the example, in which markup is the name of every language and relation, and some labels."""

    def marked(facts):
        rows = [(head, f"{relation}{QUOTE}", SCRIPT if tail == "Spanish" else tail) for head, relation, tail in facts]
        return pd.DataFrame(rows, columns=PARTS)

    train, valid, test = map(marked, world())
    labels = pd.DataFrame({"name": train["head"].unique()}).assign(label=lambda frame: "<b>" + frame["name"])
    model = Completer(spark, settings=QUICK).fit(train, valid, labels, tmp_path_factory.mktemp("report") / "run")
    metrics, predictions = model.evaluate(test), model.predict()
    return write_report(model, metrics, predictions, {"read": 1.5, "fit": 600}).path, metrics, predictions.toPandas()


def assert_inert(page):
    assert not page.tags & {"script", "img", "link", "iframe"}
    assert not [name for name, _ in page.attributes if name.startswith("on") or name == "src"]
    assert all(value.startswith("#") for name, value in page.attributes if name == "href")
    assert SCRIPT in page.texts and f"speaks{QUOTE}" in page.texts


def test_names_stay_text_and_nothing_is_loaded(reported):
    assert_inert(Page(reported[0].read_text()))


def test_the_page_shows_the_run(reported):
    file, metrics, predictions = reported
    text, test, best = Page(file.read_text()).text, metrics["test"], predictions.iloc[0]
    for name, row in {"All": test, **test["by_relation"]}.items():
        figures = row["hits@1"], row["hits@10"], row["mrr"], row["popularity"]["mrr"]
        assert f"{name} {row['triples']} " + " ".join(f"{figure:.3f}" for figure in figures) in text
    assert f"{best['probability']:.0%} <b>{best['head']} {best['relation']}" in text
    assert f"{len(predictions)} missing facts proposed" in text and "fit 10.0 min" in text
    assert f"X nationality{QUOTE} Y" in text and "Since the last run" not in text


def test_a_graph_too_small_to_measure_gets_a_report(spark, tmp_path):
    model = Completer(spark, settings=QUICK).fit(pd.DataFrame([("a", "knows", "b")], columns=PARTS), path=tmp_path)
    file = write_report(model, {"valid": model.run.model.summary["valid"]}, model.predict(), {})
    assert "too small" in Page(file.path.read_text()).text


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_chromium_keeps_names_as_text(reported, tmp_path):
    offline = "--disable-background-networking --disable-component-update --disable-sync --disable-quic --no-first-run"
    options = ["--headless", "--disable-gpu", *offline.split(), *["--no-sandbox"] * (os.geteuid() == 0)]
    command = ["chromium", *options, f"--user-data-dir={tmp_path}", "--dump-dom", reported[0].as_uri()]
    assert_inert(Page(subprocess.run(command, capture_output=True, text=True, check=True, timeout=300).stdout))


def test_a_rules_facts_are_drawn_below_it():
    facts = "Ada —born_in→ Lyon (stored) and Lyon —in→ France (90%)"
    reasons = reasons_of(f"no path or rule leads there; raised by your rule `a(X) -> b(X)`, given {facts}")
    assert [(reason.lead, reason.start, reason.note) for reason in reasons] == [
        ("", "no path or rule leads there", ""),
        ("", "raised by your rule `a(X) -> b(X)`", ""),
        ("given", "Ada", "stored"),
        ("given", "Lyon", "90%"),
    ]


def test_evidence_comes_apart_into_its_paths():
    stops, relations = ["Ada (poet)", "A; B — C", "Paris"], ["knows", "born in"]
    paths = [f"{chain_text(stops, relations, labels)} {record_text(3, 4)}" for labels in ([0, 3], [1, 3])]
    drawn, plain = reasons_of(SEPARATOR.join([*paths, "Paris is the answer in 2 other facts"]))
    assert drawn == ("", stops[0], [("knows", False, stops[1]), ("born in", True, "Paris")], "right 3 times in 4")
    assert (plain.start, plain.steps) == ("Paris is the answer in 2 other facts", [])
