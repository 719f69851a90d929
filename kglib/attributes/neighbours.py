"""Finds each entity's nearest vectors with Faiss, as an inverted file whose cells are searched by different tasks.

An entity belongs to the cell of its nearest centre, and looks for neighbours in the cells of its nearest few.
"""

from collections.abc import Iterator

import faiss
import numpy as np
import pyarrow as pa

from kglib.arrays import Floats, Ints, run_starts
from kglib.attributes.vectors import NEIGHBOURS, from_binary, to_binary

PROBE_SCHEMA = pa.schema({"cell": pa.int32(), "entity": pa.int32(), "member": pa.bool_()})
FOUND_SCHEMA = pa.schema({"entity": pa.int32(), "neighbours": pa.binary(), "products": pa.binary()})
CELL_ENTITIES, MOST_CELLS, PROBES = 2048, 8192, 6
SAMPLED_PER_CELL = 40  # the fewest that Faiss asks for
MOST_MEMBERS = 32 * CELL_ENTITIES  # a cell of equal texts cannot be split, so a sample stands for it
ENTITIES_AT_ONCE = 16_384


def _nearest(wanted: np.ndarray, among: np.ndarray, count: int) -> tuple[Floats, Ints]:
    faiss.omp_set_num_threads(1)  # a task has one core
    return faiss.knn(wanted.astype(np.float32), among.astype(np.float32), count, faiss.METRIC_INNER_PRODUCT)


def cell_centres(vectors: Ints, seed: int) -> Floats:
    """float32 [cells, dimensions], by k-means on a bounded sample."""
    wanted = min(1 + len(vectors) // CELL_ENTITIES, MOST_CELLS)
    sample = vectors[: max(SAMPLED_PER_CELL * wanted, ENTITIES_AT_ONCE)]
    sample = sample[sample.any(axis=1)]
    cells = min(wanted, len(sample) // SAMPLED_PER_CELL)
    if cells <= PROBES:
        return np.ones((1, vectors.shape[1]), np.float32)
    means = faiss.Kmeans(vectors.shape[1], cells, niter=10, spherical=True, seed=seed)
    means.train(sample.astype(np.float32))
    return np.array(means.centroids)


def probes(vectors: Ints, centres: Floats, entities: range) -> Iterator[pa.RecordBatch]:
    """Rows of `PROBE_SCHEMA` for those of the entities that have a vector."""
    for first in entities[::ENTITIES_AT_ONCE]:
        own = first + np.flatnonzero(vectors[first : min(first + ENTITIES_AT_ONCE, entities.stop)].any(axis=1))
        cells = _nearest(vectors[own], centres, min(PROBES, len(centres)))[1]
        turns = np.tile(np.arange(cells.shape[1]), len(own))
        yield pa.record_batch([cells.ravel(), np.repeat(own, cells.shape[1]), turns == 0], names=PROBE_SCHEMA.names)


def search_cell(vectors: Ints, rows: pa.Table) -> Iterator[pa.RecordBatch]:
    """Rows of `FOUND_SCHEMA`, from one cell's rows of `PROBE_SCHEMA`."""
    entities, nobody = rows["entity"].to_numpy(), len(vectors) - 1
    members = np.sort(entities[np.asarray(rows["member"])])[:MOST_MEMBERS]
    for first in range(0, len(entities) if len(members) else 0, ENTITIES_AT_ONCE):
        asking = entities[first : first + ENTITIES_AT_ONCE]
        products, places = _nearest(vectors[asking], vectors[members], NEIGHBOURS + 1)
        absent = (places < 0) | (members[places] == asking[:, None])
        found, products = np.where(absent, nobody, members[places]), np.where(absent, -np.inf, products)
        columns = [asking, to_binary(found.astype(np.int32)), to_binary(products.astype(np.float32))]
        yield pa.record_batch(columns, names=FOUND_SCHEMA.names)


def merge_cells(rows: pa.Table) -> Iterator[pa.RecordBatch]:
    """Rows of `NEIGHBOUR_SCHEMA`, from all rows of `FOUND_SCHEMA` of some entities."""
    rows = rows.sort_by("entity")
    starts = run_starts(rows["entity"].to_numpy())
    for first in range(0, len(starts) - 1, ENTITIES_AT_ONCE):
        own = starts[first : first + ENTITIES_AT_ONCE + 1]
        part = rows[own[0] : own[-1]].combine_chunks().to_batches()[0]
        found, products = from_binary(part["neighbours"], np.int32), from_binary(part["products"], np.float32)
        places, sizes = own[:-1, None] - own[0] + np.arange(PROBES), np.diff(own)[:, None]
        places, present = np.minimum(places, len(part) - 1), np.arange(PROBES) < sizes
        products = np.where(present[:, :, None], products[places], np.nan).reshape(len(places), -1)
        found = found[places].reshape(len(places), -1)
        best = np.lexsort((found, -products))[:, :NEIGHBOURS]  # NaN comes last
        nearest = to_binary(np.take_along_axis(found, best, axis=1))
        yield pa.record_batch({"entity": part["entity"].take(places[:, 0]), "neighbours": nearest})
