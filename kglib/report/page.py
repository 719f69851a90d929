"""Lays a run's findings out as a page. Every value passes through Jinja's escaping, so names stay text."""

from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from kglib.report import curves, paths, selection
from kglib.report.selection import Rows, Tally

THRESHOLDS = (0.8, 0.5, 0.2, 0.1)
SHOWN_RELATIONS, LISTED_RELATIONS = 15, 500
LONGEST_NAME = 120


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
    audited: int
    doubted: int  # of the audited facts
    suspects: Rows
    rules: Rows
    seconds: dict[str, float]
    labels: dict[str, str] = field(default_factory=dict)  # of the entities and relations in the rows
    tonight: dict[str, Any] | None = None  # the summaries of `nightly`, and examples of the changes between them
    last_night: dict[str, Any] | None = None
    changes: Rows = field(default_factory=list)

    @property
    def total(self) -> Tally:
        """The numbers of all predictions."""
        return selection.total(self.tallies)


def render(findings: Findings) -> str:
    """The whole page, as HTML."""
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "count": "{:,}".format,
        "signed": lambda number: f"{number:+,}".replace("-", "−"),
        "metric": "{:.3f}".format,
        "percent": percent,
        "duration": duration,
        "brief": brief,
        "label": lambda name: findings.labels.get(name, name),
        "drawing": lambda item: paths.draw(item, findings.labels),
        "rule_path": lambda rule: _rule_path(rule, findings.labels),
    }
    tested = "test" in findings.metrics
    quality = findings.metrics["test" if tested else "valid"]
    relations = sorted(quality["by_relation"].items(), key=lambda entry: (-entry[1]["triples"], entry[0]))
    counts = findings.model["reliability"], findings.model["reliability_scale"]
    cuts = curves.precision_recall(*counts)
    return environment.get_template("report.html").render(
        **vars(findings),
        written=f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC",
        total=findings.total,
        tested=tested,
        quality=quality,
        relations=relations[:SHOWN_RELATIONS],
        more_relations=relations[SHOWN_RELATIONS:LISTED_RELATIONS],
        cuts=cuts,
        marks=list(filter(None, (curves.cut_at(cuts, threshold) for threshold in THRESHOLDS))),
        points=curves.calibration(*counts),
    )


def _rule_path(rule: dict[str, Any], labels: dict[str, str]) -> paths.Path:
    steps = [step | {"relation": labels.get(step["relation"], step["relation"])} for step in rule["steps"]]
    return next(path for path in paths.walks(steps) if path.start == "X")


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


def brief(name: str, length: int = LONGEST_NAME) -> str:
    """Keeps the end, which is what tells IRIs and Freebase properties apart."""
    return name if len(name) <= length else f"{name[: length // 4]}…{name[length // 4 + 1 - length :]}"
