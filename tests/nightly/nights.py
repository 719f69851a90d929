"""Reads stores as their users do, with no help from kglib."""

import json

import pandas as pd
import pyarrow.parquet as pq

PARTS = ["head", "relation", "tail"]
QUICK = {
    "ranker.enabled": "false",
    "paths.max_length": "2",
    "regression.facts": "600",
    "calibration.answerless": "300",
    "joint.learning.queries": "300",
    "joint.learning.facts": "100",
    "nightly.small_relation": "0.001",
    "suspects.budget": "300",
    "predict.budget": "600",
    "predict.min_probability": "0.03",
}
QUICK_OPTIONS = [f"--set={key}={value}" for key, value in QUICK.items()]


def write_facts(file, facts):
    file.write_text("".join("\t".join(fact) + "\n" for fact in facts))
    return file


def live(store):
    return store / "runs" / (store / "CURRENT").read_text().strip()


def summary_of(folder):
    return json.loads((folder / "summary.json").read_text())


def table(run, name="predictions"):
    return pd.read_parquet(run / name).sort_values(PARTS, ignore_index=True)


def by_fact(frame, column):
    return dict(zip(frame[PARTS].itertuples(index=False, name=None), frame[column], strict=True))


def contents(folder):
    return {file.relative_to(folder): file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def assert_whole(run):
    manifest, summary = json.loads((run / "run.json").read_text()), summary_of(run)
    assert len(pd.read_parquet(run / manifest["graph"] / "facts")) == summary["graph"]["facts"]
    assert (run / manifest["model"] / "summary.json").exists()
    assert len(table(run)) == summary["predictions"]["rows"] > 0
    assert len(table(run, "suspects")) == summary["suspects"]["rows"]
    assert (run / "program.psl").exists()
    assert (run / "report.html").read_text().endswith("</html>")


def assert_same_results(run, expected_run, names=("predictions", "changes")):
    order = [(part, "ascending") for part in PARTS]
    for name in names:
        rows, expected = (pq.read_table(folder / name).sort_by(order).to_pylist() for folder in (run, expected_run))
        assert rows == expected


def expected_changes(earlier_run, later_run, facts, least_change=0.1):
    """The diff, worked out with sets."""
    before, after = (by_fact(table(run), "probability") for run in (earlier_run, later_run))
    moved = [fact for fact in before.keys() & after.keys() if abs(before[fact] - after[fact]) >= least_change]
    return {
        **dict.fromkeys(after.keys() - before.keys(), "new"),
        **dict.fromkeys(before.keys() - after.keys(), "dropped"),
        **dict.fromkeys(moved, "changed"),
        **dict.fromkeys(before.keys() & set(facts), "confirmed"),
    }
