"""Weighs asserted facts inside a task: the stored ones of an audit, and given triples that name their sources."""

from collections import defaultdict
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kglib.arrays import Flags, Floats, Ints
from kglib.graph.adjacency import edge_positions
from kglib.graph.edge_types import backward, forward, is_backward
from kglib.graph.index import Index
from kglib.graph.wording import Edge, Wording
from kglib.kgipsl.belief import log_ratios_by_score
from kglib.kgipsl.clauses import Clause
from kglib.kgipsl.facts import Facts, distinct_rows, places_in_groups
from kglib.kgipsl.program import MinedRule, Program, Step
from kglib.kgipsl.reasons import with_reasons
from kglib.kgipsl.sources import Claims, Competition, functional_by_sources, weigh_claims
from kglib.kgipsl.weights import weights_of
from kglib.ranking.errors.objections import end_name
from kglib.ranking.evidence import Item, evidence_item
from kglib.ranking.stored import ModelView

CLAIMS = pa.field("claims", pa.list_(pa.struct({"source": pa.string(), "confidence": pa.float32()})))
USUAL_TRUST = 0.95
DOUBTED = 0.9  # a stored fact of lower probability gets the evidence against it, in place of that for it
LEAST_SECOND_ANSWER_ODDS = 0.002
NAMED_SOURCES = 4


class Assertions(NamedTuple):
    """The probability of each row's fact, and columns that take the place of the rows' own."""

    beliefs: Floats
    columns: dict[str, Any]


def weigh_assertions(
    model: ModelView,
    index: Index,
    rows: pa.Table,
    facts: Facts,
    program: Program,
    own: list[Clause],
    trust: float | None,
) -> Assertions:
    """The rows are those of `auditing.AUDIT_SCHEMA`, with or without `CLAIMS`; or verdicts with `CLAIMS`."""
    weights, is_audit = weights_of(index), "error_log_ratio" in rows.column_names
    error_share = rows["error_share"][0].as_py() if is_audit else None
    if trust is None:
        trust = 1 - error_share if error_share else USUAL_TRUST
    edges = edge_positions(index.graph, facts.heads, forward(facts.relations), facts.tails)
    if CLAIMS.name in rows.column_names:
        claims, sources = _claims_of(rows[CLAIMS.name].combine_chunks())
    else:
        claims, sources = Claims(np.arange(facts.size), np.zeros(facts.size, int), weights.confidences(edges)), [""]
    if is_audit:
        # Repeats within a source are not independent, so they count only by their logarithm.
        repeats = np.maximum(weights.mentions(edges) / np.bincount(claims.facts), 1)
        log_ratios = np.log(repeats) - rows["error_log_ratio"].to_numpy()
    else:
        log_ratios = log_ratios_by_score(model.scorer, rows, program.belief)
    relations, places = np.unique(facts.relations, return_inverse=True)
    edge_types = np.array([model.scorer.asking_edge_type(relation) for relation in relations.tolist()])[places]
    entities, answers = facts.ends(edge_types)
    queries = distinct_rows([edge_types, entities])[1]
    odds = _second_answer_odds(index, program.rules, own)[edge_types]
    odds[functional_by_sources(claims, facts.relations, queries) & (odds > 0)] = LEAST_SECOND_ANSWER_ODDS
    competition = weighed = Competition(queries, odds)
    if error_share and sources == [""]:  # the detector has counted what a second value means in this graph already
        weighed = Competition(queries, _second_answer_odds(index, [], own)[edge_types])
    beliefs, accuracies = weigh_claims(weights, facts, log_ratios, claims, weighed, trust)
    reasons = _source_items(facts.size, claims, sources, accuracies)
    if not is_audit:
        return Assertions(beliefs, with_reasons(rows, reasons))
    asked, winners = np.column_stack([entities, edge_types, answers]), _winners(index, answers, beliefs, competition)
    return Assertions(beliefs, _doubts(index, rows, asked, beliefs, winners, reasons))


def _claims_of(lists: pa.ListArray) -> tuple[Claims, list[str]]:
    """With the sources' names. A source that claims a fact twice counts once, at its higher confidence."""
    facts, flat = pc.list_parent_indices(lists).to_numpy(), lists.flatten()
    sources, confidences = pc.fill_null(flat.field("source"), ""), flat.field("confidence").to_numpy().astype(float)
    names = sorted({"", *pc.unique(sources).to_pylist()})
    numbers = pc.index_in(sources, pa.array(names)).to_numpy().astype(np.int64)
    kept = places_in_groups(distinct_rows([facts, numbers])[1], -confidences) == 0
    return Claims(facts[kept], numbers[kept], confidences[kept]), names


def _second_answer_odds(index: Index, mined: list[MinedRule], own: list[Clause]) -> Floats:
    """For each edge type, the factor on the odds of a second answer. The last two are an unknown relation's."""

    def edge_type_of(step: Step) -> int:
        relation = index.relations.find(step.relation)
        return backward(relation) if step.backward else forward(relation)

    odds = np.ones(index.graph.edge_types + 2)
    for rule in mined:
        if rule.kind == "functional":
            odds[edge_type_of(rule.subject)] = max(1 - rule.hits / rule.total, LEAST_SECOND_ANSWER_ODDS)
    for clause in own:
        if step := clause.single_answer:
            odds[edge_type_of(step)] = 0.0 if clause.hard else LEAST_SECOND_ANSWER_ODDS
    return odds


def _source_items(count: int, claims: Claims, names: list[str], accuracies: Floats) -> list[list[Item]]:
    """For each fact, an item that names its most accurate sources, if it has any with a name."""
    texts = [f"{name} (estimated {accuracy:.0%} right)" for name, accuracy in zip(names, accuracies, strict=True)]
    named = np.flatnonzero(claims.sources > 0)
    claimed_by: dict[int, list[str]] = defaultdict(list)
    for claim in named[np.lexsort((claims.sources[named], -accuracies[claims.sources[named]]))].tolist():
        claimed_by[claims.facts[claim]].append(texts[claims.sources[claim]])
    items: list[list[Item]] = [[] for _ in range(count)]
    for fact, sources in claimed_by.items():
        text = f"claimed by {', '.join(sources[:NAMED_SOURCES])}"
        if len(sources) > NAMED_SOURCES:
            text += f" ({len(sources)} sources in all)"
        items[fact].append({"signal": "sources", "text": text, "steps": []})
    return items


def _winners(index: Index, answers: Ints, beliefs: Floats, competition: Competition) -> Ints:
    """For each fact, the row of a competing one that is more probable and likely true, or -1."""
    order = places_in_groups(competition.queries, -beliefs, index.entities.keys[answers])
    best = np.empty(competition.queries.max() + 1, np.int64)
    best[competition.queries[order == 0]] = np.flatnonzero(order == 0)
    best = best[competition.queries]
    return np.where((competition.second_answer_odds < 1) & (beliefs[best] > np.maximum(beliefs, 0.5)), best, -1)


def _doubts(
    index: Index, rows: pa.Table, asked: Ints, beliefs: Floats, winners: Ints, reasons: list[list[Item]]
) -> dict[str, Any]:
    """An audit's evidence, `error_kind`, `alternative` and `replaces`. `asked` has each fact as an `Edge`."""
    doubted = beliefs < DOUBTED
    beaten, against = doubted & (winners >= 0), np.zeros(len(rows), np.bool_)
    for row, objections in zip(np.flatnonzero(doubted), rows["objections"].filter(doubted).to_pylist(), strict=True):
        if beaten[row]:  # a stored rival is the objection, and the alternative
            rival = Edge(*asked[winners[row]].tolist())
            describe = partial(_stored_rival, Edge(*asked[row].tolist()), rival, beliefs[winners[row]])
            others = [item for item in objections or [] if item["signal"] in ("wrong_kind", "opposite", "reversed")]
            objections = [evidence_item(index, "rival", describe, [rival]), *others[:1]]
        reasons[row], against[row] = [*(objections or []), *reasons[row]], bool(objections)
    by_rival = {
        "error_kind": pa.scalar("second_value"),
        "alternative": index.entities.names.take(asked[winners, 2]),
        "replaces": pc.if_else(is_backward(asked[:, 1]), "head", "tail"),
    }
    columns = {name: pc.if_else(beaten, value, _only(rows[name], doubted)) for name, value in by_rival.items()}
    in_favour = pa.table({name: _only(rows[name], ~against) for name in ("evidence", "evidence_items")})
    return columns | with_reasons(in_favour, reasons)


def _stored_rival(fact: Edge, rival: Edge, probability: float, words: Wording) -> str:
    likelier = f"a likelier {end_name(fact.edge_type)} is {words.entity(rival.target)} ({probability:.0%})"
    return f"{likelier}, which is stored too, and only one can hold for {words.chain([fact.forward()])}"


def _only(column: pa.ChunkedArray, kept: Flags) -> pa.ChunkedArray:
    """With nulls in the other rows."""
    return column.take(pa.array(np.arange(len(column)), mask=~kept))
