"""When `nightly` retrains, what its gate refuses, and what its store keeps."""

from pydantic import Field

from kglib.config import Section


class NightlySettings(Section):
    """When a night retrains, when it is held back, and what the store keeps."""

    retrain_days: float = Field(default=7, ge=0)
    """A model this many days old is retrained. 0 retrains for every new dump."""
    retrain_change: float = Field(default=0.1, ge=0)
    """Retrain once the relations' sizes have moved by this share of the facts that the model learned from."""
    refresh_days: float = Field(default=7, ge=0)
    """No verdict is carried over for this many days. 0 judges everything afresh each night, as a new model does."""
    max_shrink: float = Field(default=0.05, ge=0, le=1)
    """The gate refuses a graph that has lost more than this share of the live graph's facts."""
    max_relation_shrink: float = Field(default=0.5, ge=0, le=1)
    """The gate refuses a graph in which a relation has lost more than this share of its facts."""
    small_relation: float = Field(default=1e-5, ge=0, le=1)
    """A relation with less than this share of the facts may come and go without a refusal or a retraining."""
    max_mrr_drop: float = Field(default=0.01, ge=0, le=1)
    """The gate refuses a new model whose MRR is this far below the live model's, beyond chance, on the same facts."""
    max_quality_loss: float = Field(default=0.2, ge=0, le=1)
    """The gate refuses a night whose MRR has lost this share of the live run's, beyond chance: a garbled dump."""
    least_change: float = Field(default=0.1, gt=0, le=1)
    """A prediction or a suspect counts as changed when its probability has moved this far."""
    track_nights: int = Field(default=90, ge=1)
    """The track record follows the facts that were listed by this many of the last runs."""
    keep: int = Field(default=7, ge=2)
    """The published runs that are kept."""
    lease_seconds: float = Field(default=120, gt=0)
    """A writer that has been silent for this long counts as dead."""
