import pytest

from kglib.errors import EmptyInputError
from kglib.io.locations import locate
from kglib.io.readers.files import find_files
from kglib.io.readers.local import read_rows
from kglib.io.readers.rows import TRIPLES
from kglib.io.readers.settings import InputSettings
from kglib.io.readers.summary import ReadSummary


@pytest.fixture
def scratch(tmp_path):
    return locate(tmp_path / "scratch")


@pytest.fixture
def parse(tmp_path):
    """Reads some content as a small file is read, short of Spark; returns the rows, sorted, and their summary."""

    def run(content, row_type=TRIPLES, name="input.txt", quarantine=None, **options):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        summary = ReadSummary(name, row_type, InputSettings(**options), quarantine)
        try:
            table = read_rows(find_files(None, path), summary)
        except EmptyInputError:
            return [], summary
        used = [role for role in row_type.roles if role in summary.columns] or table.column_names[:4]
        counts = summary.as_dict()
        assert counts["lines"] == sum([*counts["kept"].values(), *counts["dropped"].values(), counts["malformed"]])
        return sorted((tuple(row.values()) for row in table.select(used).to_pylist()), key=repr), summary

    return run
