"""Probabilistic Soft Logic, on Spark or in this process; docs/rules.md is the manual.

>>> rules = parse_rules("1: Friends(A, B) & Smokes(A) -> Smokes(B) ^2 \\n 0.1: !Smokes(A) ^2")
>>> data = [Predicate("Friends", observations=friends), Predicate("Smokes", observations=known, targets=unknown)]
>>> solution = infer(ground(rules, data))
>>> solution.values("Smokes").show()

Names load on first use, so that the settings do not import Numba.

The language is in `parser`, `meaning` and `rules`. The grounder is `join` and `instances`, over any `atom_index`; the
joint stage uses it too. The solver is `solver`, `multipliers` and `sweeps`. The rest runs those over a model's data.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from kglib.psl.explaining import explain
    from kglib.psl.ground_rules import GroundRules, Penalties, pushes
    from kglib.psl.grounding import Grounding, ground
    from kglib.psl.inference import Solution, infer
    from kglib.psl.learning import learn_weights
    from kglib.psl.margin import fit_weights
    from kglib.psl.parser import parse_rules
    from kglib.psl.predicates import Predicate
    from kglib.psl.rules import Rule, format_rules, quote
    from kglib.psl.settings import PslSettings
    from kglib.psl.solver import Optimum, Report, solve

__all__ = [
    "GroundRules",
    "Grounding",
    "Optimum",
    "Penalties",
    "Predicate",
    "PslSettings",
    "Report",
    "Rule",
    "Solution",
    "explain",
    "fit_weights",
    "format_rules",
    "ground",
    "infer",
    "learn_weights",
    "parse_rules",
    "pushes",
    "quote",
    "solve",
]

_MODULES = {
    "predicates": ["Predicate"],
    "explaining": ["explain"],
    "ground_rules": ["GroundRules", "Penalties", "pushes"],
    "grounding": ["Grounding", "ground"],
    "inference": ["Solution", "infer"],
    "learning": ["learn_weights"],
    "margin": ["fit_weights"],
    "parser": ["parse_rules"],
    "rules": ["Rule", "format_rules", "quote"],
    "settings": ["PslSettings"],
    "solver": ["Optimum", "Report", "solve"],
}


def __getattr__(name: str) -> Any:
    for module, names in _MODULES.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
