"""The night's two decisions: whether to retrain, and whether to publish. Sizes are facts by relation name."""

from collections.abc import Mapping
from datetime import datetime, timedelta
from math import sqrt
from typing import Any

from kglib.store.settings import NightlySettings

Sizes = Mapping[str, int]
NAMED = 3  # the relations that a message names
# Two standard errors of a change in MRR, times the root of the queries, if a query's change has a deviation of 1/4.
CHANCE = 0.5


def reason_to_retrain(
    model: Mapping[str, Any], fingerprint: str, learned: Sizes, tonight: Sizes, now: datetime, settings: NightlySettings
) -> str | None:
    """`model` is the live model's entry in its summary, and `learned` is the graph that it was trained on."""
    if model["fingerprint"] != fingerprint:
        return "kglib or its training settings have changed"
    age = now - datetime.fromisoformat(model["trained"])
    if age >= timedelta(days=settings.retrain_days):
        return f"the model is {age / timedelta(days=1):.1f} days old"
    if new := [name for name in _not_small(tonight, settings) if name not in learned]:
        return f"the model does not know {_listed(list(map(repr, new)))}"
    moved = sum(abs(tonight.get(name, 0) - learned.get(name, 0)) for name in {*learned, *tonight})
    if moved > settings.retrain_change * sum(learned.values()):
        return f"the graph has changed by {moved / sum(learned.values()):.0%} since the model was trained"
    return None


def dump_objections(live: Mapping[str, Any], tonight: Mapping[str, Any]) -> list[str]:
    """Each is the summary of what was read. A plain file has no end marker, so a cut shows only in this way."""
    unterminated = tonight.get("unterminated")
    if not unterminated or tonight["lines"] >= live["lines"]:
        return []
    return [
        f"{unterminated[0]} ends in the middle of a line, and the dump shrank from {live['lines']:,} to "
        f"{tonight['lines']:,} lines, so it may be cut off"
    ]


def graph_objections(live: Sizes, tonight: Sizes, settings: NightlySettings) -> list[str]:
    """Why tonight's graph should not replace the live one, if it has lost much."""
    objections = []
    before, after = sum(live.values()), sum(tonight.values())
    if after < (1 - settings.max_shrink) * before:
        objections.append(f"the graph shrank from {before:,} to {after:,} facts (nightly.max_shrink)")
    lost = [
        f"{name!r} ({live[name]:,} facts, now {tonight.get(name, 0):,})"
        for name in _not_small(live, settings)
        if tonight.get(name, 0) < (1 - settings.max_relation_shrink) * live[name]
    ]
    if lost:
        objections.append(f"the graph lost all or most of {_listed(lost)} (nightly.max_relation_shrink)")
    return objections


def model_objections(tonight: Mapping[str, Any], last_night: Mapping[str, Any], settings: NightlySettings) -> list[str]:
    """Each has `mrr` and `queries`; `tonight` also has `live_mrr`, the live model's on the same queries."""
    if not tonight["queries"]:
        return []
    objections, mrr = [], tonight["mrr"]
    if mrr < tonight["live_mrr"] - settings.max_mrr_drop - CHANCE / sqrt(tonight["queries"]):
        objections.append(
            f"the new model has an MRR of {mrr:.3f} where the live one has {tonight['live_mrr']:.3f}, "
            f"on the same {tonight['queries']:,} held-out queries (nightly.max_mrr_drop)"
        )
    fewest = min(tonight["queries"], last_night["queries"])
    if fewest and mrr < (1 - settings.max_quality_loss) * last_night["mrr"] - CHANCE / sqrt(fewest):
        objections.append(
            f"MRR on held-out facts fell from {last_night['mrr']:.3f} to {mrr:.3f} (nightly.max_quality_loss)"
        )
    return objections


def _not_small(sizes: Sizes, settings: NightlySettings) -> list[str]:
    """The largest first."""
    least = settings.small_relation * sum(sizes.values())
    return sorted((name for name in sizes if sizes[name] >= least), key=lambda name: (-sizes[name], name))


def _listed(items: list[str]) -> str:
    return ", ".join(items[:NAMED]) + (f" and {len(items) - NAMED:,} more" if len(items) > NAMED else "")
