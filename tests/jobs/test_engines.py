"""A job gives the same result in this process as on Spark, and small work starts no JVM."""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pyarrow as pa
import pytest
from pyspark.sql import DataFrame

from kglib import Model
from kglib.errors import InputError
from kglib.example import world
from kglib.workflows import queries

PARTS = ["head", "relation", "tail"]
TRIPLES = [*world().test, *world().train[:40], ("Nobody", "speaks", "French"), ("Tom Alder", "owns", "Paris")]
QUERIES = [query for head, relation, tail in world().test for query in ((head, relation, "?"), ("?", relation, tail))]
CLAIMS = pd.DataFrame(TRIPLES * 2, columns=PARTS).assign(source=lambda rows: [f"s{row % 3}" for row in rows.index])
JOBS = {
    "gaps": lambda model: model.predict(),
    "queries": lambda model: model.predict(pd.DataFrame(QUERIES, columns=PARTS), top=3),
    "score": lambda model: model.score(CLAIMS),
    "audit": lambda model: model.audit(budget=200),
    "rules": lambda model: model.rules(),
}
NO_SPARK = """
import json, sys
from kglib.cli import jobs
for arguments in json.loads(sys.argv[1]):
    jobs.main(arguments, standalone_mode=False)
assert "pyspark" not in sys.modules
"""


@pytest.fixture
def on_spark(spark, model, monkeypatch):
    """The same model, whose work goes to Spark in many slices."""
    monkeypatch.setenv("KGLIB_ENGINE", "spark")
    monkeypatch.setattr(queries, "SLICE_ROWS", 16)
    return Model.load(spark, model.run.folder)


def spark_jobs(spark):
    return max(spark.sparkContext.statusTracker().getJobIdsForGroup(), default=-1)


@pytest.mark.parametrize("job", JOBS)
def test_spark_gives_the_same_rows(spark, model, on_spark, job):
    here, before = JOBS[job](model), spark_jobs(spark)
    frame = JOBS[job](on_spark)
    assert spark_jobs(spark) > before
    here = pa.Table.from_pandas(here) if isinstance(here, pd.DataFrame) else here
    assert len(here) > 100 and frame.columns == here.column_names
    there = pa.Table.from_pylist([row.asDict(recursive=True) for row in frame.collect()], here.schema)
    if job == "score":  # weighing sources sums in the rows' order, so the last bit of a probability may differ
        here, there = (rows.sort_by([(part, "ascending") for part in PARTS]) for rows in (here, there))
        assert there["probability"].to_numpy() == pytest.approx(here["probability"].to_numpy(), abs=1e-12)
        here, there = here.drop_columns("probability"), there.drop_columns("probability")
    assert there.to_pylist() == here.to_pylist()


def test_spark_gives_the_same_metrics(model, on_spark, table):
    here, there = (one.evaluate(table(TRIPLES), negatives=1)["test"] for one in (model, on_spark))
    assert here["classification"].pop("seconds") > 0 and there["classification"].pop("seconds") > 0
    assert here == there


def test_spark_finds_the_same_unknown_name(spark, on_spark):
    rows = [("Tom Alder", "speaks", "?")] * 9 + [("?", "speeks", "French"), ("Nobody", "speaks", "?")]
    with pytest.raises(InputError, match=r"row 9: The graph has no relation 'speeks'. Did you mean 'speaks'.* all 2 "):
        on_spark.predict(pd.DataFrame(rows, columns=PARTS))


def test_small_work_on_a_session_is_done_here_and_still_gives_a_dataframe(spark, model, gaps, table):
    loaded, before = Model.load(spark, model.run.folder), spark_jobs(spark)
    frame = loaded.predict()
    assert isinstance(frame, DataFrame) and spark_jobs(spark) == before
    assert [row.tail for row in frame.collect()] == gaps["tail"].tolist()
    assert loaded.score(spark.createDataFrame(table(TRIPLES))).count() == len(TRIPLES)


def test_small_jobs_never_import_spark(model, tsv, tmp_path):
    run, triples = ["--run", str(model.run.folder)], str(tsv(TRIPLES))
    jobs = [
        ["predict", *run, "--queries", str(tsv(QUERIES, "queries.tsv")), "--out", "answers"],
        ["predict", *run, "--out", "gaps", "--format", "csv"],
        ["score", *run, "--triples", triples, "--out", "scores", "--format", "tsv"],
        ["evaluate", *run, "--test", triples, "--draw-negatives", "1"],
        ["audit", *run, "--budget", "50", "--out", "suspects"],
        ["rules", *run, "--out", "rules"],
        ["ask", *run, "Tom Alder", "?", "Paris"],
        ["about", *run, "Tom Alder"],
    ]
    environment = {key: value for key, value in os.environ.items() if not key.startswith("PYSPARK_")}
    command = [sys.executable, "-c", NO_SPARK, json.dumps(jobs)]
    done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, env=environment, check=False)
    assert done.returncode == 0, done.stderr
    assert len(pd.read_parquet(tmp_path / "answers")) == 10 * len(set(QUERIES))
    assert len(pd.read_csv(tmp_path / "scores" / "table.tsv", sep="\t")) == len(TRIPLES)


def test_an_open_model_returns_what_it_is_given(model, table):
    from_pandas, from_arrow = model.score(table(TRIPLES)), model.score(pa.Table.from_pandas(table(TRIPLES)))
    assert isinstance(from_arrow, pa.Table)
    pd.testing.assert_frame_equal(from_pandas, from_arrow.to_pandas())


def test_threads_may_share_a_model(model):
    alone = [model.ask(*query) for query in QUERIES[:40]]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda query: model.ask(*query), QUERIES[:40])) == alone
