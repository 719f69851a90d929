"""Lists the best answers to given queries, or to the queries that the graph's gaps suggest."""

from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from kglib.arrays import Ints
from kglib.columns import PARTS
from kglib.errors import InputError, SettingsError, did_you_mean
from kglib.graph.edge_types import is_backward, relation_of
from kglib.graph.index import Index
from kglib.graph.lookup import unknown_name
from kglib.graph.sampling import allot
from kglib.graph.stored import GraphView, StoredGraph
from kglib.io.locations import Location
from kglib.io.readers.sources import Source, read_queries
from kglib.ranking.gaps import asking_edge_type, plausible_entities
from kglib.ranking.settings import PredictSettings
from kglib.ranking.stored import ModelView
from kglib.ranking.verdicts import Judge, Verdict
from kglib.settings import Settings
from kglib.signals.profiles import role_of
from kglib.spark.progress import log
from kglib.spark.tasks import distribute, gather, pack, task_count
from kglib.workflows.queries import map_queries, with_ids

PREDICTION_SCHEMA = (
    "head string, relation string, tail string, score double, probability double, evidence string, "
    "missing string, rank int"
)
BATCH_QUERIES = 2048
OUTSIDERS = 50  # a relation is asked of at most twice the entities that have it, and this many more


def fill_gaps(spark: SparkSession, graph: StoredGraph, model: ModelView) -> DataFrame:
    settings, view = model.settings.predict, model.graph
    budgets = _gap_budgets(graph, settings)
    relations = np.flatnonzero(budgets).tolist()

    def choose(group: list[int]) -> Iterator[pa.RecordBatch]:
        index = view.open()
        for relation in group:
            edge_type = asking_edge_type(index.graph, relation)
            entities = plausible_entities(
                index, role_of(index.graph, edge_type, int(index.twins[edge_type])), int(budgets[relation])
            )
            yield pa.record_batch([np.full(len(entities), edge_type), entities], names=["edge_type", "entity"])

    groups = pack(relations, graph.sizes[relations], task_count(spark, budgets.sum() / 20))
    rows = distribute(spark, groups, choose, "edge_type long, entity long")
    counts = {2 * relation + side: int(budgets[relation]) for relation in relations for side in (0, 1)}
    return _best_answers(rows, counts, model, settings.min_probability)


def _gap_budgets(graph: StoredGraph, settings: PredictSettings) -> Ints:
    """The queries of each relation: by the square root of its size, but no more than it has plausible entities."""
    names = graph.relations["name"].to_pylist()

    def matching(patterns: Iterable[str]) -> np.ndarray:
        found = np.zeros(len(names), np.bool_)
        for pattern in patterns:
            literal = pattern.replace("[", "[[]").replace("?", "[?]")
            matches = [fnmatchcase(name, literal) for name in names]
            if not any(matches):
                raise SettingsError(f"No relation matches {pattern!r}.{did_you_mean(pattern, names)}")
            found |= matches
        return found

    askers = np.maximum(graph.relations["heads"].to_numpy(), graph.relations["tails"].to_numpy())
    room = (2 * askers + OUTSIDERS) * (matching(settings.include or "*") & ~matching(settings.exclude))
    shares = np.zeros(len(names))
    for _ in range(8):
        shares = np.minimum(room, shares + allot(graph.sizes * (shares < room), settings.budget - shares.sum(), 0.5))
    return np.diff(np.rint(np.cumsum(shares)), prepend=0).astype(np.int64)


def answer_queries(
    spark: SparkSession, model: ModelView, queries: Source, settings: Settings, scratch: Location
) -> DataFrame:
    asked = with_ids(read_queries(spark, queries, settings.input, scratch), model.graph)
    edge_type = 2 * F.col("relation_id") + F.col("head").isNull().cast("long")
    known = F.least(*(f"{part}_id" for part in PARTS)) >= 0
    rows = asked.withColumns({"edge_type": F.when(known, edge_type), "entity": F.coalesce("head_id", "tail_id")})
    first = F.min(F.struct(F.length("place"), "place", *PARTS, *(f"{part}_id" for part in PARTS))).alias("first")
    counts = {}
    for edge_type, count, example in rows.groupBy("edge_type").agg(F.count("*"), first).collect():
        if edge_type is not None:
            counts[edge_type] = count
            continue
        part = next(part for part in PARTS if (example[f"{part}_id"] or 0) < 0)
        message = f"{example['place']}: {_unknown(spark, model.graph, part, example[part])}"
        if not settings.predict.skip_unknown:
            raise InputError(f"{message} Mend it, or leave out all {count} such with --set predict.skip_unknown=true.")
        log.warning("Left out %d queries with unknown names. The first is at %s", count, message)
    return _best_answers(rows.where(F.col("edge_type").isNotNull()), counts, model, 0.0)


def _unknown(spark: SparkSession, graph: GraphView, part: str, name: str) -> str:
    def describe(_: int) -> str:
        return unknown_name(graph.open().dictionary(part), name, part if part == "relation" else "entity")

    return gather(spark, [[0]], describe)[0]


def _best_answers(rows: DataFrame, counts: dict[int, int], model: ModelView, least_probability: float) -> DataFrame:
    top = model.settings.predict.top

    def answer(edge_type: int, queries: list[tuple[int, Ints]]) -> Iterator[pa.RecordBatch]:
        judge = Judge(model.scorer.of(edge_type))
        for first in range(0, len(queries), BATCH_QUERIES):
            entities = [entity for entity, _ in queries[first : first + BATCH_QUERIES]]
            if verdicts := [verdict for entity in entities for verdict in judge.best(entity, top, least_probability)]:
                columns = verdict_columns(model.scorer.index, edge_type, verdicts)
                columns["missing"] = pa.repeat("head" if is_backward(edge_type) else "tail", len(verdicts))
                columns["rank"] = pa.array([verdict.rank for verdict in verdicts], pa.int32())
                yield pa.RecordBatch.from_pydict(columns)

    return map_queries(rows.withColumn("answer", F.lit(0).cast("long")), counts, answer, PREDICTION_SCHEMA)


def verdict_columns(index: Index, edge_type: int, verdicts: list[Verdict]) -> dict[str, pa.Array]:
    """The columns that every result starts with."""
    entities, answers, _, scores, probabilities, evidence, *_ = zip(*verdicts, strict=True)
    heads, tails = (answers, entities) if is_backward(edge_type) else (entities, answers)
    return {
        "head": index.entities.names.take(np.array(heads)),
        "relation": pa.repeat(index.relations.names[relation_of(edge_type)], len(verdicts)),
        "tail": index.entities.names.take(np.array(tails)),
        "score": pa.array(scores, pa.float64()),
        "probability": pa.array(probabilities, pa.float64()),
        "evidence": pa.array(evidence, pa.string()),
    }
