"""Lists the stored facts that are probably wrong."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from kglib.kgipsl.claims import CLAIMS, DOUBTED
from kglib.kgipsl.stage import JointStage
from kglib.ranking.screening.screen import Screen
from kglib.settings import Settings
from kglib.spark.progress import stage
from kglib.spark.table import Table
from kglib.spark.tasks import task_count
from kglib.workflows.audit import ORDER, SLICE_FACTS, audit, audit_cost, audit_rows, drawn_facts, stored_schema
from kglib.workflows.carrying import ListSteps
from kglib.workflows.checkpoints import temporary_checkpoints
from kglib.workflows.job import Job, Output
from kglib.workflows.queries import with_labels, with_slices
from kglib.workflows.screening import (
    FACT_MARGIN,
    SCREENED_PER_QUERY,
    fact_keys,
    passing_facts,
    plan_screen,
    sample_facts,
)

NEARLY_DOUBTED = 0.95  # a change that the screen cannot see may take such a fact below `DOUBTED`


def find_suspects(job: Job, output: Output, steps: ListSteps | None = None) -> Table:
    """The rows of an audit that are doubted or not accepted. What was judged goes into the job's `coverage`."""
    graph, budget = job.run.graph, job.settings.suspects.budget
    spark, stored = job.spark_for(audit_cost(graph, budget)), graph.summary["facts"]
    with job.scratch(output) as scratch, stage(spark, "audit"):
        joint, steps = job.joint(spark), steps or ListSteps(temporary_checkpoints(spark, scratch))
        screen = _screen(joint, job.settings, steps) if budget is None else None
        if screen:
            audited, carried = _audit_passing(joint, screen, steps)
        else:
            audited, carried = audit(joint, steps.checkpoints, budget), 0
        verdicts = joint.checked(audited.save(scratch / "verdicts"))
        in_full = min(verdicts.count(), stored)  # a literal that breaks the schema has a row too
        job.coverage.update(
            facts_stored=stored,
            facts_judged=stored if screen else in_full,
            facts_judged_in_full=in_full,
            facts_carried_over=carried,
            facts_recall=screen.recall if screen else None,
        )
        if screen:
            steps.keep_open(_doubted(verdicts, NEARLY_DOUBTED), partial(fact_keys, joint.view.graph))
        suspects = with_labels(_doubted(verdicts, DOUBTED), joint.view.graph)
        return output.deliver(suspects.save(scratch / "unsorted"), ORDER)


def _screen(joint: JointStage, settings: Settings, steps: ListSteps) -> Screen | None:
    facts = joint.graph.summary["facts"]
    plan = plan_screen(facts, FACT_MARGIN, 1 - NEARLY_DOUBTED, settings)
    # A source's accuracy is estimated from the facts that are judged, so those must not be just its doubtful ones.
    if plan is None or CLAIMS in stored_schema(joint.graph):
        return None

    def learn() -> Screen | None:
        count, own = (
            round(plan.sampled_share * facts),
            replace(steps.checkpoints, folder=steps.checkpoints.folder / "sample"),
        )
        audited = audit(joint, own, count)
        verdicts = joint.checked(own.table("judged", joint.spark, audited.schema, lambda: audited))
        return plan.fit(sample_facts(verdicts, joint.view, count), settings)

    return steps.screen(learn)


def _audit_passing(joint: JointStage, screen: Screen, steps: ListSteps) -> tuple[Table, int]:
    """Also returns how many verdicts were carried over."""
    stored = joint.graph.summary["facts"]
    tasks = task_count(joint.spark, stored / SCREENED_PER_QUERY)
    slices = drawn_facts(joint, 1.0, SCREENED_PER_QUERY * SLICE_FACTS).repartition(tasks, "relation", "slice")
    passing = partial(passing_facts, slices, joint, screen)
    facts, counts, carried = steps.screened(slices, "relation", passing, screen.passed_share * stored)
    sliced = with_slices(facts, "relation", counts, SLICE_FACTS, "head", "tail")
    return audit_rows(joint, steps.checkpoints, sliced, sum(counts.values())), carried


def _doubted(verdicts: Table, below: float) -> Table:
    def keep(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            doubted = pc.or_(pc.less(batch["probability"], below), pc.invert(batch["accepted"]))
            yield batch.filter(pc.or_(doubted, pc.is_valid(batch["violation"])))

    return verdicts.map(keep, verdicts.schema)
