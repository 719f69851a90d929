"""Settings of the shortlist, the re-ranker, probabilities and predictions."""

from pydantic import Field

from kglib.config import Section
from kglib.hiri.settings import FusionSettings, PathSettings, RegressionSettings, WalkSettings


class RankerSettings(Section):
    enabled: bool = True
    """Rank by the shortlist and the re-ranker. Off, the score is HiRi's Eq. 12."""
    constants: bool = True
    """Use rules with constants."""
    shortlist: int = Field(default=100, ge=2, le=2000)
    """The candidates that are re-ranked. A query with many known answers gets more."""
    facts: int = Field(default=120_000, ge=1)
    """The most facts, counting each direction, that the re-ranker trains on. Stored ones fill it up to a quarter."""
    negatives: int = Field(default=24, ge=2)
    """The wrong candidates kept for each of its training queries."""
    trees: int = Field(default=350, ge=0)
    """The re-ranker's trees, fewer when it has few facts to learn from. 0 keeps the shortlist's order."""
    leaves: int = Field(default=76, ge=2, le=128)
    """The most leaves of a tree."""
    learning_rate: float = Field(default=0.17, gt=0, le=1)
    """The share of each tree's step that is taken."""


class CalibrationSettings(Section):
    missing_share: float | None = Field(default=None, gt=0, le=10)
    """True facts that the graph lacks, for each one that it has. Unset: as many as the validation facts, else 0.1."""
    answerless: int = Field(default=12_000, ge=1)
    """The queries without a held-out answer that are asked to learn the rate of answers, and again to calibrate."""


class PredictSettings(Section):
    top: int = Field(default=10, ge=1, le=10_000)
    """The most answers listed for one query."""
    budget: int = Field(default=100_000, ge=1)
    """With no queries given, the (entity, relation) pairs that are asked."""
    min_probability: float = Field(default=0.1, ge=0, le=1)
    """With no queries given, the least probability that is listed."""
    precision: float = Field(default=0.9, ge=0.5, le=1)
    """The share of the `accepted` predictions that are true."""
    include: tuple[str, ...] = ()
    """With no queries given, fill the gaps of these relations only. `*` matches any text."""
    exclude: tuple[str, ...] = ()
    """With no queries given, leave the gaps of these relations alone."""
    skip_unknown: bool = False
    """Leave out, with a warning, a query that names something the graph lacks. Otherwise it is an error."""
    evidence: int = Field(default=3, ge=0, le=100)
    """The most paths and rules given as evidence for one fact."""


class ModelSettings(Section):
    """All that the model's algorithms read; `kglib.settings` adds the rest of the tree."""

    seed: int = Field(default=0, ge=0, lt=2**31)
    """Seeds every sample and split."""
    paths: PathSettings = Field(default_factory=PathSettings)
    walks: WalkSettings = Field(default_factory=WalkSettings)
    regression: RegressionSettings = Field(default_factory=RegressionSettings)
    fusion: FusionSettings = Field(default_factory=FusionSettings)
    ranker: RankerSettings = Field(default_factory=RankerSettings)
    calibration: CalibrationSettings = Field(default_factory=CalibrationSettings)
    predict: PredictSettings = Field(default_factory=PredictSettings)
