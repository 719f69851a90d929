"""Probabilistic Soft Logic, on Spark or in this process; docs/rules.md is the manual.

>>> rules = parse_rules("1: Friends(A, B) & Smokes(A) -> Smokes(B) ^2 \\n 0.1: !Smokes(A) ^2")
>>> data = [Predicate("Friends", observations=friends), Predicate("Smokes", observations=known, targets=unknown)]
>>> solution = infer(ground(rules, data))
>>> solution.values("Smokes").show()

Names load on first use, so that the settings do not import Numba.

The language is in `parser`, `meaning` and `rules`. The grounder is `join` and `instances`, over any `atom_index`; the
joint stage uses it too. The solver is `solver`, `multipliers` and `sweeps`. The rest runs those over a model's data.
"""

# ruff: noqa: F401 (the imports are for type checkers)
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

_MODULES = {
    "explaining": ["explain"],
    "ground_rules": ["GroundRules", "Penalties", "pushes"],
    "grounding": ["Grounding", "ground"],
    "inference": ["Solution", "infer"],
    "learning": ["learn_weights"],
    "margin": ["fit_weights"],
    "parser": ["parse_rules"],
    "predicates": ["Predicate"],
    "rules": ["Rule", "format_rules", "quote"],
    "settings": ["PslSettings"],
    "solver": ["Optimum", "Report", "solve"],
}
_MODULE_OF = {name: module for module, names in _MODULES.items() for name in names}
__all__ = list(_MODULE_OF)


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULE_OF[name]}"), name)
