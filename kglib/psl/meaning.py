"""Turns the syntax tree of a rule into its distance: Łukasiewicz logic for clauses, linear algebra for the rest."""

import math
import operator
import re
from collections.abc import Callable
from dataclasses import replace
from itertools import chain, product
from typing import Any

from lark import Token, Tree

from kglib.psl.rules import (
    Atom,
    Cardinality,
    Coefficient,
    Comparison,
    Constant,
    Form,
    Literal,
    Operation,
    Summand,
    Term,
    Variable,
)

MAX_ALTERNATIVES = 64
UNESCAPED = {"t": "\t", "n": "\n", "r": "\r"}
COMPARISONS = {"==": "=", "!=": "!=", "~=": "!=", "-": "!=", "%": "<", "^": "<"}
ARITHMETIC: dict[str, Callable[[float, float], float]] = {
    "+": operator.add,
    "*": operator.mul,
    "/": operator.truediv,
    "@Min": min,
    "@Max": max,
}
Node = Any  # a Tree or a Token
Linear = tuple[list[Summand], Coefficient]


class Misuse(Exception):
    """A fault at a token; the parser adds the place."""

    def __init__(self, node: Node, message: str) -> None:
        super().__init__(message)
        self.token = node if isinstance(node, Token) else next(node.scan_values(lambda value: value is not None))


def forms_of(formula: Node, filters: list[Node]) -> tuple[Form, ...]:
    """The distance of a logical or arithmetic rule; one for each alternative of its filters."""
    if _kind(formula) == "relation" and formula.children[1].type == "RELATION":
        return _filtered(_arithmetic(formula), filters)
    if filters:
        raise Misuse(filters[0], "only an arithmetic rule takes a filter.")
    return (_logical(formula),)


def term_of(node: Node) -> Term:
    """A variable, a sum variable or a constant."""
    if _kind(node) == "summed":
        return Variable(str(node.children[1]), summed=True)
    if _kind(node) == "NAME":
        return Variable(str(node))
    return Constant(re.sub(r"\\(.)", lambda escape: UNESCAPED.get(escape[1], escape[1]), node[1:-1]))


def _kind(node: Node) -> str:
    return str(node.data) if isinstance(node, Tree) else node.type


def _atom(node: Node) -> Atom:
    name, *arguments = node.children
    return Atom(name.upper(), tuple(map(term_of, arguments)))


def _token(node: Node, name: str) -> Token:
    return next(node.scan_values(lambda token: token is not None and token.strip("| \t\n") == name))


def _alternatives(node: Node, negated: bool) -> list[list[Literal]]:
    """The disjunctive normal form of a formula, or of its negation."""
    kind = _kind(node)
    if kind == "negated":
        return _alternatives(node.children[0], not negated)
    if kind in ("any", "all"):
        parts = [_alternatives(child, negated) for child in node.children]
        return list(chain(*parts)) if (kind == "any") != negated else _conjoined(parts, node)
    if kind == "atom":
        if summed := _atom(node).summed:
            raise Misuse(_token(node, summed[0]), "a sum variable belongs in an arithmetic rule's atoms.")
        return [[Literal(_atom(node), negated)]]
    if kind in ("relation", "sum") and len(node.children) == 3:
        left, sign, right = node.children
        comparison = COMPARISONS.get("".join(sign.split()))
        if comparison and {_kind(left), _kind(right)} <= {"NAME", "STRING"}:
            return [[Literal(Comparison(comparison, (term_of(left), term_of(right))), negated)]]
    raise Misuse(node, "expected an atom such as Knows(A, B) or a comparison such as A != B; sums take <=, >= or =.")


def _conjoined(parts: list[list[list[Any]]], node: Node) -> list[list[Any]]:
    if math.prod(map(len, parts)) > MAX_ALTERNATIVES:
        raise Misuse(node, f"this has over {MAX_ALTERNATIVES} alternatives; split the rule.")
    return [list(chain(*choice)) for choice in product(*parts)]


def _logical(formula: Node) -> Form:
    """A clause is as far from true as its negation, a conjunction, is true."""
    if _kind(formula) in ("implies", "implied"):
        body, head = formula.children if _kind(formula) == "implies" else reversed(formula.children)
        negation = _conjoined([_alternatives(body, False), _alternatives(head, True)], formula)
    else:
        negation = _alternatives(formula, True)
    if len(negation) > 1:
        raise Misuse(formula, "a rule's body joins atoms with & and its head with |; write this as several rules.")
    summands = [
        Summand(-1.0 if literal.negated else 1.0, literal.atom, binds=not literal.negated)
        for literal in negation[0]
        if isinstance(literal.atom, Atom)
    ]
    if not summands:
        raise Misuse(formula, "the rule has no atom.")
    bound = {name for summand in summands if summand.binds for name in summand.atom.variables}
    if unbound := [name for literal in negation[0] for name in literal.atom.variables if name not in bound]:
        raise Misuse(
            _token(formula, unbound[0]),
            f"the variable {unbound[0]} is unbound; put it in an atom of the body that is not negated, "
            f"or quote it if it is a constant ('{unbound[0]}').",
        )
    conditions = tuple(literal for literal in negation[0] if isinstance(literal.atom, Comparison))
    return Form(tuple(summands), 1.0 - sum(s.binds for s in summands), logical=True, conditions=conditions)


def _combine(sign: str, left: Coefficient, right: Coefficient, node: Node) -> Coefficient:
    if sign == "/" and right == 0.0:
        raise Misuse(node, "this divides by zero.")
    if isinstance(left, float) and isinstance(right, float):
        if not abs(result := ARITHMETIC[sign](left, right)) < 1e30:
            raise Misuse(node, "this number is too large; keep coefficients below 1e30.")
        return result
    return 0.0 if sign in "*/" and left == 0.0 else Operation(sign, left, right)


def _scaled(linear: Linear, sign: str, factor: Coefficient, node: Node) -> Linear:
    summands = [replace(s, coefficient=_combine(sign, s.coefficient, factor, node)) for s in linear[0]]
    return summands, _combine(sign, linear[1], factor, node)


def _added(left: Linear, sign: str, right: Linear, node: Node) -> Linear:
    right = _scaled(right, "*", -1.0, node) if sign == "-" else right
    return left[0] + right[0], _combine("+", left[1], right[1], node)


def _multiplied(left: Linear, sign: str, right: Linear, node: Node) -> Linear:
    if not right[0]:
        return _scaled(left, sign, right[1], node)
    if left[0] or sign == "/":
        raise Misuse(node, "a rule must be linear: it can neither multiply atoms nor divide by one.")
    return _scaled(right, "*", left[1], node)


def _linear(node: Node) -> Linear:
    kind = _kind(node)
    if kind == "NUMBER":
        return [], float(node)
    if kind == "CARDINALITY":
        return [], Cardinality(node[1:-1].strip())
    if kind == "atom":
        return [Summand(1.0, _atom(node), binds=True)], 0.0
    if kind == "negative":
        return _scaled(_linear(node.children[1]), "*", -1.0, node)
    if kind == "function":
        left, right = map(_linear, node.children[1:])
        if left[0] or right[0]:
            raise Misuse(node, f"{node.children[0]} takes numbers and cardinalities, not atoms.")
        return [], _combine(str(node.children[0]), left[1], right[1], node)
    if kind not in ("sum", "product"):
        raise Misuse(node, "expected a number, an atom or a cardinality such as |B|.")
    total, sign = _linear(node.children[0]), "*"
    for child in node.children[1:]:
        if _kind(child) in ("PLUS", "MINUS", "TIMES", "DIVIDE"):
            sign = str(child)
        else:
            total, sign = (_added if kind == "sum" else _multiplied)(total, sign, _linear(child), child), "*"
    return total


def _arithmetic(formula: Node) -> Form:
    left, relation, right = formula.children
    smaller, larger = (right, left) if relation == ">=" else (left, right)
    summands, constant = _added(_linear(smaller), "-", _linear(larger), formula)
    if not summands:
        raise Misuse(formula, "the rule has no atom.")
    form = Form(tuple(summands), constant, logical=False, equality=relation == "=")
    summed = [name for summand in summands for name in summand.atom.summed]
    if name := next((name for name in summed if summed.count(name) > 1 or name in form.variables), None):
        raise Misuse(_token(formula, name), f"the sum variable {name} may stand in one place only; rename the others.")
    if name := min(form.counted.difference(summed), default=None):
        raise Misuse(_token(formula, name), f"|{name}| needs a sum variable +{name}.")
    return form


def _filtered(form: Form, filters: list[Node]) -> tuple[Form, ...]:
    """As in reference PSL, each alternative of a filter makes a rule of its own."""
    summed = [name for summand in form.summands for name in summand.atom.summed]
    parts = []
    for clause in filters:
        variable, formula = clause.children
        if variable not in summed:
            raise Misuse(variable, f"a filter needs a sum variable +{variable}.")
        alternatives = _alternatives(formula, False)
        used = [name for literal in chain(*alternatives) for name in literal.atom.variables]
        if name := next((name for name in used if name != variable and name not in form.variables), None):
            raise Misuse(_token(formula, name), f"the variable {name} is unbound; use {variable} or one of the rule's.")
        parts.append([[(str(variable), literal) for literal in literals] for literals in alternatives])
    choices = _conjoined(parts, filters[0]) if filters else [[]]
    return tuple(replace(form, filters=tuple(choice)) for choice in choices)
