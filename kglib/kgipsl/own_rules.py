"""Reads the user's PSL rules as clauses over a graph's relations."""

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from kglib.errors import RuleError, did_you_mean
from kglib.kgipsl.clauses import Clause, Kind
from kglib.psl.parser import parse_rules
from kglib.psl.rules import Atom, Constant, Rule

FACT = "FACT"


def own_clauses(
    text: str, relations: Sequence[str], closed: Collection[str] = (), source: str = "joint.rules"
) -> list[Clause]:
    """A fact is written `born_in(X, Y)` or, for a relation of any name, `Fact(X, '/people/born in', Y)`."""
    spellings: dict[str, list[str]] = {}
    for name in relations:
        spellings.setdefault(name.upper(), []).append(name)
    clauses = (clause for rule in parse_rules(text, source) for clause in _clauses(rule, spellings))
    return [replace(clause, closed=frozenset(clause.relations.intersection(closed))) for clause in clauses]


def schema_clauses(rules: Sequence[tuple[str, str]], closed: Collection[str]) -> list[Clause]:
    """From the title and the text of each hard rule."""
    clauses = own_clauses("\n".join(text for _, text in rules), [], closed, "the schema")
    return [replace(clause, title=title, from_schema=True) for clause, (title, _) in zip(clauses, rules, strict=True)]


def new_relations(clauses: Sequence[Clause], relations: Sequence[str]) -> list[str]:
    """The relations that the rules conclude and the graph lacks. Any other unknown one is an error."""
    concluded = {atom.predicate for clause in clauses for atom in clause.conclusions}.difference(relations)
    for clause in clauses:
        if unknown := min(clause.relations.difference(relations, concluded), default=None):
            cure = did_you_mean(unknown, relations) or " Name it in full, as in Fact(X, '/people/person/gender', Y)."
            raise RuleError(f"The graph has no relation {unknown!r}, which {clause.title} uses.{cure}")
    return sorted(concluded)


def _clauses(rule: Rule, spellings: dict[str, list[str]]) -> Iterator[Clause]:
    """An equality makes two, one for each direction."""
    form = rule.forms[0]
    if form.filters or form.counted:
        raise RuleError(f"The rule {rule.description} has a filter or a cardinality; rules on a graph take neither.")
    facts = [_fact(summand.atom, rule, spellings) for summand in form.summands]
    numbers = [form.constant, *(summand.coefficient for summand in form.summands)]
    title, weight = f"your rule `{rule.formula()}`", math.inf if rule.weight is None else rule.weight
    for sign in (1, -1) if form.equality else (1,):
        constant, *coefficients = (sign * number for number in numbers if isinstance(number, float))
        parts = list(zip(coefficients, facts, strict=True))
        yield Clause(Kind.OWN, title, parts, constant, weight, rule.squared, form.conditions)


def _fact(atom: Atom, rule: Rule, spellings: dict[str, list[str]]) -> Atom:
    """With the relation's own name as its predicate."""
    arguments, place = atom.arguments, f"In the rule {rule.description}"
    if atom.predicate == FACT and len(arguments) == 3 and isinstance(arguments[1], Constant):
        relation = arguments[1].text
    elif len(arguments) == 2:
        written = next(piece for piece in rule.body if isinstance(piece, str) and piece.upper() == atom.predicate)
        names = spellings.setdefault(atom.predicate, [written])
        if len(names) > 1 and written not in names:
            raise RuleError(f"{place}, {written} may be {' or '.join(names)}; spell it as one is.")
        relation = written if written in names else names[0]
    else:
        raise RuleError(f"{place}, write each fact as relation(X, Y) or Fact(X, 'relation', Y).")
    if len(atom.summed) == 2:
        raise RuleError(f"{place}, a sum runs over both ends of a fact; sum over one, as in born_in(X, +Y).")
    return Atom(relation, (arguments[0], arguments[-1]))
