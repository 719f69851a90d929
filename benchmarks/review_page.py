"""The CPU time of a review page's thread in Chromium: to open it, and for one decision, move, search and save.

    python -m benchmarks.review_page [RUN/review.html]

Without a file it makes a page of 5,000 items with three paths each.
"""

import random
import tempfile
from itertools import pairwise
from pathlib import Path

import click

from kglib.report.review import render_review
from tests.browser import ReviewPage, chromium

ITEMS = 5000
HELPERS = """
const press = (key) => document.body.dispatchEvent(new KeyboardEvent("keydown", { key, bubbles: true }));
const search = document.querySelector("[name=search]");
const type = (value) => Object.assign(search, { value }).dispatchEvent(new Event("input", { bubbles: true }));
"""
ACTIONS = {  # how often, and the script for turn number `turn`
    "decide": (300, 'press("ars"[turn % 3])'),
    "move": (100, 'press("j")'),
    "search": (20, 'type("entity 123".slice(0, 9 - (turn % 10)))'),
    "save": (1, 'document.querySelector("#save").click()'),
}


def generated_page() -> str:
    """With names and labels about as long as Wikidata's."""
    draw = random.Random(0)
    entities = [f"https://example.org/entity/Q{number}" for number in range(20_000)]
    relations = [f"https://example.org/property/P{number}" for number in range(200)]

    def path(*stops: str) -> dict[str, object]:
        steps = [{"head": head, "relation": draw.choice(relations), "tail": tail} for head, tail in pairwise(stops)]
        return {"text": "a path that was right 9 times in 10", "steps": steps}

    def row(number: int) -> dict[str, object]:
        head, tail = draw.sample(entities, 2)
        return {
            **{"head": head, "relation": draw.choice(relations), "tail": tail, "probability": 1 - number / ITEMS},
            **{"implied": False, "accepted": True, "sampled": number % 4 == 3, "mirror": None},
            "evidence_items": [path(head, *draw.sample(entities, between), tail) for between in (1, 2, 2)],
        }

    labels = {name: f"The entity {number}" for number, name in enumerate(entities)}
    lists = {"predictions": list(map(row, range(ITEMS))), "suspects": []}
    return render_review("generated", lists, {"predictions": ITEMS, "suspects": 0}, labels)


@click.command(help=__doc__)
@click.argument("file", required=False, type=click.Path(exists=True, path_type=Path))
def main(file: Path | None) -> None:
    with tempfile.TemporaryDirectory() as folder, chromium() as browser:
        if file is None:
            file = Path(folder, "review.html")
            file.write_bytes(generated_page().encode())
        browser.set_script_timeout(300)
        browser.execute_cdp_cmd("Performance.enable", {"timeDomain": "threadTicks"})

        def spent() -> float:
            metrics = browser.execute_cdp_cmd("Performance.getMetrics", {})["metrics"]
            return 1000 * next(metric["value"] for metric in metrics if metric["name"] == "ThreadTime")

        page = ReviewPage(browser, file.resolve(), Path(folder))
        click.echo(f"{page.text('#tally').split(' · ')[-1]}, in {file.stat().st_size / 1e6:.1f} MB")
        click.echo(f"{'open':<8}{spent():7.1f} ms")
        for name, (turns, script) in ACTIONS.items():
            before = spent()
            # Reading a height makes the browser lay the page out.
            loop = f"for (let turn = 0; turn < {turns}; turn++) {{ {script}; document.body.offsetHeight; }}"
            browser.execute_script(HELPERS + loop)
            click.echo(f"{name:<8}{(spent() - before) / turns:7.1f} ms")


if __name__ == "__main__":
    main()
