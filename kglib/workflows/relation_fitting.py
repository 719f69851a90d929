"""Discovers each relation's path types, and fits its regressions in both directions."""

import pickle
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import SparkSession

from kglib.graph.edge_types import forward, is_backward, relation_of
from kglib.graph.sampling import allot
from kglib.graph.splits import FactSample
from kglib.graph.stored import StoredGraph
from kglib.hiri.discovery import EDGE_SCHEMA, STEPS, corridor_edges, discovered_paths
from kglib.hiri.training import Gathered, PathTrainer, join_gathered
from kglib.hiri.walker import Workspace
from kglib.io.locations import Location
from kglib.ranking.rankers import ranker_of
from kglib.ranking.relations import MODEL_SCHEMA
from kglib.ranking.settings import ModelSettings
from kglib.ranking.shortlist_training import fit_edge_type, trainer_of
from kglib.ranking.stored import StoredModel
from kglib.spark.table import SparkTable, distribute, groups_of, read_parquet
from kglib.spark.tasks import Slice, pack, pack_slices, task_count
from kglib.store.files import read_parquet_files

ROWS_PER_QUERY = 20_000  # join rows that cost about as much as answering one query
FIT_OVERHEAD = 15  # the solvers' fixed cost, in queries
# A row is a fitted model, or else what one slice has `gathered`.
WALKED_SCHEMA = pa.schema([*MODEL_SCHEMA, ("edge_type", pa.int64()), ("slice", pa.int64()), ("gathered", pa.binary())])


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
    """Write the table `relations`, from the table `paths` and a sample of each relation's facts.

    An edge type with many facts is walked in several tasks, and fitted after a shuffle.
    """
    view, files = graph.view(engine, training=True), model.shipped("paths", engine)
    signals = ranker_of(settings).signals(settings, graph.attribute_tables)

    def trainers(edge_types: Sequence[int]) -> Iterator[PathTrainer]:
        index, workspace, relations = view.open(), Workspace(), relation_of(np.array(edge_types))
        table = read_parquet_files(files.paths)
        table = table.filter(np.isin(table["edge_type"].to_numpy(), forward(relations)))
        table = table.sort_by([("edge_type", "ascending"), ("place", "ascending")])
        owners, steps = table["edge_type"].to_numpy(), np.column_stack([table[name].to_numpy() for name in STEPS])
        for edge_type, relation in zip(edge_types, relations.tolist(), strict=True):
            first, last = np.searchsorted(owners, np.array([0, 1], owners.dtype) + forward(relation))
            yield trainer_of(index, edge_type, steps[first:last], facts[relation], signals, settings, workspace)

    def fit(trainer: PathTrainer, gathered: Gathered) -> dict[str, Any]:
        name = trainer.index.relations.names[relation_of(trainer.edge_type)]
        return fit_edge_type(trainer, gathered, signals).to_row(name, is_backward(trainer.edge_type))

    def walk(slices: list[Slice]) -> Iterator[pa.RecordBatch]:
        for own, trainer in zip(slices, trainers([own.item for own in slices]), strict=True):
            gathered = trainer.gather(own.rows)
            row = fit(trainer, gathered) if own.of == 1 else {"gathered": pickle.dumps(gathered)}
            yield pa.RecordBatch.from_pylist([{"edge_type": own.item, "slice": own.number, **row}], WALKED_SCHEMA)

    def fit_sliced(partition: pa.Table) -> Iterator[pa.Table]:
        yield partition.filter(pc.field("gathered").is_null())
        sliced = dict(groups_of(partition.filter(pc.field("gathered").is_valid()), "edge_type"))
        for trainer in trainers(list(sliced)) if sliced else ():
            contents = sliced[trainer.edge_type].sort_by("slice")["gathered"].to_pylist()
            yield pa.Table.from_pylist([fit(trainer, join_gathered(list(map(pickle.loads, contents))))], MODEL_SCHEMA)

    groups = pack_slices(engine, dict(enumerate(np.repeat([sample.count for sample in facts], 2))), FIT_OVERHEAD)
    fitted = distribute(engine, groups, walk, WALKED_SCHEMA)
    if any(own.of > 1 for group in groups for own in group):
        fitted = fitted.repartition(len(groups), "edge_type").map_partitions(fit_sliced, MODEL_SCHEMA)
    fitted.select(*MODEL_SCHEMA.names).write(model.folder / "relations")
