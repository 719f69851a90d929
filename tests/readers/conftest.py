import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from kglib.io.locations import locate
from kglib.io.readers.accounts import Account
from kglib.io.readers.files import list_files
from kglib.io.readers.layout import choose_parser
from kglib.io.readers.settings import InputSettings
from kglib.io.readers.shapes import TRIPLES
from kglib.io.readers.streaming import Limits, Piece, parse_piece


@pytest.fixture
def scratch(tmp_path):
    return locate(tmp_path / "scratch")


@pytest.fixture
def parse(tmp_path):
    """Reads some content as a small file is read, short of Spark; returns the rows, sorted, and their account."""

    def run(content, shape=TRIPLES, name="input.txt", quarantine=None, **options):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        settings, [file] = InputSettings(**options), list_files(None, locate(path))
        account, rows = Account(name, "text", quarantine=quarantine), []
        if parser := choose_parser(file, shape, settings):
            sink = pa.BufferOutputStream()
            limits = Limits(settings.max_line_bytes, settings.max_malformed_lines if quarantine else 0)
            account.enter([parse_piece(Piece(file, parser), limits, sink)], settings)
            account.settle(settings)
            table = pq.ParquetFile(pa.BufferReader(sink.getvalue())).read()
            used = [role for role in shape.roles if (role,) in account.declared("column")] or table.column_names
            rows = sorted((tuple(row.values()) for row in table.select(used).to_pylist()), key=repr)
        summary = account.summary()
        assert summary["lines"] == sum([*summary["kept"].values(), *summary["dropped"].values(), summary["malformed"]])
        return rows, account

    return run
