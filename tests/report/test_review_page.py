import csv
from datetime import UTC, datetime, timedelta

import pytest
from selenium.webdriver import Keys

from kglib.io.readers.local import read_local_decisions
from kglib.io.readers.settings import InputSettings
from kglib.report.review import render_review
from tests.browser import ReviewPage
from tests.readers.test_tables import NAMES

PARTS = ("head", "relation", "tail")
WEB = "https://example.org/wiki/Z%C3%BCrich?a=1&b=2"
HOSTILE = [
    "</script><script>window.broken = 1</script>",
    '"><img src=x onerror="window.broken = 1">',
    "<!--<script>",
    "javascript:window.broken = 1",
    "JavaScript://example.org/%0Awindow.broken=1",
    "data:text/html,<b>x</b>",
    "{{ 7 * 7 }}",
]
AWKWARD = [*(name for name in NAMES if name == name.strip()), "+1", "'", "''=x", "head", "#", "Zoë 😀", "a\u2028b"]


def row(head, relation, tail, probability=0.9, **more):
    steps = [{"head": head, "relation": relation, "tail": tail}]
    evidence = [{"text": f"because of {head}", "steps": steps}]
    usual = {"implied": False, "accepted": False, "sampled": False, "mirror": None, "error_kind": None}
    return {**steps[0], "probability": probability, "evidence_items": evidence, **usual, **more}


@pytest.fixture
def page_of(browser, tmp_path):
    pages = []

    def opened(predictions, suspects=(), labels=None):
        lists = {"predictions": predictions, "suspects": list(suspects)}
        html = render_review(tmp_path.name, lists, {name: len(rows) for name, rows in lists.items()}, labels or {})
        (tmp_path / "review.html").write_bytes(html.encode())
        pages.append(ReviewPage(browser, tmp_path / "review.html", tmp_path))
        return pages[0]

    yield opened
    assert pages[0].errors() == []


@pytest.fixture
def page(page_of):
    predictions = [
        row("q1", "speaks", "French", 0.97, accepted=True),
        row("q2", "speaks", "Swahili", 0.8),
        row("q1", "born_in", "Lyon", 0.6),
        row("q3", "born_in", "Osaka", 0.15, sampled=True),
    ]
    suspects = [row("q2", "born_in", "French", 0.02, error_kind="wrong_tail", alternative="q3", replaces="tail")]
    return page_of(predictions, suspects, {"q1": "Zoë Alder", "q2": "Tom Elm", "q3": "Ann Oak"})


def saved_rows(page):
    with page.save().open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file, delimiter="\t"))


def test_decisions_by_keyboard_outlast_a_reload_and_are_saved(page):
    page.press("a", "s", "a", "u", "r", "a", "2")
    assert page.texts("#actions button span") == ["True, keep it", "Wrong, remove it"]
    page.press("r")
    page.reload()
    assert page.text("#tally") == "2 true · 2 wrong · 1 skipped · 0 to go" and page.text("#unsaved") == "4"
    rows = saved_rows(page)
    assert list(rows[0]) == [*PARTS, "decision", "list", "probability", "sampled", "decided"]
    assert [tuple(row.values())[:-1] for row in rows] == [
        ("q1", "speaks", "French", "accept", "predictions", "0.97", "false"),
        ("q1", "born_in", "Lyon", "reject", "predictions", "0.6", "false"),
        ("q3", "born_in", "Osaka", "accept", "predictions", "0.15", "true"),
        ("q2", "born_in", "French", "reject", "suspects", "0.02", "false"),
    ]
    assert all(abs(datetime.fromisoformat(row["decided"]) - datetime.now(UTC)) < timedelta(hours=1) for row in rows)
    assert page.text("#unsaved") == ""
    page.press("u", "u")  # from before the reload, and across the two lists
    assert page.fact == ("q3", "born_in", "Osaka") and page.text("#unsaved") == "2"
    page.press(Keys.HOME, "r")
    assert [(row["tail"], row["decision"]) for row in saved_rows(page)] == [("French", "reject"), ("Lyon", "reject")]


def test_the_tab_and_the_browser_s_storage_each_keep_the_progress(page):
    page.press("a")
    address = page.browser.current_url
    page.browser.get("about:blank")
    page.open(address)
    assert page.text("#tally").startswith("1 true")
    page.browser.execute_script("localStorage.clear()")
    page.reload()
    assert page.text("#tally").startswith("1 true")


def test_search_and_filters_narrow_the_list_and_typing_decides_nothing(page):
    def tails():
        return page.texts(".row .rest bdi:last-child")

    page.press("/", "alder zoe")
    assert tails() == ["French", "Lyon"] and page.text("#tally").startswith("0 true · 0 wrong · 0 skipped")
    page.press(" born in", Keys.ENTER, "a")
    assert page.texts(".row.accept .rest") == ["born_inLyon"]
    page.press("/", "nobody")
    page.find(".empty button").click()
    page.choose("relation", "born_in (2)")
    assert tails() == ["Lyon", "Osaka"]
    page.choose("kind", "drawn at random (1)")
    assert tails() == ["Osaka"] and "drawn at random" in page.texts(".tag")
    page.choose("kind", "All kinds")
    page.choose("relation", "All relations")
    page.find("[name=least]").send_keys("60")
    page.find("[name=most]").send_keys("80")
    assert tails() == ["Swahili", "Lyon"]
    page.choose("status", "Undecided")
    assert tails() == ["Swahili"]


def test_hostile_names_stay_text_and_only_web_addresses_are_links(page_of):
    labels = {WEB: HOSTILE[0]}
    page = page_of([row(name, name, WEB) for name in HOSTILE], labels=labels)
    for name in HOSTILE:
        assert page.texts(".claim h2 [title]") == [name, name, HOSTILE[0]]
        assert page.texts(".node") == [name, HOSTILE[0]]
        links = page.browser.execute_script("return [...document.links].map((link) => link.getAttribute('href'))")
        assert links == ["report.html", WEB, WEB]
        page.press("j")
    assert len(page.texts("script")) == 2 and not page.texts("img")
    assert page.browser.execute_script("return window.broken") is None


def test_the_file_reads_back_exactly_and_holds_no_formula(page_of):
    names = [*AWKWARD, *HOSTILE]
    facts = [(name, names[number - 1], names[number - 2]) for number, name in enumerate(names)]
    page = page_of([row(*fact) for fact in facts])
    page.press("r" * len(facts))
    assert not [cell for row in saved_rows(page) for cell in row.values() if cell.startswith(tuple("=+-@"))]
    read = read_local_decisions(page.downloads / "decisions.tsv", InputSettings()).to_pylist()
    assert [tuple(row[part] for part in PARTS) for row in read] == facts


def test_of_5000_items_only_those_in_view_are_drawn(page_of):
    page = page_of([row(f"person {number}", f"r{number % 200}", "x", 1 - number / 5001) for number in range(5000)])
    page.press(Keys.END, "a")
    assert page.texts(".row.accept") == [] and page.fact[0] == "person 0"
    page.press("/", "person 4999")
    assert page.texts(".row.accept .head") == ["person 4999"]
    page.press(Keys.ENTER, "/", Keys.BACKSPACE)
    assert page.text("#predictions-count") == "5,000" and 10 < len(page.texts(".row")) < 40


def test_a_run_that_lists_nothing_says_so(page_of):
    page = page_of([])
    page.press("a", "u", "j", "2")
    assert page.text(".empty") == "This run has no suspects" and not page.find("#save").is_enabled()
