"""Runs the solver in tasks: once for whole components, and round after round for the blocks of split ones."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from kglib.arrays import Floats, Ints
from kglib.psl import consensus
from kglib.psl.atoms import Values
from kglib.psl.chunks import Chunk, merge
from kglib.psl.ground_rules import Penalties, sums_by
from kglib.psl.parts import Parts
from kglib.psl.settings import PslSettings
from kglib.psl.solver import Report, solve


class Result(NamedTuple):
    """What one task found."""

    report: Report
    solved: Values
    duals: Values  # by key, of the ground rules that act
    support: Any  # for weight learning: `margin.support_of`, with a row for each target of `solved`


@dataclass(frozen=True)
class Solver:
    """Solves with one set of weights."""

    penalties: Penalties
    settings: PslSettings
    with_support: bool

    def solve_whole(self, _: int, items: list[Any]) -> Iterator[Result]:
        """One task's components."""
        chunk, start = merge(items)
        optimum = solve(chunk.rows, self.penalties, start, self.settings)
        report = optimum.report
        if report.contradictory_rules:
            report = replace(report, contradictory_atom=int(chunk.ids[report.contradictory_atom]))
        yield self._result(chunk, optimum.values, optimum.duals, report)

    def solve_split(self, blocks: Parts) -> tuple[Parts, Report]:
        """Each block's number with its `Result`. The driver holds the targets' values, and no ground rules."""
        surveys = sorted(blocks.map_tasks(self._survey).collect(), key=lambda survey: survey.block)
        ids, places = np.unique(np.concatenate([survey.ids for survey in surveys]), return_inverse=True)
        weights, start = sums_by(places, np.concatenate([s.weights for s in surveys]), len(ids)), np.zeros(len(ids))
        start[places] = np.concatenate([survey.start for survey in surveys])

        def send(requests: list[consensus.Request], work: Callable[..., Any]) -> tuple[Parts, list[Any]]:
            sent = {survey.block: blocks.share(request) for survey, request in zip(surveys, requests, strict=True)}
            done = blocks.map_tasks(
                lambda at, items: [(at, work(merge(items)[0], sent[at].value))] if at in sent else []
            )
            return done, list(sent.values())

        def run_round(requests: list[consensus.Request]) -> list[consensus.Reply]:
            done, broadcasts = send(requests, self._reply)
            replies = dict(done.collect())
            for broadcast in broadcasts:
                broadcast.destroy()
            return [replies[survey.block] for survey in surveys]

        targets = [np.searchsorted(ids, survey.ids) for survey in surveys]
        _, requests, report = consensus.reach_consensus(targets, weights, start, run_round, self.settings)
        done, _ = send(requests, self._final_result)
        return done, replace(report, components=1)

    def _survey(self, block: int, items: list[Any]) -> Iterator["Survey"]:
        chunk, start = merge(items)
        if len(start):
            yield Survey(block, chunk.ids, consensus.weight_on_atoms(chunk.rows, self.penalties, len(start)), start)

    def _reply(self, chunk: Chunk, request: consensus.Request) -> consensus.Reply:
        return consensus.solve_block(chunk.rows, self.penalties, request, self.settings)[0]

    def _final_result(self, chunk: Chunk, request: consensus.Request) -> Result:
        """The last round is run once more, for its duals."""
        reply, duals = consensus.solve_block(chunk.rows, self.penalties, request, self.settings)
        return self._result(chunk, np.where(request.rho > 0, request.agreed, reply.values), duals, Report())

    def _result(self, chunk: Chunk, values: Floats, duals: Floats, report: Report) -> Result:
        acting, support = np.flatnonzero(duals), None
        if self.with_support:
            from kglib.psl.margin import support_of  # SciPy is slow to import

            support = support_of(chunk.rows, self.penalties, values)
        return Result(report, Values(chunk.ids, values), Values(chunk.keys[acting], duals[acting]), support)


class Survey(NamedTuple):
    """What the driver must know of a block before the first round. The arrays are over its targets."""

    block: int
    ids: Ints
    weights: Floats
    start: Floats
