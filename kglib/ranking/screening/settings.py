"""Settings of the screens."""

from pydantic import Field

from kglib.config import Section


class ScreenSettings(Section):
    """The keys under `screen`."""

    recall: float = Field(default=0.96, ge=0.5, le=1)
    """The least share of the likely gaps and of the doubtful facts that reach the full model. 1 passes everything."""
    sample: int = Field(default=20_000, ge=100)
    """A screen learns from the full model's verdicts on this many gaps or facts, or on more in a very large graph."""
