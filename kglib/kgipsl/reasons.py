"""Puts the causes of a fact's value into words, in front of its other evidence. Arrow does it a column at a time."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kglib.arrays import Ints, starts_of
from kglib.columns import PARTS
from kglib.graph.index import Dictionary
from kglib.graph.wording import LONGEST_TEXT, shorten
from kglib.kgipsl.causes import NOT_STORED, Causes, Verb
from kglib.kgipsl.facts import Facts, distinct_rows, places_among, places_in_groups
from kglib.kgipsl.rule_set import RuleSet
from kglib.ranking.evidence import EVIDENCE_ITEM, SEPARATOR

MOST_RULES = 2
# A text that is too long is written again with shorter names, and with fewer of its facts.
BREVITIES = ((None, 3), (24, 3), (24, 2), (24, 1), (16, 1))
VERBS = pa.array([verb.name.lower().replace("_", " ") for verb in Verb])
STATUSES = pa.array(["not stored", "stored", *(f"{percentage}%" for percentage in range(101))])  # from NOT_STORED


def rule_items(rules: RuleSet, causes: Causes, facts: Facts) -> pa.ListArray:
    """For each of the facts, an evidence item for each clause that overruled or moved it, the strongest first."""
    causes = causes.take(np.argsort(-causes.strengths, kind="stable"))
    causes = causes.take(distinct_rows([*causes.facts, causes.clauses])[0])
    distinct, places = facts.distinct()
    subjects = places_among(causes.facts, distinct)
    kept = np.flatnonzero((subjects >= 0) & (places_in_groups(subjects, -causes.strengths) < MOST_RULES))
    kept = kept[np.lexsort((-causes.strengths[kept], subjects[kept]))]
    causes, names = causes.take(kept), rules.open_index().entities.names
    is_cited = causes.cited[:, :, 1] >= 0
    heads, relations, tails, _ = causes.cited[is_cited].T
    parts = names.take(heads), pa.array(rules.relations, pa.string()).take(relations), names.take(tails)
    steps = _lists(is_cited.sum(axis=1), pa.StructArray.from_arrays(parts, PARTS))
    fields = {"signal": pa.repeat("rule", len(kept)), "text": _texts(rules, causes), "steps": steps}
    items = pa.StructArray.from_arrays(list(fields.values()), list(fields)).cast(EVIDENCE_ITEM)
    return _lists(np.bincount(subjects[kept], minlength=distinct.size), items).take(places)


def _texts(rules: RuleSet, causes: Causes) -> pa.Array:
    pending, places, parts = np.arange(len(causes.clauses)), [], []
    for limit, count in BREVITIES:
        openings, endings = _sentences(rules, causes.take(pending), limit, count)
        texts = _joined(openings, endings)
        fits = pc.utf8_length(texts).to_numpy() <= LONGEST_TEXT
        places.append(pending[fits])
        parts.append(texts.filter(fits))
        pending, openings, endings = pending[~fits], openings.filter(~fits), endings.filter(~fits)
        if not len(pending):
            break
    pairs = zip(openings.to_pylist(), endings.to_pylist(), strict=True)
    cut = [f"{opening[: LONGEST_TEXT - len(ending) - 1]}…{ending}" for opening, ending in pairs]
    return pa.concat_arrays([*parts, pa.array(cut, pa.string())]).take(np.argsort(np.concatenate([*places, pending])))


def _sentences(rules: RuleSet, causes: Causes, limit: int | None, count: int) -> tuple[pa.Array, pa.Array]:
    """What each rule did, and to whom and given what; with up to `count` facts, and names of up to `limit` letters."""
    index = rules.open_index()

    def title_of(number: int) -> str:
        title = rules.clauses[number].title
        for relation in sorted(rules.clauses[number].relations, key=lambda name: (-len(name), name)):
            title = title.replace(relation, shorten(relation, limit))
        return title

    def relation_of(number: int) -> str:
        is_stored = number < len(index.relations)
        return shorten(index.relations.readable(number) if is_stored else rules.relations[number], limit)

    is_cited = causes.cited[:, :count, 1] >= 0
    heads, relations, tails, statuses = causes.cited[:, :count][is_cited].T
    head, tail = (_labels(index.entities, ends, limit) for ends in (heads, tails))
    status = STATUSES.take(statuses - NOT_STORED)
    facts = _joined(head, " —", _each(relation_of, relations), "→ ", tail, " (", status, ")")
    given = pc.binary_join(_lists(is_cited.sum(axis=1), facts), " and ")
    head, tail = (_labels(index.entities, ends, limit) for ends in (causes.facts.heads, causes.facts.tails))
    endings = _joined(", for ", head, " and ", tail, pc.if_else(is_cited.any(axis=1), ", given ", ""), given)
    return _joined(VERBS.take(causes.verbs), " by ", _each(title_of, causes.clauses)), endings


def _labels(entities: Dictionary, numbers: Ints, limit: int | None) -> pa.Array:
    labels = entities.labels.take(numbers)
    labels = pc.if_else(pc.equal(labels, ""), entities.names.take(numbers), labels)
    if limit is None:
        return labels
    is_long = pc.utf8_length(labels).to_numpy() > limit
    shortened = _each(lambda number: shorten(entities.readable(number), limit), numbers[is_long])
    return pc.replace_with_mask(labels, is_long, shortened)


def _each(text_of: Callable[[int], str], numbers: Ints) -> pa.Array:
    distinct, places = np.unique(numbers, return_inverse=True)
    return pa.array(map(text_of, distinct.tolist()), pa.string()).take(places)


def _joined(*parts: pa.Array | str) -> pa.Array:
    return pc.binary_join_element_wise(*parts, "")


def _lists(sizes: Ints, values: pa.Array) -> pa.ListArray:
    return pa.ListArray.from_arrays(starts_of(sizes).astype(np.int32), values)


def with_reasons(rows: pa.Table, reasons: Any) -> dict[str, pa.Array]:
    """The columns `evidence` and `evidence_items`, with each row's reasons, a list of items, in front."""
    reasons = pa.array(reasons, pa.list_(EVIDENCE_ITEM))
    counts = pc.list_value_length(reasons).to_numpy()
    explained = np.flatnonzero(counts)
    if not len(explained):
        return {name: rows[name] for name in ("evidence", "evidence_items")}
    first = reasons.take(explained)
    text, rest = (rows[name].take(explained).combine_chunks() for name in ("evidence", "evidence_items"))
    said = pc.binary_join(_lists(counts[explained], first.flatten().field("text")), SEPARATOR)
    text = pc.if_else(pc.equal(text.fill_null(""), ""), said, _joined(said, SEPARATOR, text))
    owners = np.concatenate([pc.list_parent_indices(lists).to_numpy() for lists in (first, rest)])
    items = pa.concat_arrays([first.flatten(), rest.flatten().cast(EVIDENCE_ITEM)])
    items = _lists(np.bincount(owners), items.take(np.argsort(owners, kind="stable")))
    # The new cells follow the old column, and are taken from there.
    places = np.arange(len(rows))
    places[explained] = len(rows) + np.arange(len(explained))
    return {
        name: pa.chunked_array([*rows[name].chunks, cells.cast(rows[name].type)]).take(places)
        for name, cells in (("evidence", text), ("evidence_items", items))
    }
