"""Rules with constants, counted when a query needs them, so that they are never stored and never stale.

An asker rule: the query's entity has the edge (s, c); of the others with that edge, how many have the candidate?
An answer rule: the candidate has the edge (s, c); of the others with that edge, how many are known answers?
"""

from functools import partial

import numpy as np

from kglib.arrays import Floats, Ints
from kglib.graph.adjacency import Query
from kglib.graph.wording import Edge, Wording
from kglib.jit import kernel
from kglib.signals.rule_counting import (
    ANSWER_SIDE,
    BEST,
    FEATURES,
    SIDE_WIDTH,
    RuleBudget,
    answer_rules,
    asker_rules,
    new_tally,
)
from kglib.signals.signal import Reason, Signal, SignalContext

LEAST_HITS = 3  # of a rule that is shown as evidence
BUDGET = RuleBudget()


@kernel
def _add_scores(votes: Floats, weights: Floats, scores: Floats) -> None:
    roots = np.sqrt(votes[: len(scores)].ravel())  # in one run, which a CPU takes many at a time
    for place in range(len(scores)):
        score = np.float32(0)
        for column in range(len(FEATURES)):
            score += weights[column] * roots[np.uint64(place * len(FEATURES) + column)]
        scores[place] += score


def _describe(premise: Edge, conclusion: Edge, hits: int, total: int, wording: Wording) -> str:
    return f"{wording.chain([premise])}, and {hits} of {total} others like that have {wording.step(conclusion)}"


class ConstantRules(Signal):
    """The square roots of the confidences of the rules that vote for a candidate."""

    name = "constant_rules"
    features = FEATURES
    shortlist_width = len(FEATURES)

    def __init__(self, context: SignalContext) -> None:
        super().__init__(context)
        self._tally = context.walker.workspace.memory(new_tally)

    def propose(self, query: Query) -> None:
        asker_rules(self.graph, self.candidates.slots, self._tally, query, BUDGET)
        answer_rules(self.graph, self.candidates.slots, self._tally, query)

    def fill(self, query: Query, places: Ints) -> Floats:
        return np.sqrt(self._tally.votes[places])

    def add_scores(self, query: Query, weights: Floats, scores: Floats) -> None:
        _add_scores(self._tally.votes, weights, scores)

    def sampling_weights(self) -> Floats:
        return self._tally.votes[: len(self.candidates)] @ np.full(len(FEATURES), 3, np.float32)

    def explain(self, query: Query, places: Ints, weights: Floats) -> list[list[Reason]]:
        return [self._reasons(query, place, weights) for place in places.tolist()]

    def _reasons(self, query: Query, place: int, weights: Floats) -> list[Reason]:
        fact, reasons = Edge(query.entity, query.edge_type, int(self.candidates.entities[place])), []
        for side, (edge_type, constant, hits, total) in enumerate(self._tally.best_rule[place].tolist()):
            columns = slice(side * SIDE_WIDTH, (side + 1) * SIDE_WIDTH)
            votes = self._tally.votes[place, columns]
            if votes[BEST] > 0 and hits >= LEAST_HITS:
                conclusion = fact.reversed() if side == ANSWER_SIDE else fact
                premise = Edge(conclusion.source, edge_type, constant)
                describe = partial(_describe, premise, conclusion, hits, total)
                reasons.append(
                    Reason(float(votes[BEST]), describe, (premise,), float(weights[columns] @ np.sqrt(votes)))
                )
        return reasons
