"""Moved."""

from kglib.failures import describe_failure

__all__ = ["describe_failure"]
