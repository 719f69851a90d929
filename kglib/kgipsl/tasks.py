"""The joint stage inside Spark tasks: from tables of candidates to arrays, and back."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import Enum
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kglib.arrays import Flags, Floats, Ints
from kglib.columns import PARTS
from kglib.graph.index import Index
from kglib.kgipsl.claims import Assertions, weigh_assertions
from kglib.kgipsl.clauses import Clause, Kind
from kglib.kgipsl.facts import Facts, asking_edge_types
from kglib.kgipsl.grounding import derive_mined, derive_own, ground
from kglib.kgipsl.inference import accept, infer
from kglib.kgipsl.listing import list_predictions, with_reasons
from kglib.kgipsl.metropolis import both_ways, sample_around
from kglib.kgipsl.program import Program
from kglib.kgipsl.reasons import Narrator
from kglib.kgipsl.weights import weights_of
from kglib.kgipsl.world import World
from kglib.ranking.model import LEAST_PROBABLE
from kglib.ranking.stored import ModelView
from kglib.settings import Settings

if TYPE_CHECKING:
    from pyspark import Accumulator

ID_COLUMNS = [f"{part}_id" for part in PARTS]
SHARED_COLUMNS = "head string, relation string, tail string, score double, probability double, evidence string"


class Purpose(Enum):
    GAPS = "gaps"
    QUERIES = "queries"
    SCORE = "score"
    AUDIT = "audit"

    @property
    def predicts(self) -> bool:
        return self in (Purpose.GAPS, Purpose.QUERIES)

    @property
    def schema(self) -> str:
        own = "missing string, rank int, accepted boolean" if self.predicts else "accepted boolean, stored boolean"
        alternative = ", alternative string, replaces string" * (self is Purpose.AUDIT)
        return f"{SHARED_COLUMNS}, {own}, probability_before double{alternative}"


class Judgement(NamedTuple):
    world: World
    values: Floats  # [atoms]
    accepted: Flags  # [atoms]
    reasons: dict[int, list[str]]  # by atom


@dataclass(frozen=True)
class JointTask:
    model: ModelView
    settings: Settings
    program: Program
    own: list[Clause]
    purpose: Purpose
    blocks: int = 1
    broken: "Accumulator[int] | None" = None

    @cached_property
    def mined(self) -> list[Clause]:
        """An audit's priors have counted all that the mined rules know, but its accepted facts obey the constraints."""
        rules = self.program.rules
        if self.purpose is Purpose.AUDIT:
            rules = [rule._replace(weight=0.0) for rule in rules if rule.kind == "functional"]
        return [rule.clause() for rule in rules]

    @property
    def samples(self) -> bool:
        return self.settings.joint.sampling.enabled and any(clause.kind is Kind.IMPLICATION for clause in self.mined)

    def prepare(self, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        """Adds ids and a `block`. The first row of each block carries the edges sampled around its entities."""
        index = self.model.graph.open()
        for batch in batches:
            columns = {name: batch[name] for name in batch.schema.names if name not in ID_COLUMNS}
            real = pc.is_valid(batch["head"]).to_numpy(zero_copy_only=False)
            facts, ids = _facts_of(index, batch.filter(real)), np.zeros((4, len(batch)), np.int64)
            ids[:, real] = *facts, self._blocks_of(index, facts, _backward(batch.filter(real)))
            samples: list[bytes | None] = [None] * len(batch)
            for block in np.unique(ids[3, real]).tolist() if self.samples else ():
                rows = np.flatnonzero(real & (ids[3] == block))
                sampling, seeds = self.settings.joint.sampling, np.append(ids[0, rows], ids[2, rows])
                samples[rows[0]] = sample_around(weights_of(index), seeds, sampling, self.settings.seed).tobytes()
            columns |= dict(zip([*ID_COLUMNS, "block"], ids, strict=True))
            yield pa.RecordBatch.from_pydict({**columns, "sample": pa.array(samples, pa.binary())})

    def _blocks_of(self, index: Index, facts: Facts, backward: Flags | None = None) -> Ints:
        """A query's answers share a block, and so do all candidates that the user's rules could tie together."""
        if self.blocks == 1:
            return np.zeros(facts.size, np.int64)
        edge_types = asking_edge_types(index.graph, facts.relations) if backward is None else backward.astype(np.int64)
        ruled = [index.relations.find(pattern.relation) for clause in self.own for pattern in clause.patterns]
        together = np.isin(facts.relations, ruled) & (self.purpose is not Purpose.AUDIT)
        return np.where(together, 0, index.entities.keys[facts.ends(edge_types)[0]] % self.blocks)

    def judge(self, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        if not (parts := list(batches)):
            return
        table, names = pa.Table.from_batches(parts), [column.split()[0] for column in self.purpose.schema.split(",")]
        for block in pc.unique(table["block"]).to_pylist():
            rows = table.filter(pc.and_(pc.equal(table["block"], block), pc.is_valid(table["head"])))
            yield from pa.table(self._judge_block(rows, block)).select(names).to_batches(1 << 16)

    def _judge_block(self, rows: pa.Table, block: int) -> dict[str, Any]:
        index, listed = self.model.graph.open(), Facts(*(rows[name].to_numpy() for name in ID_COLUMNS))
        before, (facts, atoms) = rows["probability"].to_numpy(), listed.distinct()
        asserted = weigh_assertions(index, rows, listed, self.program, self.own, self.settings.joint.trust)
        priors = np.bincount(atoms, asserted.beliefs if asserted else before, facts.size) / np.bincount(atoms)
        merits, sample = np.bincount(atoms, rows["score"].to_numpy(), facts.size).astype(np.float64), None
        if self.samples:
            parts = [np.frombuffer(part, np.int64) for part in rows["sample"].drop_null().to_pylist()]
            sample = both_ways(index.graph, np.unique(np.concatenate([np.zeros(0, np.int64), *parts])))
        judged = self._infer(World(index, facts, priors, sample), block, merits, asserted is not None)
        if self.purpose.predicts:
            return list_predictions(rows, atoms, judged, self.model, gaps=self.purpose is Purpose.GAPS)
        return _verdicts(rows, atoms, judged, asserted)

    def _infer(self, world: World, block: int, merits: Floats, asserted: bool) -> Judgement:
        audit, max_rows = self.purpose is Purpose.AUDIT, self.settings.joint.max_rows
        own = self.own if audit or block == 0 else []
        derive_own(world, own, max_rows, everywhere=not audit)
        if self.purpose is Purpose.GAPS:
            derive_mined(world, self.mined, max_rows, lambda facts: self._blocks_of(world.index, facts) == block)
            derive_own(world, own, max_rows, everywhere=False)
        grounding = ground(world, [*own, *self.mined], max_rows)
        inferred = infer(world, grounding, self.settings.psl)
        passing = inferred.values >= (0.5 if asserted else self._thresholds(world))
        merits = np.append(merits, np.full(world.atoms.size - len(merits), -np.inf))
        accepted = accept(grounding, inferred.values, passing, merits)
        if self.broken is not None and (broken := grounding.broken + accepted.broken):
            self.broken.add(broken)
        wanted = np.arange(world.atoms.size if self.settings.predict.evidence else 0)
        reasons = Narrator(world).reasons(grounding, inferred, accepted, wanted)
        return Judgement(world, np.maximum(inferred.values, LEAST_PROBABLE), accepted.flags, reasons)

    def _thresholds(self, world: World) -> Floats:
        program, missing_share = self.program, self.model.shared.calibration.missing_share
        thresholds = program.gaps if self.purpose.predicts else program.verdicts
        # Stating another missing share rescales probabilities, and changes no given triple's merits.
        scale = 1.0 if self.purpose.predicts else missing_share / (program.missing_share or missing_share)
        numbers, places = np.unique(world.atoms.relations, return_inverse=True)
        return np.minimum([scale * thresholds.of(world.relation_name(number)) for number in numbers], 0.95)[places]


def _facts_of(index: Index, batch: pa.RecordBatch) -> Facts:
    if ID_COLUMNS[0] in batch.schema.names:
        return Facts(*(batch[name].to_numpy() for name in ID_COLUMNS))
    return Facts(*(index.dictionary(part).find_all(batch[part]) for part in PARTS))


def _backward(batch: pa.RecordBatch) -> Flags | None:
    return (
        pc.equal(batch["missing"], "head").to_numpy(zero_copy_only=False) if "missing" in batch.schema.names else None
    )


def _verdicts(rows: pa.Table, atoms: Ints, judged: Judgement, asserted: Assertions | None) -> dict[str, Any]:
    reasons = [judged.reasons.get(atom, []) for atom in atoms.tolist()]
    columns = {name: rows[name] for name in (*PARTS, "score", "stored")}
    if asserted:
        reasons = [[*by_rules, *others] for by_rules, others in zip(reasons, asserted.reasons, strict=True)]
        columns |= asserted.columns
    return {
        **columns,
        "probability": judged.values[atoms],
        "probability_before": rows["probability"],
        "accepted": judged.accepted[atoms],
        "evidence": with_reasons(reasons, rows["evidence"].to_pylist()),
    }
