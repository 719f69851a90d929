"""The last step of every job that predicts or judges: holding its rows to the graph's schema."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa

from kglib.arrays import Flags
from kglib.columns import PARTS
from kglib.graph.stored import StoredGraph
from kglib.kgipsl.stage import JointStage
from kglib.schema.enforcing import VIOLATION, blame_violations, refuse_violations
from kglib.schema.stored import VALUES, has_schema, schema_view
from kglib.schema.values import VALUE_ROWS
from kglib.spark.table import Table
from kglib.workflows.obeying import obey


def obeying_schema(joint: JointStage, rows: Table, count: int) -> Table:
    """About `count` rows of the joint stage, of which none that breaks the schema is accepted."""
    schema = schema_view(joint.spark, joint.graph)
    if schema is None:
        return rows
    # Decisions come first, here and in an audit, so that a conflict goes the way that people have decided it.
    return refuse_violations(obey(rows, joint.view.decided), schema, joint.view.graph, count)


def with_violations(joint: JointStage, audited: Table, count: int) -> Table:
    """An audit's rows with `violation`, and one more row for each literal that breaks the schema."""
    schema = schema_view(joint.spark, joint.graph)
    if schema is None:
        return audited.map(
            lambda batches: (batch.append_column(VIOLATION, pa.nulls(len(batch), pa.string())) for batch in batches),
            audited.schema.append(VIOLATION),
        )
    blamed = blame_violations(obey(audited, joint.view.decided), schema, joint.view.graph, count)
    if joint.graph.summary["schema"]["violating_values"]:
        return blamed.union(joint.graph.table(joint.spark, VALUES, VALUE_ROWS))
    return blamed


def violating_facts(graph: StoredGraph) -> int:
    """How many stored facts take part in a violation. An audit judges them all, whatever its budget."""
    return graph.summary["schema"]["violating_facts"] if has_schema(graph) else 0


def violation_test(joint: JointStage) -> Callable[[pa.Table], Flags]:
    """Tells, in a task, which rows with the ids of stored facts take part in a violation."""
    if not violating_facts(joint.graph):
        return lambda rows: np.zeros(len(rows), np.bool_)
    schema, graph = schema_view(joint.spark, joint.graph), joint.view.graph
    assert schema is not None
    return lambda rows: schema.open(graph.open()).refused(*(rows[part].to_numpy() for part in PARTS))


def closed_by_schema(graph: StoredGraph) -> Flags:
    """By relation: whether the schema lets it gain no facts. That is the relation of types."""
    closed = graph.summary["schema"]["type_relation"] if has_schema(graph) else None
    return np.array([name == closed for name in graph.relations["name"].to_pylist()], np.bool_)
