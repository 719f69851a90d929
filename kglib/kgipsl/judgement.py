"""Judges the facts of one block together: derives what rules conclude, grounds the rules, and infers."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kglib.arrays import Flags, Floats, Ints
from kglib.kgipsl.accepting import Accepted, accept
from kglib.kgipsl.clauses import connected_to
from kglib.kgipsl.context import derived_rows
from kglib.kgipsl.deriving import derive_mined, derive_own
from kglib.kgipsl.fact_store import FactStore
from kglib.kgipsl.facts import Facts, distinct_rows
from kglib.kgipsl.grounding import ground
from kglib.kgipsl.inference import Priors, clause_weights, infer
from kglib.kgipsl.plan import Block, Plan, Purpose
from kglib.kgipsl.reasons import RuleExplainer, restated, with_reasons
from kglib.ranking.calibration import LEAST_PROBABLE


def with_columns(rows: pa.Table, columns: Mapping[str, Any]) -> pa.Table:
    """The rows with some columns added or replaced."""
    return pa.table({**dict(zip(rows.column_names, rows.columns, strict=True)), **columns})


class Judgement:
    """The values of the targets: the block's candidates and context, and what rules derive from them.

    `rows` are the block's, and `details` has a row for each target. Both name their target in the column `target`.
    """

    def __init__(self, plan: Plan, block: Block, beliefs: Floats | None = None) -> None:
        """`beliefs`, one for each of the block's rows, take the place of their probabilities as the priors."""
        self.plan, listed = plan, pa.concat_tables([block.rows, block.context])
        first, targets = distinct_rows(list(Facts.in_rows(listed)))
        details = listed.take(first)
        probabilities = details["probability"].to_numpy() if beliefs is None else beliefs[first]
        self.store = store = FactStore(plan.model.graph.open(), Facts.in_rows(details), probabilities, block.sample)
        own = plan.own if block.number == 0 or plan.purpose is Purpose.AUDIT else []
        if plan.purpose is not Purpose.GAPS:
            own = connected_to({store.relation_names[number] for number in np.unique(store.targets.relations)}, own)
        max_rows = plan.settings.joint.max_rows
        derive_own(store, own, max_rows, everywhere=plan.purpose is not Purpose.AUDIT)
        if plan.has_implications:
            derive_mined(store, plan.mined, max_rows, allowed=lambda facts: self._may_derive(facts, block))
            derive_own(store, own, max_rows, everywhere=False)
        if store.targets.size > store.candidates:
            derived = derived_rows(plan.model.scorer, store, self._worth_judging(block))
            store.priors[store.candidates :] = derived["probability"].to_numpy()
            details = pa.concat_tables([details, derived], promote_options="default")
        self.rows = with_columns(block.rows, {"target": targets[: len(block.rows)]})
        self.details = with_columns(details, {"target": np.arange(store.targets.size)})
        priors = Priors.of(store.priors)
        if beliefs is not None:  # a low belief is evidence against the fact, and no mere lack of evidence
            priors.weights[: store.candidates] = 1
        self.grounding = ground(store, [*own, *plan.mined], max_rows)
        self.inferred = infer(self.grounding, clause_weights(self.grounding), priors, plan.settings.psl)
        self.moved = self.inferred.values != store.priors
        self.values = np.where(self.moved, np.maximum(self.inferred.values, LEAST_PROBABLE), store.priors)

    def _may_derive(self, facts: Facts, block: Block) -> Flags:
        """Gap filling lists derived facts, so only one block may derive each."""
        if self.plan.purpose is Purpose.GAPS:
            return self.plan.blocks_of(facts) == block.number
        return np.ones(facts.size, np.bool_)

    def _worth_judging(self, block: Block) -> Flags:
        """The derived facts whose own probability matters: those that may be listed, or that touch a listed fact."""
        derived, listed = self.store.targets.take(slice(self.store.candidates, None)), Facts.in_rows(block.rows)
        if self.plan.purpose in (Purpose.GAPS, Purpose.AUDIT):
            return np.full(derived.size, self.plan.purpose is Purpose.GAPS)
        ends = np.append(listed.heads, listed.tails)
        return np.isin(derived.heads, ends) | np.isin(derived.tails, ends)

    def accept(self, eligible: Ints) -> Accepted:
        """Choose among these targets. A hard rule may add others."""
        precision = None if self.plan.purpose is Purpose.AUDIT else self.plan.model.settings.predict.precision
        flags, scores = np.zeros(len(self.values), np.bool_), self.details["score"].fill_null(-np.inf).to_numpy()
        flags[eligible] = True
        accepted = accept(self.grounding, self.values, scores, flags, precision)
        return accepted._replace(broken=accepted.broken + self.grounding.broken)

    def result(self, rows: pa.Table, accepted: Accepted) -> pa.Table:
        """Some of `rows` and `details`, with the stage's columns."""
        targets, wanted = rows["target"].to_numpy(), np.zeros(len(self.values), np.bool_)
        wanted[targets] = self.plan.model.settings.predict.evidence > 0
        reasons = RuleExplainer(self.store, self.grounding, self.inferred).reasons(accepted, wanted)
        columns = {
            "probability": self.values[targets],
            "probability_before": rows["probability"],
            "accepted": accepted.flags[targets],
            "implied": pc.or_(rows["implied"].fill_null(False), pa.array(restated(self.grounding)[targets])),
        }
        return with_columns(rows, columns | with_reasons(rows, [reasons.get(at, []) for at in targets.tolist()]))
