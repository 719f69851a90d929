"""The encoder's vectors as each machine maps them: centred, turned to their main axes, cut short, in 8 bits."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa

from kglib.arrays import Floats, Ints
from kglib.graph.building import append_array, map_array
from kglib.graph.index import unpack_once
from kglib.store.files import parquet_batches

VECTOR_SCHEMA = pa.schema({"text_hash": pa.int64(), "vector": pa.binary()})  # by entity; null without a text
NEIGHBOUR_SCHEMA = pa.schema({"entity": pa.int32(), "neighbours": pa.binary()})  # by entity
DIMENSIONS = 256
NEIGHBOURS = 48
SCALE = 160.0  # of a vector of length 1, none of whose coordinates is likely to exceed 0.8
SAMPLED_VECTORS = 16_384  # give the axes; the first entities are a steady, random sample


def to_binary(rows: np.ndarray) -> pa.Array:
    """Each row of a matrix as its bytes."""
    fixed = pa.binary(rows.shape[1] * rows.itemsize)
    return pa.Array.from_buffers(fixed, len(rows), [None, pa.py_buffer(np.ascontiguousarray(rows))]).cast(pa.binary())


def from_binary(rows: pa.Array, dtype: type) -> np.ndarray:
    """The inverse of `to_binary`, for at least one row and no null."""
    fixed = rows.cast(pa.binary(len(rows[0].as_py())))
    return np.frombuffer(fixed.buffers()[1], dtype).reshape(-1, fixed.type.byte_width // np.dtype(dtype).itemsize)[
        fixed.offset : fixed.offset + len(fixed)
    ]


def in_8_bits(vectors: Floats) -> Ints:
    """Only the directions are kept, each at its full precision."""
    return np.rint(vectors * 127 / np.maximum(np.abs(vectors).max(axis=1, keepdims=True), 1e-9)).astype(np.int8)


def _of_length_1(vectors: np.ndarray) -> Floats:
    vectors = vectors.astype(np.float32)
    return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-9)


def _centre_and_axes(files: Sequence[str]) -> tuple[Floats, Floats]:
    """Some encoders give any two texts a cosine near 1, until their mean is taken away."""
    parts: list[Floats] = []
    for batch in parquet_batches(files, ["vector"], SAMPLED_VECTORS):
        if len(present := batch["vector"].drop_null()):
            parts.append(_of_length_1(from_binary(present, np.int8)))
        if sum(map(len, parts)) >= SAMPLED_VECTORS:
            break
    sample = np.concatenate(parts)[:SAMPLED_VECTORS]
    centre = sample.mean(axis=0)
    axes = np.linalg.eigh((sample - centre).T @ (sample - centre))[1][:, ::-1][:, :DIMENSIONS]
    return centre, np.pad(axes, [(0, 0), (0, DIMENSIONS - axes.shape[1])])


def map_vectors(files: Sequence[str], folder: Path) -> Ints:
    """int8 [entities + 1, DIMENSIONS]: of length `SCALE`, or 0 without a text."""

    def unpack(target: Path) -> None:
        centre, axes = _centre_and_axes(files)
        for batch in parquet_batches(files, ["vector"], SAMPLED_VECTORS):
            turned, present = np.zeros((len(batch), DIMENSIONS)), np.asarray(batch["vector"].is_valid())
            if present.any():
                stored = _of_length_1(from_binary(batch["vector"].drop_null(), np.int8))
                turned[present] = _of_length_1((stored - centre) @ axes)
            append_array(target / "vectors", np.clip(np.rint(turned * SCALE), -127, 127).ravel(), np.int8)
        append_array(target / "vectors", np.zeros(DIMENSIONS), np.int8)

    return map_array(unpack_once(folder, unpack) / "vectors", np.int8).reshape(-1, DIMENSIONS)


def map_neighbours(files: Sequence[str], entities: int, folder: Path) -> Ints:
    """int32 [entities + 1, NEIGHBOURS]: the entities with the nearest vectors, the nearest first; then `entities`."""

    def unpack(target: Path) -> None:
        neighbours = np.memmap(target / "neighbours", np.int32, "w+", shape=(entities + 1, NEIGHBOURS))
        neighbours[:] = entities
        for batch in parquet_batches(files, NEIGHBOUR_SCHEMA.names, SAMPLED_VECTORS):
            neighbours[batch["entity"].to_numpy()] = from_binary(batch["neighbours"], np.int32)
        neighbours.flush()

    return map_array(unpack_once(folder, unpack) / "neighbours", np.int32).reshape(-1, NEIGHBOURS)
