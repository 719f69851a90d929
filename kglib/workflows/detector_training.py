"""Trains the error detector of `audit`, and keeps it in the model's folder."""

from __future__ import annotations

import json
from itertools import chain
from typing import TYPE_CHECKING

from kglib.graph.stored import StoredGraph
from kglib.ranking.errors.detector import Detector
from kglib.ranking.errors.examples import Examples, example_counts, join_examples, relation_examples
from kglib.ranking.stored import StoredModel
from kglib.settings import Settings
from kglib.spark.progress import stage
from kglib.spark.tasks import gather_slices
from kglib.store.files import read_json

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

DETECTOR = "detector.json"
QUERIES_PER_FACT = 4  # a stored fact and a planted error, each from both ends
RELATION_OVERHEAD = 20  # making a relation ready costs about as much as this many queries


def train_detector(spark: SparkSession | None, graph: StoredGraph, model: StoredModel, settings: Settings) -> None:
    """Learn on the whole graph, which is what `audit` sees. A graph with too few facts gets no detector."""
    counts = example_counts(graph.sizes, settings.detector.facts)
    costs = {relation: QUERIES_PER_FACT * count for relation, count in enumerate(counts) if count}
    if not costs:
        return
    from kglib.ranking.errors.fitting import fit_detector  # executors need not load LightGBM

    with stage(spark, "learn errors"):
        view = model.view(spark, graph.view(spark), settings)

        def draw(relation: int, taken: slice) -> Examples:
            return relation_examples(view.scorer, relation, counts[relation], taken)

        slices = chain.from_iterable(gather_slices(spark, costs, RELATION_OVERHEAD, draw))
        if detector := fit_detector(join_examples(list(slices)), settings.seed):
            (model.folder / DETECTOR).write_bytes(json.dumps(detector.to_json()).encode())


def read_detector(model: StoredModel) -> Detector | None:
    """None for a model that has none."""
    file = model.folder / DETECTOR
    return Detector.from_json(read_json(file)) if file.exists() else None
