"""Both lists look at the whole graph, through screens where it is large."""

import pytest

from kglib.columns import PARTS
from kglib.report.coverage import coverage_sentences
from kglib.workflows.job import Job, Output
from kglib.workflows.prediction import fill_gaps
from kglib.workflows.run import Run
from kglib.workflows.suspects import find_suspects


@pytest.fixture
def listed(example_run):
    def listed(find, changes, spark=None):
        run = Run.open(example_run)
        job = Job(spark, run, run.settings(None, changes))
        return find(job, Output()).collect().to_pandas().set_index(list(PARTS)), job.coverage

    return listed


def test_a_screen_of_gaps_keeps_the_accepted_facts_and_changes_no_probability(listed):
    whole, all_asked = listed(fill_gaps, {})
    screened, coverage = listed(fill_gaps, {"screen.sample": 100})
    assert all_asked["gaps_asked_in_full"] == all_asked["gaps_plausible"] == coverage["gaps_asked"]
    assert coverage["gaps_asked_in_full"] < coverage["gaps_asked"]
    assert whole[whole.accepted].index.isin(screened.index).mean() >= 0.95
    assert screened.probability_before.equals(whole.probability_before[screened.index])
    assert "a screen passed" in coverage_sentences(coverage)[0]
    assert coverage_sentences(all_asked) == [f"Asked all {coverage['gaps_asked']:,} plausible gaps."]


def test_a_screen_of_facts_keeps_the_suspects(listed):
    whole, all_judged = listed(find_suspects, {})
    screened, coverage = listed(find_suspects, {"screen.sample": 600})
    assert all_judged["facts_judged_in_full"] == coverage["facts_judged"] == coverage["facts_stored"]
    assert coverage["facts_judged_in_full"] < coverage["facts_judged"]
    assert len(whole) > 0 and whole.index.isin(screened.index).mean() >= 0.9


@pytest.mark.slow
@pytest.mark.parametrize(("find", "sample"), [(fill_gaps, 100), (find_suspects, 600)])
def test_spark_screens_alike(listed, spark, monkeypatch, find, sample):
    here, coverage = listed(find, {"screen.sample": sample})
    monkeypatch.setenv("KGLIB_ENGINE", "spark")
    on_spark, spark_coverage = listed(find, {"screen.sample": sample}, spark)
    assert spark_coverage == coverage and on_spark.index.equals(here.index)


def test_a_budget_is_a_cap_that_the_coverage_admits(listed):
    gaps, facts = listed(fill_gaps, {"predict.budget": 100})[1], listed(find_suspects, {"suspects.budget": 100})[1]
    assert gaps["gaps_asked"] <= 100 and gaps["gaps_plausible"] is None
    assert 50 < facts["facts_judged"] < 150
    asked, judged = coverage_sentences(gaps | facts)
    assert "under the cap" in asked and f"of {facts['facts_stored']:,} stored facts" in judged
