"""Marks the rows of a job's result that break the schema, none of which is accepted.

Rows that can only be judged together are brought into one task, which keeps them in order of belief while they fit.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kglib.arrays import Flags, Ints
from kglib.columns import PARTS
from kglib.graph.edge_types import forward
from kglib.graph.stored import GraphView
from kglib.graph.wording import Edge
from kglib.ranking.calibration import LEAST_PROBABLE
from kglib.ranking.evidence import SEPARATOR, Item, evidence_item
from kglib.schema.checker import Checker
from kglib.schema.checks import CITED, Breach
from kglib.schema.known_facts import KnownFacts
from kglib.schema.stored import SchemaView
from kglib.spark.table import BATCH_ROWS, Table
from kglib.spark.tasks import task_count

VIOLATION = pa.field("violation", pa.string())
GROUP = pa.field("conflict_group", pa.int64())  # negative in rows that need no others, to spread them over tasks
SIGNAL = "schema"
ROWS_PER_QUERY = 20  # marking this many costs about as much as one query
Row = dict[str, Any]


def refuse_violations(rows: Table, schema: SchemaView, graph: GraphView, count: int) -> Table:
    """For about `count` predictions or verdicts. The stored facts and the accepted ones then add no violation."""

    def alone(checker: Checker, part: pa.Table) -> tuple[pa.Table, Flags]:
        refused, stored = checker.refused(*_ids(part)), KnownFacts(checker.index.graph)

        def mark(row: Row) -> Row:
            marked = _marked(checker, row, checker.breaches(_edge(row), stored)) | {"probability": LEAST_PROBABLE}
            return marked | {"plausible": False}

        is_new = ~part["stored"].to_numpy() if "stored" in part.column_names else True
        return _changed(part, refused, mark), part["accepted"].to_numpy() & ~refused & is_new

    def together(checker: Checker, contested: pa.Table) -> pa.Table:
        known = KnownFacts(checker.index.graph)
        dropped = _keep_while_fitting(checker, contested, known, between_facts_only=True)
        return _changed(contested, dropped, lambda row: _marked(checker, row, checker.breaches(_edge(row), known)))

    return _in_two_steps(rows, schema, graph, count, alone, together)


def blame_violations(rows: Table, schema: SchemaView, graph: GraphView, count: int) -> Table:
    """For an audit, which must hold every stored fact in a violation. Without the marked facts, none is left."""

    def alone(checker: Checker, part: pa.Table) -> tuple[pa.Table, Flags]:
        refused, contested = np.zeros((2, len(part)), np.bool_)
        for check, found in checker.violations(*_ids(part)):
            (contested if check.between_facts else refused)[found] = True
        return _changed(part, refused & ~contested, _Blame(checker, KnownFacts(None), {})), contested

    def together(checker: Checker, contested: pa.Table) -> pa.Table:
        known = KnownFacts(None)  # a fact that is in no violation conflicts with none of these
        blamed = _keep_while_fitting(checker, contested, known, between_facts_only=False)
        blame = _Blame(checker, known, dict(zip(_edges(contested), contested["probability"].to_pylist(), strict=True)))
        return _changed(_changed(contested, blamed, blame), ~blamed, blame.share_with_rival)

    return _in_two_steps(rows, schema, graph, count, alone, together)


def _in_two_steps(
    rows: Table,
    schema: SchemaView,
    graph: GraphView,
    count: int,
    alone: Callable[[Checker, pa.Table], tuple[pa.Table, Flags]],
    together: Callable[[Checker, pa.Table], pa.Table],
) -> Table:
    """`alone` marks rows where they lie, and flags those that `together` must see beside their possible rivals."""
    marked_schema = rows.schema.append(VIOLATION)

    def first(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.Table]:
        checker = schema.open(graph.open())
        for batch in batches:
            part = pa.table(batch).append_column(VIOLATION, pa.nulls(len(batch), pa.string()))
            is_fact = pc.is_valid(part["head_id"])
            others, part = part.filter(pc.invert(is_fact)), part.filter(is_fact)
            yield others.append_column(GROUP, [np.full(len(others), -1)])
            part, contested = alone(checker, part)
            heads, relations, _ = _ids(part)
            groups = checker.groups[np.minimum(relations, len(checker.groups) - 1)]
            yield part.append_column(GROUP, [np.where(contested & (groups >= 0), groups, -1 - heads)])

    def second(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.Table | pa.RecordBatch]:
        contested = []
        for batch in batches:
            is_contested = batch[GROUP.name].to_numpy() >= 0
            yield batch.filter(~is_contested)
            contested.append(batch.filter(is_contested))
        if any(map(len, contested)):
            yield together(schema.open(graph.open()), pa.Table.from_batches(contested))

    grouped = rows.map(first, marked_schema.append(GROUP))
    return grouped.repartition(task_count(rows.spark, count / ROWS_PER_QUERY), GROUP.name).map(second, marked_schema)


def _keep_while_fitting(checker: Checker, rows: pa.Table, known: KnownFacts, between_facts_only: bool) -> Flags:
    """Add each fact that breaks no rule to the known ones, the most believable first. Returns which were left out."""
    heads, relations, tails = _ids(rows)
    keys = checker.index.entities.keys
    beliefs = [
        rows[name].cast(pa.float64()).fill_null(-np.inf).to_numpy() for name in ("score", "probability", "accepted")
    ]
    edges, left_out = _edges(rows), np.zeros(len(rows), np.bool_)
    for row in np.lexsort((checker.index.relations.keys[relations], keys[tails], keys[heads], *beliefs))[::-1]:
        left_out[row] = bool(checker.breaches(edges[row], known, between_facts_only))
        if not left_out[row]:
            known.add(edges[row])
    return left_out


class _Blame:
    """Marks blamed rows of an audit. A fact and the weakest of its rivals share one probability, by their odds."""

    def __init__(self, checker: Checker, kept: KnownFacts, beliefs: dict[Edge, float]) -> None:
        self._checker, self._kept, self._beliefs = checker, kept, beliefs
        self._stored = KnownFacts(checker.index.graph)
        self._shares: dict[Edge, tuple[float, str, Edge]] = {}  # by kept fact: its least share, the rule and the other

    def __call__(self, row: Row) -> Row:
        fact = _edge(row)
        breaches = self._checker.breaches(fact, self._kept)
        # It may also conflict with facts that are blamed too, and every violation is to be named somewhere.
        titles = {breach.title for breach in breaches}
        breaches += [found for found in self._checker.breaches(fact, self._stored) if found.title not in titles]
        first, marked = breaches[0], _marked(self._checker, row, breaches)
        if not first.rivals:
            return marked | {"probability": LEAST_PROBABLE, "error_kind": row["error_kind"] or first.error_kind}
        rival = min(first.rivals, key=lambda edge: self._beliefs[edge.forward()])
        own_odds, rival_odds = (_odds(self._beliefs[edge]) for edge in (fact, rival.forward()))
        share = min(own_odds / (own_odds + rival_odds), 0.5)
        entry = 1 - share, first.title, fact
        self._shares[rival.forward()] = min(self._shares.get(rival.forward(), entry), entry)
        marked |= {"probability": min(row["probability"], share), "error_kind": first.error_kind}
        if first.error_kind == "second_value" and len(first.rivals) == 1:
            marked["alternative"] = self._checker.index.entities.names[rival.target]
            marked["replaces"] = "tail" if rival.source == fact.source else "head"
        return marked

    def share_with_rival(self, row: Row) -> Row:
        """A kept row, once all blamed ones are marked."""
        share, title, blamed = self._shares.get(_edge(row), (1.0, "", _edge(row)))
        if share >= row["probability"]:
            return row
        item = evidence_item(
            self._checker.index,
            SIGNAL,
            lambda words: f"by the schema's `{title}`, either it or the weaker {words.chain([blamed])} is wrong",
            [blamed],
        )
        return _with_evidence(row, [item]) | {"probability": share}


def _odds(probability: float) -> float:
    return max(probability, LEAST_PROBABLE) / max(1 - probability, LEAST_PROBABLE)


def breach_text(title: str, how: str) -> str:
    """The evidence for a violation."""
    return f"breaks the schema's `{title}`: {how}"


def _marked(checker: Checker, row: Row, breaches: list[Breach]) -> Row:
    def item(breach: Breach) -> Item:
        cited = [*breach.rivals[:CITED], *breach.cited]
        return evidence_item(
            checker.index, SIGNAL, lambda words: breach_text(breach.title, breach.describe(words)), cited
        )

    violation = SEPARATOR.join(breach.title for breach in breaches)
    return _with_evidence(row, list(map(item, breaches))) | {"accepted": False, "violation": violation}


def _with_evidence(row: Row, items: list[Item]) -> Row:
    """In front of the row's own, less the item that says that nothing contradicts the fact."""
    items = [*items, *(item for item in row["evidence_items"] or [] if item["signal"] != "unsupported")]
    return row | {"evidence": SEPARATOR.join(item["text"] for item in items), "evidence_items": items}


def _changed(rows: pa.Table, chosen: Flags, change: Callable[[Row], Row]) -> pa.Table:
    """The rows in their order. Only the chosen ones pass through Python."""
    if not chosen.any():
        return rows
    batches = rows.filter(chosen).to_batches(BATCH_ROWS)
    changed = [pa.Table.from_pylist(list(map(change, batch.to_pylist())), rows.schema) for batch in batches]
    places = np.where(chosen, len(rows) + np.cumsum(chosen) - 1, np.arange(len(rows)))
    return pa.concat_tables([rows, *changed]).take(places)


def _ids(rows: pa.Table) -> list[Ints]:
    return [rows[f"{part}_id"].to_numpy() for part in PARTS]


def _edges(rows: pa.Table) -> list[Edge]:
    heads, relations, tails = _ids(rows)
    return list(map(Edge, heads.tolist(), forward(relations).tolist(), tails.tolist()))


def _edge(row: Row) -> Edge:
    return Edge(row["head_id"], forward(row["relation_id"]), row["tail_id"])
