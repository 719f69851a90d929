"""Proposes a schema: the constraints that nearly all of a relation's facts obey, written as Turtle."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple
from urllib.parse import quote

import numpy as np
import pyoxigraph as oxigraph

from kglib.graph.adjacency import edge_positions
from kglib.graph.edge_types import backward, forward, inverse, is_backward, relation_of
from kglib.graph.sampling import all_edges, sample_edges
from kglib.schema.axioms import PREFIXES, is_blank
from kglib.schema.checks import Context
from kglib.schema.cycles import StrongComponents

LEAST_SHARE = 0.97  # of the cases that a constraint must hold for
LEAST_CASES = 20
MOST_CLASSES = 4  # at one end of a relation
SAMPLED_FACTS = 10_000  # from which those are chosen
MOST_ANSWERS = 3
FULL_SHARE = 0.3  # a maximum above one is a rule, and no accident, only if so many entities reach it
CHAINS = "urn:kglib:chains-of-"
HEADER = (
    "# Constraints that nearly all stored facts obey. Delete those that are accidents, then give this as --schema.\n"
)


class Constraint(NamedTuple):
    """Some statements, and what speaks for them."""

    turtle: str
    comment: str
    classes: tuple[str, ...] = ()  # those that it names


def mine_constraints(context: Context, relation: int, seed: int) -> list[Constraint]:
    """Those of one relation: the types of its ends, its cardinality, its direction, and no cycles."""
    if forward(relation) == context.types.edge_type:
        return []
    edge_types = forward(relation), backward(relation)
    return [
        *(found for edge_type in edge_types[::-1] for found in _end_types(context, edge_type, seed)),
        *(found for edge_type in edge_types for found in _cardinality(context, edge_type)),
        *_direction(context, forward(relation)),
    ]


def as_turtle(relations: Iterable[tuple[str, list[Constraint]]]) -> str:
    """A document, from each relation's readable name and constraints."""
    lines = [HEADER, *(f"@prefix {prefix} <{namespace}> ." for namespace, prefix in PREFIXES.items())]
    for name, constraints in relations:
        if constraints:
            lines += ["", f"# {name}", *(f"{found.turtle} .  # {found.comment}" for found in constraints)]
    return "\n".join(lines) + "\n"


def iri(name: str) -> str:
    """A name that is no web address becomes a relative IRI, which reads back as the name."""
    if "://" in name:
        try:
            return str(oxigraph.NamedNode(name))
        except ValueError:
            pass
    is_plain_path = "//" not in name and not {".", ".."} & set(name.split("/"))
    return f"<{quote(name, safe='/' if is_plain_path else '')}>"


def _property(context: Context, edge_type: int) -> str:
    return iri(context.index.relations.names[relation_of(edge_type)])


def _holds(cases: int, exceptions: int) -> bool:
    return cases >= LEAST_CASES and cases - exceptions >= LEAST_SHARE * cases


def _record(cases: int, exceptions: int, noun: str) -> str:
    return f"holds for {cases - exceptions:,} of {cases:,} {noun}"


def _end_types(context: Context, edge_type: int, seed: int) -> Iterator[Constraint]:
    """The fewest classes that cover the typed targets, each chosen for covering most of the rest."""
    index, types = context.index, context.types
    _, targets = sample_edges(index.graph, edge_type, SAMPLED_FACTS, index.random(seed, edge_type, "types"))
    rows, own = types.of(targets)
    cases, chosen = len(np.unique(rows)), list[str]()
    while len(rows) and len(chosen) < MOST_CLASSES and not _holds(cases, len(np.unique(rows))):
        found, counts = np.unique(own, return_counts=True)
        best = min(found[counts == counts.max()].tolist(), key=types.name)
        chosen.append(types.name(best))
        uncovered = ~np.isin(rows, rows[own == best])
        rows, own = rows[uncovered], own[uncovered]
    if _holds(cases, exceptions := len(np.unique(rows))) and not any(map(is_blank, chosen)):
        classes = iri(chosen[0]) if len(chosen) == 1 else f"[ owl:unionOf ({' '.join(map(iri, chosen))}) ]"
        term, end = ("rdfs:domain", "head") if is_backward(edge_type) else ("rdfs:range", "tail")
        noun = f"{'sampled ' if len(targets) == SAMPLED_FACTS else ''}facts with a typed {end}"
        comment = f"{' or '.join(map(context.class_text, chosen))}: {_record(cases, exceptions, noun)}"
        yield Constraint(f"{_property(context, edge_type)} {term} {classes}", comment, tuple(chosen))


def _cardinality(context: Context, edge_type: int) -> Iterator[Constraint]:
    degrees, name = context.index.graph.degrees(edge_type), _property(context, edge_type)
    for limit in range(1, MOST_ANSWERS + 1):
        if _holds(len(degrees), exceptions := int((degrees > limit).sum())):
            comment = _record(len(degrees), exceptions, "tails" if is_backward(edge_type) else "heads")
            if limit == 1:
                yield Constraint(
                    f"{name} a owl:{'Inverse' if is_backward(edge_type) else ''}FunctionalProperty", comment
                )
            elif (degrees == limit).mean() >= FULL_SHARE:
                target, path = (
                    ("Objects", f"[ sh:inversePath {name} ]") if is_backward(edge_type) else ("Subjects", name)
                )
                shape = f"[] sh:target{target}Of {name} ; sh:property [ sh:path {path} ; sh:maxCount {limit} ]"
                yield Constraint(shape, comment)
            return


def _direction(context: Context, edge_type: int) -> Iterator[Constraint]:
    index, graph, name = context.index, context.index.graph, _property(context, edge_type)
    twin = index.twin(edge_type)
    if twin.edge_type >= 0 and relation_of(twin.edge_type) >= relation_of(edge_type):
        is_own = twin.edge_type == inverse(edge_type)
        axiom = "a owl:SymmetricProperty" if is_own else f"owl:inverseOf {_property(context, twin.edge_type)}"
        yield Constraint(f"{name} {axiom}", f"{twin.share:.1%} of the facts are stored both ways")
    # Only a relation with entities at both ends could have a loop or a cycle.
    if len(np.intersect1d(graph.members(edge_type), graph.members(inverse(edge_type)), True)) < LEAST_CASES:
        return
    facts, loops, mirrored, on_cycles = int(graph.edge_counts[edge_type]), 0, 0, 0
    for heads, tails in all_edges(graph, edge_type):
        loops += int((heads == tails).sum())
        mirrored += int((edge_positions(graph, tails, edge_type, heads) >= 0).sum())
    if not _holds(facts, mirrored):
        if _holds(facts, loops):
            yield Constraint(f"{name} a owl:IrreflexiveProperty", _record(facts, loops, "facts"))
        return
    yield Constraint(f"{name} a owl:AsymmetricProperty", _record(facts, mirrored, "facts"))
    components = StrongComponents(index, [edge_type])
    for heads, tails in all_edges(graph, edge_type):
        on_cycles += int(components.shared(heads, tails).sum())
    if _holds(facts, on_cycles):
        # OWL has no word for it. The relation itself is not made transitive, which would entail new facts.
        chains = f"<{CHAINS}{quote(index.relations.names[relation_of(edge_type)], safe='')}>"
        statements = f"{name} rdfs:subPropertyOf {chains} . {chains} a owl:TransitiveProperty, owl:IrreflexiveProperty"
        yield Constraint(statements, f"no cycles: {_record(facts, on_cycles, 'facts')}")
