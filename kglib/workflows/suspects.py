"""Lists the stored facts that are probably wrong."""

from collections.abc import Iterable, Iterator

import pyarrow as pa
import pyarrow.compute as pc

from kglib.io.locations import Location
from kglib.kgipsl.claims import DOUBTED
from kglib.kgipsl.stage import JointStage
from kglib.ranking.screening.screen import Screen
from kglib.settings import Settings
from kglib.spark.progress import stage
from kglib.spark.table import Table
from kglib.workflows.audit import ORDER, audit, audit_cost
from kglib.workflows.job import Job, Output
from kglib.workflows.queries import with_labels
from kglib.workflows.screening import LEAST_FACT_SAMPLES, plan_screen, sample_facts


def find_suspects(job: Job, output: Output) -> Table:
    """The rows of an audit that are doubted or not accepted. What was judged goes into the job's `coverage`."""
    graph, budget = job.run.graph, job.settings.suspects.budget
    spark = job.spark_for(audit_cost(graph, budget))
    with job.scratch(output) as scratch, stage(spark, "audit"):
        joint = job.joint(spark)
        screen = _learn_screen(joint, job.settings, scratch) if budget is None else None
        verdicts = joint.checked(audit(joint, budget, screen).save(scratch / "verdicts"))
        stored = graph.summary["facts"]
        in_full = min(verdicts.count(), stored)  # a literal that breaks the schema has a row too
        job.coverage.update(
            facts_stored=stored,
            facts_judged=stored if screen else in_full,
            facts_judged_in_full=in_full,
            facts_recall=screen.recall if screen else None,
        )
        suspects = with_labels(verdicts.map(_doubted, verdicts.schema), joint.view.graph)
        return output.deliver(suspects.save(scratch / "unsorted"), ORDER)


def _learn_screen(joint: JointStage, settings: Settings, scratch: Location) -> Screen | None:
    facts = joint.graph.summary["facts"]
    if (plan := plan_screen(facts, LEAST_FACT_SAMPLES, settings)) is None:
        return None
    count = round(plan.sampled_share * facts)
    verdicts = joint.checked(audit(joint, count).save(scratch / "sample"))
    return plan.fit(sample_facts(verdicts, joint.view, count), settings)


def _doubted(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        doubted = pc.or_(pc.less(batch["probability"], DOUBTED), pc.invert(batch["accepted"]))
        yield batch.filter(pc.or_(doubted, pc.is_valid(batch["violation"])))
