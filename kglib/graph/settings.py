"""Settings of the facts that training holds out."""

from pydantic import Field

from kglib.config import Section


class HoldOutSettings(Section):
    """The keys under `holdout`."""

    share: float = Field(default=0.1, gt=0, le=0.5)
    """With no validation facts given, the share of the graph that is held out in their place."""
    facts: int = Field(default=40_000, ge=1)
    """The share shrinks so that about this many facts at most are held out."""
