"""Says why a fact's entry in a list has changed. It names the nearest thing that is different, and reruns nothing."""

from collections import defaultdict
from dataclasses import dataclass
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kglib.arrays import Ints, owners_of, starts_of
from kglib.columns import PARTS
from kglib.decisions.in_force import Decided, ids_in, is_stored
from kglib.graph.adjacency import edge_origins, edge_ranges
from kglib.graph.edge_types import ANY, backward, forward, is_backward, relation_of
from kglib.graph.index import Index
from kglib.graph.stored import GraphView
from kglib.graph.wording import chain_text, shorten

DECISION, FACTS, MODEL, SETTINGS = CAUSES = ("decision", "facts", "model", "settings")
FACT_LIST = pa.list_(pa.struct(dict.fromkeys(PARTS, pa.string())))
CAUSE_SCHEMA = pa.schema({"cause": pa.string(), "cause_text": pa.string(), "came": FACT_LIST, "went": FACT_LIST})
BY_KIND = {
    "accepted": (DECISION, "it or its mirror was accepted"),
    "rejected": (DECISION, "it or its mirror was rejected"),
    "confirmed": (FACTS, "the dump has it now"),
    "removed": (FACTS, "the dump no longer has it"),
}
NAMED_FACTS = 3
FEW_ANSWERS = 5  # among more, one that comes or goes says little of the others
FEW_EDGES = 100
NAME_LIMIT = 60


class Moved(NamedTuple):
    """A fact that only one of the two graphs has."""

    came: bool
    names: tuple[str, ...]
    text: str
    is_decided: bool


MovedByRow = dict[int, list[Moved]]


@dataclass(frozen=True)
class Causes:
    """What differs between tonight's run and the one before it, in a form that travels to tasks."""

    graph: GraphView
    previous_graph: GraphView | None  # None if it has the same facts
    decided: Decided
    new_model: str | None  # why one was trained
    has_learned: bool  # decisions have adjusted the probabilities anew

    def columns(self, changes: pa.RecordBatch) -> dict[str, Any]:
        """Those of `CAUSE_SCHEMA` and the labels, for rows with `change` and the evidence items of both nights."""
        near: MovedByRow = defaultdict(list)
        around: MovedByRow = defaultdict(list)
        if self.previous_graph:
            for came, items in ((True, "evidence_items"), (False, "previous_evidence_items")):
                self._add_cited(near, came, changes[items])
            for came in (True, False):
                self._add_at_ends(near, came, changes, own_relation=True)
                self._add_at_ends(around, came, changes, own_relation=False)
        kinds = changes["change"].to_pylist()
        rows = [self._cause(kind, near[row], around[row]) for row, kind in enumerate(kinds)]
        causes = pa.RecordBatch.from_pylist(rows, CAUSE_SCHEMA)
        return dict(zip(CAUSE_SCHEMA.names, causes.columns, strict=True)) | self._labels(changes)

    def _cause(self, kind: str, near: list[Moved], around: list[Moved]) -> dict[str, Any]:
        """A new model moves every probability, so only the fact's evidence and its rivals come before it."""
        moved = [] if kind in BY_KIND else list(dict.fromkeys(near or ([] if self.new_model else around)))[:NAMED_FACTS]
        if kind in BY_KIND:
            cause, text = BY_KIND[kind]
        elif moved:
            cause = DECISION if any(fact.is_decided for fact in moved) else FACTS
            text = "; ".join(fact.text for fact in moved)
        elif self.new_model:
            cause, text = MODEL, f"a new model was trained, because {self.new_model}"
        elif self.has_learned:
            cause, text = DECISION, "decisions on other facts have adjusted the probabilities"
        elif self.previous_graph:
            cause, text = FACTS, "facts came or went farther away, which moved its paths, its counts or what is asked"
        else:
            cause, text = SETTINGS, "the graph and the model are the same, but the settings, rules or rejections differ"
        came, went = (
            [dict(zip(PARTS, fact.names, strict=True)) for fact in moved if fact.came == side] for side in (True, False)
        )
        return {"cause": cause, "cause_text": text, "came": came, "went": went}

    def _indexes(self, came: bool) -> tuple[Index, Index]:
        """The graph that has a fact which came, or one which went; and the graph that lacks it."""
        assert self.previous_graph
        tonight, previous = self.graph.open(), self.previous_graph.open()
        return (tonight, previous) if came else (previous, tonight)

    def _add_cited(self, found: MovedByRow, came: bool, items: pa.ListArray) -> None:
        """Among the facts that one night's evidence cites."""
        steps = items.flatten().field("steps")
        rows = pc.list_parent_indices(items).take(pc.list_parent_indices(steps)).to_numpy()
        ids = ids_in(self._indexes(came)[0], pa.RecordBatch.from_struct_array(steps.flatten()))
        for position, fact in self._moved(came, ids).items():
            found[rows[position]].append(fact)

    def _add_at_ends(self, found: MovedByRow, came: bool, changes: pa.RecordBatch, own_relation: bool) -> None:
        """Among the other facts of the head and of the tail: those of the same relation, or all. Hubs are left out."""
        index = self._indexes(came)[0]
        relations = index.relations.find_all(changes["relation"])
        for end, direction in (("head", forward), ("tail", backward)):
            edge_types = direction(relations) if own_relation else ANY
            ranges = edge_ranges(index.graph, index.entities.find_all(changes[end]), edge_types)
            (first, last), group_of_row = np.unique(ranges, axis=1, return_inverse=True)
            starts = starts_of((last - first) * (last - first <= (FEW_ANSWERS if own_relation else FEW_EDGES)))
            groups = owners_of(starts)
            edges = first[groups] + np.arange(len(groups)) - starts[groups]
            by_group = defaultdict(list)
            for position, fact in self._moved(came, _facts_of(index, edges)).items():
                by_group[groups[position]].append(fact)
            for row, group in enumerate(group_of_row.ravel().tolist()):
                found[row] += by_group.get(group, [])[:NAMED_FACTS]

    def _moved(self, came: bool, ids: Ints) -> dict[int, Moved]:
        """By position, those of one graph's facts that the other lacks."""
        having, lacking = self._indexes(came)
        positions = np.flatnonzero(is_stored(having, *ids))
        ids = ids[:, positions]
        names = pa.record_batch(
            [having.dictionary(part).names.take(own) for part, own in zip(PARTS, ids, strict=True)], PARTS
        )
        other_ids = ids_in(lacking, names)
        is_decided = self.decided.accepted.contains(*ids) if came else self.decided.rejected.contains(*other_ids)
        moved = {}
        for row in np.flatnonzero(~is_stored(lacking, *other_ids)).tolist():
            head, relation, tail = (
                shorten(having.dictionary(part).readable(number), NAME_LIMIT)
                for part, number in zip(PARTS, ids[:, row].tolist(), strict=True)
            )
            verbs = ("was accepted", "was rejected") if is_decided[row] else ("came", "went")
            text = f"{chain_text([head, tail], [relation], [forward(0)])} {verbs[0] if came else verbs[1]}"
            own_names = tuple(names[part][row].as_py() for part in PARTS)
            moved[positions[row]] = Moved(came, own_names, text, bool(is_decided[row]))
        return moved

    def _labels(self, changes: pa.RecordBatch) -> dict[str, pa.Array]:
        """Tonight's or, of a name that is gone, the earlier ones."""
        labels = {f"{part}_label": pa.nulls(len(changes), pa.string()) for part in PARTS}
        for view, part in product(filter(None, (self.graph, self.previous_graph)), PARTS):
            dictionary = view.open().dictionary(part)
            ids = dictionary.find_all(changes[part])
            found = dictionary.labels.take(pa.array(ids, mask=ids == len(dictionary)))
            labels[f"{part}_label"] = pc.coalesce(labels[f"{part}_label"], pc.if_else(pc.equal(found, ""), None, found))
        return labels


def _facts_of(index: Index, edges: Ints) -> Ints:
    """int64 [3, edges]: the head, relation and tail of each edge's fact."""
    (sources, edge_types), targets = edge_origins(index.graph, edges), index.graph.neighbour[edges]
    heads, tails = np.where(is_backward(edge_types), [targets, sources], [sources, targets])
    return np.array([heads, relation_of(edge_types), tails], np.int64)
