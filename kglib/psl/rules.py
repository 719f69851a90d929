"""Parsed rules. Logical or arithmetic, each says that a linear form of atoms, its distance, is at most or exactly 0."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace

from kglib.errors import RuleError, did_you_mean

ESCAPES = {"\\": "\\\\", "'": "\\'", "\t": "\\t", "\n": "\\n", "\r": "\\r"}


@dataclass(frozen=True)
class Variable:
    """A variable of a rule; `+B` is summed."""

    name: str
    summed: bool = False


@dataclass(frozen=True)
class Constant:
    """A quoted argument."""

    text: str


Term = Variable | Constant


@dataclass(frozen=True)
class Atom:
    """A predicate with its arguments, such as `Knows(A, 'Bob')`."""

    predicate: str
    """In upper case, as predicate names ignore case."""
    arguments: tuple[Term, ...]

    @property
    def variables(self) -> list[str]:
        """The names of the variables that are not summed over."""
        return list(dict.fromkeys(t.name for t in self.arguments if isinstance(t, Variable) and not t.summed))

    @property
    def summed(self) -> list[str]:
        """The names of the variables that are summed over."""
        return [term.name for term in self.arguments if isinstance(term, Variable) and term.summed]

    @property
    def terms(self) -> tuple[Term, ...]:
        """The arguments, with each sum variable as a plain one."""
        return tuple(Variable(term.name) if isinstance(term, Variable) else term for term in self.arguments)


@dataclass(frozen=True)
class Comparison:
    """A test of two constants, such as `A != B`."""

    operator: str
    """`=`, `!=` or `<`."""
    arguments: tuple[Term, ...]

    @property
    def variables(self) -> list[str]:
        """The names of its variables."""
        return [term.name for term in self.arguments if isinstance(term, Variable)]


@dataclass(frozen=True)
class Literal:
    """An atom or a comparison, or the negation of one."""

    atom: Atom | Comparison
    negated: bool = False


@dataclass(frozen=True)
class Cardinality:
    """`|B|`: how many constants a sum variable takes."""

    variable: str


@dataclass(frozen=True)
class Operation:
    """Arithmetic on cardinalities, which only grounding can work out."""

    operator: str
    """`+`, `*`, `/`, `@Min` or `@Max`."""
    left: Coefficient
    right: Coefficient


Coefficient = float | Cardinality | Operation


@dataclass(frozen=True)
class Summand:
    """An atom's part in a rule's distance."""

    coefficient: Coefficient
    atom: Atom
    binds: bool
    """Whether the rule is grounded over this atom's listed instances, as against merely looking the atom up."""


@dataclass(frozen=True)
class Form:
    """The distance of a rule: `constant` plus its summands, wherever all `conditions` hold."""

    summands: tuple[Summand, ...]
    constant: Coefficient
    logical: bool
    equality: bool = False
    conditions: tuple[Literal, ...] = ()
    filters: tuple[tuple[str, Literal], ...] = ()
    """Each sum variable with a literal that its values must satisfy."""

    @property
    def variables(self) -> list[str]:
        """The names of the variables that are not summed over."""
        return list(dict.fromkeys(name for summand in self.summands for name in summand.atom.variables))

    @property
    def counted(self) -> set[str]:
        """The variables whose cardinality is taken."""
        return _counted(self.constant).union(*(_counted(summand.coefficient) for summand in self.summands))

    @property
    def constants(self) -> set[Constant]:
        """Those of its atoms, conditions and filters."""
        tests = [*self.conditions, *(literal for _, literal in self.filters)]
        atoms = [part.atom for part in self.summands] + [test.atom for test in tests]
        return {term for atom in atoms for term in atom.arguments if isinstance(term, Constant)}

    @property
    def atoms(self) -> list[Atom]:
        """Those of the summands, then those of the filters."""
        filtering = [literal.atom for _, literal in self.filters if isinstance(literal.atom, Atom)]
        return [summand.atom for summand in self.summands] + filtering


def _counted(coefficient: Coefficient) -> set[str]:
    if isinstance(coefficient, Operation):
        return _counted(coefficient.left) | _counted(coefficient.right)
    return {coefficient.variable} if isinstance(coefficient, Cardinality) else set()


@dataclass(frozen=True)
class Rule:
    """One rule; `str()` gives it back in the rule language."""

    weight: float | None
    """None for a hard rule."""
    squared: bool
    forms: tuple[Form, ...]
    """One, or one for each alternative of a filter with `|`."""
    body: tuple[str | Variable, ...] = field(compare=False)
    """The text between the weight and the exponent, in pieces, so that constants can take the variables' places."""
    filters: str = field(compare=False)
    origin: str = field(compare=False)
    """Where it was written, for messages."""

    def with_weight(self, weight: float) -> Rule:
        """The same rule with another weight. A hard rule stays hard."""
        return self if self.weight is None else replace(self, weight=float(weight))

    def __str__(self) -> str:
        exponent = " ^2" if self.squared else ""
        text = f"{self.formula()} ." if self.weight is None else f"{self.weight!r}: {self.formula()}{exponent}"
        return f"{text} {self.filters}".rstrip()

    def formula(self, bindings: Mapping[str, str] | None = None) -> str:
        """The text between the weight and the exponent; with `bindings`, that of a ground rule."""
        shown = {name: quote(text) for name, text in (bindings or {}).items()}
        return "".join(piece if isinstance(piece, str) else shown.get(piece.name, piece.name) for piece in self.body)

    @property
    def description(self) -> str:
        """The rule and its place, for messages."""
        return f"`{self}` ({self.origin})"


def check_rules(rules: Iterable[Rule], arities: Mapping[str, int], with_targets: Collection[str] = ()) -> None:
    """Refuse unknown predicates, wrong arities and filters on targets. Names are in upper case."""
    for rule, form in ((own, form) for own in rules for form in own.forms):
        for place, atom in enumerate(form.atoms):
            name, count = atom.predicate, len(atom.arguments)
            if name not in arities:
                cure = did_you_mean(name, arities) or " Declare it among the model's predicates."
                raise RuleError(f"The rule {rule.description} uses the unknown predicate {name}.{cure}")
            if count != arities[name]:
                raise RuleError(
                    f"The rule {rule.description} gives {name} {count} argument(s), but its arity is {arities[name]}."
                )
            if place >= len(form.summands) and name in with_targets:
                raise RuleError(f"The rule {rule.description} filters on {name}; a filter cannot use targets.")


def format_rules(rules: Iterable[Rule]) -> str:
    """The text of a .psl file."""
    return "".join(f"{rule}\n" for rule in rules)


def quote(text: str) -> str:
    """Any text as a constant of the rule language."""
    return "'" + text.translate(str.maketrans(ESCAPES)) + "'"


def format_atom(predicate: str, arguments: Iterable[str | None]) -> str:
    """A ground atom in the rule language, with `?` for an argument that could not be read."""
    return f"{predicate}({', '.join('?' if text is None else quote(text) for text in arguments)})"
