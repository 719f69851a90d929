"""Lays a run's findings out as the report, which has no script."""

from dataclasses import dataclass, field
from typing import Any

from kglib.report import curves, paths, selection
from kglib.report.naming import brief, retitle, titles_of
from kglib.report.selection import Rows, Tally
from kglib.report.templating import environment, written_now

THRESHOLDS = (0.8, 0.5, 0.2, 0.1)
SHOWN_RELATIONS, LISTED_RELATIONS = 15, 500


@dataclass(frozen=True)
class Findings:
    """All that the page shows. A row of predictions or suspects has a result's columns, and its `mirror` or None."""

    name: str
    graph: dict[str, Any]  # the graph's summary
    model: dict[str, Any]  # the model's summary
    metrics: dict[str, Any]  # `valid`, and `test` if there was one
    precision: float  # that the accepted predictions are to reach
    stated_missing_share: float | None
    tallies: dict[str, Tally]  # of all predictions, by relation
    predictions: Rows  # the first of those that are not implied
    implied: Rows
    audited: int  # stored facts, or about as many
    doubted: int
    suspects: Rows  # the first of the doubted
    rules: Rows
    seconds: dict[str, float]
    relations: list[str]  # all of the graph's
    labels: dict[str, str]  # of the relations, and of the entities in the rows
    coverage: list[str] = field(default_factory=list)  # sentences
    decisions: dict[str, Any] | None = None  # their numbers, and what their random sample measures
    tonight: dict[str, Any] | None = None  # the summaries of `nightly`, and examples of the changes between them
    last_night: dict[str, Any] | None = None
    changes: Rows = field(default_factory=list)
    suspect_changes: Rows = field(default_factory=list)

    @property
    def total(self) -> Tally:
        """The numbers of all predictions."""
        return selection.total(self.tallies)


def render(findings: Findings) -> str:
    """The whole page, as HTML."""
    rows = [*findings.predictions, *findings.implied, *findings.suspects, *findings.changes, *findings.suspect_changes]
    titles, templates = titles_of(selection.entities_in(rows), findings.relations, findings.labels), environment()
    templates.filters |= {
        "count": "{:,}".format,
        "signed": lambda number: f"{number:+,}".replace("-", "−"),
        "metric": "{:.3f}".format,
        "percent": percent,
        "duration": duration,
        "brief": brief,
        "label": lambda name: titles.get(name, name),
        "retitle": lambda text: retitle(text, titles),
        "drawing": lambda item: paths.draw(item, findings.labels),
        "suspect_kind": selection.suspect_kind,
        "rule_path": lambda rule: next(path for path in paths.walks(rule["steps"]) if path.start == "X"),
    }
    tested = "test" in findings.metrics
    quality = findings.metrics["test" if tested else "valid"]
    relations = sorted(quality["by_relation"].items(), key=lambda entry: (-entry[1]["triples"], entry[0]))
    counts = findings.model["reliability"], findings.model["reliability_scale"]
    cuts = curves.precision_recall(*counts)
    return templates.get_template("report.html").render(
        **vars(findings),
        written=written_now(),
        total=findings.total,
        tested=tested,
        quality=quality,
        largest_relations=relations[:SHOWN_RELATIONS],
        more_relations=relations[SHOWN_RELATIONS:LISTED_RELATIONS],
        cuts=cuts,
        marks=list(filter(None, (curves.cut_at(cuts, threshold) for threshold in THRESHOLDS))),
        points=curves.calibration(*counts),
    )


def percent(share: float) -> str:
    """With a decimal near either end, so that what is not certain never reads 0% or 100%."""
    if 0 < share < 0.001:
        return "<0.1%"
    if 0.999 < share < 1:
        return ">99.9%"
    return f"{share:.1%}" if 0 < share < 0.095 or 0.99 < share < 1 else f"{share:.0%}"


def duration(seconds: float) -> str:
    """In seconds, minutes or hours."""
    if seconds < 120:
        return f"{seconds:.1f} s"
    return f"{seconds / 60:.1f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"
