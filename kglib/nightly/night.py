"""One night's stages, in order: graph, model, gate, rejects, predictions, changes and report."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache
from typing import Any

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from kglib.api import Model
from kglib.columns import PARTS
from kglib.errors import GateError
from kglib.graph.splits import Fold
from kglib.graph.stored import StoredGraph
from kglib.io.copying import copy_folder
from kglib.io.locations import Location
from kglib.io.readers.sources import Source, fingerprint
from kglib.io.tables import write_table
from kglib.kgipsl.stage import checked_rules
from kglib.nightly import policy
from kglib.nightly.changes import FACT_SCHEMA, KINDS, compare, read_rejects, with_twins
from kglib.nightly.draft import Draft, Result, digest
from kglib.ranking.ranks import metrics_of
from kglib.settings import TRAINING_ONLY, Settings, flatten
from kglib.spark.progress import log, stage
from kglib.spark.shipping import code_fingerprint
from kglib.store.nightly_store import CHANGES, PREDICTIONS, QUARANTINE, REJECTS, Published, Store
from kglib.store.run_folder import METRICS, REPORT
from kglib.workflows.ingest import Inputs, ingest
from kglib.workflows.reporting import Changes, write_report
from kglib.workflows.run import Run
from kglib.workflows.training import held_out_counts, train, validate_fold

GRAPH_SETTINGS = ("seed", "holdout.", "input.")
MODEL_SETTINGS = (*TRAINING_ONLY, "joint.enabled")
LEARNED_SIZES = "learned_sizes.json"
loaded_code = cache(code_fingerprint)  # an upgrade on disk does not change the code that is running


@dataclass(frozen=True)
class Request:
    dump: Source
    labels: Source | None
    rejects: Source | None
    settings: Settings
    retrain: bool
    force: bool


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


class Night:
    """Builds a whole run in the draft's folder, and enters in `summary` what each stage found."""

    def __init__(
        self, spark: SparkSession, request: Request, store: Store, live: Published | None, summary: dict[str, Any]
    ) -> None:
        self.spark, self.request, self.store, self.live, self.summary = spark, request, store, live, summary
        self.settings, self.fingerprints = request.settings, summary["fingerprints"]
        self.draft = Draft.resume_or_start(store, self.fingerprints["graph"])
        self.run = self.draft.run
        self.run.manifest |= {"settings": self.settings.model_dump(), "files": [METRICS, REPORT]}

    def build(self) -> None:
        draft, summary, live, limits = self.draft, self.summary, self.live, self.settings.nightly
        summary |= {"run": draft.name, "resumed": draft.resumed, "objections": []}

        self.run.manifest["graph"] = draft.stage("graph", self.fingerprints["graph"], self._graph)["part"]
        graph, quarantine = self.run.graph.summary, self.run.folder / QUARANTINE
        summary["input"] = {**graph["input"], "quarantine": str(quarantine) if quarantine.exists() else None}
        summary["graph"] = {name: graph[name] for name in ("facts", "entities", "relations")}
        if live:
            self._object(policy.graph_objections(_sizes(live.run.graph), _sizes(self.run.graph), limits))

        checked_rules(self.spark, self.run.graph, self.settings, warn=True)
        reason = self._reason_to_retrain()
        origin = live.name if live and not reason else self.fingerprints["training"]
        model = draft.stage("model", origin, self._train if reason else self._reuse_model)
        self.run.manifest["model"] = model["part"]
        summary["model"] = {**model, "retrained": bool(reason), "reason": reason}

        summary["gate"] = draft.stage("gate", digest(model["part"], summary["previous"]), self._measure)
        if live:
            self._object(policy.model_objections(summary["gate"], live.summary["gate"], limits))

        listed = draft.stage("rejects", digest(self.fingerprints["rejects"]), self._keep_rejects)
        predicted = digest(model["part"], self.fingerprints["run"])
        summary["predictions"] = {**draft.stage("predictions", predicted, self._predict), **listed}
        compared = digest(predicted, summary["previous"], limits.least_change)
        summary["changes"] = draft.stage("changes", compared, self._compare) or None
        draft.stage("report", digest(compared, summary["objections"]), self._report)
        draft.tidy()
        self.run.commit(frozen=True)

    def _object(self, objections: list[str]) -> None:
        self.summary["objections"] += objections
        if objections and not self.request.force:
            raise GateError(
                f"The gate kept {self.summary['previous']} live, because {', and '.join(objections)}. "
                "If that is as it should be, run again with --force, which keeps the work done so far."
            )
        for objection in objections:
            log.warning("Publishing by force, although %s.", objection)

    @contextmanager
    def _part(self, folder: Location) -> Iterator[Location]:
        """A failure gives the space back at once."""
        try:
            yield folder
        except Exception:
            self.store.guard()
            folder.delete()
            raise

    def _graph(self) -> Result:
        live, quarantine = self.live, self.run.folder / QUARANTINE
        if live and live.summary["fingerprints"]["graph"] == self.fingerprints["graph"]:
            if (live.run.folder / QUARANTINE).exists():
                quarantine.write_bytes((live.run.folder / QUARANTINE).read_bytes())
            return {"part": self._copy(live.run.graph.folder, "copy graph")}
        inputs = Inputs(self.request.dump, labels=self.request.labels, quarantine=quarantine)
        with self._part(self.run.new_part("graph")) as folder, self.run.scratch() as scratch:
            ingest(self.spark, inputs, self.settings, folder, scratch)
        return {"part": folder.name}

    def _copy(self, part: Location, name: str) -> str:
        """Each run holds all of its parts, so that deleting one run harms no other."""
        with stage(self.spark, name), self._part(self.run.folder / part.name) as folder:
            folder.delete()
            copy_folder(self.spark, part, folder)
        return part.name

    def _reason_to_retrain(self) -> str | None:
        if not self.live:
            return "there is no live model"
        if self.request.retrain:
            return "it was asked for"
        sizes = (self.live.run.model.folder / LEARNED_SIZES).read_json(), _sizes(self.run.graph)
        model, now = self.live.summary["model"], datetime.now(UTC)
        return policy.reason_to_retrain(model, self.fingerprints["training"], *sizes, now, self.settings.nightly)

    def _train(self) -> Result:
        with self._part(self.run.new_part("model")) as folder:
            train(self.spark, self.run.graph, self.settings, folder)
            (folder / LEARNED_SIZES).write_json(_sizes(self.run.graph))
        # Counting from the night's start keeps a weekly retraining from slipping by a day each time.
        return {"part": folder.name, "trained": self.summary["started"], "fingerprint": self.fingerprints["training"]}

    def _reuse_model(self) -> Result:
        assert self.live
        self._copy(self.live.run.model.folder, "copy model")
        return {key: self.live.summary["model"][key] for key in ("part", "trained", "fingerprint")}

    def _measure(self) -> Result:
        """The MRR of tonight's model and of the live one, on the gate's fold of tonight's held-out facts."""
        spark, graph, live = self.spark, self.run.graph, self.live

        def mrr(run: Run) -> float:
            settings = run.settings().model_copy(update={"seed": self.settings.seed})
            model = run.model.view(spark, graph.view(spark, training=True), settings)
            return metrics_of(validate_fold(spark, graph, model, Fold.GATE, held).rank_sums)["mrr"]

        with stage(spark, "gate"):
            held = held_out_counts(spark, graph)
            own, rival = mrr(self.run), None
            if live:
                rival = own if live.run.manifest["model"] == self.run.manifest["model"] else mrr(live.run)
        return {"queries": 2 * int(held[Fold.GATE].sum()), "mrr": own, "live_mrr": rival}

    def _keep_rejects(self) -> Result:
        """With no list given, the live run's goes on: a forgotten option must not bring refused facts back."""
        if self.fingerprints["rejects"] is None:
            (self.run.folder / REJECTS).delete()
            return {"reject_list": 0}
        with stage(self.spark, "read rejects"), self.run.scratch() as scratch:
            if self.request.rejects is not None:
                rejects = read_rejects(self.spark, self.request.rejects, self.settings.input, scratch)
            else:
                assert self.live
                rejects = self._rejects(self.live.run)
            self._write(rejects, REJECTS)
            return {"reject_list": self._rejects(self.run).count()}

    def _rejects(self, run: Run) -> DataFrame:
        return self.spark.read.schema(FACT_SCHEMA).parquet((run.folder / REJECTS).pattern)

    def _refused(self) -> DataFrame | None:
        return with_twins(self._rejects(self.run), self.run.graph) if self.fingerprints["rejects"] else None

    def _predict(self) -> Result:
        found = Model(self.spark, self.run).predict()
        with stage(self.spark, "write predictions"):
            refused = self._refused()
            kept = found if refused is None else found.join(refused, list(PARTS), how="left_anti")
            self._write(kept.orderBy(F.desc("probability"), F.desc("score"), *PARTS), PREDICTIONS)
            rows = self._table(self.run, PREDICTIONS).count()
            return {"rows": rows, "rejected": 0 if refused is None else found.count() - rows}

    def _compare(self) -> Result:
        if not self.live:
            return {}
        with stage(self.spark, "compare with last night"):
            nights = self._table(self.live.run, PREDICTIONS), self._table(self.run, PREDICTIONS)
            graph = self.run.graph.view(self.spark)
            self._write(compare(*nights, self._refused(), graph, self.settings.nightly.least_change), CHANGES)
            return dict.fromkeys(KINDS, 0) | dict(self._table(self.run, CHANGES).groupBy("change").count().collect())

    def _report(self) -> Result:
        model, changes = Model(self.spark, self.run), None
        metrics = {"valid": self.run.model.summary["valid"]}
        if self.live:
            changes = Changes(self._table(self.run, CHANGES), self.summary, self.live.summary)
        self.store.guard()
        self.run.file(METRICS).write_json(metrics)
        seconds = self.summary["seconds"] | self.draft.seconds
        write_report(model, metrics, self._table(self.run, PREDICTIONS), seconds, changes)
        return {}

    def _write(self, frame: DataFrame, name: str) -> None:
        self.store.guard()
        write_table(frame, self.run.folder / name)

    def _table(self, run: Run, name: str) -> DataFrame:
        return self.spark.read.parquet((run.folder / name).pattern)


def _sizes(graph: StoredGraph) -> dict[str, int]:
    return dict(zip(graph.relations["name"].to_pylist(), graph.sizes.tolist(), strict=True))
