"""The `psl` job from Python."""

from kglib.workflows.psl import solve_model

__all__ = ["solve_model"]
