"""Counts the words of a graph's titles and texts, and stores each entity's list of them."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kglib.attributes.mapped import attributes_of
from kglib.attributes.word_index import VOCABULARY_SCHEMA, WORD_LIST_SCHEMA, map_vocabulary
from kglib.attributes.word_lists import EntityWords, count_words, encode_words, entity_words
from kglib.graph.index import Index
from kglib.graph.stored import StoredGraph
from kglib.io.locations import Location
from kglib.spark.engine import spark_for
from kglib.spark.progress import stage
from kglib.spark.table import distribute
from kglib.spark.tasks import task_count

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

ENTITIES_PER_QUERY = 200  # cutting so many entities' texts costs about as much as answering one query
ENTITIES_AT_ONCE = 50_000


def entity_ranges(entities: int, tasks: int) -> list[range]:
    """All ids, in order, cut into so many parts."""
    return [range(*ends) for ends in pairwise(np.linspace(0, entities, min(tasks, entities) + 1, dtype=int).tolist())]


def _words_of(index: Index, entities: range) -> Iterator[EntityWords]:
    for first in entities[::ENTITIES_AT_ONCE]:
        titles, texts = attributes_of(index).titles_and_texts(first, min(first + ENTITIES_AT_ONCE, entities.stop))
        yield entity_words(titles, texts, first)


def index_words(spark: SparkSession, graph: StoredGraph, entities: int, scratch: Location) -> int:
    """Write the tables `vocabulary` and `word_lists`, unless no two entities share a word. Returns the shared words."""
    with stage(spark, "index words"):
        return _index(spark_for(spark, entities, graph.folder, scratch), graph, entities, scratch)


def _index(spark: SparkSession | None, graph: StoredGraph, entities: int, scratch: Location) -> int:
    ranges, view = entity_ranges(entities, task_count(spark, entities / ENTITIES_PER_QUERY)), graph.names_view(spark)

    def count(own: range) -> Iterator[pa.RecordBatch]:
        return map(count_words, _words_of(view.open(), own))

    def keep_shared(counts: pa.Table) -> Iterator[pa.Table]:
        sums = counts.group_by("key", use_threads=False).aggregate([("entities", "sum")])
        yield sums.rename_columns({"entities_sum": "entities"}).filter(pc.field("entities") > 1)

    counted = distribute(spark, ranges, count, VOCABULARY_SCHEMA).repartition(len(ranges), "key")
    shared = counted.map_partitions(keep_shared, VOCABULARY_SCHEMA).save(scratch / "vocabulary")
    if not (words := shared.count()):
        return 0
    shared.sort([("entities", "descending"), ("key", "ascending")]).write(graph.folder / "vocabulary")
    files = graph.shipped("vocabulary", spark)

    def encode(own: range) -> Iterator[pa.RecordBatch]:
        index = view.open()
        vocabulary = map_vocabulary(files.paths, index.folder / "vocabulary")
        return (pa.record_batch({"words": encode_words(part, vocabulary)}) for part in _words_of(index, own))

    distribute(spark, ranges, encode, WORD_LIST_SCHEMA).write(graph.folder / "word_lists")
    return words
