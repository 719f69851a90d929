"""Lists the stored facts that are probably wrong."""

from collections.abc import Iterable, Iterator

import pyarrow as pa
import pyarrow.compute as pc

from kglib.io.tables import write_table
from kglib.kgipsl.claims import DOUBTED
from kglib.spark.table import Table
from kglib.workflows.job import Job, Output
from kglib.workflows.judging import audit_graph


def find_suspects(job: Job, output: Output) -> Table:
    """The rows of an audit that are doubted or not accepted, in its order."""
    verdicts = audit_graph(job, job.settings.suspects.budget, Output())
    suspects = verdicts.map(_doubted, verdicts.schema)
    return suspects if output.folder is None else write_table(suspects, output.folder, output.format)


def _doubted(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        doubted = pc.or_(pc.less(batch["probability"], DOUBTED), pc.invert(batch["accepted"]))
        if "violation" in batch.schema.names:
            doubted = pc.or_(doubted, pc.is_valid(batch["violation"]))
        yield batch.filter(doubted)
