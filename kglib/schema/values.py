"""Checks a graph's literals. No model judges them, so this is done once, when the graph is ingested."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kglib.arrays import Ints, run_slices
from kglib.graph.adjacency import degrees_of
from kglib.graph.wording import shorten
from kglib.ranking.calibration import LEAST_PROBABLE, LOWEST_SCORE
from kglib.ranking.evidence import EVIDENCE_ITEM, SEPARATOR
from kglib.schema.checker import Checker
from kglib.schema.checks import Check, CountCheck, TargetCheck
from kglib.schema.enforcing import SIGNAL, breach_text
from kglib.schema.rules import Step

VALUE_ROWS = pa.schema(  # as far as they go, the columns of an audit
    {
        **dict.fromkeys(["head", "relation", "tail", "evidence", "violation", "error_kind"], pa.string()),
        **dict.fromkeys(["score", "probability", "probability_before"], pa.float64()),
        **dict.fromkeys(["accepted", "stored", "implied"], pa.bool_()),
        "evidence_items": pa.list_(EVIDENCE_ITEM),
    }
)
LONGEST_NAME = 60


class Fault(NamedTuple):
    """How a value breaks a rule."""

    probability: float
    title: str
    error_kind: str
    how: str


def violating_values(checker: Checker, values: pa.Table) -> Iterator[pa.Table]:
    """Rows of `VALUE_ROWS`, from distinct rows of entity, attribute and value that hold all of each entity's."""
    names, attributes = (values[name].combine_chunks().dictionary_encode() for name in ("entity", "attribute"))
    owners = names.indices.to_numpy()
    entities = checker.index.entities.find_all(names.dictionary)[owners]
    order = np.argsort(attributes.indices.to_numpy(), kind="stable")
    slices = run_slices(attributes.indices.to_numpy()[order])
    rows_of = {attributes.dictionary[number].as_py(): order[part] for number, part in slices.items()}
    checks = {
        (check, step.backward): None
        for name in rows_of
        for step in (Step(name), Step(name, backward=True))
        for check in checker.checks_of(step)
    }
    faults: dict[int, list[Fault]] = {}
    for check, backward in checks:
        own = [step.relation for step in check.rule.steps if step.backward == backward and step.relation in rows_of]
        rows = np.concatenate([rows_of[name] for name in own])
        if backward:
            found = _wrong_owners(checker, check, entities[rows])
        else:
            rows = rows[check.in_focus(entities[rows])]
            found = _wrong_values(checker, check, entities[rows], owners[rows], values["value"].take(rows))
        for place, fault in found:
            faults.setdefault(int(rows[place]), []).append(fault)
    if faults:
        violating = values.take(list(faults)).to_pylist()
        yield pa.Table.from_pylist(list(map(_row, violating, map(sorted, faults.values()))), VALUE_ROWS)


def _wrong_owners(checker: Checker, check: Check, entities: Ints) -> Iterator[tuple[int, Fault]]:
    """The values of entities that may not have the attribute. An entity that is in no fact has no known type."""
    if isinstance(check, TargetCheck) and not check.rule.focus:
        known = np.flatnonzero(entities < len(checker.index.entities))
        for place in known[check.wrong(entities[known])].tolist():
            name = shorten(checker.index.entities.readable(entities[place]), LONGEST_NAME)
            yield place, Fault(LEAST_PROBABLE, check.rule.title, "wrong_head", f"{name} {check.fault(entities[place])}")


def _wrong_values(
    checker: Checker, check: Check, entities: Ints, owners: Ints, texts: pa.ChunkedArray
) -> Iterator[tuple[int, Fault]]:
    """Literals where an entity is needed, and all of an entity's values if it has too many."""
    rule = check.rule
    if rule.kind == "class" or (rule.kind == "node_kind" and "Literal" not in rule.allowed):
        for place in range(len(entities)):
            yield place, Fault(LEAST_PROBABLE, rule.title, "wrong_tail", "the tail is a literal, and not an entity")
    elif isinstance(check, CountCheck) and len(owners):
        counts = _distinct_values(owners, texts) if len(rule.steps) > 1 else np.bincount(owners)[owners]
        for edge_type in check.edge_types:
            counts = counts + degrees_of(checker.index.graph, entities, edge_type)
        for place in np.flatnonzero(counts > rule.limit).tolist():
            how = f"it is one of {counts[place]} values, of which {rule.limit} may hold"
            yield place, Fault(max(rule.limit / counts[place], LEAST_PROBABLE), rule.title, "second_value", how)


def _distinct_values(owners: Ints, texts: pa.ChunkedArray) -> Ints:
    """Of each row's owner. A value may be stated under a property and again under one above it."""
    numbers = pc.dictionary_encode(texts.combine_chunks()).indices.to_numpy()
    return np.bincount(np.unique(owners.astype(np.int64) << 32 | numbers) >> 32)[owners]


def _row(value: dict[str, str], faults: list[Fault]) -> dict[str, Any]:
    texts = [breach_text(fault.title, fault.how) for fault in faults]
    return {
        "head": value["entity"],
        "relation": value["attribute"],
        "tail": value["value"],
        "score": LOWEST_SCORE,
        "probability": faults[0].probability,
        "probability_before": LEAST_PROBABLE,
        "violation": SEPARATOR.join(fault.title for fault in faults),
        "error_kind": faults[0].error_kind,
        "evidence": SEPARATOR.join(texts),
        "evidence_items": [{"signal": SIGNAL, "text": text, "steps": []} for text in texts],
        "accepted": False,
        "stored": True,
        "implied": False,
    }
