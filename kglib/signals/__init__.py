"""The kinds of evidence for a fact, one module each. docs/architecture.md shows how to add one."""

from kglib.signals.constant_rules import ConstantRules
from kglib.signals.local import LocalWalks
from kglib.signals.paths import Paths
from kglib.signals.profiles import Profiles
from kglib.signals.signal import Reason, Signal, SignalContext
from kglib.signals.types import Types
from kglib.signals.values import Values
from kglib.signals.vectors import Vectors
from kglib.signals.words import Words

__all__ = [
    "SIGNALS",
    "ConstantRules",
    "LocalWalks",
    "Paths",
    "Profiles",
    "Reason",
    "Signal",
    "SignalContext",
    "Types",
    "Values",
    "Vectors",
    "Words",
]

SIGNALS: list[type[Signal]] = [Profiles, Paths, LocalWalks, ConstantRules, Words, Vectors, Types, Values]
"""The signals of a newly trained model, in the order in which they propose candidates. Append your own."""
