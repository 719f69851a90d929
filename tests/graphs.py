"""Small graphs for tests, indexed without Spark, and slow, obvious versions of the walks."""

import hashlib
from itertools import product

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from kglib.graph.index import GraphFiles, Index


def random_triples(seed, entities=14, relations=3, facts=60):
    numbers = np.random.default_rng(seed).integers([entities, relations, entities], size=(facts, 3))
    return sorted({(f"e{head:03}", f"r{relation}", f"e{tail:03}") for head, relation, tail in numbers})


def index_of(triples, folder, held_out=()):
    """`held_out` has (head, relation, tail, fold) rows, whose facts must be among the triples."""
    folder.mkdir(parents=True, exist_ok=True)
    entities = sorted({name for head, _, tail in triples for name in (head, tail)})
    relations = sorted({relation for _, relation, _ in triples})
    entity_id, relation_id = ({name: number for number, name in enumerate(names)} for names in (entities, relations))

    def write(name, columns):
        pq.write_table(pa.table(columns), folder / f"{name}.parquet")
        return [str(folder / f"{name}.parquet")]

    def dictionary(name, names):
        keys = [int.from_bytes(hashlib.sha1(text.encode()).digest()[:7]) for text in names]
        return write(name, {"name": names, "label": pa.nulls(len(names), pa.string()), "key": keys})

    def facts(name, rows):
        ids = [(entity_id[head], relation_id[relation], entity_id[tail], *rest) for head, relation, tail, *rest in rows]
        return write(name, dict(zip(("head", "relation", "tail", "fold"), np.array(ids).T, strict=False)))

    tables = dictionary("entities", entities), dictionary("relations", relations), facts("facts", triples)
    return Index(GraphFiles(*tables, facts("held_out", held_out) if held_out else ()), folder / "index")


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
