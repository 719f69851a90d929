"""Decides whether tonight's list may carry verdicts over from the live run's."""

from datetime import datetime, timedelta
from typing import Any

from kglib.nightly.draft import CHECKPOINTS
from kglib.nightly.request import Published
from kglib.store.settings import NightlySettings
from kglib.workflows.carrying import EarlierList
from kglib.workflows.checkpoints import Checkpoints


def earlier_list(
    live: Published | None, name: str, summary: dict[str, Any], settings: NightlySettings
) -> EarlierList | None:
    """The live run's list of this name; None if all must be judged afresh. `summary` is tonight's so far."""
    entry = live.summary.get(name, {}) if live else {}
    if not live or CHECKPOINTS not in entry:
        return None
    has_same_model = live.summary["model"]["part"] == summary["model"]["part"]
    has_same_settings = live.summary["fingerprints"]["settings"] == summary["fingerprints"]["settings"]
    age = datetime.fromisoformat(summary["started"]) - datetime.fromisoformat(entry["refreshed"])
    if not has_same_model or not has_same_settings or age >= timedelta(days=settings.refresh_days):
        return None
    return EarlierList.open(Checkpoints(live.run.folder / entry[CHECKPOINTS]))
