"""Stores a graph's schema with it: the rules, the types that are no facts, and what is known to break them."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from kglib.attributes.naming import plain_name
from kglib.columns import PARTS
from kglib.graph.edge_types import backward
from kglib.graph.stored import StoredGraph
from kglib.io.readers.axioms import Axiom
from kglib.io.readers.local import Triples
from kglib.io.readers.settings import InputSettings
from kglib.schema.axioms import NO_RELATION, Unused, is_type_assertion, local_name, spellings
from kglib.schema.entity_types import LISTED_TYPES, SUBCLASS_RELATIONS, type_relation
from kglib.schema.rules import Schema
from kglib.schema.stored import GIVEN, TYPES, VALUES, SchemaView, write_schema
from kglib.schema.translation import classes_without_members, translate
from kglib.schema.values import VALUE_ROWS, violating_values
from kglib.schema.vocabulary import Vocabulary
from kglib.settings import Settings
from kglib.spark.progress import log, stage
from kglib.spark.table import SparkTable, Table, from_arrow
from kglib.spark.tasks import gather
from kglib.store.files import write_small_table

UNUSED_FILE = "unused-axioms.tsv"
PARTITION_VALUES = 1_000_000
NAMED_IN_WARNING = 8


def store_schema(
    spark: SparkSession,
    engine: SparkSession | None,
    graph: StoredGraph,
    triples: Triples[DataFrame],
    given: pa.Table | None,
    given_attributes: DataFrame | None,
    settings: Settings,
) -> dict[str, Any] | None:
    """Returns the schema's summary, or None if there are no axioms. The graph's facts must have been written."""
    if given is None and triples.read_axioms is None:
        return None
    with stage(spark, "check schema"):
        tables = [given, triples.read_axioms() if triples.read_axioms else None]
        statements = [Axiom(**row) for table in tables if table is not None for row in table.to_pylist()]
        axioms = [statement for statement in statements if not is_type_assertion(statement)]
        individuals = [statement for statement in statements if is_type_assertion(statement)]
        values = _union(triples.attributes, given_attributes)
        attributes = _distinct(values, "attribute")
        types = _union(triples.types, _types_among(given_attributes, attributes, settings))
        listed = _distinct(types, "type")
        vocabulary = _vocabulary(engine, graph, attributes, listed, settings.input)
        typed = [(statement.subject, vocabulary.class_name(statement.value)) for statement in individuals]
        vocabulary.types |= {name for _, name in typed}
        schema, unused = translate(axioms, vocabulary, settings.input.bookkeeping_domains)
        summary: dict[str, Any] = {
            "given": given is not None,
            "axioms": len(axioms),
            "rules": len(schema.rules) + len(schema.implications),
            "in_force": bool(schema.rules or schema.implications or schema.parents),
            "type_relation": schema.type_relation,
            "violating_facts": 0,
            "violating_values": 0,
            "unused": _list_unused(unused, graph),
        }
        if given is not None:
            write_small_table(given, graph.folder / GIVEN)
        if summary["in_force"]:
            schema = replace(schema, listed_types=sorted({*listed, *(name for _, name in typed)}))
            write_schema(schema, graph.folder)
            _write_types(spark, graph, schema, types, typed)
            summary["violating_facts"] = count_violating_facts(engine, graph)
            ruled = {step.relation for rule in schema.rules for step in rule.steps}.intersection(attributes)
            ruled -= {schema.type_relation}  # an attribute of that name gives types
            summary["violating_values"] = _write_violating_values(spark, graph, values, sorted(ruled))
    _announce(summary, classes_without_members(schema, vocabulary))
    return summary


def _union(one: DataFrame | None, other: DataFrame | None) -> DataFrame | None:
    if one is None or other is None:
        return other if one is None else one
    return one.unionByName(other)


def _types_among(given: DataFrame | None, attributes: list[str], settings: Settings) -> DataFrame | None:
    """entity, type. A dump's literals give none, since RDF has its own way to."""
    typing = set(map(plain_name, settings.attributes.types))
    names = [name for name in attributes if plain_name(name) in typing]
    if given is None or not names:
        return None
    return given.where(F.col("attribute").isin(names)).select("entity", F.col("value").alias("type"))


def _distinct(rows: DataFrame | None, column: str) -> list[str]:
    return [] if rows is None else [name for (name,) in rows.select(column).distinct().collect()]


def _vocabulary(
    engine: SparkSession | None, graph: StoredGraph, attributes: list[str], listed: list[str], settings: InputSettings
) -> Vocabulary:
    relations, view = graph.relations["name"].to_pylist(), graph.view(engine)

    def types_in_facts(relation: int) -> list[str]:
        index = view.open()
        return index.entities.names.take(index.graph.members(backward(relation))).to_pylist()

    typing = type_relation(relations, settings)
    wanted = [number for number, name in enumerate(relations) if name in (typing, *SUBCLASS_RELATIONS)]
    in_facts = [name for found in gather(engine, [wanted], types_in_facts) for name in found] if wanted else []
    return Vocabulary(relations, attributes, [*in_facts, *listed], typing)


def _write_types(
    spark: SparkSession, graph: StoredGraph, schema: Schema, listed: DataFrame | None, typed: list[tuple[str, str]]
) -> None:
    view, names = graph.names_view(spark), pa.array(schema.listed_types, pa.string())

    def number(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        dictionary = view.open().entities
        for batch in batches:
            entities = dictionary.find_all(batch["entity"])
            rows = pa.record_batch({"entity": entities, "type": pc.index_in(batch["type"], names)})
            yield rows.filter(entities < len(dictionary))

    parts: list[Table] = [] if listed is None else [SparkTable(listed)]
    if typed:
        rows = [{"entity": name, "type": own} for term, own in typed for name in set(spellings(term))]
        parts.append(from_arrow(spark, pa.Table.from_pylist(rows)))
    if parts:
        both = parts[0] if len(parts) == 1 else parts[0].union(parts[1])
        both.map(number, LISTED_TYPES).sort([("entity", "ascending")]).write(graph.folder / TYPES)


def count_violating_facts(engine: SparkSession | None, graph: StoredGraph) -> int:
    """How many stored facts take part in a violation of the graph's schema."""
    view, schema = graph.view(engine), SchemaView.of(engine, graph)

    def count(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        checker = schema.open(view.open())
        counts = [checker.refused(*(batch[part].to_numpy() for part in PARTS)).sum() for batch in batches]
        yield pa.record_batch({"count": [np.sum(counts, dtype=np.int64)]})

    facts = graph.table(engine, "facts", pa.schema(dict.fromkeys(PARTS, pa.int32())))
    return sum(facts.map(count, pa.schema({"count": pa.int64()})).collect()["count"].to_pylist())


def _write_violating_values(spark: SparkSession, graph: StoredGraph, values: DataFrame | None, ruled: list[str]) -> int:
    if values is None or not ruled:
        return 0
    view, rules = graph.view(spark), SchemaView.of(spark, graph)
    values = values.where(F.col("attribute").isin(ruled)).select("entity", "attribute", "value")
    partitions = 1 + values.count() // PARTITION_VALUES
    distinct = SparkTable(values.repartition(partitions, "entity").distinct())
    found = distinct.map_partitions(lambda rows: violating_values(rules.open(view.open()), rows), VALUE_ROWS)
    return found.save(graph.folder / VALUES).count()


def _list_unused(unused: list[Unused], graph: StoredGraph) -> list[dict[str, Any]]:
    """Write each to a file, and return how many there are of each term and reason."""
    if unused:
        lines = ["\t".join(row) + "\n" for row in [Unused._fields, *unused]]
        (graph.folder / UNUSED_FILE).write_bytes("".join(lines).encode())
    examples = {(row.term, row.reason): row.subject for row in reversed(unused)}
    counts = Counter((row.term, row.reason) for row in unused)
    return [
        {"term": term, "reason": reason, "count": count, "example": examples[term, reason]}
        for (term, reason), count in counts.most_common()
    ]


def _announce(summary: dict[str, Any], empty_classes: list[str]) -> None:
    def some(texts: list[str]) -> str:
        more = f" and {len(texts) - NAMED_IN_WARNING:,} more" if len(texts) > NAMED_IN_WARNING else ""
        return ", ".join(texts[:NAMED_IN_WARNING]) + more

    violating = summary["violating_facts"] + summary["violating_values"]
    broken = f"{violating:,} stored facts are in conflict with them, which `audit` lists first"
    log.info(f"The schema gives {summary['rules']:,} rules; {broken if violating else 'no stored fact breaks one'}.")
    for reason in dict.fromkeys(entry["reason"] for entry in summary["unused"]):
        entries = [entry for entry in summary["unused"] if entry["reason"] == reason]
        terms = some(
            [f"{entry['count']:,} {entry['term']} (as on {local_name(entry['example'])})" for entry in entries]
        )
        cure = " Names must be the IRIs, or their last parts." if reason == NO_RELATION and not summary["rules"] else ""
        log.warning("Not checked, since %s: %s.%s", reason, terms, cure)
    if summary["unused"]:
        log.warning("%s in the run's graph folder lists each axiom that is not checked.", UNUSED_FILE)
    if empty_classes:
        log.warning(
            "No entity is of the schema's classes %s; if some should be, give their types in --attributes, or "
            "among the triples under the relation that input.type_relation names.",
            some(list(map(local_name, empty_classes))),
        )
