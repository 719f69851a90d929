import logging
import os
from pathlib import Path

import pandas as pd
import pytest

from kglib import Completer
from kglib.cli import main
from kglib.example import world
from kglib.spark.session import start_session
from tests.browser import chromium

os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
SHARED_DATA = Path(__file__).parents[2] / "shared" / "data"


@pytest.fixture(scope="session")
def spark():
    options = {
        "spark.master": "local[2]",
        "spark.driver.memory": "2g",
        "spark.sql.shuffle.partitions": "1",
        "spark.driver.defaultJavaOptions": "-XX:TieredStopAtLevel=1",  # short queries gain nothing from the full JIT
    }
    session = start_session("tests", options)
    yield session
    session.stop()


@pytest.fixture(scope="session")
def shared_data():
    if not SHARED_DATA.is_dir():
        pytest.skip("needs the public data sets in ../shared/data")
    return SHARED_DATA


@pytest.fixture(scope="session")
def example_run(spark, tmp_path_factory):
    """The folder of a run trained on the example's training and validation facts. Tests must not change it."""
    train, valid, _ = (pd.DataFrame(facts, columns=["head", "relation", "tail"]) for facts in world())
    return Completer(spark).fit(train, valid, path=tmp_path_factory.mktemp("example") / "run").run.folder


@pytest.fixture(scope="session")
def browser():
    with chromium() as started:
        yield started


@pytest.fixture
def cli(spark, capsys):
    """Runs a job in this process, on the tests' session; returns its exit code and all that it printed."""

    def run(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        logging.getLogger("kglib").handlers.clear()  # their stream closes with the test
        printed = capsys.readouterr()
        return stop.value.code, printed.out + printed.err

    return run
