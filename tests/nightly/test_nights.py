import json
import random
import shutil
from collections import Counter

import pandas as pd
import pytest

from kglib import Completer, Model
from kglib.decisions.history import NO_HISTORY
from kglib.errors import GateError, OutputError
from kglib.example import world
from kglib.io.locations import HadoopLocation, LocalLocation
from kglib.io.readers.settings import InputSettings
from kglib.nightly import request
from kglib.nightly.job import nightly
from kglib.settings import Settings
from kglib.workflows.deciding import receive
from tests.nightly.nights import (
    PARTS,
    QUICK,
    QUICK_OPTIONS,
    assert_whole,
    by_fact,
    contents,
    expected_changes,
    live,
    summary_of,
    table,
    write_facts,
)

TRAIN, VALID, _ = world()


def test_the_first_night_trains_and_sets_a_bad_line_aside(monday):
    assert_whole(live(monday))
    summary = summary_of(monday)
    assert (summary["status"], summary["exit_code"], summary["current"]) == ("published", 0, live(monday).name)
    assert summary["model"]["retrained"] and summary["changes"] is None
    assert (summary["graph"]["facts"], summary["input"]["malformed"]) == (len(TRAIN), 1)
    assert json.loads((live(monday) / "quarantine.jsonl").read_text())["line"] == 100
    assert {"read", "fit relations", "gate", "fill gaps", "report"} <= summary["seconds"].keys()


def test_the_second_night_keeps_the_model_and_says_what_changed(monday, tuesday):
    summary, first = summary_of(tuesday), tuesday / "runs" / live(monday).name
    assert not summary["model"]["retrained"] and summary["previous"] == first.name
    assert contents(first) == contents(live(monday))
    expected = expected_changes(first, live(tuesday), TRAIN + VALID)
    assert by_fact(table(live(tuesday), "changes"), "change") == expected
    assert set(expected.values()) == {"new", "dropped", "changed", "confirmed"}
    assert summary["changes"] == {"rejected": 0, "accepted": 0, **Counter(expected.values())}
    changes = table(live(tuesday), "changes")
    came = {tuple(fact.values()) for facts in changes.came for fact in facts}
    assert came and came <= {*VALID, ("Aaron Ash", "advises", "Ada Oak")} and not changes.went.map(len).any()
    assert set(changes.cause) == {"facts"}
    totals = pd.DataFrame(summary["track_record"]["predictions"]).sum()
    assert (totals.listed, totals.confirmed) == (len(table(first)), summary["changes"]["confirmed"])
    assert f"Compared with {first.name}" in (live(tuesday) / "report.html").read_text()


def test_an_unchanged_dump_under_another_name_starts_no_spark_job(spark, cli, dumps, store, tmp_path):
    runs, tracker = contents(store / "runs"), spark.sparkContext.statusTracker()
    jobs = set(tracker.getJobIdsForGroup())
    dump = shutil.copy(dumps / "monday.tsv", tmp_path / "again.tsv")
    code, printed = cli("nightly", "--dump", dump, "--store", store, *QUICK_OPTIONS, "--set=nightly.keep=3")
    assert (code, summary_of(store)["status"]) == (0, "unchanged"), printed
    assert set(tracker.getJobIdsForGroup()) == jobs and contents(store / "runs") == runs


def test_fingerprints_cover_settings_and_code(spark, dumps, monkeypatch):
    def fingerprints(**settings):
        asked = request.Request(dumps / "monday.tsv", None, None, Settings(**settings), False, False)
        return request.fingerprints_of(spark, asked, NO_HISTORY)

    def changed_by(**settings):
        return {name for name, value in fingerprints(**settings).items() if value != plain[name]} - {
            "without_decisions",
            "settings",
        }

    plain = fingerprints()
    assert changed_by(predict={"top": 3}) == {"run"}
    assert fingerprints(predict={"top": 3})["settings"] != plain["settings"]
    assert changed_by(paths={"kept": 3}) == {"run", "training"}
    assert changed_by(input={"language": "fr"}) == {"run", "graph"}
    monkeypatch.setattr(request, "loaded_code", lambda: "a later release")
    assert changed_by() == {"run", "training", "graph"}


def test_a_published_run_answers_questions_and_cannot_be_changed(spark, cli, dumps, store):
    head, relation, tail = table(live(store)).query("rank == 1 and missing == 'tail'").iloc[0][PARTS]
    for folder in (store, live(store)):
        code, printed = cli("ask", "--run", folder, head, relation, "?", "--top=1")
        assert code == 0 and tail in printed
    before = contents(store)
    with pytest.raises(OutputError, match="cannot change"):
        Completer(spark).fit(dumps / "tuesday.tsv", path=live(store))
    with pytest.raises(OutputError, match="cannot change"):
        Model.load(spark, store).update(dumps / "tuesday.tsv")
    assert contents(store) == before


def test_the_gate_refuses_a_graph_that_shrank_and_lost_a_relation(cli, monday, store, tmp_path):
    dump = write_facts(tmp_path / "part.tsv", [fact for fact in TRAIN if fact[1] != "speaks"])
    code, printed = cli("nightly", "--dump", dump, "--store", store, *QUICK_OPTIONS)
    assert code == 10 and "shrank" in printed and "'speaks'" in printed
    summary = summary_of(store)
    assert (summary["status"], summary["exit_code"], len(summary["objections"])) == ("refused", 10, 2)
    assert summary["current"] == live(store).name == live(monday).name


def test_the_gate_refuses_a_garbled_dump_of_the_usual_size(spark, store, tmp_path):
    draw, people = random.Random(0), sorted({head for head, relation, _ in TRAIN if relation == "born_in"})
    garbled = [(draw.choice(people) if head in people else head, relation, tail) for head, relation, tail in TRAIN]
    with pytest.raises(GateError, match="MRR on held-out facts fell"):
        settings = QUICK | {"nightly.max_shrink": 0.2, "nightly.retrain_change": 0.2}
        nightly(spark, write_facts(tmp_path / "garbled.tsv", garbled), store, settings=settings)


def test_a_worse_model_goes_live_only_by_force_and_a_rollback_withdraws_it(cli, dumps, monday, store):
    job = "nightly", "--dump", dumps / "monday.tsv", "--store", store, *QUICK_OPTIONS
    crippled = "--set=paths.max_length=1", "--set=paths.forward_only=true"
    code, printed = cli(*job, *crippled)
    assert code == 10 and "on the same" in printed and live(store).name == live(monday).name
    assert summary_of(store)["gate"]["live_mrr"] == summary_of(monday)["gate"]["mrr"]

    assert cli(*job, *crippled, "--force")[0] == 0
    forced = live(store)
    assert forced.name != live(monday).name and summary_of(store)["resumed"] == ["graph", "decisions", "model", "gate"]
    assert "Published by force" in (forced / "report.html").read_text()

    assert cli("rollback", "--store", store)[0] == 0
    code, printed = cli(*job, *crippled)
    assert code == 0 and "rolled back" in printed and live(store).name == live(monday).name
    assert cli("rollback", "--store", store) == (7, f"kglib: {store} has no earlier run to roll back to.\n")
    assert cli("rollback", "--store", store, "--to", forced.name)[0] == 0 and live(store) == forced


def test_rejected_facts_stay_away_when_the_list_is_left_out(
    spark, dumps, monday, tuesday, store, tmp_path, caplog, monkeypatch
):
    on_monday, on_tuesday = (set(by_fact(table(live(day)), "score")) for day in (monday, tuesday))
    refused = set(sorted(fact for fact in on_monday & on_tuesday if fact[1] not in ("classmate", "married_to"))[:5])
    rejects = write_facts(tmp_path / "rejects.tsv", [*refused, ("Nobody", "speaks", "French")])
    summary = nightly(spark, dumps / "monday.tsv", store, rejects=rejects, settings=QUICK)
    assert set(by_fact(table(live(store)), "score")) == on_monday - refused
    assert by_fact(table(live(store), "changes"), "change") == dict.fromkeys(refused, "rejected")
    counts = {"rows": len(on_monday) - 5, "rejected": 5, "reject_list": 6}
    assert summary["predictions"] == counts | {"refreshed": summary["started"]}
    assert len(table(live(store), "rejects")) == 6
    assert "the graph lacks one of their names, such as ('Nobody'," in caplog.text
    assert "read" not in summary["seconds"] and (live(store) / "quarantine.jsonl").exists()

    # Through Hadoop's interface, as on an object store: a lease, and no atomic rename.
    monkeypatch.setenv("KGLIB_ENGINE", "spark")
    summary = nightly(
        spark, dumps / "tuesday.tsv", HadoopLocation(spark, str(store)), settings=QUICK | {"nightly.keep": 2}
    )
    assert set(by_fact(table(live(store)), "score")) == on_tuesday - refused
    assert summary["retired"] == [live(monday).name] and len(list((store / "runs").iterdir())) == 2


@pytest.mark.parametrize("text", ["", "head,relation,tail\n", None])
def test_an_empty_reject_list_clears_the_last(tmp_path, text):
    def given(history, source):
        return receive(None, history, {"rejects": source}, InputSettings(), LocalLocation(tmp_path / "scratch"))

    (tmp_path / "rejects.csv").write_text(text or "")
    listed = given(NO_HISTORY, pd.DataFrame(TRAIN[:2] * 2, columns=PARTS))
    cleared = given(listed, pd.DataFrame(columns=PARTS) if text is None else tmp_path / "rejects.csv")
    assert (len(listed), len(cleared)) == (2, 0)
