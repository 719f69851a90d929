import shutil

import pytest

from tests.fixtures.archives import unpack_first_release


@pytest.fixture
def stored(tmp_path):
    """A fresh copy of what the first release wrote."""
    return unpack_first_release(tmp_path / "stored")


@pytest.fixture
def run(example_run, tmp_path):
    """A fresh copy of the example run."""
    return shutil.copytree(example_run.path, tmp_path / "run")
