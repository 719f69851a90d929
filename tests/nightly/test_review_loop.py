"""A morning's work: review in a browser, save, and run the next night."""

import pandas as pd
from selenium.webdriver import Keys

from kglib.example import world
from kglib.nightly.job import nightly
from tests.browser import ReviewPage
from tests.nightly.nights import QUICK, by_fact, live, table
from tests.report.test_page import Page


def test_the_next_night_obeys_the_file_that_the_page_saved(spark, browser, dumps, store, tmp_path):
    listed, doubted = (by_fact(table(live(store), name), "probability") for name in ("predictions", "suspects"))
    page = ReviewPage(browser, live(store) / "review.html", tmp_path)

    def decide(key):
        fact = page.fact
        page.press(key)
        return fact

    page.press("/", "speaks", Keys.ENTER)
    rejected, skipped, accepted = map(decide, "rsa")
    page.reload()
    page.press("/", Keys.BACKSPACE, Keys.ENTER)
    page.choose("kind", next(text for text in page.texts("[name=kind] option") if "random" in text))
    page.find("#list").send_keys(Keys.HOME)
    drawn = [decide("a" if page.fact in {*world().valid, *world().test} else "r") for _ in range(12)]
    page.press("2")
    page.choose("kind", "All kinds")
    page.find("#list").send_keys(Keys.HOME)
    kept = decide("a")
    assert rejected[1] == "speaks" and {rejected, skipped, accepted, *drawn} <= listed.keys() and kept in doubted
    assert page.errors() == []

    summary = nightly(spark, dumps / "monday.tsv", store, decisions=page.save(), settings=QUICK)
    changes = by_fact(table(live(store), "changes"), "change")
    assert (changes[rejected], changes[accepted]) == ("rejected", "accepted")
    now = by_fact(table(live(store)), "probability").keys()
    assert skipped in now and not now & {rejected, accepted, *drawn}
    assert kept not in by_fact(table(live(store), "suspects"), "probability")
    assert summary["decisions"]["unmatched"] == 0
    sampled = len(pd.read_csv(tmp_path / "decisions.tsv", sep="\t").query("sampled and list == 'predictions'"))
    assert summary["decisions"]["measured"]["predictions"]["sampled"] == sampled >= len(drawn)
    report = Page((live(store) / "report.html").read_text()).text
    assert "Track record" in report and f"{sampled} drawn at random" in report and "from decisions" in report
    assert f"{summary['suspects']['rows']} stored fact" in report
    page = ReviewPage(browser, live(store) / "review.html", tmp_path)
    assert page.text("#tally").startswith("0 true · 0 wrong")
