"""Works out which decisions are in force on one graph: the latest entry on each fact or on a mirror of it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kglib.arrays import Flags, Ints, run_slices
from kglib.columns import PARTS
from kglib.decisions.adjustment import Adjustment
from kglib.decisions.fact_set import FactSet
from kglib.decisions.history import ACCEPT, DECISIONS, HISTORY_SCHEMA, INPUT, REJECT, fact_keys
from kglib.graph.adjacency import edge_positions
from kglib.graph.edge_types import forward
from kglib.graph.index import Index

IN_FORCE_SCHEMA = pa.schema(
    [
        *(field for field in HISTORY_SCHEMA if field.name != "in_last_source"),
        ("mirror", pa.bool_()),  # nobody decided on this fact, but on one that it mirrors
        ("matched", pa.bool_()),  # the graph has all three names
        ("in_dump", pa.bool_()),  # the graph's input has the fact
        ("mirror_in_dump", pa.bool_()),
        *((f"{part}_id", pa.int64()) for part in PARTS),  # null unless it is matched
    ]
)
NONE_IN_FORCE = IN_FORCE_SCHEMA.empty_table()
ByRelation = Mapping[str, Sequence[str]]


class Mirrors(NamedTuple):
    """By a relation's name, the relations that state its facts the other way round."""

    sure: ByRelation  # a decision holds for these whole
    frequent: ByRelation  # those, and any that are merely often mutual: a rejection keeps out their reverse facts


NO_MIRRORS = Mirrors({}, {})


@dataclass(frozen=True)
class Decided:
    """What a model must obey, and what it was taught, in a form that travels to tasks."""

    accepted: FactSet = field(default_factory=FactSet)
    rejected: FactSet = field(default_factory=FactSet)
    predictions: Adjustment | None = None
    suspects: Adjustment | None = None


NOTHING_DECIDED = Decided()


def with_decision(in_force: pa.Table, decision: str) -> pa.Table:
    """The matched rows that accept, or those that reject."""
    return in_force.filter(pc.and_(in_force["matched"], pc.equal(in_force["decision"], decision)))


@dataclass(frozen=True)
class Edits:
    """How a graph differs from its input: by the accepted facts that it gained, and the rejected ones that it lost."""

    added: FactSet
    removed: FactSet

    @classmethod
    def of(cls, in_force: pa.Table) -> "Edits":
        """Those that these decisions call for."""
        accepted, rejected = with_decision(in_force, ACCEPT), with_decision(in_force, REJECT)
        added, removed = accepted.filter(pc.invert(accepted["in_dump"])), rejected.filter(rejected["in_dump"])
        return cls(FactSet.in_rows(added), FactSet.in_rows(removed))

    def in_dump(self, index: Index, heads: Ints, relations: Ints, tails: Ints) -> Flags:
        """Whether the input of the edited graph has each fact."""
        edited = self.added.contains(heads, relations, tails) | self.removed.contains(heads, relations, tails)
        return is_stored(index, heads, relations, tails) ^ edited


def ids_in(index: Index, rows: pa.Table | pa.RecordBatch) -> Ints:
    """int64 [3, rows]: the ids of the rows' names. All three are -1 if the graph lacks one of the names."""
    names = (rows[part].combine_chunks() if isinstance(rows, pa.Table) else rows[part] for part in PARTS)
    ids = np.array([index.dictionary(part).find_all(own) for part, own in zip(PARTS, names, strict=True)])
    known = (np.maximum(ids[0], ids[2]) < len(index.entities)) & (ids[1] < len(index.relations))
    return np.where(known, ids, -1)


def is_stored(index: Index, heads: Ints, relations: Ints, tails: Ints) -> Flags:
    """Whether the graph has each fact. The ids are those of `ids_in`."""
    known, stored = heads >= 0, np.zeros(len(heads), np.bool_)
    stored[known] = edge_positions(index.graph, heads[known], forward(relations[known]), tails[known]) >= 0
    return stored


def resolve(history: pa.Table, index: Index, mirrors: Mirrors, edits: Edits) -> pa.Table:
    """One row of `IN_FORCE_SCHEMA` for each fact, in the history's order. `index` has the `edits` already."""
    ids = ids_in(index, history)
    from_input = pc.equal(history["origin"], INPUT).to_numpy()
    # A row that is marked false does not retract one that states the fact: two sources disagree.
    direct = np.flatnonzero((ids[0] >= 0) & ~(from_input & edits.in_dump(index, *ids)))
    mirrored, mirror_ids = _mirrors_of(index, ids, direct, mirrors.sure)
    has_mirror_in_dump = edits.in_dump(index, *mirror_ids)
    mirror_in_dump = np.bincount(mirrored, has_mirror_in_dump, len(history)) > 0
    holds = ~(from_input[mirrored] & has_mirror_in_dump)
    entries = np.concatenate([direct, mirrored[holds]])
    facts = np.concatenate([ids[:, direct], mirror_ids[:, holds]], axis=1)
    is_mirror = np.arange(len(entries)) >= len(direct)
    chosen = _entries_in_force(history, entries, facts, is_mirror)
    entries, facts, is_mirror = entries[chosen], facts[:, chosen], is_mirror[chosen]
    rejecting = entries[~is_mirror & pc.equal(history["decision"], REJECT).to_numpy()[entries]]
    owners, kept_out = _mirrors_of(index, ids, rejecting, mirrors.frequent)
    _, first = np.unique(np.concatenate([facts, kept_out], axis=1), axis=1, return_index=True)
    undecided = np.sort(first[first >= len(entries)]) - len(entries)
    undecided = undecided[~edits.in_dump(index, *kept_out[:, undecided])]
    entries, facts = np.append(entries, owners[undecided]), np.concatenate([facts, kept_out[:, undecided]], axis=1)
    is_mirror = np.append(is_mirror, np.ones(len(undecided), np.bool_))
    rows = history.take(entries)
    columns = {
        **dict(zip(rows.column_names, rows.columns, strict=True)),
        **{part: index.dictionary(part).names.take(own) for part, own in zip(PARTS, facts, strict=True)},
        **{f"{part}_id": own for part, own in zip(PARTS, facts, strict=True)},
        "mirror": is_mirror,
        "matched": np.ones(len(entries), np.bool_),
        "in_dump": edits.in_dump(index, *facts),
        "mirror_in_dump": np.where(is_mirror, edits.in_dump(index, *ids[:, entries]), mirror_in_dump[entries]),
    }
    matched = pa.Table.from_pydict(columns, IN_FORCE_SCHEMA)
    return pa.concat_tables([matched, _unmatched(history.filter(ids[0] < 0))])


def _mirrors_of(index: Index, ids: Ints, rows: Ints, mirrors: ByRelation) -> tuple[Ints, Ints]:
    """For each mirror of one of the rows' facts: that row, and the mirror's ids."""
    rows = rows[np.argsort(ids[1, rows], kind="stable")]
    rows_of = {relation: rows[part] for relation, part in run_slices(ids[1, rows]).items()}
    owners, relations = [rows[:0]], [np.zeros(0, np.int64)]
    for name, others in mirrors.items():
        own = rows_of.get(index.relations.find(name), rows[:0])
        for other in map(index.relations.find, others):
            owners.append(own)
            relations.append(np.full(len(own), other))
    owner = np.concatenate(owners)
    return owner, np.array([ids[2, owner], np.concatenate(relations), ids[0, owner]])


def _entries_in_force(history: pa.Table, entries: Ints, facts: Ints, is_mirror: Flags) -> Ints:
    """For each fact, one position in `entries`, which are rows of the history.

    The latest entry decides. Of those that agree with it, the one that tells most about the fact itself is kept.
    """
    accepts, by_person, sampled = (
        flags.to_numpy()[entries]
        for flags in (pc.equal(history["decision"], ACCEPT), pc.equal(history["origin"], DECISIONS), history["sampled"])
    )
    distinct, fact_of = np.unique(facts, axis=1, return_inverse=True)
    fact_of = fact_of.ravel()
    last_of_each = np.cumsum(np.bincount(fact_of, minlength=distinct.shape[1])) - 1
    latest = np.lexsort((entries, fact_of))[last_of_each]
    agrees = accepts == accepts[latest][fact_of]
    chosen = np.lexsort((entries, sampled, by_person, ~is_mirror, agrees, fact_of))[last_of_each]
    return chosen[np.lexsort((is_mirror[chosen], entries[chosen]))]


def _unmatched(entries: pa.Table) -> pa.Table:
    """The latest entry on each fact that names something the graph lacks."""
    numbered = pa.table({"fact": fact_keys(entries), "row": np.arange(len(entries))})
    latest = entries.take(np.sort(numbered.group_by("fact").aggregate([("row", "max")])["row_max"].to_numpy()))
    columns = dict(zip(latest.column_names, latest.columns, strict=True))
    columns |= dict.fromkeys(["mirror", "matched", "in_dump", "mirror_in_dump"], np.zeros(len(latest), np.bool_))
    columns |= {f"{part}_id": pa.nulls(len(latest), pa.int64()) for part in PARTS}
    return pa.Table.from_pydict(columns, IN_FORCE_SCHEMA)


def count_decisions(in_force: pa.Table) -> dict[str, int | list[str] | None]:
    """The numbers of a run's summary. Rows that the input marks false often name entities that no fact has."""
    edits, own = Edits.of(in_force), in_force.filter(pc.invert(in_force["mirror"]))
    unmatched = own.filter(pc.and_(pc.invert(own["matched"]), pc.not_equal(own["origin"], INPUT)))
    return {
        "accepted": len(with_decision(own, ACCEPT)),
        "rejected": len(with_decision(own, REJECT)),
        "mirrors": len(in_force) - len(own),
        "added": len(edits.added),
        "removed": len(edits.removed),
        "unmatched": len(unmatched),
        "example": [unmatched[part][-1].as_py() for part in PARTS] if len(unmatched) else None,
    }
