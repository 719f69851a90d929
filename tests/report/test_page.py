from html.parser import HTMLParser

import pandas as pd
import pytest

from kglib import Completer, Model
from kglib.example import world
from kglib.pipelines.reporting import write_report
from kglib.report.page import percent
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
    assert all(value.startswith("#") or value == "review.html" for name, value in page.attributes if name == "href")
    assert SCRIPT in page.texts and f"speaks{QUOTE}" in page.texts


def test_names_stay_text_and_nothing_is_loaded(reported):
    assert_inert(Page(reported[0].read_text()))


def test_the_page_shows_the_run(reported):
    file, metrics, predictions = reported
    text, test, new = Page(file.read_text()).text, metrics["test"], predictions.query("not implied")
    for name, row in {"All": test, **test["by_relation"]}.items():
        figures = row["hits@1"], row["hits@10"], row["mrr"], row["popularity"]["mrr"]
        assert f"{name} {row['triples']} " + " ".join(f"{figure:.3f}" for figure in figures) in text
    assert f"{len(new)} missing facts proposed, {new.accepted.sum()} of them accepted" in text
    assert "fit 10.0 min" in text
    assert f"X nationality{QUOTE} Y" in text and "Since the last run" not in text


def test_new_facts_lead_with_their_own_probability_and_implied_ones_stand_apart(reported):
    file, _, predictions = reported
    leading, apart = Page(file.read_text()).text.split("Probably wrong")[0].split("Implied by stored facts")

    def shown(row):
        return f"{percent(row.probability)} <b>{row.head} {row.relation} "

    new, implied = (predictions[predictions.implied == flag] for flag in (False, True))
    assert shown(next(new.itertuples())) in leading and shown(next(implied.itertuples())) in apart
    assert not any(f"{shown(row)}<b>{row.tail}" in leading for row in implied.itertuples())
    assert f"{len(implied)} more predictions" in apart


def test_the_page_says_where_the_missing_share_comes_from(reported, tmp_path):
    assert "The missing share was estimated" in Page(reported[0].read_text()).text
    Model.open(reported[0].parent).save(tmp_path / "run")
    file = Model.open(tmp_path / "run", settings={"calibration.missing_share": 0.25, "predict.budget": 50}).report()
    assert "You stated a missing share of 25%" in Page(file.path.read_text()).text


def test_a_graph_too_small_to_measure_gets_a_report(spark, tmp_path):
    model = Completer(spark, settings=QUICK).fit(pd.DataFrame([("a", "knows", "b")], columns=PARTS), path=tmp_path)
    assert "too small" in Page(model.report().path.read_text()).text


def test_chromium_keeps_names_as_text(reported, browser):
    browser.get(reported[0].as_uri())
    assert_inert(Page(browser.page_source))
