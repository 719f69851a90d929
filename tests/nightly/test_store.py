import errno
import fcntl
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from kglib.errors import BusyError, OutputError, RunError
from kglib.io.locations import HadoopLocation, LocalLocation
from kglib.io.outputs import replacing
from kglib.nightly.draft import Draft
from kglib.store.locking import Lease, sole_writer
from kglib.store.nightly_store import Store
from kglib.store.parts import record_part

HOLDER = """
import sys, time
from kglib.store.locking import Lease, sole_writer
from kglib.io.locations import LocalLocation
folder = LocalLocation(sys.argv[1])
with Lease(folder, 2).held() if sys.argv[2] == "lease" else sole_writer(folder, 2):
    print("held", flush=True)
    time.sleep(600)
"""


@pytest.fixture
def store(tmp_path):
    with Store.writing(LocalLocation(tmp_path), 600, create=True) as store:
        yield store


def publish(store):
    draft = Draft(store, store.new_name(), {})
    draft.run.write("report.html", b"ours")
    with replacing(draft.run.folder / "predictions") as staging:
        (staging / "part.parquet").write_bytes(b"ours")
    (draft.run.folder / "summary.json").write_json({"previous": store.current()})
    store.switch_to(draft.name)
    return draft.name


@pytest.mark.parametrize("kind", ["lock", "lease"])
def test_a_live_writer_keeps_others_out_and_a_killed_one_does_not(tmp_path, kind):
    def hold():
        folder = LocalLocation(tmp_path)
        with Lease(folder, 2).held() if kind == "lease" else sole_writer(folder, 3600) as guard:
            guard()

    with subprocess.Popen([sys.executable, "-c", HOLDER, tmp_path, kind], stdout=subprocess.PIPE) as holder:
        try:
            assert holder.stdout.readline() == b"held\n"
            with pytest.raises(BusyError, match="is held by"):
                hold()
        finally:
            holder.kill()
    hold()
    assert not list(tmp_path.glob("lease-*"))


def test_of_writers_that_start_together_one_gets_the_lease(spark, tmp_path):
    folder, start, refusals = HadoopLocation(spark, str(tmp_path)), threading.Barrier(4), threading.Semaphore(0)

    def contend(_):
        start.wait()
        try:
            with Lease(folder, 4).held():
                return all(refusals.acquire(timeout=20) for _ in range(3))
        except BusyError:
            refusals.release()
            return False

    with ThreadPoolExecutor(4) as pool:
        assert sorted(pool.map(contend, range(4))) == [False, False, False, True]


def test_a_stalled_writer_that_was_replaced_cannot_publish(store, tmp_path):
    first, folder = publish(store), LocalLocation(tmp_path / "leases")
    with Lease(folder, 600).held() as stalled_guard:
        with Lease(folder, 0.3).held():
            pass
        with pytest.raises(BusyError, match="stalled"):
            Store(store.folder, stalled_guard).switch_to("another")
    assert store.current() == first


def test_a_writer_on_another_host_is_seen_although_the_mount_hides_its_lock(tmp_path):
    script = HOLDER.replace("folder =", "import socket; socket.gethostname = lambda: 'elsewhere'\nfolder =")
    with subprocess.Popen([sys.executable, "-c", script, tmp_path, "lease"], stdout=subprocess.PIPE) as holder:
        try:
            assert holder.stdout.readline() == b"held\n"
            with pytest.raises(BusyError, match="on elsewhere"), sole_writer(LocalLocation(tmp_path), 2):
                pass
        finally:
            holder.kill()


def test_a_mount_without_locks_relies_on_the_lease(tmp_path, monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOSYS, "Function not implemented")

    monkeypatch.setattr(fcntl, "flock", refuse)
    with sole_writer(LocalLocation(tmp_path), 2), pytest.raises(BusyError), sole_writer(LocalLocation(tmp_path), 2):
        pass


def test_retention_spares_the_live_run_and_its_predecessor_and_users_files(store, tmp_path):
    names = [publish(store) for _ in range(7)]
    notes = tmp_path / "runs" / names[0] / "notes.txt"
    notes.write_text("mine")
    (tmp_path / "runs" / "mine").mkdir()
    store.switch_to(names[3])
    assert store.retire(2) == [names[0], names[1], names[4]]
    assert store.published() == [names[2], names[3], names[5], names[6]]
    Draft.resume_or_start(store, "any")
    assert {folder.name for folder in (tmp_path / "runs").iterdir()} == {*store.published(), names[0], "mine"}
    assert list(notes.parent.iterdir()) == [notes]


@pytest.mark.parametrize("edited", ["report.html", "predictions/part.parquet"])
def test_retention_spares_a_result_that_was_edited(store, tmp_path, edited):
    names = [publish(store) for _ in range(4)]
    mine = tmp_path / "runs" / names[0] / edited
    mine.write_bytes(b"MINE")
    assert store.retire(2) == names[:2]
    Draft.resume_or_start(store, "the next night")
    assert mine.read_bytes() == b"MINE" and not store.run_folder(names[1]).exists()
    assert len({"report.html", "predictions"} & {file.name for file in store.run_folder(names[0]).children()}) == 1


def test_a_run_that_only_a_lost_pointer_named_is_not_taken_for_a_draft(store, tmp_path):
    first, second = publish(store), publish(store)
    (tmp_path / "CURRENT").write_text("")
    store.switch_to(first)
    assert (store.published(), store.unpublished()) == ([first, second], [])


def test_a_damaged_draft_is_not_resumed(store):
    draft = Draft.resume_or_start(store, "monday")
    part = draft.run.new_part("graph")
    (part / "graph.json").write_json({})
    record_part(part)
    draft.stage("graph", "monday", lambda: {"part": part.name})
    assert Draft.resume_or_start(store, "monday").stage("graph", "monday", dict) == {"part": part.name}
    (part / "graph.json").delete()
    assert Draft.resume_or_start(store, "monday").stage("graph", "monday", dict) == {}


def test_a_draft_is_resumed_only_for_the_same_graph(store):
    publish(store)
    draft = Draft.resume_or_start(store, "monday")
    draft.stage("graph", "monday", lambda: {"facts": 1})
    assert Draft.resume_or_start(store, "monday").stage("graph", "monday", dict) == {"facts": 1}
    Draft.resume_or_start(store, "tuesday")
    assert not draft.run.folder.exists()


@pytest.mark.parametrize("name", ["CURRENT", "summary.json", "store.json", "runs"])
def test_someone_elses_folder_is_refused(tmp_path, name):
    (tmp_path / name).write_text("mine")
    with pytest.raises(OutputError, match=name), Store.writing(LocalLocation(tmp_path), 1, create=True):
        pass
    assert [file.read_text() for file in tmp_path.iterdir()] == ["mine"]


def test_only_a_finished_published_run_can_be_opened(store):
    first, second = publish(store), publish(store)
    store.run_folder(second).delete()
    for name in (second, "../..", "latest"):
        with pytest.raises(RunError, match=f"\\({first}\\) live with `rollback --to`"):
            store.summary_of(name)
