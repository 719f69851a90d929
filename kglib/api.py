"""The Python API. It works on the caller's SparkSession, which it neither stops nor reconfigures.

>>> model = Completer(spark).fit(triples, path="runs/people")  # doctest: +SKIP
>>> model.predict().where("probability > 0.8").show()  # doctest: +SKIP
"""

from __future__ import annotations

import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from typing import Any

from pyspark import SparkFiles
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F

from kglib.columns import PARTS
from kglib.errors import OutputError
from kglib.io.copying import copy_folder
from kglib.io.locations import LocalLocation, Location, PathLike, locate
from kglib.io.outputs import beside
from kglib.io.readers.sources import Source, read_triples
from kglib.io.tables import SEPARATORS, TableFormat, write_table
from kglib.kgipsl.stage import PROGRAM_TEXT, JointStage, checked_rules, read_program
from kglib.kgipsl.tasks import Purpose
from kglib.kgipsl.training import NEGATIVES, read_negatives
from kglib.ranking.stored import ModelView
from kglib.settings import Settings, load_settings
from kglib.spark.progress import stage
from kglib.spark.session import check_session
from kglib.spark.shipping import on_one_machine
from kglib.store.run_folder import METRICS, OUTDATED
from kglib.workflows import classification as joint_protocol
from kglib.workflows import judging, prediction
from kglib.workflows.about import Informant, RankedFact
from kglib.workflows.asking import Answer
from kglib.workflows.audit import audit
from kglib.workflows.evaluation import evaluate
from kglib.workflows.ingest import Inputs, ingest
from kglib.workflows.rule_listing import list_rules
from kglib.workflows.run import Run
from kglib.workflows.training import train

__all__ = ["Answer", "Completer", "Model", "RankedFact"]

Place = PathLike | Location


class Completer:
    """Learns a `Model`. `conf` is a preset or a TOML file; `settings` changes single keys, as in `{"seed": 7}`.

    Wherever facts are taken, they may be a Spark or pandas DataFrame, a path, or `table:NAME`.
    """

    def __init__(self, spark: SparkSession, conf: str | None = None, settings: Mapping[str, Any] | None = None) -> None:
        check_session(spark)
        self.spark = spark
        self.settings = load_settings(conf, settings)

    def fit(
        self,
        triples: Source,
        valid: Source | None = None,
        labels: Source | None = None,
        path: Place | None = None,
        negatives: Source | None = None,
    ) -> Model:
        """Train, and keep the run in the folder `path`. On local Spark it may be left out, for a temporary run.

        `negatives` are triples known to be false, from which `score` learns what to accept.
        """
        spark, settings = self.spark, self.settings
        if path is None and not on_one_machine(spark):
            raise OutputError("On a cluster, give fit() a `path` that every node can write, for the run's folder.")
        with Run.claim(_temporary() if path is None else locate(path, spark)) as run, run.scratch() as scratch:
            run.check_free(PROGRAM_TEXT)
            false = None if negatives is None else read_negatives(spark, negatives, settings, scratch)
            graph = ingest(spark, Inputs(triples, valid, labels), settings, run.new_part("graph"), scratch)
            if false:
                (graph.folder / NEGATIVES).write_json(false)
            checked_rules(spark, graph, settings, warn=True)
            model = train(spark, graph, settings, run.new_part("model"))
            run.commit(settings=settings.model_dump(), graph=graph.folder.name, model=model.folder.name)
            run.drop(*OUTDATED)
            _write_program(run, settings)
        return Model(spark, run)


class Model:
    """A trained model with its graph.

    Results are computed at once. With `out` they are written to that folder, as the jobs write them.
    """

    def __init__(
        self, spark: SparkSession, run: Run, conf: str | None = None, settings: Mapping[str, Any] | None = None
    ) -> None:
        check_session(spark)
        self.spark, self.run = spark, run
        self.settings = run.settings(conf, settings)

    @classmethod
    def load(
        cls, spark: SparkSession, path: Place, conf: str | None = None, settings: Mapping[str, Any] | None = None
    ) -> Model:
        """Open a run folder. `settings` may change what does not need training, as in `{"predict.top": 3}`."""
        check_session(spark)
        return cls(spark, Run.open(locate(path, spark)), conf, settings)

    def save(self, path: Place) -> None:
        """Copy the graph and the model to another run folder."""
        target = locate(path, self.spark)
        if target.uri == self.run.folder.uri:
            return
        with Run.claim(target) as copy:
            copy.check_free(PROGRAM_TEXT)
            parts = {kind: copy.new_part(kind) for kind in ("graph", "model")}
            for kind, part in parts.items():
                copy_folder(self.spark, getattr(self.run, kind).folder, part)
            copy.commit(settings=self.settings.model_dump(), **{kind: part.name for kind, part in parts.items()})
            copy.drop(*OUTDATED)
            _write_program(copy, self.settings)

    def update(self, triples: Source, labels: Source | None = None) -> Model:
        """Replace the run's graph with a newer one, and keep its model."""
        with self.run.changing() as run, run.scratch() as scratch:
            graph = ingest(self.spark, Inputs(triples, labels=labels), self.settings, run.new_part("graph"), scratch)
            run.commit(settings=self.settings.model_dump(), graph=graph.folder.name)
            run.drop(*OUTDATED)
        vars(self).pop("_asker", None)
        return self

    def evaluate(self, test: Source, negatives: Source | int | None = None) -> dict[str, Any]:
        """Filtered ranking metrics under `test`, and those of validation under `valid`. Also writes `metrics.json`.

        With `negatives`, `test` also has the result of `classify` under `classification`.
        """
        self.run.check_free(METRICS)
        told = {} if negatives is None else {"classification": self.classify(test, negatives)}
        with self.run.scratch() as scratch:
            metrics = {
                "test": evaluate(self.spark, self.run, test, self.settings, scratch) | told,
                "valid": self.run.model.summary["valid"],
            }
        self.run.file(METRICS).write_json(metrics)
        return metrics

    def classify(self, test: Source, negatives: Source | int = 1) -> dict[str, Any]:
        """How well `score` tells test facts from false triples: given ones, or so many drawn for each test fact."""
        joint = self._joint(training=self.run.graph.summary["given_valid"])
        with self.run.scratch() as scratch, stage(self.spark, "classify test facts"):
            true = read_triples(self.spark, test, self.settings.input, scratch).facts.select(*PARTS)
            if isinstance(negatives, int):
                false = joint_protocol.draw_negatives(joint, true, negatives)
            else:
                false = read_triples(self.spark, negatives, self.settings.input.without_layout(), scratch).facts
            return joint_protocol.classify(joint, true, false.select(*PARTS))

    def predict(
        self,
        queries: Source | None = None,
        top: int | None = None,
        out: Place | None = None,
        format: TableFormat = "parquet",
    ) -> DataFrame:
        """The best answers to queries, whose head or tail is `?`; with no queries, the likeliest missing facts.

        Missing facts are judged together. Answers to queries are so only if you have rules of your own.
        """
        joint = (self if top is None else self._with({"predict.top": top}))._joint()
        settings = joint.settings

        def fill_gaps(_: Location) -> DataFrame:
            found = prediction.fill_gaps(self.spark, self.run.graph, joint.view)
            gaps = min(settings.predict.budget, 2 * int(self.run.graph.sizes.sum()))
            each = min(settings.predict.top, round(1 / max(settings.predict.min_probability, 1e-9)))
            return joint(found, Purpose.GAPS, gaps * each) if settings.joint.enabled else found

        def answer(scratch: Location) -> DataFrame:
            assert queries is not None
            found = prediction.answer_queries(self.spark, joint.view, queries, settings, scratch)
            if not joint.own:
                return found
            found = self._kept(found, scratch / "answers")
            return joint(found, Purpose.QUERIES, found.count())

        if queries is None:
            order = [F.desc("probability"), F.desc("score"), *map(F.col, PARTS)]
            return joint.checked(self._result("fill gaps", fill_gaps, order, out, format))
        asked = F.when(F.col("missing") == "tail", F.col("head")).otherwise(F.col("tail"))
        order = [asked, *map(F.col, ("relation", "missing", "rank"))]
        return joint.checked(self._result("answer queries", answer, order, out, format))

    def score(self, triples: Source, out: Place | None = None, format: TableFormat = "parquet") -> DataFrame:
        """A verdict on each of the given triples. If they have a `source` column, their sources are weighed too."""
        joint, order = self._joint(), [F.desc("probability"), *map(F.col, PARTS)]

        def judge(scratch: Location) -> DataFrame:
            return judging.score(joint, read_triples(self.spark, triples, self.settings.input, scratch).facts)

        return joint.checked(self._result("score", judge, order, out, format))

    def audit(self, out: Place | None = None, format: TableFormat = "parquet", budget: int | None = None) -> DataFrame:
        """A verdict on each stored fact, as if it were absent; the least believable first.

        With a `budget`, on about that many. They are drawn by a hash of their names, so a newer graph keeps the sample.
        """
        joint, order = self._joint(), list(map(F.col, ("probability", "score", *PARTS)))
        return joint.checked(self._result("audit", lambda _: audit(joint, budget), order, out, format))

    def rules(self, out: Place | None = None, format: TableFormat = "parquet") -> DataFrame:
        """Each relation's path rules, with their records."""
        order = [F.col("relation"), F.desc("confidence"), F.col("rule")]
        return self._result("list rules", lambda _: list_rules(self.spark, self.run.model), order, out, format)

    def ask(self, head: str, relation: str, tail: str, top: int | None = None) -> list[Answer]:
        """One question, of which any one part may be `?`, answered in this process. It maps the graph's index here."""
        return self._asker.ask(head, relation, tail, top)

    def about(self, entity: str, top: int | None = None) -> list[RankedFact]:
        """An entity's most important stored facts, listed in this process."""
        return self._asker.about(entity, top)

    @cached_property
    def _asker(self) -> Informant:
        return Informant(self.run, self.settings)

    def _with(self, changes: Mapping[str, Any]) -> Model:
        model = Model(self.spark, self.run)
        model.settings = load_settings(None, changes, self.settings)
        return model

    def _view(self, training: bool = False) -> ModelView:
        return self.run.model.view(self.spark, self.run.graph.view(self.spark, training), self.settings)

    def _joint(self, training: bool = False) -> JointStage:
        return JointStage(self.spark, self.run.graph, self.run.model, self._view(training), self.settings)

    def _kept(self, frame: DataFrame, folder: Location) -> DataFrame:
        frame.write.parquet(folder.uri)
        return self.spark.read.schema(frame.schema).parquet(folder.pattern)

    def _result(
        self,
        name: str,
        compute: Callable[[Location], DataFrame],
        order: list[Column],
        out: Place | None,
        format: TableFormat,
    ) -> DataFrame:
        folder = None if out is None else locate(out, self.spark)
        with self._scratch(folder) as scratch, stage(self.spark, name):
            frame = compute(scratch)
            frame = getattr(frame, "frame", frame)
            # Sorting samples its input, which would do all the work twice.
            result = self._kept(frame, scratch / "unsorted").orderBy(*order)
            if folder is None:
                return result
            write_table(result, folder, format)
        reader = self.spark.read.schema(frame.schema)
        if format == "parquet":
            return reader.parquet(folder.pattern)
        return reader.csv(folder.pattern, sep=SEPARATORS[format], header=True, escape='"')

    @contextmanager
    def _scratch(self, out: Location | None) -> Iterator[Location]:
        """Without an output folder it must last as long as the result: until Spark stops, or the run next changes."""
        if out is None:
            yield _temporary() if on_one_machine(self.spark) else self.run.new_part("work")
        else:
            with beside(out) as scratch:
                yield scratch


def _temporary() -> Location:
    return LocalLocation(SparkFiles.getRootDirectory()) / f"kglib-{uuid.uuid4().hex}"


def _write_program(run: Run, settings: Settings) -> None:
    if settings.joint.enabled:
        run.file(PROGRAM_TEXT).write_bytes(read_program(run.model).text(settings.joint.rules).encode())
    else:
        run.drop(PROGRAM_TEXT)
