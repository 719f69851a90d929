"""Writes the review page. Its items travel as JSON, which the script puts into the page as text, never as markup."""

import base64
import hashlib
import json
from collections.abc import Mapping
from importlib.resources import files
from typing import Any

import pyarrow as pa

from kglib.columns import PARTS
from kglib.io.tables import text_cells
from kglib.report import paths
from kglib.report.naming import brief, retitle, titles_of
from kglib.report.review_order import ListName
from kglib.report.selection import Rows, entities_in, relations_in, suspect_kind
from kglib.report.templating import environment, written_now

SCRIPTS = files("kglib") / "report" / "templates" / "review"
LONGEST_TITLE, LONGEST_SENTENCE = 200, 1000


def render_review(
    name: str, lists: Mapping[ListName, Rows], sizes: Mapping[ListName, int], labels: Mapping[str, str]
) -> str:
    """The page for some rows of each list, which have `sampled` and `mirror`. `sizes` counts the whole lists."""
    rows = [row for own in lists.values() for row in own]
    entities, relations = entities_in(rows), relations_in(rows)
    titles, names = titles_of(entities, relations, labels), sorted({*entities, *relations})
    numbers = {name: number for number, name in enumerate(names)}
    cells = text_cells(pa.array(names, pa.string()), "tsv", guard_formulas=True).to_pylist()
    items = [_item(row, list_name, numbers, labels, titles) for list_name, own in lists.items() for row in own]
    facts = [[row[part] for part in PARTS] for row in rows]
    data = {
        # The browser keeps decisions under this id, by the items' positions.
        "id": hashlib.sha256(json.dumps([name, facts]).encode()).hexdigest()[:24],
        "sizes": sizes,
        "names": [
            _name(name, brief(titles.get(name, name), LONGEST_TITLE), cell)
            for name, cell in zip(names, cells, strict=True)
        ],
        "items": items,
    }
    templates = environment()
    templates.policies["json.dumps_kwargs"] = {"ensure_ascii": False, "separators": (",", ":")}
    parts = "\n".join((SCRIPTS / f"{part}.js").read_text("utf-8") for part in ("progress", "drawing", "actions"))
    # If a page from a file asks for its storage before its first frame, Chromium may give it one that keeps nothing.
    script = f"requestAnimationFrame(() => requestAnimationFrame(() => {{\n{parts}\n}}));"
    script_hash = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    return templates.get_template("review.html").render(
        name=name, written=written_now(), data=data, script=script, script_hash=script_hash
    )


def _name(name: str, title: str, cell: str) -> dict[str, str]:
    """With what the page shows of it, and what `decisions.tsv` holds, where those differ from it."""
    return {"name": name} | {key: text for key, text in (("title", title), ("cell", cell)) if text != name}


def _item(
    row: dict[str, Any],
    list_name: ListName,
    numbers: Mapping[str, int],
    labels: Mapping[str, str],
    titles: Mapping[str, str],
) -> dict[str, Any]:
    def reason(evidence: Mapping[str, Any]) -> dict[str, Any]:
        drawing = paths.draw(evidence, labels)
        before, after = (brief(retitle(text, titles), LONGEST_SENTENCE) for text in (drawing.before, drawing.after))
        drawn = [
            [numbers[path.start], [[numbers[step.relation], step.backward, numbers[step.stop]] for step in path.steps]]
            for path in drawing.paths
        ]
        return {"before": before, "paths": drawn, "after": after}

    item = {
        "list": list_name,
        "fact": [numbers[row[part]] for part in PARTS],
        "probability": row["probability"],
        "kind": suspect_kind(row) if list_name == "suspects" else _prediction_kind(row),
        "sampled": row["sampled"],
        "evidence": list(map(reason, row["evidence_items"] or [])),
    }
    if row["mirror"]:
        item["mirror"] = [numbers[row["mirror"][part]] for part in PARTS]
    if row.get("alternative"):
        item["alternative"] = [row["replaces"], numbers[row["alternative"]]]
    return item


def _prediction_kind(row: Mapping[str, Any]) -> str:
    if row["implied"]:
        return "implied by stored facts"
    return "safe to load" if row["accepted"] else "needs a decision"
