"""Discovers each relation's path types, and fits its regressions in both directions."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
from pyspark.sql import SparkSession

from kglib.graph.edge_types import forward, is_backward, relation_of
from kglib.graph.sampling import allot
from kglib.graph.splits import FactSample
from kglib.graph.stored import StoredGraph
from kglib.hiri.discovery import EDGE_SCHEMA, STEPS, corridor_edges, discovered_paths
from kglib.hiri.walker import Workspace
from kglib.io.locations import Location
from kglib.ranking.rankers import ranker_of
from kglib.ranking.relations import MODEL_SCHEMA
from kglib.ranking.settings import ModelSettings
from kglib.ranking.shortlist_training import train_edge_type
from kglib.ranking.stored import StoredModel
from kglib.spark.table import SparkTable, distribute, read_parquet
from kglib.spark.tasks import pack, task_count
from kglib.store.files import read_parquet_files

ROWS_PER_QUERY = 20_000  # join rows that cost about as much as answering one query
FIT_OVERHEAD = 15  # the solvers' fixed cost, in queries


def discover(
    spark: SparkSession, engine: SparkSession | None, graph: StoredGraph, settings: ModelSettings, folder: Location
) -> None:
    """Write the table `paths`. The motifs run on Spark even where `engine` runs the tasks in this process."""
    view, sizes, paths, seed = graph.view(engine, training=True), graph.sizes, settings.paths, settings.seed
    work = min(paths.work, paths.work_per_fact * sizes.sum())
    budgets, scratch = allot(sizes, work, 0.5).astype(np.int64).tolist(), folder / "corridors"
    tasks = task_count(engine, work / ROWS_PER_QUERY)

    def cut(relations: list[int]) -> Iterator[pa.RecordBatch]:
        return corridor_edges(view.open(), {relation: budgets[relation] for relation in relations}, paths, seed)

    corridors = distribute(engine, pack(range(len(sizes)), budgets, tasks), cut, EDGE_SCHEMA)
    if engine is None:
        corridors.write(scratch / "cut")
        corridors = read_parquet(spark, scratch / "cut", EDGE_SCHEMA)
    assert isinstance(corridors, SparkTable)
    discovered_paths(corridors.frame, paths, tasks, scratch / "distinct").write.parquet((folder / "paths").uri)
    scratch.delete()


def fit_relations(
    engine: SparkSession | None,
    graph: StoredGraph,
    facts: list[FactSample],
    settings: ModelSettings,
    model: StoredModel,
) -> None:
    """Write the table `relations`, from the table `paths` and a sample of each relation's facts."""
    view, files = graph.view(engine, training=True), model.shipped("paths", engine)
    signals = ranker_of(settings).signals(settings, graph.attribute_tables)
    costs = np.repeat([sample.count for sample in facts], 2) + FIT_OVERHEAD

    def fit(edge_types: list[int]) -> Iterator[pa.RecordBatch]:
        index, workspace = view.open(), Workspace()
        table = read_parquet_files(files.paths).sort_by([("edge_type", "ascending"), ("place", "ascending")])
        owners, steps = table["edge_type"].to_numpy(), np.column_stack([table[name].to_numpy() for name in STEPS])
        for edge_type in edge_types:
            relation = relation_of(edge_type)
            first, last = np.searchsorted(owners, [forward(relation), forward(relation) + 1])
            own = train_edge_type(index, edge_type, steps[first:last], facts[relation], signals, settings, workspace)
            yield own.to_batch(index.relations.names[relation], is_backward(edge_type))

    groups = pack(range(len(costs)), costs, task_count(engine, costs.sum()))
    distribute(engine, groups, fit, MODEL_SCHEMA).write(model.folder / "relations")
