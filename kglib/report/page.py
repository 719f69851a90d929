"""Lays a run's findings out as a page. Every value passes through Jinja's escaping, so names stay text."""

from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from kglib.report import curves, paths

Rows = list[dict[str, Any]]
THRESHOLDS = (0.8, 0.5, 0.2, 0.1)
SHOWN_RELATIONS, LISTED_RELATIONS = 15, 500
LONGEST_NAME = 120


@dataclass(frozen=True)
class Findings:
    name: str
    graph: dict[str, Any]  # the graph's summary
    model: dict[str, Any]  # the model's summary
    metrics: dict[str, Any]  # `valid`, and `test` if there was one
    prediction_count: int
    predictions: Rows
    audited: int
    suspects: Rows
    rules: Rows
    seconds: dict[str, float]
    labels: dict[str, str] = field(default_factory=dict)  # of the entities and relations in the rows
    tonight: dict[str, Any] | None = None  # the summaries of `nightly`, and examples of the changes between them
    last_night: dict[str, Any] | None = None
    changes: Rows = field(default_factory=list)


def render(findings: Findings) -> str:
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
        "reasons": paths.reasons_of,
        "path": paths.path_of,
    }
    tested = "test" in findings.metrics
    quality = findings.metrics["test" if tested else "valid"]
    relations = sorted(quality["by_relation"].items(), key=lambda entry: (-entry[1]["triples"], entry[0]))
    counts = findings.model["reliability"], findings.model["reliability_scale"]
    cuts = curves.precision_recall(*counts)
    return environment.get_template("report.html").render(
        **vars(findings),
        written=f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC",
        tested=tested,
        quality=quality,
        relations=relations[:SHOWN_RELATIONS],
        more_relations=relations[SHOWN_RELATIONS:LISTED_RELATIONS],
        cuts=cuts,
        marks=list(filter(None, (curves.cut_at(cuts, threshold) for threshold in THRESHOLDS))),
        points=curves.calibration(*counts),
    )


def percent(share: float) -> str:
    return "<0.1%" if 0 < share < 0.001 else f"{share:.1%}" if 0 < share < 0.095 else f"{share:.0%}"


def duration(seconds: float) -> str:
    return (
        f"{seconds:.1f} s"
        if seconds < 120
        else f"{seconds / 60:.1f} min"
        if seconds < 7200
        else f"{seconds / 3600:.1f} h"
    )


def brief(name: str, length: int = LONGEST_NAME) -> str:
    """Keeps the end, which is what tells IRIs and Freebase properties apart."""
    return name if len(name) <= length else f"{name[: length // 4]}…{name[length // 4 + 1 - length :]}"
