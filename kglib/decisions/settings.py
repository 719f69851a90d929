"""Settings of decisions."""

from pydantic import Field

from kglib.config import Section


class DecisionSettings(Section):
    """The keys under `decisions`."""

    mirror_share: float = Field(default=0.75, gt=0, le=1)
    """A decision holds for a fact's mirror too if this share of both relations' facts is stored both ways."""
    examples: int = Field(default=5000, ge=0)
    """The most decisions on each list that adjust its probabilities. With 0, decisions are obeyed and teach nothing."""
