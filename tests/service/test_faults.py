"""The live daemon under kills, bad disks and damage."""

import json
import re
import resource
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest
from support import ROOT, wait_for
from support.disks import SmallDisk
from support.live import Daemon
from support.processes import await_end, dealer, failure_of, post, worker_of
from support.signals import labels_for

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's namespaces and process limits")


def stored(daemon, query, profile="anna"):
    with closing(sqlite3.connect(daemon.folder / f"state/profiles/{profile}.sqlite")) as connection, connection:
        return connection.execute(query).fetchall()


def test_acknowledged_labels_and_open_requests_survive_kills():
    done = subprocess.run([sys.executable, ROOT / "bench/kills.py", "--kills", "3"], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    figures = json.loads(done.stdout)
    assert figures["kills"] == {"main": 1, "worker": 1, "both": 1} and figures["labels_acknowledged"] > 0


def test_a_full_and_then_a_read_only_disk(tmp_path):
    with (
        closing(SmallDisk(tmp_path / "disk")) as disk,
        closing(Daemon(tmp_path, state_dir=str(disk.path), profile="anna")) as it,
    ):
        it.wrapper = disk.inside
        it.start().plug_in()
        names = [it.trial(doing, seed)["trial_id"] for seed, doing in enumerate(labels_for(4))]
        assert it.ask("label", trial_id=names[0], label="left")["n_labels"] == 1

        disk.fill()
        error = it.ask("label", trial_id=names[1], label="left")["error"]
        assert error["code"] == "storage" and "full" in error["message"]
        assert it.trial("right", label="right")["type"] == "prediction"
        assert it.expect("status", fault="storage")["n_labels"] == 1
        assert not it.ask("session", profile="ben")["ok"]
        disk.free()
        wait_for(lambda: it.ask("status")["fault"] is None)
        assert it.ask("label", trial_id=names[1], label="left")["n_labels"] == 3

        # A crash on a full disk: the sitting goes on.
        disk.fill()
        session, worker = it.ask("status")["session"], worker_of(it)
        worker.kill()
        assert it.process.wait(30) == 1
        it.start().await_stream()
        assert it.trial("left").items() >= {"type": "prediction", "session": session, "model_version": 3}.items()
        assert it.ask("label", trial_id=names[2], label="left")["error"]["code"] == "storage"
        disk.free()
        assert it.stop() == 0

        store = disk.seen_from_outside / "profiles/anna.sqlite"
        before = store.read_bytes()
        disk.fill()
        code, message = failure_of(it)
        assert code == 1 and "the disk is full" in message
        disk.free()
        disk.remount("ro")
        code, message = failure_of(it)
        assert code == 1 and "the disk is read-only" in message
        assert store.read_bytes() == before


def test_a_disk_that_takes_no_write_then_one_that_hangs_then_sigterm(daemon):
    it = daemon(profile="anna", log={"level": "debug"}).start()
    it.plug_in()
    names = [it.trial(doing, seed)["trial_id"] for seed, doing in enumerate(labels_for(10))]
    assert it.ask("label", trial_id=names[0], label="left")["n_labels"] == 1

    # The log is on the same disk.
    worker, unlimited = worker_of(it), resource.RLIM_INFINITY
    for pid in (worker.pid, it.process.pid):
        resource.prlimit(pid, resource.RLIMIT_FSIZE, (0, unlimited))
    assert it.ask("label", trial_id=names[1], label="left")["error"]["code"] == "storage"
    assert it.ask("undo", trial_id=names[0])["error"]["code"] == "storage"
    assert it.trial("left")["type"] == "prediction"
    it.expect("status", fault="storage")
    for pid in (worker.pid, it.process.pid):
        resource.prlimit(pid, resource.RLIMIT_FSIZE, (unlimited, unlimited))
    assert it.ask("label", trial_id=names[1], label="left")["n_labels"] == 2

    worker.suspend()
    with dealer(it) as socket:
        for name in names[2:]:
            post(socket, "label", trial_id=name, label="right")
        post(socket, "trial", trial_id="unfinished", onset=it.ask("clock")["time"] + 100)
        assert socket.recv_json()["trial_id"] == "unfinished"
        assert it.trial("left")["type"] == "prediction"
        assert not socket.poll(0), "a label was acknowledged before it was written"
        # As a terminal does, to the whole group.
        worker.terminate()
        it.process.terminate()
        it.expect("trial_rejected", trial_id="unfinished", reason="shutdown")
        worker.resume()
        assert [socket.recv_json()["n_labels"] for _ in names[2:]] == list(range(3, 11))
    assert it.process.wait(30) == 0
    await_end(worker)
    assert stored(it, "SELECT count(*) FROM labels") == [(10,)]

    # At the most talkative level, no line holds a run of numbers or is long enough to hide a window.
    lines = it.log_path.read_text().splitlines()
    assert any('"prediction"' in line for line in lines)
    assert not [line for line in lines if len(line) > 600 or re.search(r"(-?\d+\.\d+[,\s]+){3}", line)]


def test_a_second_daemon_and_a_damaged_store_leave_the_first_alone(daemon):
    first = daemon(profile="anna").start()
    state = first.folder / "state"
    session = first.ask("session", profile="ben")["session"]
    notes = {path: path.read_bytes() for path in (state / "sittings").iterdir()}
    same_profile = daemon(profile="ben", state_dir=str(state))
    same_address = daemon(**{**first.table, "profile": "cleo"})
    for second, cause in ((same_profile, "profile 'ben' is in use"), (same_address, "is in use by another bcid")):
        code, message = failure_of(second)
        assert code == 1 and cause in message
    assert notes == {path: path.read_bytes() for path in (state / "sittings").iterdir()}

    # SQLite's own check passes this store.
    stored(first, "UPDATE sittings SET checkpoint = x'504b0304'")
    before = (path := state / "profiles/anna.sqlite").read_bytes()
    assert "damaged" in first.ask("session", profile="anna")["error"]["message"]
    assert first.ask("status")["session"] == session
    code, message = failure_of(daemon(profile="anna", state_dir=str(state)))
    assert code == 65 and "anna.sqlite is damaged" in message
    assert path.read_bytes() == before


SHIFTED_CALENDAR = """
import pathlib, time
real, shift = time.time, pathlib.Path(__file__).with_name("shift")
time.time = lambda: real() + len(shift.read_text()) * 60
"""


def test_a_sitting_ends_after_half_an_hour_without_trials(daemon, tmp_path):
    """The minutes pass as they do for a computer that sleeps: on the calendar alone."""
    (tmp_path / "sitecustomize.py").write_text(SHIFTED_CALENDAR)
    (minutes := tmp_path / "shift").touch()
    it = daemon(profile="anna", env={"PYTHONPATH": str(tmp_path)}).start()
    it.plug_in()
    session = it.ask("session", profile="ben")["session"]
    trial_id = it.trial("left")["trial_id"]

    def sleep(n_minutes):
        with minutes.open("a") as file:
            file.write("." * n_minutes)
        now = it.ask("clock")["time"]
        it.expect("status", where=lambda event: event["time"] > now + 0.2)

    for _ in range(2):
        sleep(28)
        assert it.trial("left")["session"] == session
    sleep(31)
    nobody = it.expect("status", where=lambda event: event["profile"] not in ("anna", "ben"))
    assert it.trial("right", label="right")["profile"] == nobody["profile"]
    assert it.ask("label", trial_id=trial_id, label="left") == {"ok": True, "n_labels": 1, "profile": "ben"}
