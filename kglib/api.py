"""The Python API. It works on the caller's SparkSession, which it neither stops nor reconfigures, or with none.

>>> model = Completer(spark).fit(triples, path="runs/people")  # doctest: +SKIP
>>> model.predict().where("probability > 0.8").show()  # doctest: +SKIP
>>> Model.open("runs/people").ask("Tom Alder", "speaks", "?")  # doctest: +SKIP
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import pyarrow as pa

from kglib.errors import OutputError, SetupError
from kglib.io.locations import Location, PathLike, locate, locate_output
from kglib.io.readers.local import is_in_memory
from kglib.io.tables import TableFormat
from kglib.settings import load_settings
from kglib.spark.engine import is_local
from kglib.spark.table import SparkTable, Table, as_table, read_parquet
from kglib.store.run_folder import PREDICTIONS, SUSPECTS
from kglib.workflows import asking, classification, evaluation, judging, loading, prediction, rule_listing
from kglib.workflows.asking import Answer, RankedFact
from kglib.workflows.job import Job, Output, temporary_folder
from kglib.workflows.loading import Format
from kglib.workflows.run import Run

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

    from kglib.io.readers.sources import Source

__all__ = ["Answer", "Completer", "Model", "RankedFact"]

Place = PathLike | Location
Frame = TypeVar("Frame")


class Completer:
    """Learns a `Model`. `conf` is a preset or a TOML file; `settings` changes single keys, as in `{"seed": 7}`.

    Wherever facts are taken, they may be a Spark or pandas DataFrame, an Arrow table, a path, or `table:NAME`.
    """

    def __init__(self, spark: SparkSession, conf: str | None = None, settings: Mapping[str, Any] | None = None) -> None:
        from kglib.spark.session import check_session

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
        decisions: Source | None = None,
        schema: Place | None = None,
        attributes: Source | None = None,
    ) -> Model[DataFrame]:
        """Train, and keep the run in the folder `path`. On local Spark it may be left out, for a temporary run.

        `negatives` are triples known to be false, from which `score` learns to tell true from false. `decisions` are
        rows of head, relation, tail and `accept` or `reject`. Every later call obeys both, and the folder keeps them.
        `attributes` are rows of entity, attribute and value: texts, numbers, dates and types.
        `schema` is a file or folder of OWL, RDFS or SHACL.
        """
        from kglib.workflows.fitting import Inputs, fit

        if path is None and not is_local(self.spark):
            raise OutputError("On a cluster, give fit() a `path` that every node can write, for the run's folder.")
        folder = temporary_folder() if path is None else locate(path, self.spark)
        inputs = Inputs(triples, valid, labels, schema=schema, attributes=attributes)
        return Model(self.spark, fit(self.spark, inputs, negatives, self.settings, folder, decisions))


class Model(Generic[Frame]):
    """A trained model with its graph. Threads may share one; their calls take turns.

    Results are computed at once. With `out` they are also written to that folder or `table:NAME`, as the jobs write
    them. They are Spark DataFrames, except from a model that `open` gave.
    """

    def __init__(
        self, spark: SparkSession | None, run: Run, conf: str | None = None, settings: Mapping[str, Any] | None = None
    ) -> None:
        self.spark, self.run = spark, run
        self.settings = run.settings(conf, settings)
        self._job = Job(spark, run, self.settings)
        self._lock = threading.RLock()

    @classmethod
    def load(
        cls, spark: SparkSession, path: Place, conf: str | None = None, settings: Mapping[str, Any] | None = None
    ) -> Model[DataFrame]:
        """Open a run folder. `settings` may change what does not need training, as in `{"predict.top": 3}`."""
        from kglib.spark.session import check_session

        check_session(spark)
        return Model(spark, Run.open(locate(path, spark)), conf, settings)

    @classmethod
    def open(cls, path: Place, conf: str | None = None, settings: Mapping[str, Any] | None = None) -> Model[Any]:
        """Open a run folder on this machine with no Spark, for look-ups in an application.

        All work is done in this process. Results are Arrow tables, or pandas DataFrames for a pandas input.
        """
        return Model(None, Run.open(locate(path)), conf, settings)

    def save(self, path: Place) -> None:
        """Copy the graph and the model to another run folder."""
        from kglib.workflows.fitting import copy_run

        with self._lock:
            copy_run(self.run, self.settings, locate_output(path, self.spark))

    def update(
        self,
        triples: Source,
        labels: Source | None = None,
        schema: Place | None = None,
        attributes: Source | None = None,
    ) -> Model[Frame]:
        """Replace the run's graph with a newer one, and keep its model and, unless another is given, its schema."""
        from kglib.workflows.fitting import Inputs, replace_graph

        if self.spark is None:
            raise SetupError("Reading a new graph needs Spark; open the run with Model.load(spark, path).")
        with self._lock:
            inputs = Inputs(triples, labels=labels, schema=schema, attributes=attributes)
            replace_graph(self.spark, self.run, inputs, self.settings)
            self._job = Job(self.spark, self.run, self.settings)
        return self

    def evaluate(self, test: Source, negatives: Source | int | None = None) -> dict[str, Any]:
        """Filtered ranking metrics under `test`, and those of validation under `valid`. Also writes `metrics.json`.

        With `negatives`, `test` also has the result of `classify` under `classification`.
        """
        with self._lock:
            return evaluation.evaluate(self._job, test, negatives)

    def classify(self, test: Source, negatives: Source | int = 1) -> dict[str, Any]:
        """How well `score` tells test facts from false triples: given ones, or so many drawn for each test fact."""
        with self._lock:
            return classification.classify(self._job, test, negatives)

    def predict(
        self,
        queries: Source | None = None,
        top: int | None = None,
        out: Place | None = None,
        format: Format = "parquet",
    ) -> Frame:
        """The best answers to queries, whose head or tail is `?`; with no queries, the likeliest missing facts."""

        def compute(to: Output) -> Table:
            return prediction.predict(self._job.with_top(top), queries, to)

        return self._result(compute, out, format, queries, fills_gaps=queries is None)

    def score(self, triples: Source, out: Place | None = None, format: Format = "parquet") -> Frame:
        """A verdict on each of the given triples. If they have a `source` column, their sources are weighed too."""
        return self._result(lambda to: judging.score_triples(self._job, triples, to), out, format, triples)

    def audit(self, out: Place | None = None, format: Format = "parquet", budget: int | None = None) -> Frame:
        """A verdict on each stored fact, as if it were absent; the least believable first.

        With a `budget`, on about that many. They are drawn by a hash of their names, so a newer graph keeps the sample.
        """
        return self._result(lambda to: judging.audit_graph(self._job, budget, to), out, format)

    def rules(self, out: Place | None = None, format: TableFormat = "parquet") -> Frame:
        """Each relation's path rules, with their records."""
        return self._result(lambda to: rule_listing.list_rules(self._job, to), out, format)

    def constraints(self, out: Place, format: TableFormat = "tsv") -> dict[str, int]:
        """Write a proposed `schema.ttl` and the table of its `exceptions` into a folder, and count both."""
        from kglib.workflows.constraint_listing import export_constraints

        with self._lock:
            return export_constraints(self._job, locate_output(out, self.spark), format)

    def export(
        self, out: Place, format: Format = "parquet", decisions: Source | None = None, suspects: bool = False
    ) -> Frame:
        """Convert the predictions, or the suspects, that `run` or `nightly` wrote. Returns the undecided rows.

        `decisions` are laid over those of the run, and are not stored.
        """
        if suspects and format in ("nt", "sparql"):
            raise OutputError("Suspects are not loaded; the predictions' update deletes those that were rejected.")
        with self._lock:
            in_force = loading.current_decisions(self._job, decisions)
            compute = partial(loading.stored_list, self._job, SUSPECTS if suspects else PREDICTIONS, in_force)
            return self._result(compute, out, format, fills_gaps=True, decisions=in_force)

    def ask(self, head: str, relation: str, tail: str, top: int | None = None) -> list[Answer]:
        """One question, of which any one part may be `?`, answered in this process. It maps the graph's index here."""
        with self._lock:
            return asking.ask(self._job.with_top(top), head, relation, tail)

    def about(self, entity: str, top: int | None = None) -> list[RankedFact]:
        """An entity's most important stored facts, listed in this process."""
        with self._lock:
            return asking.about(self._job, entity, top)

    def report(
        self,
        metrics: dict[str, Any] | None = None,
        predictions: Frame | None = None,
        seconds: Mapping[str, float] | None = None,
    ) -> Location:
        """Write the run's `report.html` and `review.html`, and return the first.

        Pass what `evaluate` and `predict` gave; otherwise it shows the validation metrics, and fills the gaps itself.
        It judges all stored facts, or `suspects.budget` of them. `seconds` are the times of your own stages, by name.
        """
        from kglib.workflows.reporting import write_report

        with self._lock:
            table = prediction.fill_gaps(self._job, Output()) if predictions is None else as_table(predictions)
            metrics = metrics or {"valid": self.run.model.summary["valid"]}
            return write_report(self._job, metrics, table, seconds or {}).file

    def _result(
        self,
        compute: Callable[[Output], Table],
        out: Place | None,
        format: Format,
        source: Any = None,
        fills_gaps: bool = False,
        decisions: pa.Table | None = None,
    ) -> Any:
        with self._lock:
            if out is None:
                table = compute(Output())
            else:
                destination = loading.Destination(self._job, out, format)
                table = compute(destination.direct or Output())
                destination.finish(table, self._job.decisions if decisions is None else decisions, fills_gaps)
        if self.spark is None:
            from_pandas = is_in_memory(source) and not isinstance(source, pa.Table)
            return table.collect().to_pandas() if from_pandas else table.collect()
        if table.spark is None:
            folder = temporary_folder()
            table.write(folder)
            table = read_parquet(self.spark, folder, table.schema)
        assert isinstance(table, SparkTable)
        return table.frame
