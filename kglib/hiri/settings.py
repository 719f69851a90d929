"""Settings of path discovery, walks, the regressions and their fusion."""

from pydantic import Field

from kglib.config import Section

LONGEST_PATH = 6


class PathSettings(Section):
    """The keys under `paths`."""

    max_length: int = Field(default=6, ge=1, le=LONGEST_PATH)
    """The longest path type. Lengths above 3 are searched only where `work` affords them."""
    forward_only: bool = False
    """Walk edges from head to tail only, as PRA does."""
    own_relation_first: bool = True
    """Let a path begin with the relation that it predicts. The paper does not."""
    work: int = Field(default=120_000_000, ge=1)
    """The join rows that discovery may spend on each path length above 3; a shorter one gets half."""
    work_per_fact: int = Field(default=1000, ge=1)
    """A small graph spends no more than this for each of its facts."""
    group_cap: int = Field(default=12, ge=1)
    """Discovery follows this many of an entity's edges under one relation."""
    entity_cap: int = Field(default=128, ge=1)
    """Discovery follows this many of an entity's edges in all."""
    candidates: int = Field(default=450, ge=1, le=20_000)
    """The path types that discovery proposes for a relation."""
    kept: int = Field(default=200, ge=1, le=20_000)
    """The most path types that a relation keeps in each direction, once their use has been measured."""


class WalkSettings(Section):
    """The keys under `walks`."""

    edges: int = Field(default=512, ge=1)
    """One step of one path is exact up to this many edges, and samples them beyond."""
    frontier: int = Field(default=64, ge=1)
    """One step starts from at most this many entities, sampled by their probability."""
    local_edges: int = Field(default=8192, ge=1)
    """Each product of Eq. 8 is exact up to this many edges."""


class RegressionSettings(Section):
    """The keys under `regression`."""

    facts: int = Field(default=70_000, ge=1)
    """The training facts of all regressions together, shared by the square root of each relation's size.

    Beyond 250 relations, it grows with the square root of their number.
    """
    least_facts: int = Field(default=24, ge=1)
    """A relation trains on at least this many facts in each direction, if it has them."""
    most_facts: int = Field(default=6000, ge=1)
    """A relation trains on at most this many facts in each direction."""
    negatives: int = Field(default=24, ge=1)
    """The reached entities that are no answer, sampled for each training query."""
    l1: float = Field(default=0.001, ge=0)
    """λ₁ of Eq. 4."""
    l2: float = Field(default=0.001, ge=0)
    """λ₂ of Eq. 4."""
    iterations: int = Field(default=30, ge=1)
    """The most L-BFGS-B iterations of one fit."""


class FusionSettings(Section):
    """The keys under `fusion`."""

    alpha: float | None = Field(default=None, ge=0)
    """α of Eq. 12, for the hiri preset. Unset: the one that was best on validation facts."""


class HiriSettings(Section):
    """All that HiRi reads."""

    seed: int = Field(default=0, ge=0, lt=2**31)
    """Seeds every sample and split."""
    paths: PathSettings = Field(default_factory=PathSettings)
    walks: WalkSettings = Field(default_factory=WalkSettings)
    regression: RegressionSettings = Field(default_factory=RegressionSettings)
    fusion: FusionSettings = Field(default_factory=FusionSettings)
