"""Discovers each relation's path types, and fits its regressions in both directions."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
from pyspark.sql import SparkSession

from kglib.graph.edge_types import is_backward, relation_of
from kglib.graph.index import read_table
from kglib.graph.sampling import allot
from kglib.graph.stored import StoredGraph
from kglib.hiri.discovery import EDGE_SCHEMA, STEPS, corridor_edges, discovered_paths
from kglib.io.locations import Location
from kglib.ranking.exploring import new_workspace
from kglib.ranking.learning import learn_edge_type
from kglib.ranking.relations import MODEL_SCHEMA
from kglib.ranking.settings import ModelSettings
from kglib.spark.files import Files
from kglib.spark.tasks import distribute, pack, task_count

ROWS_PER_QUERY = 20_000  # join rows that cost about as much as answering one query
MANY_RELATIONS = 250
FIT_OVERHEAD = 15  # the solvers' fixed cost, in queries


def discover(
    spark: SparkSession, graph: StoredGraph, settings: ModelSettings, folder: Location, scratch: Location
) -> None:
    view, sizes, paths, seed = graph.view(spark, training=True), graph.sizes, settings.paths, settings.seed
    work = min(paths.work, paths.work_per_fact * sizes.sum())
    budgets = allot(sizes, work, 0.5).astype(np.int64).tolist()
    tasks = task_count(spark, work / ROWS_PER_QUERY)

    def cut(relations: list[int]) -> Iterator[pa.RecordBatch]:
        return corridor_edges(view.open(), {relation: budgets[relation] for relation in relations}, paths, seed)

    corridors = distribute(spark, pack(range(len(sizes)), budgets, tasks), cut, EDGE_SCHEMA)
    discovered_paths(corridors, paths, tasks, scratch).write.parquet(folder.uri)
    scratch.delete()


def fit_relations(
    spark: SparkSession, graph: StoredGraph, settings: ModelSettings, discovered: Location, folder: Location
) -> None:
    view, files, sizes = graph.view(spark, training=True), Files.of(discovered, spark), graph.sizes
    limits = settings.regression
    budget = limits.facts * max(1, len(sizes) / MANY_RELATIONS) ** 0.5
    facts = np.clip(allot(sizes, budget / 2, 0.5), limits.least_facts, limits.most_facts).astype(np.int64)
    costs = np.minimum(facts, sizes).repeat(2) + FIT_OVERHEAD

    def fit(edge_types: list[int]) -> Iterator[pa.RecordBatch]:
        index, space = view.open(), new_workspace()
        table = read_table(files.paths).sort_by([("edge_type", "ascending"), ("place", "ascending")])
        owners, steps = table["edge_type"].to_numpy(), np.column_stack([table[name].to_numpy() for name in STEPS])
        for edge_type in edge_types:
            first, last = np.searchsorted(owners, [edge_type & ~1, edge_type | 1])
            model = learn_edge_type(
                index, edge_type, steps[first:last], int(facts[relation_of(edge_type)]), settings, space
            )
            yield model.to_batch(index.relations.names[relation_of(edge_type)], is_backward(edge_type))

    groups = pack(range(len(costs)), costs, task_count(spark, costs.sum()))
    distribute(spark, groups, fit, MODEL_SCHEMA).write.parquet(folder.uri)
