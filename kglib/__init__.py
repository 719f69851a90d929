"""Knowledge-graph completion on Spark: missing and wrong facts, with probabilities and evidence."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from kglib.api import Answer, Completer, Model

__all__ = ["Answer", "Completer", "Model"]


def __getattr__(name: str) -> Any:
    """The API loads Numba, which `kglib --help` and the executors' first import should not wait for."""
    if name in __all__:
        return getattr(import_module("kglib.api"), name)
    raise AttributeError(f"module 'kglib' has no attribute {name!r}")
