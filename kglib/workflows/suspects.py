"""Lists the stored facts that are probably wrong."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from kglib.graph.splits import fact_hashes
from kglib.kgipsl.claims import CLAIMS, DOUBTED
from kglib.kgipsl.stage import JointStage
from kglib.ranking.screening.screen import Screen
from kglib.settings import Settings
from kglib.spark.progress import stage
from kglib.spark.table import Table
from kglib.spark.tasks import task_count
from kglib.workflows.audit import ORDER, SLICE_FACTS, audit, audit_cost, audit_rows, drawn_facts, stored_schema
from kglib.workflows.carrying import PASSED, PASSED_FIELDS, EarlierList, choose_screen, not_carried
from kglib.workflows.checkpoints import Checkpoints, temporary_checkpoints
from kglib.workflows.job import Job, Output
from kglib.workflows.queries import with_labels, with_slices
from kglib.workflows.screening import LEAST_FACT_SAMPLES, SCREENED_PER_QUERY, passing_facts, plan_screen, sample_facts


def find_suspects(
    job: Job, output: Output, checkpoints: Checkpoints | None = None, earlier: EarlierList | None = None
) -> Table:
    """The rows of an audit that are doubted or not accepted. What was judged goes into the job's `coverage`."""
    graph, budget = job.run.graph, job.settings.suspects.budget
    spark, stored = job.spark_for(audit_cost(graph, budget)), graph.summary["facts"]
    with job.scratch(output) as scratch, stage(spark, "audit"):
        joint, checkpoints = job.joint(spark), checkpoints or temporary_checkpoints(spark, scratch)
        screen = _screen(joint, job.settings, checkpoints, earlier) if budget is None else None
        if screen:
            audited, carried = _audit_passing(joint, screen, checkpoints, earlier)
        else:
            audited, carried = audit(joint, checkpoints, budget), 0
        verdicts = joint.checked(audited.save(scratch / "verdicts"))
        in_full = min(verdicts.count(), stored)  # a literal that breaks the schema has a row too
        job.coverage.update(
            facts_stored=stored,
            facts_judged=stored if screen else in_full,
            facts_judged_in_full=in_full,
            facts_carried_over=carried,
            facts_recall=screen.recall if screen else None,
        )
        suspects = with_labels(verdicts.map(_doubted, verdicts.schema), joint.view.graph)
        return output.deliver(suspects.save(scratch / "unsorted"), ORDER)


def _screen(
    joint: JointStage, settings: Settings, checkpoints: Checkpoints, earlier: EarlierList | None
) -> Screen | None:
    facts = joint.graph.summary["facts"]
    plan = plan_screen(facts, LEAST_FACT_SAMPLES, settings)
    # A source's accuracy is estimated from the facts that are judged, so those must not be just its doubtful ones.
    if plan is None or CLAIMS in stored_schema(joint.graph):
        return None

    def learn() -> Screen | None:
        count, own = round(plan.sampled_share * facts), replace(checkpoints, folder=checkpoints.folder / "sample")
        audited = audit(joint, own, count)
        verdicts = joint.checked(own.table("judged", joint.spark, audited.schema, lambda: audited))
        return plan.fit(sample_facts(verdicts, joint.view, count), settings)

    return choose_screen(checkpoints, earlier, learn)


def _audit_passing(
    joint: JointStage, screen: Screen, checkpoints: Checkpoints, earlier: EarlierList | None
) -> tuple[Table, int]:
    """Also returns how many verdicts were carried over."""
    spark, stored, fact_schema = joint.spark, joint.graph.summary["facts"], stored_schema(joint.graph)
    schema = pa.schema([*fact_schema, *PASSED_FIELDS])
    slices = drawn_facts(joint, 1.0).repartition(task_count(spark, stored / SCREENED_PER_QUERY), "relation", "slice")
    passing = passing_facts(slices, joint, screen, schema)
    if earlier:
        passing = earlier.carry_over(passing, screen.passed_share * stored, joint.view.graph, fact_hashes)
    passed = checkpoints.table(PASSED, spark, schema, lambda: passing)
    facts = not_carried(passed, fact_schema)
    counts = facts.count_by("relation")
    sliced = with_slices(facts, "relation", counts, SLICE_FACTS, "head", "tail")
    return audit_rows(joint, checkpoints, sliced, sum(counts.values())), passed.count_by("carried").get(True, 0)


def _doubted(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        doubted = pc.or_(pc.less(batch["probability"], DOUBTED), pc.invert(batch["accepted"]))
        yield batch.filter(pc.or_(doubted, pc.is_valid(batch["violation"])))
