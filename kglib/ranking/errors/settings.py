"""Settings of the error detector."""

from pydantic import Field

from kglib.config import Section


class DetectorSettings(Section):
    """How much the error detector of `audit` learns from."""

    facts: int = Field(default=6000, ge=0)
    """The most stored facts that it learns from, each beside a planted error. With 0, `audit` goes by score alone."""


class SuspectSettings(Section):
    """How `run` and `nightly` look for wrong facts."""

    budget: int | None = Field(default=None, ge=1)
    """About the most stored facts that are judged, drawn by a hash of their names. Unset: all."""
