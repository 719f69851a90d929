"""Settings of joint inference."""

from pydantic import Field

from kglib.config import Section
from kglib.io.readers.settings import InputSettings
from kglib.psl.settings import PslSettings
from kglib.ranking.settings import ModelSettings


class SamplingSettings(Section):
    """The sample of stored facts around the candidates."""

    enabled: bool = True
    """Ground mined path rules on a sample of the stored facts. Constraints and your own rules always see all."""
    neighbours: int = Field(default=1, ge=1, le=64)
    """The most important facts that are kept of each relation of a candidate's entity."""
    walks: int = Field(default=1, ge=0, le=1000)
    """The Metropolis walks from each of a candidate's entities."""
    steps: int = Field(default=4, ge=1, le=1000)
    """The most proposals of one walk."""
    core: float = Field(default=0.99, ge=0, le=1)
    """A walk stops at an entity that has an edge heavier than this share of all edges."""


class LearningSettings(Section):
    """How much the stage's training asks of the model."""

    queries: int = Field(default=6000, ge=0)
    """The most gaps that are filled without the held-out facts, to learn the rules' weights."""
    facts: int = Field(default=5000, ge=0)
    """The most held-out facts that are judged, each beside a wrong one, to learn the thresholds of `plausible`."""
    path_rules: int = Field(default=3, ge=0, le=50)
    """The path rules that are tried for each relation."""
    own_weights: bool = False
    """Learn the weights of your own weighted rules too, starting from those that you wrote."""


class JointSettings(Section):
    """The `joint.*` settings."""

    enabled: bool = True
    """Judge candidates together. Off, no rule moves a probability, and training learns no rules or thresholds."""
    rules: str = ""
    """The text of your own rules, in PSL; `--rules FILE` sets it."""
    trust: float | None = Field(default=None, gt=0, lt=1)
    """The share of stored facts that `audit` expects to be true. Unset: as the error detector estimated it in
    training, else 0.95. Named sources start from it and get their own."""
    closed: tuple[str, ...] = ()
    """The relations that are complete, so that a fact which they lack is false. `*` matches any text."""
    block: int = Field(default=250_000, ge=1)
    """The candidates of one task. More are spread over tasks, with the same result."""
    max_rows: int = Field(default=30_000_000, ge=1)
    """The rows that one of your rules may join in one task before it is refused."""
    sampling: SamplingSettings = Field(default_factory=SamplingSettings)
    learning: LearningSettings = Field(default_factory=LearningSettings)


class StageSettings(ModelSettings):
    """All that the joint stage reads; `kglib.settings` adds the rest of the tree."""

    input: InputSettings = Field(default_factory=InputSettings)
    joint: JointSettings = Field(default_factory=JointSettings)
    psl: PslSettings = Field(default_factory=PslSettings)
