"""Small graphs for tests, indexed without Spark, and slow, obvious versions of the walks."""

import hashlib
from dataclasses import replace
from itertools import product

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from kglib.graph.index import GraphFiles, Index
from kglib.hiri.model import untrained_paths
from kglib.hiri.walker import Workspace
from kglib.ranking.features import layout_of
from kglib.ranking.model import SharedModel
from kglib.ranking.relations import relation_model
from kglib.ranking.scoring import EdgeTypeScorer
from kglib.ranking.settings import ModelSettings
from kglib.signals import SIGNALS
from kglib.signals.paths import WILDCARD_PATHS


def random_triples(seed, entities=14, relations=3, facts=60):
    numbers = np.random.default_rng(seed).integers([entities, relations, entities], size=(facts, 3))
    return sorted({(f"e{head:03}", f"r{relation}", f"e{tail:03}") for head, relation, tail in numbers})


def key_of(name):
    return int.from_bytes(hashlib.sha1(name.encode()).digest()[:8], signed=True)


def index_of(triples, folder, held_out=(), confidences=None, twins=None, labels=None):
    """`held_out` has (head, relation, tail, fold) rows, whose facts must be among the triples.

    `confidences` maps some triples to theirs, and `twins` some relations' ids to their `Twin`.
    """
    folder.mkdir(parents=True, exist_ok=True)
    entities = sorted({name for head, _, tail in triples for name in (head, tail)}, key=key_of)
    relations = sorted({relation for _, relation, _ in triples})
    entity_id, relation_id = ({name: number for number, name in enumerate(names)} for names in (entities, relations))

    def write(name, columns):
        pq.write_table(pa.table(columns), folder / f"{name}.parquet")
        return [str(folder / f"{name}.parquet")]

    def dictionary(name, names):
        texts = pa.array(map((labels or {}).get, names), pa.string(), size=len(names))
        return write(name, {"name": names, "label": texts, "key": list(map(key_of, names))})

    def facts(name, rows):
        ids = [(entity_id[head], relation_id[relation], entity_id[tail], *rest) for head, relation, tail, *rest in rows]
        columns = dict(zip(("head", "relation", "tail", "fold"), np.array(ids).T, strict=False))
        given = np.array([(confidences or {}).get(tuple(row[:3]), 1) for row in rows], np.float32)
        return write(name, {**columns, "confidence": given, "mentions": np.ones(len(rows))})

    tables = dictionary("entities", entities), dictionary("relations", relations), facts("facts", triples)
    rows = [
        {"relation": number, "twin": twin.edge_type, "twin_share": twin.share} for number, twin in (twins or {}).items()
    ]
    statistics = write("statistics", pa.Table.from_pylist(rows)) if rows else ()
    return Index(GraphFiles(*tables, facts("held_out", held_out) if held_out else (), statistics), folder / "index")


def scorer_of(index, edge_type, paths=WILDCARD_PATHS, settings=None, **model_fields):
    """An untrained scorer with all signals; `model_fields` replace those of its `RelationModel`."""
    signals = tuple(SIGNALS)
    names = layout_of(signals).shortlist_names
    model = replace(relation_model(index.graph, edge_type, untrained_paths(paths), names), **model_fields)
    shared = SharedModel([], signals, names)
    return EdgeTypeScorer(index, edge_type, model, shared, settings or ModelSettings(), Workspace())


def matrices_of(index, triples):
    """bool [edge types, entities, entities]"""
    size = len(index.entities)
    matrices = np.zeros((2 * len(index.relations), size, size), bool)
    for head, relation, tail in triples:
        head, edge_type, tail = (
            index.entities.find(head),
            2 * index.relations.find(relation),
            index.entities.find(tail),
        )
        matrices[edge_type, head, tail] = matrices[edge_type + 1, tail, head] = True
    return matrices


def transitions(matrix):
    return matrix / np.maximum(matrix.sum(axis=1, keepdims=True), 1)


def all_paths(edge_types, longest):
    return [path for length in range(1, longest + 1) for path in product(range(edge_types), repeat=length)]
