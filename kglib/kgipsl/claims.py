"""Weighs asserted facts inside a task: the stored ones of an audit, and given triples that name their sources."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kglib.arrays import Floats, Ints
from kglib.graph.edge_types import forward, is_backward
from kglib.graph.index import Index
from kglib.kgipsl.belief import UNTRAINED, Claims, Rivalry, believe, features_of, single_by_source
from kglib.kgipsl.clauses import SUMMED, Clause
from kglib.kgipsl.facts import Facts, asking_edge_types, distinct_rows, edge_positions, places_in_groups
from kglib.kgipsl.program import Program
from kglib.kgipsl.weights import weights_of

LEAST_EXCEPTION = 0.002
NAMED_SOURCES = 5


class Assertions(NamedTuple):
    beliefs: Floats
    reasons: list[list[str]]
    columns: dict[str, Any]


def weigh_assertions(
    index: Index, rows: pa.Table, facts: Facts, program: Program, own: list[Clause], trust: float
) -> Assertions | None:
    """None if the rows are mere candidates, which nobody asserts."""
    audit = "rival" in rows.column_names
    if not len(rows) or not (audit or "claims" in rows.column_names):
        return None
    weights, edge_types = weights_of(index), asking_edge_types(index.graph, facts.relations)
    ratios = features_of(weights, facts, rows["strength"].to_numpy()) @ np.array(program.belief or UNTRAINED)
    edges = edge_positions(index.graph, facts.heads, forward(facts.relations), facts.tails)
    if "claims" in rows.column_names:
        claims, names = _claims_of(rows["claims"].combine_chunks())
    else:
        claims, names = Claims(np.arange(facts.size), np.zeros(facts.size, np.int64), weights.confidences(edges)), [""]
    if audit:
        # Repeats within a source are not independent, so they count only by their logarithm.
        ratios += np.log(np.maximum(weights.mentions(edges) / np.bincount(claims.facts), 1))
    entities, answers = facts.ends(edge_types)
    queries, exceptions = distinct_rows([edge_types, entities])[1], _exceptions(index, program, own)[edge_types]
    exceptions[single_by_source(claims, facts.relations, queries) & (exceptions > LEAST_EXCEPTION)] = LEAST_EXCEPTION
    beliefs, accuracies = believe(weights, facts, ratios, claims, Rivalry(queries, exceptions), trust)
    reasons: list[list[str]] = [[] for _ in range(facts.size)]
    columns = {}
    if audit:
        others, chances = _alternatives(rows, answers, beliefs, Rivalry(queries, exceptions))
        ends = np.where(is_backward(edge_types), "head", "tail")
        for row in np.flatnonzero((others >= 0) & (beliefs < trust)).tolist():
            reasons[row].append(
                f"a likelier {ends[row]} is {index.entities.readable(others[row])} ({chances[row]:.0%})"
            )
        columns["alternative"] = index.entities.names.take(pa.array(others, mask=others < 0))
        columns["replaces"] = pa.array(ends, pa.string(), mask=others < 0)
    _name_sources(reasons, claims, names, accuracies)
    return Assertions(beliefs, reasons, columns)


def _claims_of(lists: pa.ListArray) -> tuple[Claims, list[str]]:
    """A source that claims a fact twice counts once, at its higher confidence."""
    facts, flat = pc.list_parent_indices(lists).to_numpy(), lists.flatten()
    sources, confidences = pc.fill_null(flat.field("source"), ""), flat.field("confidence").to_numpy().astype(float)
    names = sorted({"", *pc.unique(sources).to_pylist()})
    numbers = pc.index_in(sources, pa.array(names)).to_numpy().astype(np.int64)
    kept = places_in_groups(facts.astype(np.int64) << 32 | numbers, -confidences) == 0
    return Claims(facts[kept], numbers[kept], confidences[kept]), names


def _exceptions(index: Index, program: Program, own: list[Clause]) -> Floats:
    """For each edge type, the factor on the odds of a second answer."""
    exceptions, find = np.ones(index.graph.edge_types + 2), index.relations.find
    for rule in (rule for rule in program.rules if rule.kind == "functional"):
        edge_type = 2 * find(rule.subject.relation) + rule.subject.backward
        exceptions[edge_type] = max(1 - rule.hits / rule.total, LEAST_EXCEPTION)
    for clause in own:
        only, *others = clause.patterns
        if not others and only.is_sum and not clause.constants and only.coefficient == -clause.constant > 0:
            exceptions[2 * find(only.relation) + (only.head == SUMMED)] = 0.0 if clause.hard else LEAST_EXCEPTION
    return exceptions


def _alternatives(rows: pa.Table, answers: Ints, beliefs: Floats, rivalry: Rivalry) -> tuple[Ints, Floats]:
    """A stored rival that is believed more, else the answer that the path model prefers, else -1."""
    leaders = np.empty(rivalry.queries.max() + 1, np.int64)
    leading = np.flatnonzero(places_in_groups(rivalry.queries, -beliefs, answers) == 0)
    leaders[rivalry.queries[leading]] = leading
    leader = leaders[rivalry.queries]
    beaten = (rivalry.exceptions < 1) & (beliefs[leader] > beliefs)
    others = np.where(beaten, answers[leader], rows["rival"].to_numpy())
    return others, np.where(beaten, beliefs[leader], rows["rival_probability"].to_numpy())


def _name_sources(reasons: list[list[str]], claims: Claims, names: list[str], accuracies: Floats) -> None:
    texts = [f"{name} (estimated {accuracy:.0%} right)" for name, accuracy in zip(names, accuracies, strict=True)]
    order = np.flatnonzero(claims.sources > 0)
    voices: dict[int, list[str]] = {}
    for claim in order[np.argsort(-accuracies[claims.sources[order]], kind="stable")].tolist():
        voices.setdefault(claims.facts[claim], []).append(texts[claims.sources[claim]])
    for fact, own in voices.items():
        more = f" ({len(own)} sources in all)" * (len(own) > NAMED_SOURCES)
        reasons[fact].append(f"claimed by {', '.join(own[:NAMED_SOURCES])}{more}")
