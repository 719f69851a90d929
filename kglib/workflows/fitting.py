"""The steps that write a run: training one, replacing its graph, and copying it."""

from contextlib import suppress
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import SparkSession

from kglib.columns import PARTS
from kglib.decisions.history import DECISIONS, NEGATIVES, fingerprint
from kglib.decisions.stored import HISTORY, applied_to, history_of, mirrors_of, write_history
from kglib.errors import InputError, RunError
from kglib.graph.stored import StoredGraph
from kglib.io.copying import copy_files
from kglib.io.locations import Location
from kglib.io.readers.sources import Source
from kglib.kgipsl import training
from kglib.kgipsl.stage import PROGRAM_TEXT, checked_rules, read_program
from kglib.schema.stored import kept_schema
from kglib.settings import Settings
from kglib.spark.progress import log
from kglib.store.parts import RECORD
from kglib.store.run_folder import OUTDATED
from kglib.workflows.decided_graph import decide_graph, needs_deciding
from kglib.workflows.deciding import receive
from kglib.workflows.ingest import Inputs, ingest
from kglib.workflows.lists import beside_lists
from kglib.workflows.run import Run
from kglib.workflows.teaching import learn
from kglib.workflows.training import train


def fit(
    spark: SparkSession,
    inputs: Inputs,
    negatives: Source | None,
    settings: Settings,
    folder: Location,
    decisions: Source | None = None,
) -> Run:
    """Ingest a graph and train its model, in a new run folder or over an earlier run, whose decisions stay."""
    with Run.claim(folder) as run, run.scratch() as scratch:
        run.check_free(PROGRAM_TEXT)
        given = {NEGATIVES: negatives, DECISIONS: decisions}
        history, measured = beside_lists(spark, receive(spark, history_of(run), given, settings.input, scratch), folder)
        graph = _decided_graph(spark, run, inputs, history, settings, scratch)
        if false := _sample_negatives(history, settings.seed):
            (graph.folder / training.NEGATIVES).write_json(false)
        checked_rules(spark, graph, settings, warn=True)
        model = train(spark, graph, settings, run.new_part("model"))
        run.commit(
            settings=settings.model_dump(),
            graph=graph.folder.name,
            model=model.folder.name,
            measured=run.manifest.get("measured", {}) | measured,
            learned=learn(spark, graph, model, settings),
        )
        run.drop(*OUTDATED)
        write_program(run, settings)
    return run


def replace_graph(spark: SparkSession, run: Run, inputs: Inputs, settings: Settings) -> None:
    """Ingest a graph into a run. Its model and its decisions are kept, and its schema unless another is given."""
    with run.changing(), run.scratch() as scratch:
        if inputs.schema is None and run.manifest["graph"]:
            try:
                inputs = replace(inputs, schema=kept_schema(run.graph))
            except RunError:  # ingesting again is the cure for a damaged graph
                log.warning("The earlier graph is damaged; if it had a schema, give that again with --schema.")
        graph = _decided_graph(spark, run, inputs, history_of(run), settings, scratch)
        if run.manifest["model"]:
            run.model.check_relations(graph)
            _check_attributes_kept(run, graph)
        run.commit(settings=settings.model_dump(), graph=graph.folder.name)
        run.drop(*OUTDATED)


def _decided_graph(
    spark: SparkSession, run: Run, inputs: Inputs, history: pa.Table, settings: Settings, scratch: Location
) -> StoredGraph:
    graph = ingest(spark, _with_earlier(inputs, run, settings), settings, run.new_part("graph"), scratch)
    if not needs_deciding(graph, history, settings):
        return graph
    return decide_graph(spark, graph, history, settings, run.new_part("graph"), mirrors_of(run))


def _sample_negatives(history: pa.Table, seed: int) -> list[list[str]]:
    """For the thresholds of `plausible`. Rejected predictions would not do: they are the most plausible of all."""
    rows = history.filter(pc.equal(history["origin"], NEGATIVES)).select(PARTS)
    chosen = np.random.default_rng(seed).permutation(len(rows))[: training.MOST_NEGATIVES]
    return [list(row.values()) for row in rows.take(chosen).to_pylist()]


def _with_earlier(inputs: Inputs, run: Run, settings: Settings) -> Inputs:
    if settings.attributes.encoder and run.manifest["graph"]:
        with suppress(RunError):  # a damaged run may be replaced
            return replace(inputs, earlier=run.graph)
    return inputs


def _check_attributes_kept(run: Run, graph: StoredGraph) -> None:
    """Refuse a graph that has lost what the run's model learned from. Labels may always be left out."""
    if run.model.attribute_tables and (lost := graph.lost_attributes(run.graph)):
        raise InputError(
            f"The model in {run.folder} ranks with {' and '.join(lost)}, which the new graph lacks; "
            "give its --attributes again, or use `train` or `run` on this graph."
        )
    if "word_lists" in run.model.attribute_tables and "word_lists" not in graph.attribute_tables:
        log.warning("The model ranks with the words of labels, which the new graph lacks; give its --labels again.")


def copy_run(run: Run, settings: Settings, target: Location) -> None:
    """Copy a run's graph and model to another run folder."""
    if target.uri == run.folder.uri:
        return
    with Run.claim(target) as copy:
        copy.check_free(PROGRAM_TEXT)
        graph, model = copy.new_part("graph"), copy.new_part("model")
        copy_files(run.graph.folder, graph)
        copy_files(run.model.folder, model)
        history = history_of(run)  # a store may have received decisions after it made the run
        if fingerprint(history) != applied_to(run.graph).get("fingerprint"):
            write_history(history, graph / HISTORY)
            (graph / RECORD).delete()  # `commit` records the files anew
        from_decisions = {key: run.manifest.get(key, {}) for key in ("measured", "learned")}
        copy.commit(settings=settings.model_dump(), graph=graph.name, model=model.name, **from_decisions)
        copy.drop(*OUTDATED)
        write_program(copy, settings)


def write_program(run: Run, settings: Settings) -> None:
    """Write the rules in force: the model's, and the user's own."""
    if settings.joint.enabled:
        run.write(PROGRAM_TEXT, read_program(run.model).text(settings.joint.rules).encode())
    else:
        run.drop(PROGRAM_TEXT)
