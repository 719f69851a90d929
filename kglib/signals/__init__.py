"""The kinds of evidence for a fact, one module each. docs/architecture.md shows how to add one."""

from kglib.signals.constant_rules import ConstantRules
from kglib.signals.local import LocalWalks
from kglib.signals.paths import Paths
from kglib.signals.profiles import Profiles
from kglib.signals.signal import Reason, Signal, SignalContext

__all__ = ["SIGNALS", "ConstantRules", "LocalWalks", "Paths", "Profiles", "Reason", "Signal", "SignalContext"]

SIGNALS: list[type[Signal]] = [Profiles, Paths, LocalWalks, ConstantRules]
"""The signals of a newly trained model, in the order in which they propose candidates. Append your own."""
