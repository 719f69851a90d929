"""What a night starts from: its inputs and settings, their fingerprints, and the live run."""

from dataclasses import dataclass
from functools import cache
from typing import Any

from pyspark.sql import SparkSession

from kglib.io.readers.sources import Source, fingerprint
from kglib.nightly.draft import digest
from kglib.settings import TRAINING_ONLY, Settings, flatten
from kglib.spark.shipping import code_fingerprint
from kglib.store.nightly_store import Store
from kglib.workflows.run import Run

GRAPH_SETTINGS = ("seed", "holdout.", "input.")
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


def fingerprints_of(spark: SparkSession, request: Request, live: Published | None) -> dict[str, Any]:
    """What each stage depends on besides earlier stages; `run` covers them all."""
    values = flatten(request.settings.model_dump(mode="json", exclude={"nightly"}))
    dump, labels, rejects = (
        None if source is None else fingerprint(spark, source)
        for source in (request.dump, request.labels, request.rejects)
    )
    if rejects is None and live:
        rejects = live.summary["fingerprints"]["rejects"]
    code = loaded_code()
    return {
        "dump": dump,
        "rejects": rejects,
        "graph": digest(code, dump, labels, [pair for pair in values if pair[0].startswith(GRAPH_SETTINGS)]),
        "training": digest(code, [pair for pair in values if pair[0].startswith(MODEL_SETTINGS)]),
        "run": digest(code, dump, labels, rejects, values),
    }
