"""Settings of the shortlist, the re-ranker, probabilities and predictions."""

from pydantic import Field

from kglib.config import Section
from kglib.hiri.settings import HiriSettings


class RankerSettings(Section):
    """The keys under `ranker`."""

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
    """The keys under `calibration`."""

    missing_share: float | None = Field(default=None, gt=0, le=10)
    """True facts that the graph lacks, for each one that it has. Unset: estimated from the graph, by relation."""
    answerless: int = Field(default=12_000, ge=1)
    """The queries without a held-out answer that teach the re-ranker how many answers a query lacks."""
    queries: int = Field(default=24_000, ge=1)
    """The queries whose absent answers are sampled to fit the probabilities."""
    facts: int = Field(default=16_000, ge=1)
    """The stored facts that are hidden, one at a time, to fit the probabilities."""


class PredictSettings(Section):
    """The keys under `predict`."""

    top: int = Field(default=10, ge=1, le=10_000)
    """The most answers listed for one query."""
    likely: int = Field(default=1000, ge=0, le=10_000)
    """With no queries given, answers of probability one half or more are listed beyond `top`, up to this many."""
    budget: int | None = Field(default=None, ge=1)
    """With no queries given, the most (entity, relation) pairs that are asked. Unset: all that are plausible."""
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


class ModelSettings(HiriSettings):
    """All that the model's algorithms read; `kglib.settings` adds the rest of the tree."""

    ranker: RankerSettings = Field(default_factory=RankerSettings)
    calibration: CalibrationSettings = Field(default_factory=CalibrationSettings)
    predict: PredictSettings = Field(default_factory=PredictSettings)
