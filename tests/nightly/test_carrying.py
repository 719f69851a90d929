"""Nights that carry verdicts over, and long stages that resume from their finished parts."""

import shutil

import numpy as np
import pyarrow as pa
import pytest

from kglib.example import world
from kglib.io.locations import locate
from kglib.nightly.job import nightly
from kglib.spark.table import from_arrow
from kglib.workflows import carrying, checkpoints, prediction
from kglib.workflows.checkpoints import Checkpoints
from kglib.workflows.queries import with_slices
from tests.nightly.nights import QUICK, assert_same_results, by_fact, live, table, write_facts

SCREENED = {key: value for key, value in QUICK.items() if not key.endswith("budget")}
SCREENED |= {"screen.sample": 150, "detector.facts": 400}
WRONG = ("Ada Oak", "born_in", "Ada Oak")


@pytest.fixture(scope="module")
def first_night(spark, tmp_path_factory):
    folder, (train, valid, _) = tmp_path_factory.mktemp("carrying"), world()
    write_facts(folder / "next.tsv", [*train[5:], *valid[:10], WRONG])
    summary = nightly(spark, write_facts(folder / "first.tsv", train), folder / "store", settings=SCREENED)
    assert summary["coverage"]["gaps_carried_over"] == summary["coverage"]["facts_carried_over"] == 0
    return folder


@pytest.fixture
def next_night(spark, first_night, tmp_path):
    def next_night(name, changes=None):
        if not (tmp_path / name).exists():
            shutil.copytree(first_night / "store", tmp_path / name)
        summary = nightly(spark, first_night / "next.tsv", tmp_path / name, settings=SCREENED | (changes or {}))
        return summary["coverage"], live(tmp_path / name)

    return next_night


def test_a_night_that_carries_over_lists_what_a_full_one_does(next_night):
    (coverage, run), (full_coverage, full_run) = next_night("a"), next_night("b", {"nightly.refresh_days": 0})
    assert full_coverage["gaps_carried_over"] == full_coverage["facts_carried_over"] == 0
    assert coverage["gaps_carried_over"] > 0 and coverage["facts_carried_over"] > 0
    assert coverage["facts_judged_in_full"] < full_coverage["facts_judged_in_full"]
    assert coverage["gaps_asked"] == full_coverage["gaps_asked"]
    found, expected = (by_fact(table(folder), "probability_before") for folder in (run, full_run))
    accepted = [fact for fact, is_accepted in by_fact(table(full_run), "accepted").items() if is_accepted]
    assert np.mean([fact in found for fact in accepted]) >= 0.95
    assert all(found[fact] == expected[fact] for fact in found.keys() & expected.keys())
    assert WRONG in by_fact(table(run, "suspects"), "probability")
    assert "an earlier night" in (run / "report.html").read_text()
    steps = [step.name.partition(".")[0] for step in run.glob("checkpoints-*/*")]
    assert sorted(steps) == ["open", "open", "passed", "passed", "screen", "screen"]


def test_nothing_is_carried_over_from_damaged_files(next_night, first_night, tmp_path):
    store = shutil.copytree(first_night / "store", tmp_path / "a")
    for file in live(store).glob("checkpoints-*/passed.*/rows/*.parquet"):
        file.write_bytes(file.read_bytes()[:-1])
    coverage, _ = next_night("a")
    assert coverage["gaps_carried_over"] == coverage["facts_carried_over"] == 0


def test_nothing_is_carried_over_to_other_settings(next_night):
    assert next_night("a", {"predict.min_probability": 0.01})[0]["gaps_carried_over"] == 0


@pytest.mark.slow
def test_spark_resumes_a_list_from_its_finished_parts(next_night, monkeypatch):
    coverage, run = next_night("here")
    monkeypatch.setenv("KGLIB_ENGINE", "spark")
    monkeypatch.setattr(checkpoints, "PART_QUERIES", 100)
    monkeypatch.setattr(checkpoints, "MOST_PARTS", 3)
    monkeypatch.setattr(checkpoints, "PARTS_AT_ONCE", 1)
    best_answers, calls = prediction._best_answers, []

    def fail_once(*arguments, **options):
        calls.append(None)
        if len(calls) == 3:
            raise OSError("lost")
        return best_answers(*arguments, **options)

    monkeypatch.setattr(prediction, "_best_answers", fail_once)
    with pytest.raises(OSError, match="lost"):
        next_night("spark")
    spark_coverage, spark_run = next_night("spark")
    assert len(calls) == 4 and spark_coverage == coverage
    assert_same_results(spark_run, run, ("predictions", "suspects"))


def test_only_an_unlisted_row_whose_guess_has_not_risen_is_carried_over():
    never, listed = carrying.NEVER_CARRIED, -np.inf
    # Tonight's guess, the earlier ones, and the guess that is kept if the row is carried over.
    cases = [(1, [1], 1), (1, [0.75], 0.75), (1, [3], 3), (1, [0], None), (1, [], None), (1, [1, listed], None)]
    cases += [(never, [1], None), (1, [never], None), (1, [never, listed], None)]
    rows = [{"key": key, "guess": case[0], "carried": False} for key, case in enumerate(cases)]
    rows += [{"key": key, "earlier_guess": guess} for key, case in enumerate(cases) for guess in case[1]]
    schema = pa.schema([*carrying.PASSED_FIELDS, ("earlier_guess", pa.float32())])
    [marked] = carrying._mark_carried(pa.Table.from_pylist(rows, schema))
    assert [row["guess"] if row["carried"] else None for row in marked.to_pylist()] == [case[2] for case in cases]


def test_parts_hold_each_row_once_and_only_a_damaged_one_is_repeated(spark, tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoints, "PART_QUERIES", 100)
    rows, calls = pa.table({"group": np.arange(150) % 3 * 2, "entity": np.arange(150)}), []
    sliced = with_slices(from_arrow(spark, rows), "group", {0: 50, 2: 50, 4: 50}, 10, "entity")

    def work(part):
        calls.append(None)
        return part.select(*rows.column_names)

    def attempt():
        return Checkpoints(locate(tmp_path)).in_parts("rows", sliced, "group", 150, work, rows.schema).collect()

    assert attempt().sort_by("entity").equals(rows) and len(calls) == 2
    next(tmp_path.glob("rows-2-of-2.*/rows/*.parquet")).unlink()
    assert attempt().sort_by("entity").equals(rows) and len(calls) == 3
