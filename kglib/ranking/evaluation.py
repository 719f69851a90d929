"""The filtered ranks of test facts, and the metrics of `metrics.json`."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from kglib.arrays import Floats, Ints, run_slices
from kglib.graph.edge_types import is_backward, relation_of
from kglib.graph.statistics import CATEGORIES
from kglib.ranking.protocol import Ranking
from kglib.ranking.ranks import HITS_AT, metrics_of, rank_sums
from kglib.ranking.scoring import Scorer

FACT_KEY = ("relation_id", "head_id", "tail_id")
RANK_SCHEMA = pa.schema(
    {
        **dict.fromkeys(FACT_KEY, pa.int64()),
        "backward": pa.bool_(),
        "rank": pa.float64(),
        "popularity_rank": pa.float64(),
        "stored": pa.bool_(),
    }
)
RANKINGS = ("tail", "head", "paper", "popular_tail", "popular_head")
SUM_SCHEMA = pa.schema(
    {
        "relation_id": pa.int64(),
        "unseen": pa.int64(),
        "stored": pa.int64(),
        **dict.fromkeys(RANKINGS, pa.list_(pa.float64())),  # each as `rank_sums` gives it
    }
)


def rank_answers(scorer: Scorer, edge_type: int, entities: Ints, answers: Ints) -> pa.RecordBatch:
    """A row of `RANK_SCHEMA` for each distinct pair. A negative id is a name that the graph lacks."""
    entities, answers = np.unique([entities, answers], axis=1).copy()
    middle = (scorer.index.graph.entities + 1) / 2  # under an unknown relation, all entities tie
    ranks, popularity_ranks = np.full((2, len(entities)), middle)
    stored = np.zeros(len(entities), np.bool_)
    if edge_type >= 0:
        ranking = Ranking(scorer.of(edge_type))
        for entity, rows in run_slices(entities).items():
            ranks[rows], popularity_ranks[rows], stored[rows] = ranking.ranks(entity, answers[rows])
    heads, tails = (answers, entities) if is_backward(edge_type) else (entities, answers)
    relations, backward = np.full(len(heads), relation_of(edge_type)), np.full(len(heads), is_backward(edge_type))
    return pa.record_batch([relations, heads, tails, backward, ranks, popularity_ranks, stored], schema=RANK_SCHEMA)


def sum_ranks(ranks: pa.Table) -> Iterator[pa.RecordBatch]:
    """A row of `SUM_SCHEMA` for each relation, from the ranks of all its test facts in both directions."""
    ranks = ranks.sort_by([(name, "ascending") for name in (*FACT_KEY, "backward")])
    # For each column, one row a fact: asked for its tail, then for its head.
    pairs = {name: ranks[name].to_numpy().reshape(-1, 2) for name in ranks.column_names}
    unseen = np.min([pairs[name][:, 0] for name in FACT_KEY], axis=0) < 0
    paper = pairs["rank"].mean(axis=1)  # HiRi's Eq. 13 and 14 average a fact's two ranks before anything else
    rankings = np.column_stack([pairs["rank"], paper, pairs["popularity_rank"]])
    for relation, rows in run_slices(pairs["relation_id"][:, 0]).items():
        counts = {"relation_id": relation, "unseen": unseen[rows].sum(), "stored": pairs["stored"][rows, 0].sum()}
        sums = dict(zip(RANKINGS, rank_sums(rankings[rows]).T, strict=True))
        yield pa.RecordBatch.from_pylist([counts | sums], SUM_SCHEMA)


def ranking_metrics(sums: pa.Table, relations: pa.Table) -> dict[str, Any]:
    """In all, by category and by relation. `relations` is `StoredGraph.relations`."""
    rows = sums.sort_by("relation_id").to_pylist()
    names, categories = relations["name"].to_pylist(), relations["category"].to_pylist()
    known = [row for row in rows if row["relation_id"] >= 0]
    by_category = {name: [row for row in known if categories[row["relation_id"]] == name] for name in CATEGORIES}
    return {
        **_metrics(rows),
        "unseen": sum(row["unseen"] for row in rows),
        "stored": sum(row["stored"] for row in rows),
        "by_category": {name: _metrics(members) for name, members in by_category.items()},
        "by_relation": {names[row["relation_id"]]: _metrics([row]) for row in known},
    }


def _metrics(rows: list[dict[str, Any]]) -> dict[str, Any]:
    def total(ranking: str) -> Floats:
        return sum((np.array(row[ranking]) for row in rows), np.zeros(2 + len(HITS_AT)))

    tail, head, paper, popular_tail, popular_head = map(total, RANKINGS)
    return {
        **metrics_of(tail + head),
        **{f"paper_{name}": value for name, value in metrics_of(paper).items()},
        "triples": int(tail[0]),
        "tail": metrics_of(tail),
        "head": metrics_of(head),
        "popularity": metrics_of(popular_tail + popular_head),
    }
