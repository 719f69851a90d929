"""One night's stages, in order: graph, decisions, model, gate, learning, the two lists, changes and report."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import SparkSession

from kglib.columns import PARTS
from kglib.decisions.history import REJECT
from kglib.decisions.history import REJECTS as REJECT_ORIGIN
from kglib.decisions.in_force import NO_MIRRORS, with_decision
from kglib.decisions.stored import mirrors_of
from kglib.errors import GateError
from kglib.graph.splits import Fold
from kglib.graph.stored import StoredGraph
from kglib.io.copying import copy_files
from kglib.io.locations import Location
from kglib.io.outputs import delete_result
from kglib.io.records import checksum
from kglib.io.tables import write_table
from kglib.kgipsl.stage import checked_rules
from kglib.nightly import policy
from kglib.nightly.comparison import NO_COMPARISON, compare_runs
from kglib.nightly.draft import CHECKPOINTS, Draft, Result, digest
from kglib.nightly.history import save_history
from kglib.nightly.refreshing import earlier_list
from kglib.nightly.request import Published, Request
from kglib.ranking.rankers import ranker_of
from kglib.ranking.ranks import metrics_of
from kglib.spark.progress import log, stage
from kglib.spark.table import LocalTable, Table
from kglib.store.files import read_json
from kglib.store.nightly_store import CHANGES, QUARANTINE, REJECTS, SUSPECT_CHANGES, Store
from kglib.store.parts import record_part
from kglib.store.run_folder import METRICS, PREDICTIONS, SUSPECTS
from kglib.workflows.carrying import KEPT_STEPS, ListSteps
from kglib.workflows.decided_graph import decide_graph, needs_deciding
from kglib.workflows.deciding import write_decided
from kglib.workflows.fitting import write_program
from kglib.workflows.ingest import Inputs, ingest
from kglib.workflows.job import Job, Output
from kglib.workflows.lists import beside_lists, read_result, reading_cost
from kglib.workflows.prediction import fill_gaps
from kglib.workflows.reporting import Changes, write_report
from kglib.workflows.run import Run
from kglib.workflows.suspects import find_suspects
from kglib.workflows.teaching import learn
from kglib.workflows.training import held_out_counts, train, validate_fold

LEARNED_SIZES = "learned_sizes.json"  # in the model's folder: the relations' sizes when it was trained


class Night:
    """Builds a whole run in the draft's folder, and enters in `summary` what each stage found."""

    def __init__(
        self,
        spark: SparkSession,
        request: Request,
        store: Store,
        live: Published | None,
        history: pa.Table,
        summary: dict[str, Any],
    ) -> None:
        self.spark, self.request, self.store, self.live, self.summary = spark, request, store, live, summary
        self.settings, self.fingerprints = request.settings, summary["fingerprints"]
        self.draft = Draft.resume_or_start(store, self.fingerprints["graph"])
        self.run, self.history = self.draft.run, history

    def build(self) -> None:
        """Run the stages that are not done yet. Raises `GateError` if the gate objects and `force` is off."""
        self.summary |= {"run": self.draft.name, "resumed": self.draft.resumed, "objections": []}
        self._graph_stage()
        self._model_stages()
        self._result_stages()
        self.draft.tidy(is_finished=True)

    def _graph_stage(self) -> None:
        run, summary, quarantine = self.run, self.summary, self.run.folder / QUARANTINE
        part = self.draft.stage("graph", self.fingerprints["graph"], self._graph)["part"]
        decided = digest(self.fingerprints["decisions"], self.settings.decisions.mirror_share, summary["previous"])
        found = self.draft.stage("decisions", decided, lambda: self._decide(StoredGraph(run.folder / part)))
        run.commit(graph=found["part"], measured=found["measured"], settings=self.settings.model_dump(), frozen=True)
        # Decisions can be undone, so the decided graph serves a later attempt as well as the dump's own.
        self.draft.replace_part("graph", found["part"])
        summary["graph"] = {name: run.graph.summary[name] for name in ("facts", "entities", "relations")}
        summary["input"] = {**run.graph.summary["input"], "quarantine": None}
        summary["input"].pop("reverse_properties", None)  # thousands, in a full dump
        summary["schema"] = run.graph.summary.get("schema")
        if quarantine.exists():
            summary["input"]["quarantine"] = str(quarantine)
            # Recorded, so that retention spares it if the user mends its lines in place.
            run.commit(files={QUARANTINE: [checksum(quarantine)]} | run.manifest["files"])
        if live := self.live:
            objections = policy.dump_objections(live.summary["input"], summary["input"])
            objections += policy.graph_objections(_sizes(live.run.graph), _sizes(run.graph), self.settings.nightly)
            if lost := run.graph.lost_attributes(live.run.graph):
                objections.append(f"the {' and '.join(lost)} of its attributes are gone (give --attributes)")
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
        summary["gate"] = draft.stage(
            "gate", digest(self.run.manifest["graph"], model["part"], summary["previous"]), self._measure
        )
        if live:
            self._apply_gate(policy.model_objections(summary["gate"], live.summary["gate"], self.settings.nightly))

    def _result_stages(self) -> None:
        draft, summary = self.draft, self.summary
        predicted = digest(self.run.manifest["graph"], summary["model"]["part"], self.fingerprints["run"])
        self.run.commit(learned=draft.stage("learning", digest(predicted, summary["previous"]), self._learn))
        summary["decisions"] = self.run.decision_summary
        predicted = digest(predicted, self.run.manifest["learned"])
        summary["predictions"] = self._list_stage(PREDICTIONS, predicted, self._predict)
        summary["suspects"] = self._list_stage(SUSPECTS, predicted, self._suspect)
        summary["coverage"] = summary["predictions"].pop("coverage") | summary["suspects"].pop("coverage")
        nightly = self.settings.nightly
        compared = digest(predicted, summary["previous"], nightly.least_change, nightly.track_nights)
        summary |= draft.stage("changes", compared, self._compare)
        draft.stage("report", digest(compared, summary["objections"]), self._report)

    def _list_stage(self, name: str, fingerprint: str, work: Callable[[ListSteps], Result]) -> Result:
        live = self.live
        earlier = earlier_list(live, name, self.summary, self.settings.nightly)
        checkpoints = self.draft.checkpoints(digest(name, fingerprint, earlier and self.summary["previous"]))

        def write_list() -> Result:
            result = work(ListSteps(checkpoints, earlier, serves_next_night=True))
            self.store.guard()
            checkpoints.keep_only(*KEPT_STEPS)
            result["refreshed"] = live.summary[name]["refreshed"] if live and earlier else self.summary["started"]
            return result | ({CHECKPOINTS: checkpoints.folder.name} if checkpoints.folder.exists() else {})

        return dict(self.draft.stage(name, fingerprint, write_list))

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
        request, earlier = self.request, live.run.graph if live else None
        inputs = Inputs(request.dump, None, request.labels, quarantine, request.schema, request.attributes, earlier)
        with self._part(self.run.new_part("graph")) as folder, self.run.scratch() as scratch:
            ingest(self.spark, inputs, self.settings, folder, scratch)
        return {"part": folder.name}

    def _decide(self, graph: StoredGraph) -> Result:
        """Measures the live run's lists by the decisions on them, and makes the graph that the decisions call for."""
        history, live = self.history, self.live
        measured = live.run.manifest.get("measured", {}) if live else {}
        if live and self._has_new_decisions():
            history, newly_measured = beside_lists(self.spark, history, live.run.folder)
            save_history(self.store, history, self.history)
            measured = measured | newly_measured
        if needs_deciding(graph, history, self.settings):
            with self._part(self.run.new_part("graph")) as folder:
                mirrors = mirrors_of(live.run) if live else NO_MIRRORS
                graph = decide_graph(self.spark, graph, history, self.settings, folder, mirrors)
        self.store.guard()
        write_decided(graph, self.run.folder)
        if len(rejects := self._reject_list()):
            self._write(LocalTable(rejects), REJECTS)
        else:
            delete_result(self.run.folder / REJECTS)
        return {"part": graph.folder.name, "measured": measured}

    def _reject_list(self) -> pa.Table:
        return self.history.filter(pc.equal(self.history["origin"], REJECT_ORIGIN)).select(PARTS)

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
        signals = ranker_of(self.settings).signals(self.settings, self.run.graph.attribute_tables)
        if {signal.table for signal in signals if signal.table} != self.live.run.model.attribute_tables:
            return "the graph has other kinds of attributes than the model learned from"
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

    def _learn(self) -> Result:
        """Without new decisions, settings or model, what was learned stays, so that probabilities do not drift."""
        run, live = self.run, self.live
        if live and not self._has_new_decisions():
            has_same_model = live.run.manifest["model"] == run.manifest["model"]
            if has_same_model and live.summary["fingerprints"].get("settings") == self.fingerprints["settings"]:
                return live.run.manifest.get("learned", {})
        return learn(self.spark, run.graph, run.model, self.settings)

    def _has_new_decisions(self) -> bool:
        return not self.live or self.live.summary["fingerprints"].get("decisions") != self.fingerprints["decisions"]

    def _job(self) -> Job:
        return Job(self.spark, self.run, self.settings)

    def _predict(self, steps: ListSteps) -> Result:
        job = self._job()
        found = fill_gaps(job, Output(), steps)
        with stage(self.spark, "write predictions"):
            rows = self._write(found, PREDICTIONS).count()
        rejected = with_decision(job.decisions, REJECT)
        kept_out = len(rejected.filter(pc.invert(pc.or_(rejected["in_dump"], rejected["mirror"]))))
        return {"rows": rows, "rejected": kept_out, "reject_list": len(self._reject_list()), "coverage": job.coverage}

    def _suspect(self, steps: ListSteps) -> Result:
        job = self._job()
        found = find_suspects(job, Output(), steps)
        return {"rows": self._write(found, SUSPECTS).count(), "coverage": job.coverage}

    def _compare(self) -> Result:
        return compare_runs(self._job(), self.summary, self.live, self.store.guard) if self.live else NO_COMPARISON

    def _report(self) -> Result:
        job, metrics, changes = self._job(), {"valid": self.run.model.summary["valid"]}, None
        if self.live and self.summary[CHANGES]:
            of_suspects = self._read(job, SUSPECT_CHANGES) if self.summary[SUSPECT_CHANGES] else None
            changes = Changes(self._read(job, CHANGES), self.summary, self.live.summary, of_suspects)
        job.coverage.update(self.summary["coverage"])
        self.run.write_json(METRICS, metrics)
        write_program(self.run, self.settings)
        seconds = self.summary["seconds"] | self.draft.seconds
        write_report(job, metrics, self._read(job, PREDICTIONS), seconds, changes, self._read(job, SUSPECTS))
        return {}

    def _write(self, rows: Table, table: str) -> Table:
        """Returns the rows as they were stored."""
        self.store.guard()
        return write_table(rows, self.run.folder / table)

    def _read(self, job: Job, table: str) -> Table:
        folder = self.run.folder / table
        return read_result(job.spark_for(reading_cost(folder)), folder)


def _sizes(graph: StoredGraph) -> dict[str, int]:
    return dict(zip(graph.relations["name"].to_pylist(), graph.sizes.tolist(), strict=True))
