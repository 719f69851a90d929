"""Stores a vector for each entity's texts, and its nearest neighbours. Only a new text is encoded."""

from collections.abc import Iterable, Iterator

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from kglib.arrays import Ints
from kglib.attributes.encoder import EncoderFiles, load_encoder
from kglib.attributes.mapped import attributes_of
from kglib.attributes.vectors import NEIGHBOUR_SCHEMA, VECTOR_SCHEMA, in_8_bits, to_binary
from kglib.errors import InputError
from kglib.graph.stored import StoredGraph
from kglib.io.locations import LocalLocation, Location
from kglib.settings import Settings
from kglib.spark.engine import spark_for
from kglib.spark.files import Files
from kglib.spark.progress import stage
from kglib.spark.table import SparkTable, Table, distribute, groups_of
from kglib.spark.tasks import gather, task_count
from kglib.workflows.word_indexing import ENTITIES_AT_ONCE, ENTITIES_PER_QUERY, entity_ranges

PASSAGE_SCHEMA = pa.schema({"entity": pa.int32(), "text": pa.string()})
CHARACTERS_PER_TOKEN = 10  # more than any tokenizer takes, so that the rest need not be shuffled


def _frame(table: Table) -> DataFrame:
    assert isinstance(table, SparkTable)
    return table.frame


def index_vectors(
    spark: SparkSession,
    graph: StoredGraph,
    entities: int,
    encoder: EncoderFiles,
    earlier: StoredGraph | None,
    settings: Settings,
    scratch: Location,
) -> dict[str, int]:
    """Write the tables `vectors` and `neighbours`. Returns how many distinct texts were `encoded` and `reused`."""
    with stage(spark, "encode texts"):
        counts = _store_vectors(spark, graph, entities, encoder, earlier, settings, scratch)
    with stage(spark, "find neighbours"):
        _store_neighbours(spark_for(spark, entities, graph.folder), graph, entities, settings.seed)
    return counts


def _store_vectors(
    spark: SparkSession,
    graph: StoredGraph,
    entities: int,
    encoder: EncoderFiles,
    earlier: StoredGraph | None,
    settings: Settings,
    scratch: Location,
) -> dict[str, int]:
    tokens = settings.attributes.encoder_tokens
    text = F.substring("text", 1, CHARACTERS_PER_TOKEN * tokens)
    text_hash = F.when(text != "", F.xxhash64(F.lit(encoder.fingerprint), text))
    hashed = _passages(spark, graph, entities).select("entity", text.alias("text"), text_hash.alias("text_hash"))
    passages = _frame(SparkTable(hashed).save(scratch / "passages"))
    new = distinct = passages.drop("entity").dropna().dropDuplicates(["text_hash"])
    kept = None
    if earlier is not None and "vectors" in earlier.attribute_tables:
        kept = _frame(earlier.table(spark, "vectors", VECTOR_SCHEMA)).dropna().dropDuplicates(["text_hash"])
        new = distinct.join(kept, "text_hash", how="left_anti")
    if not (total := distinct.count()):
        raise InputError("attributes.encoder has no text to encode; give --labels or --attributes, or leave it unset.")
    count = total if kept is None else new.count()
    files = Files.of([LocalLocation(encoder.model), LocalLocation(encoder.tokenizer)], spark)

    def encode(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            model, tokenizer = files.paths
            vectors = load_encoder(model, tokenizer, tokens).encode(batch["text"].to_pylist())
            yield pa.record_batch([batch["text_hash"], to_binary(in_8_bits(vectors))], schema=VECTOR_SCHEMA)

    spread = SparkTable(new).repartition(task_count(spark, count), "text_hash")
    vectors = _frame(spread.map(encode, VECTOR_SCHEMA).save(scratch / "encoded"))
    by_entity = passages.drop("text").join(vectors if kept is None else vectors.union(kept), "text_hash", how="left")
    by_entity.orderBy("entity").select(VECTOR_SCHEMA.names).write.parquet((graph.folder / "vectors").uri)
    return {"encoded": count, "reused": total - count}


def _passages(spark: SparkSession, graph: StoredGraph, entities: int) -> DataFrame:
    """Each entity's title and texts in one."""
    view = graph.names_view(spark)

    def join_texts(own: range) -> Iterator[pa.RecordBatch]:
        for first in own[::ENTITIES_AT_ONCE]:
            last = min(first + ENTITIES_AT_ONCE, own.stop)
            titles, rows = attributes_of(view.open()).titles_and_texts(first, last)
            starts = rows["entity"].to_numpy().searchsorted(range(first, last + 1))
            texts = pc.binary_join(pa.ListArray.from_arrays(starts, rows["text"].combine_chunks()), "; ")
            passages = [
                text if text.startswith(title) else f"{title}, {text}".removesuffix(", ")
                for title, text in zip(titles.to_pylist(), texts.to_pylist(), strict=True)
            ]
            yield pa.record_batch([pa.array(range(first, last)), pa.array(passages)], names=PASSAGE_SCHEMA.names)

    ranges = entity_ranges(entities, task_count(spark, entities / ENTITIES_PER_QUERY))
    return _frame(distribute(spark, ranges, join_texts, PASSAGE_SCHEMA))


def _store_neighbours(spark: SparkSession | None, graph: StoredGraph, entities: int, seed: int) -> None:
    """Only ids are shuffled: each task reads the vectors that its machine has mapped."""
    from kglib.attributes import neighbours  # Faiss is optional

    view, tasks = graph.names_view(spark), task_count(spark, entities)

    def vectors() -> Ints:
        return attributes_of(view.open()).vectors

    def search(rows: pa.Table) -> Iterator[pa.RecordBatch]:
        for _, cell in groups_of(rows, "cell"):
            yield from neighbours.search_cell(vectors(), cell)

    [centres] = gather(spark, [[seed]], lambda own_seed: neighbours.cell_centres(vectors(), own_seed))
    ranges = entity_ranges(entities, tasks)
    probes = distribute(spark, ranges, lambda own: neighbours.probes(vectors(), centres, own), neighbours.PROBE_SCHEMA)
    found = probes.repartition(tasks, "cell").map_partitions(search, neighbours.FOUND_SCHEMA)
    merged = found.repartition(tasks, "entity").map_partitions(neighbours.merge_cells, NEIGHBOUR_SCHEMA)
    merged.write(graph.folder / "neighbours")
