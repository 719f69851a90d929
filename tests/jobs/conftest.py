import pandas as pd
import pytest

from kglib import Model
from kglib.example import world

PARTS = ["head", "relation", "tail"]


@pytest.fixture(scope="session")
def facts():
    """Those that the example run holds."""
    return {*world().train, *world().valid}


@pytest.fixture(scope="session")
def model(example_run, tmp_path_factory):
    """With no Spark, on a copy of the example run, since evaluating writes to it."""
    folder = tmp_path_factory.mktemp("copy") / "run"
    Model.open(example_run).save(folder)
    return Model.open(folder)


@pytest.fixture(scope="session")
def gaps(model):
    return model.predict().to_pandas()


@pytest.fixture(scope="session")
def table():
    return lambda rows: pd.DataFrame(list(rows), columns=PARTS)


@pytest.fixture
def tsv(tmp_path):
    def write(rows, name="rows.tsv"):
        (tmp_path / name).write_text("".join("\t".join(row) + "\n" for row in rows))
        return tmp_path / name

    return write
