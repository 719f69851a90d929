"""A graph's schema, and its opening on whichever machine needs it."""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING

import pyarrow as pa
from pydantic import TypeAdapter

from kglib.graph.index import Index
from kglib.graph.stored import StoredGraph
from kglib.io.locations import Location
from kglib.psl.rules import quote
from kglib.schema.checker import Checker
from kglib.schema.rules import Schema, Step
from kglib.spark.files import Files
from kglib.store.files import read_parquet_files, write_small_table

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

# The tables that a schema adds to a graph.
RULES = "schema"  # one cell of JSON
TYPES = "schema_types"  # the types that are no facts
VALUES = "schema_values"  # the literals that break a rule
GIVEN = "schema_given"  # the statements of --schema, for the next graph of the run


@dataclass(frozen=True)
class SchemaView:
    """A schema in a form that travels to tasks."""

    rules: Files
    types: Files

    @classmethod
    def of(cls, spark: SparkSession | None, graph: StoredGraph) -> SchemaView:
        """Of a graph that has a schema."""
        return cls(graph.shipped(RULES, spark), graph.shipped(TYPES, spark))

    @lru_cache(2)  # noqa: B019 (a worker should keep its checks from task to task)
    def open(self, index: Index) -> Checker:
        """On the graph's index."""
        return Checker(index, _parse(read_parquet_files(self.rules.paths)), self.types.paths)

    def hard_rules(self, graph: StoredGraph) -> list[tuple[str, str]]:
        """The title and the PSL text of the rules between facts that PSL can state, for joint inference."""
        schema, relations = read_schema(graph), set(graph.relations["name"].to_pylist())
        texts = {}
        for rule in schema.rules:
            steps, others = (
                [step for step in side if step.relation in relations] for side in (rule.steps, rule.others)
            )
            for step in steps:
                if rule.kind == "max_count" and not rule.focus:
                    texts[f"{_atom(step, 'X', '+Y')} <= {rule.limit} ."] = rule.title
                for other in others:
                    if step.relation <= other.relation and step != other:
                        texts[f"{_atom(step, 'X', 'Y')} -> !{_atom(other, 'X', 'Y')} ."] = rule.title
        for title, chain, relation in schema.implications:
            ends = "XZY" if len(chain) == 2 else "XY"
            body = " & ".join(_atom(step, *ends[place : place + 2]) for place, step in enumerate(chain))
            texts[f"{body} -> {_atom(Step(relation), 'X', 'Y')} ."] = title
        return [(f"the schema's `{title}`", text) for text, title in texts.items()]


def schema_view(spark: SparkSession | None, graph: StoredGraph) -> SchemaView | None:
    """The graph's schema, if it has one with anything to check."""
    return SchemaView.of(spark, graph) if has_schema(graph) else None


def has_schema(graph: StoredGraph) -> bool:
    """Whether the graph's axioms gave anything to check."""
    return bool((graph.summary.get("schema") or {}).get("in_force"))


def read_schema(graph: StoredGraph) -> Schema:
    """Of a graph that has one, in this process."""
    return _parse(read_parquet_files(graph.files(RULES)))


def write_schema(schema: Schema, graph_folder: Location) -> None:
    """Store the rules with a graph that is being written."""
    write_small_table(pa.table({"json": [TypeAdapter(Schema).dump_json(schema)]}), graph_folder / RULES)


def kept_schema(graph: StoredGraph) -> pa.Table | None:
    """The statements that were given as the graph's schema, to give again with a newer graph."""
    return read_parquet_files(graph.files(GIVEN)) if (graph.summary.get("schema") or {}).get("given") else None


def declared_mirrors(graph: StoredGraph) -> list[tuple[str, str]]:
    """The pairs of relations of which each holds the other's facts the other way round. A symmetric one is its own."""
    implications = read_schema(graph).implications if has_schema(graph) else []
    mirrored = {(rule.chain[0].relation, rule.relation) for rule in implications if rule.chain[0].backward}
    return sorted((one, other) for one, other in mirrored if one <= other and (other, one) in mirrored)


def _parse(table: pa.Table) -> Schema:
    return TypeAdapter(Schema).validate_json(table["json"][0].as_py())


def _atom(step: Step, source: str, target: str) -> str:
    head, tail = (target, source) if step.backward else (source, target)
    return f"Fact({head}, {quote(step.relation)}, {tail})"
