"""Arrow rows as an item of an RDD."""

import pyarrow as pa

COMPRESSED = pa.ipc.IpcWriteOptions(compression="zstd", use_threads=False)


class PackedRows:
    """Rows that are compressed when they are first pickled, and stay so until `table` is read.

    Arrow's own pickle of a slice holds the whole table, and Spark copies an item several times on its way.
    """

    def __init__(self, rows: pa.Table | pa.RecordBatch) -> None:
        self.size = len(rows)
        self._content: pa.Table | bytes = pa.table(rows)

    @property
    def table(self) -> pa.Table:
        """The rows."""
        if isinstance(self._content, bytes):
            return pa.ipc.open_stream(self._content).read_all()
        return self._content

    def __getstate__(self) -> tuple[int, bytes]:
        if isinstance(self._content, bytes):
            return self.size, self._content
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, self._content.schema, options=COMPRESSED) as writer:
            writer.write_table(self._content)
        return self.size, sink.getvalue().to_pybytes()

    def __setstate__(self, state: tuple[int, bytes]) -> None:
        self.size, self._content = state
