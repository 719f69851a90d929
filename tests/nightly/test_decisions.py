import re
import shutil
import uuid
from types import SimpleNamespace

import pandas as pd
import pytest

from kglib import Completer, Model
from kglib.decisions.history import NO_HISTORY
from kglib.decisions.in_force import NO_MIRRORS
from kglib.errors import GateError, InputError, RunError
from kglib.example import world
from kglib.io.locations import HadoopLocation, LocalLocation
from kglib.nightly.job import nightly, rollback
from kglib.settings import Settings
from kglib.workflows.decided_graph import decide_graph
from kglib.workflows.deciding import receive
from kglib.workflows.detector_training import read_detector
from kglib.workflows.ingest import Inputs, ingest
from tests.nightly.nights import PARTS, QUICK, QUICK_OPTIONS, by_fact, live, summary_of, table, write_facts

TRAIN, VALID, TEST = world()
TRUE = {*TRAIN, *VALID, *TEST}
SYMMETRIC = ("classmate", "married_to")
UNKNOWN = "Nobody", "speaks", "French"


def with_mirrors(facts):
    return {*facts, *(fact[::-1] for fact in facts if fact[1] in SYMMETRIC)}


def frame(facts):
    return pd.DataFrame(sorted(facts), columns=PARTS)


def assert_obeyed(run, accepted, rejected):
    model = Model.open(run, settings={"predict.min_probability": 0.001})
    assert not by_fact(model.predict().to_pandas(), "score").keys() & rejected
    scored = model.score(frame(accepted | rejected))
    assert (
        by_fact(scored, "accepted")
        == by_fact(scored, "stored")
        == {fact: fact in accepted for fact in accepted | rejected}
    )
    for head, relation, tail in sorted(rejected)[:: 1 + len(rejected) // 4]:
        [verdict] = model.ask(head, relation, tail)
        assert verdict.probability < 1e-6 and "rejected" in verdict.evidence
        assert tail not in [answer.tail for answer in model.ask(head, relation, "?")]
        assert head not in [answer.head for answer in model.ask("?", relation, tail)]


@pytest.fixture(scope="module")
def reviewed(spark, dumps, monday, tmp_path_factory):
    """Monday's store after a review by someone who knows the truth, but for a few whims, and a night that obeys it."""
    folder = tmp_path_factory.mktemp("reviewed")
    store, listed = shutil.copytree(monday, folder / "store"), table(live(monday))
    sample = list(by_fact(listed[~listed.relation.isin(SYMMETRIC)].sample(60, random_state=0), "score"))
    mirrored = next(fact for fact in by_fact(listed, "score") if fact[1] in SYMMETRIC and fact[::-1] in TRAIN)
    stored = next(fact for fact in TRAIN if fact[1] == "born_in")
    suspect = next(fact for fact in by_fact(table(live(monday), "suspects"), "score") if fact[1] not in SYMMETRIC)
    couple = "Tom Alder", "married_to", "Hana Rowan"
    words = {fact: fact in TRUE for fact in sample} | {mirrored: False, stored: False, suspect: True, couple: True}
    rows = [(*fact, "accept" if true else "reject", str(fact in sample)) for fact, true in words.items()]
    file = write_facts(folder / "decisions.tsv", [(*PARTS, "decision", "sampled"), *rows, (*UNKNOWN, "reject", "")])
    summary = nightly(spark, dumps / "monday.tsv", store, decisions=file, settings=QUICK)
    accepted, rejected = (with_mirrors([fact for fact in words if words[fact] == true]) for true in (True, False))
    return SimpleNamespace(**locals())


def test_a_night_obeys_its_decisions_without_reading_the_dump_again(reviewed):
    run, summary, accepted, rejected = live(reviewed.store), reviewed.summary, reviewed.accepted, reviewed.rejected
    assert "read" not in summary["seconds"] and len(list(run.glob("graph-*"))) == 1
    assert summary["graph"]["facts"] == len({*TRAIN, *accepted} - rejected)
    for name in ("predictions", "suspects"):
        assert not by_fact(table(run, name), "score").keys() & (accepted | rejected)
    steps = [step for items in table(run).evidence_items for item in items for step in item["steps"]]
    cited = {tuple(step[part] for part in PARTS) for step in steps}
    assert cited & accepted and not cited & rejected
    assert_obeyed(reviewed.store, accepted, rejected)
    counts = summary["decisions"]
    assert (counts["mirrors"], counts["removed"], counts["unmatched"], counts["example"]) == (2, 2, 1, list(UNKNOWN))
    assert by_fact(table(run, "decided"), "matched") == dict.fromkeys(accepted | rejected, True) | {UNKNOWN: False}


def test_the_sample_measures_the_reviewed_list_and_teaches(monday, reviewed):
    listed, counts = table(live(monday)), reviewed.summary["decisions"]
    measured, sample = counts["measured"]["predictions"], listed.merge(frame(reviewed.sample))
    assert (measured["run"], measured["sampled"]) == (live(monday).name, 60)
    assert sum(band["rows"] for band in measured["bands"]) == len(listed)
    assert sum(band["true"] for band in measured["bands"]) == len(TRUE.intersection(reviewed.sample))
    assert (measured["precision"] or {"sampled": 0})["sampled"] == sample.accepted.sum()
    assert counts["learned_from"]["predictions"] == 60
    taught, untaught = (
        Model.open(reviewed.store, settings={"decisions.examples": count}).score(listed[PARTS][:30]) for count in (1, 0)
    )
    assert by_fact(taught, "probability") != by_fact(untaught, "probability")


def test_changes_name_their_cause_and_the_track_record_counts_them(monday, reviewed):
    run, listed = live(reviewed.store), by_fact(table(live(monday)), "score").keys()
    changes, summary = table(run, "changes"), reviewed.summary
    decided = changes[changes.change.isin(["accepted", "rejected"])]
    outcomes = dict.fromkeys(listed & reviewed.accepted, "accepted") | dict.fromkeys(
        listed & reviewed.rejected, "rejected"
    )
    assert by_fact(decided, "change") == outcomes and set(decided.cause) == {"decision"}
    assert by_fact(table(run, "suspect_changes"), "change")[reviewed.suspect] == "accepted"
    assert changes.cause_text.str.contains("was accepted").sum() > summary["changes"]["accepted"]
    record = table(run, "track_record").query("list == 'predictions'")
    assert len(record) == len(listed) and by_fact(record.dropna(subset="outcome"), "outcome") == outcomes
    totals = pd.DataFrame(summary["track_record"]["predictions"]).sum()
    assert (totals.listed, totals.rejected) == (len(listed), len(listed & reviewed.rejected))


def test_no_decision_is_lost_to_a_refusal_a_rollback_or_retention(spark, cli, dumps, monday, reviewed, tmp_path):
    store, night = (
        shutil.copytree(reviewed.store, tmp_path / "store"),
        ["nightly", *QUICK_OPTIONS, "--set=nightly.keep=2"],
    )
    night += ["--store", store, "--dump", dumps / "monday.tsv"]
    assert cli(*night, "--decisions", reviewed.file)[0] == 0 and summary_of(store)["status"] == "unchanged"

    # The mirror of a rejected fact is accepted on a night that fails.
    second_thought = write_facts(tmp_path / "again.tsv", [(*reviewed.mirrored[::-1], "accept")])
    with pytest.raises(InputError):
        nightly(spark, tmp_path / "absent.tsv", store, decisions=second_thought, settings=QUICK)
    pair = with_mirrors([reviewed.mirrored])
    accepted, rejected = reviewed.accepted | pair, reviewed.rejected - pair
    code, printed = cli("rollback", "--store", store)
    assert code == 0 and live(store).name == live(monday).name and "before the latest decisions" in printed
    Model.open(store).save(tmp_path / "copy")
    for run in (live(store), tmp_path / "copy"):
        assert_obeyed(run, accepted, rejected)

    code, printed = cli(*night)
    assert code == 0 and "1 more match nothing, such as Nobody" in printed
    assert summary_of(store)["graph"]["facts"] == len({*TRAIN, *accepted} - rejected)
    assert not by_fact(table(live(store)), "score").keys() & (accepted | rejected)

    history = store / "decision_history.parquet"
    history.write_bytes(history.read_bytes()[:-9])
    with pytest.raises(RunError, match=r"decision_history.parquet is cut off.*newest run"):
        nightly(spark, dumps / "monday.tsv", store, settings=QUICK)
    history.unlink()
    assert cli(*night)[0] == 0 and summary_of(store)["status"] == "unchanged" and history.exists()


@pytest.mark.slow
def test_a_later_word_undoes_an_edit_on_spark_and_an_object_store(spark, dumps, reviewed, tmp_path, monkeypatch):
    store = shutil.copytree(reviewed.store, tmp_path / "store")
    words = spark.createDataFrame([(*reviewed.stored, "accept"), (*reviewed.couple, "reject")], [*PARTS, "decision"])
    monkeypatch.setenv("KGLIB_ENGINE", "spark")
    place, settings = HadoopLocation(spark, str(store)), QUICK | {"nightly.keep": 2}
    summary = nightly(spark, dumps / "monday.tsv", place, decisions=words, settings=settings)
    couple = with_mirrors([reviewed.couple])
    accepted, rejected = reviewed.accepted - couple | {reviewed.stored}, reviewed.rejected - {reviewed.stored} | couple
    assert summary["graph"]["facts"] == len({*TRAIN, *accepted} - rejected) and len(summary["retired"]) == 1
    assert summary["track_record"]["nights"] == 2
    monkeypatch.delenv("KGLIB_ENGINE")
    assert_obeyed(store, accepted, rejected)
    audited = Model.open(store).audit().to_pandas()
    assert by_fact(audited, "score").keys() == {*TRAIN, *accepted} - rejected
    assert by_fact(audited, "probability")[reviewed.suspect] == 1


@pytest.mark.slow
def test_no_decision_is_lost_to_a_crash_at_any_write(spark, dumps, reviewed, store, monkeypatch):
    class Killed(BaseException):
        pass

    write, seen = LocalLocation.write_bytes, set()

    def crash_after_each_new_file(file, content):
        write(file, content)
        name = re.sub(r"[0-9a-f-]{16,}", "", str(file.path.relative_to(store))) if store in file.path.parents else ""
        name += str(content.count(b'"fingerprint"')) if file.name == "stages.json" else ""
        if re.search("decision_history|stages.json|CURRENT|decided", name) and name not in seen:
            seen.add(name)
            raise Killed

    monkeypatch.setattr(LocalLocation, "write_bytes", crash_after_each_new_file)
    for decisions in [reviewed.file, *[None] * 40]:
        try:
            nightly(spark, dumps / "monday.tsv", store, decisions=decisions, settings=QUICK)
            break
        except Killed:
            assert not Model.open(store).score(frame(reviewed.rejected)).accepted.any()
    assert len(seen) > 10 and len(list(live(store).glob("graph-*"))) == 1
    assert by_fact(table(live(store)), "probability") == by_fact(table(live(reviewed.store)), "probability")


@pytest.mark.slow
def test_new_decisions_do_not_bring_a_withdrawn_dump_back(spark, dumps, reviewed, tuesday, tmp_path):
    store = shutil.copytree(tuesday, tmp_path / "store")
    restored = rollback(spark, store)["current"]
    summary = nightly(spark, dumps / "tuesday.tsv", store, decisions=reviewed.file, settings=QUICK)
    assert (summary["status"], summary["current"]) == ("unchanged", restored)
    with pytest.raises(GateError, match="shrank"):
        nightly(spark, dumps / "monday.tsv", store, rejects=frame(TRAIN[:999]), settings=QUICK)
    assert nightly(spark, dumps / "monday.tsv", store, rejects=frame([]), settings=QUICK)["decisions"]["removed"] == 2
    assert_obeyed(store, reviewed.accepted, reviewed.rejected)
    assert nightly(spark, dumps / "tuesday.tsv", store, settings=QUICK)["status"] == "unchanged"


@pytest.mark.slow
def test_what_decisions_teach_is_learned_again_under_another_missing_share(spark, dumps, reviewed, tmp_path):
    store = shutil.copytree(reviewed.store, tmp_path / "store")
    nightly(spark, dumps / "monday.tsv", store, settings=QUICK | {"calibration.missing_share": 1})
    before, after = (Model.open(own).run.adjustment("predictions") for own in (reviewed.store, store))
    assert before and after and before != after


def test_a_run_takes_false_facts_three_ways_and_keeps_them_for_a_newer_graph(spark, tmp_path):
    marked, negative, disputed = TEST[0], TEST[1], TRAIN[0]
    relation = [("Tom Alder", "owns", "Lyon Foods")]  # all of it is rejected
    triples = pd.concat([frame(TRAIN + relation).assign(truth=1), frame([marked, disputed]).assign(truth=0)])
    decisions = pd.concat([frame([TEST[2]]).assign(decision="accept"), frame(relation).assign(decision="reject")])
    rule = f"Fact(X, 'born_in', Y) -> Fact(X, '{negative[1]}', '{negative[2]}') ."
    born = next(fact for fact in TRAIN if fact[1] == "born_in")
    concluded = born[0], "comes_from", born[2]  # by a rule alone, under a relation that the graph lacks
    decisions = pd.concat([decisions, frame([concluded]).assign(decision="reject")])
    rule += "\nborn_in(X, Y) -> comes_from(X, Y) ."
    completer = Completer(spark, settings=QUICK | {"detector.facts": 0, "joint.enabled": False})
    model = completer.fit(triples, path=tmp_path / "run", negatives=frame([negative]), decisions=decisions)
    assert_obeyed(tmp_path / "run", with_mirrors([TEST[2]]), {marked, negative, *relation})
    assert model.ask(*disputed)[0].stored
    forcing = Model.open(tmp_path / "run", settings={"joint.enabled": True, "joint.rules": rule})
    listed = by_fact(forcing.predict().to_pandas(), "accepted")
    assert not {negative, concluded} & listed.keys() and any(fact[1] == "comes_from" for fact in listed)
    assert not forcing.score(frame([negative])).accepted.any()
    model.update(frame([*TRAIN, *relation, negative])).save(tmp_path / "copy")
    assert_obeyed(tmp_path / "copy", {TEST[2]}, {negative, *relation})


@pytest.mark.slow
def test_rejecting_a_whole_relation_or_half_of_a_pair_does_not_stop_training(spark, tmp_path):
    odd = [("Tom Alder", "brn_in", "Lyon"), ("Tom Alder", "rival", "Ada Oak"), ("Ada Oak", "rival", "Tom Alder")]
    decisions = frame(odd[:2]).assign(decision="reject")
    model = Completer(spark, settings=QUICK).fit(frame(TRAIN + odd), path=tmp_path / "run", decisions=decisions)
    assert read_detector(model.run.model) and not model.ask(*odd[0])[0].stored


def test_a_declared_mirror_counts_although_no_pair_is_stored_both_ways(spark, tmp_path):
    (tmp_path / "schema.ttl").write_text("<urn:near> a <http://www.w3.org/2002/07/owl#SymmetricProperty> .")
    inputs = Inputs(frame([("a", "urn:near", "b"), ("b", "urn:near", "c")]), schema=tmp_path / "schema.ttl")
    folder = LocalLocation(tmp_path)
    graph = ingest(spark, inputs, Settings(), folder / f"graph-{uuid.uuid4().hex}", folder / "scratch")
    history = receive(None, NO_HISTORY, {"rejects": frame([("b", "urn:near", "a")])}, Settings().input, folder)
    decided = decide_graph(spark, graph, history, Settings(), folder / f"graph-{uuid.uuid4().hex}", NO_MIRRORS)
    assert decided.summary["facts"] == 1 and decided.summary["decisions"]["counts"]["mirrors"] == 1


@pytest.mark.slow
def test_run_measures_the_list_that_it_replaces(cli, tmp_path):
    out = tmp_path / "run"
    job = "run", "--out", out, *QUICK_OPTIONS, "--set=detector.facts=0"
    assert cli(*job)[0] == 0
    sample = table(out).query("accepted").head(20)[PARTS].assign(decision="reject", sampled=True)
    sample.to_csv(tmp_path / "decisions.csv", index=False)
    assert cli("audit", "--run", out, "--out", out / "suspects", "--format", "tsv", "--budget", 10)[0] == 0
    code, printed = cli(*job, "--decisions", tmp_path / "decisions.csv")
    assert code == 0 and f"random sample of {len(sample)}, 0% of the accepted predictions of run are true" in printed
    assert table(out).merge(sample).empty and len(table(out, "decided").merge(sample[PARTS])) == len(sample)
