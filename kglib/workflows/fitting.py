"""The steps that write a run: training one, replacing its graph, and copying it."""

from pyspark.sql import SparkSession

from kglib.io.copying import copy_files
from kglib.io.locations import Location
from kglib.io.readers.sources import Source
from kglib.kgipsl.stage import PROGRAM_TEXT, checked_rules, read_program
from kglib.kgipsl.training import NEGATIVES, read_negatives
from kglib.settings import Settings
from kglib.store.run_folder import OUTDATED
from kglib.workflows.ingest import Inputs, ingest
from kglib.workflows.run import Run
from kglib.workflows.training import train


def fit(spark: SparkSession, inputs: Inputs, negatives: Source | None, settings: Settings, folder: Location) -> Run:
    """Ingest a graph and train its model, in a new run folder or over an earlier run."""
    with Run.claim(folder) as run, run.scratch() as scratch:
        run.check_free(PROGRAM_TEXT)
        false = None if negatives is None else read_negatives(spark, negatives, settings, scratch)
        graph = ingest(spark, inputs, settings, run.new_part("graph"), scratch)
        if false:
            (graph.folder / NEGATIVES).write_json(false)
        checked_rules(spark, graph, settings, warn=True)
        model = train(spark, graph, settings, run.new_part("model"))
        run.commit(settings=settings.model_dump(), graph=graph.folder.name, model=model.folder.name)
        run.drop(*OUTDATED)
        write_program(run, settings)
    return run


def replace_graph(spark: SparkSession, run: Run, inputs: Inputs, settings: Settings) -> None:
    """Ingest a graph into a run. A model that it holds is kept."""
    with run.changing(), run.scratch() as scratch:
        graph = ingest(spark, inputs, settings, run.new_part("graph"), scratch)
        if run.manifest["model"]:
            run.model.check_relations(graph)
        run.commit(settings=settings.model_dump(), graph=graph.folder.name)
        run.drop(*OUTDATED)


def copy_run(run: Run, settings: Settings, target: Location) -> None:
    """Copy a run's graph and model to another run folder."""
    if target.uri == run.folder.uri:
        return
    with Run.claim(target) as copy:
        copy.check_free(PROGRAM_TEXT)
        graph, model = copy.new_part("graph"), copy.new_part("model")
        copy_files(run.graph.folder, graph)
        copy_files(run.model.folder, model)
        copy.commit(settings=settings.model_dump(), graph=graph.name, model=model.name)
        copy.drop(*OUTDATED)
        write_program(copy, settings)


def write_program(run: Run, settings: Settings) -> None:
    """Write the rules in force: the model's, and the user's own."""
    if settings.joint.enabled:
        run.write(PROGRAM_TEXT, read_program(run.model).text(settings.joint.rules).encode())
    else:
        run.drop(PROGRAM_TEXT)
