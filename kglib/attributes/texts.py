"""The entities' texts, in compressed blocks that are mapped from disk, and the title that each goes by."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kglib.arrays import run_starts
from kglib.graph.building import append_array, map_array
from kglib.graph.index import Dictionary, unpack_once
from kglib.store.files import parquet_batches

TEXT_SCHEMA = pa.schema({"entity": pa.int32(), "attribute": pa.int32(), "text": pa.string()})
BLOCK_ROWS, ROWS_AT_ONCE = 512, 65_536
# Numbers, accession codes, Freebase's machine ids, hashes and blank nodes.
OPAQUE_NAME = r"(^|[/#])([A-Za-z]?\d+|[A-Za-z]{0,10}[_:.-]?\d{5,}|[mg][/.][0-9a-z_]+|[0-9a-fA-F-]{16,})$|^_:"
NAMESPACE = r"^(/|[a-z]+://)\S*[/#]"
# As in a dictionary: a few words, then a mark. With one of the small words, they are a description themselves.
HEADWORD = r"^(?P<phrase>[^ ,:;(]{1,30}(?: [^ ,:;(]{1,30}){0,3}) ?[,:;(]"
DESCRIBING = r"^(?i:an?|the) | (in|by|from|for|on|at) "


class TextBlocks:
    """Rows of `TEXT_SCHEMA`, in the order of their entities."""

    def __init__(self, files: Sequence[str], folder: Path) -> None:
        def unpack(target: Path) -> None:
            options = pa.ipc.IpcWriteOptions(compression=pa.Codec("zstd", 3), use_threads=False)
            (target / "first_entity").touch()
            with pa.ipc.new_file(str(target / "blocks"), TEXT_SCHEMA, options=options) as writer:
                for batch in parquet_batches(files, TEXT_SCHEMA.names, ROWS_AT_ONCE):
                    append_array(target / "first_entity", batch["entity"].to_numpy()[::BLOCK_ROWS], np.int32)
                    writer.write_table(pa.table(batch.columns, schema=TEXT_SCHEMA), BLOCK_ROWS)

        unpack_once(folder, unpack)
        self._first_entity = map_array(folder / "first_entity", np.int32)
        options = pa.ipc.IpcReadOptions(use_threads=False)
        self._blocks = pa.ipc.open_file(pa.memory_map(str(folder / "blocks")), options=options)

    def between(self, first: int, last: int) -> pa.Table:
        """The rows of the entities from `first` up to `last`."""
        start, end = np.searchsorted(self._first_entity, np.array([first, last], np.int32)).tolist()
        rows = pa.Table.from_batches(map(self._blocks.get_batch, range(max(start - 1, 0), end)), TEXT_SCHEMA)
        start, end = np.searchsorted(rows["entity"].to_numpy(), [first, last]).tolist()
        return rows[start:end]


def titles_of(entities: Dictionary, texts: pa.Table, naming: int, first: int, last: int) -> pa.Array:
    """What each of a range of entities is called: its label, a text that names it, its name, or its text's headword.

    `texts` has their rows of `TEXT_SCHEMA`, and the first `naming` attributes hold names.
    """
    labels, names = (column.take(np.arange(first, last)) for column in (entities.labels, entities.names))
    labelled = pc.not_equal(labels, "")
    if pc.all(labelled).as_py():
        return labels
    owners, first_rows = texts["entity"].to_numpy(), np.full(last - first, -1)
    starts = run_starts(owners)[:-1]
    first_rows[owners[starts] - first] = starts
    firsts = texts.take(pa.array(first_rows, mask=first_rows < 0)).combine_chunks()
    headwords = pc.struct_field(pc.extract_regex(firsts["text"], HEADWORD), "phrase")
    choices = [
        pc.if_else(labelled, labels, None),
        pc.if_else(pc.less(firsts["attribute"], naming), firsts["text"], None),
        pc.if_else(
            pc.match_substring_regex(names, OPAQUE_NAME), None, pc.replace_substring_regex(names, NAMESPACE, "")
        ),
        pc.if_else(pc.match_substring_regex(headwords, DESCRIBING), None, headwords),
    ]
    return pc.coalesce(*choices, "").combine_chunks()
