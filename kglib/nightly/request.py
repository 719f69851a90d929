"""What a night starts from: its inputs and settings, their fingerprints, and the live run."""

from dataclasses import dataclass
from functools import cache
from typing import Any

import pyarrow as pa
from pyspark.sql import SparkSession

from kglib.decisions import history as decision_history
from kglib.io.readers.sources import Source, fingerprint
from kglib.nightly.draft import digest
from kglib.settings import TRAINING_ONLY, Settings, flatten
from kglib.spark.shipping import code_fingerprint
from kglib.store.nightly_store import Store
from kglib.workflows.run import Run

GRAPH_SETTINGS = ("seed", "holdout.", "input.", "attributes.", "ranker.enabled")
MODEL_SETTINGS = (*TRAINING_ONLY, "joint.enabled")
loaded_code = cache(code_fingerprint)  # an upgrade on disk does not change the code that is running


@dataclass(frozen=True)
class Request:
    """The arguments of `nightly`."""

    dump: Source
    labels: Source | None
    rejects: Source | None
    settings: Settings
    retrain: bool
    force: bool
    decisions: Source | None = None
    schema: Source | None = None
    attributes: Source | None = None


@dataclass(frozen=True)
class Published:
    """A published run of a store."""

    name: str
    run: Run
    summary: dict[str, Any]


def open_published(store: Store, name: str) -> Published:
    """A `RunError` names any missing or damaged file of its graph or model."""
    summary, run = store.summary_of(name), Run.open(store.run_folder(name))
    _ = run.graph, run.model  # opening checks them
    return Published(name, run, summary)


def fingerprints_of(spark: SparkSession, request: Request, history: pa.Table) -> dict[str, Any]:
    """What each stage depends on besides earlier stages; `run` covers them all."""
    values = flatten(request.settings.model_dump(mode="json", exclude={"nightly"}))
    sources = request.dump, request.labels, request.attributes
    dump, labels, attributes = (None if source is None else fingerprint(spark, source) for source in sources)
    code, decisions = loaded_code(), decision_history.fingerprint(history)
    schema = None if request.schema is None else fingerprint(spark, request.schema)
    graph = digest(
        code, dump, labels, attributes, schema, [pair for pair in values if pair[0].startswith(GRAPH_SETTINGS)]
    )
    return {
        "dump": dump,
        "decisions": decisions,
        "graph": graph,
        "settings": digest(code, values),
        "training": digest(code, [pair for pair in values if pair[0].startswith(MODEL_SETTINGS)]),
        "without_decisions": digest(graph, values),
        "run": digest(graph, values, decisions),
    }
