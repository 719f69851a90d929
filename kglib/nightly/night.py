"""One night's stages, in order: graph, model, gate, rejects, predictions, suspects, changes and report."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any

from pyspark.sql import DataFrame, SparkSession

from kglib.columns import PARTS
from kglib.errors import GateError, OutputError, RunError
from kglib.graph.splits import Fold
from kglib.graph.stored import StoredGraph
from kglib.io.copying import copy_files
from kglib.io.locations import Location
from kglib.io.outputs import delete_result, result_files
from kglib.io.records import checksum
from kglib.io.tables import write_table
from kglib.kgipsl.stage import checked_rules
from kglib.nightly import policy
from kglib.nightly.changes import KINDS, compare
from kglib.nightly.draft import Draft, Result, digest
from kglib.nightly.rejects import read_rejects, unmatched_rejects, with_twins
from kglib.nightly.request import Published, Request
from kglib.ranking.ranks import metrics_of
from kglib.spark.progress import log, stage
from kglib.spark.table import SparkTable, Table, on_engine
from kglib.store.files import read_json
from kglib.store.nightly_store import CHANGES, QUARANTINE, REJECTS, Store
from kglib.store.parts import record_part
from kglib.store.run_folder import METRICS, PREDICTIONS, SUSPECTS
from kglib.workflows.fitting import write_program
from kglib.workflows.ingest import Inputs, ingest
from kglib.workflows.job import Job, Output
from kglib.workflows.prediction import GAP_ORDER, fill_gaps
from kglib.workflows.reporting import Changes, write_report
from kglib.workflows.run import Run
from kglib.workflows.suspects import find_suspects
from kglib.workflows.training import held_out_counts, train, validate_fold

LEARNED_SIZES = "learned_sizes.json"  # in the model's folder: the relations' sizes when it was trained


class Night:
    """Builds a whole run in the draft's folder, and enters in `summary` what each stage found."""

    def __init__(
        self, spark: SparkSession, request: Request, store: Store, live: Published | None, summary: dict[str, Any]
    ) -> None:
        self.spark, self.request, self.store, self.live, self.summary = spark, request, store, live, summary
        self.settings, self.fingerprints = request.settings, summary["fingerprints"]
        self.draft = Draft.resume_or_start(store, self.fingerprints["graph"])
        self.run = self.draft.run

    def build(self) -> None:
        """Run the stages that are not done yet. Raises `GateError` if the gate objects and `force` is off."""
        self.summary |= {"run": self.draft.name, "resumed": self.draft.resumed, "objections": []}
        self._graph_stage()
        self._model_stages()
        self._result_stages()
        self.draft.tidy()

    def _graph_stage(self) -> None:
        run, summary, quarantine = self.run, self.summary, self.run.folder / QUARANTINE
        part = self.draft.stage("graph", self.fingerprints["graph"], self._graph)["part"]
        run.commit(graph=part, settings=self.settings.model_dump(), frozen=True)
        summary["graph"] = {name: run.graph.summary[name] for name in ("facts", "entities", "relations")}
        summary["input"] = {**run.graph.summary["input"], "quarantine": None}
        if quarantine.exists():
            summary["input"]["quarantine"] = str(quarantine)
            # Recorded, so that retention spares it if the user mends its lines in place.
            run.commit(files={QUARANTINE: [checksum(quarantine)]} | run.manifest["files"])
        if live := self.live:
            objections = policy.dump_objections(live.summary["input"], summary["input"])
            objections += policy.graph_objections(_sizes(live.run.graph), _sizes(run.graph), self.settings.nightly)
            self._apply_gate(objections)

    def _model_stages(self) -> None:
        draft, summary, live = self.draft, self.summary, self.live
        checked_rules(self.spark, self.run.graph, self.settings, warn=True)
        reason = self._reason_to_retrain()
        if live and not reason:
            live.run.model.check_relations(self.run.graph)
            model = draft.stage("model", live.name, self._reuse_model)
        else:
            model = draft.stage("model", self.fingerprints["training"], self._train)
        self.run.commit(model=model["part"])
        summary["model"] = {**model, "retrained": bool(reason), "reason": reason}
        summary["gate"] = draft.stage("gate", digest(model["part"], summary["previous"]), self._measure)
        if live:
            self._apply_gate(policy.model_objections(summary["gate"], live.summary["gate"], self.settings.nightly))

    def _result_stages(self) -> None:
        draft, summary = self.draft, self.summary
        listed = draft.stage("rejects", digest(self.fingerprints["rejects"]), self._keep_rejects)
        predicted = digest(summary["model"]["part"], self.fingerprints["run"])
        summary["predictions"] = draft.stage("predictions", predicted, self._predict) | listed
        summary["rejects"] = rejects = summary["predictions"].pop("rejects")
        if rejects and rejects["unknown_names"]:
            log.warning(
                "%d of the rejects hold a name that the graph lacks, such as %s; give names, not labels.",
                rejects["unknown_names"],
                tuple(rejects["example"]),
            )
        summary["suspects"] = draft.stage("suspects", predicted, self._suspect)
        compared = digest(predicted, summary["previous"], self.settings.nightly.least_change)
        summary["changes"] = draft.stage("changes", compared, self._compare) or None
        draft.stage("report", digest(compared, summary["objections"]), self._report)

    def _apply_gate(self, objections: list[str]) -> None:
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
        """Record a part's files once the block has written them. A failure gives the space back at once."""
        try:
            yield folder
            record_part(folder)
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
            copy_files(part, folder)
        return part.name

    def _reason_to_retrain(self) -> str | None:
        if not self.live:
            return "there is no live model"
        if self.request.retrain:
            return "it was asked for"
        learned, tonight = read_json(self.live.run.model.folder / LEARNED_SIZES), _sizes(self.run.graph)
        model, now = self.live.summary["model"], datetime.now(UTC)
        return policy.reason_to_retrain(
            model, self.fingerprints["training"], learned, tonight, now, self.settings.nightly
        )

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
            return metrics_of(validate_fold(spark, model, Fold.GATE, held).rank_sums)["mrr"]

        with stage(spark, "gate"):
            held = held_out_counts(graph)
            own, live_mrr = mrr(self.run), None
            if live:
                live_mrr = own if live.run.manifest["model"] == self.run.manifest["model"] else mrr(live.run)
        return {"queries": 2 * int(held[Fold.GATE].sum()), "mrr": own, "live_mrr": live_mrr}

    def _keep_rejects(self) -> Result:
        """With no list given, the live run's goes on: a forgotten option must not bring rejected facts back."""
        if self.fingerprints["rejects"] is None:
            delete_result(self.run.folder / REJECTS)
            return {"reject_list": 0}
        with stage(self.spark, "read rejects"), self.run.scratch() as scratch:
            if self.request.rejects is not None:
                rejects = read_rejects(self.spark, self.request.rejects, self.settings.input, scratch)
            else:
                assert self.live
                try:
                    rejects = self._read(self.live.run, REJECTS)
                except OutputError as error:
                    raise RunError(f"{error} Give the reject list again with --rejects.") from None
            return {"reject_list": self._write(SparkTable(rejects), REJECTS).count()}

    def _job(self) -> Job:
        return Job(self.spark, self.run, self.settings)

    def _predict(self) -> Result:
        found = fill_gaps(self._job(), Output())
        with stage(self.spark, "write predictions"):
            if not self.fingerprints["rejects"]:
                return {"rows": self._write(found, PREDICTIONS).count(), "rejected": 0, "rejects": None}
            on_spark, rejects = on_engine(self.spark, found), self._read(self.run, REJECTS)
            assert isinstance(on_spark, SparkTable)
            kept = on_spark.frame.join(with_twins(rejects, self.run.graph), list(PARTS), how="left_anti")
            rows = self._write(SparkTable(kept, found.schema).sort(GAP_ORDER), PREDICTIONS).count()
            unmatched = unmatched_rejects(rejects, on_spark.frame, self.run.graph)
            return {"rows": rows, "rejected": found.count() - rows, "rejects": unmatched}

    def _suspect(self) -> Result:
        return {"rows": self._write(find_suspects(self._job(), Output()), SUSPECTS).count()}

    def _compare(self) -> Result:
        if not self.live:
            return {}
        with stage(self.spark, "compare with last night"):
            try:
                before = self._read(self.live.run, PREDICTIONS)
            except OutputError as error:
                log.warning("%s Tonight's predictions are published without a comparison.", error)
                return {}
            after, graph = self._read(self.run, PREDICTIONS), self.run.graph
            rejected = with_twins(self._read(self.run, REJECTS), graph) if self.fingerprints["rejects"] else None
            changes = compare(before, after, rejected, graph.view(self.spark), self.settings.nightly.least_change)
            return dict.fromkeys(KINDS, 0) | self._write(SparkTable(changes), CHANGES).count_by("change")

    def _report(self) -> Result:
        metrics, changes = {"valid": self.run.model.summary["valid"]}, None
        if self.live and self.summary["changes"]:
            changes = Changes(SparkTable(self._read(self.run, CHANGES)), self.summary, self.live.summary)
        self.run.write_json(METRICS, metrics)
        write_program(self.run, self.settings)
        seconds = self.summary["seconds"] | self.draft.seconds
        write_report(self._job(), metrics, SparkTable(self._read(self.run, PREDICTIONS)), seconds, changes)
        return {}

    def _write(self, rows: Table, table: str) -> Table:
        """Returns the rows as they were stored."""
        self.store.guard()
        return write_table(rows, self.run.folder / table)

    def _read(self, run: Run, table: str) -> DataFrame:
        return self.spark.read.parquet(*(file.pattern for file in result_files(run.folder / table)))


def _sizes(graph: StoredGraph) -> dict[str, int]:
    return dict(zip(graph.relations["name"].to_pylist(), graph.sizes.tolist(), strict=True))
