"""Reads a graph and stores it as Parquet tables of dense ids, from which each machine builds its index."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F

from kglib.attributes.encoder import find_encoder
from kglib.columns import PARTS
from kglib.decisions.stored import MARKED_FALSE
from kglib.errors import InputError, LimitError
from kglib.graph import splits
from kglib.graph.edge_types import backward, forward
from kglib.graph.statistics import CATEGORIES, find_twin
from kglib.graph.stored import GraphView, StoredGraph
from kglib.io.locations import Location
from kglib.io.readers.axioms import read_axioms
from kglib.io.readers.sources import Source, read_attributes, read_labels, read_triples
from kglib.settings import Settings
from kglib.spark.cores import planned_cores
from kglib.spark.engine import spark_for
from kglib.spark.progress import log, stage
from kglib.spark.table import Table, distribute
from kglib.spark.tasks import gather, pack, task_count
from kglib.store.files import write_small_table
from kglib.workflows.attributes import store_attributes, survey_attributes
from kglib.workflows.encoding import index_vectors
from kglib.workflows.schema_storing import store_schema
from kglib.workflows.word_indexing import index_words

MOST_RELATIONS = 200_000
MOST_ENTITIES = 2**31 - 2
SLICE_BITS = 16  # a large relation is bucketed in slices of 2**16 heads
PARTITION_FACTS = 1_000_000  # a task's hash tables then fit in about a hundred megabytes
LEAST_PARTITION_FACTS = 10_000
FACTS_PER_QUERY = 5000  # scanning this many facts costs about as much as answering one query
QUERIES_PER_FACT = 2  # in the longest stage of training; a small graph is indexed and trained in this process
FIRST_DESCRIBED = 10_000
FACT_SCHEMA = pa.schema({**dict.fromkeys(PARTS, pa.int32()), "valid": pa.bool_()})
HELD_OUT_SCHEMA = pa.schema(dict.fromkeys([*PARTS, "fold"], pa.int32()))


@dataclass(frozen=True)
class Inputs:
    """What a graph is read from."""

    triples: Source
    valid: Source | None = None
    labels: Source | None = None
    quarantine: Location | None = None  # where a few malformed rows of the triples are set aside
    schema: Source | None = None
    attributes: Source | None = None
    earlier: StoredGraph | None = None  # a graph whose texts need not be encoded again


def ingest(spark: SparkSession, inputs: Inputs, settings: Settings, folder: Location, scratch: Location) -> StoredGraph:
    """Store the triples together with the validation facts, and mark the facts that training must not see."""
    encoder = find_encoder(settings.attributes) if settings.attributes.encoder else None
    with stage(spark, "read"):
        axioms = None if inputs.schema is None else read_axioms(spark, inputs.schema, settings.input)
        triples = read_triples(spark, inputs.triples, settings.input, scratch, inputs.quarantine)
        facts, labels = triples.facts.withColumn("valid", F.lit(False)), triples.labels
        if triples.negatives is not None:
            triples.negatives.distinct().write.parquet((folder / MARKED_FALSE).uri)
        if inputs.valid is not None:
            valid = read_triples(spark, inputs.valid, settings.input, scratch).facts
            facts = facts.unionByName(valid.withColumn("valid", F.lit(True)), allowMissingColumns=True)
        if inputs.labels is not None:
            labels = read_labels(spark, inputs.labels, settings.input, scratch)
        given = (
            None if inputs.attributes is None else read_attributes(spark, inputs.attributes, settings.input, scratch)
        )
        if given is not None:
            _check_entities(given, facts)
        surveyed = survey_attributes([triples.attributes, given], triples.types, settings.attributes)
    with stage(spark, "number entities"):
        relations = _write_relations(facts, labels, folder / "relations")
        entity_count, labelled = _write_entities(facts, surveyed and surveyed.described(), labels, folder / "entities")
    if inputs.labels is not None and not labelled and relations["label"].null_count == len(relations):
        log.warning("No name in the labels is one of the graph's; their columns are name, then label.")
    with stage(spark, "store facts"):
        partitions = max(
            triples.summary["facts"] // PARTITION_FACTS,
            min(planned_cores(spark), 1 + triples.summary["facts"] // LEAST_PARTITION_FACTS),
        )
        numbered = _number(facts, StoredGraph(folder).names_view(spark))
        _bucket(numbered, partitions).write.parquet((folder / "facts").uri)
    with stage(spark, "index"):
        engine = spark_for(spark, QUERIES_PER_FACT * triples.summary["facts"], folder)
        write_statistics(engine, StoredGraph(folder), relations, settings.seed)
        graph = StoredGraph(folder)
        given_valid = inputs.valid is not None and _has_validation_facts(engine, graph)
        hold_out = _given_folds if given_valid else _own_folds
        hold_out(engine, graph, settings).write(folder / "held_out")
    summary = summarise(graph, entity_count)
    if schema := store_schema(spark, engine, graph, triples, axioms, given, settings):
        summary["schema"] = schema
    counts = store_attributes(surveyed, labels, graph, scratch) if surveyed else {}
    if settings.attributes.words and settings.ranker.enabled and (labelled or counts.get("texts")):
        counts["words"] = index_words(spark, graph, entity_count, scratch)
    if encoder:
        counts |= index_vectors(spark, graph, entity_count, encoder, inputs.earlier, settings, scratch)
    summary |= {"attributes": counts} if counts else {}
    (folder / "graph.json").write_json({**summary, "given_valid": given_valid, "input": triples.summary})
    return graph


def _check_entities(attributes: DataFrame, facts: DataFrame) -> None:
    names = facts.select(F.explode(F.array("head", "tail")).alias("entity"))
    described = attributes.select("entity")
    # A few nearly always settle it, with no shuffle.
    tried = F.broadcast(described.limit(FIRST_DESCRIBED)), described
    if all(names.join(some, "entity", how="left_semi").isEmpty() for some in tried):
        [(entity,)], [(name,)] = described.take(1), names.take(1)
        raise InputError(
            f"No entity of the attributes, such as {entity!r}, is one of the triples', such as {name!r}; "
            "name them alike, in the first of the columns entity, attribute, value."
        )


def _describe(names: DataFrame, labels: DataFrame | None) -> DataFrame:
    labelled = (
        names.join(labels, "name", how="left")
        if labels is not None
        else names.withColumn("label", F.lit(None).cast("string"))
    )
    return labelled.select("name", "label", F.xxhash64("name").alias("key"))


def _write_relations(facts: DataFrame, labels: DataFrame | None, folder: Location) -> pa.Table:
    names = facts.select(F.col("relation").alias("name")).distinct()
    names = names.limit(MOST_RELATIONS + 1)
    if labels is not None:  # Spark drops the entities' labels before it chooses among them
        labels = labels.join(F.broadcast(names), "name", how="left_semi")
    rows = sorted(_describe(names, labels).collect())
    if len(rows) > MOST_RELATIONS:
        raise LimitError(
            f"The triples have over {MOST_RELATIONS:,} relations, which is the limit; "
            "if their columns are not head, relation, tail, give the order in --set input.columns."
        )
    schema = pa.schema({"name": pa.string(), "label": pa.string(), "key": pa.int64()})
    table = pa.Table.from_pylist([row.asDict() for row in rows], schema)
    write_small_table(table, folder)
    return table


def _write_entities(
    facts: DataFrame, described: DataFrame | None, labels: DataFrame | None, folder: Location
) -> tuple[int, int]:
    """Returns how many there are, and how many have a label. An id is a place in the files, which go by key."""
    names = facts.select(F.explode(F.array("head", "tail")).alias("name"))
    if described is not None:  # RDF describes its properties too
        names = names.union(
            described.join(facts.select(F.col("relation").alias("name")).distinct(), "name", how="left_anti")
        )
    _describe(names.distinct(), labels).orderBy("key", "name").write.parquet(folder.uri)
    written = facts.sparkSession.read.schema("label string").parquet(folder.pattern)
    [(count, labelled)] = written.agg(F.count("*"), F.count("label")).collect()
    if count > MOST_ENTITIES:
        raise LimitError(f"The triples have {count:,} entities; the limit is {MOST_ENTITIES:,}.")
    return count, labelled


def _number(facts: DataFrame, names: GraphView) -> DataFrame:
    """Replaces names by ids, from each machine's own dictionaries: joins would shuffle all the facts twice."""

    def look_up(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            columns = dict(zip(batch.schema.names, batch.columns, strict=True))
            for part in PARTS:
                dictionary = names.open().dictionary(part)
                ids = dictionary.find_all(batch[part])
                if (ids == len(dictionary)).any():
                    raise InputError("The triples changed while they were read; give a copy that stays as it is.")
                columns[part] = ids.astype(np.int32)
            yield pa.RecordBatch.from_pydict(columns)

    return facts.mapInArrow(
        look_up, ", ".join(f"{name} {'int' if name in PARTS else kind}" for name, kind in facts.dtypes)
    )


def _bucket(facts: DataFrame, partitions: int) -> DataFrame:
    """One row for each distinct fact, in buckets by relation."""
    bucketed = facts.withColumn("slice", F.shiftright("head", SLICE_BITS)).repartition(partitions, "relation", "slice")
    distinct = bucketed.groupBy("relation", "slice", "head", "tail").agg(*_merge_repeats(facts.columns))
    # One number is sorted by radix, several times as fast as three columns.
    return distinct.drop("slice").sortWithinPartitions(F.shiftleft(F.col("relation").cast("long"), 32) + F.col("head"))


def _merge_repeats(columns: list[str]) -> list[Column]:
    mentions = F.coalesce("mentions", F.lit(1)) if "mentions" in columns else F.lit(1)
    confidence = F.coalesce("confidence", F.lit(1.0)) if "confidence" in columns else F.lit(1.0)
    merged = [
        F.min("valid").alias("valid"),
        F.sum(mentions).cast("double").alias("mentions"),
        F.max(confidence).cast("float").alias("confidence"),
    ]
    if "source" in columns:
        claim = F.struct("source", confidence.cast("float").alias("confidence"))
        merged.append(F.sort_array(F.collect_set(claim)).alias("claims"))
    return merged


def write_statistics(engine: SparkSession | None, graph: StoredGraph, relations: pa.Table, seed: int) -> None:
    """Write each relation's sizes and twin, beside the `name` and `label` in `relations`."""
    view = graph.view(engine)

    def survey(relation: int) -> dict[str, Any]:
        index = view.open()
        twin = find_twin(index.graph, forward(relation), index.random(seed, forward(relation), "twin"))
        return {
            "relation": relation,
            "facts": int(index.graph.edge_counts[forward(relation)]),
            "heads": len(index.graph.members(forward(relation))),
            "tails": len(index.graph.members(backward(relation))),
            "twin": twin.edge_type,
            "twin_share": twin.share,
        }

    groups = pack(range(len(relations)), np.ones(len(relations)), task_count(engine, len(relations)))
    table = pa.Table.from_pylist(gather(engine, groups, survey))
    for name in ("name", "label"):
        table = table.append_column(name, relations[name])
    write_small_table(table, graph.folder / "statistics")


def _own_folds(engine: SparkSession | None, graph: StoredGraph, settings: Settings) -> Table:
    view, sizes, seed = graph.view(engine), graph.sizes, settings.seed
    share = min(settings.holdout.share, settings.holdout.facts / sizes.sum())

    def hold_out(relations: list[int]) -> Iterator[pa.RecordBatch]:
        index = view.open()
        for relation in relations:
            for heads, tails in splits.hold_out(index, relation, share, seed):
                folds = splits.folds(index, heads, tails, seed, splits.OWN_FOLD_ENDS)
                yield pa.record_batch([heads, np.full(len(heads), relation), tails, folds], names=HELD_OUT_SCHEMA.names)

    groups = pack(range(len(sizes)), sizes, task_count(engine, sizes.sum() / FACTS_PER_QUERY))
    return distribute(engine, groups, hold_out, HELD_OUT_SCHEMA)


def _has_validation_facts(engine: SparkSession | None, graph: StoredGraph) -> bool:
    if graph.table(engine, "facts", FACT_SCHEMA).count_by("valid").get(True):
        return True
    log.warning("Every validation fact is among the triples too, so kglib holds out facts of its own choice.")
    return False


def _given_folds(engine: SparkSession | None, graph: StoredGraph, settings: Settings) -> Table:
    view, seed = graph.view(engine), settings.seed

    def deal(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            valid = batch.filter(batch["valid"])
            heads, tails = valid["head"].to_numpy(), valid["tail"].to_numpy()
            yield valid.append_column(
                "fold", pa.array(splits.folds(view.open(), heads, tails, seed, splits.GIVEN_FOLD_ENDS))
            )

    return graph.table(engine, "facts", FACT_SCHEMA).map(deal, HELD_OUT_SCHEMA)


def summarise(graph: StoredGraph, entities: int) -> dict[str, Any]:
    """The counts of a graph's summary."""
    categories, sizes = np.array(graph.relations["category"].to_pylist()), graph.sizes
    return {
        "entities": entities,
        "relations": len(sizes),
        "facts": int(sizes.sum()),
        "twinned_relations": int((graph.relations["twin"].to_numpy() >= 0).sum()),
        "categories": {
            name: {"relations": int((categories == name).sum()), "facts": int(sizes[categories == name].sum())}
            for name in CATEGORIES
        },
    }
