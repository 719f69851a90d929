"""The `psl.*` settings. Imported by every command, so it imports nothing heavy."""

from typing import Literal

from pydantic import Field

from kglib.config import Section


class PslSettings(Section):
    """Grounding, solving and weight learning."""

    missing_targets: Literal["error", "skip", "false"] = "error"
    """When a rule needs an unlisted atom of a predicate that has targets: refuse, skip that ground rule, or read 0."""

    max_ground_rules: int = Field(default=200_000_000, ge=1)
    """A rule whose joins would yield more rows than this is refused before it is grounded."""

    broadcast_atoms: int = Field(default=500_000, ge=0)
    """A predicate with at most this many atoms is sent whole to every task that grounds; a larger one is split."""

    task_rules: int = Field(default=0, ge=0)
    """The ground rules of one task, at about 150 bytes each; a larger component is split. 0 chooses by itself."""

    tolerance: float = Field(default=1e-4, gt=0, lt=1)
    """Solving stops once the objective is proven to lie within this share of the optimum."""

    feasibility: float = Field(default=1e-4, gt=0, lt=1)
    """By how much a hard ground rule may be broken and still count as met."""

    max_iterations: int = Field(default=50_000, ge=0)
    """The sweeps over a component's ground rules after which its solver gives up; 0 scores the start values."""

    max_rounds: int = Field(default=1000, ge=1)
    """The consensus rounds after which the solver of a split problem gives up."""

    learning_rounds: int = Field(default=2, ge=1)
    """How often weight learning infers with its current weights and fits new ones."""

    learning_steps: int = Field(default=1000, ge=1)
    """The stochastic gradient steps of one fit, each on a batch of pairs of a true and a false atom."""

    learning_atoms: int = Field(default=100_000, ge=1)
    """Weight learning samples about this many true atoms at most, and as many false ones."""

    regularisation: float = Field(default=0.01, ge=0)
    """λ of the margin loss: how strongly learned weights are held to the written ones."""
