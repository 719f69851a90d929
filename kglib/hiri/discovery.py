"""Finds each relation's path types with GraphFrames motifs, anchored on a sample of its facts."""

from collections.abc import Iterator
from functools import reduce
from itertools import combinations, pairwise
from typing import Any

import numpy as np
import pyarrow as pa
from graphframes import GraphFrame
from pyspark.sql import DataFrame, Observation, Window
from pyspark.sql import functions as F

from kglib.arrays import distinct
from kglib.graph.edge_types import forward
from kglib.graph.index import Index
from kglib.graph.sampling import sample_edges
from kglib.hiri.corridors import MOST_ANCHORS, cut_corridor, describe_edges, direct_edges, new_search
from kglib.hiri.settings import LONGEST_PATH, PathSettings
from kglib.hiri.trie import END
from kglib.io.locations import Location

# An anchor has a `length` of 1 or more, and stands once for each length that it serves.
# With 32-bit ids, Spark packs both ends of an edge into one fast key.
EDGE_SCHEMA = pa.schema(
    {
        **dict.fromkeys(["src", "dst", "edge_type"], pa.int32()),
        "weight": pa.float32(),
        **dict.fromkeys(["length", "number"], pa.int32()),
    }
)
CORRIDOR, DIRECT, VERTEX = 0, -1, -2  # the `length` of the other rows
STEPS = [f"step{number}" for number in range(LONGEST_PATH)]
LEAST_SUPPORT = 2
EDGE_TYPE_BITS, EDGE_TYPES_PER_WORD = 21, 3
WEIGHT_UNIT = 1e6  # sums of whole numbers do not depend on the order of the rows


def corridor_edges(
    index: Index, budgets: dict[int, int], settings: PathSettings, seed: int
) -> Iterator[pa.RecordBatch]:
    """The anchors of some relations, each with a budget of join rows, and the edges on paths between their ends."""
    graph, search, corridors, links, ends = index.graph, new_search(settings), [], [], []
    for relation, budget in budgets.items():
        random = index.random(seed, forward(relation), "anchors")
        anchors = np.column_stack(sample_edges(graph, forward(relation), MOST_ANCHORS, random))
        anchors = anchors[anchors[:, 0] != anchors[:, 1]]
        edges, covered = cut_corridor(graph, search, anchors, budget, settings)
        corridors.append(edges)
        links.append(direct_edges(graph, anchors[: covered[0]]))
        ends.append(anchors[: covered.max()].ravel())
        lengths = np.repeat(np.arange(1, LONGEST_PATH + 1), covered)
        numbers = np.concatenate([np.arange(count) for count in covered])
        yield _batch(*anchors[numbers].T, forward(relation), 1 / covered[lengths - 1], lengths, numbers)
    # Direct links are not capped, so longer paths must not use them.
    for kind, found in ((CORRIDOR, corridors), (DIRECT, links)):
        sources, edge_types, targets, weights = describe_edges(graph, distinct(found))
        ends += [sources, targets]
        yield _batch(sources, targets, edge_types, weights, kind, 0)
    yield _batch(distinct(ends), 0, 0, 0, VERTEX, 0)


def _batch(*columns: Any) -> pa.RecordBatch:
    pairs = zip(np.broadcast_arrays(*columns), EDGE_SCHEMA.types, strict=True)
    return pa.record_batch([column.astype(kind.to_pandas_dtype()) for column, kind in pairs], schema=EDGE_SCHEMA)


def discovered_paths(corridors: DataFrame, settings: PathSettings, partitions: int, scratch: Location) -> DataFrame:
    """The best path types of each relation: its forward `edge_type`, `step0` to `step5`, `support` and `strength`."""
    # Each relation's anchors of one length share a file, so that most counting precedes the next shuffle.
    spread = F.when(F.col("length") > 0, F.hash("edge_type", "length")).otherwise(F.col("src"))
    unique = corridors.withColumn("spread", spread).repartition(partitions, "spread").distinct().drop("spread")
    seen = Observation()
    unique.observe(seen, F.max("length").alias("longest")).write.parquet(scratch.uri)
    rows = corridors.sparkSession.read.schema(corridors.schema).parquet(scratch.pattern)
    vertices = rows.where(F.col("length") == VERTEX).select(F.col("src").alias("id"))
    frame = GraphFrame(F.broadcast(vertices), F.broadcast(rows))
    found = [_count_types(frame, length, settings) for length in range(1, max(seen.get["longest"] or 1, 1) + 1)]
    return _best_types(reduce(DataFrame.union, found), settings)


def _count_types(frame: GraphFrame, length: int, settings: PathSettings) -> DataFrame:
    """The path types of one length that join each block of 64 anchors. A bit mask tells which anchors."""
    stops = ["h", *(f"v{number}" for number in range(1, length))]
    chain = [f"({source})-[e{number}]->({target})" for number, (source, target) in enumerate(pairwise(stops))]
    motif = ["(h)-[f]->(t)", *chain, f"(t)-[e{length - 1}]->({stops[-1]})"]
    steps = [*(f"e{number}.edge_type" for number in range(length - 1)), f"(e{length - 1}.edge_type ^ 1)"]
    conditions = [
        f"f.length = {length}",
        *(f"e{number}.length = {DIRECT if length == 1 else CORRIDOR}" for number in range(length)),
        *(f"{one}.id != {other}.id" for one, other in combinations([*stops, "t"], 2)),
        *([f"{steps[0]} != f.edge_type"] if length == 1 else []),
        *(f"{step} & 1 = 0" for step in steps if settings.forward_only),
    ]
    shifted = [
        f"shiftleft(bigint({step}), {EDGE_TYPE_BITS * (number % EDGE_TYPES_PER_WORD)})"
        for number, step in enumerate(steps)
    ]
    paths = (
        frame.find("; ".join(motif))
        .where(" and ".join(conditions))
        .selectExpr(
            "f.edge_type",
            f"{' | '.join(shifted[:EDGE_TYPES_PER_WORD])} as word0",
            f"{' | '.join(shifted[EDGE_TYPES_PER_WORD:]) or '0L'} as word1",
            "shiftright(f.number, 6) as block",
            "shiftleft(1L, f.number & 63) as anchor",
            "f.weight as share",
            f"bigint({' * '.join(f'e{number}.weight' for number in range(length))} * {WEIGHT_UNIT}D) as weight",
        )
    )
    blocks = paths.groupBy("edge_type", "word0", "word1", "block").agg(
        F.expr("bit_count(bit_or(anchor)) as support"),
        # Without ANSI mode, as on Spark 3.5, an int times a float would stay a float.
        F.expr(
            f"bigint(bit_count(bit_or(anchor)) * double(max(share)) * sum(weight) / count(*) * {WEIGHT_UNIT}D)"
        ).alias("strength"),
    )
    return blocks.withColumn("length", F.lit(length))


def _best_types(blocks: DataFrame, settings: PathSettings) -> DataFrame:
    path_type = ("length", "word0", "word1")
    types = (
        blocks.repartition("edge_type")
        .groupBy("edge_type", *path_type)
        .agg(F.sum("support").alias("support"), F.sum("strength").alias("strength"))
    )
    repeated = F.col("support") >= LEAST_SUPPORT
    order = Window.partitionBy("edge_type").orderBy(repeated.desc(), F.desc("strength"), *path_type)
    best = types.withColumn("place", F.row_number().over(order)).where(F.col("place") <= settings.candidates)

    def step(number: int) -> str:
        word, position = divmod(number, EDGE_TYPES_PER_WORD)
        edge_type = f"int(shiftright(word{word}, {EDGE_TYPE_BITS * position}) & {2**EDGE_TYPE_BITS - 1})"
        return f"if(length > {number}, {edge_type}, {END}) as {STEPS[number]}"

    return best.selectExpr("edge_type", *map(step, range(LONGEST_PATH)), "support", "strength", "place")
